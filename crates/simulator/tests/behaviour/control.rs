//! Threads, budgets, cancelling, limits, and state that outlives a module.

use crate::harness::{Bench, shape, totals, xorshift};
use crate::kernel;
use warpbook_model::device::Limit;
use warpbook_model::{DataType, ErrorCode, FindingKind};
use warpbook_simulator::{Config, Coverage, Monitor, Progress, Simulator};

#[test]
fn any_number_of_threads_gives_the_results_and_findings_of_one() {
    const WORDS: usize = 1 << 18;
    for body in [
        "out[i] += in[i] * 3;",
        "((char*)out)[i] += in[i]; ((short*)out)[WORDS + (i ^ 33)] = ((char*)out)[i];",
        "((char*)out)[i * 40503u % WORDS] += in[i];",
        "if (i < WORDS / 2) ((uint2*)out)[i] = {in[i], ((uint2*)out)[i].x + 1};",
        "atomicAdd(out + in[i] % 64, 1); atomicMax(out + 64, in[i]); atomicAdd((float*)out + 65, in[i] * 1e-9f);",
        "out[1 + atomicAdd(out, 1) % 1000 * 200 + i / 1000 % 200] = 1;",
        "out[i] = in[i] + (i > 100000 ? out[i - 100000] : 0);",
        "out[i] = in[i]; if (i == 200000) out[5] = 1;",
        "if (i < 9 || i > 99999) atomicAdd(out, 1); if (i == 200000) out[1] = out[0];",
        "out[i == 150000 ? 1 << 20 : i] = in[i];",
    ] {
        let program = kernel(&format!("#define WORDS {WORDS}"), body).optimised;
        for checks in [true, false] {
            let [one, several] = [1, 4].map(|threads| {
                let mut bench = Bench::with(
                    Config { threads, ..Config::default() },
                    shape(WORDS as u32 / 256, 256),
                    &xorshift(WORDS),
                    WORDS,
                );
                (bench.launch(&program, checks), bench.output())
            });
            assert_eq!(one.0, several.0, "{body}");
            assert!(one.1 == several.1, "{body}");
        }
    }
}

#[test]
fn an_endless_kernel_can_be_cancelled() {
    struct Impatient;
    impl Monitor for Impatient {
        fn proceed(&mut self, _: Progress) -> bool {
            false
        }
    }
    for body in ["while (true) out[i] += 1;", "while (blockIdx.x > 2000) atomicAdd(out, 1);"] {
        let mut bench = Bench::new(shape(4000, 64), &[0], 256_000);
        let module = bench.simulator.load(&kernel("", body).debug, &[]).unwrap();
        let outcome =
            bench.launching(|bench, launch| bench.simulator.launch(module, launch, true, &mut Impatient));
        assert_eq!(outcome.error.unwrap().code(), ErrorCode::LAUNCH_TIMEOUT);
    }
}

#[test]
fn a_small_budget_reaches_the_last_block_and_samples_the_rest() {
    let (builds, grid) = (kernel("", "out[i] = 1;"), shape(4000, 256));
    let rehearsal = Bench::new(grid, &[0], 4000 * 256 - 1).rehearse(&builds.debug, Some(20_000));
    assert_eq!(rehearsal.findings[0].kind(), FindingKind::OutOfBounds);
    let mut bench = Bench::new(grid, &[0], 4000 * 256);
    let rehearsal = bench.rehearse(&builds.debug, Some(20_000));
    assert_eq!((rehearsal.coverage, rehearsal.error), (Coverage::Partial, None));
    assert!(rehearsal.instructions < 25_000);
    let profile = bench.inspect(&builds.optimised, 50_000);
    assert!((2..4000).contains(&profile.blocks_run));
    assert_eq!(totals(&profile).global_store_sectors, 32 * profile.blocks_run);
}

#[test]
fn heap_blocks_and_virtual_functions_outlive_their_module() {
    let class = "struct A { unsigned n; __device__ virtual unsigned get() { return n + 1; } };";
    let mut bench = Bench::new(shape(1, 1), &[6], 4);
    assert_eq!(
        bench.launch(&kernel(class, "A* a = new A; a->n = in[0]; ((A**)out)[1] = a;").optimised, true),
        Default::default()
    );
    let user = kernel(class, "A* a = ((A**)out)[1]; out[0] = a->get(); delete a;");
    assert_eq!(bench.rehearse(&user.debug, None).coverage, Coverage::Finished);
    assert_eq!((bench.launch(&user.optimised, true), bench.output()[0]), (Default::default(), 7));
    assert_eq!(bench.launch(&user.optimised, true).findings[0].kind(), FindingKind::UseAfterFree);
    assert_eq!(
        bench.simulator.set_limit(Limit::MallocHeapSize, 1 << 24).unwrap_err().code(),
        ErrorCode::INVALID_VALUE
    );
}

#[test]
fn memory_has_a_size_and_starts_as_garbage() {
    let mut simulator = Simulator::new(Config { memory: 1 << 30, threads: 1 });
    let (large, mut byte) = (simulator.allocate((1 << 30) - 7, DataType::Void, None).unwrap(), [0]);
    simulator.write(large, &[1]).unwrap();
    for offset in [1, 1 << 24, (1 << 30) - 8] {
        simulator.read(large.offset(offset), &mut byte).unwrap();
        assert_eq!(byte, [0xCD]);
    }
    assert_eq!(simulator.allocate(8, DataType::Void, None).unwrap_err().code(), ErrorCode::MEMORY_ALLOCATION);
    simulator.free(large).unwrap();
    assert_eq!(simulator.read(large, &mut byte).unwrap_err().code(), ErrorCode::INVALID_VALUE);
    assert_eq!(simulator.free_memory(), 1 << 30);
}
