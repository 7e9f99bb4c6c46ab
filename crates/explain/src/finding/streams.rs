//! Words the mistakes of order and time: stream races, and times that are read too early.

use super::BugText;
use super::names::verb;
use crate::Language;
use warpbook_model::host_bug::{MissingWait, User};
use warpbook_model::profile::Action;

/// Such as "`scale` writes `y`".
pub fn use_of((user, action): &(User, Action), name: Option<&str>) -> String {
    describe(user, *action, &name.map_or("the memory".into(), |name| format!("`{name}`")))
}

fn describe(user: &User, action: Action, what: &str) -> String {
    let verb = verb(action);
    match user {
        User::Kernel(kernel) => format!("`{kernel}` {verb} {what}"),
        User::Copy => format!("a copy {verb} {what}"),
        User::Fill => format!("a fill {verb} {what}"),
        User::Allocation => format!("`cudaMallocAsync` allocates {what}"),
        User::Free => format!("`cudaFreeAsync` frees {what}"),
        User::Host => format!("the host {verb} {what}"),
    }
}

fn fix(missing: MissingWait, [earlier, later]: [&User; 2], language: Language) -> &'static str {
    match missing {
        MissingWait::OnHost if language == Language::Rust => {
            "An asynchronous copy returns at once. Call `stream.synchronize()?` between the two lines."
        }
        MissingWait::OnHost if matches!(earlier, User::Kernel(_)) => {
            "A launch returns at once. Call `cudaDeviceSynchronize()`, or `cudaStreamSynchronize` for its \
             stream, between the two lines."
        }
        MissingWait::OnHost => {
            "An asynchronous call returns at once. Call `cudaStreamSynchronize` for its stream between the two \
             lines."
        }
        _ if *later == User::Free => {
            "Free it in the stream that used it last, or make the freeing stream wait with \
             `cudaStreamWaitEvent`."
        }
        MissingWait::NonBlockingStream => {
            "The default stream and a `cudaStreamNonBlocking` stream do not wait for each other. Put both in \
             one stream, or call `cudaStreamSynchronize` for the earlier one's stream between them."
        }
        MissingWait::EventRecordedAgain => {
            "The later stream waits for an event, but that event was recorded again in another stream, and \
             only its latest recording counts. Use one event for each stream."
        }
        MissingWait::Dependency => {
            "Nodes of a graph run in any order unless one depends on the other. Add that dependency, or in a \
             capture join the two streams with an event."
        }
        MissingWait::BetweenStreams => language.choose(
            "Streams do not wait for each other. Put both in one stream, or call `event.record_on(&first)?` \
             after the earlier one and `second.wait(&event)?` before the later one.",
            "Streams do not wait for each other. Put both in one stream, or call `cudaEventRecord` after the \
             earlier one and `cudaStreamWaitEvent` before the later one.",
        ),
    }
}

pub fn race(
    uses: &[(User, Action); 2],
    name: Option<&str>,
    missing: MissingWait,
    language: Language,
) -> BugText {
    let [(earlier, earlier_action), (later, later_action)] = uses;
    let what = name.map_or("memory".into(), |name| format!("`{name}`"));
    let (first, second) = (describe(earlier, *earlier_action, &what), describe(later, *later_action, "it"));
    let message = match missing {
        MissingWait::OnHost => format!("{first}, and {second} without waiting for that."),
        MissingWait::Dependency => format!("{first} and {second}, and nothing decides which comes first."),
        _ => format!("{first} in one stream and {second} in another, and nothing decides which comes first."),
    };
    BugText::new(use_of(&uses[1], name), &message).because(fix(missing, [earlier, later], language))
}

pub fn early_time(has_failed: bool) -> BugText {
    let outcome = match has_failed {
        true => "so the call returns `cudaErrorNotReady` and leaves the time unset",
        false => "and it was only by luck that the event had happened",
    };
    BugText::plain(format!("the time is read before anything has waited for its event, {outcome}"))
        .because("Call `cudaEventSynchronize` on the end event first.")
}

pub fn early_clock(kernel: &str, language: Language) -> BugText {
    BugText::plain(format!(
        "a host clock is read here, and nothing has waited for `{kernel}`. On a GPU, a time that ends here leaves \
         out the kernel"
    ))
    .because(language.choose(
        "A launch returns at once. Call `synchronize()?` before reading the clock, or use `bench`.",
        "A launch returns at once. Call `cudaDeviceSynchronize()` before reading the clock, or time it with \
         events.",
    ))
}
