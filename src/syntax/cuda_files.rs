//! The file names under which the compilers know a cell's CUDA.
//!
//! They come from the content and not from the cell, so that the caches know the code when it is run again.

use super::{Step, split};
use crate::digest;
use std::ops::Range;

/// The line of a byte, from 1.
pub fn line_at(cell: &str, offset: usize) -> usize {
    cell[..offset].matches('\n').count() + 1
}

/// The name of a block of definitions.
pub fn block_name(cell: &str, at: Range<usize>) -> String {
    let column = cell[..at.start].chars().rev().take_while(|&c| c != '\n').count() + 1;
    let position = format!("{}:{column}", line_at(cell, at.start));
    format!("cell-{}", &digest::of(&[cell[at].as_bytes(), position.as_bytes()])[..10])
}

/// The name of one of a program's files.
pub fn file_name(cell: &str, body: Range<usize>, extension: &str) -> String {
    let line = line_at(cell, body.start).to_le_bytes();
    format!("cell-{}.{extension}", &digest::of(&[cell[body].as_bytes(), &line])[..10])
}

/// A part of a cell that is CUDA.
pub struct CudaFile {
    pub name: String,
    pub at: Range<usize>,
    /// What to add to the compiler's line to get the cell's.
    pub line_offset: u32,
}

fn magic_file(cell: &str, line: Range<usize>, at: Range<usize>) -> Option<CudaFile> {
    let words = shlex::split(&cell[line])?;
    let (name, line_offset) = match words.first()?.as_str() {
        "%%cuda" | "%%cu" if warpbook_compiler::has_main(&cell[at.clone()]) => {
            (file_name(cell, at.clone(), "cu"), 0)
        }
        "%%cuda" | "%%cu" => (block_name(cell, at.clone()), 0),
        "%%cuda_group_save" => {
            let name = crate::programs::magic::Options::parse(&words[1..], true).ok()?.name?;
            (file_name(cell, at.clone(), name.rsplit_once('.')?.1), 0)
        }
        "%%writefile" if let [_, path] = &words[..] => {
            (path.trim_start_matches("./").to_owned(), line_at(cell, at.start) as u32 - 1)
        }
        _ => return None,
    };
    Some(CudaFile { name, at, line_offset })
}

/// All the CUDA of a cell, as it would be named if the cell were run.
pub fn cuda_files(cell: &str) -> Vec<CudaFile> {
    let file = |step| match step {
        Step::Cuda(at) => Some(CudaFile { name: block_name(cell, at.clone()), at, line_offset: 0 }),
        Step::Magic { line, body } => magic_file(cell, line, body),
        Step::Line(_) => None,
    };
    split(cell, &[]).into_iter().flat_map(|parts| parts.steps).filter_map(file).collect()
}
