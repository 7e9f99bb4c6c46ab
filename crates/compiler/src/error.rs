//! Why the compiler gives no answer.

use std::fmt;
use warpbook_model::Failure;
use warpbook_toolkit::ToolError;
use warpbook_toolkit::log::Diagnostic;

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

impl From<ToolError> for CompileError {
    fn from(error: ToolError) -> Self {
        match error {
            ToolError::Rejected(log) => Diagnostic::unplaced(log.trim()).into(),
            ToolError::Machine(why) => Self::Tool(why),
            ToolError::Cancelled => Self::Cancelled,
        }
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
