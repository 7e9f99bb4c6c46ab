//! A block as one text, with the learner's own headers spliced in and `#line` to say where each part is from.
//!
//! Splicing makes a header's definitions like any others: they can be launched, sliced and replaced.

use super::lexer::{self, Item, Kind, Token, text_at};
use super::pasted;
use crate::{Block, Diagnostic};
use std::fmt::Write;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use warpbook_model::SourceLine;

/// Bytes in a block and its headers together.
const LARGEST: usize = 16 << 20;

/// Text that is handed to the compiler as standing at `at`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snippet {
    pub at: SourceLine,
    pub text: String,
}

/// Makes what follows stand at `at`.
pub fn relocate(at: &SourceLine) -> String {
    let file = at.file.replace(['\\', '"', '\n'], "_");
    format!("#line {} \"{file}\"\n{}", at.line.max(1), " ".repeat(at.column.saturating_sub(1) as usize))
}

/// The number and the file of a `#line` directive.
pub fn line_directive(tokens: &[Token]) -> Option<(u32, Option<&str>)> {
    let line = text_at(tokens, 2).parse().ok().filter(|_| text_at(tokens, 1) == "line")?;
    Some((line, tokens.get(3).map(|file| file.text.trim_matches('"'))))
}

pub struct Source {
    pub text: String,
    /// The offset of each line's start.
    lines: Vec<usize>,
    /// At each `#line`: the index of the line after it, and the number and file that it gives that line.
    origins: Vec<(usize, u32, String)>,
    /// Each spliced header, and the line of the block that led to it.
    pub headers: Vec<(String, SourceLine)>,
}

impl Source {
    pub fn read(block: &Block, include_folders: &[PathBuf]) -> Result<Self, Diagnostic> {
        let start = SourceLine { file: block.file.clone(), line: block.line, column: block.column };
        let mut splicer =
            Splicer { include_folders, text: String::new(), seen: Vec::new(), headers: Vec::new() };
        splicer.append(&block.text, &start, Path::new(""), None);
        if splicer.text.len() > LARGEST {
            return Err(Diagnostic::error(format!("a block is limited to {} MiB", LARGEST >> 20), start));
        }
        Ok(Self { headers: splicer.headers, ..Self::of(splicer.text) })
    }

    /// Indexes text that already has its `#line` directives.
    pub fn of(text: String) -> Self {
        let lines: Vec<_> =
            std::iter::once(0).chain(text.match_indices('\n').map(|(end, _)| end + 1)).collect();
        let mut origins = vec![(0, 1, String::new())];
        for item in lexer::items(&text) {
            if let Item::Directive(tokens) = item
                && let Some((line, file)) = line_directive(&tokens)
            {
                let file = file.unwrap_or(&origins[origins.len() - 1].2).to_owned();
                origins.push((lines.partition_point(|&start| start <= tokens[0].start), line, file));
            }
        }
        Self { text, lines, origins, headers: Vec::new() }
    }

    pub fn position(&self, offset: usize) -> SourceLine {
        let index = self.lines.partition_point(|&start| start <= offset) - 1;
        let (first, line, file) = &self.origins[self.origins.partition_point(|origin| origin.0 <= index) - 1];
        let column = self.text[self.lines[index]..offset].chars().count() as u32 + 1;
        SourceLine { file: file.clone(), line: line.saturating_add((index - first) as u32), column }
    }

    pub fn snippet(&self, range: Range<usize>) -> Snippet {
        Snippet { at: self.position(range.start), text: self.text[range].into() }
    }

    /// Every stretch of the text that stands on this line of this file.
    pub fn lines_at<'a>(&'a self, at: &'a SourceLine) -> impl Iterator<Item = &'a str> {
        self.origins.iter().enumerate().filter_map(move |(nth, (first, line, file))| {
            let index = first + at.line.checked_sub(*line).filter(|_| *file == at.file)? as usize;
            let end = self.origins.get(nth + 1).map_or(self.lines.len(), |next| next.0 - 1);
            self.text[*self.lines.get(index).filter(|_| index < end)?..].lines().next()
        })
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.origins[1..].iter().map(|(_, _, file)| file.as_str())
    }
}

struct Splicer<'a> {
    include_folders: &'a [PathBuf],
    text: String,
    /// Headers that must not be spliced again: those still open, and those with `#pragma once`.
    seen: Vec<PathBuf>,
    headers: Vec<(String, SourceLine)>,
}

impl Splicer<'_> {
    /// Returns whether the text has `#pragma once`. `led_by` is the block's line that led to it.
    fn append(&mut self, text: &str, start: &SourceLine, folder: &Path, led_by: Option<&SourceLine>) -> bool {
        let text = pasted::clean(text);
        let (mut done, mut once) = (0, false);
        self.text.push_str(&relocate(start));
        for item in lexer::items(&text) {
            let Item::Directive(tokens) = item else { continue };
            once |= (text_at(&tokens, 1), text_at(&tokens, 2)) == ("pragma", "once");
            let Some(path) = self.header(&tokens, folder) else { continue };
            let (Ok(identity), Ok(bytes)) = (path.canonicalize(), fs::read(&path)) else { continue };
            let line = start.line.saturating_add(text[..tokens[0].start].matches('\n').count() as u32);
            let here = SourceLine { file: start.file.clone(), line, column: 0 };
            let _ = writeln!(self.text, "{}", &text[done..tokens[0].start]);
            done = tokens[2].end;
            if !self.seen.contains(&identity) && self.text.len() <= LARGEST {
                let top = SourceLine { file: path.display().to_string(), line: 1, column: 1 };
                let led_by = led_by.unwrap_or(&here);
                self.headers.push((top.file.clone(), led_by.clone()));
                self.seen.push(identity.clone());
                if !self.append(
                    &String::from_utf8_lossy(&bytes),
                    &top,
                    path.parent().unwrap_or(folder),
                    Some(led_by),
                ) {
                    self.seen.retain(|seen| *seen != identity);
                }
            }
            self.text.push_str(&relocate(&here));
        }
        let _ = writeln!(self.text, "{}", &text[done..]);
        once
    }

    fn header(&self, directive: &[Token], folder: &Path) -> Option<PathBuf> {
        let name = directive.get(2).filter(|name| name.kind == Kind::Quoted && directive[1].is("include"))?;
        let folders = std::iter::once(folder).chain(self.include_folders.iter().map(PathBuf::as_path));
        folders.map(|folder| folder.join(name.text.trim_matches('"'))).find(|path| path.is_file())
    }
}
