//! The latest accesses to each cell of an array: one write and two reads.
//!
//! A cell is as large as the smallest access so far. Each of the three planes is mapped lazily, so an array that
//! is only written pays for one. Cells of less than a word have their records [packed](super::packed).
//! Several host threads can keep one shadow, so its records are atomics.

use super::packed::Packed;
use crate::execute::Action;
use crate::memory::Atomics;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    Volatile,
    /// A write of the value that another thread had just written.
    Repeat,
    /// A plain write that atomics have since updated.
    Initial,
    /// An atomic load or store, or a volatile store that follows a fence.
    Flag,
    /// An atomic that accumulates.
    Sum,
    /// An atomic that is commonly tried after a plain look at the value: a swap, a minimum or the like.
    Swap,
    /// An atomic that is one only within its block.
    BlockAtomic,
}

impl Kind {
    pub fn is_strong(self) -> bool {
        self as u8 >= Self::Flag as u8
    }
}

/// An access: 38 bits of tick, then its kind, its line and its thread in the block. Zero is no access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record(pub u64);

impl Record {
    pub const LINES: usize = 1 << 13;

    #[inline(always)]
    pub fn new(tick: u64, kind: Kind, line: u32, thread: u32) -> Self {
        Self(tick << 26 | (kind as u64) << 23 | u64::from(line) << 10 | u64::from(thread))
    }

    #[inline(always)]
    pub fn tick(self) -> u64 {
        self.0 >> 26
    }

    pub fn kind(self) -> Kind {
        use Kind::{BlockAtomic, Flag, Initial, Plain, Repeat, Sum, Swap, Volatile};
        [Plain, Volatile, Repeat, Initial, Flag, Sum, Swap, BlockAtomic][(self.0 >> 23) as usize % 8]
    }

    pub fn with_kind(self, kind: Kind) -> Self {
        Self(self.0 & !(7 << 23) | (kind as u64) << 23)
    }

    pub fn line(self) -> usize {
        (self.0 >> 10) as usize % Self::LINES
    }

    #[inline(always)]
    pub fn thread(self) -> u32 {
        self.0 as u32 % 1024
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Plane {
    Write,
    Read,
    /// A second reader, an earlier atomic by another thread, or the write that atomics started from.
    Spare,
}

const PLANES: [Plane; 3] = [Plane::Write, Plane::Read, Plane::Spare];

/// An array smaller than this would not repay a table of histories.
const WORTH_PACKING: usize = 4096;

enum Records {
    Whole(Atomics<AtomicU64>),
    Packed(Packed),
}

pub struct Shadow {
    records: Records,
    cells: usize,
    /// A cell has `1 << shift` bytes.
    pub shift: u32,
}

impl Shadow {
    /// For shared memory, which is small and where speed counts most.
    pub fn whole(bytes: usize, cell_bytes: u32) -> Option<Self> {
        let cells = bytes.div_ceil(cell_bytes as usize);
        let records = Records::Whole(Atomics::zeroed(cells.checked_mul(3)?)?);
        Some(Self { records, cells, shift: cell_bytes.ilog2() })
    }

    pub fn new(bytes: usize, cell_bytes: u32) -> Option<Self> {
        if cell_bytes >= 4 || bytes < WORTH_PACKING {
            return Self::whole(bytes, cell_bytes);
        }
        let cells = bytes.div_ceil(cell_bytes as usize);
        Some(Self { records: Records::Packed(Packed::new(cells)?), cells, shift: cell_bytes.ilog2() })
    }

    #[inline(always)]
    pub fn is_packed(&self) -> bool {
        matches!(self.records, Records::Packed(_))
    }

    /// The records of each [`Plane`], unless they are packed.
    #[inline(always)]
    pub fn planes(&self) -> Option<[&[AtomicU64]; 3]> {
        let Records::Whole(records) = &self.records else { return None };
        let plane = |plane: Plane| &records[plane as usize * self.cells..][..self.cells];
        Some([plane(Plane::Write), plane(Plane::Read), plane(Plane::Spare)])
    }

    /// Whether it can record a warp's access of `size` bytes.
    #[inline(always)]
    pub fn can_take(&self, size: u32) -> bool {
        1 << self.shift <= size && !matches!(&self.records, Records::Packed(packed) if packed.is_full())
    }

    /// The same history in a shadow that [can take](Self::can_take) the access. Histories that no cell has are dropped.
    pub fn remade(&self, size: u32, make: fn(usize, u32) -> Option<Self>) -> Option<Self> {
        let new = make(self.cells << self.shift, size.min(1 << self.shift))?;
        let parts = 1 << (self.shift - new.shift);
        for cell in 0..self.cells {
            let records = self.get_all(cell);
            if records != [Record(0); 3] {
                (0..parts).for_each(|part| new.set_all(cell * parts + part, records));
            }
            if matches!(&new.records, Records::Packed(packed) if packed.is_half_full()) {
                return self.remade(size, Self::whole);
            }
        }
        Some(new)
    }

    /// Whether an access to these bytes could race with any that is recorded, if nothing ordered them.
    pub fn may_clash(&self, bytes: Range<usize>, action: Action) -> bool {
        let planes = &PLANES[..if action == Action::Read { 1 } else { 3 }];
        let cells = bytes.start >> self.shift..=(bytes.end - 1) >> self.shift;
        let mut records = cells.flat_map(|cell| planes.iter().map(move |&plane| self.get(plane, cell)));
        records.any(|record| {
            record.0 != 0 && !(action == Action::Atomic && matches!(record.kind(), Kind::Sum | Kind::Swap))
        })
    }

    #[inline(always)]
    pub fn get(&self, plane: Plane, cell: usize) -> Record {
        match &self.records {
            Records::Whole(records) => Record(records[plane as usize * self.cells + cell].load(Relaxed)),
            Records::Packed(packed) => packed.get(cell)[plane as usize],
        }
    }

    /// By [`Plane`].
    #[inline(always)]
    pub fn get_all(&self, cell: usize) -> [Record; 3] {
        match &self.records {
            Records::Whole(_) => {
                [self.get(Plane::Write, cell), self.get(Plane::Read, cell), self.get(Plane::Spare, cell)]
            }
            Records::Packed(packed) => packed.get(cell),
        }
    }

    pub fn set_all(&self, cell: usize, records: [Record; 3]) {
        match &self.records {
            // A plane's page stays untouched for as long as it holds nothing.
            Records::Whole(_) => (PLANES.into_iter().zip(records))
                .filter(|&(plane, record)| self.get(plane, cell) != record)
                .for_each(|(plane, record)| self.set(plane, cell, record)),
            Records::Packed(packed) => packed.set_all(cell, records),
        }
    }

    #[inline(always)]
    pub fn set(&self, plane: Plane, cell: usize, record: Record) {
        match &self.records {
            Records::Whole(records) => records[plane as usize * self.cells + cell].store(record.0, Relaxed),
            Records::Packed(packed) => packed.set(plane, cell, record),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Few ticks are alive at a time in the first run, and ever more in the second, which outgrows packing.
    #[test]
    fn a_packed_shadow_holds_what_a_whole_one_does() {
        for (cells_in_use, stays_packed) in [(40, true), (WORTH_PACKING as u64 / 2, false)] {
            let [mut packed, mut whole] =
                [Shadow::new, Shadow::whole].map(|make| make(WORTH_PACKING, 2).unwrap());
            let (mut seed, mut remade) = (1u64, 0);
            for step in 0..20_000 {
                seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                let size = if step < 100 { 2 } else { 1 };
                if !packed.can_take(size) {
                    (packed, remade) = (packed.remade(size, Shadow::new).unwrap(), remade + 1);
                    whole = whole.remade(size, Shadow::whole).unwrap();
                }
                let (plane, cell) =
                    (PLANES[(seed >> 60) as usize % 3], ((seed >> 32) % cells_in_use) as usize);
                let record = Record::new(1 + step / 4, Kind::Plain, 7, (seed >> 20) as u32 % 1024);
                [&packed, &whole].iter().for_each(|shadow| shadow.set(plane, cell, record));
            }
            assert!(remade > 1);
            assert_eq!(packed.is_packed(), stays_packed);
            for (cell, plane) in (0..WORTH_PACKING).flat_map(|cell| PLANES.map(|plane| (cell, plane))) {
                assert_eq!(packed.get(plane, cell), whole.get(plane, cell), "cell {cell}");
            }
        }
    }
}
