//! What a cell's text means: which parts are commands, CUDA and Rust.

mod cuda_files;
mod discard;
mod draft;
mod exercise;
mod launch;
mod layouts;
mod lexer;
mod long_lists;
mod mentions;
mod rewrite;
mod split;
mod unshown;

pub use cuda_files::{CudaFile, block_name, cuda_files, file_name, line_at};
pub use discard::{is_discarded, tests_results};
pub use draft::Draft;
pub use exercise::ExerciseLine;
pub use layouts::Layouts;
pub use lexer::{is_odd_space, is_word};
pub use long_lists::reveal as reveal_long_lists;
pub use mentions::mentions;
pub use rewrite::{MARKER, Rewritten};
pub use split::{Cell, Step, is_complete, normalise, split, split_in_block, split_with_locals};
pub use unshown::drops_a_picture;

use std::ops::Range;

/// A cell that cannot be taken apart.
#[derive(Debug, PartialEq, Eq)]
pub struct SyntaxError {
    pub message: String,
    pub hint: String,
    pub at: Range<usize>,
    /// Whether more text at the end could fix it.
    is_unfinished: bool,
}

impl SyntaxError {
    fn new(at: Range<usize>, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { message: message.into(), hint: hint.into(), at, is_unfinished: false }
    }

    fn never_closed(at: Range<usize>, opening: impl std::fmt::Display, hint: &str) -> Self {
        Self { is_unfinished: true, ..Self::new(at, format!("this `{opening}` is never closed"), hint) }
    }
}

#[cfg(test)]
mod tests;
