//! A trace as the JSON that the viewer's script reads. `viewer/data.d.ts` describes it.

use super::wording;
use crate::explain::{Origin, Sources};
use serde_json::{Value, json};
use warpbook_debugger::view::{LaunchView, Step, TraceView};
use warpbook_explain::Language;
use warpbook_model::profile::Action;
use warpbook_model::{Severity, SourceLine};

/// Of more lines than this between two that ran, only the first and the last few are listed.
const LONGEST_GAP: u32 = 16;

/// A listing for each cell or file, and the listing and row of each line.
fn listings(lines: &[SourceLine], sources: &Sources) -> (Vec<Value>, Vec<(usize, u32)>) {
    let mut files: Vec<(Origin, Vec<String>, Vec<u32>)> = Vec::new();
    let mut places = Vec::new();
    for line in lines {
        let source = sources.cuda(line).map(|span| span.source);
        let origin = source.as_ref().map_or_else(|| Origin::File(line.file.clone()), |it| it.origin.clone());
        let index = files.iter().position(|file| file.0 == origin).unwrap_or_else(|| {
            let text = source.iter().flat_map(|it| it.text.lines().map(String::from)).collect();
            files.push((origin, text, Vec::new()));
            files.len() - 1
        });
        files[index].2.push(line.line);
        places.push((index, line.line));
    }
    let listing = |(origin, text, ran): &(Origin, Vec<String>, Vec<u32>)| {
        let (first, last) = (ran.iter().min().map_or(1, |it| *it), ran.iter().max().map_or(0, |it| *it));
        let numbers =
            (first..=last).filter(|number| ran.iter().any(|it| it.abs_diff(*number) <= LONGEST_GAP / 2));
        let rows: Vec<_> = numbers
            .map(|number| json!([number, text.get(number as usize - 1).map_or("", String::as_str)]))
            .collect();
        json!({"title": origin.to_string(), "rows": rows})
    };
    (files.iter().map(listing).collect(), places)
}

fn step(step: &Step) -> Value {
    let assignments: Vec<_> =
        step.assignments.iter().map(|it| json!([it.column, it.lanes, it.texts])).collect();
    let accesses = step
        .accesses
        .iter()
        .map(|it| json!([it.array, it.action != Action::Read, it.lanes, it.cells, it.texts]));
    json!([
        step.warp,
        step.lanes,
        step.line,
        step.frame,
        step.barriers,
        assignments,
        accesses.collect::<Vec<_>>()
    ])
}

pub fn json(view: &TraceView, sources: &Sources, language: Language, style: &str) -> Value {
    let launch = |launch: &LaunchView| {
        let (listings, lines) = listings(&launch.lines, sources);
        let findings = launch.findings.iter().map(|(finding, step)| {
            let text = wording::finding(finding, launch, sources, language);
            json!({"text": text, "isError": finding.severity() == Severity::Error, "step": step})
        });
        json!({
            "title": wording::title(launch, view),
            "threads": wording::thread_names(launch.shape.block),
            "listings": listings,
            "lines": lines,
            "columns": launch.columns,
            "frames": launch.frames,
            "arrays": launch.arrays,
            "steps": launch.steps.iter().map(step).collect::<Vec<_>>(),
            "findings": findings.collect::<Vec<_>>(),
            "notes": wording::notes(launch, view),
        })
    };
    json!({"launches": view.launches.iter().map(launch).collect::<Vec<_>>(), "opensAt": view.opens_at, "style": style})
}
