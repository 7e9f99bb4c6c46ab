//! Finds which bytes of global memory a launch reads and writes, so that it can be compared with other work.

use super::Observer;
use crate::code::{Op, Order};
use crate::execute::{
    Accessed, Action, ArrayAccess, Backing, GlobalAccess, Grid, Regular, Running, Step, WarpEvent,
};
use crate::memory::{Atomics, address};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use warpbook_model::footprint::{Footprint, Ranges};
use warpbook_model::{DeviceAddress, SourceLine};

/// Of one kind of access to one region. Those beyond are left out.
const MOST_RANGES: usize = 1 << 14;

/// The fields of a [`Footprint`] that an access can go to.
#[derive(Clone, Copy)]
enum Kind {
    Read,
    Write,
    Atomic,
    Signal,
}

/// A bit for each byte of a region.
struct Bitmap {
    words: Atomics<AtomicU64>,
    /// Holds all the words that have a bit set.
    used: Range<usize>,
}

impl Bitmap {
    fn new(bytes: u64) -> Option<Self> {
        let len = bytes.div_ceil(64) as usize;
        Some(Self { words: Atomics::zeroed(len)?, used: len..0 })
    }

    #[inline(always)]
    fn set(&mut self, bytes: Range<usize>) {
        let (first, last) = (bytes.start / 64, (bytes.end - 1) / 64);
        self.used = self.used.start.min(first)..self.used.end.max(last + 1);
        for index in first..=last {
            let from = if index == first { u64::MAX << (bytes.start % 64) } else { u64::MAX };
            let to = if index == last { u64::MAX >> (63 - (bytes.end - 1) % 64) } else { u64::MAX };
            self.words[index].store(self.words[index].load(Relaxed) | from & to, Relaxed);
        }
    }

    fn merge(&mut self, other: &Self) {
        self.used = self.used.start.min(other.used.start)..self.used.end.max(other.used.end);
        for index in other.used.clone() {
            self.words[index]
                .store(self.words[index].load(Relaxed) | other.words[index].load(Relaxed), Relaxed);
        }
    }

    /// The addresses of the set bits, if the region starts at `start`.
    fn ranges(&self, start: u64) -> Vec<Range<u64>> {
        let mut ranges: Vec<Range<u64>> = Vec::new();
        for index in self.used.clone() {
            let mut word = self.words[index].load(Relaxed);
            while word != 0 && ranges.len() < MOST_RANGES {
                let (skipped, at) = (word.trailing_zeros(), start + 64 * index as u64);
                let end = skipped + (word >> skipped).trailing_ones();
                match ranges.last_mut() {
                    Some(last) if last.end == at + u64::from(skipped) => last.end = at + u64::from(end),
                    _ => ranges.push(at + u64::from(skipped)..at + u64::from(end)),
                }
                word &= u64::MAX.checked_shl(end).unwrap_or(0);
            }
        }
        ranges
    }
}

#[derive(Default)]
struct Touched {
    region: Range<u64>,
    /// By [`Kind`].
    bitmaps: [Option<Bitmap>; 4],
    has_changed: bool,
    /// The first line to write it, or else to read it, and whether that wrote.
    line: Option<(Option<SourceLine>, bool)>,
}

#[derive(Default)]
pub struct Footprints {
    all: Vec<Touched>,
    /// For each of the executor's open regions, its index in `all`.
    open: Vec<usize>,
    has_fence: bool,
}

impl Observer for Footprints {
    const IS_CHECK: bool = false;

    /// A launch's children are a part of it.
    fn start_grid(&mut self) {}

    fn join(&mut self, fork: Self) {
        self.has_fence |= fork.has_fence;
        for theirs in fork.all {
            let index = self.find(theirs.region);
            let ours = &mut self.all[index];
            ours.has_changed |= theirs.has_changed;
            ours.line = ours.line.take().or(theirs.line);
            for (ours, theirs) in ours.bitmaps.iter_mut().zip(theirs.bitmaps) {
                match (ours.as_mut(), theirs) {
                    (Some(ours), Some(theirs)) => ours.merge(&theirs),
                    (None, theirs) => *ours = theirs,
                    (_, None) => {}
                }
            }
        }
    }

    #[inline(always)]
    fn warp_event(&mut self, at: &Running, event: WarpEvent) -> Step {
        match event {
            WarpEvent::Access(event) if let Backing::Global(index) = event.located.backing => {
                self.note_lanes(at, index, event)
            }
            WarpEvent::Op(Op::Fence(_)) => self.has_fence = true,
            _ => {}
        }
        Ok(())
    }

    fn regular_access(&mut self, grid: &Grid, access: &GlobalAccess<Regular>) {
        self.note(grid, access);
    }
}

impl Footprints {
    fn find(&mut self, region: Range<u64>) -> usize {
        self.all.iter().position(|touched| touched.region == region).unwrap_or_else(|| {
            self.all.push(Touched { region, ..Touched::default() });
            self.all.len() - 1
        })
    }

    #[inline(never)]
    fn note_lanes(&mut self, at: &Running, index: u32, event: &ArrayAccess) {
        let (&ArrayAccess { access, located, action, changed, .. }, executor) = (event, &*at.executor);
        let (region, has_changed, line) = (&executor.regions[index], changed != 0, at.line());
        self.note(
            executor.grid,
            &GlobalAccess { access, index, region, places: located, action, has_changed, line },
        );
    }

    #[inline(always)]
    fn note(&mut self, grid: &Grid, event: &GlobalAccess<impl Accessed>) {
        let (&GlobalAccess { access, region, action, .. }, index) = (event, event.index as usize);
        // The heap may have millions of blocks, and the host can reach none of them.
        if (address::HEAP..address::GLOBAL).contains(&region.address) {
            return;
        }
        if self
            .open
            .get(index)
            .and_then(|&it| self.all.get(it))
            .is_none_or(|it| it.region.start != region.address)
        {
            self.open.resize(self.open.len().max(index + 1), usize::MAX);
            self.open[index] = self.find(region.address..region.address + region.bytes);
        }
        let (touched, writes) = (&mut self.all[self.open[index]], action != Action::Read);
        let kind = match (action, access.order) {
            (Action::Read, Order::Weak) => Kind::Read,
            (Action::Write, Order::Weak) => Kind::Write,
            (Action::Atomic, Order::Relaxed) => Kind::Atomic,
            _ => Kind::Signal,
        };
        // On several host threads, an atomic is applied later, and does not know what it will change.
        touched.has_changed |= event.has_changed || action == Action::Atomic;
        if touched.line.as_ref().is_none_or(|&(_, wrote)| writes && !wrote) {
            touched.line = Some((grid.source_line(event.line), writes));
        }
        let bitmap = &mut touched.bitmaps[kind as usize];
        if bitmap.is_none() {
            *bitmap = Bitmap::new(region.bytes);
        }
        let Some(bitmap) = bitmap else { return };
        event.places.for_each_run(access.bytes, |run| bitmap.set(run.offset..run.end()));
    }

    pub fn finish(self) -> Footprint {
        let ranges = |kind: Kind| -> Ranges {
            let of = |it: &Touched| Some(it.bitmaps[kind as usize].as_ref()?.ranges(it.region.start));
            self.all.iter().filter_map(of).flatten().collect()
        };
        let line = |it: &Touched| Some((DeviceAddress(it.region.start), it.line.clone()?.0?));
        let mut footprint = Footprint {
            reads: ranges(Kind::Read),
            writes: ranges(Kind::Write),
            atomics: ranges(Kind::Atomic),
            signals: ranges(Kind::Signal),
            changed: self.all.iter().filter(|it| it.has_changed).map(|it| it.region.clone()).collect(),
            lines: self.all.iter().filter_map(line).collect(),
        };
        if self.has_fence {
            footprint.count_atomics_as_signals();
        }
        footprint
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bitmap_gives_back_its_ranges() {
        let (mut bitmap, mut other) = (Bitmap::new(300).unwrap(), Bitmap::new(300).unwrap());
        [3..4, 60..64, 64..200].into_iter().for_each(|bytes| bitmap.set(bytes));
        other.set(256..300);
        bitmap.merge(&other);
        assert_eq!(bitmap.ranges(1000), [1003..1004, 1060..1200, 1256..1300]);
    }
}
