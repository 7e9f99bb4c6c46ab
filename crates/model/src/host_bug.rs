//! Each bug that is found on the host's side of a launch, with the evidence that its explanation needs.

use crate::validation::LaunchRefusal;
use crate::{ErrorCode, FindingKind};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HostBug {
    RefusedLaunch(LaunchRefusal),
    /// A number between `<<<` and `>>>` that is negative, or too large to be sent to the device.
    ImpossibleLaunch {
        quantity: LaunchQuantity,
        value: i128,
    },
    /// A GPU faulted in one of these kernels, and said no more than the code.
    GpuFault {
        code: ErrorCode,
        suspects: Vec<String>,
    },
    GpuAssertion {
        condition: String,
    },

    /// A range that a copy, a fill or a texture cannot use.
    BadRange {
        role: Role,
        bytes: u64,
        problem: RangeProblem,
    },
    BadFree(FreeProblem),
    /// The pointers of a copy are the opposite way round to its direction, which says it goes to the device or not.
    SwappedCopy {
        to_device: bool,
    },
    /// The variable of a copy to or from a symbol is in the other pointer's place.
    SwappedSymbol,

    /// The host uses managed memory that the finding's kernel writes, without waiting for it.
    EarlyManagedUse,
    /// The program ended before anything waited for its kernels' `printf`.
    LostOutput,
    Capture(CaptureMistake),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LaunchQuantity {
    Blocks,
    Threads,
    SharedBytes,
}

/// What a call does with a range of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Source,
    Destination,
    Filled,
    Texture,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RangeProblem {
    Null,
    Freed,
    NotDeviceMemory,
    /// It starts at `offset` in an allocation of `size` bytes, which has a name if it is a variable.
    PastEnd {
        offset: u64,
        size: u64,
        element_bytes: u64,
        variable: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FreeProblem {
    NeverAllocated,
    FreedAlready,
    NotTheStart,
    Variable,
    Pinned,
    NotPinned,
}

/// A call that does not go with a stream capture.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CaptureMistake {
    Allocates,
    Waits,
    /// It cannot be put in a stream that is being captured.
    NotCapturable(Uncapturable),
    /// It takes the time of an event that was recorded in a capture, or waits for one.
    CapturedEvent,
    UsesDefaultStream,
    /// CUDA allows this launch beside a non-blocking stream, and the graph then lacks it.
    LaunchOutside,
    NeverEnded,
    EndedInOtherStream,
    EndedInOtherThread,
    NotJoined,
    Merged,
    EventFromOutside,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Uncapturable {
    Wait,
    Callback,
    GraphLaunch,
}

/// The part that a line of host code plays in a finding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HostLabel {
    Launched(String),
    /// This many bytes were.
    Allocated(u64),
    Freed,
    CaptureBegan,
    LaunchReturns,
}

impl HostBug {
    pub fn kind(&self) -> FindingKind {
        match self {
            Self::RefusedLaunch(_) | Self::ImpossibleLaunch { .. } => FindingKind::InvalidLaunch,
            Self::GpuFault { code: ErrorCode::MISALIGNED_ADDRESS, .. } => FindingKind::Misaligned,
            Self::GpuFault { code: ErrorCode::HARDWARE_STACK, .. } => FindingKind::StackOverflow,
            Self::GpuFault { code: ErrorCode::ASSERT, .. } | Self::GpuAssertion { .. } => FindingKind::Assert,
            Self::GpuFault { .. } | Self::BadRange { problem: RangeProblem::PastEnd { .. }, .. } => {
                FindingKind::OutOfBounds
            }
            Self::BadRange { problem: RangeProblem::Null, .. } => FindingKind::NullPointer,
            Self::BadRange { problem: RangeProblem::Freed, .. } => FindingKind::UseAfterFree,
            Self::BadFree(_) => FindingKind::InvalidFree,
            Self::EarlyManagedUse => FindingKind::StreamRace,
            Self::BadRange { .. } | Self::SwappedCopy { .. } | Self::SwappedSymbol | Self::Capture(_) => {
                FindingKind::InvalidCall
            }
            Self::LostOutput => FindingKind::LostOutput,
        }
    }

    /// What a call returns if it is refused for this bug.
    pub fn code(&self) -> ErrorCode {
        use CaptureMistake::*;
        match self {
            Self::RefusedLaunch(refusal) => refusal.code(),
            Self::GpuFault { code, .. } => *code,
            Self::GpuAssertion { .. } => ErrorCode::ASSERT,
            Self::Capture(Allocates | Waits | NotCapturable(_)) => ErrorCode::CAPTURE_UNSUPPORTED,
            Self::Capture(CapturedEvent) => ErrorCode::CAPTURED_EVENT,
            Self::Capture(UsesDefaultStream) => ErrorCode::CAPTURE_IMPLICIT,
            Self::Capture(EndedInOtherStream) => ErrorCode::CAPTURE_UNMATCHED,
            Self::Capture(EndedInOtherThread) => ErrorCode::CAPTURE_WRONG_THREAD,
            Self::Capture(NotJoined) => ErrorCode::CAPTURE_UNJOINED,
            Self::Capture(Merged) => ErrorCode::CAPTURE_MERGE,
            Self::Capture(EventFromOutside) => ErrorCode::CAPTURE_ISOLATION,
            _ => ErrorCode::INVALID_VALUE,
        }
    }
}

/// Why a program's host code crashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CrashCause {
    DevicePointer,
    FreedMemory,
    PastAllocation,
    NullPointer,
    StackOverflow,
    DivisionByZero,
    UnreachableCode,
    Abort,
    WildAddress,
}
