//! Rust's compile errors, panics and failed calls.

use super::hints::{Name, Topic, advise, advise_on_name, with_hint};
use super::source::offset_at;
use super::{Report, Source, Sources, Span};
use crate::output::CellError;
use crate::syntax::Rewritten;
use evcxr::{CompilationError, Error};
use regex::Regex;
use serde_json::Value;
use std::rc::Rc;
use std::sync::LazyLock;
use warpbook_explain::Language;
use warpbook_explain::hints::for_failure;
use warpbook_ipc::cell::{Stop, Unread};
use warpbook_model::{Mistake, Site};

/// Takes warpbook's and evcxr's own words out of the compiler's.
fn tidy(text: &str) -> String {
    static OURS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"/\*@\d+:\d+\*/|warpbook::(\w+::)*").expect("a valid pattern"));
    static END: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"found `(evcxr_\w+|Ok)`").expect("a valid pattern"));
    let text = text.replace("EvcxrUserCodeError", "_");
    END.replace_all(&OURS.replace_all(&text, ""), "found the end of the cell").into_owned()
}

/// Follows a span of rustc's out of any macros, to the place that the shim noted in it.
fn trace(span: &Value, sources: &Sources) -> Option<Span> {
    let noted = &span["warpbook"];
    let number = |name: &str| noted[name].as_u64().map(|number| number as usize);
    let here = number("offset").and_then(|offset| {
        sources.rewritten(number("id")? as u32, offset..offset + number("length")?, noted["reads"].as_str()?)
    });
    here.or_else(|| trace(span.get("expansion")?.get("span")?, sources))
}

/// evcxr rewrites `use` declarations, so those can be found only by their text.
fn find_by_text(span: &Value, cell: &Rc<Source>) -> Option<Span> {
    let line = &span["text"][0];
    let text = line["text"].as_str().filter(|text| text.starts_with("use "))?;
    let column = |name: &str| offset_at(text, 1, line[name].as_u64()? as usize);
    let marked = text.get(column("highlight_start")?..column("highlight_end")?)?;
    let wanted = [marked, marked.rsplit("::").next()?].into_iter().find(|it| cell.text.contains(it))?;
    cell.text.find(wanted).map(|start| Span::new(cell, start..start + wanted.len()))
}

/// Whether a line could be Rust, if the block that it opens is closed.
fn is_valid_line(line: &str) -> bool {
    ["}", "}}", ";}"]
        .iter()
        .any(|ending| syn::parse_str::<syn::Block>(&format!("{{{line}\n{ending}")).is_ok())
}

fn add_advice(mut report: Report, child: &Value, sources: &Sources) -> Report {
    let message = tidy(child["message"].as_str().unwrap_or_default());
    let internal = [
        "required by",
        "required for",
        "the following other types",
        "originates in",
        "evcxr",
        "Evcxr",
        "`#[",
    ];
    if internal.iter().any(|words| message.contains(words)) && !message.contains("derive(DeviceCopy)") {
        return report;
    }
    let spans = child["spans"].as_array().map_or(&[][..], Vec::as_slice);
    let label = if child["level"] == "help" { "help" } else { "note" };
    match (spans, spans.first().and_then(|span| trace(span, sources))) {
        ([], _) => report.notes.push((label, message)),
        ([only], Some(span)) if let Some(new) = only["suggested_replacement"].as_str() => {
            let [before, _, after] = span.parts();
            let repaired = format!("{before}{}{after}", tidy(new));
            let is_one_line = only["line_start"] == only["line_end"] && !new.contains('\n');
            // After an error of syntax, the compiler only guesses at what was meant.
            if is_one_line && report.label == "error" && !is_valid_line(&repaired) {
                return report;
            }
            report.notes.push((
                label,
                if is_one_line { format!("{message}: `{}`", repaired.trim()) } else { message },
            ));
        }
        ([_], Some(span)) => report.excerpts.push((span, message)),
        (_, Some(_)) => report.notes.push((label, message)),
        _ if let Some(import) =
            spans[0]["suggested_replacement"].as_str().filter(|new| new.starts_with("use ")) =>
        {
            report.notes.push((label, format!("{message}: `{}`", import.trim())));
        }
        _ => {}
    }
    report
}

fn compile_report(
    error: &CompilationError,
    cell: &Rc<Source>,
    rust: &Rewritten,
    sources: &Sources,
    variables: &[String],
) -> Report {
    let mut report = Report::error(tidy(error.json["message"].as_str().unwrap_or(&error.message())));
    if let Some(code) = error.code().filter(|code| code.starts_with('E')) {
        report.label = format!("error[{code}]");
    }
    let mut spans: Vec<&Value> = error.json["spans"].as_array().into_iter().flatten().collect();
    spans.sort_by_key(|span| span["is_primary"] != true);
    for span in spans {
        let label = tidy(span["label"].as_str().unwrap_or_default());
        report = report.at(trace(span, sources).or_else(|| find_by_text(span, cell)), label);
    }
    // evcxr's own errors have no marker, and nor have the pieces that it cuts a malformed statement into.
    if let Some(span) = error
        .primary_spanned_message()
        .and_then(|message| message.span)
        .filter(|_| report.excerpts.is_empty())
    {
        let offset = |line, column| offset_at(&rust.text, line, column);
        let range = offset(span.start_line, span.start_column).zip(offset(span.end_line, span.end_column));
        report = report.at(range.map(|(start, end)| Span::new(cell, rust.trace(start..end.max(start)))), "");
    }
    for child in error.json["children"].as_array().into_iter().flatten() {
        report = add_advice(report, child, sources);
    }
    let name =
        report.title.split('`').nth(1).filter(|_| report.title.starts_with("cannot find")).and_then(|name| {
            let is_variable = variables.iter().any(|variable| variable == name);
            is_variable
                .then_some(Name::Variable)
                .or_else(|| sources.was_declared(name, cell).then_some(Name::Ended))
        });
    advise_on_name(report, Topic::Rust, name)
}

/// The `let` of the variable that a message of evcxr's is about.
fn declaration(message: &str, cell: &Rc<Source>) -> Option<Span> {
    let name = regex::escape(message.split("variable `").nth(1)?.split('`').next()?);
    let found = Regex::new(&format!(r"\blet\b[^=;]*?\b({name})\b")).ok()?.captures_iter(&cell.text).last()?;
    Some(Span::new(cell, found.get(1)?.range()))
}

pub fn rust_error(
    error: &Error,
    cell: &Rc<Source>,
    rust: &Rewritten,
    sources: &Sources,
    variables: &[String],
) -> CellError {
    let Error::CompilationErrors(errors) = error else {
        let message = tidy(&error.to_string());
        let report = Report::error(message.trim()).at(declaration(&message, cell), "");
        return advise(report, Topic::Rust).into_error("RustCompileError");
    };
    let errors = errors.iter().filter(|error| !matches!(error.level(), "warning" | "failure-note"));
    let mut reports: Vec<_> =
        errors.map(|error| compile_report(error, cell, rust, sources, variables)).collect();
    reports.dedup_by_key(|report| report.to_text());
    // The compiler guesses what a malformed line meant, and then finds errors in its guess.
    let line = |report: &Report| report.excerpts.first().map(|(span, _)| span.line_text().to_owned());
    let malformed: Vec<_> = reports
        .iter()
        .filter(|it| it.title.starts_with("expected ") && it.label == "error")
        .filter_map(line)
        .collect();
    reports
        .retain(|report| report.label == "error" || !line(report).is_some_and(|it| malformed.contains(&it)));
    Report::all_into_error(&reports, "RustCompileError")
}

/// The name of the error, and its report. An interrupt has none.
pub fn stop_report(stop: &Stop, sources: &Sources) -> Option<(&'static str, Report)> {
    let span = |site: &Option<Site>| sources.site((*site)?);
    let (name, report) = match stop {
        Stop::Interrupt => return None,
        Stop::Panic { message, site, .. } => {
            ("Panic", Report { label: "panic".into(), ..Report::error(message).at(span(site), "") })
        }
        Stop::Error { message, failure, site, origin } => {
            // A result that differs is no fault of CUDA's, so its error code would only mislead.
            let differs = failure.as_ref().filter(|failure| failure.mistake == Some(Mistake::WrongResult));
            let message = differs.map_or(message, |failure| &failure.message);
            let report = match (span(origin), span(site)) {
                (Some(origin), Some(site)) if origin.line_text() != site.line_text() => {
                    Report::error(message)
                        .at(Some(origin), "this failed")
                        .at(Some(site), "and this passed the error on")
                }
                (origin, site) => Report::error(message).at(origin.or(site), ""),
            };
            (failure.as_ref().map_or("Error", |failure| failure.code.name()), report)
        }
    };
    Some(match stop {
        Stop::Panic { failure: Some(failure), .. } | Stop::Error { failure: Some(failure), .. }
            if failure.mistake != Some(Mistake::WrongResult) =>
        {
            (name, with_hint(report, for_failure(failure, Language::Rust)))
        }
        _ => (name, advise(report, Topic::Panic)),
    })
}

pub fn unread_report(unread: &Unread, sources: &Sources) -> Report {
    let report = Report::error(unread.failure.to_string());
    let report = match unread.site {
        Some(site) => report
            .at(sources.site(site), "this failed, and the code went on without looking")
            .note("help", "Put `?` after a call to stop at its error."),
        None => report.note(
            "note",
            "Launches do not wait, so this came to light only at the end of the cell. `synchronize()?` waits sooner.",
        ),
    };
    with_hint(report, for_failure(&unread.failure, Language::Rust))
}
