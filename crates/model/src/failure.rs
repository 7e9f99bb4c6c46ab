//! An error with the CUDA runtime's name and number for it.

use serde::{Deserialize, Serialize};
use std::fmt;

/// What ptxas, and the driver that runs it, say of a call to a function that the module lacks.
pub const UNLINKED_CODE: &str = "Unresolved extern function";

/// A `cudaError_t`. The driver uses the same numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ErrorCode(pub u32);

macro_rules! error_codes {
    ($($constant:ident = $number:literal $name:literal,)*) => {
        impl ErrorCode {
            $(pub const $constant: Self = Self($number);)*

            pub fn name(self) -> &'static str {
                match self.0 {
                    $($number => concat!("cudaError", $name),)*
                    _ => "cudaErrorUnknown",
                }
            }
        }
    };
}

error_codes! {
    INVALID_VALUE = 1 "InvalidValue",
    MEMORY_ALLOCATION = 2 "MemoryAllocation",
    INITIALIZATION = 3 "InitializationError",
    UNLOADING = 4 "CudartUnloading",
    INVALID_CONFIGURATION = 9 "InvalidConfiguration",
    INVALID_PITCH = 12 "InvalidPitchValue",
    INVALID_SYMBOL = 13 "InvalidSymbol",
    INVALID_CHANNELS = 20 "InvalidChannelDescriptor",
    INVALID_DIRECTION = 21 "InvalidMemcpyDirection",
    INVALID_FILTER = 26 "InvalidFilterSetting",
    INVALID_NORM = 27 "InvalidNormSetting",
    INSUFFICIENT_DRIVER = 35 "InsufficientDriver",
    DEVICES_UNAVAILABLE = 46 "DevicesUnavailable",
    LAUNCH_MAX_DEPTH_EXCEEDED = 65 "LaunchMaxDepthExceeded",
    LAUNCH_PENDING_COUNT_EXCEEDED = 69 "LaunchPendingCountExceeded",
    INVALID_DEVICE_FUNCTION = 98 "InvalidDeviceFunction",
    NO_DEVICE = 100 "NoDevice",
    INVALID_DEVICE = 101 "InvalidDevice",
    INVALID_KERNEL_IMAGE = 200 "InvalidKernelImage",
    INVALID_CONTEXT = 201 "DeviceUninitialized",
    NO_KERNEL_IMAGE_FOR_DEVICE = 209 "NoKernelImageForDevice",
    UNSUPPORTED_LIMIT = 215 "UnsupportedLimit",
    PEER_ACCESS_UNSUPPORTED = 217 "PeerAccessUnsupported",
    INVALID_PTX = 218 "InvalidPtx",
    UNSUPPORTED_PTX_VERSION = 222 "UnsupportedPtxVersion",
    INVALID_SOURCE = 300 "InvalidSource",
    FILE_NOT_FOUND = 301 "FileNotFound",
    OPERATING_SYSTEM = 304 "OperatingSystem",
    INVALID_RESOURCE_HANDLE = 400 "InvalidResourceHandle",
    ILLEGAL_STATE = 401 "IllegalState",
    SYMBOL_NOT_FOUND = 500 "SymbolNotFound",
    NOT_READY = 600 "NotReady",
    ILLEGAL_ADDRESS = 700 "IllegalAddress",
    LAUNCH_OUT_OF_RESOURCES = 701 "LaunchOutOfResources",
    LAUNCH_TIMEOUT = 702 "LaunchTimeout",
    PEER_ACCESS_NOT_ENABLED = 705 "PeerAccessNotEnabled",
    CONTEXT_IS_DESTROYED = 709 "ContextIsDestroyed",
    ASSERT = 710 "Assert",
    ALREADY_REGISTERED = 712 "HostMemoryAlreadyRegistered",
    NOT_REGISTERED = 713 "HostMemoryNotRegistered",
    HARDWARE_STACK = 714 "HardwareStackError",
    ILLEGAL_INSTRUCTION = 715 "IllegalInstruction",
    MISALIGNED_ADDRESS = 716 "MisalignedAddress",
    INVALID_ADDRESS_SPACE = 717 "InvalidAddressSpace",
    INVALID_PC = 718 "InvalidPc",
    LAUNCH_FAILURE = 719 "LaunchFailure",
    COOPERATIVE_LAUNCH_TOO_LARGE = 720 "CooperativeLaunchTooLarge",
    NOT_SUPPORTED = 801 "NotSupported",
    SYSTEM_DRIVER_MISMATCH = 803 "SystemDriverMismatch",
    CAPTURE_UNSUPPORTED = 900 "StreamCaptureUnsupported",
    CAPTURE_INVALIDATED = 901 "StreamCaptureInvalidated",
    CAPTURE_MERGE = 902 "StreamCaptureMerge",
    CAPTURE_UNMATCHED = 903 "StreamCaptureUnmatched",
    CAPTURE_UNJOINED = 904 "StreamCaptureUnjoined",
    CAPTURE_ISOLATION = 905 "StreamCaptureIsolation",
    CAPTURE_IMPLICIT = 906 "StreamCaptureImplicit",
    CAPTURED_EVENT = 907 "CapturedEvent",
    CAPTURE_WRONG_THREAD = 908 "StreamCaptureWrongThread",
    UPDATE_FAILURE = 910 "GraphExecUpdateFailure",
    UNKNOWN = 999 "Unknown",
}

impl ErrorCode {
    /// Whether it is a kernel's fault, after which a GPU refuses everything.
    pub fn is_sticky(self) -> bool {
        matches!(self.0, 700 | 702 | 710 | 714..=719)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub code: ErrorCode,
    /// For the learner: the cause, and the fix where one is known.
    pub message: String,
    pub mistake: Option<Mistake>,
}

/// A cause of an error that a lesson teaches, where the code alone does not show it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mistake {
    /// A struct has its fields elsewhere in Rust than in CUDA.
    StructLayout,
    /// A buffer of numbers is given for a `T**`.
    FlatMatrix,
    /// A number is given for a pointer, or a buffer for a number.
    ValueOrPointer,
    CopyLength,
    LateHeapSize,
    UnlinkedCode,
    /// PTX or a cubin lacks the kernel, or does not suit the device.
    WrongImage,
    /// A flag names an architecture that the toolkit no longer has.
    DroppedArchitecture,
    /// `assert_close` found a difference, which is no error of CUDA's.
    WrongResult,
}

impl Failure {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), mistake: None }
    }

    pub fn caused_by(self, mistake: impl Into<Option<Mistake>>) -> Self {
        Self { mistake: mistake.into(), ..self }
    }

    pub fn invalid_value(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::INVALID_VALUE, message)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}): {}", self.code.name(), self.code.0, self.message)
    }
}

impl std::error::Error for Failure {}
