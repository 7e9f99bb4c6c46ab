//! The names in scope in every cell.
//!
//! This crate is built once, as a shared library that every cell links to, so its statics exist once. It is
//! thin: the device is in the worker, and compiling and drawing are in the kernel process.

extern crate self as warpbook;

mod argument;
mod buffer;
mod closeness;
mod connection;
pub mod data;
mod device;
mod device_copy;
mod error;
pub mod exercise;
mod grid;
mod image;
mod insight;
mod interrupt;
mod launch;
mod layout;
mod libraries;
mod module;
mod notebook;
mod number;
mod pinned;
pub mod plot;
mod pointer;
mod prebuilt;
mod random;
mod runtime;
mod show;
mod stream;
mod symbol;
mod texture;
mod variables;
mod vectors;

pub use buffer::DeviceBuffer;
pub use closeness::{assert_close, assert_close_relative};
pub use device::{Device, device, device_reset, free_memory, get_limit, set_limit, synchronize};
pub use device_copy::DeviceCopy;
pub use error::CudaError;
pub use grid::blocks;
pub use half::{bf16, f16};
pub use image::Image;
pub use insight::{Bench, Comparison, Inspection, bench, compare, inspect};
pub use insight::{Cause, Trace, trace};
pub use insight::{Timeline, timeline};
pub use launch::{Kernel, compile, kernel};
pub use libraries::{cublas, cufft, curand};
pub use module::Module;
pub use pinned::PinnedBuffer;
pub use plot::Plot;
pub use pointer::DevicePtr;
pub use random::random;
pub use stream::{Event, Stream};
pub use symbol::{get_symbol, set_symbol};
pub use texture::Texture;
pub use vectors::*;
pub use warpbook_derive::DeviceCopy;
pub use warpbook_model::device::Limit;

/// A `let` that evcxr does not see, and so does not try to keep for later cells.
#[doc(hidden)]
#[macro_export]
macro_rules! __local {
    ($($statement:tt)*) => { $($statement)*; };
}

/// What generated code calls. It changes freely between releases.
#[doc(hidden)]
pub mod __internal {
    pub use crate::argument::{Argument, KernelArgument};
    pub use crate::device_copy::{StructLayout, value_argument};
    pub use crate::launch::{ByName, ByVariable, Launch, Probe, Target};
    pub use crate::prebuilt::compile_for_common_types;
    pub use crate::runtime::{catch_unwind, failed, unwound};
    pub use crate::show::{ShowValue, show_last};
    pub use warpbook_model::{DataType, Field};

    pub mod variables {
        pub use crate::variables::{VariableStore, create_variable_store};
    }
}
