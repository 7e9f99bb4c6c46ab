//! What the building of whole programs shares with that of cells.

use crate::Diagnostic;
use crate::syntax::source::{Source, relocate};
use warpbook_model::SourceLine;

/// The text with what web pages add made plain, and its comments blank. Every token keeps its line and column.
pub fn clean(text: &str) -> String {
    crate::syntax::pasted::clean(text)
}

/// Reads a log of nvcc's. Columns are known for positions in `file`, whose text this is.
pub fn diagnostics(log: &str, file: &str, text: &str) -> Vec<Diagnostic> {
    let top = relocate(&SourceLine { file: file.into(), line: 1, column: 1 });
    crate::build::log::read(log, &Source::of(format!("{top}{text}")))
}
