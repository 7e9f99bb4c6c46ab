//! A bug seen while a kernel ran.

use crate::Dim3;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FindingKind {
    OutOfBounds,
    Misaligned,
    NullPointer,
    UseAfterFree,
    InvalidFree,
    Barrier,
    Deadlock,
    StackOverflow,
    Assert,
    InvalidLaunch,
    Race,
    Uninitialized,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// The launch fails.
    Error,
    /// The launch goes on.
    Warning,
}

impl FindingKind {
    /// The `kind` of the finding's JSON form, which outside programs read.
    pub fn name(self) -> &'static str {
        match self {
            Self::OutOfBounds => "out-of-bounds",
            Self::Misaligned => "misaligned",
            Self::NullPointer => "null-pointer",
            Self::UseAfterFree => "use-after-free",
            Self::InvalidFree => "invalid-free",
            Self::Barrier => "barrier",
            Self::Deadlock => "deadlock",
            Self::StackOverflow => "stack-overflow",
            Self::Assert => "assert",
            Self::InvalidLaunch => "invalid-launch",
            Self::Race => "race",
            Self::Uninitialized => "uninitialized",
        }
    }

    pub fn severity(self) -> Severity {
        match self {
            Self::Race | Self::Uninitialized => Severity::Warning,
            _ => Severity::Error,
        }
    }
}

/// A position in CUDA source, as the compiler names it. Lines and columns count from 1; column 0 is unknown.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
    pub column: u32,
}

/// A position in the Rust that evcxr generated for one of its builds. Only the kernel process can trace it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Site {
    pub build: u32,
    pub line: u32,
    pub column: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Place {
    Cuda(SourceLine),
    Rust(Site),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    pub place: Place,
    /// What happened there, such as "thread 3 writes `s[3]`". May be empty.
    pub label: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ThreadId {
    pub block: Dim3,
    pub thread: Dim3,
}

/// What a picture of a race needs: both threads, whether each writes, and the element that they share.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RacePair {
    /// As the message names them: "thread (3, 0)", and then " of block 1" if there are several blocks.
    pub threads: [String; 2],
    pub writes: [bool; 2],
    pub element: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: FindingKind,
    /// The kernel's name as the learner wrote it.
    pub kernel: String,
    /// Who did what to which memory, in the learner's terms, with code in backticks.
    pub message: String,
    /// The likely cause and its fix, where the evidence shows one.
    pub cause: Option<String>,
    /// The line to blame comes first. A race has both.
    pub locations: Vec<Location>,
    /// The first thread seen to hit the bug.
    pub thread: Option<ThreadId>,
    /// How many times it was seen.
    pub count: u64,
    pub race: Option<RacePair>,
}
