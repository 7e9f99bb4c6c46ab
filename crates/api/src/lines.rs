//! Finds the learner's line among the frames of a call, in the executable's line tables.

use addr2line::Loader;
use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use warpbook_model::SourceLine;

/// What marks a path as one of the system's headers, as code that nvcc wrote, or as a library of Rust's.
const FOREIGN: [&str; 10] = [
    "/include/c++/",
    "/include/crt/",
    "/usr/include/",
    "/sysroot/",
    ".cudafe1.",
    "/sysdeps/",
    "/share/warpbook/include/",
    "/registry/src/",
    "/rustc/",
    "/rustlib/",
];
const LIBRARIES: [&str; 3] = ["/thrust/", "/cub/", "/cccl/"];

#[derive(Default)]
pub struct Traced {
    pub line: Option<SourceLine>,
    /// Whether the learner's line got there through Thrust, cub or libcu++.
    pub is_in_library: bool,
}

struct Call {
    at: SourceLine,
    is_in_destructor: bool,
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

    /// Innermost first. A program that was stripped, or linked from objects with no line tables, has none.
    fn calls(&self, frames: &[u64]) -> Vec<Call> {
        let Some(tables) = self.tables.get_or_init(|| Loader::new(&self.executable).ok()) else {
            return Vec::new();
        };
        let mut calls = Vec::new();
        // Each frame stands for a function and those that were inlined into it.
        for mut inlined in frames.iter().filter_map(|&frame| tables.find_frames(frame).ok()) {
            while let Ok(Some(frame)) = inlined.next() {
                let Some((file, line)) = frame.location.and_then(|at| at.file.zip(at.line)) else { continue };
                let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
                let is_in_destructor = name.is_some_and(|name| {
                    name.starts_with('~') || name.ends_with("D1Ev") || name.ends_with("D2Ev")
                });
                calls.push(Call { at: SourceLine { file: file.into(), line, column: 0 }, is_in_destructor });
            }
        }
        calls
    }

    fn is_toolkit(&self, at: &SourceLine) -> bool {
        Path::new(&at.file).starts_with(&self.toolkit)
    }

    fn is_learners(&self, at: &SourceLine) -> bool {
        !self.is_toolkit(at) && !FOREIGN.iter().any(|mark| at.file.contains(mark))
    }

    pub fn trace(&self, frames: &[u64]) -> Traced {
        let calls = self.calls(frames);
        let inner = calls.iter().position(|call| self.is_learners(&call.at)).unwrap_or(calls.len());
        let is_library =
            |call: &Call| self.is_toolkit(&call.at) && LIBRARIES.iter().any(|it| call.at.file.contains(it));
        Traced {
            line: calls.get(inner).map(|call| call.at.clone()),
            is_in_library: calls[..inner].iter().any(is_library),
        }
    }

    /// The learner's line that ran the outermost destructor among the frames.
    pub fn caller_of_destructor(&self, frames: &[u64]) -> Option<SourceLine> {
        let calls = self.calls(frames);
        let destructor = calls.iter().rposition(|call| call.is_in_destructor)?;
        calls.into_iter().skip(destructor + 1).map(|call| call.at).find(|at| self.is_learners(at))
    }
}
