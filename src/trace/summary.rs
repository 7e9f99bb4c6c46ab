//! A trace without its script: the values at each barrier and at the end, as text and as plain HTML.

use super::wording;
use crate::explain::Sources;
use crate::explain::html::{escape, prose};
use std::collections::{BTreeMap, HashMap};
use warpbook_debugger::view::{ArrayView, LaunchView, LeftOut, Step, TraceView};
use warpbook_explain::Language;
use warpbook_model::Severity;
use warpbook_model::profile::Action;

/// A block of more threads than this has only half as many listed.
const MOST_THREADS: usize = 16;
const MOST_CELLS: usize = 16;
const MOST_VARIABLES: usize = 40;
/// For all the launches. The first barriers and the end are listed.
const MOST_TABLES: usize = 16;
const UNSET: &str = "unset";

enum Part {
    Heading(String),
    Note(String),
    /// The first row and the first column are headers.
    Table(Vec<Vec<String>>),
    Code(String),
}

pub struct Summary(Vec<Part>);

/// The values after some of a launch's steps.
#[derive(Default)]
struct State<'a> {
    /// By column and thread.
    variables: HashMap<(u32, usize), &'a str>,
    /// What has been written, by array and cell.
    cells: BTreeMap<u32, BTreeMap<u64, &'a str>>,
}

fn threads(step: &Step, lanes: u32) -> impl Iterator<Item = usize> {
    let first = 32 * step.warp as usize;
    (0..32).filter(move |lane| lanes >> lane & 1 == 1).map(move |lane| first + lane)
}

impl<'a> State<'a> {
    fn apply(&mut self, step: &'a Step) {
        for assignment in &step.assignments {
            let keys = threads(step, assignment.lanes).map(|thread| (assignment.column, thread));
            self.variables.extend(keys.zip(assignment.texts.iter().map(String::as_str).cycle()));
        }
        for write in step.accesses.iter().filter(|access| access.action != Action::Read) {
            let texts = write.texts.iter().map(String::as_str).cycle();
            self.cells.entry(write.array).or_default().extend(write.cells.iter().copied().zip(texts));
        }
    }

    fn table(&self, launch: &LaunchView, step: &Step) -> Vec<Vec<String>> {
        let mut names = wording::thread_names(launch.shape.block);
        let more = (names.len() > MOST_THREADS).then(|| format!("({} more)", names.len() - MOST_THREADS / 2));
        names.truncate(if more.is_some() { MOST_THREADS / 2 } else { MOST_THREADS });
        let row = |&column: &u32| {
            let value = |thread| self.variables.get(&(column, thread)).copied().filter(|it| !it.is_empty());
            let values: Vec<_> =
                (0..names.len()).map(|thread| value(thread).unwrap_or(UNSET).to_owned()).collect();
            let declared = &launch.columns[column as usize];
            let is_given = declared.is_parameter && values.iter().all(|value| *value == values[0]);
            (!is_given).then(|| [vec![format!("{} {}", declared.c_type, declared.name)], values].concat())
        };
        let header = ["thread".to_owned()].into_iter().chain(names.iter().cloned()).chain(more).collect();
        let rows = launch.frames[step.frame as usize].columns.iter().filter_map(row).take(MOST_VARIABLES);
        [header].into_iter().chain(rows).collect()
    }
}

/// The first cells of a shared array, or the first that the block has written of a buffer.
fn array_line(array: &ArrayView, written: &BTreeMap<u64, &str>) -> String {
    let (fields, elements) = (array.fields.len() as u64, array.dimensions.iter().product::<u64>());
    let first =
        if array.is_shared { 0 } else { written.keys().next().map_or(0, |cell| cell / fields * fields) };
    let is_listed = |cell: &u64| {
        if array.is_shared { *cell < elements * fields } else { *cell == first || written.contains_key(cell) }
    };
    let mut texts: Vec<_> = (first..)
        .take_while(is_listed)
        .take(MOST_CELLS + 1)
        .map(|cell| *written.get(&cell).unwrap_or(&UNSET))
        .collect();
    if texts.len() > MOST_CELLS || texts.len() < written.len() {
        texts.truncate(MOST_CELLS);
        texts.push("…");
    }
    let size: String = array.dimensions.iter().map(|length| format!("[{length}]")).collect();
    match array.is_shared {
        true => format!("__shared__ {} {}{size}: {}", array.c_type, array.name, texts.join(" ")),
        false => format!(
            "{} {}{size}, written from [{}]: {}",
            array.c_type,
            array.name,
            first / fields,
            texts.join(" ")
        ),
    }
}

impl Summary {
    pub fn new(view: &TraceView, sources: &Sources, language: Language) -> Self {
        let mut summary = Self(Vec::new());
        for launch in &view.launches {
            summary.0.push(Part::Heading(wording::title(launch, view)));
            summary.add_barriers(launch, (MOST_TABLES / view.launches.len()).max(2), sources);
            let findings =
                launch.findings.iter().map(|(it, _)| wording::finding(it, launch, sources, language));
            summary.0.extend(findings.chain(wording::notes(launch, view)).map(Part::Note));
        }
        summary
    }

    fn add_barriers(&mut self, launch: &LaunchView, most: usize, sources: &Sources) {
        let phases: Vec<_> = launch.steps.chunk_by(|a, b| a.barriers == b.barriers).collect();
        let fault = launch
            .findings
            .iter()
            .find(|(it, _)| it.severity() == Severity::Error)
            .and_then(|&(_, step)| step);
        let mut state = State::default();
        for (index, steps) in phases.iter().enumerate() {
            steps.iter().for_each(|step| state.apply(step));
            let is_last = index + 1 == phases.len();
            if index + 1 >= most && !is_last {
                continue;
            }
            if index >= most {
                self.0.push(Part::Note(format!("Barriers {most} to {index} are only in the viewer.")));
            }
            let (moment, step) = match fault {
                _ if !is_last => (format!("At barrier {}", index + 1), &steps[steps.len() - 1]),
                Some(step) => ("At the fault".into(), &launch.steps[step]),
                None if launch.left_out.contains(&LeftOut::LaterSteps) => {
                    ("At the last step".into(), &steps[steps.len() - 1])
                }
                None => (
                    "At the end".into(),
                    steps.iter().rfind(|step| step.warp == steps[0].warp).unwrap_or(&steps[0]),
                ),
            };
            self.0.push(Part::Note(format!(
                "{moment} ({}):",
                wording::place(&launch.lines[step.line as usize], sources)
            )));
            self.0.push(Part::Table(state.table(launch, step)));
            let arrays = state
                .cells
                .iter()
                .map(|(&array, written)| array_line(&launch.arrays[array as usize], written));
            self.0.extend(arrays.map(Part::Code));
        }
    }

    pub fn to_text(&self) -> String {
        let table = |rows: &[Vec<String>]| {
            let width = |column: usize| {
                rows.iter().filter_map(|row| row.get(column)).map(|it| it.chars().count()).max().unwrap_or(0)
            };
            let cell = |(column, text): (usize, &String)| match column {
                0 => format!("  {text:<0$}", width(0)),
                _ => format!("  {text:>0$}", width(column)),
            };
            rows.iter()
                .map(|row| row.iter().enumerate().map(cell).collect::<String>())
                .collect::<Vec<_>>()
                .join("\n")
        };
        let part = |part: &Part| match part {
            Part::Heading(text) => format!("\n{text}"),
            Part::Note(text) => text.clone(),
            Part::Table(rows) => table(rows),
            Part::Code(text) => format!("  {text}"),
        };
        self.0.iter().map(part).collect::<Vec<_>>().join("\n").trim_start().to_owned()
    }

    pub fn to_html(&self) -> String {
        let row = |(index, row): (usize, &Vec<String>)| {
            let cell = |(column, text): (usize, &String)| match index * column {
                0 => format!("<th>{}</th>", escape(text)),
                _ => format!("<td>{}</td>", escape(text)),
            };
            format!("<tr>{}</tr>", row.iter().enumerate().map(cell).collect::<String>())
        };
        let part = |part: &Part| match part {
            Part::Heading(text) => format!("<p><b>{}</b></p>", prose(text)),
            Part::Note(text) => format!("<p>{}</p>", prose(text)),
            Part::Table(rows) => format!(
                "<table style=\"margin-left:0\">{}</table>",
                rows.iter().enumerate().map(row).collect::<String>()
            ),
            Part::Code(text) => format!("<pre>{}</pre>", escape(text)),
        };
        let hint = "<p style=\"opacity:.75\">Where scripts may run, as in a trusted notebook, this is a viewer that steps through every line.</p>";
        self.0.iter().map(part).chain([hint.into()]).collect()
    }
}
