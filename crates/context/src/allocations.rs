//! The table of allocations, live and lately freed, against which every copy and every free is checked.

use crate::device::Result;
use crate::usage::Usage;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use warpbook_model::host_bug::{FreeProblem, HostLabel, RangeProblem, Role};
use warpbook_model::{Allocation, DataType, DeviceAddress, Finding, HostBug, Location, Scalar, Site};

const FREED_REMEMBERED: usize = 1024;
/// An address this close to 0 comes from a null pointer.
pub const NULL_REACH: u64 = 1 << 16;
/// An address this close after an allocation is taken to have run off it.
const OVERRUN_REACH: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AllocationKind {
    Device,
    /// A `__device__` or `__constant__` variable.
    Variable,
    Managed,
    Pinned,
}

#[derive(Clone, Debug)]
pub struct TrackedAllocation {
    pub allocation: Allocation,
    pub kind: AllocationKind,
    pub allocated: Site,
    pub freed: Option<Site>,
    pub(crate) usage: Usage,
}

impl std::ops::Deref for TrackedAllocation {
    type Target = Allocation;

    fn deref(&self) -> &Allocation {
        &self.allocation
    }
}

impl TrackedAllocation {
    pub fn new(allocation: Allocation, kind: AllocationKind, allocated: Site) -> Self {
        Self { allocation, kind, allocated, freed: None, usage: Usage::default() }
    }

    pub fn end(&self) -> DeviceAddress {
        self.address.offset(self.bytes)
    }

    pub fn is_device_only(&self) -> bool {
        matches!(self.kind, AllocationKind::Device | AllocationKind::Variable)
    }

    /// The lines where it was freed and allocated.
    pub fn history(&self) -> impl Iterator<Item = Location> {
        let freed = self.freed.map(|site| Location::host(site, HostLabel::Freed));
        freed.into_iter().chain([Location::host(self.allocated, HostLabel::Allocated(self.bytes))])
    }
}

#[derive(Default)]
pub struct Allocations {
    /// No two overlap.
    all: BTreeMap<DeviceAddress, TrackedAllocation>,
    /// Oldest first.
    freed: VecDeque<DeviceAddress>,
    device_bytes: u64,
    /// How many of the live ones are pinned or managed.
    shared_with_host: usize,
}

fn refuse<T>(bug: HostBug, site: Site, about: Option<&TrackedAllocation>) -> Result<T> {
    let mut finding = Finding::on_host(bug, "", site);
    finding.locations.extend(about.into_iter().flat_map(TrackedAllocation::history));
    Err(finding.into())
}

/// Refuses a size that is an `int` which has overflowed, perhaps times the size of an element. -1 is left out, as
/// programs ask for that to see a failure.
pub fn check_size(site: Site, bytes: u64, is_allocation: bool) -> Result<()> {
    match bytes as i64 {
        bytes @ -0x8_0000_0000..-1 => refuse(HostBug::NegativeSize { bytes, is_allocation }, site, None),
        _ => Ok(()),
    }
}

impl Allocations {
    /// What the live allocations take on the device. Pinned memory is the host's.
    pub fn device_bytes(&self) -> u64 {
        self.device_bytes
    }

    pub fn host_can_reach_any(&self) -> bool {
        self.shared_with_host > 0
    }

    /// That of the live allocation which holds the address.
    pub(crate) fn usage(&mut self, address: DeviceAddress) -> Option<&mut Usage> {
        let (_, tracked) = self.all.range_mut(..=address).next_back()?;
        (tracked.freed.is_none() && tracked.holds(address.0)).then_some(&mut tracked.usage)
    }

    pub fn live(&self) -> impl Iterator<Item = &TrackedAllocation> {
        self.all.values().filter(|tracked| tracked.freed.is_none())
    }

    pub(crate) fn freed(&self) -> impl Iterator<Item = &TrackedAllocation> {
        self.all.values().filter(|tracked| tracked.freed.is_some())
    }

    pub fn insert(&mut self, new: TrackedAllocation) {
        while let Some((&old, tracked)) = self.all.range(..new.end()).next_back()
            && tracked.end() > new.address
        {
            self.mark_freed(old, new.allocated);
            self.all.remove(&old);
        }
        self.device_bytes += if new.kind == AllocationKind::Pinned { 0 } else { new.bytes };
        self.shared_with_host += usize::from(!new.is_device_only());
        self.all.insert(new.address, new);
    }

    pub fn mark_freed(&mut self, start: DeviceAddress, site: Site) {
        let Some(tracked) = self.all.get_mut(&start).filter(|tracked| tracked.freed.is_none()) else {
            return;
        };
        tracked.freed = Some(site);
        self.device_bytes -= if tracked.kind == AllocationKind::Pinned { 0 } else { tracked.bytes };
        self.shared_with_host -= usize::from(!tracked.is_device_only());
        self.freed.push_back(start);
        if self.freed.len() > FREED_REMEMBERED
            && let Some(oldest) = self.freed.pop_front()
            && self.all.get(&oldest).is_some_and(|tracked| tracked.freed.is_some())
        {
            self.all.remove(&oldest);
        }
    }

    /// The allocation, live or freed, that holds the address or ends less than `slack` bytes before it.
    pub fn near(&self, address: DeviceAddress, slack: u64) -> Option<&TrackedAllocation> {
        let (_, tracked) = self.all.range(..=address).next_back()?;
        (address < tracked.end().offset(slack)).then_some(tracked)
    }

    pub fn holding(&self, address: DeviceAddress) -> Option<&TrackedAllocation> {
        self.near(address, 0).filter(|tracked| tracked.freed.is_none())
    }

    /// The live allocation that `address` points into, or just past.
    pub fn around(&self, address: DeviceAddress) -> Option<&TrackedAllocation> {
        self.near(address, 1).filter(|tracked| tracked.freed.is_none())
    }

    /// Checks a range that must be in an allocation if `is_on_device`, and may also be the host's own otherwise.
    pub fn check_range(
        &self,
        site: Site,
        role: Role,
        (start, bytes): (DeviceAddress, u64),
        is_on_device: bool,
    ) -> Result<()> {
        check_size(site, bytes, false)?;
        // A buffer of the host's own may start right where pinned memory ends.
        let near = self.near(start, if is_on_device { OVERRUN_REACH } else { 0 });
        let problem = match near {
            _ if bytes == 0 => return Ok(()),
            Some(tracked) if tracked.freed.is_some() => RangeProblem::Freed,
            Some(tracked) if start.0.saturating_add(bytes) <= tracked.end().0 => return Ok(()),
            Some(tracked) => RangeProblem::PastEnd {
                offset: start.0 - tracked.address.0,
                size: tracked.bytes,
                element_bytes: tracked.element.size(),
                variable: tracked.name.clone(),
            },
            None if start.0 < NULL_REACH => RangeProblem::Null,
            None if is_on_device => RangeProblem::NotDeviceMemory,
            None => return Ok(()),
        };
        refuse(HostBug::BadRange { role, bytes, problem }, site, near)
    }

    /// Checks what is given to the call that frees pinned memory, if `is_pinned`, or else device memory.
    pub fn check_free(
        &self,
        site: Site,
        address: DeviceAddress,
        is_pinned: bool,
    ) -> Result<&TrackedAllocation> {
        let near = self.near(address, 0);
        let problem = match near {
            None => FreeProblem::NeverAllocated,
            Some(tracked) if tracked.freed.is_some() => FreeProblem::FreedAlready,
            Some(tracked) if tracked.address != address => FreeProblem::NotTheStart,
            Some(tracked) => match tracked.kind {
                AllocationKind::Variable => FreeProblem::Variable,
                AllocationKind::Pinned if !is_pinned => FreeProblem::Pinned,
                AllocationKind::Device | AllocationKind::Managed if is_pinned => FreeProblem::NotPinned,
                _ => return Ok(tracked),
            },
        };
        refuse(HostBug::BadFree(problem), site, near)
    }
}

/// Whether a value of the type could be, or hold, an address.
pub fn may_hold_pointers(data_type: &DataType) -> bool {
    match data_type {
        DataType::Scalar(scalar) => matches!(scalar, Scalar::U64 | Scalar::I64),
        DataType::Array { of, .. } => may_hold_pointers(of),
        DataType::Struct { fields, .. } => fields.iter().any(|field| may_hold_pointers(&field.data_type)),
        DataType::Void | DataType::Pointer { .. } | DataType::Opaque { .. } => true,
    }
}
