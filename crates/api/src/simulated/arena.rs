//! Memory that the program and the simulator both use, as managed and pinned memory is.
//!
//! It is one sparse file, of which both processes map the same parts at the same addresses. No address is given
//! out twice, and a gap follows each part, so a stale or overrun pointer finds nothing.

use crate::channel::{Channel, Order, Result, fail};
use rustix::fs::{FallocateFlags, SeekFrom, fallocate, seek};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use std::fs::File;
use std::ops::Range;
use warpbook_model::ErrorCode;

/// Below the simulator's own addresses, and far from any that Linux chooses.
pub const START: u64 = 0x0400_0000_0000;
pub const BYTES: u64 = 0x0400_0000_0000;
/// No smaller than a page, on any host.
const GRAIN: u64 = 64 << 10;
const GAP: u64 = 16 << 20;

pub struct Arena {
    file: File,
    used: u64,
}

impl Arena {
    pub fn new(file: File) -> Self {
        Self { file, used: GAP }
    }

    /// Maps `bytes` of zeros in both processes.
    pub fn map(&mut self, channel: &Channel, bytes: u64) -> Result<u64> {
        let refuse = || fail(ErrorCode::MEMORY_ALLOCATION, format!("the host cannot map {bytes} more bytes"));
        if bytes > BYTES.saturating_sub(self.used + GAP + GRAIN) {
            return refuse();
        }
        let (offset, address) = (self.used, START + self.used);
        self.used += bytes.next_multiple_of(GRAIN) + GAP;
        let (access, sharing) =
            (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::FIXED_NOREPLACE);
        // SAFETY: the mapping replaces nothing.
        let map_here = || unsafe { mmap(address as _, bytes as usize, access, sharing, &self.file, offset) };
        let is_mapped_here = self.file.set_len(self.used).is_ok() && map_here() == Ok(address as _);
        if is_mapped_here && channel.fetch_number(Order::Map, address, bytes, &[])? == address {
            Ok(address)
        } else {
            refuse()
        }
    }

    /// The parts of a mapped range whose pages something has touched.
    pub fn existing(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let (mut next, end) = (range.start - START, range.end - START);
        std::iter::from_fn(move || {
            let start = match seek(&self.file, SeekFrom::Data(next)) {
                Err(rustix::io::Errno::NXIO) => return None,
                // If the system cannot tell, any page may have been touched.
                found => found.unwrap_or(next),
            };
            (start < end).then(|| {
                next = seek(&self.file, SeekFrom::Hole(start)).unwrap_or(end).min(end);
                START + start..START + next
            })
        })
    }

    /// # Safety
    /// The range is one that `map` gave, and the simulator has forgotten it.
    pub unsafe fn unmap(&mut self, channel: &Channel, address: u64, bytes: u64) -> Result<()> {
        // SAFETY: promised by the caller. If this or the next call fails, memory is only given back later.
        let _ = unsafe { munmap(address as _, bytes as usize) };
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let _ = fallocate(&self.file, hole, address - START, bytes.next_multiple_of(GRAIN));
        channel.unmap(address, bytes)
    }
}
