//! Observers alone and together, and a machine that pauses.

use crate::harness::{Bench, render, shape, totals, xorshift};
use crate::kernel;
use warpbook_explain::Language;
use warpbook_model::FindingKind::{Barrier, DivisionByZero, Race, Uninitialized};
use warpbook_simulator::{ObserverSet, Status, Until};

#[test]
fn any_set_of_observers_finds_and_counts_what_each_does_alone() {
    let body = "__shared__ unsigned raced, unset[64];\n\
        out[t] = unset[t] + 1;\n\
        raced = t;\n\
        out[t] = 7 / (t % 2);\n\
        if (t < 32) { __syncthreads(); out[t] = 1; }\nelse { __syncthreads(); out[t] = 2; }";
    let (program, new_bench) = (kernel("", body).debug, || Bench::new(shape(1, 64), &[0], 64));
    let counted_alone = totals(&new_bench().inspect(&program, 1 << 20));
    for bits in 0..32 {
        let [uninitialized, races, divisions, barriers, counts] =
            [0, 1, 2, 3, 4].map(|bit| bits >> bit & 1 == 1);
        let set = ObserverSet { uninitialized, races, divisions, barriers, counts, ..ObserverSet::default() };
        let status = new_bench().with_machine(&program, set, |mut machine| machine.run(Until::End));
        let Status::Ended(outcome, profile) = status else { panic!("{status:?}") };
        let expected =
            [(uninitialized, Uninitialized), (races, Race), (divisions, DivisionByZero), (barriers, Barrier)];
        let expected = expected.into_iter().filter_map(|(is_on, kind)| is_on.then_some(kind));
        assert!(
            outcome.findings.iter().map(|finding| finding.kind()).eq(expected),
            "{set:?}: {}",
            render(&outcome.findings)
        );
        assert_eq!(profile.is_some(), counts);
        // The error at the barrier ends the launch early.
        if let Some(profile) = profile.filter(|_| !barriers) {
            assert_eq!(totals(&profile), counted_alone, "{set:?}");
        }
    }
}

#[test]
fn a_machine_pauses_as_each_warp_comes_to_a_line_and_can_be_dropped() {
    let program = kernel("", "out[t] = 1;\nout[t] += in[t];").debug;
    let mut bench = Bench::new(shape(1, 96), &[5; 96], 96);
    bench.with_machine(&program, ObserverSet::checks(true), |mut machine| {
        for thread in [0, 32] {
            let status = machine.run(Until::Line { file: "cell-1.cu".into(), line: 4 });
            let Status::Paused(moment) = status else { panic!("{status:?}") };
            assert_eq!((moment.line.unwrap().line, moment.thread.thread.x), (4, thread));
        }
    });
    assert_eq!(bench.output(), [[6; 32], [1; 32], [0; 32]].concat());
}

#[test]
fn integer_division_by_zero_is_found_in_a_debug_build_only() {
    let body = "int n = t % 4;\nout[t] = 12 / n;\nout[t] += (1ll << 40) % ((long long)n << 32);";
    let (builds, mut bench) = (kernel("", body), Bench::new(shape(1, 64), &[0], 64));
    assert_eq!(bench.launch(&builds.optimised, true), Default::default());
    let rehearsal = bench.rehearse(&builds.debug, None);
    assert_eq!(rehearsal.error, None);
    insta::assert_snapshot!(render(&rehearsal.findings), @r"
    division-by-zero (x16): Thread 0 divides an integer by zero. A GPU does not stop at that, and the result is meaningless.
      line 4: thread 0 divides an integer by zero
      cause: Test the divisor first, as in `n != 0 ? x / n : 0`, or find out why it is zero.
    division-by-zero (x16): Thread 0 takes an integer modulo zero. A GPU does not stop at that, and the result is meaningless.
      line 5: thread 0 takes an integer modulo zero
      cause: Test the divisor first, as in `n != 0 ? x % n : 0`, or find out why it is zero.
    ");
}

#[test]
fn a_guarded_or_floating_point_division_is_not_reported() {
    let body = "unsigned n = t % 4, x = in[t]; out[t] = n ? x / n : 0; if (n && x % n) out[t] += 1;
        for (unsigned k = 0; k < n; ++k) out[t] += 100 / n; out[t] += 1.0f / n > 2;";
    let builds = kernel("", body);
    for program in [builds.optimised, builds.debug] {
        assert_eq!(Bench::new(shape(1, 64), &xorshift(64), 64).launch(&program, true), Default::default());
    }
}

#[test]
fn advice_names_a_limit_in_the_language_of_the_host() {
    let program = kernel("", "int* p = (int*)malloc(1 << 30); p[in[0]] = 1;").debug;
    let findings = Bench::new(shape(1, 1), &[0], 1).launch(&program, true).findings;
    for (language, name) in [(Language::Rust, "`MallocHeapSize`"), (Language::C, "`cudaLimitMallocHeapSize`")]
    {
        assert!(warpbook_explain::finding(&findings[0], language).cause.unwrap().contains(name));
    }
}
