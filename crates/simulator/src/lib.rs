//! Runs PTX a warp at a time, and checks what it does.
//!
//! A [`Program`] is decoded once and shared. A [`Simulator`] is a device: it owns memory, loads programs as
//! modules and launches their kernels, each to its end before the call returns. [`rehearse`] runs a kernel on a
//! copy of some other device's memory, for its findings alone.

mod check;
mod code;
mod decode;
mod diagnose;
mod execute;
mod float;
pub mod hardware;
mod lanes;
mod launch;
mod loaded;
mod memory;
mod profile;
mod program;
mod rehearsal;
mod simulator;
mod speculate;

pub use launch::{LaunchRequest, Monitor, Outcome, Progress, Unwatched};
pub use memory::Written;
pub use profile::Inspection;
pub use program::{KernelInfo, Program};
pub use rehearsal::{BoundProgram, Coverage, MemoryView, Rehearsal, rehearse};
pub use simulator::{Config, ProgramHandle, Simulator};
