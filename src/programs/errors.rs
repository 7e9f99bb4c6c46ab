//! What nvcc, the host's compiler and the linkers said, as reports.

pub use super::tools::Failed;
use crate::explain::{Report, Sources, program_report};
use regex::Regex;
use std::path::Path;
use std::sync::LazyLock;
use warpbook_compiler::{Diagnostic, Toolkit};
use warpbook_model::SourceLine;

const MOST_NOTES: usize = 4;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static LINKER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?m)^(?:\S*ld\S*: )?(?:(?<file>[^:\n]+):(?<line>\d+):)?.*?(?<what>undefined reference to|multiple definition of) `(?<name>[^'\n]+)'",
    )
});
static TOOL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?m)^(?:(?:nvcc|ptxas|nvlink) +(?:fatal|error) *: |\S*ld\S*: (?<ld>cannot find))(?<message>.*?)(?: in '/[^']*\.o')?$",
    )
});
static LIBRARY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(cu(blas|rand|fft|sparse|solver|dnn|tensor)|npp|nccl|nvrtc|nvtx|cu)[A-Z]\w*$")
});

fn of_linker(log: &str, is_simulator: bool) -> impl Iterator<Item = Diagnostic> {
    LINKER.captures_iter(log).map(move |found| {
        let name = found["name"].trim_end_matches("_v2");
        let message = match is_simulator && LIBRARY.is_match(name) {
            true => format!("`{name}` is not supported on the simulator, which has only the CUDA runtime"),
            false => format!("{} `{name}`", &found["what"]),
        };
        let at = found.name("file").zip(found.name("line").and_then(|line| line.as_str().parse().ok()));
        let at = at.filter(|_| name != "main").map(|(file, line)| SourceLine {
            file: file.as_str().into(),
            line,
            column: 0,
        });
        Diagnostic { is_error: true, message, at, notes: Vec::new() }
    })
}

/// Blames the learner's own line for what went wrong inside a header of the toolkit's.
fn move_home(diagnostic: &mut Diagnostic, toolkit: &Toolkit) {
    let is_foreign = |at: &SourceLine| {
        Path::new(&at.file).starts_with(toolkit.root())
            || ["/include/c++/", "/include/crt/"].iter().any(|it| at.file.contains(it))
    };
    let own = diagnostic.notes.iter().filter_map(|(_, at)| at.clone()).find(|at| !is_foreign(at));
    if diagnostic.at.as_ref().is_some_and(is_foreign) && own.is_some() {
        let header = std::mem::replace(&mut diagnostic.at, own);
        diagnostic.notes = vec![("in this header".into(), header)];
    }
    diagnostic.notes.retain(|(_, at)| at.as_ref().is_none_or(|at| !at.file.ends_with("/superseded.h")));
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
    let read = |file: &str, text: &str| warpbook_compiler::programs::diagnostics(log, file, text);
    let mut diagnostics = read("", "");
    // Columns are found by looking at the source, which is known only once the files are.
    let mut files: Vec<_> = diagnostics.iter().filter_map(|it| Some(it.at.as_ref()?.file.clone())).collect();
    files.dedup();
    for file in files.into_iter().take(8) {
        let Some(span) = sources.cuda(&SourceLine { file: file.clone(), line: 1, column: 0 }) else {
            continue;
        };
        for (old, new) in diagnostics.iter_mut().zip(read(&file, &span.source.text)) {
            if new.at.as_ref().is_some_and(|at| at.file == file) {
                *old = new;
            }
        }
    }
    diagnostics.retain(|diagnostic| !diagnostic.message.starts_with("ld returned"));
    diagnostics.extend(of_linker(log, is_simulator));
    let bare = |message: String| Diagnostic { is_error: true, message, at: None, notes: Vec::new() };
    let of_tool = |found: regex::Captures| {
        format!("{}{}", found.name("ld").map_or("", |it| it.as_str()), &found["message"])
    };
    diagnostics.extend(TOOL.captures_iter(log).map(of_tool).map(bare));
    if has_failed && !diagnostics.iter().any(|diagnostic| diagnostic.is_error) {
        diagnostics.push(bare(log.trim().into()));
    }
    let mut seen = Vec::new();
    for mut diagnostic in diagnostics {
        move_home(&mut diagnostic, toolkit);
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

/// What flags such as `-Xptxas -v` asked the tools to print, and what was made of an old `-std`.
pub fn remarks(log: &str) -> String {
    let is_remark = |line: &&str| {
        ["ptxas info", "ptxas warning", "nvcc warning", "nvlink "].iter().any(|start| line.starts_with(start))
            || line.contains("bytes stack frame")
            || line.starts_with(super::build::DIALECT_NOTE)
    };
    log.split_inclusive('\n').filter(is_remark).collect()
}
