//! Goes between the lines of cells, which front ends know by a path, and the lines that the compilers give.

use crate::syntax::{CudaFile, cuda_files, line_at, normalise};
use std::ops::Range;
use std::path::Path;
use warpbook_debugger::stepping::protocol::is_in;
use warpbook_model::SourceLine;

/// A front end works out a cell's path for itself, from these and the folder that the kernel names.
pub const HASH_SEED: u32 = 0xc70f_6907;
pub const SUFFIX: &str = ".rs";

/// MurmurHash2, the only hash that Jupyter's protocol has.
fn murmur2(bytes: &[u8], seed: u32) -> u32 {
    let mix = |value: u32| value.wrapping_mul(0x5bd1_e995);
    let (words, tail) = bytes.as_chunks::<4>();
    let mut hash = words.iter().fold(seed ^ bytes.len() as u32, |hash, &word| {
        let word = mix(u32::from_le_bytes(word));
        mix(hash) ^ mix(word ^ word >> 24)
    });
    if !tail.is_empty() {
        hash = mix(hash ^ tail.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte)));
    }
    hash = mix(hash ^ hash >> 13);
    hash ^ hash >> 15
}

pub struct Cells {
    /// How each cell's path starts. No such file is written.
    pub prefix: String,
    /// Each path and its text, the most recently named last.
    known: Vec<(String, String)>,
}

/// Where a breakpoint is for the compiler, or why nothing can stop there.
pub type Position = Result<(String, u32), &'static str>;

fn covers(text: &str, at: &Range<usize>, line: u32) -> bool {
    (line_at(text, at.start)..=line_at(text, at.end)).contains(&(line as usize))
}

impl Cells {
    pub fn new(folder: &Path) -> Self {
        Self { prefix: format!("{}/cells/", folder.display()), known: Vec::new() }
    }

    pub fn path_of(&self, code: &str) -> String {
        format!("{}{}{SUFFIX}", self.prefix, murmur2(code.as_bytes(), HASH_SEED))
    }

    /// Returns the cell's path.
    pub fn add(&mut self, code: &str) -> String {
        let path = self.path_of(code);
        self.known.retain(|(known, _)| *known != path);
        self.known.push((path.clone(), code.into()));
        path
    }

    /// The text of a cell, or of a file.
    pub fn text(&self, path: &str) -> Option<String> {
        let cell = self.known.iter().find(|(known, _)| known == path).map(|(_, code)| code.clone());
        cell.or_else(|| crate::notebook::read_text(Path::new(path)).ok())
    }

    pub fn position(&self, path: &str, line: u32) -> Position {
        let text = normalise(&self.text(path).ok_or("the kernel has not been given the text of this cell")?);
        let files = match path.starts_with(&self.prefix) {
            true => cuda_files(&text),
            false => vec![CudaFile { name: path.into(), at: 0..text.len(), line_offset: 0 }],
        };
        let file = files.into_iter().find(|file| covers(&text, &file.at, line)).ok_or(
            "this line is not CUDA. The debugger stops only in kernels and device functions, and not in Rust",
        )?;
        let in_cell = |code: Range<usize>| file.at.start + code.start..file.at.start + code.end;
        match warpbook_compiler::device_code(&text[file.at.clone()])
            .into_iter()
            .any(|it| covers(&text, &in_cell(it), line))
        {
            true => Ok((file.name, line - file.line_offset)),
            false => Err(
                "this line is not in a kernel or a device function. The debugger does not stop in host code",
            ),
        }
    }

    /// The path and the line that a front end knows a compiler's line by.
    pub fn locate(&self, line: &SourceLine) -> (String, u32) {
        let in_cell = self.known.iter().rev().find_map(|(path, code)| {
            let file = cuda_files(&normalise(code)).into_iter().find(|file| is_in(line, &file.name))?;
            Some((path.clone(), line.line + file.line_offset))
        });
        in_cell.unwrap_or_else(|| (line.file.clone(), line.line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_goes_to_the_compiler_and_back() {
        let mut cells = Cells::new(Path::new("/kernel"));
        let kernel = "__global__ void k() {\n  int i = 0;\n}\nint main() {\n}";
        for (start, end) in [("cuda! {", "}"), ("%%cuda", ""), ("%%writefile k.cu", "")] {
            let path = cells.add(&format!("{start}\n{kernel}\n{end}"));
            let (file, line) = cells.position(&path, 3).unwrap();
            assert_eq!(
                cells.locate(&SourceLine { file: format!("/work/{file}"), line, column: 1 }),
                (path.clone(), 3)
            );
            assert!(cells.position(&path, 5).unwrap_err().contains("host code"));
        }
    }
}
