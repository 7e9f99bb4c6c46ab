//! The `results.json` that Gradescope reads from an autograder. All the submissions are one student's.

use super::marking::{Mark, Marks, Status, WrittenAnswer};
use serde_json::{Value, json};

fn exercise(mark: &Mark) -> Value {
    let parts = mark.parts.iter().map(|part| {
        format!(
            "{} ({} of {}): {}",
            part.name,
            part.points,
            part.max_points,
            part.message.as_deref().unwrap_or("passed")
        )
    });
    let output: Vec<_> =
        mark.message.iter().cloned().chain(parts).chain(mark.findings.iter().cloned()).collect();
    json!({
        "name": mark.id,
        "score": mark.points,
        "max_score": mark.max_points,
        "status": if mark.status == Status::Passed { "passed" } else { "failed" },
        "output": output.join("\n"),
    })
}

/// It has no score, which is for the teacher to give.
fn written(answer: &WrittenAnswer) -> Value {
    json!({"name": format!("{} (marked by your teacher)", answer.id), "output": answer.text})
}

pub fn results(submissions: &[Marks]) -> Value {
    // A lesson that is handed in twice counts once, with its better marks.
    let mut best: Vec<&Marks> = submissions.iter().filter(|marks| marks.error.is_none()).collect();
    best.sort_by_key(|marks| (&marks.lesson, std::cmp::Reverse(marks.points)));
    best.dedup_by_key(|marks| &marks.lesson);
    let errors = submissions
        .iter()
        .filter_map(|it| Some(format!("{} was not marked: {}\n", it.file, it.error.as_ref()?)));
    let tests = best
        .iter()
        .flat_map(|marks| marks.exercises.iter().map(exercise).chain(marks.written.iter().map(written)));
    json!({
        "score": best.iter().map(|marks| marks.points).sum::<u32>(),
        "output": errors.collect::<String>(),
        "tests": tests.collect::<Vec<_>>(),
    })
}
