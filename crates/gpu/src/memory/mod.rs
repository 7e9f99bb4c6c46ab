//! The GPU's allocations, placed so that a rehearsal can tell one from another.

mod pinned;
mod pool;
mod ranges;

use crate::driver::{self, Card, StreamHandle};
use pinned::{PinnedMemory, SavedPinned};
use pool::{Pool, SavedPool};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::os::fd::RawFd;
use warpbook_context::Result;
use warpbook_model::DeviceAddress;

const QUARANTINE_BYTES: u64 = 16 << 20;
const QUARANTINE_LENGTH: usize = 256;

/// The allocations of a GPU whose context is lost, for the next context to take over.
#[derive(Serialize, Deserialize)]
pub struct SavedMemory {
    pool: SavedPool,
    pinned: Vec<SavedPinned>,
    quarantine: VecDeque<(DeviceAddress, u64)>,
}

impl SavedMemory {
    /// The memory lives for as long as these stay open.
    pub fn descriptors(&self) -> impl Iterator<Item = RawFd> {
        self.pool.descriptors.iter().copied().chain(self.pinned.iter().map(|&(.., number)| number))
    }
}

/// Packed allocations, and addresses that are reused at once, would let an overrun or a stale pointer land in valid
/// memory. Each allocation therefore ends in a gap, and small ones are held back when freed.
#[derive(Default)]
pub struct Allocator {
    /// Without one, memory comes from `cuMemAlloc`.
    pool: Option<Pool>,
    pub pinned: PinnedMemory,
    quarantine: VecDeque<(DeviceAddress, u64)>,
    quarantined_bytes: u64,
}

fn with_gap(bytes: u64) -> u64 {
    bytes.saturating_add((bytes / 4).clamp(512, 1 << 20))
}

impl Allocator {
    /// One whose memory can be saved, if the driver has the means.
    pub fn lasting(card: Card) -> Self {
        Self { pool: Pool::create(card).ok(), ..Self::default() }
    }

    pub fn save(&self) -> Option<SavedMemory> {
        Some(SavedMemory {
            pool: self.pool.as_ref()?.save(),
            pinned: self.pinned.save(),
            quarantine: self.quarantine.clone(),
        })
    }

    /// # Safety
    /// The descriptors must be open, and nothing else may own them.
    pub unsafe fn restore(card: Card, SavedMemory { pool, pinned, quarantine }: SavedMemory) -> Result<Self> {
        // SAFETY: promised by the caller.
        let (pool, pinned) = unsafe { (Some(Pool::restore(card, pool)?), PinnedMemory::restore(pinned)?) };
        Ok(Self {
            pool,
            pinned,
            quarantined_bytes: quarantine.iter().map(|(_, bytes)| bytes).sum(),
            quarantine,
        })
    }

    pub fn allocate(&mut self, bytes: u64) -> Result<DeviceAddress> {
        match &mut self.pool {
            Some(pool) => pool.allocate(with_gap(bytes)),
            None => driver::allocate(with_gap(bytes)),
        }
    }

    pub fn free_memory(&self) -> Result<u64> {
        Ok(driver::free_memory()? + self.pool.as_ref().map_or(0, Pool::unused_bytes))
    }

    /// Returns whether enough is held that `release` is due.
    pub fn hold(&mut self, address: DeviceAddress, bytes: u64) -> bool {
        self.quarantine.push_back((address, bytes));
        self.quarantined_bytes += bytes;
        self.quarantined_bytes > QUARANTINE_BYTES || self.quarantine.len() > QUARANTINE_LENGTH
    }

    /// Frees all that is held. No launch may be running.
    pub fn release(&mut self) -> Result<()> {
        self.quarantined_bytes = 0;
        self.quarantine.drain(..).try_for_each(|(address, bytes)| match &mut self.pool {
            Some(pool) => pool.free(address, with_gap(bytes)),
            None => driver::free(address),
        })
    }
}

/// Queues the writing of `count` copies of `pattern`. Only a pattern that no `memset` can write makes it `wait`
/// for the stream.
pub fn fill(
    stream: &StreamHandle,
    to: DeviceAddress,
    count: u64,
    pattern: &[u8],
    wait: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let bytes = count * pattern.len() as u64;
    let word: [u8; 4] = std::array::from_fn(|i| pattern[i % pattern.len()]);
    if pattern.iter().all(|&byte| byte == word[0]) {
        return stream.set_bytes(to, word[0], bytes);
    }
    let repeats_word =
        pattern.len().is_power_of_two() && pattern.chunks(4).all(|part| word.starts_with(part));
    if repeats_word && (to.0 | bytes).is_multiple_of(4) {
        return stream.set_words(to, u32::from_le_bytes(word), bytes / 4);
    }
    wait()?;
    stream.write(to, pattern)?;
    let mut done = pattern.len() as u64;
    while done < bytes {
        let more = done.min(bytes - done);
        stream.copy(to.offset(done), to, more)?;
        done += more;
    }
    Ok(())
}
