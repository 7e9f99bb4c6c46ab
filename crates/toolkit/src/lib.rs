//! NVIDIA's tools: finding them, running them, and reading their flags and logs.
//!
//! A [`Toolkit`] is found once. NVRTC is a library, which is called in this process or in one of its own. Every
//! other tool is a program, and goes through [`run`]. Nothing here knows of cells.

pub mod cache;
pub mod flags;
mod installation;
pub mod log;
mod nvcc;
mod nvrtc;
mod nvrtc_process;
pub mod ptxas;
mod runner;
pub mod stand_ins;

pub use installation::{Toolkit, ToolkitError};
pub use nvrtc::Compiled;
pub use runner::{ToolError, run};
