//! The Rust that evcxr is given, and the way back from it to what was typed.
//!
//! evcxr scatters a cell's statements over the file that it generates, and repeats the items of earlier cells
//! there. So every statement carries a comment, `/*@TEXT:OFFSET*/`, that names the rewritten text and the
//! comment's own offset in it. Any position in a statement can then be traced from the comment after it.

use std::ops::Range;

pub const MARKER: &str = "/*@";

pub enum Replacement {
    /// Errors in the new text are blamed on `blame`.
    Text {
        text: String,
        blame: Range<usize>,
    },
    Marker,
}

pub struct Edit {
    pub at: Range<usize>,
    pub with: Replacement,
}

impl Edit {
    pub fn replace(at: Range<usize>, text: impl Into<String>) -> Self {
        Self { with: Replacement::Text { text: text.into(), blame: at.clone() }, at }
    }

    pub fn marker(offset: usize) -> Self {
        Self { at: offset..offset, with: Replacement::Marker }
    }
}

#[derive(Debug)]
struct Piece {
    start: usize,
    typed: Range<usize>,
    verbatim: bool,
}

#[derive(Debug)]
pub struct Rewritten {
    pub text: String,
    /// Equal for equal Rust, wherever it was typed, so that its builds can be reused.
    pub id: u32,
    pieces: Vec<Piece>,
}

impl Rewritten {
    /// An edit that starts inside an earlier one is dropped.
    pub fn new(typed: &str, mut edits: Vec<Edit>) -> Self {
        edits.sort_by_key(|edit| (edit.at.start, edit.at.end));
        let digest = crate::digest::of(&[Self::apply(typed, &edits, 0).text.as_bytes()]);
        Self::apply(typed, &edits, u32::from_str_radix(&digest[..8], 16).unwrap_or_default())
    }

    /// Code of warpbook's own, as one cell.
    pub fn statement(code: &str) -> Self {
        Self::new(&format!("{code};"), vec![Edit::marker(code.len())])
    }

    fn apply(typed: &str, edits: &[Edit], id: u32) -> Self {
        let mut rewritten = Self { text: String::new(), id, pieces: Vec::new() };
        let mut done = 0;
        for Edit { at, with } in edits {
            if at.start < done {
                continue;
            }
            rewritten.push(&typed[done..at.start], done..at.start, true);
            match with {
                Replacement::Text { text, blame } => rewritten.push(text, blame.clone(), false),
                Replacement::Marker => {
                    rewritten.push(&format!("{MARKER}{id}:{}*/", rewritten.text.len()), at.clone(), false);
                }
            }
            done = at.end;
        }
        rewritten.push(&typed[done..], done..typed.len(), true);
        rewritten
    }

    fn push(&mut self, text: &str, typed: Range<usize>, verbatim: bool) {
        if !text.is_empty() {
            self.pieces.push(Piece { start: self.text.len(), typed, verbatim });
            self.text.push_str(text);
        }
    }

    /// Where the byte at `offset` of the rewritten text was typed.
    fn trace_byte(&self, offset: usize) -> Range<usize> {
        let index = self.pieces.partition_point(|piece| piece.start <= offset).saturating_sub(1);
        match self.pieces.get(index) {
            Some(Piece { start, typed, verbatim: true }) => {
                let at = typed.start + (offset - start);
                at.min(typed.end)..(at + 1).min(typed.end)
            }
            Some(piece) => piece.typed.clone(),
            None => 0..0,
        }
    }

    /// Where a range of the rewritten text was typed.
    pub fn trace(&self, range: Range<usize>) -> Range<usize> {
        let first = self.trace_byte(range.start);
        if range.is_empty() {
            return first.start..first.start;
        }
        first.start..self.trace_byte(range.end - 1).end.max(first.end)
    }

    /// Which rewritten text the byte at `offset` of a generated file may be from, and its offset there.
    ///
    /// The answer holds only if the text there reads as the returned slice does; else evcxr wrote that byte.
    pub fn locate(generated: &str, offset: usize) -> Option<(u32, usize, &str)> {
        // A statement's marker stands just before its last character, so the one wanted may end at `offset`.
        let line_start = generated.get(..offset)?.rfind('\n').map_or(0, |index| index + 1);
        generated[line_start..].match_indices(MARKER).find_map(|(index, _)| {
            let marker = line_start + index;
            let (fields, _) = generated[marker + MARKER.len()..].split_once("*/")?;
            if marker + MARKER.len() + fields.len() + 2 < offset {
                return None;
            }
            let (id, own_offset) = fields.split_once(':')?;
            let rewritten_offset = (own_offset.parse::<usize>().ok()? + offset).checked_sub(marker)?;
            Some((id.parse().ok()?, rewritten_offset, &generated[offset..marker.max(offset)]))
        })
    }
}
