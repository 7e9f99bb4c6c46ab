//! What a copy or a fill covers, and what can be wrong with one. Each is a box of rows, and a plain one has one row.

use crate::calls::{Address, CopyParameters, CopySide, Extent, FillParameters, PitchedPointer};
use crate::channel::{Result, Stop, fail, invalid};
use bytemuck::Zeroable;
use warpbook_context::{AllocationKind, Allocations, Movement, NULL_REACH, TrackedAllocation};
use warpbook_model::footprint::Ranges;
use warpbook_model::host_bug::Role;
use warpbook_model::{DeviceAddress, ErrorCode, Finding, HostBug, Site};

/// The values of `cudaMemcpyKind`.
pub const HOST_TO_DEVICE: u32 = 1;
pub const DEVICE_TO_HOST: u32 = 2;
pub const DEVICE_TO_DEVICE: u32 = 3;
pub const INFERRED: u32 = 4;

#[derive(Clone, Copy)]
pub struct Pitched {
    pub start: Address,
    pitch: u64,
    /// The rows from one slice to the next.
    rows: u64,
}

impl From<PitchedPointer> for Pitched {
    fn from(PitchedPointer { start, pitch, rows, .. }: PitchedPointer) -> Self {
        Self { start, pitch, rows }
    }
}

impl Pitched {
    pub fn new(start: Address, pitch: u64) -> Self {
        Self { start, pitch, rows: 1 }
    }

    fn offset(self, row: u64, slice: u64) -> u64 {
        slice.saturating_mul(self.rows).saturating_add(row).saturating_mul(self.pitch)
    }

    /// The same memory, from a byte of a row of a slice on.
    pub fn at_position(self, at: Extent) -> Self {
        Self {
            start: self.start.wrapping_add(self.offset(at.height, at.depth)).wrapping_add(at.width),
            ..self
        }
    }

    /// Where each row of a box starts.
    pub fn row_starts(self, extent: Extent) -> impl Iterator<Item = Address> {
        let slices = 0..if extent.is_empty() { 0 } else { extent.depth };
        slices.flat_map(move |slice| {
            (0..extent.height).map(move |row| self.start.wrapping_add(self.offset(row, slice)))
        })
    }

    /// The start and size of the range from a box's first byte to its last.
    pub fn range(self, extent: Extent) -> (DeviceAddress, u64) {
        let bytes = || self.offset(extent.height - 1, extent.depth - 1).saturating_add(extent.width);
        (DeviceAddress(self.start), if extent.is_empty() { 0 } else { bytes() })
    }

    /// The bytes of a box, without the padding between its rows.
    fn bytes(self, extent: Extent) -> Ranges {
        let (start, bytes) = self.range(extent);
        match extent.width.saturating_mul(extent.height).saturating_mul(extent.depth) >= bytes {
            true => Ranges::of((start, bytes)),
            false => self.row_starts(extent).map(|start| start..start.saturating_add(extent.width)).collect(),
        }
    }

    /// Refuses rows that are wider than the pitch, with `code`.
    fn check_pitch(self, extent: Extent, side: &str, code: ErrorCode) -> Result<()> {
        if extent.width > self.pitch && !extent.is_empty() {
            let (width, pitch) = (extent.width, self.pitch);
            return fail(
                code,
                format!("each row is {width} bytes wide, but the pitch of {side} is only {pitch}"),
            );
        }
        Ok(())
    }
}

impl Extent {
    pub fn is_empty(self) -> bool {
        [self.width, self.height, self.depth].contains(&0)
    }

    fn is_one_row(self) -> bool {
        [self.height, self.depth] == [1, 1]
    }
}

#[derive(Clone, Copy)]
pub struct Transfer {
    pub to: Pitched,
    pub from: Pitched,
    /// Its width is in bytes.
    pub extent: Extent,
    pub direction: u32,
}

impl Transfer {
    pub fn flat(to: Address, from: Address, bytes: u64, direction: u32) -> Self {
        Self::rows(Pitched::new(to, bytes), Pitched::new(from, bytes), bytes, 1, direction)
    }

    pub fn rows(to: Pitched, from: Pitched, width: u64, height: u64, direction: u32) -> Self {
        Self { to, from, extent: Extent { width, height, depth: 1 }, direction }
    }

    pub fn parameters(self) -> CopyParameters {
        let Self { to, from, extent, direction } = self;
        let side = |Pitched { start, pitch, rows }| CopySide {
            pointer: PitchedPointer { start, pitch, width: extent.width, rows },
            ..Zeroable::zeroed()
        };
        CopyParameters { to: side(to), from: side(from), extent, direction, _padding: 0 }
    }

    /// The bug, if the pointers are the opposite way round to the direction.
    pub fn swapped(&self, allocations: &Allocations, site: Site) -> Option<Finding> {
        let (on_device, on_host) = match self.direction {
            HOST_TO_DEVICE => (self.to.start, self.from.start),
            DEVICE_TO_HOST => (self.from.start, self.to.start),
            _ => return None,
        };
        let is_host = on_device >= NULL_REACH
            && allocations
                .near(DeviceAddress(on_device), 0)
                .is_none_or(|it| it.kind == AllocationKind::Pinned);
        let is_swapped = is_host
            && allocations.holding(DeviceAddress(on_host)).is_some_and(TrackedAllocation::is_device_only);
        (is_swapped && !self.extent.is_empty()).then(|| {
            Finding::on_host(HostBug::SwappedCopy { to_device: self.direction == HOST_TO_DEVICE }, "", site)
        })
    }

    pub fn movement(&self) -> Movement {
        Movement::copy(self.to.bytes(self.extent), self.from.bytes(self.extent))
    }

    /// Whether the call returns only once the copy, and so all before it in its stream, has finished.
    pub fn holds_up_host(&self, is_synchronous: bool, allocations: &Allocations) -> bool {
        let [to, from] = [self.to, self.from].map(|side| allocations.holding(DeviceAddress(side.start)));
        let is_on_host =
            |side: Option<&TrackedAllocation>| side.is_none_or(|it| it.kind == AllocationKind::Pinned);
        match is_synchronous {
            _ if self.extent.is_empty() => false,
            true => ![to, from].iter().all(|side| side.is_some_and(TrackedAllocation::is_device_only)),
            false => to.is_none() || (is_on_host(to) && is_on_host(from)),
        }
    }

    pub fn check(&self, allocations: &Allocations, site: Site) -> Result<()> {
        let Self { to, from, extent, direction } = *self;
        if direction > INFERRED && !extent.is_empty() {
            return fail(ErrorCode::INVALID_DIRECTION, format!("{direction} is not a `cudaMemcpyKind`"));
        }
        for (side, name) in [(to, "the destination"), (from, "the source")] {
            match extent.is_one_row() {
                true if side.pitch == 0 => {}
                true => side.check_pitch(extent, name, ErrorCode::INVALID_VALUE)?,
                false => side.check_pitch(extent, name, ErrorCode::INVALID_PITCH)?,
            }
        }
        let check = |role, side: Pitched, natural| {
            allocations.check_range(
                site,
                role,
                side.range(extent),
                [natural, DEVICE_TO_DEVICE].contains(&direction),
            )
        };
        let checked =
            check(Role::Destination, to, HOST_TO_DEVICE).and(check(Role::Source, from, DEVICE_TO_HOST));
        checked.map_err(|error| self.swapped(allocations, site).map_or(error.into(), Stop::from))
    }
}

/// A copy between a `__device__` or `__constant__` variable and other memory.
#[derive(Clone, Copy)]
pub struct SymbolCopy {
    /// The address that stands for the variable on the host.
    pub symbol: Address,
    pub other: Address,
    pub bytes: u64,
    pub offset: u64,
    pub direction: u32,
    pub is_to_symbol: bool,
}

impl SymbolCopy {
    pub fn to(symbol: Address, other: Address, bytes: u64, offset: u64, direction: u32) -> Self {
        Self { symbol, other, bytes, offset, direction, is_to_symbol: true }
    }

    pub fn from(symbol: Address, other: Address, bytes: u64, offset: u64, direction: u32) -> Self {
        Self { is_to_symbol: false, ..Self::to(symbol, other, bytes, offset, direction) }
    }
}

#[derive(Clone, Copy)]
pub struct Fill {
    pub to: Pitched,
    /// Its width is in bytes.
    pub extent: Extent,
    /// As the call gave it. Only its lowest bytes count.
    value: u32,
    /// How many bytes of the value are repeated.
    element_bytes: u32,
}

impl Fill {
    pub fn bytes(to: Pitched, value: i32, extent: Extent) -> Self {
        Self { to, extent, value: value as u32, element_bytes: 1 }
    }

    pub fn rows(to: Pitched, value: i32, width: u64, height: u64) -> Self {
        Self::bytes(to, value, Extent { width, height, depth: 1 })
    }

    /// The value that a fill of single bytes was given.
    pub fn given_byte(&self) -> Option<i32> {
        (self.element_bytes == 1).then_some(self.value as i32)
    }

    pub fn movement(&self) -> Movement {
        Movement::fill(self.to.bytes(self.extent), &self.pattern())
    }

    /// `cudaMemset` returns at once, unless the host can reach the memory.
    pub fn holds_up_host(&self, is_synchronous: bool, allocations: &Allocations) -> bool {
        let target = allocations.holding(DeviceAddress(self.to.start));
        is_synchronous && !self.extent.is_empty() && !target.is_some_and(TrackedAllocation::is_device_only)
    }

    pub fn pattern(&self) -> Vec<u8> {
        self.value.to_le_bytes()[..self.element_bytes as usize].into()
    }

    pub fn parameters(self) -> FillParameters {
        let Self { to, extent: Extent { width, height, .. }, value, element_bytes } = self;
        FillParameters {
            to: to.start,
            pitch: to.pitch,
            value: value & (u32::MAX >> (32 - 8 * element_bytes)),
            element_bytes,
            width: width / u64::from(element_bytes),
            height,
        }
    }

    pub fn check(&self, allocations: &Allocations, site: Site) -> Result<()> {
        if !self.extent.is_one_row() {
            self.to.check_pitch(self.extent, "the memory", ErrorCode::INVALID_VALUE)?;
        }
        Ok(allocations.check_range(site, Role::Filled, self.to.range(self.extent), true)?)
    }
}

impl TryFrom<FillParameters> for Fill {
    type Error = Stop;

    fn try_from(
        FillParameters { to, pitch, value, element_bytes, width, height }: FillParameters,
    ) -> Result<Self> {
        if ![1, 2, 4].contains(&element_bytes) || width == 0 || height == 0 {
            return invalid(
                "a memset node needs an `elementSize` of 1, 2 or 4, and a `width` and `height` of at least 1",
            );
        }
        let extent = Extent { width: width.saturating_mul(element_bytes.into()), height, depth: 1 };
        Ok(Self { to: Pitched::new(to, pitch), extent, value, element_bytes })
    }
}
