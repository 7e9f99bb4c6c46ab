//! The timed kernel families of `tests/timing`, and their estimates.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock};
use std::time::Instant;
use warpbook_estimate::{Card, Code, Kernel, Recorder};
use warpbook_model::device::Limit;
use warpbook_model::estimate::Estimate;
use warpbook_model::{
    Allocation, CompiledKernel, CompiledModule, DataType, DeviceAddress, Dim3, ErrorCode, KernelId, ModuleId,
    Shape,
};
use warpbook_simulator::{BoundProgram, Inspection, LaunchRequest, MemoryView, Program, Unwatched, Written};
use warpbook_toolkit::Toolkit;

static TOOLKIT: LazyLock<Toolkit> = LazyLock::new(|| Toolkit::find(None).expect("the CUDA toolkit"));

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/timing")
}

/// A launch's arguments. The contents of its buffers are made up as they are read.
struct Arguments<'a>(Vec<Vec<&'a str>>);

fn element_bytes(name: &str) -> usize {
    name[1..].parse::<usize>().unwrap() / 8
}

/// SplitMix64.
fn random(index: u64) -> u64 {
    let mix = |x: u64, shift: u32, factor: u64| (x ^ x >> shift).wrapping_mul(factor);
    let x = mix(index.wrapping_mul(0x9E37_79B9_7F4A_7C15), 30, 0xBF58_476D_1CE4_E5B9);
    mix(mix(x, 27, 0x94D0_49BB_1331_11EB), 31, 1)
}

impl Arguments<'_> {
    fn address(index: usize) -> u64 {
        (index as u64 + 1) << 36
    }

    fn bytes(&self) -> Vec<Vec<u8>> {
        let one = |(index, parts): (usize, &Vec<&str>)| match parts[..] {
            ["f32", value] => value.parse::<f32>().unwrap().to_le_bytes().to_vec(),
            [_, value] => (value.parse::<i64>().unwrap() as u32).to_le_bytes().to_vec(),
            _ => Self::address(index).to_le_bytes().to_vec(),
        };
        self.0.iter().enumerate().map(one).collect()
    }
}

impl MemoryView for Arguments<'_> {
    fn allocations(&self) -> Vec<Allocation> {
        let buffer = |(index, parts): (usize, &Vec<&str>)| {
            let bytes = parts.get(2)?.parse::<u64>().unwrap() * element_bytes(parts[1]) as u64;
            Some(Allocation {
                address: DeviceAddress(Self::address(index)),
                bytes,
                element: DataType::Void,
                name: None,
            })
        };
        self.0.iter().enumerate().filter_map(buffer).collect()
    }

    fn read(&self, from: DeviceAddress, into: &mut [u8]) -> Result<(), ErrorCode> {
        let ["in", element, _] = self.0[(from.0 >> 36) as usize - 1][..] else {
            into.fill(0);
            return Ok(());
        };
        let (keep, set) = match element {
            "i32" => (0x7FFF_FFFF_7FFF_FFFF, 0),
            "f16" => (0x03FF_03FF_03FF_03FF, 0x3800_3800_3800_3800),
            _ => (u64::MAX, 0),
        };
        let (is_single, is_double) = (element == "f32", element == "f64");
        let single = |bits: u64| u64::from(((bits as u32 >> 8) as f32 / (1 << 24) as f32).to_bits());
        for (index, word) in (from.0 / 8..).zip(into.chunks_mut(8)) {
            let bits = match random(index) {
                bits if is_single => single(bits) | single(bits >> 32) << 32,
                bits if is_double => ((bits >> 11) as f64 / (1u64 << 53) as f64).to_bits(),
                bits => bits & keep | set,
            };
            word.copy_from_slice(&bits.to_le_bytes()[..word.len()]);
        }
        Ok(())
    }

    fn written(&self, _allocation: DeviceAddress) -> Option<&Written> {
        None
    }

    fn limit(&self, _limit: Limit) -> u64 {
        8 << 20
    }

    fn has_unlisted_memory(&self) -> bool {
        false
    }
}

pub struct Case {
    /// `family/launch`.
    pub name: String,
    /// Launches with the same job may be ranked against each other.
    pub job: String,
    pub measured: f64,
    pub estimate: Estimate,
    pub instructions: f64,
    /// How long the estimate took.
    pub seconds: f64,
}

impl Case {
    pub fn ratio(&self) -> f64 {
        self.estimate.microseconds / self.measured
    }
}

/// Estimates each launch of a family that `is_wanted`, by its name.
fn family(path: &Path, card: &Card, sample: u64, is_wanted: impl Fn(&str) -> bool) -> Vec<Case> {
    let (source, family) =
        (std::fs::read_to_string(path).unwrap(), path.file_stem().unwrap().to_str().unwrap());
    let recording = std::fs::read(folder().join(format!("{}.json", card.name.to_lowercase()))).unwrap();
    let recording: serde_json::Value = serde_json::from_slice(&recording).unwrap();
    let build = LazyLock::new(|| {
        let ptx =
            warpbook_compiler::compile_text(&TOOLKIT, &source, "cell-1.cu", &["-std=c++17", "-lineinfo"]);
        let ptx = ptx.unwrap().ptx;
        let program = Arc::new(Program::new(&ptx, None).unwrap());
        let code = Code::new(&ptx, &program).unwrap();
        let (debug_ptx, variables, relocatable, max_registers) = Default::default();
        (
            Arc::new(CompiledModule {
                id: ModuleId(0),
                ptx,
                debug_ptx,
                variables,
                relocatable,
                max_registers,
            }),
            program,
            code,
        )
    });
    let mut resources = HashMap::new();
    let case = |line: &str| {
        let (name, fields) = line.strip_prefix("// case ")?.split_once(' ')?;
        let name = Some(format!("{family}/{name}")).filter(|name| is_wanted(name))?;
        let measured = recording["microseconds"][&name].as_f64().expect("every launch is recorded");
        let fields: HashMap<_, _> = fields.split(' ').filter_map(|field| field.split_once('=')).collect();
        let [grid, block] = ["grid", "block"].map(|field| {
            let sides: Vec<u32> = fields[field].split(',').map(|side| side.parse().unwrap()).collect();
            Dim3::new(sides[0], sides[1], sides[2])
        });
        let (shape, entry) =
            (Shape { grid, block, shared_bytes: fields["shared"].parse().unwrap() }, fields["kernel"]);
        let (module, program, code) = &*build;
        let resources = *resources.entry(entry.to_owned()).or_insert_with(|| {
            let [name, entry, debug_entry] = [entry; 3].map(String::from);
            let (id, parameters, module) = (KernelId(0), Vec::new(), module.clone());
            let kernel = CompiledKernel { id, name, entry, debug_entry, parameters, module };
            TOOLKIT.assemble_kernel(&kernel, &AtomicBool::new(false)).unwrap().1
        });
        let view =
            Arguments(fields["args"].split(',').map(|argument| argument.split(':').collect()).collect());
        let bytes = view.bytes();
        let arguments: Vec<&[u8]> = bytes.iter().map(Vec::as_slice).collect();
        let launch = LaunchRequest { entry, name: entry, shape, arguments: &arguments, cooperative: false };

        let (started, static_shared_bytes) = (Instant::now(), resources.shared_bytes.into());
        let static_shared_bytes =
            program.kernel(entry).map_or(static_shared_bytes, |it| it.needs.static_shared_bytes);
        let kernel = Kernel { code, entry, static_shared_bytes, resources: Some(resources) };
        let mut recorder = Recorder::new(kernel, shape, card, sample);
        let bound = BoundProgram { program, bindings: &[] };
        let profile =
            Inspection::default().launch((&view, bound), &launch, 0, Some(&mut recorder), &mut Unwatched);
        let profile = profile.unwrap_or_else(|outcome| panic!("{name}: {outcome:?}"));
        let counted: u64 = profile.lines.iter().map(|line| line.counts.instructions).sum();
        // The family `sums` has two jobs, one for rows and one for columns.
        let job = format!("{family} {} {}", fields["args"], family == "sums" && name.contains("/row"));
        Some(Case {
            measured,
            estimate: recorder.estimate(),
            instructions: counted as f64 * grid.volume() as f64 / profile.blocks_run as f64,
            seconds: started.elapsed().as_secs_f64(),
            name,
            job,
        })
    };
    source.lines().filter_map(case).collect()
}

/// Estimates the families of one folder, two at a time.
pub fn set(name: &str, card: &Card, sample: u64, is_wanted: impl Fn(&str) -> bool + Sync) -> Vec<Case> {
    let files = std::fs::read_dir(folder().join(name)).unwrap();
    let files = std::sync::Mutex::new(files.map(|file| file.unwrap().path()));
    let work = || {
        let paths = std::iter::from_fn(|| files.lock().unwrap().next());
        paths.flat_map(|path| family(&path, card, sample, &is_wanted)).collect::<Vec<_>>()
    };
    let halves = std::thread::scope(|scope| [(); 2].map(|()| scope.spawn(work)).map(|it| it.join().unwrap()));
    let mut cases: Vec<_> = halves.into_iter().flatten().collect();
    cases.sort_by(|a, b| a.name.cmp(&b.name));
    cases
}

#[derive(Debug)]
pub struct Accuracy {
    pub median_error: f64,
    pub within_twice: f64,
    /// Of the pairs that do the same job and differ by a quarter or more.
    pub pairs: usize,
    pub in_order: f64,
}

pub fn accuracy(cases: &[Case]) -> Accuracy {
    let mut errors: Vec<f64> = cases.iter().map(|case| (case.ratio() - 1.0).abs()).collect();
    errors.sort_by(f64::total_cmp);
    let within = cases.iter().filter(|case| (0.5..=2.0).contains(&case.ratio())).count();
    let pairs = cases.iter().flat_map(|slow| cases.iter().map(move |fast| (slow, fast)));
    let pairs: Vec<_> =
        pairs.filter(|(slow, fast)| slow.job == fast.job && slow.measured >= 1.25 * fast.measured).collect();
    let ordered = pairs.iter().filter(|(slow, fast)| slow.estimate.microseconds > fast.estimate.microseconds);
    Accuracy {
        median_error: errors[errors.len() / 2],
        within_twice: within as f64 / cases.len() as f64,
        pairs: pairs.len(),
        in_order: ordered.count() as f64 / pairs.len() as f64,
    }
}
