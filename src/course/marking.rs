//! Marking one submission: each answer is run, and then the lesson's own check.
//!
//! Most answers pass on their own, which spares the time of the lesson's other cells. One that fails may need what
//! those define, so it is tried again with the notebook run from the top.

use super::FORMAT;
use super::lesson::{Exercise, Lesson};
use super::runner::{End, Runner};
use crate::notebook::{Cell, Kind, Notebook};
use crate::output::MACHINE_FAULT;
use crate::syntax::{ExerciseLine, normalise};
use anyhow::{Context, Result, anyhow, ensure};
use serde::Serialize;
use std::path::Path;
use std::time::Duration;

/// Larger than any notebook that a browser can open.
const MOST_BYTES: u64 = 256 << 20;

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
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Marks {
    pub file: String,
    pub lesson: Option<String>,
    pub passed: bool,
    pub points: u32,
    pub max_points: u32,
    /// Why it could not be marked at all.
    pub error: Option<String>,
    pub exercises: Vec<Mark>,
}

impl Mark {
    fn new(exercise: &Exercise, status: Status, message: Option<String>) -> Self {
        let points = if status == Status::Passed { exercise.points } else { 0 };
        Self { id: exercise.id.clone(), status, points, max_points: exercise.points, message }
    }

    fn of(exercise: &Exercise, end: End) -> Self {
        match end {
            End::Succeeded => Self::new(exercise, Status::Passed, None),
            End::Failed { message, .. } => Self::new(exercise, Status::Failed, Some(message)),
            End::Stopped(why) => Self::new(exercise, Status::Stopped, Some(why)),
        }
    }
}

impl Marks {
    pub fn unreadable(file: &Path, error: &anyhow::Error) -> Self {
        Self { file: file.display().to_string(), error: Some(format!("{error:#}")), ..Self::default() }
    }
}

#[derive(Clone)]
struct Step {
    source: String,
    /// The index of the exercise that it answers.
    answers: Option<usize>,
}

pub struct Submission<'a> {
    file: &'a Path,
    lesson: &'a Lesson,
    steps: Vec<Step>,
}

/// `None` for a cell that is not to be run. The learner's copy of a check is one.
fn step(cell: &Cell, lesson: &Lesson) -> Option<Step> {
    let source = normalise(&cell.source);
    let index = |id: &str| lesson.exercises.iter().position(|exercise| exercise.id == id);
    let ours = cell.metadata("warpbook");
    match (ExerciseLine::of(&source), ours["answer"].as_str().and_then(index)) {
        _ if cell.kind != Kind::Code || source.trim().is_empty() || cell.has_tag("skip-execution") => None,
        (Some(ExerciseLine::Grade(_)), _) => None,
        (Some(ExerciseLine::Answer(id)), _) => Some(Step { answers: index(id), source }),
        // The cell is known by its metadata too, so that losing its first line costs no marks.
        (None, Some(index)) => {
            Some(Step { source: lesson.exercises[index].answer_cell(&source), answers: Some(index) })
        }
        (None, None) => Some(Step { source, answers: None }),
    }
}

fn lesson_of<'a>(notebook: &Notebook, file: &Path, lessons: &'a [Lesson]) -> Result<&'a Lesson> {
    let ours = notebook.metadata.get("warpbook").cloned().unwrap_or_default();
    let format = ours["format"].as_u64().unwrap_or(FORMAT);
    ensure!(format <= FORMAT, "it is in format {format}, which needs a newer warpbook");
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    let name = ours["lesson"].as_str().unwrap_or(&stem);
    let only = lessons.first().filter(|_| lessons.len() == 1 && ours["lesson"].is_null());
    let lesson = lessons.iter().find(|lesson| lesson.name == name).or(only);
    let lesson =
        lesson.with_context(|| format!("its lesson, `{name}`, is unknown. Name the source with --lesson"))?;
    ensure!(!lesson.exercises.is_empty(), "its lesson, `{}`, has no exercises", lesson.name);
    Ok(lesson)
}

impl<'a> Submission<'a> {
    pub fn read(file: &'a Path, lessons: &'a [Lesson]) -> Result<Self> {
        let size = std::fs::metadata(file).with_context(|| format!("cannot read {}", file.display()))?;
        ensure!(
            size.is_file() && size.len() <= MOST_BYTES,
            "it is not a file of at most {} MiB",
            MOST_BYTES >> 20
        );
        let notebook = Notebook::read(file)?;
        let lesson = lesson_of(&notebook, file, lessons)?;
        let mut steps: Vec<Step> = notebook.cells.iter().filter_map(|cell| step(cell, lesson)).collect();
        for (index, exercise) in lesson.exercises.iter().enumerate() {
            // Of several answers the last counts, unless it is still the starter.
            let starter = exercise.answer_cell(&exercise.starter.source);
            let mut is_taken = false;
            for step in steps.iter_mut().rev().filter(|step| step.answers == Some(index)) {
                if step.source.trim() == starter.trim() || std::mem::replace(&mut is_taken, true) {
                    step.answers = None;
                }
            }
        }
        Ok(Self { file, lesson, steps })
    }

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
                Marks::unreadable(self.file, &anyhow!("this machine could not run it: {fault}")),
                device,
            ));
        }
        let marks = Marks {
            file: self.file.display().to_string(),
            lesson: Some(lesson.name.clone()),
            passed: exercises.iter().all(|mark| mark.status == Status::Passed),
            points: exercises.iter().map(|mark| mark.points).sum(),
            max_points: exercises.iter().map(|mark| mark.max_points).sum(),
            error: None,
            exercises,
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
            let mut end = self.runner.run(&steps[next].source, self.limit).end;
            if let Some(index) = steps[next].answers.take() {
                let exercise = &self.lesson.exercises[index];
                if end == End::Succeeded {
                    end = self.runner.run(&exercise.whole_check(), self.limit).end;
                }
                self.marks[index] = Mark::of(exercise, end.clone());
            }
            if let End::Failed { name, message } = &end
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
