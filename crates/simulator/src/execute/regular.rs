//! The commonest loads and stores, which need no look at each lane's address in turn.

use super::{Accessed, Action, Backing, Run, Running, Step};
use crate::code::{Access, Order};
use crate::lanes::{LaneMask, Row, WARP, first_lane};
use crate::memory::Bytes;
use crate::memory::address::SHARED_SLOT_BITS;
use crate::speculate::Touch;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

const HALF: usize = WARP / 2;

/// How far each lane's address is from the first in its half: when they are adjacent words, and when they are one.
static DISTANCES: [Row; 2] = {
    let (mut adjacent, mut lane) = (Row::ZERO, 0);
    while lane < WARP {
        adjacent.0[lane] = 4 * (lane % HALF) as u32;
        lane += 1;
    }
    [adjacent, Row::ZERO]
};

/// An access to one array. In each half of the warp, all lanes access adjacent words, or the active lanes all access
/// the same bytes.
#[derive(Clone, Copy)]
pub struct Regular {
    /// Where each half starts.
    places: [usize; 2],
    mask: LaneMask,
    is_uniform: bool,
}

impl Accessed for Regular {
    #[inline(always)]
    fn for_each_run(&self, size: u32, mut visit: impl FnMut(Run)) {
        // The first and the last active lane of a half.
        let ends = |half: LaneMask| half & (half.wrapping_neg() | 1 << (half | 1).ilog2());
        let (first_lanes, lanes) = match self.places {
            _ if self.is_uniform => (ends(self.mask & 0xFFFF) | ends(self.mask & !0xFFFF), 1),
            [low, high] if high == low + 4 * HALF => (1, WARP as u32),
            _ => (1 | 1 << HALF, HALF as u32),
        };
        for lane in crate::lanes::lanes(first_lanes) {
            visit(Run { offset: self.places[lane / HALF], first_lane: lane as u32, lanes, size });
        }
    }
}

/// Two rows of 16 lanes, each of one value.
#[inline(always)]
fn halves([low, high]: [u32; 2]) -> Row {
    Row(bytemuck::cast([[low; HALF], [high; HALF]]))
}

impl Regular {
    /// One word of what each lane loads.
    #[inline(always)]
    fn read(self, bytes: &Bytes, word: usize) -> Row {
        let [low, high] = self.places;
        match (bytes.words(), self.is_uniform) {
            (None, false) => Row(bytemuck::cast([bytes.get::<[u32; HALF]>(low), bytes.get(high)])),
            (None, true) => halves([bytes.get(low + 4 * word), bytes.get(high + 4 * word)]),
            (Some(words), true) => {
                halves([words[low / 4 + word].load(Relaxed), words[high / 4 + word].load(Relaxed)])
            }
            (Some(words), false) => {
                let words = [&words[low / 4..][..HALF], &words[high / 4..][..HALF]];
                Row::from_fn(|lane| words[lane / HALF][lane % HALF].load(Relaxed))
            }
        }
    }

    #[inline(always)]
    fn write(self, bytes: &Bytes, row: &Row) {
        for (half, place) in row.as_chunks::<HALF>().0.iter().zip(self.places) {
            match bytes.words() {
                None => bytes.set(place, *half),
                Some(words) => {
                    let words = &words[place / 4..][..HALF];
                    words.iter().zip(half).for_each(|(word, &value)| word.store(value, Relaxed))
                }
            }
        }
    }

    /// Whether `marks`, which are those of [`crate::Written`], have every byte as written.
    #[inline(always)]
    fn is_written(self, marks: &[AtomicU8], words: usize) -> bool {
        let common = |marks: &[AtomicU8]| marks.iter().fold(0xF, |common, mark| common & mark.load(Relaxed));
        let of_half = |place: usize| match self.is_uniform {
            true => common(&marks[place / 4..][..words]),
            false => common(&marks[place / 4..][..HALF]),
        };
        of_half(self.places[0]) & of_half(self.places[1]) == 0xF
    }

    #[inline(always)]
    fn mark_written(self, marks: &[AtomicU8]) {
        for place in self.places {
            marks[place / 4..][..HALF].iter().for_each(|mark| mark.store(0xF, Relaxed));
        }
    }
}

impl Running<'_, '_, '_, '_> {
    /// The low word of the address that each half starts at, and whether its lanes all have that one.
    #[inline(always)]
    fn regular_starts(&self, access: &Access) -> Option<([u32; 2], bool)> {
        let (mask, low) = (self.path.mask, self.registers.get(access.address.reg));
        let firsts = [first_lane(mask), (first_lane(mask.rotate_right(HALF as u32)) + HALF) % WARP];
        let starts = [low[firsts[0]], low[firsts[1]]];
        let is_uniform = mask != LaneMask::MAX || low[1] == starts[0];
        let (distances, expected) = (&DISTANCES[usize::from(is_uniform)], halves(starts));
        let mut strays = Row::from_fn(|lane| low[lane].wrapping_sub(distances[lane]) ^ expected[lane]);
        if !access.is_shared {
            let high = self.registers.get(access.address.reg.plus(1));
            strays = Row::from_fn(|lane| strays[lane] | high[lane] ^ high[firsts[0]]);
        }
        let is_regular = mask & Row::select(|lane| strays[lane] != 0) == 0;
        (is_regular && (is_uniform || access.bytes == 4)).then_some((starts, is_uniform))
    }

    #[inline(always)]
    fn regular(&mut self, access: &Access, action: Action) -> Option<(Backing, Regular)> {
        let is_simple = access.bytes >= 4
            && access.order == Order::Weak
            && !(action == Action::Write && access.is_asynchronous);
        if !is_simple || self.executor.announces_accesses || self.warp.is_watched() {
            return None;
        }
        let ((starts, is_uniform), mask) = (self.regular_starts(access)?, self.path.mask);
        let (backing, addresses, (start, bytes, origin)) = if access.is_shared {
            let addresses = [0, 1].map(|half| u64::from(starts[half].wrapping_add(access.offset as u32)));
            let slot = self.executor.grid.shared.get((addresses[0] >> SHARED_SLOT_BITS) as usize)?;
            (Backing::Shared, addresses, (slot.address.into(), slot.bytes.into(), slot.place.into()))
        } else {
            let high = self.registers.get(access.address.reg.plus(1))[first_lane(mask)];
            let base = (u64::from(high) << 32).wrapping_add_signed(access.offset);
            let addresses = [0, 1].map(|half| base.wrapping_add(starts[half].into()));
            let index = self.executor.regions.guess(access, addresses[0])?;
            let region = &self.executor.regions[index];
            // Past this, the low word of a later lane's address wraps round.
            if starts[0].max(starts[1]) > u32::MAX - 64 || region.storage.fetched.is_some() {
                return None;
            }
            (Backing::Global(index), addresses, (region.address, region.bytes, 0u64))
        };
        let last = bytes.checked_sub(if is_uniform { access.bytes.into() } else { 4 * HALF as u64 })?;
        let offsets = [addresses[0].wrapping_sub(start), addresses[1].wrapping_sub(start)];
        let is_aligned = (addresses[0] | addresses[1]) & u64::from(access.bytes - 1) == 0;
        let places = [origin.wrapping_add(offsets[0]) as usize, origin.wrapping_add(offsets[1]) as usize];
        (is_aligned && offsets[0].max(offsets[1]) <= last)
            .then_some((backing, Regular { places, mask, is_uniform }))
    }

    /// Returns whether it was a regular load, and has been done.
    #[inline(always)]
    pub(super) fn load_regular(&mut self, access: &Access) -> Step<bool> {
        let Some((backing, regular)) = self.regular(access, Action::Read) else { return Ok(false) };
        let bytes = match backing {
            Backing::Global(index) => {
                let region = &self.executor.regions[index];
                let marks = region.storage.written.marks().filter(|_| self.executor.is_screened);
                if marks.is_some_and(|it| !regular.is_written(it, access.words())) {
                    return Ok(false);
                }
                if self.executor.speculation.is_some() && !region.is_read_only {
                    self.executor.vectors.run(
                        #[inline(always)]
                        || self.touch(index, Touch::Read, &regular, access),
                    )?;
                }
                &self.executor.regions[index].storage.bytes
            }
            _ => &self.block.shared,
        };
        self.registers.set(access.data[0], &regular.read(bytes, 0));
        for word in 1..access.words() {
            self.registers.set(access.data[word], &regular.read(bytes, word));
        }
        if backing == Backing::Shared && self.executor.is_screened {
            self.screen_shared_load(access, &regular, regular.mask)?;
        }
        Ok(true)
    }

    /// Returns whether it was a regular store, and has been done.
    #[inline(always)]
    pub(super) fn store_regular(&mut self, access: &Access) -> Step<bool> {
        let found = self.regular(access, Action::Write).filter(|(_, regular)| !regular.is_uniform);
        let Some((backing, regular)) = found else { return Ok(false) };
        let bytes = match backing {
            Backing::Shared => {
                if self.executor.is_screened {
                    self.screen_shared(access, &regular, Action::Write)?;
                }
                &self.block.shared
            }
            Backing::Global(index) => {
                let region = &self.executor.regions[index];
                if !region.is_changed {
                    return Ok(false);
                }
                if self.executor.speculation.is_some() {
                    self.touch(index, Touch::Write, &regular, access)?;
                }
                let storage = &self.executor.regions[index].storage;
                if let Some(marks) = storage.written.marks().filter(|_| self.executor.is_screened) {
                    regular.mark_written(marks);
                }
                &storage.bytes
            }
            _ => return Ok(false),
        };
        regular.write(bytes, self.registers.get(access.data[0]));
        self.executor.changes += 1;
        Ok(true)
    }
}
