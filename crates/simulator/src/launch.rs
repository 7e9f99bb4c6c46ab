//! What is asked of a launch, and what comes of it.

use warpbook_model::footprint::Footprint;
use warpbook_model::{Finding, Shape, SimulatorError};

#[derive(Clone, Copy, Debug)]
pub struct LaunchRequest<'a> {
    /// The name of the `.entry` in the PTX.
    pub entry: &'a str,
    /// The kernel's name as the learner wrote it, for findings.
    pub name: &'a str,
    pub shape: Shape,
    /// The bytes of each parameter.
    pub arguments: &'a [&'a [u8]],
    /// Whether the blocks may wait for each other, as with `grid.sync()`.
    pub cooperative: bool,
}

/// Watches a launch, from the thread that started it.
pub trait Monitor {
    /// Called every few milliseconds. Returning false ends the launch with `cudaErrorLaunchTimeout`.
    fn proceed(&mut self, _progress: Progress) -> bool {
        true
    }

    /// Takes `printf` output as it comes.
    fn print(&mut self, _text: &[u8]) {}

    /// Where to put the bytes that a checked launch accesses, if they are wanted. Finding them takes time.
    fn footprint(&mut self) -> Option<&mut Footprint> {
        None
    }
}

/// Never cancels, and drops what is printed.
pub struct Unwatched;

impl Monitor for Unwatched {}

/// Collects what is printed.
impl Monitor for Vec<u8> {
    fn print(&mut self, text: &[u8]) {
        self.extend_from_slice(text);
    }
}

/// `blocks_done` can step back, when blocks that ran on several threads must be run again in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub blocks_done: u64,
    pub blocks: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    /// Warnings in the order met, then the error that ended the launch, if one did.
    pub findings: Vec<Finding>,
    /// Set with every error finding, and without one for a refused, unsupported or cancelled launch.
    /// The simulator stays usable.
    pub error: Option<SimulatorError>,
}

impl From<SimulatorError> for Outcome {
    fn from(error: SimulatorError) -> Self {
        Self { findings: Vec::new(), error: Some(error) }
    }
}
