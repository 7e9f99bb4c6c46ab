//! Passes a block's requests through its share of the L1 cache and of the L2 cache.
//!
//! The simulator runs one warp at a time, and a GPU runs them together. So the warps take turns, each with a few
//! loads in a row. A line counts as evicted once as many others as the cache holds have been brought in after it.

use crate::recorder::Block;
use crate::request::{Line, Request, Space};
use crate::traffic::Array;
use rustc_hash::FxHashMap;
use warpbook_model::profile::Action;

/// How many loads a warp makes before it waits for the first, in an unrolled loop.
const LOADS_IN_TURN: u32 = 8;

/// What is known of a line that the block has touched.
#[derive(Default)]
struct Entry {
    /// How many lines had been brought into each cache when it was last used.
    l1_time: u32,
    l2_time: u32,
    /// A bit for each sector that is in the L1 cache.
    present: u8,
    /// The sectors that were asked for in the round `asked_in`, and so are still on their way.
    arriving: u8,
    asked_in: u32,
    /// The sectors read and written since it came into the L2 cache.
    read: u8,
    written: u8,
    /// Whether it has been evicted from the L2 cache before.
    is_back: bool,
}

/// The lines that one block has to itself.
#[derive(Clone, Copy)]
pub struct Shares {
    pub l1_lines: u32,
    pub l2_lines: u32,
    /// How many blocks share the L2 cache.
    pub blocks: u32,
}

struct Caches<'a> {
    shares: Shares,
    arrays: &'a mut [Array],
    entries: FxHashMap<(u32, u32), Entry>,
    l1_time: u32,
    l2_time: u32,
    /// The requests of all warps that have the same round are made at about the same time.
    round: u32,
}

impl Entry {
    fn leave_l2(&mut self, array: &mut Array) {
        array.count_line(self.read.count_ones(), self.written.count_ones(), self.is_back);
        (self.read, self.written, self.is_back) = (0, 0, true);
    }
}

impl Caches<'_> {
    /// `owner` tells apart the local memory of different warps.
    fn access(&mut self, request: &mut Request, line: Line, owner: u32) {
        let array = &mut self.arrays[request.array as usize];
        let number = if request.space == Space::Local { 32 * line.number + owner } else { line.number };
        let entry = self.entries.entry((request.array, number)).or_default();
        let is_new = entry.read | entry.written == 0;
        if !is_new && self.l2_time - entry.l2_time > self.shares.l2_lines {
            entry.leave_l2(array);
        }
        if is_new && request.is_random() {
            array.count_random_line(number);
        }
        // All the blocks share one copy of a small array, which takes little of any block's share.
        self.l2_time += u32::from(entry.read | entry.written == 0 && !array.is_small(self.shares));
        if self.l1_time - entry.l1_time > self.shares.l1_lines {
            entry.present = 0;
        }
        let (wanted, uses_l1) = (line.sectors(), !request.kind.skips_l1 && request.action != Action::Atomic);
        let missing =
            if uses_l1 && request.action == Action::Read { wanted & !entry.present } else { wanted };
        if entry.asked_in != self.round {
            (entry.arriving, entry.asked_in) = (0, self.round);
        }
        if request.action != Action::Write {
            entry.arriving |= missing;
            entry.read |= missing;
            request.waits_for_l2 |= entry.arriving & wanted != 0;
        }
        if request.action != Action::Read {
            entry.written |= wanted;
        }
        // A write to global memory passes the L1 cache by, unless the line is there.
        if uses_l1 && (request.action == Action::Read || request.space == Space::Local) {
            self.l1_time += u32::from(entry.present == 0);
            entry.present |= wanted;
        }
        (entry.l1_time, entry.l2_time) = (self.l1_time, self.l2_time);
        if missing != 0 {
            let has_mask = match request.action {
                Action::Read => false,
                Action::Write => line.has_partial_sector(),
                Action::Atomic => line.words.count_ones() > 1,
            };
            request.l2_lines += 1;
            request.l2_packets += missing.count_ones() as u16 + u16::from(has_mask);
        }
    }
}

/// Tells each request what it sends to the L2 cache, and each array what the block needs of it.
pub fn filter(block: &mut Block, arrays: &mut [Array], shares: Shares) {
    let mut caches =
        Caches { shares, arrays, entries: FxHashMap::default(), l1_time: 0, l2_time: 0, round: 0 };
    let mut next = vec![0; block.warps.len()];
    for phase in 0..=block.barriers {
        let mut has_more = true;
        while std::mem::take(&mut has_more) {
            let first_round = caches.round + 1;
            for (owner, (warp, next)) in block.warps.iter_mut().zip(&mut next).enumerate() {
                let end = warp.phase_end(phase);
                let in_phase =
                    warp.requests[*next..].iter_mut().take_while(|request| request.position <= end);
                let cached = in_phase.inspect(|_| *next += 1).filter(|request| !request.lines.is_empty());
                for (round, request) in (first_round..first_round + LOADS_IN_TURN).zip(cached) {
                    (caches.round, has_more) = (round, true);
                    for &line in &warp.lines[request.lines.start as usize..request.lines.end as usize] {
                        caches.access(request, line, owner as u32);
                    }
                    caches.arrays[request.array as usize].count_request(request);
                    if request.action != Action::Read {
                        break;
                    }
                }
            }
            caches.round = first_round + LOADS_IN_TURN;
        }
    }
    for ((array, _), mut entry) in caches.entries {
        entry.leave_l2(&mut arrays[array as usize]);
    }
    block.warps.iter_mut().for_each(|warp| warp.lines = Vec::new());
}
