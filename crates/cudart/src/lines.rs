//! Finds the learner's line among the frames of a call, with the `addr2line` that comes with the host compiler.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use warpbook_model::SourceLine;

/// What marks a path as one of the system's headers, or as code that nvcc wrote.
const FOREIGN: [&str; 6] = ["/include/c++/", "/usr/include/", "/sysroot/", ".cudafe1.", "/sysdeps/", "??"];

#[derive(Clone, Default)]
pub struct Traced {
    pub line: Option<SourceLine>,
    /// Whether the learner's line got there through Thrust, cub or libcu++.
    pub is_in_library: bool,
}

pub struct Lines {
    executable: PathBuf,
    toolkit: PathBuf,
    known: HashMap<Vec<u64>, Traced>,
}

fn addr2line() -> OsString {
    let named = Command::new("g++").arg("-print-prog-name=addr2line").stdin(Stdio::null()).output();
    named.map_or("addr2line".into(), |named| String::from_utf8_lossy(&named.stdout).trim().into())
}

impl Lines {
    pub fn new(executable: PathBuf, toolkit: PathBuf) -> Self {
        Self { executable, toolkit, known: HashMap::new() }
    }

    /// A program that was stripped, or linked from objects with no line tables, has no lines.
    pub fn trace(&mut self, frames: &[u64]) -> Traced {
        if frames.is_empty() {
            return Traced::default();
        }
        if !self.known.contains_key(frames) {
            let listing = Command::new(addr2line())
                .arg("-i")
                .arg("-e")
                .arg(&self.executable)
                .args(frames.iter().map(|frame| format!("{frame:#x}")))
                .stdin(Stdio::null())
                .output();
            let listing = listing.map(|listing| listing.stdout).unwrap_or_default();
            self.known.insert(frames.into(), self.first_own(&String::from_utf8_lossy(&listing)));
        }
        self.known[frames].clone()
    }

    fn first_own(&self, listing: &str) -> Traced {
        let mut is_in_library = false;
        let line = listing.lines().find_map(|entry| {
            let (file, line) = entry.split(" (discriminator").next()?.rsplit_once(':')?;
            let line = line.parse().ok().filter(|&line| line > 0)?;
            let is_toolkit = std::path::Path::new(file).starts_with(&self.toolkit);
            is_in_library |= is_toolkit && ["/thrust/", "/cub/", "/cccl/"].iter().any(|it| file.contains(it));
            let is_own = !is_toolkit && !FOREIGN.iter().any(|mark| file.contains(mark));
            is_own.then(|| SourceLine { file: file.into(), line, column: 0 })
        });
        Traced { line, is_in_library }
    }
}
