//! What nvcc, the host's compiler and the linkers said, as reports.

use super::libraries::Library;
use crate::explain::{Report, Sources, in_plain_names, program_report};
use regex::Regex;
use std::path::Path;
use std::sync::LazyLock;
use warpbook_model::SourceLine;
use warpbook_toolkit::Toolkit;
use warpbook_toolkit::log::{self, Diagnostic};

const MOST_NOTES: usize = 4;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static LINKER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?m)^(?:\S*ld\S*: )?(?:(?<file>[^:\n]+):(?<line>\d+):)?.*?(?<what>undefined reference to|multiple definition of) `(?<name>[^'\n]+)'",
    )
});

fn of_linker(log: &str, is_simulator: bool) -> impl Iterator<Item = Diagnostic> {
    LINKER.captures_iter(log).map(move |found| {
        let name = found["name"].trim_end_matches("_v2");
        let is_nvidias = Library::of_function(name).is_some() || name.starts_with("npp");
        let message = match is_simulator && is_nvidias && found["what"].starts_with("undefined") {
            true => format!("`{name}` is not supported on the simulator. This program needs a GPU"),
            false => format!("{} `{name}`", &found["what"]),
        };
        let at = found.name("file").zip(found.name("line").and_then(|line| line.as_str().parse().ok()));
        let at = at.filter(|_| name != "main").map(|(file, line)| SourceLine {
            file: file.as_str().into(),
            line,
            column: 0,
        });
        Diagnostic { at, ..Diagnostic::unplaced(message) }
    })
}

/// Blames the learner's own line for what went wrong inside a header of the toolkit's.
fn blame_learners_line(diagnostic: &mut Diagnostic, toolkit: &Toolkit) {
    let is_foreign = |at: &SourceLine| {
        Path::new(&at.file).starts_with(toolkit.root())
            || ["/include/c++/", "/include/crt/", "/share/warpbook/include/"]
                .iter()
                .any(|it| at.file.contains(it))
    };
    let own = diagnostic.notes.iter().filter_map(|(_, at)| at.clone()).find(|at| !is_foreign(at));
    if diagnostic.at.as_ref().is_some_and(is_foreign) && own.is_some() {
        let header = std::mem::replace(&mut diagnostic.at, own);
        diagnostic.notes = vec![("in this header".into(), header)];
    }
    diagnostic.notes.retain(|(_, at)| {
        at.as_ref()
            .is_none_or(|at| !["/superseded.h", "/removed_fields.h"].iter().any(|it| at.file.ends_with(it)))
    });
    diagnostic.notes.truncate(MOST_NOTES);
}

/// Errors and warnings, each once. A log that `has_failed` gives at least one error.
pub fn reports(
    log: &str,
    has_failed: bool,
    is_simulator: bool,
    toolkit: &Toolkit,
    sources: &Sources,
) -> Vec<Report> {
    let line_at =
        |at: &SourceLine| Some(sources.cuda(&SourceLine { column: 0, ..at.clone() })?.line_text().to_owned());
    let mut diagnostics = log::read(log, |at| line_at(at).into_iter().collect());
    diagnostics.retain(|diagnostic| !diagnostic.message.starts_with("ld returned"));
    diagnostics.extend(of_linker(log, is_simulator));
    diagnostics.extend(log::tool_errors(log));
    if has_failed && !diagnostics.iter().any(|diagnostic| diagnostic.is_error) {
        diagnostics.push(Diagnostic::unplaced(log.trim()));
    }
    let mut seen = Vec::new();
    for mut diagnostic in in_plain_names(diagnostics) {
        blame_learners_line(&mut diagnostic, toolkit);
        let line = |it: &Diagnostic| it.at.as_ref().map(|at| (at.file.clone(), at.line));
        // nvcc's front end and the host's compiler may both warn of one thing.
        let is_echo = |old: &Diagnostic| {
            let both = |word| old.message.contains(word) && diagnostic.message.contains(word);
            line(old) == line(&diagnostic) && (old.message == diagnostic.message || both("deprecated"))
        };
        if !seen.iter().any(is_echo) {
            seen.push(diagnostic);
        }
    }
    seen.iter().map(|diagnostic| program_report(diagnostic, sources)).collect()
}
