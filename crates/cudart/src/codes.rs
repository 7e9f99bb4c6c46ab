//! The runtime's errors that only whole programs meet.

use warpbook_model::ErrorCode;

macro_rules! codes {
    ($($constant:ident = $number:literal $name:literal,)*) => {
        $(pub const $constant: ErrorCode = ErrorCode($number);)*

        /// The runtime's name for any error of a program's.
        pub fn error_name(code: ErrorCode) -> &'static str {
            match code.0 {
                $($number => concat!("cudaError", $name),)*
                _ => code.name(),
            }
        }
    };
}

codes! {
    INVALID_PITCH = 12 "InvalidPitchValue",
    INVALID_CHANNELS = 20 "InvalidChannelDescriptor",
    INVALID_DIRECTION = 21 "InvalidMemcpyDirection",
    INVALID_FILTER = 26 "InvalidFilterSetting",
    INVALID_NORM = 27 "InvalidNormSetting",
    PEER_ACCESS_UNSUPPORTED = 217 "PeerAccessUnsupported",
    ILLEGAL_STATE = 401 "IllegalState",
    PEER_ACCESS_NOT_ENABLED = 705 "PeerAccessNotEnabled",
    ALREADY_REGISTERED = 712 "HostMemoryAlreadyRegistered",
    NOT_REGISTERED = 713 "HostMemoryNotRegistered",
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
}
