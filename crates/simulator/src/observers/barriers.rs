//! Finds a `__syncthreads()` that some threads of a block skip.
//!
//! Exiting before a barrier is correct, and is never reported. A thread has skipped one if it waits at a different
//! barrier, or if a `-G` build shows that it went round the barrier and carried on. The barrier is then held shut, so
//! that the finding can count all the threads that come to it. One that went round it straight to the kernel's closing
//! brace does no harm on a GPU, and gets a note.

use super::{Observer, of_block};
use crate::code::{Barrier, Function, LineId, Op};
use crate::decode::tail_after;
use crate::diagnose::queues;
use crate::execute::{Block, BlockEvent, BlockState, Executor, Line, Running, Step, WarpEvent};
use crate::lanes::first_lane;
use rustc_hash::FxHashMap;
use warpbook_model::finding::AfterSkipping;
use warpbook_model::{Bug, ErrorCode, FindingKind, Label};

/// The threads that are at one of a block's 16 barriers.
#[derive(Clone, Copy, Default)]
struct Arrivals {
    /// Where the latest of them is in the source.
    position: u32,
    /// For the learner's own barrier in a `-G` build, the op of the kernel that is, or calls, it.
    place: Option<u32>,
    /// The line of that barrier, and the first thread to reach it.
    first: (Line, u32),
}

#[derive(Default)]
struct BlockArrivals {
    barriers: [Arrivals; 16],
    /// A bit for each barrier whose threads are at different places in the source, or that has been skipped.
    held: u32,
    /// The latest op of the kernel at which a thread has exited, and the first thread to do so there.
    furthest_exit: (u32, u32),
    /// The op that a thread has gone on to past a barrier, and that thread.
    skipped_to: Option<(u32, u32)>,
    /// The first thread to reach the kernel's closing brace.
    finisher: Option<u32>,
}

#[derive(Default)]
pub struct SkippedBarriers {
    blocks: Vec<BlockArrivals>,
    /// What [`tail_after`] has said of each barrier.
    tails: FxHashMap<u32, Option<u32>>,
}

impl Observer for SkippedBarriers {
    const IS_CHECK: bool = true;

    #[inline(always)]
    fn warp_event(&mut self, at: &Running, event: WarpEvent) -> Step {
        match event {
            WarpEvent::Arrived { barrier, id, threads } => self.arrived(at, barrier, id, threads),
            WarpEvent::Exiting => {
                let BlockArrivals { furthest_exit: furthest, finisher, .. } = &mut self.blocks[at.block.slot];
                if at.function.keeps_its_shape && is_closing_brace(at.function, at.path.frame.pc as usize) {
                    finisher.get_or_insert(at.rank(first_lane(at.path.mask)));
                }
                if at.path.frame.pc > furthest.0 {
                    *furthest = (at.path.frame.pc, at.rank(first_lane(at.path.mask)));
                }
            }
            _ => {}
        }
        Ok(())
    }

    #[inline(always)]
    fn block_event(&mut self, executor: &Executor, block: &BlockState, event: BlockEvent) -> Step {
        match event {
            BlockEvent::Started(_) => *of_block(&mut self.blocks, block) = BlockArrivals::default(),
            BlockEvent::Stalled(block) => return self.report(executor, block),
            _ => {}
        }
        Ok(())
    }

    fn holds_barrier(&mut self, executor: &Executor, block: &BlockState, id: usize) -> bool {
        let state = &mut self.blocks[block.slot];
        let (exit, thread) = state.furthest_exit;
        if state.held >> id & 1 == 0
            && let Some(place) = state.barriers[id].place.filter(|&place| place < exit)
            && let Some(tail) =
                *self.tails.entry(place).or_insert_with(|| tail_after(executor.grid.function, place))
            && tail <= exit
        {
            (state.held, state.skipped_to) = (state.held | 1 << id, Some((tail, thread)));
        }
        let is_held = state.held >> id & 1 == 1;
        if let (false, Some(finisher), Some(_)) = (is_held, state.finisher, state.barriers[id].place) {
            note_branch(executor, block, id, state.barriers[id].first, finisher);
        }
        is_held
    }
}

/// A `return` on a kernel's last line has the brace's position too, but so has the op before it.
fn is_closing_brace(function: &Function, op: usize) -> bool {
    let is_at_end = |op: usize| function.sources[op].position == function.end;
    let is_last = !function.ops[op + 1..].iter().any(|op| matches!(op, Op::Return | Op::Exit));
    is_at_end(op) && (is_last || op == 0 || !is_at_end(op - 1))
}

#[cold]
fn note_branch(
    executor: &Executor,
    block: &BlockState,
    id: usize,
    (line, first): (Line, u32),
    finisher: u32,
) {
    let grid = executor.grid;
    executor.warn(FindingKind::Barrier, [line; 2], 1, || {
        let (waiting, threads) = (block.barriers.arrived(id).into(), grid.shape.block.volume());
        let bug = Bug::BarrierInBranch { waiting, threads, other: grid.thread(block.index, finisher) };
        grid.finding(bug, grid.thread(block.index, first), [(line, Label::Bug)])
    });
}

impl SkippedBarriers {
    #[inline(always)]
    fn arrived(&mut self, at: &Running, barrier: &Barrier, id: usize, threads: u32) {
        let state = &mut self.blocks[at.block.slot];
        let arrivals = &mut state.barriers[id];
        arrivals.place = None;
        if barrier.is_aligned && threads == 0 {
            let is_first = at.block.barriers.arrived(id) == at.path.mask.count_ones();
            state.held |= u32::from(!is_first && arrivals.position != at.position()) << id;
            arrivals.position = at.position();
            if at.executor.grid.function.keeps_its_shape && at.line().id != LineId::NONE {
                arrivals.place = Some(at.path.callers.first().unwrap_or(&at.path.frame).pc);
                if is_first {
                    arrivals.first = (at.line(), at.rank(first_lane(at.path.mask)));
                }
            }
        }
    }

    #[cold]
    fn report(&self, executor: &Executor, block: &Block) -> Step {
        let (grid, state) = (executor.grid, &self.blocks[block.state.slot]);
        let number = |line| grid.source_line(line).map(|at| at.line);
        let queues = queues(grid, [block]);
        let (threads, other, instead) = match &queues[..] {
            [_, ..] if let Some((tail, thread)) = state.skipped_to => {
                let rest = grid.function.ops.iter().zip(&grid.function.sources).skip(tail as usize);
                let mut busy = rest.filter(|(op, _)| !matches!(op, Op::Jump(_) | Op::Nothing));
                let source = busy.find(|(_, source)| source.line != LineId::NONE);
                let line = source
                    .and_then(|(_, source)| number(Line { module: grid.module.index, id: source.line }));
                (
                    grid.shape.block.volume(),
                    grid.thread(block.state.index, thread),
                    AfterSkipping::GoesOn { line },
                )
            }
            [skipped, other, ..] if state.held != 0 => {
                let line = number(other.line).filter(|_| other.line != skipped.line);
                (block.state.live_threads.into(), other.first, AfterSkipping::WaitsAtAnother { line })
            }
            _ => return Ok(()),
        };
        let bug = Bug::SkippedBarrier { waiting: queues[0].threads, threads, other, instead };
        executor.end_with(
            grid.finding(bug, queues[0].first, [(queues[0].line, Label::Bug)]),
            ErrorCode::LAUNCH_FAILURE,
        )
    }
}
