//! Adds hints to a report. What other tools say is matched against `hints.toml`.

use super::Report;
use regex::Regex;
use serde::Deserialize;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Topic {
    Rust,
    Cuda,
    /// What the compiler of cells explains by itself, and nvcc does not.
    Program,
    Panic,
}

/// What is known of a name that the compiler cannot find.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Name {
    /// It is one of the notebook's variables.
    Variable,
    /// An earlier cell declared it, and it is gone.
    Ended,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Hint {
    on: Topic,
    name: Option<Name>,
    message: Option<String>,
    line: Option<String>,
    hint: Option<String>,
    lesson: Option<u32>,
}

#[derive(Deserialize)]
struct Table {
    hints: Vec<Hint>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| toml::from_str(include_str!("hints.toml")).expect("tested"));

fn matches(pattern: &Option<String>, text: &str) -> bool {
    pattern.as_ref().is_none_or(|pattern| Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(text)))
}

/// Adds the first hint that fits, and the lesson that it points to.
pub fn advise(report: Report, topic: Topic) -> Report {
    advise_on_name(report, topic, None)
}

pub fn advise_on_name(report: Report, topic: Topic, name: Option<Name>) -> Report {
    let labels = report.excerpts.iter().map(|(_, label)| label.as_str());
    let labels: Vec<&str> = labels.chain(report.notes.iter().map(|(_, note)| note.as_str())).collect();
    let message = format!("{}: {}\n{}", report.label, report.title, labels.join("\n"));
    let line = report.excerpts.first().map(|(span, _)| span.line_text()).unwrap_or_default();
    let fits = |hint: &&Hint| {
        hint.on == topic
            && (hint.name.is_none() || hint.name == name)
            && matches(&hint.message, &message)
            && matches(&hint.line, &line)
    };
    match TABLE.hints.iter().find(fits) {
        Some(Hint { hint, lesson, .. }) => add(report, hint.clone(), *lesson),
        None => report,
    }
}

/// Adds the hint for one of warpbook's own findings or errors.
pub fn with_hint(report: Report, hint: Option<warpbook_explain::hints::Hint>) -> Report {
    add(report, hint.and_then(|hint| hint.advice).map(String::from), hint.map(|hint| hint.lesson))
}

fn add(mut report: Report, advice: Option<String>, lesson: Option<u32>) -> Report {
    report.notes.extend(advice.map(|advice| ("hint", advice)));
    report.lesson = lesson.or(report.lesson);
    report.notes.extend(lesson.and_then(crate::lessons::pointer).map(|pointer| ("see", pointer)));
    report
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_hint_has_valid_patterns_and_something_to_say() {
        for hint in &TABLE.hints {
            let patterns: Vec<_> =
                hint.message.iter().chain(&hint.line).map(|it| Regex::new(it).unwrap()).collect();
            assert!(!patterns.is_empty() && (hint.hint.is_some() || hint.lesson.is_some()));
            assert!(
                hint.lesson.is_none_or(|lesson| crate::lessons::pointer(lesson).is_some()),
                "{:?}",
                hint.lesson
            );
        }
    }
}
