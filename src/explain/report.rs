//! One problem, laid out with the lines that it concerns: as text for a traceback, and as HTML.

use super::Span;
use super::html::{escape, prose};
use crate::output::{Bundle, CellError};
use std::sync::LazyLock;
use unicode_width::UnicodeWidthStr;
use warpbook_model::Severity;

/// Of a very long line, this many characters are shown on each side of the span.
const CONTEXT: usize = 120;

pub struct Report {
    pub severity: Severity,
    /// What stands before the title, such as `error[E0308]`.
    pub label: String,
    pub title: String,
    /// The first is the place to blame.
    pub excerpts: Vec<(Span, String)>,
    /// Each has a label, such as "hint".
    pub notes: Vec<(&'static str, String)>,
    /// The number of the lesson that the note "see" names.
    pub lesson: Option<u32>,
}

pub fn without_colours(text: &str) -> String {
    static COLOUR: LazyLock<regex::Regex> =
        LazyLock::new(|| regex::Regex::new("\x1b\\[[0-9;]*m").expect("a valid pattern"));
    COLOUR.replace_all(text, "").into_owned()
}

fn clipped_parts(span: &Span) -> [String; 3] {
    let [before, inside, after] = span.parts().map(|part| part.replace('\t', "    "));
    let head = |text: String| match text.char_indices().nth(CONTEXT) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    };
    let before = match before.char_indices().nth_back(CONTEXT) {
        Some((start, _)) => format!("…{}", &before[start..]),
        None => before,
    };
    [before, head(inside), head(after)]
}

impl Report {
    pub fn new(is_error: bool, title: impl Into<String>) -> Self {
        Self::with_severity(if is_error { Severity::Error } else { Severity::Warning }, title)
    }

    pub fn with_severity(severity: Severity, title: impl Into<String>) -> Self {
        let label = severity.name().into();
        Self { severity, label, title: title.into(), excerpts: Vec::new(), notes: Vec::new(), lesson: None }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// As an ANSI code, and as red, green and blue.
    fn colours(&self) -> (&'static str, &'static str) {
        match self.severity {
            Severity::Error => ("\x1b[1;31m", "213,64,54"),
            Severity::Warning => ("\x1b[1;33m", "214,140,0"),
            Severity::Note => ("\x1b[1;34m", "52,130,210"),
        }
    }

    pub fn error(title: impl Into<String>) -> Self {
        Self::new(true, title)
    }

    pub fn at(mut self, span: Option<Span>, label: impl Into<String>) -> Self {
        self.excerpts.extend(span.map(|span| (span, label.into())));
        self
    }

    pub fn note(mut self, label: &'static str, text: impl Into<String>) -> Self {
        self.notes.push((label, text.into()));
        self
    }

    /// With ANSI colours.
    pub fn to_text(&self) -> String {
        self.to_text_after(&[])
    }

    /// Leaves out advice that one of the `earlier` reports has given.
    fn to_text_after(&self, earlier: &[Self]) -> String {
        let colour = self.colours().0;
        let mut text = format!("{colour}{}:\x1b[0m {}\n", self.label, self.title);
        let width = self.excerpts.iter().map(|(span, _)| span.line().to_string().len()).max().unwrap_or(0);
        let mut previous = None;
        for (index, (span, label)) in self.excerpts.iter().enumerate() {
            if span.is_in_check() {
                let is_told = !label.is_empty() || self.label.starts_with("error[");
                text.extend(
                    is_told.then(|| format!("{:width$}--> line {} of the check: {label}\n", "", span.line())),
                );
                continue;
            }
            let [before, inside, after] = clipped_parts(span);
            let line = Some((&span.source.origin, span.line()));
            if line != previous || before.starts_with('…') {
                text +=
                    &format!("{:width$}--> {span}\n{:width$} | {before}{inside}{after}\n", "", span.line());
            }
            previous = line;
            let mark = if index == 0 { "^" } else { "-" }.repeat(inside.width().max(1));
            let marks =
                format!("{:width$} | {}{colour}{mark}\x1b[0m {label}", "", " ".repeat(before.width()));
            text += &format!("{}\n", marks.trim_end());
        }
        let is_new = |note: &&(&str, String)| !earlier.iter().any(|report| report.notes.contains(note));
        for (label, note) in self.notes.iter().filter(is_new) {
            text += &format!("\x1b[1m{label}:\x1b[0m {note}\n");
        }
        text
    }

    /// `extra` is HTML to put after the excerpts.
    pub fn to_html(&self, extra: &str) -> String {
        let colour = self.colours().1;
        let mut html = format!(
            "<div style=\"border-left:4px solid rgb({colour});background:rgba({colour},.07);padding:.5em 1em;\
             margin:.3em 0;line-height:1.5\"><div><b style=\"color:rgb({colour})\">{}</b></div><div>{}</div>",
            prose(&self.label),
            prose(&self.title)
        );
        for (span, label) in self.excerpts.iter().filter(|(span, _)| !span.is_in_check()) {
            let [before, inside, after] = clipped_parts(span).map(|part| escape(&part));
            let label = if label.is_empty() { String::new() } else { format!(": {}", prose(label)) };
            html += &format!(
                "<div style=\"margin-top:.5em;opacity:.8\">{}, line {}{label}</div><pre style=\"margin:0;padding:.3em .6em;\
                 background:rgba(128,128,128,.12);white-space:pre-wrap\">{before}<b style=\"border-bottom:2px solid \
                 rgb({colour})\">{inside}</b>{after}</pre>",
                escape(&span.source.origin.to_string()),
                span.line()
            );
        }
        html += extra;
        for (label, note) in &self.notes {
            let lesson = self.lesson.filter(|_| *label == "see");
            let note = match lesson
                .and_then(|number| crate::lessons::link(number, &without_colours(&self.to_text())))
            {
                Some(link) => format!("<a href=\"{}\">{}</a>", escape(&link), prose(note)),
                None => prose(note),
            };
            html += &format!("<div style=\"margin-top:.5em\"><b>{label}:</b> {note}</div>");
        }
        html + "</div>"
    }

    pub fn to_bundle(&self) -> Bundle {
        Bundle::text(without_colours(&self.to_text()).trim_end()).with("text/html", self.to_html(""))
    }

    pub fn into_error(self, name: &str) -> CellError {
        Self::all_into_error(&[self], name)
    }

    /// The first report gives the error its value.
    pub fn all_into_error(reports: &[Self], name: &str) -> CellError {
        const MOST: usize = 8;
        let value = reports.first().map_or_else(String::new, |first| match first.excerpts.first() {
            Some((span, _)) if !span.is_in_check() => format!("{} ({span})", first.title),
            _ => first.title.clone(),
        });
        let mut traceback = reports
            .iter()
            .enumerate()
            .take(MOST)
            .map(|(index, report)| report.to_text_after(&reports[..index]))
            .collect::<Vec<_>>()
            .join("\n");
        if reports.len() > MOST {
            traceback += &format!(
                "\n{} more are not shown. Fixing the first often fixes the rest.",
                reports.len() - MOST
            );
        }
        CellError { name: name.into(), value, traceback }
    }
}
