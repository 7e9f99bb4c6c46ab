//! Runs several warps of a block together, an op at a time, so that each op is looked at once for all of them.
//!
//! It is used only under the [screen](crate::speculate), which has the launch run again if the order of the warps
//! between two barriers could matter. Within a warp, lanes part and meet just as in the [interpreter](super::interpreter).
//! At an op whose result may depend on the order, such as an atomic, and at any rare one, the warps are left to the
//! interpreter until their next barrier.

use super::addresses::Addresses;
use super::interpreter::{REPEATS, STRETCH, TIME_SLICE};
use super::regular::Request;
use super::{
    Action, BlockEvent, BlockState, Executor, Frame, Line, Path, Running, Step, Wait, Warp, special,
};
use crate::code::{Access, Barrier, Op, Order, REMEMBERED_ADDRESSES, SCRATCH_ROWS};
use crate::lanes::{LaneMask, Registers, lanes};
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
            let mut lockstep = Lockstep::new(self, block, warps);
            lockstep.begin();
            lockstep.run()?;
            lockstep.finish()?;
        }
        Ok(is_ready)
    }
}

impl<'r, 'g, 's, 'm> Lockstep<'r, 'g, 's, 'm> {
    #[inline(always)]
    fn new(executor: &'r mut Executor<'g, 's, 'm>, block: &'r mut BlockState, warps: &'r mut [Warp]) -> Self {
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
    }

    /// Gives the warps their paths back.
    #[inline(always)]
    fn finish(&mut self) -> Step {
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
        loop {
            let (warps, mut next) = (&mut self.running[..self.count], pc + 1);
            self.executed += warps.len() as u64;
            match &ops[pc as usize] {
                Op::Compute(op) => op.lane_loop.run(warps, op, self.are_whole),
                Op::Special(to, which) => special::read(grid, self.block, warps, (*to, *which), 0),
                Op::Load(access) if access.order == Order::Weak => {
                    if self.load(access, pc)? {
                        return Ok(Outcome::NeedsInterpreter(next));
                    }
                }
                Op::Store(access) if access.order == Order::Weak => self.store(access, pc)?,
                op @ Op::LocalAddress { .. } => self.one_by_one(0, pc, |it| it.run_rare(op).map(drop))?,
                &Op::Jump(target) => {
                    if target <= pc && !self.count_trip(self.masks)? {
                        return Ok(Outcome::NeedsInterpreter(pc));
                    }
                    next = target;
                }
                &Op::Branch { predicate, when, target, .. } => {
                    let mut taken = NONE;
                    for registers in warps {
                        let truths = registers.get(predicate.reg).signs();
                        taken[registers.warp as usize % WARPS] =
                            registers.mask & if when { truths } else { !truths };
                    }
                    if target <= pc && !self.count_trip(taken)? {
                        return Ok(Outcome::NeedsInterpreter(pc));
                    }
                    if taken == self.masks {
                        next = target;
                    } else if taken != NONE {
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

    /// Does the access for the warps whose addresses are regular, and returns those.
    #[inline(always)]
    fn transfer(&mut self, access: &Access, action: Action, pc: u32) -> Step<u32> {
        if !access.is_plain() {
            return Ok(0);
        }
        let (grid, warps) = (self.executor.grid, &mut self.running[..self.count]);
        let addresses = &mut self.addresses[usize::from(access.memo.slot)];
        if !access.memo.is_known {
            addresses.find(warps, access);
        }
        let line = || Line { module: grid.module.index, id: grid.function.sources[pc as usize].line };
        let request = Request { block: self.block, access, warps, addresses, line };
        match action {
            Action::Read => self.executor.load_regular(request),
            _ => self.executor.store_regular(request),
        }
    }

    /// Returns whether a warp has loaded something uninitialised, which only the interpreter follows.
    #[inline(always)]
    fn load(&mut self, access: &Access, pc: u32) -> Step<bool> {
        self.has_read = std::array::from_fn(|index| self.has_read[index] | self.masks[index]);
        let done = self.executor.vectors.run(
            #[inline(always)]
            || self.transfer(access, Action::Read, pc),
        )?;
        if done.count_ones() as usize == self.count {
            return Ok(false);
        }
        self.one_by_one(done, pc, |running| running.load_any(access))?;
        Ok(self.warps.iter().any(Warp::is_watched))
    }

    #[inline(always)]
    fn store(&mut self, access: &Access, pc: u32) -> Step {
        let done = self.executor.vectors.run(
            #[inline(always)]
            || self.transfer(access, Action::Write, pc),
        )?;
        self.one_by_one(done, pc, |running| running.store_any(access))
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
