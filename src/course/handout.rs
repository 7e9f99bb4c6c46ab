//! The notebook that learners get: a lesson without its solutions, wrong answers and hidden checks.

use super::FORMAT;
use super::lesson::{Lesson, Part, RAISES};
use super::proof::{self, CELL_LIMIT};
use super::runner::Runner;
use crate::notebook::{Cell, Kind, Notebook};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// Where a notebook's outputs come from.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Recording {
    pub device: String,
    pub version: String,
}

fn object(value: Value) -> Map<String, Value> {
    value.as_object().cloned().unwrap_or_default()
}

fn cell(lesson: &Lesson, part: &Part) -> Cell {
    let (source, tags, metadata) = match part {
        Part::Text(cell) => return cell.clone(),
        Part::Written(index) => {
            let question = &lesson.questions[*index];
            let metadata = object(json!({"warpbook": {"written": question.id}, "deletable": false}));
            return Cell::new(
                Kind::Markdown,
                format!("{}\n\n{}", question.heading(), question.starter),
                metadata,
            );
        }
        Part::Code(code) => (code.source.clone(), code.tags.clone(), json!({})),
        Part::Starter(index) => {
            let exercise = &lesson.exercises[*index];
            let metadata = json!({"warpbook": {"answer": exercise.id}, "deletable": false});
            (exercise.answer_cell(&exercise.starter.source), exercise.starter.tags.clone(), metadata)
        }
        Part::Check(index) => {
            let exercise = &lesson.exercises[*index];
            let ours = json!({"check": exercise.id, "points": exercise.points});
            let metadata = json!({"warpbook": ours, "deletable": false, "editable": false, "jupyter": {"source_hidden": true}});
            (exercise.visible_check(), vec![RAISES.into()], metadata)
        }
    };
    let mut metadata = object(metadata);
    metadata.extend((!tags.is_empty()).then(|| ("tags".into(), tags.into())));
    Cell::new(Kind::Code, source, metadata)
}

/// It has one cell for each of the lesson's parts.
pub fn blank(lesson: &Lesson) -> Notebook {
    let mut notebook = Notebook {
        cells: lesson.parts.iter().map(|part| cell(lesson, part)).collect(),
        metadata: object(json!({"warpbook": {"format": FORMAT, "lesson": lesson.name}})),
    };
    notebook.name_kernel();
    notebook
}

fn with_recording(mut notebook: Notebook, recording: Recording) -> Notebook {
    let text = format!(
        "*The outputs below were recorded on this device: {}. Running a cell replaces them with your own.*",
        recording.device
    );
    let first = &mut notebook.cells[0].source;
    first.insert_str(first.find('\n').unwrap_or(first.len()), &format!("\n\n{text}"));
    notebook.metadata["warpbook"]["recording"] = json!(recording);
    notebook
}

/// Runs the lesson. Exercises are left without outputs, for the learner to run.
pub fn record(lesson: &Lesson, runner: &mut Runner) -> Result<Notebook> {
    let device = runner.begin(lesson.data().as_deref(), 0)?;
    let mut notebook = blank(lesson);
    for (part, cell) in lesson.parts.iter().zip(&mut notebook.cells) {
        let code = match part {
            Part::Code(code) => code,
            Part::Starter(index) => &lesson.exercises[*index].starter,
            Part::Text(_) | Part::Check(_) | Part::Written(_) => continue,
        };
        let outcome = runner.run(&cell.source, CELL_LIMIT);
        if let Some(problem) = proof::discrepancy(code, &outcome) {
            anyhow::bail!("line {}: {problem}\n{}", code.line, outcome.text());
        }
        if matches!(part, Part::Code(_)) {
            cell.fields.extend([
                ("outputs".into(), outcome.outputs.into()),
                ("execution_count".into(), outcome.count.into()),
            ]);
        }
    }
    Ok(with_recording(notebook, Recording { device, version: env!("CARGO_PKG_VERSION").into() }))
}

/// The lesson as it is now, with the outputs of an earlier build, which must have the same code.
pub fn with_outputs_of(lesson: &Lesson, earlier: &Notebook) -> Result<Notebook> {
    let recording =
        earlier.metadata.get("warpbook").and_then(|ours| Recording::deserialize(&ours["recording"]).ok());
    let recording = recording.context("the notebook was not recorded by `warpbook lesson build`")?;
    let is_teaching = |cell: &Cell| cell.kind == Kind::Code && cell.metadata("warpbook").is_null();
    let mut recorded = earlier.cells.iter().filter(|cell| is_teaching(cell));
    let mut notebook = blank(lesson);
    for (part, cell) in lesson.parts.iter().zip(&mut notebook.cells) {
        let Part::Code(code) = part else { continue };
        let same = recorded.next().filter(|earlier| earlier.source == cell.source);
        let same = same.with_context(|| {
            format!("line {}: the code has changed, so the lesson must be run", code.line)
        })?;
        let kept =
            ["outputs", "execution_count"].map(|name| Some((name.into(), same.fields.get(name)?.clone())));
        cell.fields.extend(kept.into_iter().flatten());
    }
    ensure!(recorded.next().is_none(), "a code cell was removed, so the lesson must be run");
    Ok(with_recording(notebook, recording))
}

/// What goes in nbgrader's `source` folder. It has the hidden checks, which nbgrader takes out.
pub fn for_nbgrader(lesson: &Lesson) -> Notebook {
    let mut notebook = blank(lesson);
    for (part, cell) in lesson.parts.iter().zip(&mut notebook.cells) {
        if let Part::Written(index) = part {
            let question = &lesson.questions[*index];
            cell.fields["metadata"]["nbgrader"] = json!({
                "schema_version": 3,
                "grade_id": question.id,
                "points": question.points,
                "grade": true,
                "locked": false,
                "solution": true,
                "task": false,
            });
        }
        let (Part::Starter(index) | Part::Check(index)) = part else { continue };
        let (exercise, is_check) = (&lesson.exercises[*index], matches!(part, Part::Check(_)));
        let mut theirs = json!({
            "schema_version": 3,
            "grade_id": format!("{}_answer", exercise.id),
            "grade": is_check,
            "locked": is_check,
            "solution": !is_check,
            "task": false,
        });
        if is_check {
            (theirs["grade_id"], theirs["points"]) = (json!(exercise.id), json!(exercise.points));
            cell.source = exercise.whole_check();
        }
        cell.fields["metadata"]["nbgrader"] = theirs;
    }
    notebook
}
