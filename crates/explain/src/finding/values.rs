//! Words the warnings: bugs that let a kernel go on, with a value that cannot be trusted.

use super::BugText;
use super::names::{element_name, thread_name, verb};
use warpbook_model::finding::{ArrayElement, GarbageSource, GarbageUse, MemoryKind, RaceCause};
use warpbook_model::profile::Action;
use warpbook_model::{Shape, ThreadId};

pub const ONE_DYNAMIC_ARRAY: &str = "All `extern __shared__` arrays start at the same address. Declare one, and \
     point the others at different parts of it.";

pub fn racing_access(
    access: (ThreadId, Action),
    element: Option<&ArrayElement>,
    shape: Option<Shape>,
) -> String {
    access_by(&thread_name(access.0, shape), access.1, element)
}

fn access_by(who: &str, action: Action, element: Option<&ArrayElement>) -> String {
    format!("{who} {} {}", verb(action), element.map_or("the same memory".into(), element_name))
}

pub fn child_race(
    who: &str,
    action: Action,
    element: Option<&ArrayElement>,
    parent: &str,
    other: Action,
) -> BugText {
    let rest =
        format!(" and its parent `{parent}` {} it, and nothing decides which comes first", verb(other));
    BugText::continued(access_by(&format!("{who} of the child"), action, element), &rest).because(
        "A child runs beside its parent. It sees what the launching thread did before the launch, and what its \
         block did before a `__syncthreads()` ahead of that. A parent cannot wait for its child: put the later \
         work in a kernel of its own, launched into `cudaStreamTailLaunch`.",
    )
}

pub fn copy_not_awaited(who: &str, action: Action, element: Option<&ArrayElement>) -> BugText {
    BugText::continued(access_by(who, action, element), ", which an asynchronous copy may still be filling").because(
        "`__syncthreads()` does not wait for such a copy. The thread that started it must wait first, with \
         `__pipeline_wait_prior`, `cooperative_groups::wait` or `cp.async.wait_group`.",
    )
}

pub fn race(
    &[earlier, later]: &[(ThreadId, Action); 2],
    element: Option<&ArrayElement>,
    cause: RaceCause,
    shape: Option<Shape>,
) -> BugText {
    let message = format!(
        "{} and {} {} it, and nothing decides which comes first.",
        racing_access(earlier, element, shape),
        thread_name(later.0, shape),
        verb(later.1)
    );
    BugText::new(racing_access(later, element, shape), &message).because(race_cause(cause))
}

fn race_cause(cause: RaceCause) -> &'static str {
    match cause {
        RaceCause::AliasedDynamicShared => ONE_DYNAMIC_ARRAY,
        RaceCause::PlainReadOfAtomic => {
            "A plain read can see the value before or after other threads' atomics. Use the value that the atomic \
             returns, or read the total in a later launch."
        }
        RaceCause::BlockScopeAtomic => {
            "An atomic with block scope is atomic only within its own block. Use the plain form, such as `atomicAdd`."
        }
        RaceCause::SamePlaceWritten => {
            "Threads write different values to the same place, and any of them may be the last. \
             Give each thread an element of its own, or combine the values with an atomic such as `atomicAdd`."
        }
        RaceCause::WholeLoopInEachThread => super::notes::WHOLE_LOOP,
        RaceCause::LostUpdate => {
            "Reading, changing and writing back are separate steps, so threads overwrite each other's updates. \
             Use an atomic such as `atomicAdd`."
        }
        RaceCause::MissingFence => {
            "Blocks run in any order, and an atomic alone does not order other memory. \
             If a flag or a lock is meant to, call `__threadfence()` before setting or releasing it."
        }
        RaceCause::SetInSameLaunch => {
            "Blocks run in any order, and `__syncthreads()` orders only the threads of one block. So other blocks \
             may update the value before it is set. Set it before the launch."
        }
        RaceCause::AcrossBlocks => {
            "Blocks run in any order, and `__syncthreads()` orders only the threads of one block. \
             Read the results in a second launch, or write them to a separate array."
        }
        RaceCause::VolatileWarp => {
            "The lanes of a warp need not run in step, and `volatile` does not make them. Put `__syncwarp()` between \
             the steps."
        }
        RaceCause::InPlaceInGlobalMemory => {
            "One thread's output is another's input. Write to a separate array, or use two launches: \
             `__syncthreads()` helps only if both threads are always in the same block."
        }
        RaceCause::InPlaceOnOneLine => {
            "One thread's element is another's input on this line. Put `__syncthreads()` between the steps, \
             and if a step reads what it also writes, read into a variable first and synchronise before writing."
        }
        RaceCause::MissingSecondBarrier => {
            "A second barrier is missing: one thread moves on and overwrites the element while another still needs \
             it. Add `__syncthreads()` after the reads as well."
        }
        RaceCause::MissingBarrier => {
            "Nothing makes one thread wait for the other. Put `__syncthreads()` between the two accesses."
        }
    }
}

/// What the garbage does.
pub fn effect(used: GarbageUse) -> &'static str {
    match used {
        GarbageUse::Branch => "decides a branch",
        GarbageUse::Address => "is used as an index or a pointer",
        GarbageUse::Printed => "is printed",
        GarbageUse::Atomic => "goes into an atomic",
        GarbageUse::Accumulator => "is the starting point of the update",
        GarbageUse::Stored => "ends up in global memory",
    }
}

fn unwritten_cause(memory: MemoryKind) -> &'static str {
    match memory {
        MemoryKind::Shared | MemoryKind::DynamicShared => {
            "Shared memory starts with garbage, not zeros. Write every element that is read, also in threads \
             that have no data, and then call `__syncthreads()`."
        }
        MemoryKind::Heap => "`malloc` and `new` do not clear memory. Set it before reading it.",
        MemoryKind::Global => {
            "New device memory holds garbage, not zeros. Zero it or copy data into it before the launch."
        }
        MemoryKind::Local => {
            "A local array or struct starts with garbage, and each thread has its own. Set it before reading it, \
             or make it `__shared__` if other threads are meant to fill it."
        }
    }
}

pub fn uninitialized(who: &str, source: &GarbageSource, used: GarbageUse) -> BugText {
    const UNWRITTEN: &str = ", which nothing has written";
    const UNSET: &str =
        "A local variable starts with garbage, not zero. Give it a value where it is declared.";
    let (what, state, cause) = match source {
        GarbageSource::Memory(element) => {
            let action = if used == GarbageUse::Accumulator { Action::Atomic } else { Action::Read };
            (
                format!("{} {}", verb(action), element_name(element)),
                UNWRITTEN,
                unwritten_cause(element.memory),
            )
        }
        GarbageSource::UnknownMemory => ("uses a variable".into(), UNWRITTEN, UNSET),
        GarbageSource::Variable => ("uses a variable".into(), " that has not been given a value", UNSET),
        GarbageSource::AbsentLane(lane) => (
            format!("shuffles a value from lane {lane}"),
            ", which takes no part",
            "That lane has exited, does not exist or is not in the mask. Keep all 32 lanes in the shuffle, \
             and give those with no data a neutral value such as 0.",
        ),
    };
    BugText::continued(format!("{who} {what}"), &format!("{state}. The garbage {}", effect(used)))
        .because(cause)
}

pub fn division_by_zero(who: &str, is_remainder: bool) -> BugText {
    let what = if is_remainder { "takes an integer modulo zero" } else { "divides an integer by zero" };
    BugText::continued(
        format!("{who} {what}"),
        ". A GPU does not stop at that, and the result is meaningless",
    )
    .because(format!(
        "Test the divisor first, as in `n != 0 ? x {} n : 0`, or find out why it is zero.",
        if is_remainder { '%' } else { '/' }
    ))
}
