//! Copies of the allocations that some launches can reach, as they were before the first that could.

use crate::Result;
use std::collections::BTreeMap;
use warpbook_model::command::addresses_in;
use warpbook_model::device::Limit;
use warpbook_model::error::TrialError;
use warpbook_model::{Allocation, DataType, DeviceAddress, DeviceError, ErrorCode, SimulatorError};
use warpbook_simulator::{MemoryView, Written};

/// The most bytes that one trace keeps.
const ROOM: u64 = 1 << 30;

#[derive(Default)]
pub struct Snapshot {
    /// All of the device's, by address.
    allocations: BTreeMap<DeviceAddress, Allocation>,
    freed: Vec<Allocation>,
    copies: BTreeMap<DeviceAddress, (Vec<u8>, Written)>,
    limits: Vec<(Limit, u64)>,
    has_unlisted_memory: bool,
    bytes: u64,
}

impl Snapshot {
    /// Enters the device's allocations, and returns whether any is new.
    pub fn list(&mut self, device: &dyn MemoryView) -> bool {
        let known = self.allocations.len();
        self.allocations.extend(device.allocations().into_iter().map(|it| (it.address, it)));
        self.freed = device.freed();
        self.limits = [Limit::MallocHeapSize, Limit::DevRuntimePendingLaunchCount]
            .map(|it| (it, device.limit(it)))
            .into();
        self.has_unlisted_memory = device.has_unlisted_memory();
        self.allocations.len() > known
    }

    /// A pointer just past the end counts as one into it.
    pub fn around(&self, address: DeviceAddress) -> Option<&Allocation> {
        let (_, allocation) = self.allocations.range(..=address).next_back()?;
        (address.0 - allocation.address.0 <= allocation.bytes).then_some(allocation)
    }

    pub fn has_copied(&self, address: DeviceAddress) -> bool {
        self.around(address).is_some_and(|allocation| self.copies.contains_key(&allocation.address))
    }

    /// Reads bytes that the trace is to keep, with the parts of them that nothing has written.
    pub fn fetch(
        &mut self,
        device: &dyn MemoryView,
        from: DeviceAddress,
        bytes: u64,
    ) -> Result<(Vec<u8>, Vec<std::ops::Range<u64>>)> {
        self.bytes += bytes;
        if self.bytes > ROOM {
            return Err(DeviceError::Trial(TrialError::TooMuchToTrace(ROOM)));
        }
        let mut contents = vec![0; bytes as usize];
        device
            .read(from, &mut contents)
            .map_err(|_| SimulatorError::InvalidRange { address: from, bytes })?;
        let start = self.around(from).map_or(from, |allocation| allocation.address);
        let offset = from.0 - start.0;
        let gaps =
            device.written(start).map(|written| written.gaps(offset..offset + bytes)).unwrap_or_default();
        Ok((contents, gaps.into_iter().map(|gap| gap.start - offset..gap.end - offset).collect()))
    }

    /// Copies the allocations around these addresses, and those that they point to, unless it has already.
    pub fn keep(
        &mut self,
        device: &dyn MemoryView,
        addresses: impl Iterator<Item = DeviceAddress>,
        may_hold_pointers: fn(&DataType) -> bool,
    ) -> Result<()> {
        let mut pending: Vec<_> = addresses.filter_map(|address| self.around(address).cloned()).collect();
        while let Some(Allocation { address, bytes, element, .. }) = pending.pop() {
            if self.copies.contains_key(&address) {
                continue;
            }
            let ((contents, gaps), mut written) = (self.fetch(device, address, bytes)?, Written::all(bytes));
            gaps.into_iter().for_each(|gap| written.unmark(gap));
            if may_hold_pointers(&element) {
                let targets: BTreeMap<_, _> = addresses_in(&contents)
                    .filter_map(|word| self.around(word))
                    .map(|it| (it.address, it))
                    .collect();
                pending.extend(targets.into_values().cloned());
            }
            self.copies.insert(address, (contents, written));
        }
        Ok(())
    }
}

impl MemoryView for Snapshot {
    fn allocations(&self) -> Vec<Allocation> {
        self.allocations.values().cloned().collect()
    }

    fn freed(&self) -> Vec<Allocation> {
        self.freed.clone()
    }

    fn read(&self, from: DeviceAddress, into: &mut [u8]) -> std::result::Result<(), ErrorCode> {
        let copy = self.copies.range(..=from).next_back();
        let bytes = copy.and_then(|(start, (contents, _))| {
            contents.get((from.0 - start.0) as usize..)?.get(..into.len())
        });
        bytes.map(|bytes| into.copy_from_slice(bytes)).ok_or(ErrorCode::INVALID_VALUE)
    }

    fn written(&self, allocation: DeviceAddress) -> Option<&Written> {
        self.copies.get(&allocation).map(|(_, written)| written)
    }

    fn limit(&self, limit: Limit) -> u64 {
        self.limits.iter().find(|(known, _)| *known == limit).map_or(u32::MAX.into(), |&(_, value)| value)
    }

    fn has_unlisted_memory(&self) -> bool {
        self.has_unlisted_memory
    }
}
