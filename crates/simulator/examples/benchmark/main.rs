//! Times kernels on the simulator and on PoCL, on every core, and compares their results.
//!
//! - `benchmark` prints the table of speeds. Each time is the best of several launches.
//! - `benchmark growth` prints time and memory at ten times the work.
//! - `benchmark KERNEL checked|bare [N]` prints the seconds and the extra bytes of one setting.

mod pocl;
mod workloads;

use std::process::Command;
use std::sync::Arc;
use std::time::Instant;
use warpbook_compiler::Toolkit;
use warpbook_model::{DataType, Dim3, Shape};
use warpbook_simulator::{Config, LaunchRequest, Program, Simulator, Unwatched};
use workloads::Workload;

const SOURCE: &str = include_str!("kernels.cu");

/// The seconds of the quickest of at least three runs, and of as many as fit in a second.
fn best(mut run: impl FnMut()) -> f64 {
    let start = Instant::now();
    let time = |_| {
        let start = Instant::now();
        run();
        start.elapsed().as_secs_f64()
    };
    (0..).take_while(|&runs| runs < 3 || start.elapsed().as_secs() < 1).map(time).fold(f64::MAX, f64::min)
}

/// A line of `/proc/self/status`, in bytes.
fn memory(key: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(key)).unwrap();
    1024.0 * line.trim().trim_end_matches(" kB").parse::<f64>().unwrap()
}

/// The seconds that a launch takes, the most memory that it needs besides the device's, and the first one's result.
fn simulate(workload: &Workload, checks: bool, n: usize) -> (f64, f64, Vec<f32>) {
    let ptx =
        warpbook_compiler::compile_text(&Toolkit::find(None).unwrap(), SOURCE, "kernels.cu", &["-lineinfo"])
            .unwrap()
            .ptx;
    let mut simulator = Simulator::new(Config::default());
    let module = simulator.load(&Arc::new(Program::new(&ptx, None).unwrap()), &[]).unwrap();
    let mut out = vec![1f32; workload.len(n)];
    let [a, b] = workload.inputs(n).map(|values| {
        let address = simulator.allocate(4 * values.len() as u64, DataType::Void, None).unwrap();
        simulator.write(address, bytemuck::cast_slice(&values)).unwrap();
        address
    });
    let result = simulator.allocate(4 * out.len() as u64, DataType::Void, None).unwrap();
    let [grid, block] = workload.shape(n).map(|[x, y]| Dim3::new(x as u32, y as u32, 1));
    let arguments: [&[u8]; 4] =
        [&a.0.to_le_bytes(), &b.0.to_le_bytes(), &result.0.to_le_bytes(), &(n as u32).to_le_bytes()];
    let shape = Shape { grid, block, shared_bytes: 0 };
    let launch = LaunchRequest {
        entry: workload.kernel,
        name: workload.kernel,
        shape,
        arguments: &arguments,
        cooperative: false,
    };
    simulator.fill(result, out.len() as u64, &[0; 4]).unwrap();
    // This resets the peak.
    std::fs::write("/proc/self/clear_refs", "5").unwrap();
    let before = memory("VmRSS:");
    assert_eq!(simulator.launch(module, &launch, checks, &mut Unwatched), Default::default());
    simulator.read(result, bytemuck::cast_slice_mut(&mut out)).unwrap();
    let seconds = best(|| drop(simulator.launch(module, &launch, checks, &mut Unwatched)));
    (seconds, memory("VmHWM:") - before, out)
}

/// Runs one setting in a process of its own, so that none inherits another's memory.
fn measure(workload: &Workload, n: usize) -> Vec<f64> {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output = command.args([workload.kernel, "checked", &n.to_string()]).output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).split_whitespace().map(|number| number.parse().unwrap()).collect()
}

fn speeds() {
    println!(
        "| kernel | PoCL | checks off | against PoCL | checks on | against PoCL |\n|---|--:|--:|--:|--:|--:|"
    );
    let mut logarithms = [0.0; 2];
    for (done, workload) in (1..).zip(&workloads::ALL) {
        let (peer, expected) = pocl::run(workload, SOURCE);
        print!("| {} | {:.1} ms |", workload.kernel, 1e3 * peer);
        for (checks, sum) in [false, true].into_iter().zip(&mut logarithms) {
            let (seconds, _, result) = simulate(workload, checks, workload.n);
            workload.compare(&result, &expected);
            print!(" {:.1} ms | {:.1}× |", 1e3 * seconds, seconds / peer);
            *sum += (seconds / peer).ln();
        }
        println!();
        if done == workloads::MAIN || done == workloads::ALL.len() {
            let [bare, checked] = logarithms.map(|sum| (sum / done as f64).exp());
            println!("| **geometric mean of these {done}** | | | **{bare:.2}×** | | **{checked:.2}×** |");
        }
    }
}

fn growth() {
    println!(
        "| kernel | time at ten times the work | checking's memory | at ten times the work |\n|---|--:|--:|--:|"
    );
    for workload in &workloads::ALL[..workloads::MAIN] {
        let [small, large] = [workload.n, workload.larger_n].map(|n| measure(workload, n));
        let [less, more] = [small[1], large[1]].map(|bytes| bytes / f64::from(1 << 20));
        println!("| {} | {:.1}× | {less:.1} MiB | {more:.1} MiB |", workload.kernel, large[0] / small[0]);
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let word = |index: usize| arguments.get(index).map_or("", String::as_str);
    match workloads::ALL.iter().find(|workload| workload.kernel == word(0)) {
        Some(workload) => {
            let n = arguments.get(2).map_or(workload.n, |text| text.parse().expect("a number"));
            let (seconds, bytes, _) = simulate(workload, word(1) == "checked", n);
            println!("{seconds} {bytes}");
        }
        None if word(0) == "growth" => growth(),
        None => speeds(),
    }
}
