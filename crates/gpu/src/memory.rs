//! The GPU's allocations, placed so that a rehearsal can tell one from another.

use crate::driver::{self, StreamHandle};
use std::collections::VecDeque;
use warpbook_context::Result;
use warpbook_model::DeviceAddress;

const QUARANTINE_BYTES: u64 = 16 << 20;
const QUARANTINE_LENGTH: usize = 256;

/// The driver packs allocations together and reuses an address at once, so an overrun or a stale pointer would
/// land in valid memory. Each allocation therefore ends in a gap, and small ones are held back when freed.
#[derive(Default)]
pub struct Allocator {
    quarantine: VecDeque<(DeviceAddress, u64)>,
    quarantined_bytes: u64,
}

impl Allocator {
    pub fn allocate(&self, bytes: u64) -> Result<DeviceAddress> {
        driver::allocate(bytes.saturating_add((bytes / 4).clamp(512, 1 << 20)))
    }

    /// Returns whether enough is held that `release` is due.
    pub fn hold(&mut self, address: DeviceAddress, bytes: u64) -> bool {
        self.quarantine.push_back((address, bytes));
        self.quarantined_bytes += bytes;
        self.quarantined_bytes > QUARANTINE_BYTES || self.quarantine.len() > QUARANTINE_LENGTH
    }

    /// Gives everything back to the driver. No launch may be running.
    pub fn release(&mut self) -> Result<()> {
        self.quarantined_bytes = 0;
        self.quarantine.drain(..).try_for_each(|(address, _)| driver::free(address))
    }
}

/// Queues the writing of `count` copies of `pattern`. Only a pattern that no `memset` can write makes it wait.
pub fn fill(stream: &StreamHandle, to: DeviceAddress, count: u64, pattern: &[u8]) -> Result<()> {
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
    stream.write(to, pattern)?;
    let mut done = pattern.len() as u64;
    while done < bytes {
        let more = done.min(bytes - done);
        stream.copy(to.offset(done), to, more)?;
        done += more;
    }
    Ok(())
}
