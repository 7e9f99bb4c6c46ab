//! Memory that the program and the simulator both use, as managed and pinned memory is.
//!
//! It is one sparse file, of which both processes map the same parts at the same addresses. No address is given
//! out twice, and a gap follows each part, so a stale or overrun pointer finds nothing.

use crate::host::{Host, Result};
use std::fs::File;
use std::os::fd::AsRawFd;
use warpbook_model::{ErrorCode, Failure};

/// Below the simulator's own addresses, and far from any that Linux chooses.
pub const START: u64 = 0x0400_0000_0000;
pub const BYTES: u64 = 0x0400_0000_0000;
/// No smaller than a page, on any host.
pub const GRAIN: u64 = 64 << 10;
const GAP: u64 = 16 << 20;

pub struct Arena {
    file: File,
    used: u64,
}

pub fn page_size() -> u64 {
    // SAFETY: the call has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

impl Arena {
    pub fn new(file: File) -> Self {
        Self { file, used: GAP }
    }

    /// Maps `bytes` of zeros in both processes.
    pub fn map(&mut self, host: &Host, bytes: u64) -> Result<u64> {
        let refused =
            || Failure::new(ErrorCode::MEMORY_ALLOCATION, format!("the host cannot map {bytes} more bytes"));
        if bytes > BYTES.saturating_sub(self.used + GAP + GRAIN) {
            return Err(refused().into());
        }
        let (offset, address) = (self.used, START + self.used);
        self.used += bytes.next_multiple_of(GRAIN) + GAP;
        self.file.set_len(self.used).map_err(|_| refused())?;
        let (access, sharing) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_FIXED_NOREPLACE);
        // SAFETY: the mapping replaces nothing.
        let mapped = unsafe {
            libc::mmap(address as _, bytes as usize, access, sharing, self.file.as_raw_fd(), offset as _)
        };
        if mapped as u64 == address && host.map(address, bytes)? {
            Ok(address)
        } else {
            Err(refused().into())
        }
    }

    /// # Safety
    /// The range is one that `map` gave, and the simulator has forgotten it.
    pub unsafe fn unmap(&mut self, host: &Host, address: u64, bytes: u64) -> Result<()> {
        let hole = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        // SAFETY: promised by the caller.
        unsafe {
            libc::munmap(address as _, bytes as usize);
            libc::fallocate(
                self.file.as_raw_fd(),
                hole,
                (address - START) as _,
                bytes.next_multiple_of(GRAIN) as _,
            );
        }
        host.unmap(address, bytes)
    }
}
