//! Lends the GPU's memory to rehearsals, and keeps track of what they need to know about it.
//!
//! Wherever it cannot know, it counts memory as initialised and an address as possibly valid: it may hide a bug,
//! but must never invent one.

use super::driver;
use crate::allocations::{Allocations, may_hold_pointers};
use crate::device::Job;
use std::collections::BTreeMap;
use std::ops::Range;
use warpbook_model::DeviceAddress;
use warpbook_model::device::Limit;
use warpbook_model::{Allocation, ErrorCode};
use warpbook_simulator::{Coverage, MemoryView, Rehearsal, Written};

/// Following a larger write byte by byte would slow it, so the whole allocation then counts as initialised.
const LARGEST_FOLLOWED: u64 = 4 << 20;

struct Tracked {
    bytes: u64,
    written: Written,
}

#[derive(Default)]
pub struct Knowledge {
    /// The allocations that may still have uninitialised bytes.
    tracked: BTreeMap<DeviceAddress, Tracked>,
    /// Whether memory may point into the heap or into a module.
    has_unlisted_memory: bool,
}

impl Knowledge {
    pub fn allocated(&mut self, address: DeviceAddress, bytes: u64) {
        self.tracked.insert(address, Tracked { bytes, written: Written::none(bytes) });
    }

    pub fn forget(&mut self, allocation: DeviceAddress) {
        self.tracked.remove(&allocation);
    }

    /// The tracked allocation that holds a range, and the range's offsets in it.
    fn find(&mut self, at: DeviceAddress, bytes: u64) -> Option<(DeviceAddress, &mut Tracked, Range<u64>)> {
        let (&start, tracked) = self.tracked.range_mut(..=at).next_back()?;
        let offset = at.0 - start.0;
        (offset < tracked.bytes).then_some((start, tracked, offset..offset + bytes))
    }

    pub fn wrote(&mut self, to: DeviceAddress, bytes: u64) {
        match self.find(to, bytes) {
            Some((start, tracked, _)) if bytes == tracked.bytes || bytes > LARGEST_FOLLOWED => {
                self.forget(start)
            }
            Some((_, tracked, range)) => tracked.written.mark(range),
            None => {}
        }
    }

    pub fn copied(&mut self, to: DeviceAddress, from: DeviceAddress, bytes: u64) {
        let source = self.find(from, bytes).filter(|_| bytes <= LARGEST_FOLLOWED);
        let gaps = source.map(|(_, source, range)| (range.start, source.written.gaps(range)));
        match (gaps, self.find(to, bytes)) {
            (Some((origin, gaps)), Some((_, target, range))) => {
                target.written.mark(range.clone());
                for gap in gaps {
                    target.written.unmark(gap.start - origin + range.start..gap.end - origin + range.start);
                }
            }
            _ => self.wrote(to, bytes),
        }
    }

    /// Takes note that a variable's first value may point into its module, as at a string or a function.
    pub fn may_point_into_module(&mut self) {
        self.has_unlisted_memory = true;
    }

    pub fn launched(&mut self, job: Job, rehearsal: Option<&Rehearsal>) {
        let module = &job.kernel.module;
        self.has_unlisted_memory |= module.outline.uses_heap || module.outline.has_function_pointers;
        let may_leak = !self.has_unlisted_memory && module.has_memory_of_its_own();
        if self.tracked.is_empty() && !may_leak {
            return;
        }
        let passed = passed_allocations(job);
        let reaches_pointers =
            module.bindings.iter().any(|bound| may_hold_pointers(&bound.variable.data_type))
                || passed.iter().any(|allocation| may_hold_pointers(&allocation.element));
        self.has_unlisted_memory |= may_leak && reaches_pointers;
        let reaches_all = reaches_pointers || self.has_unlisted_memory;
        let finished = rehearsal.filter(|rehearsal| rehearsal.coverage == Coverage::Finished);
        let stays_tracked = |address: DeviceAddress, tracked: &mut Tracked| {
            finished.inspect(|rehearsal| rehearsal.record_writes(address, &mut tracked.written)).is_some()
        };
        if reaches_all {
            self.tracked.retain(|&address, tracked| stays_tracked(address, tracked));
            return;
        }
        for Allocation { address, .. } in passed {
            if self.tracked.get_mut(address).is_some_and(|tracked| !stays_tracked(*address, tracked)) {
                self.forget(*address);
            }
        }
    }
}

/// The allocations that the arguments point into, from inside structs too. `const` can be cast away.
fn passed_allocations<'a>(job: Job<'a>) -> Vec<&'a Allocation> {
    let words = job.launch.arguments.iter().flat_map(|argument| argument.as_chunks().0);
    words.filter_map(|&word| job.allocations.around(DeviceAddress(u64::from_le_bytes(word)))).collect()
}

pub struct Loan<'a> {
    pub allocations: &'a Allocations,
    pub knowledge: &'a Knowledge,
}

impl MemoryView for Loan<'_> {
    fn allocations(&self) -> Vec<Allocation> {
        self.allocations.live().cloned().collect()
    }

    fn freed(&self) -> Vec<Allocation> {
        self.allocations.freed().cloned().collect()
    }

    fn read(&self, from: DeviceAddress, into: &mut [u8]) -> Result<(), ErrorCode> {
        driver::read(from, into).map_err(|failure| failure.code)
    }

    fn written(&self, allocation: DeviceAddress) -> Option<&Written> {
        self.knowledge.tracked.get(&allocation).map(|tracked| &tracked.written)
    }

    /// If the driver cannot say, the real launch is about to fail, and no limit of ours should come first.
    fn limit(&self, limit: Limit) -> u64 {
        driver::limit(limit).unwrap_or(u32::MAX.into())
    }

    fn has_unlisted_memory(&self) -> bool {
        self.knowledge.has_unlisted_memory
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_carries_its_gaps() {
        let (mut knowledge, from, to) = (Knowledge::default(), DeviceAddress(4096), DeviceAddress(8192));
        knowledge.allocated(from, 64);
        knowledge.allocated(to, 64);
        knowledge.wrote(from.offset(8), 8);
        knowledge.copied(to.offset(32), from.offset(4), 16);
        assert_eq!(knowledge.tracked[&to].written.gaps(0..64), [0..36, 44..64]);
        knowledge.wrote(from, 64);
        knowledge.copied(to, from, 64);
        assert!(knowledge.tracked.is_empty());
    }
}
