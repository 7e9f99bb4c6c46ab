//! Each bug that can be found, with the evidence that its explanation needs.

use super::FindingKind;
use super::evidence::*;
use crate::profile::Action;
use crate::{HostBug, ThreadId};
use serde::{Deserialize, Serialize};

/// The thread that each variant speaks of is that of its [`Finding`](super::Finding).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Bug {
    /// An access beyond the ends of an array.
    Overrun {
        action: Action,
        element: ArrayElement,
        cause: Option<OverrunCause>,
    },
    /// The address is `excess` bytes past a multiple of the access's size.
    Misaligned {
        action: Action,
        element: ArrayElement,
        excess: u64,
    },
    NullPointer {
        action: Action,
        cause: Option<NullCause>,
    },
    UseAfterFree {
        action: Action,
        element: ArrayElement,
    },
    /// An access to a local variable of a function that has returned.
    DanglingLocal {
        action: Action,
    },
    /// A global address far from every allocation, with the parameter that it came from if that is known.
    NotDeviceMemory {
        action: Action,
        address: u64,
        parameter: Option<String>,
        cause: Option<PointerCause>,
    },
    /// An address in a space that cannot be accessed in this way.
    InvalidAddress {
        action: Action,
        address: u64,
    },
    ReadPastParameters,
    LocalAtomic {
        element: Option<ArrayElement>,
    },

    Assert {
        condition: String,
    },
    Trap,
    /// `stack_bytes` is the limit that was met. A rehearsal has the largest stack there is, and gives none.
    StackOverflow {
        callee: String,
        depth: u64,
        stack_bytes: Option<u64>,
    },
    NullCall,
    /// A call to an address that is not a device function's.
    InvalidCall {
        address: u64,
    },
    InvalidFree(FreedPointer),

    /// `grid.sync()` in a launch that is not cooperative.
    GridSyncNotCooperative,
    /// A child kernel is given a pointer to shared or local memory.
    PrivateChildArgument {
        child: String,
        parameter: String,
        memory: MemoryKind,
    },
    ChildNotLaunched {
        child: String,
        refusal: ChildRefusal,
    },

    /// Only `waiting` of a block's `threads` reach a barrier. `other` is one that skips it.
    SkippedBarrier {
        waiting: u64,
        threads: u64,
        other: ThreadId,
        instead: AfterSkipping,
    },
    /// As above, but the others end without doing anything more, which a GPU lets pass.
    BarrierInBranch {
        waiting: u64,
        threads: u64,
        other: ThreadId,
    },
    Deadlock {
        groups: Vec<WaitingThreads>,
        cause: DeadlockCause,
    },
    LaneOutsideMask {
        operation: WarpOperation,
        mask: u32,
        lane: u32,
    },
    /// Only this many lanes take part in a matrix operation.
    PartialWarp {
        lanes: u32,
    },

    /// `accesses` has the earlier one first.
    Race {
        accesses: [(ThreadId, Action); 2],
        element: Option<ArrayElement>,
        cause: RaceCause,
    },
    /// An access by a child kernel, and one by the `parent` that launched it.
    ChildRace {
        action: Action,
        element: Option<ArrayElement>,
        parent: String,
        parent_action: Action,
    },
    /// An access to shared memory that an asynchronous copy may still be filling.
    CopyNotAwaited {
        action: Action,
        element: Option<ArrayElement>,
    },
    Uninitialized {
        source: GarbageSource,
        used: GarbageUse,
    },
    /// An integer `/`, or `%`, by zero.
    DivisionByZero {
        is_remainder: bool,
    },

    /// An operation on finite numbers made a NaN or an infinity, which reached global memory.
    NotFinite {
        operation: Operation,
        /// The bits of each, as a `double`.
        operands: Vec<u64>,
        result: u64,
        /// The C name of the result's type.
        result_type: String,
        stored: Option<ArrayElement>,
    },
    SignedOverflow {
        operator: char,
        operands: [i64; 2],
    },
    BadFormat(FormatProblem),
    /// The last index of an array with several is outside its row. `element` is what is accessed in its place.
    ColumnPastRow {
        action: Action,
        element: ArrayElement,
        column: i64,
        columns: u64,
    },
    /// What was written through one `extern __shared__` array is read after a write through the `other`.
    AliasedSharedArrays {
        read: String,
        other: String,
    },
    /// Threads that do not work together all write the same elements.
    SameElementsWritten {
        element: ArrayElement,
    },
    /// A halving reduction leaves out this element, in a block of so many threads.
    PartialSumDropped {
        element: ArrayElement,
        threads: u64,
    },
    /// `other` gave `curand_init` the same arguments.
    SameGenerator {
        other: ThreadId,
    },

    Host(HostBug),
}

impl Bug {
    pub fn kind(&self) -> FindingKind {
        match self {
            Self::Overrun { .. }
            | Self::NotDeviceMemory { .. }
            | Self::InvalidAddress { .. }
            | Self::ReadPastParameters
            | Self::LocalAtomic { .. }
            | Self::InvalidCall { .. } => FindingKind::OutOfBounds,
            Self::Misaligned { .. } => FindingKind::Misaligned,
            Self::NullPointer { .. } | Self::NullCall => FindingKind::NullPointer,
            Self::UseAfterFree { .. } | Self::DanglingLocal { .. } => FindingKind::UseAfterFree,
            Self::Assert { .. } | Self::Trap => FindingKind::Assert,
            Self::StackOverflow { .. } => FindingKind::StackOverflow,
            Self::InvalidFree(_) => FindingKind::InvalidFree,
            Self::GridSyncNotCooperative
            | Self::PrivateChildArgument { .. }
            | Self::ChildNotLaunched { .. } => FindingKind::InvalidLaunch,
            Self::SkippedBarrier { .. }
            | Self::BarrierInBranch { .. }
            | Self::LaneOutsideMask { .. }
            | Self::PartialWarp { .. } => FindingKind::Barrier,
            Self::Deadlock { .. } => FindingKind::Deadlock,
            Self::Race { .. } | Self::ChildRace { .. } | Self::CopyNotAwaited { .. } => FindingKind::Race,
            Self::Uninitialized { .. } => FindingKind::Uninitialized,
            Self::DivisionByZero { .. } => FindingKind::DivisionByZero,
            Self::NotFinite { .. } => FindingKind::Nan,
            Self::SignedOverflow { .. } => FindingKind::Overflow,
            Self::BadFormat(_) => FindingKind::InvalidCall,
            Self::ColumnPastRow { .. }
            | Self::AliasedSharedArrays { .. }
            | Self::SameElementsWritten { .. }
            | Self::PartialSumDropped { .. }
            | Self::SameGenerator { .. } => FindingKind::Suspicious,
            Self::Host(bug) => bug.kind(),
        }
    }
}
