//! Describes a warp's access as runs of lanes whose bytes are adjacent, so that they can be checked together.

use super::Located;
use crate::lanes::{Row, WARP, lanes};

/// The cells of a line. A cell is a byte, two bytes or a word.
pub const LINE: usize = WARP;

#[derive(Clone, Copy)]
pub struct Run {
    pub offset: usize,
    pub first_lane: u32,
    pub lanes: u32,
    /// The bytes that each lane accesses.
    pub size: u32,
}

/// What a run covers of one line.
#[derive(Clone, Copy)]
pub struct LinePart {
    pub line: usize,
    /// A bit for each cell.
    pub cells: u32,
    /// How many cells before the line's first the run starts. It wraps round if the run starts later.
    pub lead: u32,
}

impl Run {
    #[inline(always)]
    pub fn end(self) -> usize {
        self.offset + (self.lanes * self.size) as usize
    }

    /// Its words in a bitmap, up to 32 at a time: the place of eight bytes there, and its bits among those.
    #[inline(always)]
    pub fn words(self) -> impl Iterator<Item = (usize, u64)> {
        let (mut first, end) = (self.offset / 4, self.end().div_ceil(4));
        std::iter::from_fn(move || {
            let count = end.checked_sub(first).filter(|&count| count > 0)?.min(32);
            let part = (first / 32 * 4, ((1 << count) - 1) << (first % 32));
            first += 32;
            Some(part)
        })
    }

    /// A cell has `1 << shift` bytes.
    #[inline(always)]
    pub fn lines(self, shift: u32) -> impl Iterator<Item = LinePart> {
        let (first, last) = (self.offset >> shift, (self.end() - 1) >> shift);
        (first / LINE..last / LINE + 1).map(move |line| {
            let (from, to) = (first.saturating_sub(LINE * line), (last - LINE * line).min(LINE - 1));
            let cells = u32::MAX << from & u32::MAX >> (LINE - 1 - to);
            LinePart { line, cells, lead: (LINE * line).wrapping_sub(first) as u32 }
        })
    }
}

/// The places that the lanes of a warp access in one array.
pub trait Accessed {
    /// Of several neighbours that access the same bytes, only the outer two need be visited.
    fn for_each_run(&self, size: u32, visit: impl FnMut(Run));
}

impl Accessed for Located {
    #[inline(always)]
    fn for_each_run(&self, size: u32, mut visit: impl FnMut(Run)) {
        let mut next = Row::ZERO;
        next[..WARP - 1].copy_from_slice(&self.offsets[1..]);
        let has_next = self.mask & self.mask >> 1;
        let goes_on = has_next & Row::select(|lane| next[lane] == self.offsets[lane].wrapping_add(size));
        let repeats = has_next & Row::select(|lane| next[lane] == self.offsets[lane]);
        for first in lanes(self.mask & !(goes_on << 1) & !(repeats & repeats << 1)) {
            let lanes = (goes_on >> first).trailing_ones() + 1;
            visit(Run { offset: self.offset(first), first_lane: first as u32, lanes, size });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lanes_form_runs_and_runs_cover_lines() {
        let offsets = Row::from_fn(|lane| if lane < 8 { 120 + 4 * lane as u32 } else { 0 });
        let mut runs = Vec::new();
        Located { mask: 0xFFF7, offsets, ..Located::NOWHERE }.for_each_run(4, |run| runs.push(run));
        let described: Vec<_> = runs.iter().map(|run| (run.first_lane, run.lanes, run.offset)).collect();
        assert_eq!(described, [(0, 3, 120), (4, 4, 136), (8, 1, 0), (15, 1, 0)]);
        let parts: Vec<_> = runs[0].lines(2).map(|part| (part.line, part.cells, part.lead as i32)).collect();
        assert_eq!(parts, [(0, 3 << 30, -30), (1, 1, 2)]);
    }
}
