//! Times five kernels on the simulator, on Oclgrind and as plain loops, and checks every result.
//!
//! - `benchmark [THREADS]` prints the table of speeds. Each time is the best of several runs.
//! - `benchmark growth [THREADS]` prints time and memory at ten times the work.
//! - `benchmark KERNEL checked|bare THREADS [N]` prints the seconds and the extra bytes of one setting.

mod oclgrind;
mod workloads;

use std::process::Command;
use std::sync::Arc;
use std::time::Instant;
use warpbook_compiler::Toolkit;
use warpbook_model::{DataType, Dim3, Shape};
use warpbook_simulator::{Config, LaunchRequest, Program, Simulator, Unwatched};
use workloads::Workload;

const SOURCE: &str = include_str!("kernels.cu");

/// Times `run`. On one thread this is processor time, which other programs on the machine disturb less.
fn time(threads: usize, run: impl FnOnce()) -> f64 {
    let now = || {
        let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        let clock = if threads == 1 { libc::CLOCK_PROCESS_CPUTIME_ID } else { libc::CLOCK_MONOTONIC };
        // SAFETY: the pointer is valid for the call.
        unsafe { libc::clock_gettime(clock, &mut now) };
        now.tv_sec as f64 + 1e-9 * now.tv_nsec as f64
    };
    let start = now();
    run();
    now() - start
}

/// Of at least three runs, and of as many as fit in a second.
fn best(mut run: impl FnMut() -> f64) -> f64 {
    let start = Instant::now();
    (0..)
        .take_while(|&runs| runs < 3 || start.elapsed().as_secs() < 1)
        .map(|_| run())
        .fold(f64::MAX, f64::min)
}

fn plain(workload: &Workload) -> f64 {
    let ([a, b], mut out) = (workload.inputs(workload.n), vec![0; (workload.outputs)(workload.n)]);
    best(|| {
        out.fill(0);
        time(1, || (workload.plain)(&a, &b, std::hint::black_box(&mut out), workload.n))
    })
}

/// A line of `/proc/self/status`, in bytes.
fn memory(key: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(key)).unwrap();
    1024.0 * line.trim().trim_end_matches(" kB").parse::<f64>().unwrap()
}

/// The seconds that a launch takes, and the most memory that it needs besides the device's.
fn simulate(workload: &Workload, checks: bool, threads: usize, n: usize) -> [f64; 2] {
    let ptx =
        warpbook_compiler::compile_text(&Toolkit::find(None).unwrap(), SOURCE, "kernels.cu", &["-lineinfo"])
            .unwrap()
            .ptx;
    let mut simulator = Simulator::new(Config { threads, ..Config::default() });
    let module = simulator.load(&Arc::new(Program::new(&ptx, None).unwrap()), &[]).unwrap();
    let mut out = vec![0u32; (workload.outputs)(n)];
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
    let seconds = best(|| {
        simulator.fill(result, out.len() as u64, &[0; 4]).unwrap();
        time(threads, || {
            assert_eq!(simulator.launch(module, &launch, checks, &mut Unwatched), Default::default())
        })
    });
    let extra = memory("VmHWM:") - before;
    simulator.read(result, bytemuck::cast_slice_mut(&mut out)).unwrap();
    workload.verify(n, &out);
    [seconds, extra]
}

/// Runs one setting in a process of its own, so that none inherits another's memory.
fn measure(workload: &Workload, mode: &str, threads: usize, n: usize) -> Vec<f64> {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([workload.kernel, mode, &threads.to_string(), &n.to_string()]);
    command.env("OCLGRIND_NUM_THREADS", threads.to_string());
    let output = command
        .envs(["OCLGRIND_DATA_RACES", "OCLGRIND_UNINITIALIZED"].map(|check| (check, "1")))
        .output()
        .unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).split_whitespace().map(|number| number.parse().unwrap()).collect()
}

fn speeds(threads: usize) {
    println!(
        "| kernel | plain loop | checks off | against the loop | checks on | Oclgrind, checks on | against Oclgrind |"
    );
    println!("|---|---|---|---|---|---|---|");
    let mut product = 1.0;
    for workload in &workloads::ALL {
        let [bare, checked, peer] =
            ["bare", "checked", "oclgrind"].map(|mode| 1e3 * measure(workload, mode, threads, workload.n)[0]);
        let (plain, peer) =
            (1e3 * plain(workload), peer * (workload.n as f64 / workload.peer_n as f64).powi(workload.power));
        println!(
            "| {} | {plain:.1} ms | {bare:.1} ms | {:.1}× | {checked:.0} ms | {:.0} s | {:.0}× faster |",
            workload.kernel,
            bare / plain,
            peer / 1e3,
            peer / checked
        );
        product *= bare / plain;
    }
    println!(
        "\nWith checks off and {threads} threads, the geometric mean is {:.1}× the plain loops' time.",
        product.powf(0.2)
    );
}

fn growth(threads: usize) {
    println!(
        "| kernel | time at ten times the work | checking's memory | at ten times the work |\n|---|---|---|---|"
    );
    for workload in &workloads::ALL {
        let [small, large] =
            [workload.n, workload.larger_n].map(|n| measure(workload, "checked", threads, n));
        let [less, more] = [small[1], large[1]].map(|bytes| bytes / f64::from(1 << 20));
        println!("| {} | {:.1}× | {less:.1} MiB | {more:.1} MiB |", workload.kernel, large[0] / small[0]);
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let number = |index: usize| arguments.get(index).map(|text| text.parse::<usize>().expect("a number"));
    let (first, all_cores) = (arguments.first().map_or("", String::as_str), Config::default().threads);
    match (
        workloads::ALL.iter().find(|workload| workload.kernel == first),
        arguments.get(1).map(String::as_str),
    ) {
        (Some(workload), Some("oclgrind")) => {
            println!("{}", best(|| oclgrind::seconds(workload, SOURCE, number(2).unwrap_or(all_cores))))
        }
        (Some(workload), mode) => {
            let [seconds, bytes] = simulate(
                workload,
                mode == Some("checked"),
                number(2).unwrap_or(all_cores),
                number(3).unwrap_or(workload.n),
            );
            println!("{seconds} {bytes}");
        }
        _ if first == "growth" => growth(number(1).unwrap_or(all_cores)),
        _ => speeds(number(0).unwrap_or(all_cores)),
    }
}
