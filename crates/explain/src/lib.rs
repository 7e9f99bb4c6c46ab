//! Words findings and errors for the learner. It knows what was found, and never how.

mod errors;
pub mod estimate;
mod finding;
pub mod hints;
pub mod launch;
mod simulator;

pub use errors::{failure, missing_library, no_gpu, remark};
pub use finding::host::{LAUNCH, call_name, crash, label as host_label};
pub use finding::{FindingText, block_name, element_name, finding, index_text, thread_name};
pub use simulator::{limit_name, simulator_error, size_text};

/// The language of the learner's host code, which decides how a fix is worded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// A cell, with the prelude.
    Rust,
    /// A whole program, with CUDA's runtime API.
    C,
}

impl Language {
    /// Picks one of two wordings.
    pub fn choose<T>(self, rust: T, c: T) -> T {
        if self == Self::Rust { rust } else { c }
    }
}
