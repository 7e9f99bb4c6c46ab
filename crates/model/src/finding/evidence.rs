//! The parts of a [`Bug`](super::Bug): the memory that it is about, and its likely cause.

use crate::validation::LaunchRefusal;
use crate::{DataType, DeviceAddress};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MemoryKind {
    Global,
    Heap,
    Shared,
    DynamicShared,
    Local,
}

/// Some bytes in an array, or beyond its ends. A single variable counts as an array.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArrayElement {
    /// The learner's name for the array.
    pub name: Option<String>,
    pub memory: MemoryKind,
    /// Where the array starts, if it is in global memory.
    pub start: Option<DeviceAddress>,
    /// An array of no stated length if it is reached through a pointer.
    pub array_type: DataType,
    pub array_bytes: u64,
    /// In bytes, from the start of the array.
    pub offset: i64,
    pub bytes: u64,
}

impl ArrayElement {
    /// The size of what the outermost index counts.
    pub fn stride(&self) -> Option<u64> {
        let DataType::Array { of, .. } = &self.array_type else { return None };
        Some(of.size()).filter(|&size| size > 0)
    }

    pub fn starts_inside(&self) -> bool {
        (self.offset as u64) < self.array_bytes
    }

    /// The outermost index, and the array's length in the same unit.
    pub fn index_and_length(&self) -> (i64, u64) {
        let stride = self.stride().unwrap_or(self.bytes);
        (self.offset.div_euclid(stride as i64), self.array_bytes / stride)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum OverrunCause {
    /// An `extern __shared__` array, in a launch that gave it no size.
    NoDynamicShared,
    DynamicSharedInElements,
    DynamicSharedTooSmall,
    GarbageIndex,
    UnsignedWrapped,
    IndexOverflowed,
    NegativeIndex,
    RoomForOne {
        threads: u64,
    },
    MissingGuard {
        threads: u64,
    },
    MissingRowOrColumnGuard {
        threads: u64,
    },
    /// As either of the above, but the access is under a condition already.
    GuardTooWide {
        threads: u64,
    },
    BlockTooWide {
        width: u32,
    },
    MallocInElements,
    OffByOne,
    FarPastEnd,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NullCause {
    Parameter(String),
    HeapFull { heap_bytes: u64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PointerCause {
    NeverSet,
    HostPointer,
    /// A host pointer in a field of a struct that is a parameter.
    HostPointerInStruct,
    /// The `this` that a lambda has captured.
    CapturedThis,
    /// The table of virtual functions of an object that the host made.
    VirtualTable,
}

/// What `free` in a kernel was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FreedPointer {
    FreedAlready,
    Shared,
    Local,
    InsideBlock { offset: u64 },
    NotFromHeap,
    Unknown { address: u64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChildRefusal {
    Shape(LaunchRefusal),
    TooManyPending { limit: u64 },
}

/// What a thread that skips a barrier does, and on which line if that is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AfterSkipping {
    GoesOn { line: Option<u32> },
    WaitsAtAnother { line: Option<u32> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WarpOperation {
    Sync,
    Matrix,
    Shuffle,
    Vote,
    Match,
    Reduction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WaitingFor {
    Barrier(u8),
    Lanes(WarpOperation),
    MemoryToChange,
}

/// Threads that wait at one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WaitingThreads {
    pub threads: u64,
    pub waiting_for: WaitingFor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeadlockCause {
    MaskNamesAbsentLanes,
    BarrierCountTooLarge,
    BlocksNotResident,
    NoThreadLeft,
    CircularWait,
    GridSyncSkipped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RaceCause {
    AliasedDynamicShared,
    PlainReadOfAtomic,
    BlockScopeAtomic,
    SamePlaceWritten,
    LostUpdate,
    WholeLoopInEachThread,
    MissingFence,
    /// One block sets a value, and others update it atomically.
    SetInSameLaunch,
    AcrossBlocks,
    VolatileWarp,
    InPlaceInGlobalMemory,
    InPlaceOnOneLine,
    MissingSecondBarrier,
    MissingBarrier,
}

/// What made a floating-point value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operation {
    Operator(char),
    Function(String),
    Conversion,
}

/// What a kernel's `printf` lacks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FormatProblem {
    /// A length modifier, and the letter after it.
    Modifier(char, char),
    TooManyArguments,
}

/// Where an uninitialised value was first met.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GarbageSource {
    Memory(ArrayElement),
    /// Memory that cannot be put down to any array.
    UnknownMemory,
    /// A variable that lives in a register.
    Variable,
    /// A shuffle from this lane, which takes no part in it.
    AbsentLane(u32),
}

/// How an uninitialised value comes to matter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GarbageUse {
    Branch,
    Address,
    Printed,
    Atomic,
    /// An atomic updates the uninitialised memory itself.
    Accumulator,
    Stored,
}
