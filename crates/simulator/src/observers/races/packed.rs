//! Keeps all three records of a cell in seven bytes, for arrays whose cells are too small for more.
//!
//! The threads of a block that run one line between two synchronisations leave records that differ only in the
//! thread. So a cell's records less their threads, its *history*, are shared with many others, and are numbered in a
//! table. A cell holds that number and its first thread in four bytes. Two more threads go in three bytes elsewhere,
//! whose pages are touched only where threads share a cell.

use super::shadow::{Plane, Record};
use crate::memory::Atomics;
use std::hash::BuildHasher;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

const THREAD_BITS: u32 = 10;
const THREAD: u32 = (1 << THREAD_BITS) - 1;
const MAX_HISTORIES: usize = 1 << (32 - THREAD_BITS);
/// More histories than all host threads can add between two looks at [`Packed::is_full`].
const HEADROOM: usize = 1 << 16;

type History = [u64; 3];

pub struct Packed {
    heads: Atomics<AtomicU32>,
    tails: Atomics<AtomicU8>,
    histories: Atomics<AtomicU64>,
    /// The latest history's number. Number 0 is no access.
    latest: AtomicU32,
    /// The numbers of some histories, by their hashes. One that has dropped out is merely numbered again.
    recent: Box<[AtomicU32; 256]>,
}

impl Packed {
    pub fn new(cells: usize) -> Option<Self> {
        Some(Self {
            heads: Atomics::zeroed(cells)?,
            tails: Atomics::zeroed(cells * 3)?,
            histories: Atomics::zeroed(3 * (cells / 8 + HEADROOM).min(MAX_HISTORIES))?,
            latest: 0.into(),
            recent: Box::new([const { AtomicU32::new(0) }; 256]),
        })
    }

    fn capacity(&self) -> usize {
        self.histories.len() / 3
    }

    pub fn is_full(&self) -> bool {
        self.latest.load(Relaxed) as usize > self.capacity() - HEADROOM
    }

    pub fn is_half_full(&self) -> bool {
        self.latest.load(Relaxed) as usize > (self.capacity() - HEADROOM) / 2
    }

    #[inline(always)]
    fn history(&self, number: u32) -> History {
        let stamps = &self.histories[3 * number as usize..][..3];
        std::array::from_fn(|plane| stamps[plane].load(Relaxed))
    }

    fn number(&self, history: History) -> u32 {
        let known = &self.recent[rustc_hash::FxBuildHasher.hash_one(history) as usize % self.recent.len()];
        let mut number = known.load(Relaxed);
        if self.history(number) != history {
            number = self.latest.fetch_add(1, Relaxed).min(self.capacity() as u32 - 2) + 1;
            (self.histories[3 * number as usize..].iter().zip(history))
                .for_each(|(place, stamp)| place.store(stamp, Relaxed));
            known.store(number, Relaxed);
        }
        number
    }

    /// By [`Plane`].
    #[inline(never)]
    pub fn get(&self, cell: usize) -> [Record; 3] {
        let head = self.heads[cell].load(Relaxed);
        let history = self.history(head >> THREAD_BITS);
        let is_shared = history.iter().filter(|&&stamp| stamp != 0).count() > 1;
        let [a, b, c]: [u8; 3] = if is_shared {
            std::array::from_fn(|byte| self.tails[3 * cell + byte].load(Relaxed))
        } else {
            [0; 3]
        };
        let mut threads = u32::from_le_bytes([a, b, c, 0]) << THREAD_BITS | head & THREAD;
        history.map(|stamp| {
            let record = if stamp == 0 { 0 } else { stamp | u64::from(threads & THREAD) };
            threads >>= if stamp == 0 { 0 } else { THREAD_BITS };
            Record(record)
        })
    }

    #[inline(never)]
    pub fn set(&self, plane: Plane, cell: usize, record: Record) {
        let mut records = self.get(cell);
        records[plane as usize] = record;
        self.set_all(cell, records);
    }

    pub fn set_all(&self, cell: usize, records: [Record; 3]) {
        let present = records.iter().filter(|record| record.0 != 0);
        let threads =
            present.clone().rev().fold(0, |threads, record| threads << THREAD_BITS | record.thread());
        if present.count() > 1 {
            let tail = (threads >> THREAD_BITS).to_le_bytes();
            (self.tails[3 * cell..][..3].iter().zip(tail))
                .for_each(|(place, byte)| place.store(byte, Relaxed));
        }
        let number = self.number(records.map(|record| record.0 & !u64::from(THREAD)));
        self.heads[cell].store(number << THREAD_BITS | threads & THREAD, Relaxed);
    }
}
