//! Marking one submission: each answer is run, and then the lesson's own check.
//!
//! Most answers pass on their own, which spares the time of the lesson's other cells. One that fails may need what
//! those define, so it is tried again with the notebook run from the top.

use super::lesson::{Exercise, Lesson};
use super::runner::{End, Outcome, Runner};
use super::submission::{HandIn, Step, Submission};
use crate::output::MACHINE_FAULT;
use crate::session::PartMark;
use anyhow::{Result, anyhow};
use serde::Serialize;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Passed,
    Failed,
    /// It met a limit, or crashed the kernel.
    Stopped,
    Unanswered,
}

#[derive(Clone, Debug, Serialize)]
pub struct Mark {
    pub id: String,
    pub status: Status,
    pub points: u32,
    pub max_points: u32,
    /// Why it did not pass.
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<PartMark>,
    /// The answer, and the text of its findings, for the learner's feedback.
    #[serde(skip)]
    pub answer: String,
    #[serde(skip)]
    pub findings: Vec<String>,
}

/// It is passed on to the teacher, and its points are in no total.
#[derive(Clone, Debug, Serialize)]
pub struct WrittenAnswer {
    pub id: String,
    pub max_points: u32,
    /// Empty if there is none.
    pub text: String,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Marks {
    pub file: String,
    pub student: String,
    pub lesson: Option<String>,
    pub passed: bool,
    pub points: u32,
    pub max_points: u32,
    /// Why it could not be marked at all.
    pub error: Option<String>,
    pub exercises: Vec<Mark>,
    pub written: Vec<WrittenAnswer>,
}

impl Mark {
    fn new(exercise: &Exercise, status: Status, message: Option<String>) -> Self {
        let points = if status == Status::Passed { exercise.points } else { 0 };
        let (parts, answer, findings) = Default::default();
        Self {
            id: exercise.id.clone(),
            status,
            points,
            max_points: exercise.points,
            message,
            parts,
            answer,
            findings,
        }
    }

    /// `outcomes` are those of the answer's cell and, if that succeeded, of its check.
    fn of(exercise: &Exercise, answer: &str, outcomes: &[Outcome]) -> Self {
        let Outcome { end, parts, .. } = &outcomes[outcomes.len() - 1];
        let mark = match end {
            End::Succeeded => Self::new(exercise, Status::Passed, None),
            End::Failed { message, .. } => Self::new(exercise, Status::Failed, Some(message.clone())),
            End::Stopped(why) => Self::new(exercise, Status::Stopped, Some(why.clone())),
        };
        // Only a check that passes gives every point.
        let earned = parts.iter().map(|part| part.points).sum::<u32>().min(exercise.points - 1);
        let mut findings: Vec<_> = outcomes.iter().flat_map(Outcome::findings).collect();
        findings.dedup_by_key(|finding| finding.split([':', ',']).next().map(String::from));
        Self {
            points: mark.points.max(earned),
            parts: parts.clone(),
            answer: answer.into(),
            findings,
            ..mark
        }
    }
}

impl Marks {
    pub fn unreadable(hand_in: &HandIn, error: &anyhow::Error) -> Self {
        Self {
            file: hand_in.name(),
            student: hand_in.student.clone(),
            error: Some(format!("{error:#}")),
            ..Self::default()
        }
    }
}

impl Submission<'_> {
    /// Also returns the name of the device. An error is the machine's fault, and not the learner's.
    pub fn mark(self, runner: &mut Runner, seed: u64, limit: Duration) -> Result<(Marks, String)> {
        let (lesson, mut steps) = (self.lesson, self.steps);
        let unanswered = |exercise| Mark::new(exercise, Status::Unanswered, Some("it has no answer".into()));
        let marks = lesson.exercises.iter().map(unanswered).collect();
        let mut grader = Grader { lesson, runner, seed, limit, marks, fault: None };
        let device = grader.mark(steps.iter().filter(|step| step.answers.is_some()).cloned().collect())?;
        steps.retain_mut(|step| {
            let status = step.answers.map(|index| grader.marks[index].status);
            step.answers.take_if(|_| status != Some(Status::Failed));
            status != Some(Status::Stopped)
        });
        if has_answer(&steps) {
            grader.mark(steps)?;
        }
        let exercises = grader.marks;
        if let Some(fault) =
            grader.fault.filter(|_| exercises.iter().any(|mark| mark.status == Status::Failed))
        {
            return Ok((
                Marks::unreadable(self.hand_in, &anyhow!("this machine could not run it: {fault}")),
                device,
            ));
        }
        let marks = Marks {
            file: self.hand_in.name(),
            student: self.hand_in.student.clone(),
            lesson: Some(lesson.name.clone()),
            passed: exercises.iter().all(|mark| mark.status == Status::Passed),
            points: exercises.iter().map(|mark| mark.points).sum(),
            max_points: exercises.iter().map(|mark| mark.max_points).sum(),
            error: None,
            exercises,
            written: self.written,
        };
        Ok((marks, device))
    }
}

fn has_answer(steps: &[Step]) -> bool {
    steps.iter().any(|step| step.answers.is_some())
}

struct Grader<'a> {
    lesson: &'a Lesson,
    runner: &'a mut Runner,
    seed: u64,
    limit: Duration,
    marks: Vec<Mark>,
    /// The first failure that was not the learner's doing.
    fault: Option<String>,
}

impl Grader<'_> {
    /// Runs the steps as far as the last answer, and returns the name of the device.
    fn mark(&mut self, mut steps: Vec<Step>) -> Result<String> {
        let begin = |runner: &mut Runner| runner.begin(self.lesson.data().as_deref(), self.seed);
        let (device, mut next) = (begin(self.runner)?, 0);
        while has_answer(&steps) {
            let mut outcomes = vec![self.runner.run(&steps[next].source, self.limit)];
            if let Some(index) = steps[next].answers.take() {
                let exercise = &self.lesson.exercises[index];
                if outcomes[0].end == End::Succeeded {
                    outcomes.push(self.runner.run(&exercise.whole_check(), self.limit));
                }
                // The second try of an answer may do worse than the first, through another cell.
                let mark = Mark::of(exercise, &steps[next].source, &outcomes);
                if mark.points >= self.marks[index].points {
                    self.marks[index] = mark;
                }
            }
            let end = &outcomes[outcomes.len() - 1].end;
            if let End::Failed { name, message } = end
                && name == MACHINE_FAULT
            {
                self.fault.get_or_insert(message.clone());
            }
            // Stopping a cell loses variables or buffers that later answers may need.
            next = if matches!(end, End::Stopped(_)) && has_answer(&steps) {
                steps.remove(next);
                begin(self.runner)?;
                0
            } else {
                next + 1
            };
        }
        Ok(device)
    }
}
