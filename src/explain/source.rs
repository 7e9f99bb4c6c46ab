//! The texts that the learner typed, and the way from a compiler's positions back to them.

use crate::syntax::{ExerciseLine, Rewritten};
use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::rc::Rc;
use warpbook_model::{Place, Site, SourceLine};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// With its execution count.
    Cell(u32),
    File(String),
    /// Given to `compile` in the cell with this execution count.
    String(u32),
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cell(count) => write!(f, "cell {count}"),
            Self::File(path) => f.write_str(path),
            Self::String(count) => write!(f, "the string compiled in cell {count}"),
        }
    }
}

#[derive(Debug)]
pub struct Source {
    pub origin: Origin,
    pub text: String,
}

/// The byte at a line and a character column, both from 1. A column past the end of the line is its end.
pub fn offset_at(text: &str, line: usize, column: usize) -> Option<usize> {
    let start = match line.checked_sub(2) {
        Some(breaks) => text.match_indices('\n').nth(breaks)?.0 + 1,
        None => 0,
    };
    let line = text[start..].split('\n').next()?;
    Some(start + line.char_indices().nth(column.saturating_sub(1)).map_or(line.len(), |(index, _)| index))
}

#[derive(Clone, Debug)]
pub struct Span {
    pub source: Rc<Source>,
    at: Range<usize>,
}

impl Span {
    pub fn new(source: &Rc<Source>, at: Range<usize>) -> Self {
        let start = source.text.floor_char_boundary(at.start);
        Self { source: source.clone(), at: start..source.text.ceil_char_boundary(at.end).max(start) }
    }

    /// Makes a bare position cover the word that starts there.
    fn widened(mut self) -> Self {
        let rest = &self.source.text[self.at.start..];
        let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
        self.at.end = self.at.end.max(self.at.start + word);
        self
    }

    /// Whether it is in the check of an exercise, whose code a learner is not shown.
    pub fn is_in_check(&self) -> bool {
        matches!(ExerciseLine::of(&self.source.text), Some(ExerciseLine::Grade(_)))
    }

    pub fn line(&self) -> usize {
        self.source.text[..self.at.start].matches('\n').count() + 1
    }

    pub fn column(&self) -> usize {
        self.parts()[0].chars().count() + 1
    }

    /// The span's first line: what is before the span, in it and after it.
    pub fn parts(&self) -> [&str; 3] {
        let text = &self.source.text;
        let start = text[..self.at.start].rfind('\n').map_or(0, |index| index + 1);
        let end = text[self.at.start..].find('\n').map_or(text.len(), |index| self.at.start + index);
        let inside = self.at.end.min(end);
        [&text[start..self.at.start], &text[self.at.start..inside], &text[inside..end]]
    }

    pub fn line_text(&self) -> String {
        self.parts().concat()
    }

    /// The whole line, less its indentation.
    pub fn whole_line(&self) -> Self {
        let [before, inside, after] = self.parts();
        let start = self.at.start - before.len();
        let line = &self.source.text[start..self.at.start + inside.len() + after.len()];
        Self::new(&self.source, start + (line.len() - line.trim_start().len())..start + line.trim_end().len())
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}, column {}", self.source.origin, self.line(), self.column())
    }
}

/// Where equal text was typed more than once, the latest place counts, as that is the definition in force.
#[derive(Default)]
pub struct Sources {
    cuda: HashMap<String, Rc<Source>>,
    rust: HashMap<u32, (Rc<Source>, Rc<Rewritten>)>,
    /// What evcxr generated for each build that ran.
    builds: HashMap<u32, Rc<str>>,
    /// A cell that is run again and again makes equal builds, which are kept once.
    last_build: Option<Rc<str>>,
}

impl Sources {
    /// Returns the source that had the name before.
    pub fn name_cuda(&mut self, file: &str, source: Rc<Source>) -> Option<Rc<Source>> {
        self.cuda.insert(file.into(), source)
    }

    /// The cells that have defined CUDA, latest first.
    pub fn cuda_cells(&self) -> Vec<&Source> {
        let mut cells: Vec<&Source> = self.cuda.values().map(Rc::as_ref).collect();
        cells.sort_by_key(|cell| match cell.origin {
            Origin::Cell(count) | Origin::String(count) => std::cmp::Reverse(count),
            Origin::File(_) => std::cmp::Reverse(0),
        });
        cells
    }

    /// Whether a cell other than `cell` has had a `let` of this name.
    pub fn was_declared(&self, name: &str, cell: &Source) -> bool {
        let declares = |source: &Source| {
            ["let", "mut"].iter().any(|word| crate::syntax::mentions(&source.text, &format!("{word} {name}")))
        };
        self.rust.values().any(|(source, _)| source.text != cell.text && declares(source))
    }

    pub fn add_rust(&mut self, source: Rc<Source>, rewritten: Rc<Rewritten>) {
        self.rust.insert(rewritten.id, (source, rewritten));
    }

    pub fn add_build(&mut self, build: u32, generated: &str) {
        let kept =
            self.last_build.take().filter(|last| **last == *generated).unwrap_or_else(|| generated.into());
        self.builds.insert(build, self.last_build.insert(kept).clone());
    }

    pub fn cuda(&self, at: &SourceLine) -> Option<Span> {
        let known = self.cuda.get(at.file.rsplit('/').next()?).cloned();
        let source = known.or_else(|| {
            let text = crate::syntax::normalise(&String::from_utf8_lossy(&std::fs::read(&at.file).ok()?));
            let here = std::env::current_dir().unwrap_or_default();
            let path = std::path::Path::new(&at.file);
            let name = path.strip_prefix(here).unwrap_or(path).to_string_lossy();
            Some(Rc::new(Source { origin: Origin::File(name.trim_start_matches("./").into()), text }))
        })?;
        let offset = offset_at(&source.text, at.line as usize, at.column as usize)?;
        let span = Span::new(&source, offset..offset);
        Some(if at.column == 0 { span.whole_line() } else { span.widened() })
    }

    /// A range of a rewritten text, provided that the text reads there as the generated code did.
    pub fn rewritten(&self, id: u32, at: Range<usize>, reads: &str) -> Option<Span> {
        let (source, rewritten) = self.rust.get(&id)?;
        rewritten.text.get(at.start..)?.starts_with(reads).then(|| Span::new(source, rewritten.trace(at)))
    }

    /// The generated code that a site is in, and the site's offset there.
    pub fn generated(&self, site: Site) -> Option<(&str, usize)> {
        let code = self.builds.get(&site.build)?;
        // rustc gives these columns as a terminal would show them, unlike those of its errors.
        let start = offset_at(code, site.line as usize, 1)?;
        let mut column = 1;
        let (index, _) = code[start..].char_indices().find(|&(_, c)| {
            let reached = column >= site.column as usize;
            column += if c == '\t' { 4 } else { unicode_width::UnicodeWidthChar::width(c).unwrap_or(1) };
            reached
        })?;
        Some((code, start + index))
    }

    pub fn site(&self, site: Site) -> Option<Span> {
        let (code, offset) = self.generated(site)?;
        let (id, offset, reads) = Rewritten::locate(code, offset)?;
        self.rewritten(id, offset..offset, reads).map(Span::widened)
    }

    pub fn place(&self, place: &Place) -> Option<Span> {
        match place {
            Place::Cuda(line) => self.cuda(line),
            Place::Host(site) => self.site(*site),
        }
    }
}
