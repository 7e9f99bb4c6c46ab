//! Keeps a register as an [affine](Affine) formula while it can, so that an op on it is done once for all the lanes.
//!
//! A formula holds for the lanes that computed it. Their rows are filled in only when something needs them: an op that
//! has no rule, an irregular access, or the interpreter.

use super::{Lockstep, Masks, NONE, WARPS};
use crate::code::{Compute, Special};
use crate::decode::{Slot, SlotUse};
use crate::execute::addresses::Halves;
use crate::execute::{Grid, special};
use crate::lanes::{Affine, LaneMask, LastThread, Reg, Row, Value};

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Formula {
    /// The lanes for which it holds.
    masks: Masks,
    value: Affine,
    is_unfilled: bool,
    is_listed: bool,
}

impl Formula {
    const NONE: Self = Self { masks: NONE, value: Affine::uniform(0), is_unfilled: false, is_listed: false };
}

pub struct Formulas {
    /// By slot.
    all: Vec<Formula>,
    /// The slots of the registers that have had one in this run.
    listed: Vec<u16>,
    pub(super) last_thread: LastThread,
    /// For each set of warps that run together.
    pub(super) halves: Vec<Option<Halves<WARPS>>>,
}

impl Formulas {
    /// `common` has the rows of the kernel's constants.
    pub fn new(grid: &Grid, common: &[Row]) -> Box<Self> {
        let initial = |(number, &Slot { value, .. }): (usize, &Slot)| {
            let word = |index: u32| u64::from(common[value.reg.plus(index).row()][0]) << (32 * index);
            let bits = || (0..value.words).map(word).sum();
            match value.reg.is_constant() || number == SlotUse::ABSENT.into() {
                true => Formula {
                    masks: [LaneMask::MAX; WARPS],
                    value: Affine::uniform(bits()).truncated(value.words),
                    ..Formula::NONE
                },
                false => Formula::NONE,
            }
        };
        let block = grid.shape.block;
        Box::new(Self {
            all: grid.function.slots.iter().enumerate().map(initial).collect(),
            listed: Vec::new(),
            last_thread: grid.last_thread(),
            halves: grid.thread_indices.chunks(WARPS).map(|warps| Halves::new(block, warps)).collect(),
        })
    }

    pub(super) fn forget(&mut self) {
        self.listed.drain(..).for_each(|slot| self.all[usize::from(slot)] = Formula::NONE);
    }

    #[inline(always)]
    fn get(&self, slot: u16) -> &Formula {
        &self.all[usize::from(slot)]
    }
}

#[inline(always)]
fn is_within(inner: &Masks, outer: &Masks) -> bool {
    inner.iter().zip(outer).fold(0, |strays, (inner, outer)| strays | inner & !outer) == 0
}

#[inline(always)]
fn both(a: &Masks, b: &Masks) -> Masks {
    std::array::from_fn(|index| a[index] & b[index])
}

impl Lockstep<'_, '_, '_, '_> {
    /// The slot's formula, if it has one that holds for all the running lanes.
    #[inline(always)]
    pub(super) fn formula(&self, slot: u16) -> Option<Affine> {
        let formula = self.formulas.get(slot);
        is_within(&self.masks, &formula.masks).then_some(formula.value)
    }

    /// Makes sure that the slot's rows hold its value.
    #[inline(always)]
    pub(super) fn fill_in(&mut self, slot: u16) {
        if self.formulas.get(slot).is_unfilled {
            self.fill_lanes(slot, self.formulas.get(slot).masks);
            self.formulas.all[usize::from(slot)].is_unfilled = false;
        }
    }

    #[inline(always)]
    fn fill_lanes(&mut self, slot: u16, masks: Masks) {
        self.executor.vectors.run(
            #[inline(always)]
            move || {
                let (grid, value) = (self.executor.grid, self.formulas.get(slot).value);
                let to = grid.function.slots[usize::from(slot)].value;
                let high = value.high_word(self.formulas.last_thread);
                for ((mut registers, warp), mask) in self.registers.into_iter().zip(&*self.warps).zip(masks) {
                    if mask & warp.live == 0 {
                        continue;
                    }
                    registers.activate(mask & warp.live, warp.live);
                    let [x, y, _] = &grid.thread_indices[warp.index as usize];
                    let (x, y) = (*x, *y);
                    registers.set(to.reg, &Row::from_fn(|lane| value.low_word(x[lane], y[lane])));
                    if to.words > 1 {
                        let each = || Row::from_fn(|lane| (value.at(x[lane], y[lane]) >> 32) as u32);
                        registers.set(to.reg.plus(1), &high.map_or_else(each, Row::splat));
                    }
                }
            },
        );
    }

    /// Fills in the rows that the parked lanes may yet read, and forgets every formula.
    #[inline(always)]
    pub(super) fn drop_formulas(&mut self) {
        let slots = &self.executor.grid.function.slots;
        for index in 0..self.formulas.listed.len() {
            let slot = self.formulas.listed[index];
            if self.formulas.get(slot).is_unfilled {
                let (Slot { value, life }, mut masks) =
                    (&slots[usize::from(slot)], self.formulas.get(slot).masks);
                // The rows of a temporary that has ended may be another's by now.
                if value.reg.is_common() {
                    let readers = self.parked.iter().filter(|group| life.contains(&group.pc));
                    masks = both(
                        &masks,
                        &readers.fold(NONE, |all, it| std::array::from_fn(|w| all[w] | it.masks[w])),
                    );
                }
                if masks != NONE {
                    self.fill_lanes(slot, masks);
                }
            }
        }
        self.formulas.forget();
    }

    /// Comes before the running lanes give a slot's register a new value. The other lanes must keep theirs.
    #[inline(always)]
    fn replace(&mut self, slot: u16, to: Reg) -> &mut Formula {
        if !to.is_common() && !is_within(&self.formulas.get(slot).masks, &self.masks) {
            self.fill_in(slot);
        }
        &mut self.formulas.all[usize::from(slot)]
    }

    /// Comes before the running lanes write an op's result to its rows.
    #[inline(always)]
    pub(super) fn overwrite(&mut self, slot: u16, to: Reg) {
        if slot != SlotUse::ROWS {
            let formula = self.replace(slot, to);
            (formula.masks, formula.is_unfilled) = (NONE, false);
        }
    }

    /// Gives an op's result a formula, in place of running the op.
    #[inline(always)]
    pub(super) fn set_formula(&mut self, slot: u16, to: Value, value: Affine) {
        let new = Formula {
            masks: self.masks,
            value: value.truncated(to.words),
            is_unfilled: true,
            is_listed: true,
        };
        if !std::mem::replace(self.replace(slot, to.reg), new).is_listed {
            self.formulas.listed.push(slot);
        }
    }

    #[inline(always)]
    pub(super) fn read_special(&mut self, to: Value, which: Special, used: &SlotUse) {
        let grid = self.executor.grid;
        let formula = match which {
            Special::Thread(0) if grid.shape.block.x > 1 => Some(Affine { dx: 1, ..Affine::default() }),
            Special::Thread(1) if grid.shape.block.y > 1 => Some(Affine { dy: 1, ..Affine::default() }),
            Special::Block(axis) => grid.block_formula(self.block, axis),
            _ => special::uniform_bits(grid, self.block, which, 0).map(Affine::uniform),
        };
        if let Some(formula) = formula.filter(|_| used.result != SlotUse::ROWS) {
            return self.set_formula(used.result, to, formula);
        }
        self.overwrite(used.result, to.reg);
        special::read(grid, self.block, &mut self.running[..self.count], (to, which), 0)
    }

    /// Runs an op that has a slot among its operands.
    #[inline(always)]
    pub(super) fn compute(&mut self, op: &Compute, used: &SlotUse) {
        if used.result != SlotUse::ROWS
            && let Some(value) = self.evaluate(op, used)
        {
            return self.set_formula(used.result, op.to, value);
        }
        let mut changed = Compute { lane: None, ..*op };
        for (index, from) in changed.from.iter_mut().enumerate() {
            let (slot, formula) = (used.sources[index], self.formulas.get(used.sources[index]));
            if formula.is_unfilled {
                match formula.value.is_uniform()
                    && op.lane.is_none()
                    && is_within(&self.masks, &formula.masks)
                {
                    true => self.set_aside(from, index, formula.value.base as u64),
                    false => self.fill_in(slot),
                }
            }
        }
        self.overwrite(used.result, op.to.reg);
        let op = if op.lane.is_none() { &changed } else { op };
        op.lane_loop.run(&mut self.running[..self.count], op, self.are_whole);
    }

    /// The result's formula, if it has one.
    #[inline(always)]
    fn evaluate(&mut self, op: &Compute, used: &SlotUse) -> Option<Affine> {
        let ([a, b, c, _], formulas) = (used.sources, &*self.formulas);
        let (a, b, c) = (formulas.get(a), formulas.get(b), formulas.get(c));
        if !is_within(&self.masks, &both(&both(&a.masks, &b.masks), &c.masks)) {
            return None;
        }
        if let Some(result) = op.lane_loop.rule.apply([a.value, b.value, c.value], self.formulas.last_thread)
        {
            return Some(result);
        }
        let sources = [a.value, b.value, c.value, self.formula(used.sources[3])?];
        if !sources.iter().all(|source| source.is_uniform()) {
            return None;
        }
        // Any op on uniform values has a uniform result, which one lane can compute.
        let bits = |index: usize| {
            sources[index].base as u64 & u64::MAX >> (32 * u32::from(op.from[index].words == 1))
        };
        if let Some(function) = &op.lane {
            return Some(Affine::uniform(function(std::array::from_fn(bits))));
        }
        let mut aside = Compute { to: Value { reg: Reg::spare(0), ..op.to }, lane: None, ..*op };
        for (index, from) in aside.from.iter_mut().enumerate() {
            if from.words > 0 && !from.reg.is_constant() {
                self.set_aside(from, index, bits(index));
            }
        }
        op.lane_loop.run(&mut self.running[..1], &aside, true);
        Some(Affine::uniform(self.running[0].lane(aside.to, 0)))
    }

    /// Has an op's source name rows that all the warps share, and puts a uniform value there.
    #[inline(always)]
    fn set_aside(&mut self, source: &mut Value, index: usize, bits: u64) {
        source.reg = Reg::spare(1 + index as u32);
        self.running[0].broadcast(*source, bits);
    }
}
