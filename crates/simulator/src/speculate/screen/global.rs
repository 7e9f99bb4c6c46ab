//! Screens one region of global memory.
//!
//! Most accesses are the first to their words, or repeat what the same threads have just done. Neither can race with
//! anything so far, so they are only put in a list. Tags are made from it once another kind of access comes.

use super::tags::{self, Visit};
use crate::execute::{Action, LINE, Run};
use crate::lanes::{Row, Vectors};
use crate::memory::Bytes;
use rustc_hash::FxHashMap;

/// A longer list is turned into tags, which then take less memory.
const MOST_LISTED: usize = 1 << 14;
/// How far back in the list an access looks for the one that it repeats.
const RECENT: usize = 64;

/// The bitmaps of the words that this host thread has read, and has written.
#[derive(Clone, Copy)]
pub struct Earlier<'a>(pub [Option<&'a Bytes>; 2]);

impl Earlier<'_> {
    #[inline(always)]
    fn words(self, place: usize) -> [u64; 2] {
        let bits = |bitmap: Option<&Bytes>| bitmap.map_or(0, |bitmap| bitmap.get(place));
        [bits(self.0[0]), bits(self.0[1])]
    }

    /// The tags of a line of cells that the running block has none for yet.
    #[inline(always)]
    fn tags(self, line: usize, shift: u32) -> Row {
        let split = 2 - shift;
        let cells = |words: u32| match words >> (line * (LINE >> split) % LINE) {
            words if split == 0 || words == 0 => words,
            words => Row::select(|cell| words >> (cell >> split) & 1 == 1),
        };
        let [read, written] = self.words(4 * (line >> split));
        tags::of_other_blocks(cells(read as u32), cells(written as u32))
    }
}

/// A run and its visit, in a form that is quick to write down. The first lane is counted in the block.
#[derive(Clone, Copy)]
struct Listed {
    offset: usize,
    first_thread: u32,
    lanes: u32,
    size: u32,
    interval: u32,
    action: Action,
}

#[derive(Default)]
pub struct RegionScreen {
    /// A cell has `1 << shift` bytes. The first access decides.
    pub(super) shift: Option<u32>,
    pub(super) has_untagged_reads: bool,
    /// The running block's accesses to words that nothing else has accessed, before or since.
    sole: Vec<Listed>,
    /// The index in `lines` of each line that has tags.
    places: FxHashMap<usize, u32>,
    lines: Vec<Row>,
}

impl RegionScreen {
    /// Fits a visit to this region's cells, if it can be screened with accesses of `size` bytes.
    #[inline(always)]
    pub fn admit(&mut self, visit: Visit, size: u32) -> Option<Visit> {
        let shift = *self.shift.get_or_insert(size.min(4).ilog2());
        (size >= 1 << shift && !self.has_untagged_reads).then_some(Visit {
            shift,
            initialised_since: 0,
            ..visit
        })
    }

    /// Enters a run before it is noted in the bitmaps. Returns whether there is a doubt.
    #[inline(always)]
    pub fn enter(&mut self, visit: Visit, run: Run, earlier: Earlier) -> bool {
        if visit.shift == 2 && self.sole.len() < MOST_LISTED {
            let mut touched = 0;
            for (place, bits) in run.words() {
                let [read, written] = earlier.words(place);
                touched |= (read | written) & bits;
            }
            let (Run { offset, lanes, size, .. }, Visit { interval, action, .. }) = (run, visit);
            let first_thread = visit.first_thread + run.first_lane;
            if touched == 0 {
                self.sole.push(Listed { offset, first_thread, lanes, size, interval, action });
                return false;
            }
            let is_same = |it: &&mut Listed| {
                it.offset == offset && (it.first_thread, it.lanes, it.size) == (first_thread, lanes, size)
            };
            if let Some(before) = self.sole.iter_mut().rev().take(RECENT).find(is_same) {
                if action == Action::Write || before.interval != interval {
                    (before.interval, before.action) = (interval, action);
                }
                return false;
            }
        }
        Vectors::of_host().run(
            #[inline(always)]
            move || self.enter_with_tags(visit, run, earlier),
        )
    }

    /// Forgets the earlier block, for which the bitmaps are enough.
    pub fn start_block(&mut self) {
        self.sole.clear();
        self.places.clear();
        self.lines.clear();
    }

    #[inline(always)]
    fn enter_with_tags(&mut self, visit: Visit, run: Run, earlier: Earlier) -> bool {
        while let Some(Listed { offset, first_thread, lanes, size, interval, action }) = self.sole.pop() {
            let run = Run { offset, first_lane: 0, lanes, size };
            let visit = Visit { action, interval, first_thread, ..visit };
            for part in run.lines(2) {
                // The bitmaps already have these words, which would count as another block's.
                let tags = self.tags(part.line, 2, earlier);
                tags.blend(&Row::ZERO, &Row::of_mask(part.cells));
                visit.enter(tags, run, part);
            }
        }
        let mut has_doubt = false;
        for part in run.lines(visit.shift) {
            has_doubt |= visit.enter(self.tags(part.line, visit.shift, earlier), run, part);
        }
        has_doubt
    }

    #[inline(always)]
    fn tags(&mut self, line: usize, shift: u32, earlier: Earlier) -> &mut Row {
        let next = self.lines.len() as u32;
        let place = *self.places.entry(line).or_insert(next);
        if place == next {
            self.lines.push(earlier.tags(line, shift));
        }
        &mut self.lines[place as usize]
    }
}
