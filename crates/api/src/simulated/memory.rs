//! Allocating and freeing, in every kind of memory.

use super::Runtime;
use super::managed::{ATTACH_GLOBAL, ATTACH_HOST};
use crate::calls::{Address, Extent, PitchedPointer, Pointer};
use crate::channel::{Result, check_flags, invalid};
use std::ptr::NonNull;
use warpbook_context::{AllocationKind, TrackedAllocation, check_size};
use warpbook_model::{DataType, DeviceAddress};

/// What an H100 rounds each row of a pitched allocation up to.
const PITCH: u64 = 512;
/// `cudaHostAllocPortable`, `cudaHostAllocMapped` and `cudaHostAllocWriteCombined`.
const PINNED_FLAGS: u32 = 7;

impl Runtime {
    pub(super) fn holding(&self, address: Address) -> Option<&TrackedAllocation> {
        self.context.allocations().holding(DeviceAddress(address))
    }

    pub(super) fn allocate_for(
        &mut self,
        result: Pointer<Address>,
        bytes: u64,
        kind: AllocationKind,
        flags: u32,
    ) -> Result<()> {
        // As in CUDA, a failure leaves a null pointer.
        self.channel().give(result, 0)?;
        match kind {
            AllocationKind::Managed if ![ATTACH_GLOBAL, ATTACH_HOST].contains(&flags) => {
                return invalid("the flag must be `cudaMemAttachGlobal` or `cudaMemAttachHost`");
            }
            _ => check_flags(flags, PINNED_FLAGS)?,
        }
        let address = self.allocate(bytes, kind)?;
        if kind == AllocationKind::Managed {
            self.mark_untouched(address, bytes);
        }
        self.channel().give(result, address)
    }

    pub(super) fn allocate_rows(
        &mut self,
        result: Pointer<Address>,
        pitch: Pointer<u64>,
        width: u64,
        rows: u64,
    ) -> Result<()> {
        let padded = if rows == 0 { 0 } else { width.checked_next_multiple_of(PITCH).unwrap_or(u64::MAX) };
        self.channel().give(result, 0)?;
        let address = self.allocate(padded.saturating_mul(rows), AllocationKind::Device)?;
        self.context.track_pitch(DeviceAddress(address), width, padded);
        self.channel().give(result, address).and_then(|()| self.channel().give(pitch, padded))
    }

    pub fn allocate_box(
        &mut self,
        result: Pointer<PitchedPointer>,
        Extent { width, height, depth }: Extent,
    ) -> Result<()> {
        self.channel().give(result, PitchedPointer { start: 0, pitch: 0, width, rows: height })?;
        self.allocate_rows(result.field(0), result.field(8), width, height.saturating_mul(depth))
    }

    pub(super) fn allocate(&mut self, bytes: u64, kind: AllocationKind) -> Result<Address> {
        check_size(self.program.caller.site, bytes, true)?;
        if kind == AllocationKind::Device || bytes == 0 {
            return Ok(self.context.allocate(bytes, DataType::Void, self.program.caller.site)?.0);
        }
        self.context.check_room(bytes)?;
        let address = self.arena.map(&self.program.channel, bytes)?;
        self.map_to_device(address, bytes, kind).map(|()| address)
    }

    fn map_to_device(&mut self, address: Address, bytes: u64, kind: AllocationKind) -> Result<()> {
        let start = NonNull::new(address as *mut u8).expect("the arena does not start at 0");
        // SAFETY: the range is mapped until `release` has taken it from the device, and has no Rust reference.
        Ok(unsafe { self.context.map_host(start, bytes, kind, self.program.caller.site) }?)
    }

    pub(super) fn free(&mut self, address: Address, is_pinned: bool) -> Result<()> {
        let allocation = self.context.allocations().check_free(
            self.program.caller.site,
            DeviceAddress(address),
            is_pinned,
        )?;
        self.release(&allocation.clone())
    }

    fn release(&mut self, allocation: &TrackedAllocation) -> Result<()> {
        let (start, site) = (allocation.address, self.program.caller.site);
        if self.pools.reservation_at(start.0).is_some() {
            self.context.track_free(start, site);
            return self.release_reservations();
        }
        self.context.release(start, site)?;
        self.pools.freed(start.0, allocation.bytes);
        if allocation.is_device_only() {
            return Ok(());
        }
        self.untouched.remove(start.0..allocation.end().0);
        // SAFETY: the arena gave the range, and the device has just forgotten it.
        unsafe { self.arena.unmap(&self.program.channel, start.0, allocation.bytes) }
    }

    /// Frees everything but the managed variables, which the host code still points to.
    pub(super) fn release_all(&mut self) -> Result<()> {
        self.registered.clear();
        let is_kept =
            |it: &TrackedAllocation| self.managed_variables.values().any(|placed| placed.0 == it.address.0);
        let allocations: Vec<_> =
            self.context.allocations().live().filter(|it| !is_kept(it)).cloned().collect();
        allocations.iter().try_for_each(|allocation| self.release(allocation))
    }

    /// After a reset, gives the managed variables' memory to the new device.
    pub(super) fn restore_managed_variables(&mut self) -> Result<()> {
        let earlier = std::mem::take(&mut self.managed_variables);
        self.place_variables(|runtime, pointer, bytes| match earlier.get(&pointer) {
            Some(&(address, _)) => {
                runtime.map_to_device(address, bytes, AllocationKind::Managed).map(|()| address)
            }
            None => runtime.allocate(bytes, AllocationKind::Managed),
        })
    }

    /// Puts each `__managed__` variable in the arena. This comes before any module is loaded.
    pub fn place_managed_variables(&mut self) -> Result<()> {
        self.place_variables(|runtime, _, bytes| runtime.allocate(bytes, AllocationKind::Managed))
    }

    /// `storage` is given the host code's pointer to a variable that has no place yet, and the variable's size.
    fn place_variables(
        &mut self,
        storage: impl Fn(&mut Self, Address, u64) -> Result<Address>,
    ) -> Result<()> {
        let mut symbols = Vec::new();
        for pointer in self.program.code.managed.clone() {
            let unplaced =
                (!self.managed_variables.contains_key(&pointer)).then(|| self.program.code.variable(pointer));
            let Some((symbol, bytes)) = unplaced.flatten() else { continue };
            let address = self
                .context
                .placed_variable(&symbol.variable)
                .map_or_else(|| storage(self, pointer, bytes), |it| Ok(it.0))?;
            self.context.place_variable(&symbol.variable, DeviceAddress(address));
            self.managed_variables.insert(pointer, (address, bytes));
            self.channel().give(Pointer::new(pointer), address)?;
            symbols.push(symbol);
        }
        // Loading their modules gives them their first values.
        symbols.iter().try_for_each(|symbol| Ok(self.context.locate(symbol).map(drop)?))
    }
}
