//! A finding in its three forms: text, HTML, and the JSON that outside programs read.

use super::hints::with_hint;
use super::{Origin, Report, Sources, Span};
use crate::output::Bundle;
use serde_json::{Value, json};
use warpbook_explain::Language;
use warpbook_model::{Dim3, Finding, Location, Place, Severity};

pub const MIME_TYPE: &str = "application/vnd.warpbook.finding+json";

/// Whether an output's JSON form is that of an error or a warning. A note fails nothing.
pub fn shows_bug(finding: Option<&Value>) -> bool {
    finding.is_some_and(|finding| finding["severity"] != Severity::Note.name())
}

fn location_json(location: &Location, span: Option<&Span>) -> Option<Value> {
    Some(match (span, &location.place) {
        (Some(span), _) => match &span.source.origin {
            Origin::Cell(count) => json!({"cell": count, "line": span.line()}),
            other => json!({"file": other.to_string(), "line": span.line()}),
        },
        (None, Place::Cuda(at)) => json!({"file": at.file, "line": at.line}),
        (None, Place::Host(_)) => return None,
    })
}

pub fn finding_bundle(finding: &Finding, sources: &Sources, language: Language) -> Bundle {
    bundle_at(finding, finding.locations.iter().map(|location| sources.place(&location.place)), language)
}

/// `spans` has one for each of the finding's locations.
pub(super) fn bundle_at(
    finding: &Finding,
    spans: impl IntoIterator<Item = Option<Span>>,
    language: Language,
) -> Bundle {
    let text = warpbook_explain::finding(finding, language);
    let mut report = Report::with_severity(finding.severity(), &text.message);
    let severity = finding.severity().name();
    report.label = format!("{} {severity}", finding.kind().name());
    if !finding.kernel.is_empty() {
        report.label += &format!(" in `{}`", finding.kernel);
    }
    if finding.count > 1 {
        report.label += &format!(", seen {} times", finding.count);
    }
    let mut locations = Vec::new();
    for ((location, label), span) in finding.locations.iter().zip(&text.labels).zip(spans) {
        // The columns in PTX are those of statements at best, so the whole line is marked.
        let span = span.map(|span| span.whole_line());
        locations.extend(location_json(location, span.as_ref()));
        report = report.at(span, label);
    }
    report.notes.extend(text.cause.clone().map(|cause| ("likely cause", cause)));

    let mut json = json!({
        "kind": finding.kind().name(),
        "severity": severity,
        "kernel": finding.kernel,
        "message": text.message,
        "locations": locations,
        "count": finding.count,
    });
    let triple = |Dim3 { x, y, z }| json!([x, y, z]);
    if let Some(first) = finding.thread {
        (json["thread"], json["block"]) = (triple(first.thread), triple(first.block));
    }
    if let Some(cause) = &text.cause {
        json["cause"] = json!(cause);
    }
    let line = report.excerpts.first().map(|(span, _)| span.line_text()).unwrap_or_default();
    with_hint(report, warpbook_explain::hints::for_finding(finding, &line)).to_bundle().with(MIME_TYPE, json)
}
