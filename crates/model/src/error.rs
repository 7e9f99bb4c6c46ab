//! Why the device did not do what it was asked, and what else it has to tell, as data.

use crate::command::Handle;
use crate::device::{Limit, Version};
use crate::trial::Purpose;
use crate::validation::LaunchRefusal;
use crate::{Bug, ErrorCode, Finding, SimulatorError, SourceLine, ThreadId};
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum DeviceError {
    Simulator(SimulatorError),
    /// With the driver's own text.
    Driver(ErrorCode, String),
    NoGpu(NoGpu),
    /// The GPU cannot be used again. `suspects` are the kernels that nothing had waited for.
    Lost {
        cause: Box<DeviceError>,
        assertions: Vec<Assertion>,
        suspects: Vec<String>,
    },
    /// The call has a bug, and is refused.
    Bug(Box<Finding>),
    /// A cooperative launch has more blocks than fit. That is no bug, as programs try it to learn how many do.
    CooperativeGrid(LaunchRefusal),
    /// A launch ran past the cap on its time.
    TimedOut(Duration),
    Interrupted,

    /// `held` is what the learner's buffers and variables take.
    OutOfMemory {
        wanted: u64,
        free: u64,
        total: u64,
        held: u64,
        is_capped: bool,
        is_simulator: bool,
    },
    OverlappingCopy,
    UnknownHandle(Handle),
    /// An event has no time: it was never recorded, or else it was created without timing.
    NoTime {
        is_timed: bool,
    },
    LimitRefused {
        limit: Limit,
        value: u64,
        cause: Box<DeviceError>,
    },

    NotLoaded {
        kernel: String,
        cause: Box<DeviceError>,
    },
    UnknownKernel,
    /// The compiler left this variable out.
    NoStorage(String),
    VariableResized(String),
    /// With the file and why it cannot be read, if the toolkit has one.
    NoDeviceRuntime(Option<(String, String)>),
    Cubin,
    /// One of NVIDIA's libraries, such as cuBLAS, is not installed.
    NoLibrary(String),
    /// This function of a library has failed with this status.
    Library(String, u32),

    Trial(TrialError),
    BadSetting {
        name: String,
        value: String,
        expected: SettingForm,
    },
    /// With the operating system's own text.
    System(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NoGpu {
    NoDriver,
    OldDriver {
        has: Version,
        needed: Version,
        for_toolkit: bool,
    },
    OldCard {
        name: String,
        has: Version,
        needed: Version,
        /// Whether an older toolkit would compile for it.
        for_toolkit: bool,
    },
    Prohibited {
        name: String,
    },
    /// With the value of `CUDA_VISIBLE_DEVICES`, if it is set.
    NoCard(Option<String>),
    /// What the driver said when it was started, or asked for a context.
    Refused(ErrorCode, String),
}

/// A device assertion that failed on a GPU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assertion {
    pub line: SourceLine,
    /// The signature of the function that holds it.
    pub function: String,
    pub condition: String,
    /// The lowest that failed, since the GPU's order changes from run to run.
    pub thread: ThreadId,
    pub count: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TrialError {
    Nested {
        inner: Purpose,
        outer: Purpose,
    },
    NotOpen,
    NoLaunch(Purpose),
    /// The launches `malloc` and do not `free`, or the reverse.
    UnbalancedHeap,
    NoRoomForBackup(Box<DeviceError>),
    /// This kernel has no `-G` build to trace.
    NoDebugBuild(String),
    /// The traced launches can reach more than this many bytes.
    TooMuchToTrace(u64),
    /// The worker that held the trace has started again.
    TraceLost,
    /// A trace has no answer, for this reason.
    BadQuestion(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SettingForm {
    Size,
    Seconds,
    Count,
    Card,
}

impl DeviceError {
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::Simulator(error) => error.code(),
            Self::Driver(code, _) | Self::NoGpu(NoGpu::Refused(code, _)) => *code,
            Self::NoGpu(NoGpu::NoDriver | NoGpu::OldDriver { .. }) => ErrorCode::INSUFFICIENT_DRIVER,
            Self::NoGpu(NoGpu::OldCard { .. }) => ErrorCode::NO_KERNEL_IMAGE_FOR_DEVICE,
            Self::NoGpu(NoGpu::Prohibited { .. }) => ErrorCode::DEVICES_UNAVAILABLE,
            Self::NoGpu(NoGpu::NoCard(_)) => ErrorCode::NO_DEVICE,
            Self::Lost { cause, .. }
            | Self::LimitRefused { cause, .. }
            | Self::NotLoaded { cause, .. }
            | Self::Trial(TrialError::NoRoomForBackup(cause)) => cause.code(),
            Self::Bug(finding) if let Bug::Host(bug) = &finding.bug => bug.code(),
            Self::CooperativeGrid(_) => ErrorCode::COOPERATIVE_LAUNCH_TOO_LARGE,
            Self::TimedOut(_) | Self::Interrupted => ErrorCode::LAUNCH_TIMEOUT,
            Self::OutOfMemory { .. } => ErrorCode::MEMORY_ALLOCATION,
            Self::UnknownHandle(_) | Self::NoTime { .. } => ErrorCode::INVALID_RESOURCE_HANDLE,
            Self::UnknownKernel => ErrorCode::INVALID_DEVICE_FUNCTION,
            Self::NoStorage(_) | Self::VariableResized(_) => ErrorCode::INVALID_SYMBOL,
            Self::NoDeviceRuntime(_) | Self::NoLibrary(_) => ErrorCode::FILE_NOT_FOUND,
            Self::Library(..) => ErrorCode::UNKNOWN,
            Self::Cubin | Self::Trial(TrialError::UnbalancedHeap) => ErrorCode::NOT_SUPPORTED,
            Self::System(_) => ErrorCode::OPERATING_SYSTEM,
            Self::Bug(_) | Self::OverlappingCopy | Self::Trial(_) | Self::BadSetting { .. } => {
                ErrorCode::INVALID_VALUE
            }
        }
    }

    /// Whether the code may be correct, and it is the simulator that lacks something.
    pub fn is_unsupported(&self) -> bool {
        match self {
            Self::NotLoaded { cause, .. } => cause.is_unsupported(),
            other => matches!(other, Self::Simulator(SimulatorError::Unsupported(_)) | Self::Cubin),
        }
    }
}

impl From<SimulatorError> for DeviceError {
    fn from(error: SimulatorError) -> Self {
        Self::Simulator(error)
    }
}

impl From<Finding> for DeviceError {
    fn from(finding: Finding) -> Self {
        Self::Bug(finding.into())
    }
}

impl From<std::io::Error> for DeviceError {
    fn from(error: std::io::Error) -> Self {
        Self::System(error.to_string())
    }
}

/// Something that the learner should know, and that is no bug.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Remark {
    NotRehearsed {
        kernel: String,
        reason: NotRehearsed,
    },
    /// The time between two events is an estimate for this card.
    EstimatedTime(String),
    /// What followed a launch of this kernel in a trial saw only a sample of its results.
    Sampled(String),
    CopiesNotTimed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum NotRehearsed {
    /// An event has been recorded, and the rehearsal would be a part of its time.
    Timing,
    /// It was captured into a graph, which NVIDIA's runtime runs.
    InGraph,
    AsksAboutDevice,
    NoDebugBuild,
    /// Its `-G` build is too large to decode within the budget.
    PastBudget,
    /// One of its variables could not be found on the GPU.
    UnknownVariable(String),
    /// Earlier work was still changing the memory.
    DeviceBusy,
    Simulator(SimulatorError),
}
