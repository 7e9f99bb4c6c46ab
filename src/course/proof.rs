//! Proving that a lesson does what its source says.

use super::lesson::{Code, Ending, Exercise, Lesson, Part};
use super::runner::{End, Outcome, Runner};
use crate::output::CHECK_FAILED;
use anyhow::Result;
use std::time::Duration;

/// Processor time for a cell of the lesson itself.
pub const CELL_LIMIT: Duration = Duration::from_secs(120);
/// Half of what `warpbook check` allows, so that a right answer has room to spare there.
const CHECK_LIMIT: Duration = Duration::from_secs(15);

fn missing(code: &Code, text: &str) -> Option<String> {
    code.shows
        .iter()
        .find(|wanted| !text.contains(*wanted))
        .map(|wanted| format!("it does not show {wanted:?}"))
}

/// How the outcome of a cell differs from what its fence says.
pub fn discrepancy(code: &Code, outcome: &Outcome) -> Option<String> {
    match (&outcome.end, code.ending) {
        (End::Stopped(why), _) => Some(why.clone()),
        (End::Failed { .. }, Ending::Succeeds) => {
            Some(format!("it fails, and has no tag `{}`", super::lesson::RAISES))
        }
        (End::Succeeded, Ending::Fails) => Some("it should fail, and does not".into()),
        (_, Ending::Succeeds) if code.shows.is_empty() && outcome.has_finding() => {
            Some("it has a finding, and no `shows` that expects one".into())
        }
        _ => missing(code, &outcome.text()),
    }
}

struct Proof<'a> {
    runner: &'a mut Runner,
    is_verbose: bool,
    report: String,
    holds: bool,
}

impl Proof<'_> {
    fn note(&mut self, code: &Code, what: &str, problem: Option<String>, text: &str) {
        self.holds &= problem.is_none();
        if problem.is_some() || self.is_verbose {
            self.report += &format!("  line {}, {what}: {}\n", code.line, problem.as_deref().unwrap_or("ok"));
            self.report.extend(text.lines().map(|line| format!("      {line}\n")));
        }
    }

    /// The outcomes of the answer's cell and of the check, and the text of both.
    fn attempt(&mut self, exercise: &Exercise, answer: &Code, check: &str) -> (Outcome, Outcome, String) {
        let answered = self.runner.run(&exercise.answer_cell(&answer.source), CHECK_LIMIT);
        let checked = self.runner.run(check, CHECK_LIMIT);
        let text = answered.text() + &checked.text();
        (answered, checked, text)
    }

    /// The starter comes last, so that the cells below meet what a learner's "Run All" leaves.
    fn exercise(&mut self, exercise: &Exercise) {
        let (id, whole_check) = (&exercise.id, exercise.whole_check());
        for solution in &exercise.solutions {
            let (_, checked, text) = self.attempt(exercise, solution, &whole_check);
            let points: u32 = checked.parts.iter().map(|part| part.max_points).sum();
            let problem = match checked.end {
                End::Succeeded if checked.parts.is_empty() || points == exercise.points => None,
                End::Succeeded => Some(format!(
                    "its check's parts have {points} points, and the exercise {}",
                    exercise.points
                )),
                _ => Some("it does not pass".into()),
            };
            self.note(solution, &format!("solution of `{id}`"), problem, &text);
        }
        for wrong in &exercise.wrong_answers {
            let (answered, checked, text) = self.attempt(exercise, wrong, &whole_check);
            let does_not_compile = |outcome: &Outcome| {
                outcome
                    .error_name()
                    .is_some_and(|name| name.ends_with("CompileError") || name == "SyntaxError")
            };
            let problem = match checked.end {
                End::Succeeded => Some("it passes".into()),
                _ if wrong.shows.is_empty() && does_not_compile(&answered) => {
                    Some("it does not compile".into())
                }
                _ => missing(wrong, &text),
            };
            self.note(wrong, &format!("wrong answer to `{id}`"), problem, &text);
        }
        let starter = &exercise.starter;
        let (answered, checked, text) = self.attempt(exercise, starter, &exercise.visible_check());
        let problem = match checked.error_name() {
            Some(CHECK_FAILED) => discrepancy(starter, &answered),
            _ => Some("its check must come to an end, and fail".into()),
        };
        self.note(starter, &format!("starter of `{id}`"), problem, &text);
    }
}

/// Returns whether all is as the source says, and the lines that tell what is not.
pub fn prove(lesson: &Lesson, runner: &mut Runner, is_verbose: bool) -> Result<(bool, String)> {
    runner.begin(lesson.data().as_deref(), 0)?;
    let mut proof = Proof { runner, is_verbose, report: String::new(), holds: true };
    for part in &lesson.parts {
        match part {
            Part::Code(code) => {
                let outcome = proof.runner.run(&code.source, CELL_LIMIT);
                proof.note(code, "cell", discrepancy(code, &outcome), &outcome.text());
            }
            Part::Starter(index) => proof.exercise(&lesson.exercises[*index]),
            Part::Text(_) | Part::Check(_) | Part::Written(_) => {}
        }
    }
    Ok((proof.holds, proof.report))
}
