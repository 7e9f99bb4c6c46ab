//! Compiles CUDA with NVRTC and runs it the way the conformance corpus was recorded.

#![allow(dead_code, reason = "each test file uses a part of it")]

use std::sync::{Arc, LazyLock};
use warpbook_compiler::Toolkit;
use warpbook_model::profile::{Counts, Profile};
use warpbook_model::{DataType, DeviceAddress, Dim3, Finding, Place, Scalar, Shape};
use warpbook_ptx::debug::DebugInfo;
use warpbook_simulator::{
    BoundProgram, Config, LaunchRequest, Machine, ObserverSet, Outcome, Program, Rehearsal, Simulator,
    Unwatched,
};

pub static TOOLKIT: LazyLock<Toolkit> = LazyLock::new(|| Toolkit::find(None).expect("the CUDA toolkit"));

/// One source, built optimised and with `-G`.
pub struct Builds {
    pub optimised: Arc<Program>,
    pub debug: Arc<Program>,
}

pub fn ptx(source: &str, flags: &[&str]) -> String {
    let flags = [&["-std=c++17"], flags].concat();
    warpbook_compiler::compile_text(&TOOLKIT, source, "cell-1.cu", &flags)
        .unwrap_or_else(|error| panic!("{error:?}"))
        .ptx
}

pub fn build(source: &str, flags: &[&str]) -> Builds {
    let [optimised, debug] = ["-lineinfo", "-G"].map(|mode| ptx(source, &[flags, &[mode]].concat()));
    let names = DebugInfo::read(&debug).unwrap();
    let [optimised, debug] =
        [optimised, debug].map(|ptx| Arc::new(Program::new(&ptx, Some(&names)).unwrap()));
    Builds { optimised, debug }
}

pub fn shape(blocks: u32, threads: u32) -> Shape {
    Shape { grid: Dim3::new(blocks, 1, 1), block: Dim3::new(threads, 1, 1), shared_bytes: 0 }
}

pub fn xorshift(count: usize) -> Vec<u32> {
    let next = |&x: &u32| {
        Some([13, -17, 5].into_iter().fold(x, |x, by: i32| x ^ if by > 0 { x << by } else { x >> -by }))
    };
    std::iter::successors(next(&0x9E37_79B9), next).take(count).collect()
}

/// A device that holds the two buffers of `test(const unsigned* in, unsigned* out)`.
pub struct Bench {
    pub simulator: Simulator,
    pub shape: Shape,
    pub cooperative: bool,
    pub input: DeviceAddress,
    pub output: DeviceAddress,
    pub printed: Vec<u8>,
    words: usize,
}

impl Bench {
    pub fn new(shape: Shape, input: &[u32], words: usize) -> Self {
        Self::with(Config::default(), shape, input, words)
    }

    pub fn with(config: Config, shape: Shape, input: &[u32], words: usize) -> Self {
        let mut simulator = Simulator::new(config);
        let [input, output] = [input, &vec![0; words]].map(|words| {
            let address =
                simulator.allocate(4 * words.len() as u64, DataType::Scalar(Scalar::U32), None).unwrap();
            simulator.write(address, bytemuck::cast_slice(words)).unwrap();
            address
        });
        Self { simulator, shape, cooperative: false, input, output, printed: Vec::new(), words }
    }

    pub fn launching<T>(&mut self, run: impl FnOnce(&mut Self, &LaunchRequest) -> T) -> T {
        let [input, output] = [self.input, self.output].map(|address| address.0.to_le_bytes());
        let (shape, cooperative) = (self.shape, self.cooperative);
        run(
            self,
            &LaunchRequest { entry: "test", name: "test", shape, arguments: &[&input, &output], cooperative },
        )
    }

    pub fn launch(&mut self, program: &Arc<Program>, checks: bool) -> Outcome {
        let module = self.simulator.load(program, &[]).unwrap();
        self.launching(|bench, launch| bench.simulator.launch(module, launch, checks, &mut bench.printed))
    }

    pub fn with_machine<T>(
        &mut self,
        program: &Arc<Program>,
        observers: ObserverSet,
        run: impl FnOnce(Machine) -> T,
    ) -> T {
        let module = self.simulator.load(program, &[]).unwrap();
        self.launching(|bench, launch| {
            run(bench.simulator.start(module, launch, observers, &mut bench.printed))
        })
    }

    pub fn rehearse(&mut self, program: &Arc<Program>, budget: Option<u64>) -> Rehearsal {
        self.launching(|bench, launch| {
            bench.simulator.rehearse(BoundProgram { program, bindings: &[] }, launch, budget, &mut Unwatched)
        })
    }

    pub fn inspect(&mut self, program: &Arc<Program>, budget: u64) -> Profile {
        self.launching(|bench, launch| {
            let bound = BoundProgram { program, bindings: &[] };
            bench
                .simulator
                .inspection()
                .launch((&bench.simulator, bound), launch, budget, None, &mut Unwatched)
                .unwrap()
        })
    }

    pub fn output(&self) -> Vec<u32> {
        let mut words = vec![0; self.words];
        self.simulator.read(self.output, bytemuck::cast_slice_mut(&mut words)).unwrap();
        words
    }
}

pub fn totals(profile: &Profile) -> Counts {
    profile.lines.iter().fold(Counts::default(), |sum, line| sum.zip(line.counts, |a, b| a + b))
}

pub fn lines(finding: &Finding) -> Vec<u32> {
    finding
        .locations
        .iter()
        .map(|location| if let Place::Cuda(at) = &location.place { at.line } else { 0 })
        .collect()
}

/// Findings as a learner would read them.
pub fn render(findings: &[Finding]) -> String {
    let one = |finding: &Finding| {
        let text = warpbook_explain::finding(finding, warpbook_explain::Language::Rust);
        let places =
            text.labels.iter().zip(lines(finding)).map(|(label, line)| format!("  line {line}: {label}\n"));
        let cause = text.cause.map_or(String::new(), |cause| format!("  cause: {cause}\n"));
        format!(
            "{} (x{}): {}\n{}{cause}",
            finding.kind().name(),
            finding.count,
            text.message,
            places.collect::<String>()
        )
    };
    findings.iter().map(one).collect()
}
