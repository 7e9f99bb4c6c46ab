//! What the server has to tell the learner.

use serde::{Deserialize, Serialize};
use warpbook_model::device::Report;
use warpbook_model::timeline::Timeline;
use warpbook_model::trial::Measurement;
use warpbook_model::validation::Resources;
use warpbook_model::{CompiledKernel, ErrorCode, Failure, SourceLine};

/// Why a program has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub message: String,
    /// With a label each. The line to blame comes first.
    pub lines: Vec<(SourceLine, String)>,
    pub fix: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FailedCall {
    /// The function that returned the error. There is none for a launch, or for a fault that nothing waited for.
    pub function: Option<String>,
    pub at: Option<SourceLine>,
    /// Whether it was called by a library, such as Thrust, which sees to its errors.
    pub is_in_library: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Notice {
    /// A finding, a note or progress, as for a cell.
    Device(Report),
    /// An error that `cudaGetLastError` never gave out, with every call that returned it. Only the source shows
    /// whether any of their results was looked at.
    Failure(Failure, Vec<FailedCall>),
    /// The launch that `--trace` has asked for, or why it cannot be shown.
    Trace(Result<warpbook_debugger::view::TraceView, Failure>),
    /// What a profiled program did, as it ends.
    Profile(Box<Measurement>, Timeline),
    /// The name under which findings will cite a source that the program gave to NVRTC, and its text.
    Source(String, String),
    Crash(Problem),
    /// The program was ended by the server.
    Stopped(ErrorCode, Problem),
}

pub trait Listener {
    fn hear(&mut self, notice: Notice);

    /// What ptxas says of a kernel, if it can be run.
    fn resources(&mut self, kernel: &CompiledKernel) -> Option<Resources>;

    /// More of the program's input. Nothing means its end.
    fn input(&mut self) -> Vec<u8>;
}
