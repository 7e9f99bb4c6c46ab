//! The loop that runs a warp's ops.
//!
//! The earliest path always runs, until it reaches or passes another, which is how lanes that parted at a branch
//! come together again. A path that spins gives way to the others, so a lock within a warp is released.

use super::lockstep::{SCRATCH_STRIDE, WARPS};
use super::{BlockState, Executor, Frame, Line, Path, Step, Stop, Wait, Warp, WarpEvent, fail, special};
use crate::code::{Compute, Function, Op, Special};
use crate::lanes::{LaneMask, Registers, Row, Value, first_lane, lanes};
use crate::loaded::LoadedProgram;
use crate::memory::GARBAGE;
use crate::memory::address::LocalAddress;
use std::slice::from_mut;
use warpbook_model::{SimulatorError, ThreadId};

/// Reads of an unchanged value after which a loop is taken to be a wait.
pub(super) const REPEATS: u32 = 3;
/// Trips round loops after which a path that reads memory gives way in any case.
pub(super) const TIME_SLICE: u32 = 1 << 12;
/// Instructions after which the loop reports to the executor.
pub(super) const STRETCH: u64 = 1 << 12;

pub struct Running<'r, 'g, 's, 'm> {
    pub executor: &'r mut Executor<'g, 's, 'm>,
    pub block: &'r mut BlockState,
    pub warp: &'r mut Warp,
    pub path: Path,
    pub registers: Registers,
    pub module: &'g LoadedProgram,
    pub function: &'g Function,
    /// Instructions that the executor has not been told of.
    executed: u64,
}

impl<'g, 's, 'm> Executor<'g, 's, 'm> {
    /// Makes ready the paths that have given way, and those whose barrier has opened.
    #[inline(always)]
    pub fn end_waits(&mut self, block: &mut BlockState, warp: &mut Warp) -> Step {
        for index in 0..warp.paths.len() {
            match warp.paths[index].wait {
                Wait::Turn => warp.paths[index].wait = Wait::Nothing,
                Wait::Barrier { id, passes } if block.barriers.passes(id) != passes => {
                    self.leave_barrier(block, warp, index, id)?
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Runs until all the warp's lanes wait or have exited. Returns whether any could run.
    #[inline(always)]
    pub fn run_warp(&mut self, block: &mut BlockState, warp: &mut Warp) -> Step<bool> {
        let mut has_run = false;
        loop {
            let (path, executed) = if self.paused.is_some()
                && let Some(paused) = self.paused.take()
            {
                self.is_resuming = true;
                *paused
            } else {
                if warp.paths.iter().any(|path| path.wait == Wait::Lanes) {
                    self.gather_lanes(block, warp)?;
                }
                let Some(path) = warp.take_earliest() else { return Ok(has_run) };
                (path, 0)
            };
            has_run = true;
            let mut running = self.resume(block, warp, path);
            running.executed = executed;
            let result = running.run();
            let executed = running.executed;
            match result {
                Err(stop) if matches!(*stop, Stop::Fault) => running.exit()?,
                Err(stop) if matches!(*stop, Stop::Paused) => {
                    running.executor.paused = Some(Box::new((running.path, executed)));
                    return Err(stop);
                }
                Err(stop) => {
                    self.launch.charge(executed);
                    return Err(stop);
                }
                Ok(()) if running.path.mask != 0 => running.warp.park(running.path),
                Ok(()) => {}
            }
            block.clock += executed;
            self.spend(executed)?;
        }
    }

    #[inline(always)]
    pub fn resume<'r>(
        &'r mut self,
        block: &'r mut BlockState,
        warp: &'r mut Warp,
        path: Path,
    ) -> Running<'r, 'g, 's, 'm> {
        // SAFETY: while the path runs, the warp's registers are reached only through this value, except by a call
        // or a return, which end its run.
        let registers = unsafe { self.registers_of(warp, path.frame, path.mask) };
        Running::new(self, block, warp, path, registers)
    }

    /// # Safety
    /// While the result is in use, nothing else may reach the warp's registers or its scratch rows.
    #[inline(always)]
    pub(super) unsafe fn registers_of(&mut self, warp: &mut Warp, frame: Frame, mask: LaneMask) -> Registers {
        let module = self.grid.module_at(frame.module);
        let function = &module.program.code.functions[frame.function as usize];
        let index = self.commons.iter().position(|(index, _)| *index == module.index).unwrap_or_else(|| {
            self.commons.push((module.index, self.grid.common_rows(module)));
            self.commons.len() - 1
        });
        let rows = &mut warp.registers[frame.first_row as usize..][..function.frame_rows as usize];
        let common = self.commons[index].1.as_mut_ptr();
        let scratch = match &mut self.lockstep_scratch {
            Some(scratch) => scratch.as_mut_ptr().wrapping_add(warp.index as usize % WARPS * SCRATCH_STRIDE),
            None => common,
        };
        // SAFETY: these are the function's frame and its module's common rows, and the caller has them to itself.
        let mut registers = unsafe { Registers::new(rows, scratch, common, warp.index) };
        registers.activate(mask, warp.live);
        registers
    }
}

impl<'r, 'g, 's, 'm> Running<'r, 'g, 's, 'm> {
    #[inline(always)]
    pub(super) fn new(
        executor: &'r mut Executor<'g, 's, 'm>,
        block: &'r mut BlockState,
        warp: &'r mut Warp,
        path: Path,
        registers: Registers,
    ) -> Self {
        let module = executor.grid.module_at(path.frame.module);
        let function = &module.program.code.functions[path.frame.function as usize];
        Self { executor, block, warp, path, registers, module, function, executed: 0 }
    }
}

impl<'g> Running<'_, 'g, '_, '_> {
    /// Runs the path until another should. It is left at the op that it waits at, or is to run next.
    #[inline(always)]
    fn run(&mut self) -> Step {
        let ops = &self.function.ops[..];
        let mut pc = self.path.frame.pc;
        let mut meeting =
            if self.warp.paths.is_empty() { u32::MAX } else { self.warp.next_meeting(&self.path) };
        let mut is_watched = self.warp.is_watched();
        loop {
            // Most ops are arithmetic, which needs none of what follows.
            let first = pc;
            if !is_watched {
                for op in &ops[pc as usize..ops.len().min(meeting as usize).max(pc as usize + 1) - 1] {
                    let Op::Compute(op) = op else { break };
                    self.compute(op);
                    pc += 1;
                }
            }
            self.executed += u64::from(pc - first);
            let op = &ops[pc as usize];
            self.path.frame.pc = pc;
            if is_watched {
                self.announce_op(op)?;
            }
            self.executed += 1;
            let mut next = pc + 1;
            match op {
                Op::Compute(op) => self.compute(op),
                Op::Load(access) => {
                    self.load(access)?;
                    is_watched = self.warp.is_watched();
                }
                Op::Store(access) => self.store(access)?,
                &Op::Special(to, which) => {
                    // A loop that watches the clock is no deadlock.
                    self.executor.changes += u64::from(which == Special::Clock);
                    let warps = from_mut(&mut self.registers);
                    special::read(self.executor.grid, self.block, warps, (to, which), self.executed);
                }
                Op::Jump(target) => next = *target,
                Op::Branch { predicate, when, target, .. } => {
                    let truths = self.registers.get(predicate.reg).signs();
                    let taken = self.path.mask & if *when { truths } else { !truths };
                    if taken == self.path.mask {
                        next = *target;
                    } else if taken != 0 {
                        let (earlier, later, leaving) = if *target < next {
                            (*target, next, self.path.mask & !taken)
                        } else {
                            (next, *target, taken)
                        };
                        self.split(leaving, later);
                        (next, meeting) = (earlier, meeting.min(later));
                    }
                }
                Op::Return if self.path.callers.is_empty() => {
                    self.announce(WarpEvent::Exiting)?;
                    return self.exit();
                }
                Op::Barrier(barrier) => return self.arrive(barrier),
                Op::Nothing => {}
                _ => {
                    if !self.run_rare(op)? {
                        return Ok(());
                    }
                    is_watched = self.warp.is_watched();
                }
            }
            if next >= meeting || next <= pc && self.should_give_way() {
                self.path.frame.pc = next;
                return Ok(());
            }
            pc = next;
        }
    }

    #[inline(always)]
    fn compute(&mut self, op: &Compute) {
        let is_whole = self.registers.is_whole();
        op.lane_loop.run(from_mut(&mut self.registers), op, is_whole);
    }

    /// Returns whether the path goes straight on to the next op.
    #[inline(never)]
    pub(super) fn run_rare(&mut self, op: &'g Op) -> Step<bool> {
        if !self.warp.is_watched() {
            self.announce(WarpEvent::Op(op))?;
        }
        match op {
            Op::Atomic(atomic) => self.atomic(atomic)?,
            Op::Collective(collective) => return self.collective(collective),
            Op::Call(call) => return self.call(call),
            Op::Return => return self.return_to_caller().map(|()| false),
            Op::Exit => return self.exit().map(|()| false),
            Op::Switch { index, targets } => return self.switch(*index, targets).map(|()| false),
            Op::Matrix(matrix) => self.multiply_matrices(matrix)?,
            Op::Sleep(time) => {
                self.block.clock += self.registers.lane(*time, first_lane(self.path.mask)).min(1_000_000)
            }
            Op::Undefined(to) => {
                to.regs()
                    .for_each(|reg| self.registers.set(reg, &Row::splat(u32::from_ne_bytes([GARBAGE; 4]))));
            }
            Op::LocalAddress { to, array, offset } => {
                let address = LocalAddress {
                    depth: self.path.callers.len() as u32,
                    array: *array,
                    offset: (*offset).into(),
                };
                self.registers.broadcast(*to, address.encode());
            }
            // A probe is no instruction, and takes nothing from a rehearsal's budget.
            Op::Probe(_) => self.executed -= 1,
            Op::Trap => return self.report_trap(),
            Op::Unsupported(feature) => return fail(SimulatorError::Unsupported(feature.to_string())),
            _ => {}
        }
        Ok(true)
    }

    /// Asked at the end of each trip round a loop.
    #[inline(always)]
    fn should_give_way(&mut self) -> bool {
        let polling = &mut self.warp.polling;
        polling.backward_jumps += 1;
        if polling.repeats < REPEATS && polling.backward_jumps < TIME_SLICE {
            return self.executed >= STRETCH;
        }
        self.block.has_spun |= polling.repeats >= REPEATS;
        // Without a look at memory, nothing that another lane does can end the loop.
        if polling.has_read {
            self.block.has_yielded = true;
            self.path.wait = Wait::Turn;
        }
        (polling.repeats, polling.backward_jumps, polling.has_read) = (0, 0, false);
        true
    }

    /// Sends some of the running lanes on from `pc` by themselves.
    #[inline(always)]
    pub fn split(&mut self, leaving: LaneMask, pc: u32) {
        let frame = Frame { pc, ..self.path.frame };
        self.warp.park(Path {
            mask: leaving,
            frame,
            callers: self.path.callers.clone(),
            wait: Wait::Nothing,
        });
        self.path.mask &= !leaving;
        self.registers.activate(self.path.mask, self.warp.live);
    }

    fn switch(&mut self, index: Value, targets: &[u32]) -> Step {
        let indices = *self.registers.get(index.reg);
        if lanes(self.path.mask).any(|lane| indices[lane] as usize >= targets.len()) {
            return self.report_trap();
        }
        while self.path.mask != 0 {
            let index = indices[first_lane(self.path.mask)];
            self.split(self.path.mask & Row::select(|lane| indices[lane] == index), targets[index as usize]);
        }
        Ok(())
    }

    #[inline(always)]
    fn exit(&mut self) -> Step {
        let mask = std::mem::take(&mut self.path.mask);
        self.warp.live &= !mask;
        self.block.live_threads -= mask.count_ones();
        self.executor.settle_barriers(self.block)
    }

    /// The learner's line that the current op is blamed on.
    #[inline]
    pub fn line(&self) -> Line {
        Line::of(self.function.sources[self.path.frame.pc as usize], self.module.index, self.path.frame.line)
    }

    /// Stands for the current op's place in the source, with all the calls that led to it.
    #[inline]
    pub fn position(&self) -> u32 {
        self.path.frame.chain.rotate_left(7).wrapping_mul(0x9E37_79B1)
            ^ self.function.sources[self.path.frame.pc as usize].position
    }

    /// A lane's number in its block.
    #[inline]
    pub fn rank(&self, lane: usize) -> u32 {
        32 * self.warp.index + lane as u32
    }

    pub fn thread(&self, lane: usize) -> ThreadId {
        self.executor.grid.thread(self.block.index, self.rank(lane))
    }
}
