//! Running a cell's Rust, through evcxr.
//!
//! evcxr decides what to compile and keeps track of variables. The `cargo` that it calls is
//! this program ([`shim`]), and so is the process that runs its builds ([`cell_process`]).

mod build_lock;
pub mod cell_process;
mod compile;
mod engine;
mod library;
mod link;
mod patch;
pub mod prelude;
pub mod shim;
mod toolchain;
mod user_config;
pub mod variables;

pub use engine::{Engine, Environment};
pub use toolchain::RustToolchain;
