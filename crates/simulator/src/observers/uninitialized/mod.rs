//! Finds uses of values that nothing has written.
//!
//! Memory has a mark for each byte that has been written, and a value from the others is followed bit by bit through
//! registers. It is reported only once it matters: when it decides a branch or an address, is printed, goes into an
//! atomic, or is stored in global memory as a result. The finding blames the read that first met it.

mod memory;
mod registers;

use super::{Observer, of_block};
use crate::code::Op;
use crate::diagnose::Subject;
use crate::execute::{Action, BlockEvent, BlockState, Executor, Line, Running, Step, WarpEvent};
use crate::lanes::{LaneMask, first_lane};
use memory::Marks;
use registers::{Mark, Taint};
use rustc_hash::FxHashMap;
use warpbook_model::finding::{GarbageSource, GarbageUse};
use warpbook_model::{Bug, FindingKind, Label};

/// Beyond this many, a line's first origin stands for its later ones.
const MAX_ORIGINS: usize = 1 << 17;

/// Where an uninitialised value was first met.
#[derive(Clone, Copy)]
struct Origin {
    line: Line,
    block: u64,
    thread: u32,
    subject: Subject,
}

#[derive(Default)]
struct WarpMarks {
    local_memory: Marks,
    /// Present once the warp has loaded something uninitialised.
    taint: Option<Box<Taint>>,
}

#[derive(Default)]
struct BlockMarks {
    shared_memory: Marks,
    warps: Vec<WarpMarks>,
}

#[derive(Default)]
pub struct Uninitialized {
    blocks: Vec<BlockMarks>,
    origins: Vec<Origin>,
    first_origins: FxHashMap<Line, u32>,
    /// The origins of the uninitialised values that have been stored.
    stored: FxHashMap<memory::Word, u32>,
}

impl Observer for Uninitialized {
    const IS_CHECK: bool = true;

    #[inline(always)]
    fn warp_event(&mut self, at: &Running, event: WarpEvent) -> Step {
        match event {
            WarpEvent::Op(Op::Undefined(to)) => self.taint_unset_variable(at, *to),
            WarpEvent::Op(op) if self.taint(at).is_some() => self.follow(at, op),
            WarpEvent::Access(access) => match access.action {
                Action::Read => self.loading(at, access),
                Action::Write => self.stored(at, access),
                Action::Atomic => self.updated(at, access),
            },
            WarpEvent::Printing(access) => self.printing(at, access),
            WarpEvent::Overwritten(value) => self.clear(at, value),
            WarpEvent::Shuffled { to, sources, stray } => self.shuffled(at, to, sources, stray),
            WarpEvent::Calling { arguments, callee, frame } => {
                self.pass(at, arguments, &callee.parameters, frame);
                return self.warp(at).local_memory.clear_frame(
                    frame.first_local,
                    callee.local_bytes,
                    at.path.mask,
                );
            }
            WarpEvent::Returning { to, caller } => self.pass(at, &at.function.results, to, caller),
            _ => {}
        }
        Ok(())
    }

    #[inline(always)]
    fn block_event(&mut self, executor: &Executor, block: &BlockState, event: BlockEvent) -> Step {
        let BlockEvent::Started(started) = event else { return Ok(()) };
        let (grid, marks) = (executor.grid, of_block(&mut self.blocks, block));
        marks.shared_memory.fill(0..block.shared.len(), false)?;
        grid.reserved_shared().try_for_each(|bytes| marks.shared_memory.fill(bytes, true))?;
        marks.warps.resize_with(started.warps.len(), WarpMarks::default);
        marks.warps.iter_mut().try_for_each(|warp| {
            warp.taint = None;
            warp.local_memory.clear_frame(0, grid.function.local_bytes, LaneMask::MAX)
        })
    }
}

impl Uninitialized {
    #[inline(always)]
    fn warp(&mut self, at: &Running) -> &mut WarpMarks {
        &mut self.blocks[at.block.slot].warps[at.warp.index as usize]
    }

    #[inline(always)]
    fn taint(&self, at: &Running) -> Option<&Taint> {
        // A warp with a taint is always watched, and that is quicker to ask.
        if !at.warp.is_watched() {
            return None;
        }
        self.blocks[at.block.slot].warps[at.warp.index as usize].taint.as_deref()
    }

    fn new_origin(&mut self, at: &Running, lane: usize, subject: Subject) -> u32 {
        let next = self.origins.len() as u32;
        let first = *self.first_origins.entry(at.line()).or_insert(next);
        if first != next && self.origins.len() >= MAX_ORIGINS {
            return first;
        }
        self.origins.push(Origin { line: at.line(), block: at.block.index, thread: at.rank(lane), subject });
        next
    }

    fn origin(&self, index: u32) -> Option<Origin> {
        self.origins.get((index & !Mark::COMPUTED) as usize).copied()
    }

    /// Reports the lanes of `mask`, if there are any.
    fn report(&self, at: &Running, mark: &Mark, mask: LaneMask, used: GarbageUse) {
        let origin = self.origin(mark.origins[first_lane(mask)]);
        let Some(origin) = origin.filter(|origin| mask != 0 && !at.is_library_code([origin.line, at.line()]))
        else {
            return;
        };
        at.warn(FindingKind::Uninitialized, [origin.line; 2], mask.count_ones(), || {
            let source = match (origin.subject, at.executor.element(origin.subject, 4)) {
                (Subject::AbsentLane(lane), _) => GarbageSource::AbsentLane(lane),
                (Subject::Variable, _) => GarbageSource::Variable,
                (_, Some(mut element)) => {
                    element.bytes = element.array_type.element().size().clamp(1, 4);
                    GarbageSource::Memory(element)
                }
                _ => GarbageSource::UnknownMemory,
            };
            let grid = at.executor.grid;
            let later =
                (!grid.is_same_line(at.line(), origin.line)).then_some((at.line(), Label::GarbageUsed));
            let lines = [(origin.line, Label::Bug)].into_iter().chain(later);
            grid.finding(Bug::Uninitialized { source, used }, grid.thread(origin.block, origin.thread), lines)
        });
    }
}
