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
    Uninitialized {
        source: GarbageSource,
        used: GarbageUse,
    },
    /// An integer `/`, or `%`, by zero.
    DivisionByZero {
        is_remainder: bool,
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
            Self::SkippedBarrier { .. } | Self::LaneOutsideMask { .. } | Self::PartialWarp { .. } => {
                FindingKind::Barrier
            }
            Self::Deadlock { .. } => FindingKind::Deadlock,
            Self::Race { .. } => FindingKind::Race,
            Self::Uninitialized { .. } => FindingKind::Uninitialized,
            Self::DivisionByZero { .. } => FindingKind::DivisionByZero,
            Self::Host(bug) => bug.kind(),
        }
    }
}
