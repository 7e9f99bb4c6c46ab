//! Runs PTX a warp at a time, and checks what it does.
//!
//! A [`Program`] is decoded once and shared. A [`Simulator`] is a device: it owns memory, loads programs as
//! modules and launches their kernels, to their end or as a [`Machine`] that can pause.
//! [`rehearse`] runs a kernel on a
//! copy of some other device's memory, for its findings alone.

mod code;
mod decode;
mod diagnose;
mod execute;
mod float;
pub mod follow;
pub mod hardware;
mod inspection;
mod lanes;
mod launch;
mod loaded;
mod machine;
mod memory;
mod observers;
mod program;
mod rehearsal;
pub mod sampling;
mod simulator;
mod speculate;

pub use inspection::Inspection;
pub use launch::{LaunchRequest, Monitor, Outcome, Progress, Unwatched};
pub use machine::{Machine, Status};
pub use memory::Written;
pub use observers::{Moment, ObserverSet, Until};
pub use program::{KernelInfo, Program};
pub use rehearsal::{BoundProgram, Coverage, MemoryView, Rehearsal, rehearse};
pub use simulator::{Config, ProgramHandle, Simulator};
