//! Makes findings of masks that are wrong, and of deadlocks: who waits where.

use crate::code::{Exchange, LineId, Op};
use crate::execute::{Block, Executor, Grid, Line, Path, Running, Step, Stop, Wait, fail, stop};
use crate::lanes::{LaneMask, first_lane};
use warpbook_model::finding::{DeadlockCause, WaitingFor, WaitingThreads, WarpOperation};
use warpbook_model::{Bug, ErrorCode, Finding, Label, SimulatorError, ThreadId, Unknowable};

/// A deadlock's finding names at most this many places.
const MOST_PLACES: usize = 4;

fn operation(exchange: Exchange) -> WarpOperation {
    use Exchange::*;
    match exchange {
        Sync => WarpOperation::Sync,
        Converge => WarpOperation::Matrix,
        ShuffleUp | ShuffleDown | ShuffleXor | ShuffleIndex => WarpOperation::Shuffle,
        All | Any | Uniform | Ballot | Elect => WarpOperation::Vote,
        MatchAny | MatchAll => WarpOperation::Match,
        Reduce(..) => WarpOperation::Reduction,
    }
}

/// Threads that wait at one place.
pub struct Queue {
    pub line: Line,
    is_in_header: bool,
    waiting_for: WaitingFor,
    pub threads: u64,
    pub first: ThreadId,
}

/// In the order of the program.
pub fn queues<'a>(grid: &Grid, blocks: impl IntoIterator<Item = &'a Block>) -> Vec<Queue> {
    let mut paths: Vec<(&Path, ThreadId)> = Vec::new();
    for block in blocks {
        let first =
            |warp: u32, path: &Path| grid.thread(block.state.index, 32 * warp + first_lane(path.mask) as u32);
        paths.extend(block.paths().map(|(warp, path)| (path, first(warp.index, path))));
    }
    paths.sort_by(|(a, _), (b, _)| a.order(b));
    let queue = |group: &[(&Path, ThreadId)]| {
        let (path, first) = group[0];
        let function =
            &grid.module_at(path.frame.module).program.code.functions[path.frame.function as usize];
        // A loop is blamed on the read that it keeps making.
        let rest = function.ops.iter().zip(&function.sources).skip(path.frame.pc as usize);
        let read = rest.clone().find(|(op, _)| matches!(op, Op::Load(_) | Op::Atomic(_) | Op::Call(_)));
        let source = read
            .filter(|_| path.wait == Wait::Turn)
            .map_or(function.sources[path.frame.pc as usize], |(_, source)| *source);
        let line = if source.line == LineId::NONE {
            path.frame.line
        } else {
            Line { module: path.frame.module, id: source.line }
        };
        let waiting_for = match (path.wait, &function.ops[path.frame.pc as usize]) {
            (Wait::Barrier { id, .. }, _) => WaitingFor::Barrier(id),
            (Wait::Lanes, Op::Collective(op)) => WaitingFor::Lanes(operation(op.exchange)),
            _ => WaitingFor::MemoryToChange,
        };
        Queue {
            line: grid.line_to_show(line, path),
            is_in_header: source.is_in_header,
            waiting_for,
            threads: group.iter().map(|(path, _)| u64::from(path.mask.count_ones())).sum(),
            first,
        }
    };
    paths.chunk_by(|(a, _), (b, _)| a.order(b).is_eq()).map(queue).collect()
}

fn deadlock(grid: &Grid, queues: &[Queue], cause: DeadlockCause) -> Finding {
    let named = || queues.iter().take(MOST_PLACES);
    let groups =
        named().map(|&Queue { threads, waiting_for, .. }| WaitingThreads { threads, waiting_for }).collect();
    let lines = named().map(|queue| (queue.line, Label::Waiting(queue.threads)));
    grid.finding(Bug::Deadlock { groups, cause }, queues[0].first, lines)
}

/// Reports a block none of whose threads can run.
#[cold]
pub fn stalled_block<T>(executor: &Executor, block: &Block) -> Step<T> {
    let grid = executor.grid;
    let mut queues = queues(grid, [block]);
    let finding = match &queues[..] {
        [] => return stop(Stop::Ended),
        _ if block.paths().any(|(_, path)| path.wait == Wait::Lanes) => {
            queues.sort_by_key(|queue| !matches!(queue.waiting_for, WaitingFor::Lanes(_)));
            deadlock(grid, &queues, DeadlockCause::MaskNamesAbsentLanes)
        }
        _ => deadlock(grid, &queues, DeadlockCause::BarrierCountTooLarge),
    };
    executor.end_with(finding, ErrorCode::LAUNCH_FAILURE)
}

/// Reports blocks that will spin for ever. `has_more` is true if others could not start for want of room.
#[cold]
pub fn spinning_grid(executor: &Executor, blocks: &[Box<Block>], has_more: bool) -> Step {
    let launch = &executor.launch;
    if launch.skipped_blocks {
        return fail(SimulatorError::Unknowable(Unknowable::WaitsForSkippedBlock));
    }
    if !launch.children.is_empty() {
        return fail(SimulatorError::Unsupported("a kernel that waits for a child kernel".into()));
    }
    let is_spinning = |queue: &Queue| queue.waiting_for == WaitingFor::MemoryToChange;
    let mut queues = queues(executor.grid, blocks.iter().map(|block| &**block));
    queues.sort_by_key(|queue| !is_spinning(queue));
    let cause = match () {
        () if has_more => DeadlockCause::BlocksNotResident,
        () if executor.grid.workspace != 0 && queues.first().is_some_and(|it| it.is_in_header) => {
            DeadlockCause::GridSyncSkipped
        }
        () if queues.iter().all(is_spinning) => DeadlockCause::NoThreadLeft,
        () => DeadlockCause::CircularWait,
    };
    let finding = deadlock(executor.grid, &queues, cause);
    executor.end_with(finding, ErrorCode::LAUNCH_FAILURE)
}

impl Running<'_, '_, '_, '_> {
    #[cold]
    pub fn report_lane_outside_mask<T>(
        &mut self,
        exchange: Exchange,
        absent: LaneMask,
        mask: u32,
    ) -> Step<T> {
        let bug =
            Bug::LaneOutsideMask { operation: operation(exchange), mask, lane: first_lane(absent) as u32 };
        self.fault(self.finding(bug, absent), ErrorCode::ILLEGAL_INSTRUCTION)
    }

    #[cold]
    pub fn report_partial_warp(&mut self) -> Step {
        let bug = Bug::PartialWarp { lanes: self.path.mask.count_ones() };
        self.fault(self.finding(bug, self.path.mask), ErrorCode::ILLEGAL_INSTRUCTION)
    }
}
