//! The lesson that teaches each finding and each error, and any further advice. The first rule that fits is used.

use crate::Language;
use regex::Regex;
use warpbook_model::finding::{DeadlockCause, GarbageSource, MemoryKind, NullCause, RaceCause, WaitingFor};
use warpbook_model::host_bug::UnwrittenCause;
use warpbook_model::profile::Action;
use warpbook_model::validation::LaunchRefusal;
use warpbook_model::{Bug, ErrorCode, Failure, Finding, FindingKind, HostBug, Mistake};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hint {
    pub advice: Option<&'static str>,
    pub lesson: u32,
}

/// For an error of a whole program's that nothing looked at.
pub const UNCHECKED_ERROR: Hint = Hint { advice: None, lesson: 2 };

/// These are patterns for the learner's own line.
const COUNTS: &str =
    r"(?x) [\])]\s*(\+\+|--) | (\+\+|--)\s*(\*\w|\w+\[) | (\]\]|\[0\]|\*\w+)\s*[-+]= | \]\s*[-+]=\s*1\s*;";
const MULTIPLIES_TILES: &str = r"\+=\s*\w+\[.*\]\[.*\]\s*\*\s*\w+\[.*\]\[";
const INDEXES_NEIGHBOUR: &str = r"\[[^\]]*([-+]\s*d[xy]\b|\(\w+\s*[-+]\s*1\)\s*\*)";

fn see(lesson: u32) -> Option<Hint> {
    Some(Hint { advice: None, lesson })
}

fn advise(advice: &'static str, lesson: u32) -> Option<Hint> {
    Some(Hint { advice: Some(advice), lesson })
}

/// `line` is the text of the line that is blamed.
pub fn for_finding(finding: &Finding, line: &str) -> Option<Hint> {
    use FindingKind as Kind;
    let line_has = |pattern| Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(line));
    let memory = match &finding.bug {
        Bug::Overrun { element, .. } | Bug::Uninitialized { source: GarbageSource::Memory(element), .. } => {
            Some(element.memory)
        }
        _ => None,
    };
    match (&finding.bug, finding.kind(), memory) {
        (Bug::Host(HostBug::BadArgument { .. } | HostBug::BadOperand { .. }), ..) => {
            finding.kernel.starts_with("cublas").then_some(Hint { advice: None, lesson: 29 })
        }
        (_, Kind::Misaligned, _) => see(11),
        (_, Kind::Assert, _) | (Bug::BadFormat(_), ..) => see(16),
        (_, Kind::StreamRace, _) | (Bug::Host(HostBug::EarlyClock), ..) => see(22),
        (Bug::Host(HostBug::UnwrittenCopy { cause: UnwrittenCause::GridTooSmall { .. }, .. }), ..)
        | (Bug::SameElementsWritten { .. } | Bug::Race { cause: RaceCause::WholeLoopInEachThread, .. }, ..) => {
            see(1)
        }
        (Bug::Deadlock { cause: DeadlockCause::GridSyncSkipped, .. }, ..) => see(18),
        (_, Kind::UnwrittenCopy, _) => see(2),
        (Bug::AliasedSharedArrays { .. }, ..) => see(5),
        (Bug::PartialSumDropped { .. }, ..) => see(18),
        (Bug::ChildRace { .. }, ..) => see(12),
        _ if finding.host_cause.is_some() => None,
        (
            Bug::Host(HostBug::RefusedLaunch(
                LaunchRefusal::Registers { .. } | LaunchRefusal::PastLaunchBounds { .. },
            )),
            ..,
        ) => see(13),
        (Bug::Host(HostBug::RefusedLaunch(LaunchRefusal::SharedMemory { .. })), ..)
        | (_, Kind::OutOfBounds, Some(MemoryKind::DynamicShared)) => see(5),
        (_, Kind::Uninitialized, Some(MemoryKind::Local)) => see(3),
        (Bug::NotDeviceMemory { .. }, ..) => see(7),
        (Bug::NullPointer { cause: Some(NullCause::HeapFull { .. }), .. }, ..)
        | (_, _, Some(MemoryKind::Heap)) => see(8),
        (_, Kind::UseAfterFree | Kind::InvalidFree, _) => see(9),
        (_, Kind::NullPointer, _)
        | (Bug::Host(HostBug::BadRange { .. } | HostBug::SwappedCopy { .. } | HostBug::SwappedSymbol), ..) => {
            see(2)
        }

        (Bug::Race { cause: RaceCause::SetInSameLaunch, .. }, ..) => see(19),
        (Bug::Race { cause: RaceCause::VolatileWarp, .. }, ..) => see(18),
        (Bug::Race { .. }, ..) if line_has(COUNTS) => advise(
            "A counter or total that many threads update needs an atomic, such as `atomicAdd(&bins[k], 1)`.",
            19,
        ),
        (Bug::Race { accesses, .. }, ..) if accesses.iter().any(|access| access.1 == Action::Atomic) => {
            advise(
                "An atomic protects only itself. To learn what was there, use the value that it returns.",
                19,
            )
        }
        (Bug::Race { cause: RaceCause::InPlaceInGlobalMemory, .. }, ..) => advise(
            "This kernel overwrites its input. If threads read their neighbours' elements, write to a \
             second buffer, as no barrier orders different blocks.",
            20,
        ),
        (Bug::Race { .. }, ..) if line_has(MULTIPLIES_TILES) => advise(
            "A tile in a loop needs two barriers: one after it is filled, and one before it is filled again.",
            21,
        ),
        (Bug::Deadlock { groups, cause }, ..)
            if *cause == DeadlockCause::BlocksNotResident
                || groups.iter().any(|it| it.waiting_for == WaitingFor::MemoryToChange) =>
        {
            advise(
                "Release a lock on every path, and never wait for another block. One atomic or a second \
                 launch can often replace the loop.",
                19,
            )
        }
        (_, Kind::Race | Kind::Barrier | Kind::Deadlock, _) => see(18),
        (_, Kind::OutOfBounds, _) if line_has(INDEXES_NEIGHBOUR) => advise(
            "The guard protects a thread's own element, but not its neighbours. Test or clamp each \
             coordinate by itself.",
            20,
        ),
        (_, Kind::OutOfBounds | Kind::InvalidLaunch, _) => see(1),
        _ => None,
    }
}

pub fn for_failure(failure: &Failure, language: Language) -> Option<Hint> {
    match (failure.mistake, failure.code) {
        (Some(Mistake::StructLayout), _) => advise(
            "Each field starts at a multiple of its alignment, which is 16 for `double2` and `float4`. Use \
             the same types on both sides.",
            11,
        ),
        (Some(Mistake::UnlinkedCode), _) => advise(
            "This is relocatable code, and must be linked before it is loaded. A launch of the kernel by \
             its name does that for you.",
            12,
        ),
        (Some(Mistake::FlatMatrix), _) => advise(
            "A `T**` is an array of pointers, not a matrix. Pass a matrix flat, as a `T*`, and index it \
             with `row * width + col`.",
            3,
        ),
        (Some(Mistake::ValueOrPointer), _) => see(3),
        (Some(Mistake::CopyLength), _) => see(2),
        (Some(Mistake::LateHeapSize), _) => see(8),
        (_, ErrorCode::MISALIGNED_ADDRESS) => see(11),
        (_, ErrorCode::MEMORY_ALLOCATION) => advise(
            language.choose(
                "Work out the size in bytes, and compare it with `free_memory()?`. A result that does not \
                 fit can be made a piece at a time.",
                "Work out the size in bytes, and compare it with what `cudaMemGetInfo` gives. A result \
                 that does not fit can be made a piece at a time.",
            ),
            13,
        ),
        (_, ErrorCode::LAUNCH_OUT_OF_RESOURCES) => see(13),
        (_, ErrorCode::UNSUPPORTED_PTX_VERSION) => advise(
            "A driver cannot read the PTX of a later toolkit. Update the driver, or use an older toolkit: \
             `warpbook doctor` shows both.",
            14,
        ),
        (_, ErrorCode::NO_KERNEL_IMAGE_FOR_DEVICE) => {
            advise("A cubin runs on one family of GPUs only. Build it for this one, or load the PTX.", 14)
        }
        (Some(Mistake::WrongImage | Mistake::DroppedArchitecture), _)
        | (_, ErrorCode::INVALID_KERNEL_IMAGE | ErrorCode::INVALID_PTX) => see(14),
        _ => None,
    }
}
