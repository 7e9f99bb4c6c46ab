//! Runs several warps of a block together, an op at a time, so that each op is looked at once for all of them.
//!
//! It is used only under the [screen](crate::speculate), which has the launch run again if the order of the warps
//! between two barriers could matter. Within a warp, lanes part and meet just as in the [interpreter](super::interpreter).
//! At an op whose result may depend on the order, such as an atomic, and at any rare one, the warps are left to the
//! interpreter until their next barrier.

mod access;
mod formulas;

pub use formulas::Formulas;

use super::addresses::Addresses;
use super::interpreter::{REPEATS, STRETCH, TIME_SLICE};
use super::{BlockEvent, BlockState, Executor, Frame, Path, Running, Step, Wait, Warp};
use crate::code::{Barrier, Op, Order, REMEMBERED_ADDRESSES, SCRATCH_ROWS};
use crate::decode::SlotUse;
use crate::lanes::{LaneMask, Registers, Value, lanes};
use smallvec::SmallVec;

/// The warps that run together. The registers of more would not fit in the host's first cache.
pub const WARPS: usize = 8;
/// Each has scratch rows of its own, this far apart. With a multiple of 32 they would compete for the cache's sets.
pub const SCRATCH_STRIDE: usize = SCRATCH_ROWS as usize + 12;

type Masks = [LaneMask; WARPS];
const NONE: Masks = [0; WARPS];

/// The lanes of each warp that are at one op.
#[derive(Clone, Copy)]
struct Group {
    pc: u32,
    masks: Masks,
}

struct Lockstep<'r, 'g, 's, 'm> {
    executor: &'r mut Executor<'g, 's, 'm>,
    block: &'r mut BlockState,
    warps: &'r mut [Warp],
    registers: [Registers; WARPS],
    /// The running group's lanes.
    masks: Masks,
    /// The registers of the `count` warps that have any, and whether all those are [whole](Registers::is_whole).
    running: [Registers; WARPS],
    count: usize,
    are_whole: bool,
    /// The other groups, with the earliest last.
    parked: SmallVec<[Group; 4]>,
    /// Each warp's [`super::warp::Polling`]: its trips round loops, and whether it has read memory.
    trips: [u32; WARPS],
    has_read: Masks,
    addresses: [Addresses<WARPS>; REMEMBERED_ADDRESSES],
    /// For each of those, whether the load that was to find them had no need to.
    has_skipped_addresses: [bool; REMEMBERED_ADDRESSES],
    formulas: &'r mut Formulas,
    executed: u64,
}

impl Executor<'_, '_, '_> {
    /// Runs up to [`WARPS`] warps for as long as it can, and leaves the paths that remain in them. Returns false
    /// if it cannot start, as some lanes are waiting or in a call.
    #[inline(always)]
    pub(super) fn run_in_lockstep(&mut self, block: &mut BlockState, warps: &mut [Warp]) -> Step<bool> {
        let mut is_ready = warps.iter().any(|warp| warp.live != 0);
        for warp in warps.iter_mut() {
            self.end_waits(block, warp)?;
            is_ready &= !warp.is_watched()
                && warp.polling.repeats < REPEATS
                && warp.paths.iter().all(|path| path.wait == Wait::Nothing && path.callers.is_empty());
        }
        if is_ready {
            let mut formulas =
                self.formulas.take().unwrap_or_else(|| Formulas::new(self.grid, &self.commons[0].1));
            let mut lockstep = Lockstep::new(self, block, warps, &mut formulas);
            lockstep.begin();
            lockstep.run()?;
            lockstep.finish()?;
            self.formulas = Some(formulas);
        }
        Ok(is_ready)
    }
}

impl<'r, 'g, 's, 'm> Lockstep<'r, 'g, 's, 'm> {
    #[inline(always)]
    fn new(
        executor: &'r mut Executor<'g, 's, 'm>,
        block: &'r mut BlockState,
        warps: &'r mut [Warp],
        formulas: &'r mut Formulas,
    ) -> Self {
        Self {
            executor,
            block,
            warps,
            registers: [Registers::NONE; WARPS],
            masks: NONE,
            running: [Registers::NONE; WARPS],
            count: 0,
            are_whole: false,
            parked: SmallVec::new(),
            trips: NONE,
            has_read: NONE,
            addresses: [Addresses::NONE; REMEMBERED_ADDRESSES],
            has_skipped_addresses: Default::default(),
            formulas,
            executed: 0,
        }
    }

    /// Takes the paths out of the warps.
    #[inline(always)]
    fn begin(&mut self) {
        let frame = self.executor.grid.frame();
        for index in 0..self.warps.len() {
            let warp = &mut self.warps[index];
            // SAFETY: `Lockstep` reaches the warp's registers through this value alone, and makes no call.
            self.registers[index] = unsafe { self.executor.registers_of(warp, frame, 0) };
            (self.trips[index], self.has_read[index]) =
                (warp.polling.backward_jumps, warp.polling.has_read.into());
            while let Some(path) = self.warps[index].paths.pop() {
                self.parked_at(path.frame.pc)[index] |= path.mask;
            }
        }
        // Warps that have ended leave their formulas behind. From a kernel's start, each is set before it is read.
        if self.parked.iter().any(|group| group.pc != 0) {
            self.formulas.forget();
        }
    }

    /// Gives the warps their paths back, with every value in its rows.
    #[inline(always)]
    fn finish(&mut self) -> Step {
        if self.warps.iter().any(|warp| warp.live != 0) {
            self.drop_formulas();
        }
        for index in 0..self.warps.len() {
            for group in self.parked.iter().filter(|group| group.masks[index] != 0) {
                let path = self.path(group.pc, group.masks[index]);
                self.warps[index].park(path);
            }
            let polling = &mut self.warps[index].polling;
            (polling.backward_jumps, polling.has_read) = (self.trips[index], self.has_read[index] != 0);
        }
        self.executor.spend(std::mem::take(&mut self.executed))
    }

    #[inline(always)]
    fn path(&self, pc: u32, mask: LaneMask) -> Path {
        Path { mask, frame: Frame { pc, ..self.executor.grid.frame() }, ..Path::default() }
    }

    /// The lanes of the parked group at `pc`, which is added if there is none.
    #[inline(always)]
    fn parked_at(&mut self, pc: u32) -> &mut Masks {
        let index = self.parked.iter().take_while(|group| group.pc > pc).count();
        if self.parked.get(index).is_none_or(|group| group.pc != pc) {
            self.parked.push(Group { pc, masks: NONE });
            (index + 1..self.parked.len()).rev().for_each(|later| self.parked.swap(later - 1, later));
        }
        &mut self.parked[index].masks
    }

    #[inline(always)]
    fn park(&mut self, pc: u32, masks: Masks) {
        let parked = self.parked_at(pc);
        *parked = std::array::from_fn(|index| parked[index] | masks[index]);
    }

    #[inline(always)]
    fn activate(&mut self, masks: Masks) {
        let (mut count, mut are_whole) = (0, true);
        for ((&registers, warp), mask) in self.registers.iter().zip(&*self.warps).zip(masks) {
            if mask != 0 {
                let running = &mut self.running[count % WARPS];
                *running = registers;
                running.activate(mask, warp.live);
                (count, are_whole) = (count + 1, are_whole & running.is_whole());
            }
        }
        (self.masks, self.count, self.are_whole) = (masks, count, are_whole);
    }

    /// Runs the earliest group until none is left, or until one needs the interpreter.
    #[inline(always)]
    fn run(&mut self) -> Step {
        while let Some(group) = self.parked.pop() {
            self.activate(group.masks);
            match self.run_group(group.pc)? {
                Outcome::Done => {}
                Outcome::Meets(pc) => self.park(pc, self.masks),
                Outcome::NeedsInterpreter(pc) => {
                    self.park(pc, self.masks);
                    break;
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn run_group(&mut self, mut pc: u32) -> Step<Outcome> {
        let grid = self.executor.grid;
        let (ops, mut meeting) = (&grid.function.ops[..], self.parked.last().map_or(u32::MAX, |it| it.pc));
        let uses = &grid.function.slot_uses[..ops.len()];
        loop {
            // Most ops are arithmetic on rows, which needs none of what follows.
            let first = pc;
            while !uses[pc as usize].has_any
                && let Op::Compute(op) = &ops[pc as usize]
                && pc + 1 < meeting
            {
                op.lane_loop.run(&mut self.running[..self.count], op, self.are_whole);
                pc += 1;
            }
            let (used, mut next) = (&uses[pc as usize], pc + 1);
            self.executed += u64::from(next - first) * self.count as u64;
            match &ops[pc as usize] {
                Op::Compute(op) => self.compute(op, used),
                &Op::Special(to, which) => self.read_special(to, which, used),
                Op::Load(access) if access.order == Order::Weak => {
                    if self.load(access, used, pc)? {
                        return Ok(Outcome::NeedsInterpreter(next));
                    }
                }
                Op::Store(access) if access.order == Order::Weak => self.store(access, used, pc)?,
                op @ Op::LocalAddress { .. } => self.one_by_one(0, pc, |it| it.run_rare(op).map(drop))?,
                &Op::Jump(target) => {
                    if target <= pc && !self.count_trip(self.masks)? {
                        return Ok(Outcome::NeedsInterpreter(pc));
                    }
                    next = target;
                }
                &Op::Branch { predicate, when, target, .. } => {
                    let (taken, by_any, by_all) = self.lanes_where(predicate, when, used);
                    if target <= pc && !self.count_trip(taken)? {
                        return Ok(Outcome::NeedsInterpreter(pc));
                    }
                    if by_all {
                        next = target;
                    } else if by_any {
                        let others = std::array::from_fn(|index| self.masks[index] & !taken[index]);
                        let (earlier, later) = ((target, taken), (next, others));
                        let (earlier, later) =
                            if target < next { (earlier, later) } else { (later, earlier) };
                        self.park(later.0, later.1);
                        self.activate(earlier.1);
                        (next, meeting) = (earlier.0, meeting.min(later.0));
                    }
                }
                Op::Barrier(barrier) if barrier.is_plain() => {
                    if !self.pass(barrier, pc)? {
                        return Ok(Outcome::Done);
                    }
                }
                Op::Return | Op::Exit => return self.exit().map(|()| Outcome::Done),
                Op::Nothing => {}
                _ => return Ok(Outcome::NeedsInterpreter(pc)),
            }
            if next >= meeting {
                return Ok(Outcome::Meets(next));
            }
            pc = next;
        }
    }

    /// The running lanes in which a branch's predicate is `when`, whether there are any, and whether they are all.
    #[inline(always)]
    fn lanes_where(&mut self, predicate: Value, when: bool, used: &SlotUse) -> (Masks, bool, bool) {
        if let Some(truth) = self.formula(used.sources[0]).filter(|it| it.is_uniform()) {
            return if (truth.base < 0) == when { (self.masks, true, true) } else { (NONE, false, false) };
        }
        self.fill_in(used.sources[0]);
        let (mut found, mut any, mut others) = (NONE, 0, 0);
        for registers in &self.running[..self.count] {
            let truths = registers.get(predicate.reg).signs();
            let lanes = registers.mask & if when { truths } else { !truths };
            found[registers.warp as usize % WARPS] = lanes;
            (any, others) = (any | lanes, others | lanes ^ registers.mask);
        }
        (found, any != 0, others == 0)
    }

    /// Counts a trip round a loop for each warp that has lanes in `taken`. Returns false, having counted none, if
    /// that would end the time slice of a warp that must then give way.
    #[inline(always)]
    fn count_trip(&mut self, taken: Masks) -> Step<bool> {
        let mut trips: [u32; WARPS] = std::array::from_fn(|it| self.trips[it] + u32::from(taken[it] != 0));
        if trips.iter().fold(false, |any, &trips| any | (trips >= TIME_SLICE)) {
            if (0..WARPS).any(|index| trips[index] >= TIME_SLICE && self.has_read[index] != 0) {
                return Ok(false);
            }
            trips = trips.map(|trips| trips % TIME_SLICE);
        }
        self.trips = trips;
        if self.executed >= STRETCH {
            self.executor.spend(std::mem::take(&mut self.executed))?;
        }
        Ok(true)
    }

    /// Has the interpreter's code run an op, for each warp of the running group that is not in `done`.
    #[inline(always)]
    fn one_by_one(
        &mut self,
        done: u32,
        pc: u32,
        mut run: impl FnMut(&mut Running<'_, 'g, 's, 'm>) -> Step,
    ) -> Step {
        for index in lanes(!done & ((1 << self.count) - 1)) {
            let registers = self.running[index];
            let (path, warp) =
                (self.path(pc, registers.mask), &mut self.warps[registers.warp as usize % WARPS]);
            run(&mut Running::new(self.executor, self.block, warp, path, registers))?;
        }
        Ok(())
    }

    /// Returns whether the group is the whole block, and so goes straight on. If not, its lanes are left waiting.
    #[inline(always)]
    fn pass(&mut self, barrier: &Barrier, pc: u32) -> Step<bool> {
        if self.masks.iter().map(|mask| mask.count_ones()).sum::<u32>() == self.block.live_threads {
            self.block.barriers_passed += 1;
            return self.executor.announce(self.block, BlockEvent::BarrierPassed).map(|()| true);
        }
        self.one_by_one(
            0,
            pc,
            #[inline(always)]
            |running| {
                running.arrive(barrier)?;
                running.warp.park(std::mem::take(&mut running.path));
                Ok(())
            },
        )?;
        Ok(false)
    }

    #[inline(always)]
    fn exit(&mut self) -> Step {
        for (warp, mask) in self.warps.iter_mut().zip(self.masks) {
            warp.live &= !mask;
            self.block.live_threads -= mask.count_ones();
        }
        self.executor.settle_barriers(self.block)
    }
}

/// Why a group has stopped running.
enum Outcome {
    /// Its lanes have exited, or wait at a barrier.
    Done,
    /// It has reached or passed another group.
    Meets(u32),
    NeedsInterpreter(u32),
}
