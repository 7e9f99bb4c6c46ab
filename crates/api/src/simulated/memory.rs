//! Allocating and freeing, in every kind of memory.

use super::Runtime;
use crate::calls::{Address, Extent, PitchedPointer, Pointer, PointerAttributes};
use crate::channel::{Result, fail, invalid};
use std::ptr::NonNull;
use warpbook_context::{AllocationKind, TrackedAllocation};
use warpbook_model::command::StreamId;
use warpbook_model::{DataType, DeviceAddress, ErrorCode};

/// What an H100 rounds each row of a pitched allocation up to.
const PITCH: u64 = 512;

pub struct Registered {
    bytes: u64,
    /// The simulator cannot reach the program's own memory, so kernels get a copy that is kept in step with it.
    mirror: Option<Address>,
}

impl Runtime {
    fn holding(&self, address: Address) -> Option<&TrackedAllocation> {
        self.context.allocations().holding(DeviceAddress(address))
    }

    pub fn require_managed(&self, address: Address, bytes: u64) -> Result<()> {
        match self.holding(address) {
            Some(allocation)
                if allocation.kind == AllocationKind::Managed && bytes <= allocation.end().0 - address =>
            {
                Ok(())
            }
            _ => invalid("the range is not inside an allocation of managed memory"),
        }
    }

    pub(super) fn allocate_for(
        &mut self,
        result: Pointer<Address>,
        bytes: u64,
        kind: AllocationKind,
    ) -> Result<()> {
        // As in CUDA, a failure leaves a null pointer.
        self.channel().give(result, 0)?;
        self.channel().give(result, self.allocate(bytes, kind)?)
    }

    pub(super) fn allocate_rows(
        &mut self,
        result: Pointer<Address>,
        pitch: Pointer<u64>,
        width: u64,
        rows: u64,
    ) -> Result<()> {
        let padded = width.checked_next_multiple_of(PITCH).unwrap_or(u64::MAX);
        self.allocate_for(result, padded.saturating_mul(rows), AllocationKind::Device)?;
        self.channel().give(pitch, padded)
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
        self.unguard()?;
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

    pub fn register_host(&mut self, address: Address, bytes: u64) -> Result<()> {
        if address == 0 || bytes == 0 || self.holding(address).is_some() {
            return invalid("only ordinary host memory can be registered");
        }
        let before = self.registered.range(..address.saturating_add(bytes)).next_back();
        if before.is_some_and(|(start, old)| start.saturating_add(old.bytes) > address) {
            return fail(ErrorCode::ALREADY_REGISTERED, "this memory is registered already");
        }
        self.registered.insert(address, Registered { bytes, mirror: None });
        Ok(())
    }

    pub fn unregister_host(&mut self, address: Address) -> Result<()> {
        match self.registered.remove(&address) {
            Some(Registered { mirror, .. }) => mirror.map_or(Ok(()), |mirror| self.free(mirror, true)),
            None => fail(ErrorCode::NOT_REGISTERED, "this memory is not registered"),
        }
    }

    /// Where kernels find pinned or registered memory.
    fn device_pointer(&mut self, address: Address) -> Result<Option<Address>> {
        if self.holding(address).is_some_and(|allocation| !allocation.is_device_only()) {
            return Ok(Some(address));
        }
        let found =
            self.registered.range(..=address).next_back().filter(|(start, it)| address - **start < it.bytes);
        let Some((&start, &Registered { bytes, mirror })) = found else { return Ok(None) };
        let mirror = mirror.map_or_else(|| self.allocate(bytes, AllocationKind::Pinned), Ok)?;
        self.registered.insert(start, Registered { bytes, mirror: Some(mirror) });
        Ok(Some(mirror + (address - start)))
    }

    pub fn mapped_address(&mut self, address: Address) -> Result<Address> {
        self.device_pointer(address)?
            .map_or_else(|| invalid("this memory is neither pinned nor registered"), Ok)
    }

    pub fn pointer_attributes(&mut self, address: Address) -> Result<PointerAttributes> {
        // The kinds are the values of `cudaMemoryType`, and -2 is `cudaInvalidDeviceId`.
        let (kind, device, on_device, on_host) = match self.holding(address).map(|allocation| allocation.kind)
        {
            Some(AllocationKind::Device | AllocationKind::Variable) => (2, 0, address, 0),
            Some(AllocationKind::Managed) => (3, 0, address, address),
            _ => self
                .device_pointer(address)?
                .map_or((0, -2, 0, address), |on_device| (1, 0, on_device, address)),
        };
        Ok(PointerAttributes { kind, device, on_device, on_host })
    }

    /// Brings the mirrors of registered memory up to date, or else the memory itself.
    pub(super) fn mirror_registered(&mut self, stream: StreamId, to_device: bool) -> Result<()> {
        let mirrored: Vec<_> =
            self.registered.iter().filter_map(|(&at, it)| Some((at, it.mirror?, it.bytes))).collect();
        mirrored.into_iter().try_for_each(|(host, mirror, bytes)| match to_device {
            true => self.move_bytes(stream, mirror, host, bytes),
            false => self.move_bytes(stream, host, mirror, bytes),
        })
    }
}
