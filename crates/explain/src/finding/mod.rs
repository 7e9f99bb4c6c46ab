//! Words a finding: who did what to which memory, in the learner's own names, and the likely cause.

mod address;
mod calls;
mod copies;
pub mod host;
mod libraries;
mod names;
mod notes;
mod streams;
mod values;
mod waiting;

pub use names::{block_name, element_name, index_text, thread_name};

use crate::Language;
use warpbook_model::host_bug::HostLabel;
use warpbook_model::{Bug, Finding, HostBug, Label};

/// What a learner reads. Code is in backticks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FindingText {
    pub message: String,
    /// The likely cause and its fix, where the evidence shows one.
    pub cause: Option<String>,
    /// One for each of the finding's locations. It may be empty.
    pub labels: Vec<String>,
}

/// The wording of a bug, before its locations are labelled.
struct BugText {
    /// What happens on the line to blame, such as "thread 3 writes `s[3]`".
    event: String,
    message: String,
    cause: Option<String>,
}

impl BugText {
    fn new(event: String, message: &str) -> Self {
        let mut characters = message.chars();
        let first = characters.next().into_iter().flat_map(char::to_uppercase);
        Self { event, message: first.chain(characters).collect(), cause: None }
    }

    /// For a bug that is no one thread's.
    fn plain(message: impl Into<String>) -> Self {
        Self { event: String::new(), message: message.into(), cause: None }
    }

    /// A message that is the event, followed by `rest`.
    fn continued(event: String, rest: &str) -> Self {
        let message = format!("{event}{rest}.");
        Self::new(event, &message)
    }

    fn because(self, cause: impl Into<String>) -> Self {
        Self { cause: Some(cause.into()), ..self }
    }
}

fn bug_text(finding: &Finding, language: Language) -> BugText {
    let who = &finding.thread.map_or("a thread".into(), |thread| thread_name(thread, finding.shape));
    match &finding.bug {
        Bug::Overrun { action, element, cause } => address::overrun(who, *action, element, *cause),
        Bug::Misaligned { action, element, excess } => address::misaligned(who, *action, element, *excess),
        Bug::NullPointer { action, cause } => address::null_pointer(who, *action, cause.as_ref(), language),
        Bug::UseAfterFree { action, element } => address::use_after_free(who, *action, element, language),
        Bug::DanglingLocal { action } => address::dangling_local(who, *action),
        Bug::NotDeviceMemory { action, address, parameter, cause } => {
            address::not_device_memory(who, *action, *address, parameter.as_deref(), *cause)
        }
        Bug::InvalidAddress { action, address } => address::invalid(who, *action, *address),
        Bug::ReadPastParameters => address::past_parameters(who),
        Bug::LocalAtomic { element } => address::local_atomic(who, element.as_ref()),
        Bug::Assert { condition } => calls::assertion(who, condition),
        Bug::Trap => calls::trap(who),
        Bug::StackOverflow { callee, depth, stack_bytes } => {
            calls::stack_overflow(who, callee, *depth, *stack_bytes, language)
        }
        Bug::NullCall => calls::null_call(who),
        Bug::InvalidCall { address } => calls::invalid_call(who, *address),
        Bug::InvalidFree(pointer) => calls::invalid_free(who, *pointer),
        Bug::GridSyncNotCooperative => waiting::grid_sync(who),
        Bug::PrivateChildArgument { child, parameter, memory } => {
            calls::private_argument(who, child, parameter, *memory)
        }
        Bug::ChildNotLaunched { child, refusal } => calls::child_not_launched(who, child, *refusal, language),
        Bug::SkippedBarrier { waiting, threads, other, instead } => {
            waiting::skipped_barrier(*waiting, *threads, *other, *instead, finding.shape)
        }
        Bug::BarrierInBranch { waiting, threads, other } => {
            waiting::barrier_in_branch(*waiting, *threads, *other, finding.shape)
        }
        Bug::Deadlock { groups, cause } => waiting::deadlock(who, groups, *cause),
        Bug::LaneOutsideMask { operation, mask, lane } => {
            waiting::outside_mask(who, *operation, *mask, *lane)
        }
        Bug::PartialWarp { lanes } => waiting::partial_warp(*lanes),
        Bug::Race { accesses, element, cause } => {
            values::race(accesses, element.as_ref(), *cause, finding.shape)
        }
        Bug::ChildRace { action, element, parent, parent_action } => {
            values::child_race(who, *action, element.as_ref(), parent, *parent_action)
        }
        Bug::CopyNotAwaited { action, element } => values::copy_not_awaited(who, *action, element.as_ref()),
        Bug::Uninitialized { source, used } => values::uninitialized(who, source, *used),
        Bug::DivisionByZero { is_remainder } => values::division_by_zero(who, *is_remainder),
        Bug::NotFinite { operation, operands, result, result_type, stored } => {
            notes::not_finite(who, operation, operands, *result, result_type, stored.as_ref())
        }
        Bug::SignedOverflow { operator, operands } => notes::signed_overflow(who, *operator, *operands),
        Bug::BadFormat(problem) => calls::bad_format(who, problem),
        Bug::ColumnPastRow { action, element, column, columns } => {
            notes::column_past_row(who, *action, element, *column, *columns)
        }
        Bug::AliasedSharedArrays { read, other } => notes::aliased_arrays(who, read, other),
        Bug::SameElementsWritten { element } => notes::same_elements(element),
        Bug::PartialSumDropped { element, threads } => notes::dropped_sum(who, element, *threads),
        Bug::SameGenerator { other } => notes::same_generator(who, &thread_name(*other, finding.shape)),
        Bug::Host(bug) => host::bug(bug, finding, language),
    }
}

pub fn finding(finding: &Finding, language: Language) -> FindingText {
    let BugText { event, message, cause } = bug_text(finding, language);
    let cause = finding.host_cause.as_ref().map(copies::host_cause).or(cause);
    let label = |label: &Label| match (label, &finding.bug) {
        (Label::Host(HostLabel::EarlierUse), Bug::Host(HostBug::StreamRace { uses, name, .. })) => {
            streams::use_of(&uses[0], name.as_deref())
        }
        (Label::Stored, _) => "it reaches global memory here".into(),
        (Label::Overflowed, _) => "the arithmetic overflows here".into(),
        (Label::Declared(name), _) => format!("`{name}` is declared here"),
        (Label::EarlierAccess, Bug::ChildRace { parent, parent_action, .. }) => {
            format!("`{parent}` {} it", names::verb(*parent_action))
        }
        (Label::EarlierAccess, Bug::CopyNotAwaited { .. }) => "the copy starts here".into(),
        (Label::EarlierAccess, Bug::AliasedSharedArrays { other, .. }) => {
            format!("`{other}` is written here")
        }
        (Label::Host(label), _) => host::label(label),
        (Label::Waiting(threads), _) => waiting::threads_wait(*threads, "here"),
        (Label::Freed, Bug::InvalidFree(_)) => "it is first freed here".into(),
        (Label::Freed, _) => "it is freed here".into(),
        (Label::EarlierAccess, Bug::Race { accesses, element, .. }) => {
            values::racing_access(accesses[0], element.as_ref(), finding.shape)
        }
        (Label::GarbageUsed, Bug::Uninitialized { used, .. }) => {
            format!("the garbage {}", values::effect(*used))
        }
        (Label::Bug | Label::EarlierAccess | Label::GarbageUsed, _) => event.clone(),
    };
    FindingText { message, cause, labels: finding.locations.iter().map(|at| label(&at.label)).collect() }
}
