"""Runs seeded cells that mix good work with faults, in one kernel or in many at once, and checks every result.

usage: python tests/soak.py [STEPS] [KERNELS]     WARPBOOK_DEVICE picks the device.
"""

import os
import random
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil
from client import Kernel, eventually, warpbook

DEFINITIONS = """cuda! {
    __global__ void wild(int* p) { p[1ll << 40] = 1; }
    __global__ void insist(int n) { assert(n > 0); }
    __global__ void forever(volatile int* p) { for (;;) *p += 1; }
    __global__ void count(int* p) { atomicAdd(p, 1); }
    __device__ int visits;
    __global__ void visit(int* p) { *p += 1; visits += 1; }
}"""
ONE = "&mut DeviceBuffer::<i32>::zeros(1)?"


class Soak:
    def __init__(self, kernel, seed):
        self.kernel, self.random, self.total = kernel, random.Random(seed), 0
        kernel.run(DEFINITIONS + "\nlet mut total = 0i64;")
        self.renew_device()

    def renew_device(self):
        """Only the end of a process may cost the buffer `kept` and the variable `visits` their values."""
        self.kernel.run("let mut kept = DeviceBuffer::<i32>::zeros(1)?;")
        self.visits = 0

    def processes(self):
        root = psutil.Process(self.kernel.pid)
        return [root, *root.children(recursive=True)]

    def good(self):
        by, n = self.random.randrange(1, 99), self.random.randrange(1, 5000)
        self.total += by * n * (n - 1) // 2
        self.visits += 1
        value = self.kernel.value(f"""cuda! {{
            __global__ void ramp(long long* x, int n) {{
                int i = blockIdx.x * blockDim.x + threadIdx.x;
                if (i < n) x[i] = {by} * i;
            }}
        }}
        let mut x = DeviceBuffer::<i64>::uninit({n})?;
        ramp<<<blocks({n}, 128), 128>>>(&mut x, {n})?;
        total += x.to_vec()?.iter().sum::<i64>();
        visit<<<1, 1>>>(&mut kept)?;
        (total, kept.get(0)?, get_symbol::<i32>("visits")?[0])""")
        assert value == str((self.total, self.visits, self.visits))

    def error(self):
        cell, name = self.random.choice(
            [
                (f":check auto\nwild<<<1, 1>>>({ONE})?;", "cudaErrorIllegalAddress"),
                (f":check off\nwild<<<1, 1>>>({ONE})?;", "cudaErrorIllegalAddress"),
                (":check off\ninsist<<<1, 1>>>(0)?;", "cudaErrorAssert"),
                ("insist<<<1, 5000>>>(1);", "cudaErrorInvalidValue"),
                ("DeviceBuffer::<u8>::zeros(1 << 60)?;", "cudaErrorMemoryAllocation"),
                ('panic!("no");', "Panic"),
                ("let broken: u8 = total;", "RustCompileError"),
                ("%%cuda\n__global__ void wild() { oops; }", "CudaCompileError"),
            ]
        )
        assert self.kernel.fail(cell).name == name
        self.kernel.run(":check auto")

    def redeclared(self):
        assert "gone" not in self.kernel.fail("let total = 0u8; let kept = total; assert!(kept > 0);").shown

    def edited_type(self):
        first, second = self.random.sample(["u8", "u32", "f64", "String"], 2)
        self.kernel.run(f"""#[derive(Default)] struct Inner({first}); #[derive(Default)] struct Outer(Inner, u8);
        let outer = Outer::default();""")
        assert "`outer` is gone" in self.kernel.run(f"#[derive(Default)] struct Inner({second});").shown

    def unbounded(self):
        cell, said = self.random.choice(
            [
                ('%%cuda\n#include "/dev/zero"', "GiB of memory"),
                ("macro_rules! twice { ($($t:tt)*) => { twice!($($t)* $($t)*) } } twice!(x);", "GiB of memory"),
                ("cuda! { __global__ void again() { again<<<2, 2>>>(); } } again<<<1, 1>>>()?;", "PendingCount"),
            ]
        )
        assert said in self.kernel.fail(cell).error

    def killed_compiler(self):
        compilers = self.kernel.children("nvrtc")
        for compiler in compilers:
            compiler.kill()
        assert eventually(lambda: all(compiler.status() == psutil.STATUS_ZOMBIE for compiler in compilers))
        self.good()

    def removed_folder(self):
        shutil.rmtree(next(self.kernel.cwd.glob("warpbook-*")))
        self.good()

    def odd_output(self):
        code = 'std::io::Write::write_all(&mut std::io::stdout(), b"\\xff")?; print!("{}", "line\\n".repeat(300_000));'
        assert "cut at" in self.kernel.run(code).shown

    def endless_kernel(self):
        self.kernel.interrupt_after("on", f'forever<<<1, 1>>>({ONE})?; println!("on");')

    def interrupted_work(self):
        work = self.random.choice(["large.to_vec()?;", "plot::line(&large).show();"])
        large = "let large = DeviceBuffer::<f32>::zeros(1 << 20)?;"
        self.kernel.interrupt_after("on", f'{{ {large} println!("on"); loop {{ {work} }} }}')

    def interrupted_build(self):
        slow = "#[allow(long_running_const_eval)] const SLOW: u8 = loop {}; SLOW"
        self.kernel.interrupt_after("on", f"!echo on\n{slow}")

    def threads(self):
        count = self.random.randrange(2, 6)
        cell = f"""{{
            let counter = DeviceBuffer::<i32>::zeros(1)?;
            let place = counter.ptr();
            std::thread::scope(|scope| for _ in 0..{count} {{ scope.spawn(|| count<<<2, 32>>>(place).unwrap()); }});
            counter.get(0)?
        }}"""
        assert self.kernel.value(cell) == str(64 * count)

    def killed_worker(self):
        self.kernel.run("synchronize()?;")
        (worker,) = self.kernel.children("worker")
        worker.kill()
        result = self.kernel.execute("synchronize()?;")
        assert "worker" in result.error + result.shown
        self.renew_device()

    def ended_process(self):
        overflow = "fn deep(n: u64) -> u64 { std::hint::black_box(deep(n + 1)) + 1 } deep(0)"
        if cell := self.random.choice(["std::process::exit(1);", overflow, None]):
            assert self.kernel.fail(cell).name == "ProcessEnded"
        else:
            self.kernel.interrupt_after("on", 'println!("on"); loop {}')
        self.kernel.run(f"let mut total = {self.total}i64;")
        self.renew_device()

    def footprint(self):
        self.good()
        processes = self.processes()
        mebibytes = sum(process.memory_full_info().pss for process in processes) >> 20
        return len(processes), processes[0].num_fds(), mebibytes


def soak(steps, seed):
    with tempfile.TemporaryDirectory() as folder, Kernel(Path(folder), {"TMPDIR": folder}) as kernel:
        run = Soak(kernel, seed)
        before = run.footprint()
        rare = [run.odd_output, run.endless_kernel, run.interrupted_work, run.interrupted_build, run.threads]
        rare += [run.killed_worker, run.ended_process, run.redeclared, run.edited_type]
        rare += [run.killed_compiler, run.removed_folder]
        # Filling gibibytes takes seconds, so that comes seldom.
        weights = {run.good: 50, run.error: 27, run.unbounded: 0.5, **dict.fromkeys(rare, 2)}
        for step in run.random.choices(list(weights), list(weights.values()), k=steps):
            step()
        after, cells = run.footprint(), kernel.run("()").count
    # There may be fewer, as a compiler that was killed is replaced only once it is needed.
    assert after[0] <= before[0] and after[1] <= before[1], f"processes and descriptors: {before[:2]}, then {after[:2]}"
    assert after[2] < 1.3 * before[2] + 50, f"memory went from {before[2]} to {after[2]} MiB"
    held = f"{after[0]} processes, {after[1]} descriptors, {before[2]} to {after[2]} MiB"
    return f"seed {seed}: {steps} steps, {cells} cells; {held}"


if __name__ == "__main__":
    steps, kernels = map(int, [*sys.argv[1:], *["1000", "1"][len(sys.argv) - 1 :]])
    with tempfile.TemporaryDirectory() as prefix, ProcessPoolExecutor(kernels) as pool:
        warpbook("install", "--prefix", prefix, check=True)
        os.environ["JUPYTER_PATH"] = f"{prefix}/share/jupyter"
        print(*pool.map(soak, [steps] * kernels, range(kernels)), sep="\n")
