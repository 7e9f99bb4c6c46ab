//! The loads and stores of warps that run in lockstep.

use super::{Lockstep, WARPS};
use crate::code::Access;
use crate::decode::SlotUse;
use crate::execute::regular::Request;
use crate::execute::{Action, Line, Step, Warp};
use crate::lanes::{Affine, Value};

impl Lockstep<'_, '_, '_, '_> {
    /// Finds the layout of an access's addresses, unless an earlier access has.
    #[inline(always)]
    fn find_addresses(&mut self, access: &Access, used: &SlotUse) {
        let slot = usize::from(access.memo.slot);
        let was_skipped = std::mem::take(&mut self.has_skipped_addresses[slot]);
        if access.memo.is_known && !was_skipped {
            return;
        }
        let formula = self.formula(used.sources[0]);
        let (halves, last) =
            (&self.formulas.halves[self.warps[0].index as usize / WARPS], self.formulas.last_thread);
        let high = formula.and_then(|it| if access.is_shared { Some(0) } else { it.high_word(last) });
        if let (Some(formula), Some(high), Some(halves)) = (formula, high, halves) {
            self.addresses[slot].follow((formula, high), halves, &self.masks, access);
        } else {
            self.fill_in(used.sources[0]);
            self.addresses[slot].find(&self.running[..self.count], access);
        }
    }

    /// Does the access for the warps whose addresses are regular, and returns those.
    #[inline(always)]
    fn transfer(&mut self, access: &Access, used: &SlotUse, action: Action, pc: u32) -> Step<u32> {
        if !access.is_plain() {
            return Ok(0);
        }
        self.find_addresses(access, used);
        let (grid, warps) = (self.executor.grid, &mut self.running[..self.count]);
        let addresses = &self.addresses[usize::from(access.memo.slot)];
        let line = || Line { module: grid.module.index, id: grid.function.sources[pc as usize].line };
        self.executor.transfer_regular(Request { block: self.block, access, warps, addresses, line }, action)
    }

    /// Gives the load's result a formula, if all the lanes read one word that cannot change. Returns whether it has.
    #[inline(always)]
    fn load_uniform(&mut self, access: &Access, used: &SlotUse) -> bool {
        if used.result != SlotUse::ROWS
            && let Some(address) = self.formula(used.sources[0]).filter(|it| it.is_uniform())
            && let Some(word) = self.executor.load_unchanging(access, address.base as u64)
        {
            self.has_skipped_addresses[usize::from(access.memo.slot)] |= !access.memo.is_known;
            self.set_formula(
                used.result,
                Value { reg: access.data[0], words: 1 },
                Affine::uniform(word.into()),
            );
            return true;
        }
        false
    }

    /// Returns whether a warp has loaded something uninitialised, which only the interpreter follows.
    #[inline(always)]
    pub(super) fn load(&mut self, access: &Access, used: &SlotUse, pc: u32) -> Step<bool> {
        self.has_read = std::array::from_fn(|index| self.has_read[index] | self.masks[index]);
        if self.load_uniform(access, used) {
            return Ok(false);
        }
        self.overwrite(used.result, access.data[0]);
        let done = self.executor.vectors.run(
            #[inline(always)]
            || self.transfer(access, used, Action::Read, pc),
        )?;
        if done.count_ones() as usize == self.count {
            return Ok(false);
        }
        self.fill_in(used.sources[0]);
        self.one_by_one(done, pc, |running| running.load_any(access))?;
        Ok(self.warps.iter().any(Warp::is_watched))
    }

    #[inline(always)]
    pub(super) fn store(&mut self, access: &Access, used: &SlotUse, pc: u32) -> Step {
        for &data in &used.sources[1..] {
            self.fill_in(data);
        }
        let done = self.executor.vectors.run(
            #[inline(always)]
            || self.transfer(access, used, Action::Write, pc),
        )?;
        if done.count_ones() as usize != self.count {
            self.fill_in(used.sources[0]);
            self.one_by_one(done, pc, |running| running.store_any(access))?;
        }
        Ok(())
    }
}
