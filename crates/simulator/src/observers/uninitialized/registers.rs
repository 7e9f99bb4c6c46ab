//! Follows uninitialised bits through a warp's registers, from the load that met them to a use that matters.
//!
//! Copying is harmless, so that a struct's padding is never reported. A warp pays for this only once it has loaded
//! something uninitialised.

use super::Uninitialized;
use crate::code::{Compute, Exchange, Flow, Op};
use crate::diagnose::Subject;
use crate::execute::{Frame, Running};
use crate::lanes::{LaneMask, Reg, Registers, Row, Value, all, lanes};
use warpbook_model::finding::GarbageUse;

/// What is uninitialised in one row.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    pub bits: Row,
    /// For each lane, the index of its origin, with [`Mark::COMPUTED`].
    pub origins: Row,
}

impl Mark {
    /// Set once the value is the result of arithmetic, and no mere copy.
    pub const COMPUTED: u32 = 1 << 31;

    pub fn blend(&mut self, new: &Self, mask: &Row) {
        self.bits.blend(&new.bits, mask);
        self.origins.blend(&new.origins, mask);
    }

    pub fn lanes(&self) -> LaneMask {
        Row::select(|lane| self.bits[lane] != 0)
    }
}

/// The marks of a warp's frames and of the scratch rows. A row with none is initialised.
#[derive(Default)]
pub struct Taint {
    areas: [Vec<Option<Box<Mark>>>; 2],
    /// The mark of the value that each lane brought to its latest shuffle.
    shuffled: Mark,
}

impl Taint {
    fn get(&self, is_common: bool, row: usize) -> Option<&Mark> {
        self.areas[usize::from(is_common)].get(row)?.as_deref()
    }

    fn set(&mut self, is_common: bool, row: usize, new: Option<&Mark>, active: &Row) {
        let area = &mut self.areas[usize::from(is_common)];
        if new.is_none() && area.get(row).is_none_or(Option::is_none) {
            return;
        }
        area.resize_with(area.len().max(row + 1), || None);
        let mark = area[row].get_or_insert_default();
        mark.blend(new.unwrap_or(&Mark::default()), active);
        if mark.lanes() == 0 {
            area[row] = None;
        }
    }
}

/// The row of a register in the frames of its warp, or in the common area.
fn row_in(frame: &Frame, reg: Reg) -> usize {
    reg.row() + if reg.is_common() { 0 } else { frame.first_row as usize }
}

impl Uninitialized {
    #[inline(always)]
    pub(super) fn mark(&self, at: &Running, reg: Reg) -> Option<&Mark> {
        self.taint(at)?.get(reg.is_common(), row_in(&at.path.frame, reg))
    }

    pub(super) fn set_mark(&mut self, at: &Running, reg: Reg, mark: Option<&Mark>, mask: LaneMask) {
        if mark.is_some() || self.taint(at).is_some() {
            at.warp.watch_ops();
            let taint = self.warp(at).taint.get_or_insert_default();
            taint.set(reg.is_common(), row_in(&at.path.frame, reg), mark, &Row::of_mask(mask));
        }
    }

    pub(super) fn clear(&mut self, at: &Running, value: Value) {
        value.regs().for_each(|reg| self.set_mark(at, reg, None, at.path.mask));
    }

    /// Follows arguments or results from the running frame to another.
    pub(super) fn pass(&mut self, at: &Running, from: &[Value], to: &[Value], frame: &Frame) {
        let Some(taint) = &mut self.warp(at).taint else { return };
        for (source, target) in from.iter().zip(to).flat_map(|(from, to)| from.regs().zip(to.regs())) {
            let mark =
                taint.get(false, row_in(&at.path.frame, source)).filter(|_| !source.is_common()).copied();
            taint.set(false, row_in(frame, target), mark.as_ref(), &Row::of_mask(at.path.mask));
        }
    }

    fn require(&self, at: &Running, value: Value, used: GarbageUse) {
        value.regs().take(1).for_each(|reg| self.require_bits(at, reg, !0, used));
    }

    fn require_bits(&self, at: &Running, reg: Reg, bits: u32, used: GarbageUse) {
        if let Some(mark) = self.mark(at, reg) {
            self.report(at, mark, at.path.mask & Row::select(|lane| mark.bits[lane] & bits != 0), used);
        }
    }

    pub(super) fn taint_unset_variable(&mut self, at: &Running, to: Value) {
        let mut mark = Mark { bits: Row::splat(!0), origins: Row::ZERO };
        lanes(at.path.mask)
            .for_each(|lane| mark.origins[lane] = self.new_origin(at, lane, Subject::Variable));
        to.regs().for_each(|reg| self.set_mark(at, reg, Some(&mark), at.path.mask));
    }

    pub(super) fn shuffled(&mut self, at: &Running, to: Reg, sources: &Row, stray: LaneMask) {
        let moved = |row: &Row| Row::from_fn(|lane| row[sources[lane] as usize]);
        let mut mark = match self.taint(at).map(|taint| &taint.shuffled) {
            Some(shuffled) => Mark { bits: moved(&shuffled.bits), origins: moved(&shuffled.origins) },
            None if stray == 0 => return,
            None => Mark::default(),
        };
        for lane in lanes(stray) {
            (mark.bits[lane], mark.origins[lane]) =
                (!0, self.new_origin(at, lane, Subject::AbsentLane(sources[lane])));
        }
        self.set_mark(at, to, Some(&mark), at.path.mask);
    }

    /// Called before each op of a warp that has marks.
    #[inline(never)]
    pub(super) fn follow(&mut self, at: &Running, op: &Op) {
        match op {
            Op::Compute(op) => self.follow_computation(at, op),
            Op::Load(access) | Op::Store(access) => self.require(at, access.address, GarbageUse::Address),
            Op::Atomic(op) => {
                self.require(at, op.access.address, GarbageUse::Address);
                for &reg in &op.access.data[..op.access.words()] {
                    self.require_bits(
                        at,
                        reg,
                        if op.access.bytes == 2 { 0xFFFF } else { !0 },
                        GarbageUse::Atomic,
                    );
                }
                self.clear(at, op.to);
            }
            Op::Branch { predicate: value, .. } | Op::Switch { index: value, .. } => {
                self.require(at, *value, GarbageUse::Branch)
            }
            Op::Special(to, _) | Op::LocalAddress { to, .. } => self.clear(at, *to),
            Op::Barrier(op) => {
                self.require(at, op.predicate, GarbageUse::Branch);
                self.clear(at, op.to);
            }
            Op::Collective(op) => {
                use Exchange::{ShuffleDown, ShuffleIndex, ShuffleUp, ShuffleXor};
                self.clear(at, op.predicate);
                if !matches!(op.exchange, ShuffleUp | ShuffleDown | ShuffleXor | ShuffleIndex) {
                    return self.clear(at, op.to);
                }
                let mark = self.mark(at, op.from[0].reg).copied().unwrap_or_default();
                if let Some(taint) = &mut self.warp(at).taint {
                    taint.shuffled.blend(&mark, &Row::of_mask(at.path.mask));
                }
            }
            Op::Call(call) => call.results.iter().for_each(|&value| self.clear(at, value)),
            Op::Matrix(op) => op.fragments[3].values.iter().for_each(|&value| self.clear(at, value)),
            _ => {}
        }
    }

    fn follow_computation(&mut self, at: &Running, op: &Compute) {
        if op.from.iter().flat_map(|value| value.regs()).all(|reg| self.mark(at, reg).is_none()) {
            return self.clear(at, op.to);
        }
        let (mut values, mut bits) = ([[Row::ZERO; 2]; 4], [[Row::ZERO; 2]; 4]);
        let (mut origins, mut dirty) = ([Row::ZERO; 4], [Row::ZERO; 4]);
        for (index, value) in op.from.iter().enumerate() {
            for (word, reg) in value.regs().enumerate() {
                values[index][word] = *at.registers.get(reg);
                if let Some(mark) = self.mark(at, reg) {
                    let is_dirty = Row::from_fn(|lane| all(mark.bits[lane] != 0));
                    bits[index][word] = mark.bits;
                    origins[index].blend(&mark.origins, &is_dirty);
                    dirty[index].blend(&is_dirty, &is_dirty);
                }
            }
        }
        // If any bit of these sources is uninitialised, the whole result is.
        let decisive = match op.flow {
            Flow::Arithmetic => 0..4,
            Flow::Rearrange(moved) => moved.into()..4,
            Flow::Select => 2..3,
            _ => 0..0,
        };
        let moved = matches!(op.flow, Flow::Copy | Flow::Rearrange(_) | Flow::Select).then(|| {
            let leading = if op.flow == Flow::Copy { 1 } else { decisive.start };
            let sources =
                std::array::from_fn(|index| if index < leading { bits[index] } else { values[index] });
            Registers::compute_aside(op, &sources, at.path.mask)
        });
        for (word, reg) in op.to.regs().enumerate() {
            let mut mark = Mark::default();
            for lane in lanes(at.path.mask) {
                let ([a, b, c], value) = ([0, 1, 2].map(|index| bits[index][word][lane]), |index: usize| {
                    values[index][word][lane]
                });
                let source_in =
                    |mut range: std::ops::Range<usize>| range.find(|&index| dirty[index][lane] != 0);
                let is_second = op.flow == Flow::Select && values[2][0][lane] == 0;
                (mark.bits[lane], mark.origins[lane]) = match source_in(decisive.clone()) {
                    Some(source) => (!0, origins[source][lane] | Mark::COMPUTED),
                    None => {
                        let result = match op.flow {
                            Flow::And => a & b | a & value(1) | b & value(0),
                            Flow::Or => a & b | a & !value(1) | b & !value(0),
                            Flow::Bitwise => a | b | c,
                            _ => moved.as_ref().map_or(0, |moved| moved[word][lane]),
                        };
                        (
                            result,
                            source_in(usize::from(is_second)..4).map_or(0, |source| origins[source][lane]),
                        )
                    }
                };
            }
            self.set_mark(at, reg, Some(&mark), at.path.mask);
        }
    }
}
