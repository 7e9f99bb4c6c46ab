//! Allocating and freeing, under the cap on memory, and the device's limits.

use crate::device::{Device, DeviceView, Result};
use crate::trial::Release;
use crate::usage::Usage;
use crate::{AllocationKind, Context, TrackedAllocation};
use warpbook_model::device::Limit;
use warpbook_model::{Allocation, DataType, DeviceAddress, DeviceError, ErrorCode, Site};

impl<D: DeviceView + ?Sized> Context<D> {
    /// Enters an allocation that has been made.
    pub fn track_allocation(&mut self, allocation: Allocation, kind: AllocationKind, site: Site) {
        if allocation.bytes == 0 {
            return;
        }
        // The host writes the other kinds of memory unseen, and a variable has a first value.
        if kind == AllocationKind::Device {
            self.initialised.allocated(allocation.address, allocation.bytes);
        }
        let usage = Usage::new(self.order.tick());
        self.allocations
            .insert(TrackedAllocation { usage, ..TrackedAllocation::new(allocation, kind, site) });
    }

    /// Counts a GPU's managed allocation as uninitialised, and returns its size. The caller must see the host use it.
    pub fn follow(&mut self, start: DeviceAddress) -> Option<u64> {
        self.allocations
            .holding(start)
            .map(|it| it.bytes)
            .inspect(|&bytes| self.initialised.allocated(start, bytes))
    }

    /// Whether some of a GPU's allocation may still count as uninitialised.
    pub fn is_following(&self, start: DeviceAddress) -> bool {
        self.initialised.written(start).is_some()
    }

    pub fn stop_following(&mut self, start: DeviceAddress) {
        self.initialised.stop_following(start);
    }

    /// Enters that an allocation may no longer be used.
    pub fn track_free(&mut self, address: DeviceAddress, site: Site) {
        if let Some(allocation) = self.allocations.holding(address) {
            self.order.uses.forget_memory(allocation);
            self.short_download(allocation).into_iter().for_each(|note| self.tell(note));
        }
        self.initialised.stop_following(address);
        self.allocations.mark_freed(address, site);
    }

    pub fn limit(&self, limit: Limit) -> Result<u64> {
        self.device.limit(limit)
    }
}

impl<D: Device + ?Sized> Context<D> {
    /// What the cap leaves, whatever other processes have taken.
    fn unclaimed(&self) -> u64 {
        self.properties().total_memory.saturating_sub(self.allocations.device_bytes() + self.heap_bytes)
    }

    pub fn free_memory(&mut self) -> Result<u64> {
        Ok(self.device.free_memory()?.min(self.unclaimed()))
    }

    fn out_of_memory<T>(&mut self, wanted: u64) -> Result<T> {
        let (total, held) = (self.properties().total_memory, self.allocations.device_bytes());
        let is_capped = self.settings.memory_limit == Some(total);
        let (free, is_simulator) = (self.free_memory()?, self.properties().is_simulator);
        Err(DeviceError::OutOfMemory { wanted, free, total, held, is_capped, is_simulator })
    }

    /// Fails as an allocation of this size would.
    pub fn check_room(&mut self, bytes: u64) -> Result<()> {
        if bytes > self.unclaimed() { self.out_of_memory(bytes) } else { Ok(()) }
    }

    /// The memory is uninitialised. Zero bytes give the null address.
    pub fn allocate(&mut self, bytes: u64, element: DataType, site: Site) -> Result<DeviceAddress> {
        self.allocate_named(bytes, element, None, site)
    }

    /// An allocation with a name is a variable's.
    pub(crate) fn allocate_named(
        &mut self,
        bytes: u64,
        element: DataType,
        name: Option<String>,
        site: Site,
    ) -> Result<DeviceAddress> {
        if bytes == 0 {
            return Ok(DeviceAddress(0));
        }
        self.check_room(bytes)?;
        let address = match self.device.allocate(bytes, &element, name.as_deref()) {
            Err(error)
                if error.code() == ErrorCode::MEMORY_ALLOCATION
                    && !matches!(error, DeviceError::NoGpu(_)) =>
            {
                self.out_of_memory(bytes)
            }
            result => result,
        }?;
        let kind = if name.is_some() { AllocationKind::Variable } else { AllocationKind::Device };
        self.track_allocation(Allocation { address, bytes, element, name }, kind, site);
        Ok(address)
    }

    /// Frees any memory but a variable's. Launches that are under way still see it.
    pub fn free(&mut self, address: DeviceAddress, site: Site) -> Result<()> {
        if address.0 == 0 || self.put_off(Release::Memory(address, site)) {
            return Ok(());
        }
        let is_pinned = self.allocations.holding(address).is_some_and(|it| it.kind == AllocationKind::Pinned);
        self.allocations.check_free(site, address, is_pinned)?;
        self.release(address, site)
    }

    /// Frees an allocation of any kind.
    pub fn release(&mut self, address: DeviceAddress, site: Site) -> Result<()> {
        let Some(freed) = self.allocations.holding(address).map(|tracked| tracked.allocation.clone()) else {
            return Ok(());
        };
        self.track_free(address, site);
        self.destroy_textures_in(&freed).and_then(|()| self.device.free(address, freed.bytes))
    }

    pub fn set_limit(&mut self, limit: Limit, value: u64) -> Result<()> {
        self.wait_for_launches()?;
        let is_heap = limit == Limit::MallocHeapSize;
        if is_heap && value > self.unclaimed() + self.heap_bytes {
            return self.out_of_memory(value);
        }
        self.device.set_limit(limit, value).map_err(|cause| match cause {
            DeviceError::Lost { .. } => cause,
            _ => DeviceError::LimitRefused { limit, value, cause: cause.into() },
        })?;
        self.limits.retain(|&(earlier, _)| earlier != limit);
        self.limits.push((limit, value));
        if is_heap {
            self.heap_bytes = value;
        }
        Ok(())
    }
}
