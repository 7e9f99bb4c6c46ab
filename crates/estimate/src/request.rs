//! What one warp's access to memory asks of the multiprocessor, and which lines it wants from beyond.

use crate::card::Card;
use crate::code::AccessKind;
use std::ops::Range;
use warpbook_model::profile::{Action, SECTOR_BYTES};
use warpbook_model::request_cost::{self, deepest_bank};
use warpbook_simulator::sampling::{Access, Target};

pub const LINE_BYTES: u64 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Global,
    Local,
    Shared,
    Constant,
}

/// The part of a request that lies in one line of 128 bytes.
#[derive(Clone, Copy, Debug)]
pub struct Line {
    /// Counted from the start of its array.
    pub number: u32,
    /// A bit for each of its words that is accessed.
    pub words: u32,
}

impl Line {
    /// A bit for each sector that is accessed.
    pub fn sectors(self) -> u8 {
        (0..4).fold(0, |sectors, index| sectors | u8::from(self.words.to_le_bytes()[index] != 0) << index)
    }

    pub fn has_partial_sector(self) -> bool {
        self.words.to_le_bytes().iter().any(|&words| words != 0 && words != u8::MAX)
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    /// How many instructions the warp had begun, with this one.
    pub position: u32,
    pub space: Space,
    pub action: Action,
    pub kind: AccessKind,
    /// An index in the launch's arrays, in global and local memory.
    pub array: u32,
    /// Cycles of the L1 cache or the constant cache.
    pub passes: f32,
    /// The sectors that would hold what its lanes want, if that lay together.
    pub wanted_sectors: u16,
    /// What it takes on top of a hit in the nearest cache, for its own passes.
    pub delay: f32,
    /// Set if it has no instruction of its own, as a later part of a vector.
    pub is_merged: bool,
    /// Its lines in the warp's list, until they have been through the L1 cache.
    pub lines: Range<u32>,
    /// The lines that go to the L2 cache, and their packets: one for each sector, and one for a write's mask.
    pub l2_lines: u16,
    pub l2_packets: u16,
    /// Whether it waits for the L2 cache, be it for data that another warp has just asked for.
    pub waits_for_l2: bool,
    /// Whether it uses at most half of what it moves.
    pub is_wasteful: bool,
    /// Whether its lanes go to many lines, in no pattern.
    pub is_scattered: bool,
}

/// Appends the lines that an access touches.
pub fn add_lines(access: &Access, lines: &mut Vec<Line>) {
    let (first, mut highest) = (lines.len(), None);
    let is_local = access.target == Target::Local;
    let (rows, words) = if is_local { (access.width.div_ceil(4), 1) } else { (1, access.width.div_ceil(4)) };
    for row in 0..rows {
        for &(_, offset) in access.lanes {
            let number = (offset / LINE_BYTES) as u32 + row;
            let words = ((1 << words) - 1) << (offset % LINE_BYTES / 4);
            let is_beyond = highest < Some(number);
            highest = highest.max(Some(number));
            let earlier = if is_beyond { &mut [] } else { &mut lines[first..] };
            match earlier.iter_mut().rev().find(|line| line.number == number) {
                Some(line) => line.words |= words,
                None => lines.push(Line { number, words }),
            }
        }
    }
}

/// The most lanes that have one address.
pub fn largest_crowd(lanes: &[(u8, u64)]) -> usize {
    let crowd = |&(_, address): &(u8, u64)| lanes.iter().filter(|(_, other)| *other == address).count();
    lanes.iter().map(crowd).max().unwrap_or(0)
}

impl Request {
    pub fn new(position: u32, space: Space, action: Action, kind: AccessKind) -> Self {
        Self {
            position,
            space,
            action,
            kind,
            array: 0,
            passes: 0.0,
            wanted_sectors: 0,
            delay: 0.0,
            is_merged: false,
            lines: 0..0,
            l2_lines: 0,
            l2_packets: 0,
            waits_for_l2: false,
            is_wasteful: false,
            is_scattered: false,
        }
    }

    /// Whether its addresses follow no pattern that neighbouring blocks share.
    pub fn is_random(&self) -> bool {
        self.space == Space::Global && (self.kind.is_indirect || self.is_scattered)
    }

    fn take(&mut self, passes: f64, least: f64) {
        (self.passes, self.delay) = (passes as f32, passes as f32);
        self.is_wasteful = passes >= 2.0 * least;
    }

    /// The L2 cache serves each lane of an atomic in a message of its own, if an earlier lane has its address.
    pub fn repeat_for_crowds(&mut self, lanes: &[(u8, u64)]) {
        let repeats = lanes.len() - request_cost::broadcasts(lanes).actual as usize;
        let messages = repeats.min((largest_crowd(lanes) - 1) * self.lines.len());
        (self.l2_lines, self.l2_packets) = (messages as u16, messages as u16);
    }

    /// `warps` are those of the block, which may compete for an address.
    pub fn cost_in_shared(&mut self, access: &Access, warps: usize, card: &Card) {
        if self.kind.is_fragment {
            return self.cost_of_shared_fragment(access);
        }
        let (mut lanes, mut width, room) = (access.lanes, access.width, &mut [(0, 0); 32]);
        if let Some(part) = self.kind.vector
            && lanes.iter().all(|(_, offset)| offset % u64::from(part.bytes) == part.offset.into())
        {
            self.is_merged = !part.is_first;
            if self.is_merged {
                return;
            }
            room.iter_mut()
                .zip(lanes)
                .for_each(|(to, &(lane, at))| *to = (lane, at - u64::from(part.offset)));
            (lanes, width) = (&room[..lanes.len()], part.bytes);
        }
        let cost = request_cost::wavefronts(lanes, width, access.action == Action::Read);
        if access.action != Action::Atomic || self.kind.is_increment && !self.kind.needs_swap {
            return self.take(cost.actual as f64, cost.least as f64);
        }
        // Lanes with the same address take turns too.
        let rounds = deepest_bank(lanes.iter().map(|(_, offset)| offset / 4)) as f64;
        self.take(rounds, 1.0);
        if self.kind.needs_swap {
            let crowded = 1.0 - 1.0 / largest_crowd(lanes) as f64;
            let retries = card.l1.retries_per_warp * warps as f64 * crowded * crowded * crowded;
            self.take(card.l1.swap_interval * rounds * (1.0 + retries), card.l1.swap_interval);
            self.delay = (card.l1.swap_latency * rounds) as f32;
        }
    }

    /// A fragment moves in pieces of eight rows of 16 bytes.
    fn cost_of_shared_fragment(&mut self, access: &Access) {
        let mut rows: Vec<u64> = access.lanes.iter().map(|(_, offset)| offset / 16).collect();
        rows.sort_unstable();
        rows.dedup();
        let across =
            rows.chunk_by(|a, b| a + 1 == *b).next().map_or(1, <[_]>::len).min(rows.len().div_ceil(8));
        let column = |first| rows.iter().skip(first).step_by(across).map(|row| 4 * row).collect::<Vec<_>>();
        let passes =
            |words: Vec<u64>| words.chunks(8).map(|piece| deepest_bank(piece.iter().copied())).sum::<u64>();
        self.take((0..across).map(column).map(passes).sum::<u64>() as f64, rows.len().div_ceil(8) as f64);
    }

    /// `bytes` is the size of the array. Random reads of one that outgrows the cache miss it.
    pub fn cost_in_constant(&mut self, access: &Access, bytes: u64, card: &Card) {
        let addresses = request_cost::broadcasts(access.lanes).actual as f64;
        let is_random = addresses > 1.0 && self.kind.is_indirect;
        let outside = if is_random { (1.0 - card.constant.bytes / bytes as f64).max(0.0) } else { 0.0 };
        let each = card.constant.interval + card.constant.miss_interval * outside * outside;
        self.take(addresses * each, card.constant.interval);
    }

    /// The L1 cache has the banks of shared memory, and must also look each line up.
    pub fn cost_in_l1(&mut self, access: &Access, lines: &[Line], card: &Card) {
        let words: u32 = lines.iter().map(|line| line.words.count_ones()).sum();
        let sectors: u32 = lines.iter().map(|line| line.sectors().count_ones()).sum();
        let lookups = lines.len() as f64 * card.l1.line_interval;
        let least = f64::from(words.div_ceil(32));
        let passes = match self.space {
            // Each register of a fragment is a load of its own, from eight rows.
            _ if self.kind.is_fragment => 2.0 * lines.len() as f64,
            Space::Global if lines.len() > 1 || access.width > 4 => {
                request_cost::wavefronts(access.lanes, access.width, false).actual as f64
            }
            Space::Global => 1.0,
            _ => {
                let in_bank = |bank: u32| lines.iter().filter(|line| line.words >> bank & 1 == 1).count();
                (0..32).map(in_bank).max().unwrap_or(1) as f64
            }
        };
        self.take(passes.max(lookups), least);
        let needed = (4 * u64::from(words)).div_ceil(SECTOR_BYTES) as u32;
        self.wanted_sectors = needed as u16;
        self.is_wasteful = lines.len() > 2 && (sectors >= 2 * needed || lines.len() as f64 >= 4.0 * least);
        let step = |pair: &[Line]| pair[1].number.wrapping_sub(pair[0].number);
        let changes =
            lines.windows(3).filter(|three| step(&three[..2]).abs_diff(step(&three[1..])) > 1).count();
        self.is_scattered = lines.len() > 8 && 2 * changes > lines.len();
    }
}
