//! Pinned host memory, which the card's copy engines can reach.
//!
//! Each allocation is an anonymous file, so that the worker's next life can map it again at the same address.

use crate::driver;
use rustix::fs::{MemfdFlags, ftruncate, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use warpbook_context::{Result, Work};
use warpbook_model::{DeviceAddress, DeviceError, ErrorCode};

/// Above the device's memory, and like that in a range which a new process leaves free.
const START: u64 = 0x6c00_0000_0000;
const SPACING: u64 = 2 << 20;

/// The address, size and descriptor of an allocation.
pub type SavedPinned = (DeviceAddress, u64, RawFd);

struct Mapping {
    start: *mut u8,
    bytes: u64,
    file: OwnedFd,
}

impl Mapping {
    /// The system chooses another address if that one is in use.
    fn new(file: OwnedFd, wanted: u64, bytes: u64) -> Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: without `MAP_FIXED`, no other mapping is replaced.
        let start = unsafe { mmap(wanted as _, bytes as usize, access, MapFlags::SHARED, &file, 0) };
        let mapping = Self { start: start.map_err(io::Error::from)?.cast(), bytes, file };
        driver::pin((mapping.start, bytes as usize)).map(|()| mapping)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: no reference to pinned memory is ever made.
        let _ = unsafe { munmap(self.start.cast(), self.bytes as usize) };
    }
}

#[derive(Default)]
pub struct PinnedMemory(BTreeMap<DeviceAddress, Mapping>);

impl PinnedMemory {
    pub fn allocate(&mut self, bytes: u64) -> Result<DeviceAddress> {
        let file = memfd_create("warpbook-pinned", MemfdFlags::CLOEXEC).map_err(io::Error::from)?;
        ftruncate(&file, bytes).map_err(io::Error::from)?;
        let end = self.0.last_key_value().map_or(START, |(start, last)| start.0 + last.bytes);
        let mapping = Mapping::new(file, end.next_multiple_of(SPACING) + SPACING, bytes)?;
        let address = DeviceAddress(mapping.start as u64);
        self.0.insert(address, mapping);
        Ok(address)
    }

    pub fn save(&self) -> Vec<SavedPinned> {
        self.0.iter().map(|(&address, mapping)| (address, mapping.bytes, mapping.file.as_raw_fd())).collect()
    }

    /// # Safety
    /// The descriptors must be open, and nothing else may own them.
    pub unsafe fn restore(saved: Vec<SavedPinned>) -> Result<Self> {
        let map = |(address, bytes, number): SavedPinned| {
            // SAFETY: promised by the caller.
            let mapping = Mapping::new(unsafe { OwnedFd::from_raw_fd(number) }, address.0, bytes)?;
            let is_in_place = mapping.start as u64 == address.0;
            is_in_place.then_some((address, mapping)).ok_or(io::Error::from(io::ErrorKind::AddrInUse).into())
        };
        saved.into_iter().map(map).collect::<Result<_>>().map(Self)
    }

    pub fn has(&self, address: DeviceAddress) -> bool {
        self.0.contains_key(&address)
    }

    /// No copy may be under way.
    pub fn free(&mut self, address: DeviceAddress) -> Result<()> {
        self.0.remove(&address).map_or(Ok(()), |mapping| driver::unpin(mapping.start))
    }

    fn pointer(&self, address: DeviceAddress, bytes: usize) -> Result<*mut u8> {
        match self.0.range(..=address).next_back() {
            Some((start, mapping)) if address.0 - start.0 + bytes as u64 <= mapping.bytes => {
                Ok(address.0 as *mut u8)
            }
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
