//! What a rehearsal needs to know about a GPU's memory, and the GPU does not: which bytes have been written.
//!
//! Wherever it cannot know, it counts memory as initialised and an address as possibly valid: it may hide a bug,
//! but must never invent one. The simulator keeps track of its own memory, so nothing is followed there.

use crate::allocations::{Allocations, may_hold_pointers};
use crate::device::{DeviceView, ReadMemory};
use crate::{Binding, LoadedModule};
use std::collections::BTreeMap;
use std::ops::Range;
use warpbook_model::command::Launch;
use warpbook_model::device::Limit;
use warpbook_model::{Allocation, DeviceAddress, ErrorCode};
use warpbook_simulator::{Coverage, MemoryView, Rehearsal, Written};

/// Following a larger write byte by byte would slow it, so the whole allocation then counts as initialised.
const LARGEST_FOLLOWED: u64 = 4 << 20;

/// What may be happening on the device without the context's knowledge.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unseen {
    /// Kernels can use memory that is in no allocation, such as the host's own.
    Memory,
    /// Something may have written any memory, and allocated more.
    Once,
    /// Something may do so at any time.
    Always,
}

struct Followed {
    bytes: u64,
    written: Written,
}

pub struct Initialised {
    is_following: bool,
    /// The allocations that may still have uninitialised bytes.
    followed: BTreeMap<DeviceAddress, Followed>,
    /// Whether memory may point into the heap, into a module, or to anything else that is not in the table.
    has_unlisted_memory: bool,
    /// Whether something unseen may have allocated, and so have been given the address of freed memory.
    pub has_lost_track: bool,
}

impl Initialised {
    pub fn new(is_following: bool) -> Self {
        Self { is_following, followed: BTreeMap::new(), has_unlisted_memory: false, has_lost_track: false }
    }

    pub fn allocated(&mut self, address: DeviceAddress, bytes: u64) {
        if self.is_following {
            self.followed.insert(address, Followed { bytes, written: Written::none(bytes) });
        }
    }

    /// `None` stands for all of it.
    pub fn written(&self, allocation: DeviceAddress) -> Option<&Written> {
        self.followed.get(&allocation).map(|followed| &followed.written)
    }

    pub fn stop_following(&mut self, allocation: DeviceAddress) {
        self.followed.remove(&allocation);
    }

    pub fn lose_track(&mut self, unseen: Unseen) {
        self.has_unlisted_memory = true;
        if unseen != Unseen::Memory {
            self.followed.clear();
            self.has_lost_track = true;
        }
        self.is_following &= unseen != Unseen::Always;
    }

    /// The followed allocation that holds a range, and the range's offsets in it.
    fn find(&mut self, at: DeviceAddress, bytes: u64) -> Option<(DeviceAddress, &mut Followed, Range<u64>)> {
        let (&start, followed) = self.followed.range_mut(..=at).next_back()?;
        let offset = at.0 - start.0;
        (offset < followed.bytes).then_some((start, followed, offset..offset.saturating_add(bytes)))
    }

    pub fn wrote(&mut self, to: DeviceAddress, bytes: u64) {
        match self.find(to, bytes) {
            Some((start, followed, _)) if bytes == followed.bytes || bytes > LARGEST_FOLLOWED => {
                self.stop_following(start)
            }
            Some((_, followed, range)) => followed.written.mark(range),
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

    /// A variable's first value may point into its module, as at a string or a function.
    pub fn loaded(&mut self, module: &LoadedModule, fresh: &[Binding]) {
        let may_point =
            |it: &Binding| it.declared.has_initializer && may_hold_pointers(&it.variable.data_type);
        self.has_unlisted_memory |= fresh.iter().any(may_point)
            && (module.has_memory_of_its_own() || module.outline.has_function_pointers);
    }

    pub fn launched(
        &mut self,
        module: &LoadedModule,
        launch: &Launch,
        table: &Allocations,
        rehearsal: Option<&Rehearsal>,
    ) {
        self.has_unlisted_memory |= module.outline.uses_heap || module.outline.has_function_pointers;
        let may_leak = !self.has_unlisted_memory && module.has_memory_of_its_own();
        if self.followed.is_empty() && !may_leak {
            return;
        }
        // `const` can be cast away, so every allocation that is passed may be written.
        let passed: Vec<_> = launch.words().filter_map(|word| table.around(word)).collect();
        let reaches_pointers =
            module.bindings.iter().any(|bound| may_hold_pointers(&bound.variable.data_type))
                || passed.iter().any(|allocation| may_hold_pointers(&allocation.element));
        self.has_unlisted_memory |= may_leak && reaches_pointers;
        let reaches_all = reaches_pointers || self.has_unlisted_memory;

        let finished = rehearsal.filter(|rehearsal| rehearsal.coverage == Coverage::Finished);
        let stays_followed = |address: DeviceAddress, followed: &mut Followed| {
            finished.inspect(|rehearsal| rehearsal.record_writes(address, &mut followed.written)).is_some()
        };
        if reaches_all {
            return self.followed.retain(|&address, followed| stays_followed(address, followed));
        }
        for address in passed.iter().map(|allocation| allocation.address) {
            if self.followed.get_mut(&address).is_some_and(|followed| !stays_followed(address, followed)) {
                self.stop_following(address);
            }
        }
    }
}

/// A GPU's memory, as the simulator copies it.
pub struct GpuMemory<'a, D: ?Sized> {
    pub device: &'a D,
    pub contents: &'a dyn ReadMemory,
    pub allocations: &'a Allocations,
    pub initialised: &'a Initialised,
}

impl<D: DeviceView + ?Sized> MemoryView for GpuMemory<'_, D> {
    fn allocations(&self) -> Vec<Allocation> {
        self.allocations.live().map(|tracked| tracked.allocation.clone()).collect()
    }

    fn freed(&self) -> Vec<Allocation> {
        let known = self.allocations.freed().filter(|_| !self.initialised.has_lost_track);
        known.map(|tracked| tracked.allocation.clone()).collect()
    }

    fn read(&self, from: DeviceAddress, into: &mut [u8]) -> Result<(), ErrorCode> {
        self.contents.read(from, into).map_err(|error| error.code())
    }

    fn written(&self, allocation: DeviceAddress) -> Option<&Written> {
        self.initialised.written(allocation)
    }

    /// If the driver cannot say, the real launch is about to fail, and no limit of ours should come first.
    fn limit(&self, limit: Limit) -> u64 {
        self.device.limit(limit).unwrap_or(u32::MAX.into())
    }

    fn has_unlisted_memory(&self) -> bool {
        self.initialised.has_unlisted_memory
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_carries_its_gaps() {
        let (mut known, from, to) = (Initialised::new(true), DeviceAddress(4096), DeviceAddress(8192));
        known.allocated(from, 64);
        known.allocated(to, 64);
        known.wrote(from.offset(8), 8);
        known.copied(to.offset(32), from.offset(4), 16);
        assert_eq!(known.followed[&to].written.gaps(0..64), [0..36, 44..64]);

        known.wrote(from, 64);
        known.copied(to, from, 64);
        assert!(known.followed.is_empty());
    }
}
