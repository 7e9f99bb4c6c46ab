//! Device memory that outlives the driver's context.
//!
//! It comes in chunks. Each is mapped at an address of our choosing, and has a file descriptor, from which a new
//! context maps it there again. A chunk takes far longer to make than `cuMemAlloc` does, so small allocations share one.

use super::ranges::FreeRanges;
use crate::driver::{Card, mapping};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use warpbook_context::Result;
use warpbook_model::{DeviceAddress, DeviceError, ErrorCode};

/// Linux puts programs below this range and libraries above it. The simulator's own addresses are lower too.
const START: u64 = 0x6800_0000_0000;
/// Addresses cost nothing, and with this many for each byte of the card's, a range is always found.
const ADDRESSES_PER_BYTE: u64 = 8;
const SHARED_CHUNK: u64 = 32 << 20;
/// A larger allocation gets a chunk of its own, so that its memory goes back to the driver with it.
const LARGEST_SHARED: u64 = SHARED_CHUNK / 4;
/// As `cuMemAlloc` has it.
const ALIGNMENT: u64 = 512;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Layout {
    reserved_bytes: u64,
    /// Where nothing is mapped.
    unmapped: FreeRanges,
    /// What is free in the shared chunks.
    unused: FreeRanges,
    /// The size of the chunk at each start.
    chunks: BTreeMap<u64, u64>,
    shared_chunks: usize,
}

/// A pool, as one life of the worker leaves it to the next.
#[derive(Serialize, Deserialize)]
pub struct SavedPool {
    layout: Layout,
    /// In the order of the chunks.
    pub descriptors: Vec<RawFd>,
}

pub struct Pool {
    card: Card,
    granularity: u64,
    layout: Layout,
    descriptors: BTreeMap<u64, OwnedFd>,
}

impl Pool {
    /// Fails if the driver lacks any of the means.
    pub fn create(card: Card) -> Result<Self> {
        // Each large buffer holds a descriptor. If the limit stays, the driver says when it is reached.
        let limit = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        let reserved_bytes = (card.total_memory()? * ADDRESSES_PER_BYTE).next_power_of_two();
        let mut pool = Self::reserve(card, Layout { reserved_bytes, ..Layout::default() })?;
        pool.layout.unmapped.give(START, reserved_bytes);
        pool.add_shared_chunk()?;
        Ok(pool)
    }

    fn reserve(card: Card, layout: Layout) -> Result<Self> {
        let granularity = card.granularity()?;
        mapping::reserve(START, layout.reserved_bytes)?;
        Ok(Self { card, granularity, layout, descriptors: BTreeMap::new() })
    }

    pub fn save(&self) -> SavedPool {
        SavedPool {
            layout: self.layout.clone(),
            descriptors: self.descriptors.values().map(AsRawFd::as_raw_fd).collect(),
        }
    }

    /// # Safety
    /// The descriptors must be open, and nothing else may own them.
    pub unsafe fn restore(card: Card, SavedPool { layout, descriptors }: SavedPool) -> Result<Self> {
        let mut pool = Self::reserve(card, layout)?;
        for ((&start, &bytes), number) in pool.layout.chunks.iter().zip(descriptors) {
            // SAFETY: promised by the caller.
            let descriptor = unsafe { OwnedFd::from_raw_fd(number) };
            card.map_again(descriptor.as_fd(), start, bytes)?;
            pool.descriptors.insert(start, descriptor);
        }
        Ok(pool)
    }

    /// What the driver counts as taken, and is there to be allocated.
    pub fn unused_bytes(&self) -> u64 {
        self.layout.unused.total()
    }

    /// Nothing is mapped right after a chunk, so two never touch.
    fn add_chunk(&mut self, bytes: u64) -> Result<(u64, u64)> {
        let bytes = bytes.next_multiple_of(self.granularity);
        let no_room = || DeviceError::Driver(ErrorCode::MEMORY_ALLOCATION, "out of addresses".into());
        let start = self.layout.unmapped.take(bytes + self.granularity).ok_or_else(no_room)?;
        let mapped = self.card.map_new(start, bytes);
        let descriptor =
            mapped.inspect_err(|_| _ = self.layout.unmapped.give(start, bytes + self.granularity))?;
        self.descriptors.insert(start, descriptor);
        self.layout.chunks.insert(start, bytes);
        Ok((start, bytes))
    }

    fn add_shared_chunk(&mut self) -> Result<()> {
        let (start, bytes) = self.add_chunk(SHARED_CHUNK).or_else(|_| self.add_chunk(LARGEST_SHARED))?;
        self.layout.unused.give(start, bytes);
        self.layout.shared_chunks += 1;
        Ok(())
    }

    fn remove_chunk(&mut self, start: u64) -> Result<()> {
        let Some(&bytes) = self.layout.chunks.get(&start) else { return Ok(()) };
        mapping::unmap(start, bytes)?;
        self.layout.chunks.remove(&start);
        self.descriptors.remove(&start);
        self.layout.unmapped.give(start, bytes + self.granularity);
        Ok(())
    }

    pub fn allocate(&mut self, bytes: u64) -> Result<DeviceAddress> {
        if bytes > LARGEST_SHARED {
            return self.add_chunk(bytes).map(|(start, _)| DeviceAddress(start));
        }
        loop {
            match self.layout.unused.take(bytes.next_multiple_of(ALIGNMENT)) {
                Some(start) => return Ok(DeviceAddress(start)),
                None => self.add_shared_chunk()?,
            }
        }
    }

    /// No launch may be running.
    pub fn free(&mut self, DeviceAddress(start): DeviceAddress, bytes: u64) -> Result<()> {
        if bytes > LARGEST_SHARED {
            return self.remove_chunk(start);
        }
        let (first, size) = self.layout.unused.give(start, bytes.next_multiple_of(ALIGNMENT));
        if self.layout.shared_chunks > 1 && self.layout.chunks.get(&first) == Some(&size) {
            self.layout.unused.remove(first);
            self.layout.shared_chunks -= 1;
            self.remove_chunk(first)?;
        }
        Ok(())
    }
}
