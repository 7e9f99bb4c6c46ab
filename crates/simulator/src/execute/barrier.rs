//! Block barriers: `__syncthreads`, its counting forms, and named barriers.

use super::{BlockEvent, BlockState, Executor, Running, Step, Wait, Warp, WarpEvent};
use crate::code::{Barrier, Op, Reduction};
use crate::lanes::{all, first_lane};

#[derive(Clone, Copy, Default)]
struct BarrierState {
    arrived: u32,
    /// How many of those hold a true predicate.
    truths: u32,
    /// 0 for the whole block.
    expected: u32,
    passes: u32,
    /// `arrived` and `truths` at the latest pass.
    result: (u32, u32),
}

#[derive(Default)]
pub struct Barriers {
    states: [BarrierState; 16],
    /// A bit for each barrier that has been used.
    used: u32,
}

impl Barriers {
    #[inline(always)]
    pub fn passes(&self, id: u8) -> u32 {
        self.states[id as usize % 16].passes
    }

    pub fn reset(&mut self) {
        crate::lanes::lanes(std::mem::take(&mut self.used))
            .for_each(|id| self.states[id] = BarrierState::default());
    }

    /// How many threads are at the barrier.
    #[inline(always)]
    pub fn arrived(&self, id: usize) -> u32 {
        self.states[id % 16].arrived
    }
}

impl Running<'_, '_, '_, '_> {
    #[inline(always)]
    pub(super) fn arrive(&mut self, barrier: &Barrier) -> Step {
        let (mask, live) = (self.path.mask, self.warp.live);
        let id = self.registers.lane(barrier.id, first_lane(mask)) as usize % 16;
        let expected = self.registers.lane(barrier.threads, first_lane(mask)) as u32;
        self.block.barriers.used |= 1 << id;
        let state = &mut self.block.barriers.states[id];
        state.expected = expected;
        state.arrived += mask.count_ones();
        if barrier.reduction.is_some() {
            state.truths += (self.registers.get(barrier.predicate.reg).signs() & mask).count_ones();
        }
        if expected != 0 {
            // A count is in whole warps, however few of their lanes are left.
            state.arrived += if first_lane(mask) == first_lane(live) { live.count_zeros() } else { 0 };
        }
        let passes = state.passes;
        self.announce(WarpEvent::Arrived { barrier, id, threads: expected })?;
        if barrier.waits {
            self.path.wait = Wait::Barrier { id: id as u8, passes };
        } else {
            self.path.frame.pc += 1;
        }
        self.executor.settle_barriers(self.block)
    }
}

impl Executor<'_, '_, '_> {
    /// Opens each barrier that has nobody left to wait for.
    #[inline(always)]
    pub(super) fn settle_barriers(&self, block: &mut BlockState) -> Step {
        for id in crate::lanes::lanes(block.barriers.used).map(|id| id % 16) {
            let BarrierState { arrived, truths, expected, passes, .. } = block.barriers.states[id];
            let needed = if expected == 0 { block.live_threads } else { expected };
            if arrived < needed.max(1)
                || self.is_observed && self.launch.observers.borrow_mut().holds_barrier(self, block, id)
            {
                continue;
            }
            block.barriers.states[id] = BarrierState {
                arrived: 0,
                truths: 0,
                expected,
                passes: passes.wrapping_add(1),
                result: (arrived, truths),
            };
            if expected == 0 {
                block.barriers_passed += 1;
                self.announce(block, BlockEvent::BarrierPassed)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn leave_barrier(
        &mut self,
        block: &mut BlockState,
        warp: &mut Warp,
        index: usize,
        id: u8,
    ) -> Step {
        let (state, frame) = (block.barriers.states[id as usize % 16], warp.paths[index].frame);
        let function = &self.grid.module_at(frame.module).program.code.functions[frame.function as usize];
        if let Op::Barrier(barrier) = &function.ops[frame.pc as usize]
            && let Some(reduction) = barrier.reduction
        {
            let (arrived, truths) = state.result;
            let result = match reduction {
                Reduction::Count => truths,
                Reduction::All => all(truths == arrived),
                Reduction::Any => all(truths > 0),
            };
            let path = warp.paths[index].clone();
            self.resume(block, warp, path).registers.broadcast(barrier.to, result.into());
        }
        if state.expected != 0 {
            self.announce(block, BlockEvent::LeftCountedBarrier { warp: warp.index, id: id.into() })?;
        }
        warp.paths[index].wait = Wait::Nothing;
        warp.paths[index].frame.pc += 1;
        Ok(())
    }
}
