//! Follows uninitialised bits through a warp's registers, from the load that met them to a use that matters.
//!
//! Copying is harmless, so that a struct's padding is never reported. A warp pays for this only once it has loaded
//! something uninitialised.

use crate::code::{Compute, Exchange, Flow, Op};
use crate::execute::Running;
use crate::lanes::{LaneMask, Reg, Registers, Row, Value, all};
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

    /// Follows an argument or a result from one row of the warp's frames, or from a constant, to another.
    pub fn pass(&mut self, from: Option<usize>, to: usize, active: &Row) {
        let mark = from.and_then(|row| self.get(false, row)).copied();
        self.set(false, to, mark.as_ref(), active);
    }
}

impl Running<'_, '_, '_, '_> {
    fn taint_row(&self, reg: Reg) -> usize {
        reg.row() + if reg.is_common() { 0 } else { self.path.frame.first_row as usize }
    }

    pub fn mark(&self, reg: Reg) -> Option<&Mark> {
        self.warp.taint.as_ref()?.get(reg.is_common(), self.taint_row(reg))
    }

    pub(super) fn set_mark(&mut self, reg: Reg, mark: Option<&Mark>, mask: LaneMask) {
        if mark.is_some() || self.warp.taint.is_some() {
            let row = self.taint_row(reg);
            self.warp.taint.get_or_insert_default().set(reg.is_common(), row, mark, &Row::of_mask(mask));
        }
    }

    pub fn clear_taint(&mut self, value: Value) {
        value.regs().for_each(|reg| self.set_mark(reg, None, self.path.mask));
    }

    /// Called before each op of a warp that has marks.
    pub fn follow_taint(&mut self, op: &Op) {
        match op {
            Op::Compute(op) => self.follow_computation(op),
            Op::Load(access) | Op::Store(access) => self.require(access.address, GarbageUse::Address),
            Op::Atomic(op) => {
                self.require(op.access.address, GarbageUse::Address);
                for &reg in &op.access.data[..op.access.words()] {
                    self.require_bits(
                        reg,
                        if op.access.bytes == 2 { 0xFFFF } else { !0 },
                        GarbageUse::Atomic,
                    );
                }
                self.clear_taint(op.to);
            }
            Op::Branch { predicate: value, .. } | Op::Switch { index: value, .. } => {
                self.require(*value, GarbageUse::Branch)
            }
            Op::Special(to, _) | Op::LocalAddress { to, .. } => self.clear_taint(*to),
            Op::Barrier(op) => {
                self.require(op.predicate, GarbageUse::Branch);
                self.clear_taint(op.to);
            }
            Op::Collective(op) => {
                use Exchange::{ShuffleDown, ShuffleIndex, ShuffleUp, ShuffleXor};
                self.clear_taint(op.predicate);
                if !matches!(op.exchange, ShuffleUp | ShuffleDown | ShuffleXor | ShuffleIndex) {
                    self.clear_taint(op.to);
                }
            }
            Op::Call(call) => call.results.iter().for_each(|&value| self.clear_taint(value)),
            Op::Matrix(op) => op.fragments[3].values.iter().for_each(|&value| self.clear_taint(value)),
            _ => {}
        }
    }

    fn follow_computation(&mut self, op: &Compute) {
        if op.from.iter().flat_map(|value| value.regs()).all(|reg| self.mark(reg).is_none()) {
            return self.clear_taint(op.to);
        }
        let (mut values, mut bits) = ([[Row::ZERO; 2]; 4], [[Row::ZERO; 2]; 4]);
        let (mut origins, mut dirty) = ([Row::ZERO; 4], [Row::ZERO; 4]);
        for (index, value) in op.from.iter().enumerate() {
            for (word, reg) in value.regs().enumerate() {
                values[index][word] = *self.registers.get(reg);
                if let Some(mark) = self.mark(reg) {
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
            Registers::compute_aside(op, &sources, self.path.mask)
        });
        for (word, reg) in op.to.regs().enumerate() {
            let mut mark = Mark::default();
            for lane in crate::lanes::lanes(self.path.mask) {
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
            self.set_mark(reg, Some(&mark), self.path.mask);
        }
    }
}
