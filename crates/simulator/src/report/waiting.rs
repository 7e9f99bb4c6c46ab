//! Words barriers that part of a block skips, masks that are wrong, and deadlocks: who waits where.

use super::{counted, index_text};
use crate::code::{Exchange, LineId, Op};
use crate::execute::{Block, Executor, Grid, Line, Path, Running, Step, Stop, Wait, stop};
use crate::lanes::{LaneMask, first_lane};
use warpbook_model::{ErrorCode, Finding, FindingKind, ThreadId};

fn exchange_name(exchange: Exchange) -> &'static str {
    match exchange {
        Exchange::Sync => "`__syncwarp`",
        Exchange::Converge => "a matrix operation",
        Exchange::ShuffleUp | Exchange::ShuffleDown | Exchange::ShuffleXor | Exchange::ShuffleIndex => {
            "a shuffle"
        }
        Exchange::All | Exchange::Any | Exchange::Uniform | Exchange::Ballot | Exchange::Elect => "a vote",
        Exchange::MatchAny | Exchange::MatchAll => "a match",
        Exchange::Reduce(..) => "a warp reduction",
    }
}

/// Threads that wait at one place.
struct Queue {
    line: Line,
    place: String,
    threads: u64,
    first: ThreadId,
}

impl Queue {
    fn label(&self) -> String {
        format!("{} wait{} here", counted(self.threads, "thread"), if self.threads == 1 { "s" } else { "" })
    }
}

/// In the order of the program.
fn queues(grid: &Grid, blocks: &[Block]) -> Vec<Queue> {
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
        let place = match (path.wait, &function.ops[path.frame.pc as usize]) {
            (Wait::Barrier { id: 0, .. }, _) => "at a barrier".into(),
            (Wait::Barrier { id, .. }, _) => format!("at barrier {id}"),
            (Wait::Lanes, Op::Collective(op)) => format!("at {} for other lanes", exchange_name(op.exchange)),
            _ => "in a loop for memory to change".into(),
        };
        Queue {
            line,
            place,
            threads: group.iter().map(|(path, _)| u64::from(path.mask.count_ones())).sum(),
            first,
        }
    };
    paths.chunk_by(|(a, _), (b, _)| a.order(b).is_eq()).map(queue).collect()
}

fn deadlock(grid: &Grid, kind: FindingKind, queues: &[Queue], cause: &str) -> Finding {
    let part = |queue: &Queue| {
        format!(
            "{} wait{} {}",
            counted(queue.threads, "thread"),
            if queue.threads == 1 { "s" } else { "" },
            queue.place
        )
    };
    let parts: Vec<_> = queues.iter().take(4).map(part).collect();
    let message =
        format!("No thread can go on: {}. The first is {}.", parts.join(", and "), grid.who(queues[0].first));
    let locations =
        queues.iter().take(4).filter_map(|queue| grid.location(queue.line, queue.label())).collect();
    Finding { locations, ..grid.finding(kind, &message, Some(cause.into()), queues[0].first) }
}

/// `instead` says what `other`, one of the block's `threads`, does.
fn skipped_barrier(grid: &Grid, waiting: &Queue, threads: u64, other: ThreadId, instead: &str) -> Finding {
    let name = if grid.shape.grid.volume() == 1 {
        "the block".into()
    } else {
        format!("block {}", index_text(waiting.first.block, grid.shape.grid))
    };
    let message = format!(
        "Only {} of the {threads} threads of {name} reach this barrier. Others, such as {}, skip it and {instead}.",
        waiting.threads,
        grid.who(other)
    );
    let cause = "Every thread of a block must reach the same `__syncthreads()`. Move it out of the `if`, or out of a \
                 loop that some threads go round more often than others.";
    let locations = grid.location(waiting.line, waiting.label()).into_iter().collect();
    Finding { locations, ..grid.finding(FindingKind::Barrier, &message, Some(cause.into()), waiting.first) }
}

/// Reports a block none of whose threads can run.
#[cold]
pub fn stalled_block<T>(executor: &mut Executor, block: &Block) -> Step<T> {
    let grid = executor.grid;
    let queues = queues(grid, std::slice::from_ref(block));
    let finding = match &queues[..] {
        [] => return stop(Stop::Ended),
        [skipped, ..] if let Some((tail, thread)) = block.state.barriers.skipped_to => {
            let busy = grid.function.ops.iter().zip(&grid.function.sources).skip(tail as usize);
            let mut lines = busy
                .filter(|(op, _)| !matches!(op, Op::Jump(_) | Op::Nothing))
                .map(|(_, source)| source.line);
            let line = lines.find(|&id| id != LineId::NONE).map(|id| Line { module: grid.module.index, id });
            let to = line
                .and_then(|line| grid.source_line(line))
                .map_or(String::new(), |at| format!(" to line {}", at.line));
            let other = grid.thread(block.state.index, thread);
            skipped_barrier(grid, skipped, grid.shape.block.volume(), other, &format!("go on{to}"))
        }
        [skipped, other, ..] if block.state.barriers.is_split() => {
            let at = grid
                .source_line(other.line)
                .filter(|_| other.line != skipped.line)
                .map_or(String::new(), |at| format!(", on line {}", at.line));
            let instead = format!("wait at a different one{at}");
            skipped_barrier(grid, skipped, block.state.live_threads.into(), other.first, &instead)
        }
        _ if block.paths().any(|(_, path)| path.wait == Wait::Lanes) => {
            let cause = "A mask names lanes that never make the same call. Every lane in the mask must reach it with that \
                         mask: move the call out of the branch, or get the mask from `__ballot_sync` before the branch.";
            let (mut lanes, others): (Vec<_>, Vec<_>) =
                queues.into_iter().partition(|queue| queue.place.ends_with("lanes"));
            lanes.extend(others);
            deadlock(grid, FindingKind::Deadlock, &lanes, cause)
        }
        _ => deadlock(
            grid,
            FindingKind::Deadlock,
            &queues,
            "A barrier waits for more threads than ever reach it.",
        ),
    };
    executor.end_with(finding, ErrorCode::LAUNCH_FAILURE)
}

/// Reports blocks that will spin for ever. `has_more` is true if others could not start for want of room.
#[cold]
pub fn spinning_grid(executor: &mut Executor, blocks: &[Block], has_more: bool) -> Step {
    let session = &executor.session;
    if session.skipped_blocks {
        return stop(Stop::Unknowable("it waits for a block that was not rehearsed".into()));
    }
    if !session.children.is_empty() {
        return stop(Stop::Unsupported("a kernel that waits for a child kernel".into()));
    }
    let (mut queues, others): (Vec<_>, Vec<_>) =
        queues(executor.grid, blocks).into_iter().partition(|queue| queue.place.starts_with("in a loop"));
    let cause = match () {
        () if has_more => {
            "They wait for blocks that cannot start until one of these has ended, since a GPU holds only so many at once. \
             Split the work into two launches."
        }
        () if others.is_empty() => {
            "No thread is left that could change it. Look for a lock that is not released, or a flag that is never set."
        }
        () => "The threads that could end the loop are themselves waiting for those that are in it.",
    };
    queues.extend(others);
    let finding = deadlock(executor.grid, FindingKind::Deadlock, &queues, cause);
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
        let lane = first_lane(absent);
        let label = format!(
            "{} takes part in {} with the mask {mask:#010x}",
            self.who(lane),
            exchange_name(exchange)
        );
        let message = format!("{label}, which leaves out its own lane, {lane}.");
        let cause =
            "The mask must name exactly the lanes that make the call. For a whole warp that is `0xffffffff`.";
        let finding = self.finding(FindingKind::Barrier, absent, &message, Some(cause.into()), label);
        self.fault(finding, ErrorCode::ILLEGAL_INSTRUCTION)
    }

    #[cold]
    pub fn report_partial_warp(&mut self) -> Step {
        let label = format!("{} of the warp take part", counted(self.path.mask.count_ones().into(), "lane"));
        let message = format!("A matrix operation needs all 32 lanes of a warp, but only {label}.");
        let cause = "Make the block's size a multiple of 32, and keep the operation out of branches that split a warp.";
        let finding = self.finding(FindingKind::Barrier, self.path.mask, &message, Some(cause.into()), label);
        self.fault(finding, ErrorCode::ILLEGAL_INSTRUCTION)
    }
}
