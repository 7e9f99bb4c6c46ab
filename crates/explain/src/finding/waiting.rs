//! Words barriers that part of a block skips, masks that are wrong, and deadlocks: who waits where.

use super::BugText;
use super::names::{block_name, thread_name};
use warpbook_model::finding::{AfterSkipping, DeadlockCause, WaitingFor, WaitingThreads, WarpOperation};
use warpbook_model::wording::counted;
use warpbook_model::{Shape, ThreadId};

const ALL_MUST_REACH: &str = "Every thread of a block must reach the same `__syncthreads()`. Move it out of the \
     `if`, or out of a loop that some threads go round more often than others.";

fn operation_name(operation: WarpOperation) -> &'static str {
    match operation {
        WarpOperation::Sync => "`__syncwarp`",
        WarpOperation::Matrix => "a matrix operation",
        WarpOperation::Shuffle => "a shuffle",
        WarpOperation::Vote => "a vote",
        WarpOperation::Match => "a match",
        WarpOperation::Reduction => "a warp reduction",
    }
}

pub fn threads_wait(threads: u64, place: &str) -> String {
    format!("{} {} {place}", counted(threads, "thread"), if threads == 1 { "waits" } else { "wait" })
}

pub fn deadlock(who: &str, groups: &[WaitingThreads], cause: DeadlockCause) -> BugText {
    let part = |group: &WaitingThreads| {
        let place = match group.waiting_for {
            WaitingFor::Barrier(0) => "at a barrier".into(),
            WaitingFor::Barrier(id) => format!("at barrier {id}"),
            WaitingFor::Lanes(operation) => format!("at {} for other lanes", operation_name(operation)),
            WaitingFor::MemoryToChange => "in a loop for memory to change".into(),
        };
        threads_wait(group.threads, &place)
    };
    let parts = groups.iter().map(part).collect::<Vec<_>>().join(", and ");
    BugText::new(String::new(), &format!("No thread can go on: {parts}. The first is {who}.")).because(match cause {
        DeadlockCause::MaskNamesAbsentLanes => {
            "A mask names lanes that never make the same call. Every lane in the mask must reach it with that mask: \
             move the call out of the branch, or get the mask from `__ballot_sync` before the branch."
        }
        DeadlockCause::BarrierCountTooLarge => "A barrier waits for more threads than ever reach it.",
        DeadlockCause::BlocksNotResident => {
            "They wait for blocks that cannot start until one of these has ended, since a GPU holds only so many at \
             once. Split the work into two launches."
        }
        DeadlockCause::NoThreadLeft => {
            "No thread is left that could change it. Look for a lock that is not released, or a flag that is never set."
        }
        DeadlockCause::GridSyncSkipped => {
            "`grid.sync()` waits for every thread of every block, and some never call it. Move it out of any `if`, \
             and let no thread return before it."
        }
        DeadlockCause::CircularWait => {
            "The threads that could end the loop are themselves waiting for those that are in it."
        }
    })
}

pub fn skipped_barrier(
    waiting: u64,
    threads: u64,
    other: ThreadId,
    instead: AfterSkipping,
    shape: Option<Shape>,
) -> BugText {
    let instead = match instead {
        AfterSkipping::GoesOn { line: None } => "go on".into(),
        AfterSkipping::GoesOn { line: Some(line) } => format!("go on to line {line}"),
        AfterSkipping::WaitsAtAnother { line: None } => "wait at a different one".into(),
        AfterSkipping::WaitsAtAnother { line: Some(line) } => {
            format!("wait at a different one, on line {line}")
        }
    };
    let message = format!(
        "Only {waiting} of the {threads} threads of {} reach this barrier. Others, such as {}, skip it and {instead}.",
        block_name(other.block, shape).unwrap_or("the block".into()),
        thread_name(other, shape)
    );
    BugText::new(threads_wait(waiting, "here"), &message).because(ALL_MUST_REACH)
}

pub fn barrier_in_branch(waiting: u64, threads: u64, other: ThreadId, shape: Option<Shape>) -> BugText {
    let message = format!(
        "Only {waiting} of the {threads} threads of {} reach this barrier. Others, such as {}, go round it to the \
         end of the kernel. Today's GPUs let that pass, but CUDA does not promise it.",
        block_name(other.block, shape).unwrap_or("the block".into()),
        thread_name(other, shape)
    );
    BugText::new(threads_wait(waiting, "here"), &message).because(ALL_MUST_REACH)
}

pub fn outside_mask(who: &str, operation: WarpOperation, mask: u32, lane: u32) -> BugText {
    let event = format!("{who} takes part in {} with the mask {mask:#010x}", operation_name(operation));
    BugText::continued(event, &format!(", which leaves out its own lane, {lane}")).because(
        "The mask must name exactly the lanes that make the call. For a whole warp that is `0xffffffff`.",
    )
}

pub fn partial_warp(lanes: u32) -> BugText {
    let event = format!("{} of the warp take part", counted(lanes.into(), "lane"));
    let message = format!("A matrix operation needs all 32 lanes of a warp, but only {event}.");
    BugText::new(event, &message).because(
        "Make the block's size a multiple of 32, and keep the operation out of branches that split a warp.",
    )
}

pub fn grid_sync(who: &str) -> BugText {
    BugText::continued(format!("{who} synchronises the whole grid"), ", but the launch is not cooperative")
        .because(
            "Blocks can wait for each other only in a cooperative launch, which starts them all at once. \
         Otherwise, split the kernel into two launches.",
        )
}
