//! The CUDA compilers' errors and warnings.

use super::hints::{Topic, advise};
use super::{Report, Sources, in_plain_names};
use crate::output::{CellError, MACHINE_FAULT};
use warpbook_compiler::{CompileError, Diagnostic};
use warpbook_model::SourceLine;

pub fn cuda_report(diagnostic: &Diagnostic, sources: &Sources) -> Report {
    let span = |at: &Option<SourceLine>| sources.cuda(at.as_ref()?);
    let mut report = Report::new(diagnostic.is_error, &diagnostic.message).at(span(&diagnostic.at), "");
    for (note, at) in &diagnostic.notes {
        report = match span(at) {
            Some(span) => report.at(Some(span), note),
            None => report.note("note", note),
        };
    }
    advise(report, Topic::Cuda)
}

pub fn program_report(diagnostic: &Diagnostic, sources: &Sources) -> Report {
    advise(cuda_report(diagnostic, sources), Topic::Program)
}

pub fn cuda_error(error: &CompileError, sources: &Sources) -> CellError {
    match error {
        CompileError::Diagnostics(diagnostics) => {
            let errors = in_plain_names(diagnostics.iter().filter(|diagnostic| diagnostic.is_error).cloned());
            let reports: Vec<_> = errors.iter().map(|diagnostic| cuda_report(diagnostic, sources)).collect();
            Report::all_into_error(&reports, "CudaCompileError")
        }
        CompileError::Lookup(failure) => CellError::plain(failure.code.name(), &failure.message),
        CompileError::Tool(message) => advise(Report::error(message), Topic::Cuda).into_error(MACHINE_FAULT),
        CompileError::Cancelled => CellError::interrupted("Nothing was lost."),
    }
}
