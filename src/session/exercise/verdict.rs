//! What a check has seen, and the words in which that is told.

use super::requirements::DeviceWork;
use crate::output::{CHECK_FAILED, CellError};
use serde::{Deserialize, Serialize};

/// A case of a check that has points of its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartMark {
    pub name: String,
    pub points: u32,
    pub max_points: u32,
    /// Why it did not pass.
    pub message: Option<String>,
}

/// What is known of the case that is being tried.
#[derive(Default)]
pub struct Case {
    pub name: Option<String>,
    pub objection: Option<String>,
    /// How the results of the latest failed `assert_close` differ.
    pub difference: Option<String>,
    pub work: DeviceWork,
}

impl Case {
    /// Why it failed, if it did. A finding comes first, since it is the cause and the rest are its effects.
    pub fn reason(&self, finding: Option<String>, error: Option<&str>) -> Option<String> {
        let difference = self.difference.as_ref().filter(|it| error.is_some_and(|error| error.contains(*it)));
        let objection = self.objection.as_ref().filter(|_| error.is_some());
        let Some(finding) = finding else {
            return objection.or(difference).cloned().or(error.map(String::from));
        };
        let effect = match (difference, error) {
            (Some(difference), _) => format!(" The results are wrong too: {difference}."),
            (None, None) => " The results are right, but only by luck.".into(),
            (None, Some(_)) => String::new(),
        };
        Some(format!("{}. The full finding says where and why.{effect}", finding.trim_end_matches('.')))
    }
}

fn failure(heading: &str, reason: &str, details: &str) -> CellError {
    CellError {
        name: CHECK_FAILED.into(),
        value: format!("{heading} {reason}"),
        traceback: format!(
            "\x1b[1;31mNot yet:\x1b[0m {heading}\n{}",
            if details.is_empty() { reason } else { details }
        ),
    }
}

pub fn not_yet(id: &str, case: Option<&str>, reason: &str, details: &str) -> CellError {
    let place = case.map_or(String::new(), |case| format!(" with {case}"));
    failure(&format!("`{id}` fails its check{place}."), reason, details)
}

/// The verdict on the parts, unless all have passed.
pub fn of_parts(id: &str, parts: &[PartMark]) -> Option<CellError> {
    let first = parts.iter().find_map(|part| Some(format!("{}: {}", part.name, part.message.as_ref()?)))?;
    let line = |PartMark { name, points, max_points, message }: &PartMark| match message {
        None => format!("✓ {name} ({points} of {max_points})"),
        Some(message) => format!("✗ {name} ({points} of {max_points}): {message}"),
    };
    let passed = parts.iter().filter(|part| part.message.is_none()).count();
    let heading = format!("`{id}` passes {passed} of the {} parts of its check.", parts.len());
    Some(failure(&heading, &first, &parts.iter().map(line).collect::<Vec<_>>().join("\n")))
}
