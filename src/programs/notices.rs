//! Turns what a running program's server tells into what the learner reads.

use super::unchecked::is_ignored;
use crate::explain::{Origin, Report, Source, Sources, with_hint};
use warpbook_api::{FailedCall, Notice, Problem};
use warpbook_explain::{Language, hints};
use warpbook_model::{Failure, device};

pub enum Told {
    Device(device::Report),
    Shown(Vec<crate::output::Bundle>),
    /// With the error's name.
    Error(String, Report),
}

fn report(problem: Problem, sources: &Sources) -> Report {
    let at = |report: Report, (line, label): &(_, String)| report.at(sources.cuda(line), label);
    let mut report = problem.lines.iter().fold(Report::error(problem.message), at);
    report.notes.extend((!problem.fix.is_empty()).then_some(("hint", problem.fix)));
    report
}

fn unchecked(failure: &Failure, first: &FailedCall, sources: &Sources) -> Report {
    let is_fault = failure.code.is_sticky();
    let (label, hint) = match (&first.function, is_fault) {
        (None, true) => (
            "nothing waited for this launch, so its error was never checked".into(),
            "Call `cudaDeviceSynchronize()` after the last launch, and check what it returns.",
        ),
        (None, false) => (
            "this launch failed, and its error was never checked".into(),
            "A launch returns nothing. Check `cudaGetLastError()` right after it.",
        ),
        (Some(function), true) => (
            format!("`{function}` returned the kernel's error, which was never checked"),
            "A kernel's fault is returned by the next call that waits, and by every call after it. Check what each \
             call returns.",
        ),
        (Some(function), false) => (
            format!("`{function}` failed, and its result was never checked"),
            "Every call of the runtime returns a `cudaError_t`. Compare it with `cudaSuccess`, and print \
             `cudaGetErrorString` of it.",
        ),
    };
    let report = Report::error(failure.to_string());
    match first.at.as_ref().and_then(|at| sources.cuda(at)) {
        Some(span) => report.at(Some(span), label),
        None => report.note("note", label.replace("this launch", "the launch")),
    }
    .note("hint", hint)
}

/// Gives nothing for an error that the program has seen to.
pub fn present(notice: Notice, sources: &mut Sources) -> Option<Told> {
    Some(match notice {
        Notice::Source(file, text) => {
            let source = Source { origin: Origin::File("the source given to NVRTC".into()), text };
            sources.name_cuda(&file, source.into());
            return None;
        }
        Notice::Device(report) => Told::Device(report),
        Notice::Trace(Ok(view)) => Told::Shown(vec![crate::trace::trace_bundle(&view, sources, Language::C)]),
        Notice::Profile(measurement, timeline) => {
            match crate::insight::profile_bundles(&measurement, &timeline, sources) {
                Ok(bundles) => Told::Shown(bundles),
                Err(why) => {
                    Told::Device(device::Report::Note(format!("The profile cannot be shown: {why}.")))
                }
            }
        }
        Notice::Trace(Err(failure)) => {
            Told::Error(failure.code.name().into(), Report::error(format!("`--trace`: {}", failure.message)))
        }
        Notice::Crash(problem) => Told::Error("ProgramCrashed".into(), report(problem, sources)),
        Notice::Stopped(code, problem) => Told::Error(code.name().into(), report(problem, sources)),
        Notice::Failure(failure, calls) => {
            let first = calls.first().filter(|_| calls.iter().all(|call| is_ignored(call, sources)))?;
            Told::Error(
                failure.code.name().into(),
                with_hint(
                    unchecked(&failure, first, sources),
                    hints::for_failure(&failure, Language::C).or(Some(hints::UNCHECKED_ERROR)),
                ),
            )
        }
    })
}
