//! Kernels of random loads, stores, atomics and barriers. A launch must find what a plain comparison of every pair
//! of accesses does, and give the same findings and memory as the exact checks on one thread. With the checks off,
//! it must give that memory too.

use crate::harness::{Bench, render, shape};
use crate::kernel;
use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng, TestRunner};
use std::collections::HashSet;
use warpbook_model::FindingKind::{Race, Uninitialized};
use warpbook_simulator::{Config, ObserverSet, Status, Until};

/// `in` holds the number of steps, and then for each step its kind and each thread's index.
const INTERPRETER: &str = "__shared__ __align__(16) unsigned s[2048];
    const unsigned threads = gridDim.x * blockDim.x;
    unsigned sum = 0;
    for (unsigned step = 0; step < in[0]; step++) {
        const unsigned *row = in + 1 + step * (threads + 1), kind = row[0], at = row[1 + i], value = 1 + step * threads + i;
        if (kind == 0) __syncthreads();
        if (at == ~0u) continue;
        if (kind == 1) sum += s[at];
        if (kind == 2) s[at] = value;
        if (kind == 3) atomicAdd(&s[at], 1 << 20);
        if (kind == 4) sum += ((uint4*)s)[at / 4].x + ((uint4*)s)[at / 4].y + ((uint4*)s)[at / 4].z + ((uint4*)s)[at / 4].w;
        if (kind == 5) sum += out[threads + at];
        if (kind == 6) out[threads + at] = value;
        if (kind == 7) atomicAdd(&out[threads + at], 1 << 20);
        if (kind == 8) ((uint2*)(out + threads))[at] = make_uint2(value, ~value);
        if (kind == 9) out[threads + at] = 3 * out[threads + at] + value;
        if (kind == 10) sum += s[at], s[at] = value;
    }
    out[i] = sum + 1;";
const SHARED_WORDS: u32 = 2048;
const ABSENT: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Barrier,
    SharedRead,
    SharedWrite,
    SharedAtomic,
    SharedReadOfFour,
    Read,
    Write,
    Atomic,
    WriteOfTwo,
    Change,
    SharedChange,
}

#[derive(Clone, Debug)]
struct Step {
    kind: Kind,
    pattern: u32,
    shift: u32,
    /// Which threads take part.
    guard: u32,
}

impl Step {
    fn is_shared(&self) -> bool {
        (self.kind as u32) < Kind::Read as u32 || self.kind == Kind::SharedChange
    }

    fn index(&self, block: u32, thread: u32, threads: u32) -> u32 {
        let within = match self.pattern {
            0..=5 => thread,
            6 => thread ^ 1,
            7 => threads - 1 - thread,
            8 => thread % 16 + thread / 16 * 17,
            9 => 3 * thread,
            10 => thread / 16,
            11 => thread.wrapping_mul(0x9E37_79B1) >> 26,
            _ => 0,
        };
        let takes_part =
            [true, thread < 8, thread == threads - 1, thread.is_multiple_of(2)][self.guard as usize];
        if takes_part {
            self.shift + within + if self.is_shared() { 0 } else { block * threads }
        } else {
            ABSENT
        }
    }
}

fn step() -> impl Strategy<Value = Step> {
    use Kind::*;
    let kinds = vec![
        Barrier,
        Barrier,
        Barrier,
        SharedRead,
        SharedWrite,
        SharedAtomic,
        SharedReadOfFour,
        Read,
        Write,
        Atomic,
        WriteOfTwo,
        Change,
        SharedChange,
    ];
    let (shifts, guards) = (vec![0, 0, 0, 0, 0, 0, 1, 5, 32], vec![0, 0, 0, 0, 1, 2, 3]);
    (prop::sample::select(kinds), 0..13u32, prop::sample::select(shifts), prop::sample::select(guards))
        .prop_map(|(kind, pattern, shift, guard)| Step { kind, pattern, shift, guard })
}

/// Whether two threads make accesses that clash, and whether one reads shared memory that nothing has set.
fn reference(steps: &[Step], blocks: u32, threads: u32) -> (bool, bool) {
    // By word: each access's block, interval between barriers, thread, and whether it writes and is atomic.
    let mut history = std::collections::HashMap::<_, Vec<(u32, u32, u32, bool, bool)>>::new();
    let (mut has_race, mut reads_unset, mut set, mut interval) = (false, false, HashSet::new(), 0);
    for step in steps {
        interval += u32::from(step.kind == Kind::Barrier);
        let is_atomic = matches!(step.kind, Kind::SharedAtomic | Kind::Atomic);
        let is_store =
            matches!(step.kind, Kind::SharedWrite | Kind::Write) || step.kind as u32 > Kind::Atomic as u32;
        for (block, thread) in (0..blocks * threads).map(|it| (it / threads, it % threads)) {
            let words = match (step.kind, step.index(block, thread, threads)) {
                (Kind::Barrier, _) | (_, ABSENT) => 0..0,
                (Kind::SharedReadOfFour, at) => at / 4 * 4..at / 4 * 4 + 4,
                (Kind::WriteOfTwo, at) => 2 * at..2 * at + 2,
                (_, at) => at..at + 1,
            };
            for word in words.map(|word| (step.is_shared().then_some(block), word)) {
                reads_unset |= step.is_shared() && step.kind != Kind::SharedWrite && !set.contains(&word);
                set.extend(is_store.then_some(word));
                let earlier = history.entry(word).or_default();
                has_race |=
                    earlier.iter().any(|&(their_block, their_interval, other, stored, was_atomic)| {
                        let is_ordered =
                            their_block == block && (their_interval < interval || other == thread);
                        !is_ordered && (is_store || stored || is_atomic != was_atomic)
                    });
                earlier.push((block, interval, thread, is_store, is_atomic));
            }
        }
    }
    (has_race, reads_unset)
}

#[test]
fn the_quick_checks_agree_with_the_exact_ones_and_with_a_plain_reference() {
    let program = kernel("", INTERPRETER).optimised;
    let config = ProptestConfig { cases: 1500, failure_persistence: None, ..ProptestConfig::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let sizes =
        (prop::sample::select(vec![1, 3, 40]), prop::sample::select(vec![32, 48, 128, 320]), 1..3usize);
    let tally = std::cell::RefCell::new([0; 2]);
    let result = runner.run(
        &(prop::collection::vec(step(), 1..7), sizes, 0..5),
        |(random, (blocks, threads, cores), start)| {
            // Most kernels first set the shared memory that they will use.
            let fill = (0..4).map(|part| Step {
                kind: Kind::SharedWrite,
                pattern: 0,
                shift: part * threads,
                guard: 0,
            });
            let barrier = Step { kind: Kind::Barrier, pattern: 0, shift: 0, guard: 0 };
            let steps: Vec<Step> = fill.chain([barrier]).filter(|_| start > 0).chain(random).collect();
            let mut input = vec![steps.len() as u32];
            for step in &steps {
                input.push(step.kind as u32);
                input.extend((0..blocks * threads).map(|it| step.index(it / threads, it % threads, threads)));
            }
            let words = (3 * blocks * threads + 2 * SHARED_WORDS) as usize;
            let new_bench = || {
                Bench::with(
                    Config { threads: cores, ..Config::default() },
                    shape(blocks, threads),
                    &input,
                    words,
                )
            };
            let (mut quick, mut exact) = (new_bench(), new_bench());
            let outcome = quick.launch(&program, true);
            let status = exact
                .with_machine(&program, ObserverSet::checks(true), |mut machine| machine.run(Until::End));
            prop_assert_eq!(&status, &Status::Ended(outcome.clone(), None));
            prop_assert_eq!(quick.output(), exact.output());
            let mut unchecked = new_bench();
            unchecked.launch(&program, false);
            prop_assert_eq!(unchecked.output(), exact.output());

            let (has_race, reads_unset) = reference(&steps, blocks, threads);
            let has = |kind| outcome.findings.iter().any(|finding| finding.kind() == kind);
            prop_assert_eq!(has(Race), has_race, "{}", render(&outcome.findings));
            prop_assert!(has_race || has(Uninitialized) == reads_unset, "{}", render(&outcome.findings));
            tally.borrow_mut()[usize::from(has_race)] += 1;
            Ok(())
        },
    );
    result.unwrap();
    assert!(
        tally.into_inner().iter().all(|&kernels| kernels > 300),
        "too few racy kernels, or too few correct ones"
    );
}
