//! Remembers who has accessed each cell of a line since the block's latest barrier.
//!
//! A tag is an interval between two barriers, a state and a thread. One of an earlier interval counts for nothing.

use crate::execute::{Action, LinePart, Run};
use crate::lanes::{HALF, Row, all, first_lane};

const WRITTEN: u32 = 1 << 10;
/// With [`WRITTEN`], it has been updated by atomics. Without, more than one thread has read it.
const SEVERAL: u32 = 1 << 11;
const INTERVAL_SHIFT: u32 = 12;

/// The interval of what other blocks have done, which no barrier ends.
pub const FOREVER: u32 = u32::MAX >> INTERVAL_SHIFT;

/// The tags of a line that a block has not accessed yet, from the cells that other blocks have.
#[inline(always)]
pub fn of_other_blocks(read: u32, written: u32) -> Row {
    let (read, written, base) =
        (Row::of_mask(read | written), Row::of_mask(written), FOREVER << INTERVAL_SHIFT);
    Row::from_fn(|cell| read[cell] & (base | SEVERAL) | written[cell] & WRITTEN)
}

/// An access by one warp.
#[derive(Clone, Copy)]
pub struct Visit {
    pub action: Action,
    pub interval: u32,
    /// A cell that has had no access since this interval holds nothing to read.
    pub initialised_since: u32,
    pub first_thread: u32,
    /// A cell has `1 << shift` bytes, and no lane accesses less.
    pub shift: u32,
}

impl Visit {
    #[inline(always)]
    pub fn by(self, warp: u32) -> Self {
        Self { first_thread: 32 * warp, ..self }
    }

    /// As [`Self::enter`], for half a warp whose lanes access a cell each.
    #[inline(always)]
    pub fn enter_half(self, tags: &mut [u32; HALF], first_lane: u32) -> bool {
        let (now, oldest) = (self.interval << INTERVAL_SHIFT, self.initialised_since << INTERVAL_SHIFT);
        let (first, mut doubts, mut new) = (now + self.first_thread + first_lane, 0, *tags);
        for (cell, tag) in new.iter_mut().enumerate() {
            let doubt;
            (*tag, doubt) = self.next(*tag, first + cell as u32, now, oldest);
            doubts |= doubt;
        }
        *tags = new;
        doubts != 0
    }

    /// Enters a part of a run. Returns whether it may be a race, or a read of what nothing wrote.
    #[inline(always)]
    pub fn enter(self, tags: &mut Row, run: Run, part: LinePart) -> bool {
        let (now, oldest) = (self.interval << INTERVAL_SHIFT, self.initialised_since << INTERVAL_SHIFT);
        let (first, wide) =
            (now + self.first_thread + run.first_lane, run.size.trailing_zeros() - self.shift);
        let own = |cell: usize| first.wrapping_add(part.lead.wrapping_add(cell as u32) >> wide);
        if part.cells.is_power_of_two() {
            let cell = first_lane(part.cells);
            let (new, doubt) = self.next(tags[cell], own(cell), now, oldest);
            tags[cell] = new;
            return doubt != 0;
        }
        let (cells, mut doubts, mut new) = (Row::of_mask(part.cells), 0, Row::ZERO);
        for cell in 0..new.len() {
            let doubt;
            (new[cell], doubt) = self.next(tags[cell], own(cell), now, oldest);
            doubts |= doubt & cells[cell];
        }
        tags.blend(&new, &cells);
        doubts != 0
    }

    /// The new tag, and all ones if there is a doubt. `own` is the tag of a read by this thread now.
    #[inline(always)]
    fn next(self, tag: u32, own: u32, now: u32, oldest: u32) -> (u32, u32) {
        let (is_past, is_own, is_unset) = (tag < now, tag & !WRITTEN == own, tag < oldest);
        match self.action {
            Action::Read => {
                let new = if is_past { own } else { tag | all(!is_own) & SEVERAL };
                (new, all(is_unset | !is_past & !is_own & (tag & WRITTEN != 0)))
            }
            Action::Write => (own | WRITTEN, all(!is_past & !is_own)),
            Action::Atomic => {
                let updated = now | WRITTEN | SEVERAL;
                (updated, all(is_unset | !is_past & (tag != updated)))
            }
        }
    }
}
