//! Turns CUDA definitions that accumulate into PTX.
//!
//! `syntax` reads a block into declarations. `store` keeps them, and writes the translation unit for the slice
//! that a kernel names. `build` runs NVRTC or nvcc on a unit. `slice_builder` drives the last two, for
//! the questions that `compiler` is asked.

mod build;
mod compiler;
mod error;
mod flags;
mod includes;
mod lookup;
mod slice_builder;
mod store;
mod syntax;

pub use compiler::{Block, Compiler, Defined};
pub use error::CompileError;
pub use includes::key_with_includes;
pub use slice_builder::Remark;
pub use syntax::lexer::is_zero_width;
pub use syntax::pasted::clean;
pub use syntax::{closing_brace, device_code, has_main};
pub use warpbook_toolkit::Toolkit;
pub use warpbook_toolkit::log::Diagnostic;

use warpbook_toolkit::{Compiled, ToolError};

/// Compiles one text with NVRTC, outside any notebook. Under `-G` its DWARF gets the types of functions'
/// `__shared__` variables, as a cell's does.
pub fn compile_text(
    toolkit: &Toolkit,
    source: &str,
    file_name: &str,
    flags: &[impl AsRef<str>],
) -> Result<Compiled, ToolError> {
    let is_debug = flags.iter().any(|flag| matches!(flag.as_ref(), "-G" | "--device-debug"));
    let marked = is_debug.then(|| syntax::with_marks(source, file_name));
    toolkit.nvrtc(marked.as_deref().unwrap_or(source), file_name, flags, None)
}
