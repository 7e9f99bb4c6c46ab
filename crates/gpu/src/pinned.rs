//! Pinned host memory, which the card's copy engines can reach.

use crate::driver;
use std::collections::BTreeMap;
use warpbook_context::{Result, Work};
use warpbook_model::{DeviceAddress, DeviceError, ErrorCode};

/// The size of each allocation, by its address.
#[derive(Default)]
pub struct PinnedMemory(BTreeMap<DeviceAddress, u64>);

impl PinnedMemory {
    pub fn allocate(&mut self, bytes: u64) -> Result<DeviceAddress> {
        driver::allocate_pinned(bytes).inspect(|&address| _ = self.0.insert(address, bytes))
    }

    pub fn has(&self, address: DeviceAddress) -> bool {
        self.0.contains_key(&address)
    }

    /// The driver waits for the card first.
    pub fn free(&mut self, address: DeviceAddress) -> Result<()> {
        self.0.remove(&address).map_or(Ok(()), |_| driver::free_pinned(address))
    }

    fn pointer(&self, address: DeviceAddress, bytes: usize) -> Result<*mut u8> {
        match self.0.range(..=address).next_back() {
            Some((start, size)) if address.0 - start.0 + bytes as u64 <= *size => Ok(address.0 as *mut u8),
            _ => Err(DeviceError::Driver(ErrorCode::INVALID_VALUE, "this is not pinned memory".into())),
        }
    }

    /// Writes or reads at once, whatever the card is doing.
    pub fn access(&self, work: Work) -> Result<()> {
        // SAFETY: `pointer` finds the range in a live allocation, to which there is no reference. The card may be
        // using it, which gives mixed bytes and is told as a race.
        unsafe {
            match work {
                Work::Write(to, piece) => {
                    self.pointer(to, piece.len())?.copy_from(piece.as_ptr(), piece.len())
                }
                Work::Read(from, piece) => {
                    self.pointer(from, piece.len())?.copy_to(piece.as_mut_ptr(), piece.len())
                }
                _ => {}
            }
        }
        Ok(())
    }
}
