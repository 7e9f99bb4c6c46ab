//! Whole programs: reading nvcc's command line, building for either device, and what a running program tells.
//!
//! Nothing here knows of cells. `session/program.rs` runs programs in a notebook, and `nvcc` and `server` are
//! processes of their own.

mod build;
pub mod errors;
mod host_compiler;
mod invocation;
mod libraries;
pub mod magic;
mod notices;
mod nvcc;
pub mod server;
mod sources;
mod target;
pub mod tools;
mod unchecked;

pub use build::ProgramBuilder;
pub use invocation::{Input, Invocation};
pub use notices::{Told, present};
pub use target::Target;
