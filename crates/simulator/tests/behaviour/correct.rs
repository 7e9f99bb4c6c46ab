//! Correct kernels that a careless checker or scheduler would get wrong.

use crate::harness::{Bench, render, shape};
use crate::kernel;
use warpbook_model::{FindingKind::Barrier, Severity};

/// Runs both builds, which must have no finding, and expects `out[0]`.
fn check(blocks: u32, threads: u32, preamble: &str, body: &str, want: u32) {
    let builds = kernel(preamble, body);
    for program in [&builds.optimised, &builds.debug] {
        let mut bench = Bench::new(shape(blocks, threads), &[3; 256], 1024);
        bench.cooperative = body.contains("this_grid");
        let mut outcome = bench.launch(program, true);
        // Going round a barrier, with no `return` to show that it is meant, may get a note.
        let may_get_note = body.contains("__syncthreads") && !body.contains("return");
        outcome
            .findings
            .retain(|it| !(may_get_note && it.kind() == Barrier && it.severity() == Severity::Note));
        assert_eq!(
            (render(&outcome.findings), outcome.error, bench.output()[0]),
            (String::new(), None, want),
            "{body}"
        );
    }
}

#[test]
fn benign_sharing_is_not_a_race() {
    check(4, 64, "", "out[0] = 7;", 7);
    check(4, 64, "", "((char*)out)[i] = 1;", 0x0101_0101);
    check(
        4,
        64,
        "",
        "unsigned old = out[0], seen; do { seen = old; old = atomicCAS(out, seen, seen + 2); } while (old != seen);",
        512,
    );
    check(
        1,
        32,
        "",
        "unsigned half = t < 16 ? 0xFFFF : 0xFFFF0000; out[1 + t] = t; __syncwarp(half); atomicAdd(out, out[1 + (t ^ 1)]);",
        496,
    );
}

#[test]
fn exiting_before_a_barrier_is_correct() {
    let preamble = "struct Guard { unsigned* p; __device__ ~Guard() { atomicAdd(p, 1); } };";
    for body in [
        "if (t < 40) { __syncthreads(); out[t] = 1; }",
        "if (t >= 40) { out[t] = 2; return; } __syncthreads(); out[t] = 1;",
        "if (t < 40) { __syncthreads(); out[t] = 1; } else out[t] = 2;",
        "if (t < 40) { __syncthreads(); } else { out[t] = 2; return; } out[t] = 1;",
        "if (t >= 40) return; if (in[0]) __syncthreads(); if (t == 0) out[0] = 1;",
        "Guard guard{out + 99}; if (t >= 40) return; __syncthreads(); out[t] = 1;",
        "for (int s = 32; s; s /= 2) { if (t >= s) return; __syncthreads(); } out[0] = 1;",
        "for (int s = 32; s; s /= 2) { if (t >= s) { out[t] = 2; return; } __syncthreads(); } out[0] = 1;",
        "for (int s = 32; s; s /= 2) { __syncthreads(); if (t >= s) { out[t] = 2; return; } } out[0] = 1;",
        "for (int s = 32;; s /= 2) { __syncthreads(); if (t >= s) { out[t] = 1; return; } }",
        "for (int k = t; k < 100; k += 64) { __syncthreads(); out[k] = 1; }",
        "if (t >= 40) goto end; __syncthreads(); out[t] = 1; end:;",
    ] {
        check(1, 64, preamble, body, 1);
    }
}

#[test]
fn a_block_can_wait_for_a_later_one() {
    let body = "volatile unsigned* v = out;
        if (i == 0) { while (v[1] == 0) {} __threadfence(); out[0] = out[2]; }
        if (i == 99) { out[2] = 42; __threadfence(); v[1] = 1; }";
    check(100, 1, "", body, 42);
}

#[test]
fn cooperative_groups_order_a_grid_and_tiles_of_several_warps() {
    let body = "namespace cg = cooperative_groups; auto grid = cg::this_grid(); auto tile = cg::tiled_partition<64>(cg::this_thread_block());
        for (int step = 0; step < 3; ++step) { out[1 + i] += i; grid.sync(); unsigned v = out[1 + (i + 128) % 512]; grid.sync(); out[1 + i] = v; }
        tile.sync(); unsigned v = tile.shfl(out[1 + (i ^ 63)], 63); if (i == 0) out[0] = v;";
    check(4, 128, "#include <cooperative_groups.h>", body, 128 + 256 + 384);
}

#[test]
fn a_barrier_object_orders_a_block() {
    let body = "\n#pragma nv_diag_suppress static_var_with_dynamic_init
        __shared__ cuda::barrier<cuda::thread_scope_block> gate; __shared__ unsigned s[64];
        if (t == 0) init(&gate, 64); __syncthreads(); s[t] = t; gate.arrive_and_wait(); atomicAdd(out, s[63 - t]);";
    check(1, 64, "#include <cuda/barrier>", body, 2016);
}

#[test]
fn garbage_that_does_not_matter_is_not_reported() {
    let padded = "struct P { char c; int n; short s; }; struct B { unsigned on : 1, rest : 9; }; __device__ __noinline__ P pass(P p) { return p; }";
    check(
        1,
        1,
        padded,
        "P p; p.c = 1; p.n = in[0]; p.s = 2; P* q = (P*)(out + 4); *q = pass(p); out[0] = q->c + q->n + q->s;",
        6,
    );
    check(1, 1, padded, "B b; b.on = in[0]; if (b.on) out[0] = 5;", 5);
    check(
        1,
        32,
        "",
        "__shared__ unsigned s[32]; if (t < 8) s[t] = 4; __syncthreads(); unsigned v = s[t] * 2; if (t < 8) out[t] = v;",
        8,
    );
}

#[test]
fn lanes_reconverge_after_a_loop_with_several_exits() {
    let body = "unsigned n = 0; for (int k = 0; k < t; ++k) { if (k % 3 == 0) continue; if (k == in[k] + 17) break; n += in[k]; }
        out[1 + t] = n; atomicAdd(out, __activemask() == ~0u);";
    check(1, 32, "", body, 32);
}
