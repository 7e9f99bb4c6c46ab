//! Each bug that is found on the host's side of a launch, with the evidence that its explanation needs.

use crate::profile::Action;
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

    /// A size in bytes that is a negative number seen as unsigned.
    NegativeSize {
        bytes: i64,
        is_allocation: bool,
    },
    /// The null pointer that a failed allocation of this size left is used.
    FailedAllocation {
        bytes: u64,
    },
    /// A copy that starts at `offset` goes past the end of `size` bytes from `malloc` or `new`.
    PastHostAllocation {
        /// Whether the size is that of an array's type, which may be a row or a member of something larger.
        is_array: bool,
        role: Role,
        bytes: u64,
        offset: u64,
        size: u64,
    },
    /// A copy to the host, of which `unwritten` bytes were never written.
    UnwrittenCopy {
        bytes: u64,
        unwritten: u64,
        cause: UnwrittenCause,
    },
    /// The only copy of a result to the host takes a small part of it.
    ShortDownload(ShortSize),
    /// The C names of the elements on the two sides of a copy.
    MixedTypes {
        to: String,
        from: String,
    },
    /// `cudaMemset` is given a value that it cannot store, for elements of this type if that is known.
    FillValue {
        /// The bits of a `double`.
        value: u64,
        element: Option<String>,
    },
    /// Allocations from one line, each unused since the next was made, and never freed.
    Leak {
        count: u64,
        bytes: u64,
    },
    /// The finding's kernel takes the rows of a pitched allocation to be `width` bytes apart.
    PitchIgnored {
        width: u64,
        pitch: u64,
    },
    /// The finding's kernel reads generators through this parameter and never writes them, launch after launch.
    GeneratorNotStored(String),

    /// Two uses of the same memory, with no wait between them. `uses` has the earlier one first.
    StreamRace {
        uses: [(User, Action); 2],
        /// A kernel's name for the memory.
        name: Option<String>,
        missing: MissingWait,
    },
    /// The time of an event is asked for before anything has waited for it.
    EarlyTime {
        has_failed: bool,
    },
    /// A host clock is read before and after a launch of the finding's kernel, which nothing has waited for.
    EarlyClock,
    /// The program ended before anything waited for its kernels' `printf`.
    LostOutput,
    Capture(CaptureMistake),

    /// The finding's routine refuses an argument.
    BadArgument {
        name: String,
        value: i64,
        rule: ArgumentRule,
    },
    /// The finding's routine cannot use the memory that this parameter points to.
    BadOperand {
        name: String,
        problem: OperandProblem,
    },
}

/// What an argument of a library's routine has to be.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ArgumentRule {
    AtLeast(i64),
    NotZero,
    /// A matrix that is transposed, or has another leading dimension, cannot also be the result.
    NotTheResult,
    Even,
    /// A plan for this type of transform.
    PlanFor(String),
    /// A value of the enumeration with this name.
    Among(String),
    /// At least the number of rows, which are those of the matrix as it is stored.
    LeadingDimension {
        matrix: String,
        rows: u64,
        columns: u64,
    },
    /// One that this function has made.
    Handle(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OperandProblem {
    /// The routine uses `bytes` of it.
    Range { bytes: u64, problem: RangeProblem, looks_row_major: bool },
    /// It reads this element, counted from the start of the allocation, which nothing has written.
    Unwritten { element: u64 },
    /// A scalar is in device memory, and the handle's pointer mode says that it is on the host.
    ScalarOnDevice,
    /// The reverse.
    ScalarOnHost,
}

/// What uses memory in a stream race.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum User {
    Kernel(String),
    Copy,
    Fill,
    Allocation,
    Free,
    Host,
}

/// What lies between the two uses of a stream race.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MissingWait {
    BetweenStreams,
    /// One is in the default stream, and the other in a stream that it does not wait for.
    NonBlockingStream,
    /// The later one waits for an event that was recorded after the earlier one, and then again elsewhere.
    EventRecordedAgain,
    /// Both are nodes of a graph.
    Dependency,
    OnHost,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum UnwrittenCause {
    /// No launch has been given the memory.
    NoLaunch,
    /// This kernel was given the memory, and wrote none of it.
    NothingWritten(String),
    /// This kernel wrote an element for each of its threads, and there are more elements.
    GridTooSmall { kernel: String, threads: u64, elements: u64 },
}

/// A size of `bytes` where `needed` was most likely meant.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShortSize {
    pub bytes: u64,
    pub needed: u64,
    /// The C name of the elements, unless the size is that of a pointer.
    pub element: Option<String>,
}

/// What the host did that led to a bug elsewhere.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HostCause {
    ShortAllocation(ShortSize),
    ShortUpload(ShortSize),
    /// The pitch, in bytes, was added to a pointer to larger elements.
    PitchInElements,
    /// The memory was freed by the destructor of a kernel's argument.
    ArgumentDestroyed,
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
    /// The handle of a `cudaArray`.
    Array,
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
    /// CUDA's memory is given to `free` or `delete`.
    GivenToHost {
        is_pinned: bool,
    },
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
    /// The earlier of the two uses in a stream race.
    EarlierUse,
    /// This many bytes were.
    Copied(u64),
    Recorded,
    NullUsed,
    ArgumentCopied,
}

impl HostBug {
    pub fn kind(&self) -> FindingKind {
        match self {
            Self::RefusedLaunch(_) | Self::ImpossibleLaunch { .. } => FindingKind::InvalidLaunch,
            Self::GpuFault { code: ErrorCode::MISALIGNED_ADDRESS, .. } => FindingKind::Misaligned,
            Self::GpuFault { code: ErrorCode::HARDWARE_STACK, .. } => FindingKind::StackOverflow,
            Self::GpuFault { code: ErrorCode::ASSERT, .. } | Self::GpuAssertion { .. } => FindingKind::Assert,
            Self::BadOperand { problem, .. } => match problem {
                OperandProblem::Range { problem: RangeProblem::Null, .. } => FindingKind::NullPointer,
                OperandProblem::Range { problem: RangeProblem::Freed, .. } => FindingKind::UseAfterFree,
                OperandProblem::Unwritten { .. } => FindingKind::Uninitialized,
                OperandProblem::ScalarOnDevice => FindingKind::InvalidCall,
                OperandProblem::Range { .. } | OperandProblem::ScalarOnHost => FindingKind::OutOfBounds,
            },
            Self::GpuFault { .. }
            | Self::PastHostAllocation { .. }
            | Self::BadRange { problem: RangeProblem::PastEnd { .. }, .. } => FindingKind::OutOfBounds,
            Self::BadRange { problem: RangeProblem::Null, .. } | Self::FailedAllocation { .. } => {
                FindingKind::NullPointer
            }
            Self::BadRange { problem: RangeProblem::Freed, .. } => FindingKind::UseAfterFree,
            Self::BadFree(_) => FindingKind::InvalidFree,
            Self::StreamRace { .. } | Self::EarlyTime { .. } => FindingKind::StreamRace,
            Self::BadRange { .. }
            | Self::SwappedCopy { .. }
            | Self::SwappedSymbol
            | Self::NegativeSize { .. }
            | Self::BadArgument { .. }
            | Self::Capture(_) => FindingKind::InvalidCall,
            Self::LostOutput => FindingKind::LostOutput,
            Self::UnwrittenCopy { .. } => FindingKind::UnwrittenCopy,
            Self::Leak { .. } => FindingKind::Leak,
            Self::ShortDownload(_)
            | Self::MixedTypes { .. }
            | Self::FillValue { .. }
            | Self::PitchIgnored { .. }
            | Self::GeneratorNotStored(_)
            | Self::EarlyClock => FindingKind::Suspicious,
        }
    }

    /// What a call returns if it is refused for this bug.
    pub fn code(&self) -> ErrorCode {
        use CaptureMistake::*;
        match self {
            Self::RefusedLaunch(refusal) => refusal.code(),
            Self::GpuFault { code, .. } => *code,
            Self::GpuAssertion { .. } => ErrorCode::ASSERT,
            Self::BadOperand {
                problem: OperandProblem::Range { .. } | OperandProblem::ScalarOnHost, ..
            } => ErrorCode::ILLEGAL_ADDRESS,
            Self::NegativeSize { is_allocation: true, .. } => ErrorCode::MEMORY_ALLOCATION,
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
    /// The GPU shares managed memory with the host only while it is idle.
    ManagedWhileBusy,
    NullPointer,
    StackOverflow,
    DivisionByZero,
    UnreachableCode,
    Abort,
    WildAddress,
    /// A finding says more.
    InvalidFree,
}
