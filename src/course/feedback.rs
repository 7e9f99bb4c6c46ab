//! A page for each submission, which tells its learner what each answer earned, and why.

use super::marking::{Mark, Marks, WrittenAnswer};
use crate::explain::html::{escape, prose};
use anyhow::{Context, Result};
use std::collections::BTreeSet;
use std::path::Path;

const STYLE: &str = ":root { color-scheme: light dark }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 52em; margin: 2em auto; padding: 0 1em }
section { border-left: 4px solid #d54036; padding: 0 1em; margin: 1.5em 0 }
section.passed { border-color: #2ea043 } section.partly { border-color: #d68c00 } section.written { border-color: #3482d2 }
h2 { font-size: 1.2em } ul { list-style: none; padding: 0 }
pre { background: #80808020; padding: .5em; overflow-x: auto; font-size: 14px } .words { white-space: pre-wrap }";

fn exercise(mark: &Mark) -> String {
    let class = match mark.points {
        0 => "failed",
        points if points == mark.max_points => "passed",
        _ => "partly",
    };
    let mut html = format!(
        "<section class=\"{class}\"><h2>{}: {} of {}</h2>",
        escape(&mark.id),
        mark.points,
        mark.max_points
    );
    let is_told_by_parts =
        mark.parts.iter().any(|part| part.message.is_some()) && mark.status == super::marking::Status::Failed;
    html.extend(
        mark.message.iter().filter(|_| !is_told_by_parts).map(|message| format!("<p>{}</p>", prose(message))),
    );
    for part in &mark.parts {
        let (sign, why) =
            part.message.as_ref().map_or(("✓", String::new()), |why| ("✗", format!(": {}", prose(why))));
        html += &format!(
            "<p>{sign} <b>{}</b> ({} of {}){why}</p>",
            prose(&part.name),
            part.points,
            part.max_points
        );
    }
    html.extend(
        mark.findings.iter().map(|finding| format!("<pre class=\"words\">{}</pre>", escape(finding))),
    );
    if !mark.answer.is_empty() {
        let lines: String =
            (1..).zip(mark.answer.lines()).map(|(number, line)| format!("{number:3}  {line}\n")).collect();
        html += &format!("<details><summary>Your answer</summary><pre>{}</pre></details>", escape(&lines));
    }
    html + "</section>\n"
}

fn written(WrittenAnswer { id, max_points, text }: &WrittenAnswer) -> String {
    let text = if text.is_empty() { "There is no answer." } else { text };
    format!(
        "<section class=\"written\"><h2>{}: up to {max_points}, from your teacher</h2><p class=\"words\">{}</p></section>\n",
        escape(id),
        escape(text)
    )
}

fn page(marks: &Marks) -> String {
    let title = escape(&format!("{}: {}", marks.student, marks.lesson.as_deref().unwrap_or(&marks.file)));
    let summary = match &marks.error {
        Some(error) => format!("This was not marked: {}.", prose(error)),
        None => format!("<b>{} of {} points</b> from the automatic checks.", marks.points, marks.max_points),
    };
    let sections: String =
        marks.exercises.iter().map(exercise).chain(marks.written.iter().map(written)).collect();
    let title = title.replace("<span>$</span>", "$");
    format!(
        "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\"><title>{title}</title><style>{STYLE}</style>\n\
         <h1>{title}</h1><p>{summary}</p>\n{sections}</html>\n"
    )
}

/// A page is named after its student. A student's further submissions are numbered.
pub fn write(submissions: &[Marks], folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let mut taken = BTreeSet::new();
    for marks in submissions {
        let name: String = marks
            .student
            .chars()
            .take(60)
            .map(|c| if c.is_alphanumeric() || c == '-' { c } else { '_' })
            .collect();
        let mut names = [name.clone()].into_iter().chain((2..).map(|number| format!("{name}-{number}")));
        let path =
            folder.join(names.find(|name| taken.insert(name.to_lowercase())).unwrap_or_default() + ".html");
        std::fs::write(&path, page(marks)).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
