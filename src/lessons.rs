//! The built-in lessons, which travel inside this program as sources and as notebooks.

use crate::course::{Lesson, Part};
use anyhow::{Context, Result};
use include_dir::{Dir, File, include_dir};

/// The notebook that lays out the course.
pub const INDEX: &str = "00-start-here.ipynb";

pub static NOTEBOOKS: Dir = include_dir!("$CARGO_MANIFEST_DIR/notebooks");
static SOURCES: Dir = include_dir!("$CARGO_MANIFEST_DIR/lessons");

fn numbered(folder: &'static Dir, number: u32) -> Option<&'static File<'static>> {
    let prefix = format!("{number:02}-");
    folder.files().find(|file| file.path().to_str().is_some_and(|name| name.starts_with(&prefix)))
}

pub fn source(number: u32) -> Option<&'static str> {
    numbered(&SOURCES, number)?.contents_utf8()
}

fn name(number: u32) -> Option<&'static str> {
    numbered(&SOURCES, number)?.path().file_stem()?.to_str()
}

pub fn all() -> Result<Vec<Lesson>> {
    let sources = (1..100).filter_map(|number| name(number).zip(source(number)));
    sources.map(|(name, text)| Lesson::parse(name, text).context(name)).collect()
}

/// Such as "lesson 1, Your first kernel (01-your-first-kernel.ipynb)".
pub fn pointer(number: u32) -> Option<String> {
    let heading = source(number)?.lines().next()?.strip_prefix("# ")?;
    let title = heading.split_once(". ").map_or(heading, |(_, title)| title);
    Some(format!("lesson {number}, {title} ({}.ipynb)", name(number)?))
}

/// A link from a notebook beside the lessons to the section whose cell shows most of what `told` says.
pub fn link(number: u32, told: &str) -> Option<String> {
    let lesson = Lesson::parse(name(number)?, source(number)?).ok()?;
    let (mut heading, mut best) = ("", (0, ""));
    for part in &lesson.parts {
        match part {
            Part::Text(cell) => {
                heading = cell
                    .source
                    .lines()
                    .filter_map(|line| line.strip_prefix("## "))
                    .next_back()
                    .unwrap_or(heading)
            }
            Part::Code(code) => {
                let shared = code.shows.iter().filter(|shown| told.contains(*shown)).map(String::len).sum();
                best = if shared > best.0 { (shared, heading) } else { best };
            }
            _ => {}
        }
    }
    // JupyterLab names a heading by its text, with hyphens for the spaces.
    let anchor = best.1.replace(['`', '*'], "").replace(' ', "-");
    Some(format!("{}.ipynb{}{anchor}", lesson.name, if anchor.is_empty() { "" } else { "#" }))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_link_goes_to_the_section_that_shows_the_same() {
        let link = |told| super::link(1, told).unwrap();
        assert_eq!(
            link("out-of-bounds error"),
            "01-your-first-kernel.ipynb#\"Why-does-everyone-write-if-(i-<-n)?\""
        );
        assert_eq!(link("something else"), "01-your-first-kernel.ipynb");
    }
}
