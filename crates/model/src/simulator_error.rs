//! Why the simulator did not do what it was asked, as data. The `explain` crate words it.

use crate::validation::LaunchRefusal;
use crate::{DeviceAddress, ErrorCode, Finding};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SimulatorError {
    /// The kernel made an error, for which CUDA has this code.
    Fault(Box<Finding>, ErrorCode),
    /// The kernel may be correct, but the simulator lacks the feature that is named.
    Unsupported(String),
    Unknowable(Unknowable),
    Cancelled,
    Refused(LaunchRefusal),
    OutOfMemory {
        wanted: u64,
        free: u64,
    },
    HostOutOfMemory,
    /// With what the reader of PTX says is wrong.
    InvalidPtx(String),
    NoSuchKernel(String),
    NoSuchVariable(String),
    /// The arguments do not have the sizes of this kernel's parameters.
    WrongArguments(String),
    /// Memory that cannot be read, written, mapped or freed as asked.
    InvalidRange {
        address: DeviceAddress,
        bytes: u64,
    },
    /// The heap's size cannot be set once a kernel that uses `malloc` has been launched.
    HeapIsFixed,
    /// Nor can that of the buffer for `printf`, once a kernel that prints has been.
    PrintfBufferIsFixed,
    StackTooLarge {
        limit: u64,
    },
}

/// Why a run on a copy of a device's memory cannot tell what the device itself would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unknowable {
    UsesGpuHeap,
    FreesGpuHeap,
    CallsGpuFunction,
    WaitsForSkippedBlock,
    WaitsForOtherWork,
    /// Reading the device's memory failed with this code.
    Unreadable(ErrorCode),
}

impl SimulatorError {
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::Fault(_, code) => *code,
            Self::Unsupported(_) | Self::Unknowable(_) => ErrorCode::NOT_SUPPORTED,
            Self::Cancelled => ErrorCode::LAUNCH_TIMEOUT,
            Self::Refused(refusal) => refusal.code(),
            Self::OutOfMemory { .. } | Self::HostOutOfMemory => ErrorCode::MEMORY_ALLOCATION,
            Self::InvalidPtx(_) => ErrorCode::INVALID_PTX,
            Self::NoSuchKernel(_) => ErrorCode::INVALID_DEVICE_FUNCTION,
            Self::NoSuchVariable(_) => ErrorCode::INVALID_SYMBOL,
            Self::WrongArguments(_)
            | Self::InvalidRange { .. }
            | Self::HeapIsFixed
            | Self::PrintfBufferIsFixed
            | Self::StackTooLarge { .. } => ErrorCode::INVALID_VALUE,
        }
    }
}
