//! Managed memory: which of it the host has set, and the advice that a program gives about it.
//!
//! The host writes it unseen. But a page of the arena exists only once something has touched it, so a page that does
//! not exist is certainly uninitialised. All others count as initialised.

use super::Runtime;
use crate::calls::{Address, MemoryLocation, Stream};
use crate::channel::{Result, check_among, invalid};
use warpbook_context::{AllocationKind, TrackedAllocation};
use warpbook_model::DeviceAddress;
use warpbook_model::command::StreamId;
use warpbook_model::footprint::Ranges;

/// Each untouched range costs a system call in every call of the runtime.
const MOST_UNTOUCHED: usize = 32;

/// The values of `cudaMemAttachGlobal` and the other flags of its group.
pub const ATTACH_GLOBAL: u32 = 1;
pub const ATTACH_HOST: u32 = 2;
const ATTACH_SINGLE: u32 = 4;
/// `cudaMemLocationTypeDevice`.
const ON_DEVICE: u32 = 1;
/// The values of `cudaMemoryAdvise` that say nothing of a device.
const WITHOUT_DEVICE: [u32; 3] = [1, 2, 4];

impl Runtime {
    pub(super) fn mark_untouched(&mut self, address: Address, bytes: u64) {
        if self.untouched.iter().len() < MOST_UNTOUCHED {
            self.context.set_initialised(DeviceAddress(address), bytes, false);
            self.untouched.insert(address..address + bytes);
        }
    }

    /// Counts the pages that have come to exist as initialised.
    pub(super) fn find_touched_pages(&mut self) {
        let mut touched: Ranges =
            self.untouched.iter().flat_map(|range| self.arena.existing(range)).collect();
        if self.untouched.iter().len() + touched.iter().len() > 2 * MOST_UNTOUCHED {
            touched = self.untouched.clone();
        }
        for range in touched.iter() {
            self.context.set_initialised(DeviceAddress(range.start), range.end - range.start, true);
            self.untouched.remove(range);
        }
    }

    fn managed(&self, address: Address, bytes: u64) -> Result<&TrackedAllocation> {
        let holds =
            |it: &&TrackedAllocation| it.kind == AllocationKind::Managed && bytes <= it.end().0 - address;
        let allocation = self.context.allocations().holding(DeviceAddress(address)).filter(holds);
        allocation.map_or_else(|| invalid("the range is not inside an allocation of managed memory"), Ok)
    }

    fn check_hint(&self, address: Address, bytes: u64, location: MemoryLocation) -> Result<()> {
        if bytes == 0 {
            return invalid("the range has no bytes");
        }
        self.managed(address, bytes).and(check_among(location.kind, 1..=4, "cudaMemLocationType"))
    }

    pub fn prefetch(&self, address: Address, bytes: u64, location: MemoryLocation) -> Result<()> {
        self.check_hint(address, bytes, location)?;
        if location.kind == ON_DEVICE { self.check_device(location.device) } else { Ok(()) }
    }

    pub fn advise(&self, address: Address, bytes: u64, advice: u32, location: MemoryLocation) -> Result<()> {
        check_among(advice, 1..=6, "cudaMemoryAdvise").and(self.check_hint(address, bytes, location))?;
        match location {
            MemoryLocation { kind: ON_DEVICE, device }
                if device != 0 && !WITHOUT_DEVICE.contains(&advice) =>
            {
                invalid(format!("there is no device {device}"))
            }
            _ => Ok(()),
        }
    }

    pub fn attach(&mut self, stream: Stream, address: Address, bytes: u64, flags: u32) -> Result<()> {
        let (stream, allocation) = (self.stream(stream)?, self.managed(address, bytes)?);
        match flags {
            _ if allocation.address.0 != address || ![0, allocation.bytes].contains(&bytes) => {
                invalid("only a whole allocation can be attached: give its start, and its size or 0")
            }
            ATTACH_SINGLE if stream == StreamId::DEFAULT => {
                invalid("`cudaMemAttachSingle` needs a stream of your own")
            }
            ATTACH_GLOBAL | ATTACH_HOST | ATTACH_SINGLE => Ok(()),
            _ => invalid(
                "the flag must be `cudaMemAttachGlobal`, `cudaMemAttachHost` or `cudaMemAttachSingle`",
            ),
        }
    }
}
