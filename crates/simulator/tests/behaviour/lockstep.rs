//! Warps that run in lockstep must give what they give one after another, as a `Machine` runs them.

use crate::harness::{Bench, shape, xorshift};
use crate::kernel;
use warpbook_model::FindingKind;
use warpbook_simulator::{ObserverSet, Status, Until};

/// Compares launches with and without checks with a machine's run. Returns the last one's output and findings.
fn compare(body: &str) -> (Vec<u32>, Vec<FindingKind>) {
    let (program, input) = (kernel("", body).optimised, xorshift(8192));
    let mut last = Default::default();
    for (threads, checks) in [40, 256, 1024].into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let [mut quick, mut plain] = [(); 2].map(|()| Bench::new(shape(2, threads), &input, 8192));
        let outcome = quick.launch(&program, checks);
        let status = plain.with_machine(&program, ObserverSet::checks(checks), |mut it| it.run(Until::End));
        assert_eq!(status, Status::Ended(outcome.clone(), None), "{threads} threads, checks {checks}");
        assert!(quick.output() == plain.output(), "{threads} threads, checks {checks}");
        last = (quick.output(), outcome.findings.iter().map(|finding| finding.kind()).collect());
    }
    last
}

#[test]
fn float_atomics_come_in_the_same_order_after_long_and_uneven_loops() {
    let (_, findings) = compare(
        "float sum = 0;
        #pragma unroll 1
        for (unsigned k = 0; k < (t / 32 * 5 % 3) * 3000 + t % 7; k++) sum += in[(k + t) % 8192] * 1e-7f;
        atomicAdd((float*)out, sum);
        __syncthreads();
        for (unsigned k = 0; k < 3; k++) if (in[t + k] & 4) atomicAdd((float*)out + 1, sum * in[k]);",
    );
    assert_eq!(findings, []);
}

#[test]
fn a_warp_that_waits_for_a_later_one_lets_it_run() {
    let (output, _) = compare(
        "__shared__ volatile unsigned flag;
        if (t == 0) flag = 0;
        __syncthreads();
        if (t == 0) { while (flag == 0) {} out[blockIdx.x] = flag; }
        if (t == blockDim.x - 1) flag = 7;",
    );
    assert_eq!(output[..2], [7, 7]);
}

#[test]
fn a_missing_barrier_gives_the_same_wrong_result() {
    let (_, findings) = compare(
        "__shared__ unsigned s[1024];
        s[t] = 0;
        __syncthreads();
        s[t] = in[i];
        out[i] = s[blockDim.x - 1 - t];",
    );
    assert_eq!(findings, [FindingKind::Race]);
}

#[test]
fn wide_values_and_early_exits_are_moved_rightly() {
    let (output, findings) = compare(
        "__shared__ double s[1024];
        const uint4 four = ((const uint4*)in)[i], same = ((const uint4*)in)[t / 16];
        s[t] = four.x + ((const uint2*)in)[i].y;
        __syncthreads();
        if (t % 100 == 99) return;
        ((uint4*)out)[i] = make_uint4(four.w, same.z, s[t < 8 ? t + 32 : t], four.y);",
    );
    let input = xorshift(8192);
    assert_eq!(
        (&output[80..84], findings),
        (&[input[83], input[6], input[80].wrapping_add(input[41]), input[81]][..], vec![])
    );
}

#[test]
fn an_address_that_changes_between_two_loads_is_looked_at_again() {
    let (output, _) = compare(
        "const unsigned* p = in + t;
        unsigned sum = 0;
        for (unsigned k = 0; k < 4; k++) sum += p[0] ^ p[1], p = in + (k % 2 ? t : p[2] % 64);
        out[i] = sum;",
    );
    assert_ne!(output[0], output[1]);
}

#[test]
fn a_nan_that_has_passed_through_arithmetic_has_a_gpus_bits() {
    let (output, _) = compare(
        "const float zero = in[t] == 0, infinity = 1 / zero, nan = infinity * zero;
        out[i] = __float_as_uint(t % 2 ? nan * 3 + zero : (nan - 1) * infinity);",
    );
    assert_eq!(output[..2], [0x7FFF_FFFF; 2]);
}

#[test]
fn the_last_warp_alone_may_overrun() {
    let (_, findings) = compare("out[i] = in[8192 - blockDim.x + t] + in[8193 - blockDim.x + t];");
    assert_eq!(findings, [FindingKind::OutOfBounds]);
}
