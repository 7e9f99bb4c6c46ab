//! Words findings and errors for the learner. It knows what was found, and never how.

pub mod launch;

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
