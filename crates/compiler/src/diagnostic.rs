//! What goes wrong, in the learner's terms.

use std::fmt;
use warpbook_model::{Failure, SourceLine};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub is_error: bool,
    pub message: String,
    /// Columns count characters. For a fault inside a header, this is the learner's line that led there.
    pub at: Option<SourceLine>,
    pub notes: Vec<(String, Option<SourceLine>)>,
}

impl Diagnostic {
    pub(crate) fn error(message: impl Into<String>, at: SourceLine) -> Self {
        Self { is_error: true, message: message.into(), at: Some(at), notes: Vec::new() }
    }

    pub(crate) fn warning(message: impl Into<String>, at: SourceLine) -> Self {
        Self { is_error: false, ..Self::error(message, at) }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = |at: &Option<SourceLine>| {
            at.as_ref().map_or(String::new(), |at| format!("{}:{}:{}: ", at.file, at.line, at.column))
        };
        let severity = if self.is_error { "error" } else { "warning" };
        write!(f, "{}{severity}: {}", place(&self.at), self.message)?;
        self.notes.iter().try_for_each(|(note, at)| write!(f, "\n  {}{note}", place(at)))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CompileError {
    /// The source is wrong. At least one of these is an error.
    Diagnostics(Vec<Diagnostic>),
    /// No kernel or variable answers to the name, or a block's flags are wrong.
    Lookup(Failure),
    /// A compiler is missing or broken.
    Tool(String),
    Cancelled,
}

impl From<Diagnostic> for CompileError {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Diagnostics(vec![diagnostic])
    }
}

impl fmt::Display for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Diagnostics(all) => {
                f.write_str(&all.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n"))
            }
            Self::Lookup(failure) => f.write_str(&failure.message),
            Self::Tool(message) => f.write_str(message),
            Self::Cancelled => f.write_str("compilation was interrupted"),
        }
    }
}

impl std::error::Error for CompileError {}
