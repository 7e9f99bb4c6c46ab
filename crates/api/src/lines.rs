//! Finds the learner's line among the frames of a call, in the executable's line tables.

use addr2line::Loader;
use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use warpbook_model::SourceLine;

/// What marks a path as one of the system's headers, or as code that nvcc wrote.
const FOREIGN: [&str; 5] = ["/include/c++/", "/usr/include/", "/sysroot/", ".cudafe1.", "/sysdeps/"];
const LIBRARIES: [&str; 3] = ["/thrust/", "/cub/", "/cccl/"];

#[derive(Default)]
pub struct Traced {
    pub line: Option<SourceLine>,
    /// Whether the learner's line got there through Thrust, cub or libcu++.
    pub is_in_library: bool,
}

pub struct Lines {
    executable: PathBuf,
    toolkit: PathBuf,
    tables: OnceCell<Option<Loader>>,
}

impl Lines {
    pub fn new(executable: PathBuf, toolkit: PathBuf) -> Self {
        Self { executable, toolkit, tables: OnceCell::new() }
    }

    /// A program that was stripped, or linked from objects with no line tables, has no lines.
    pub fn trace(&self, frames: &[u64]) -> Traced {
        let mut traced = Traced::default();
        let Some(tables) = self.tables.get_or_init(|| Loader::new(&self.executable).ok()) else {
            return traced;
        };
        // Each frame stands for a function and those that were inlined into it.
        for mut inlined in frames.iter().filter_map(|&frame| tables.find_frames(frame).ok()) {
            while let Ok(Some(frame)) = inlined.next() {
                let Some((file, line)) = frame.location.and_then(|at| at.file.zip(at.line)) else { continue };
                let is_toolkit = Path::new(file).starts_with(&self.toolkit);
                traced.is_in_library |= is_toolkit && LIBRARIES.iter().any(|it| file.contains(it));
                if !is_toolkit && !FOREIGN.iter().any(|mark| file.contains(mark)) {
                    return Traced {
                        line: Some(SourceLine { file: file.into(), line, column: 0 }),
                        ..traced
                    };
                }
            }
        }
        traced
    }
}
