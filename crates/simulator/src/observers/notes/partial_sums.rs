//! Finds a halving reduction that leaves out a partial result, in a block whose size is not a power of two.

use crate::code::Access;
use crate::diagnose::Subject;
use crate::execute::{Action, ArrayAccess, Backing, Line, Running};
use crate::lanes::lanes;
use crate::memory::address::SHARED_SLOT_BITS;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use warpbook_model::{Bug, FindingKind, Label};

/// A value in shared memory, other than zero, that nothing has read.
#[derive(Clone, Copy)]
struct Unread {
    thread: u32,
    line: Line,
    bytes: u32,
    /// How many barriers the block had passed.
    phase: u32,
}

#[derive(Default)]
pub struct PartialSums {
    /// By address.
    unread: BTreeMap<u64, Unread>,
    /// For each store and array: each phase in which it has run, with the number of threads that ran it.
    steps: FxHashMap<(u32, u64), Vec<(u32, u32)>>,
}

fn is_zero(at: &Running, access: &Access, lane: usize) -> bool {
    access.data[..access.words()].iter().all(|&reg| at.registers.get(reg)[lane] == 0)
}

/// Whether each step has half the threads of the one before, rounded down, and the first half of the block's.
fn halves(steps: &[(u32, u32)], threads: u64) -> bool {
    steps.len() > 1
        && steps.iter().zip(1..).all(|(&(_, count), step)| u64::from(count) == threads >> step.min(63))
}

impl PartialSums {
    pub fn accessed(&mut self, at: &Running, &ArrayAccess { access, located, action, .. }: &ArrayAccess) {
        if located.backing != Backing::Shared || at.executor.grid.shape.block.volume().is_power_of_two() {
            return;
        }
        let (line, phase) = (at.line(), at.block.barriers.passes(0));
        for lane in lanes(located.mask) {
            let address = at.address(access, lane);
            for part in (address..address + u64::from(access.bytes)).step_by(4) {
                self.unread.remove(&part);
            }
            if action != Action::Write {
                continue;
            }
            if !is_zero(at, access, lane) {
                self.unread
                    .insert(address, Unread { thread: at.rank(lane), line, bytes: access.bytes, phase });
            }
            let steps = self.steps.entry((access.id, address >> SHARED_SLOT_BITS)).or_default();
            match steps.last_mut() {
                Some((latest, count)) if *latest == phase => *count += 1,
                _ => steps.push((phase, 1)),
            }
        }
    }

    pub fn block_ends(&self, at: &Running) {
        let (grid, threads) = (at.executor.grid, at.executor.grid.shape.block.volume());
        let is_dropped = |&(address, value): &(&u64, &Unread)| {
            let mut steps = self.steps.iter().filter(|((_, array), _)| *array == address >> SHARED_SLOT_BITS);
            steps.any(|(_, steps)| {
                halves(steps, threads) && steps.last().is_some_and(|last| value.phase < last.0)
            })
        };
        if let Some((&address, &Unread { thread, line, bytes, .. })) = self.unread.iter().find(is_dropped)
            && let Some(element) = at.executor.element(Subject::Shared(address), bytes)
            && !at.is_library_code([line; 2])
        {
            let (bug, thread) =
                (Bug::PartialSumDropped { element, threads }, grid.thread(at.block.index, thread));
            at.warn(FindingKind::Suspicious, [line; 2], 1, || {
                grid.finding(bug, thread, [(line, Label::Bug)])
            });
        }
    }
}
