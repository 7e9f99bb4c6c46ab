//! The table of device allocations, against which the host's copies are checked.

use crate::device::Result;
use crate::wording::size;
use std::collections::{BTreeMap, VecDeque};
use warpbook_model::Allocation;
use warpbook_model::wording::counted;
use warpbook_model::{DataType, DeviceAddress, Failure, Scalar};

const FREED_REMEMBERED: usize = 256;

#[derive(Default)]
pub struct Allocations {
    live: BTreeMap<DeviceAddress, Allocation>,
    /// The latest, oldest first. None overlaps a live one.
    freed: VecDeque<Allocation>,
    bytes: u64,
}

fn end(allocation: &Allocation) -> DeviceAddress {
    allocation.address.offset(allocation.bytes)
}

impl Allocations {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn live(&self) -> impl Iterator<Item = &Allocation> {
        self.live.values()
    }

    pub fn freed(&self) -> impl Iterator<Item = &Allocation> {
        self.freed.iter()
    }

    pub fn insert(&mut self, allocation: Allocation) {
        self.freed.retain(|old| end(old) <= allocation.address || end(&allocation) <= old.address);
        self.bytes += allocation.bytes;
        self.live.insert(allocation.address, allocation);
    }

    /// Returns the allocation's size.
    pub fn remove(&mut self, address: DeviceAddress) -> Result<u64> {
        let Some(allocation) = self.live.remove(&address) else {
            return Err(Failure::invalid_value(format!("cannot free {}", self.describe(address))));
        };
        let bytes = allocation.bytes;
        self.bytes -= bytes;
        if self.freed.len() == FREED_REMEMBERED {
            self.freed.pop_front();
        }
        self.freed.push_back(allocation);
        Ok(bytes)
    }

    /// The allocation that `address` points into, or just past.
    pub fn around(&self, address: DeviceAddress) -> Option<&Allocation> {
        self.live.range(..=address).next_back().map(|(_, found)| found).filter(|found| address <= end(found))
    }

    /// `action` is what the host is about to do to the range, such as "read".
    pub fn check(&self, action: &str, start: DeviceAddress, bytes: u64) -> Result<()> {
        let problem = match self.around(start) {
            _ if bytes == 0 => return Ok(()),
            Some(allocation) if bytes <= end(allocation).0 - start.0 => return Ok(()),
            Some(allocation) => overrun(allocation, start.0 - allocation.address.0, bytes),
            None => format!("{} at {}", size(bytes), self.describe(start)),
        };
        Err(Failure::invalid_value(format!("cannot {action} {problem}")))
    }

    /// Says what is wrong with an address that does not start an allocation.
    fn describe(&self, address: DeviceAddress) -> String {
        if address.0 == 0 {
            return "a null pointer".into();
        }
        let what = if self.around(address).is_some() {
            "is not the start of its allocation"
        } else if self.freed().any(|old| (old.address..end(old)).contains(&address)) {
            "is in a buffer that has been freed"
        } else {
            "is in no buffer or variable. The host cannot reach memory from a kernel's `malloc`"
        };
        format!("an address that {what}")
    }
}

fn overrun(allocation: &Allocation, offset: u64, bytes: u64) -> String {
    let owner = allocation.name.as_ref().map_or("the buffer".into(), |name| format!("`{name}`"));
    let (width, unit) = match allocation.element.size() {
        width if width > 1 && offset.is_multiple_of(width) && bytes.is_multiple_of(width) => {
            (width, "element")
        }
        _ => (1, "byte"),
    };
    format!(
        "{} starting at {unit} {}: {owner} has only {}",
        counted(bytes / width, unit),
        offset / width,
        counted(allocation.bytes / width, unit)
    )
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
