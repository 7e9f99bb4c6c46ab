//! A bug seen while a kernel ran, as data. The `explain` crate words it.

mod bug;
mod evidence;

pub use bug::Bug;
pub use evidence::*;

use crate::host_bug::{HostCause, HostLabel};
use crate::{Dim3, HostBug, Shape};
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
    DivisionByZero,
    StreamRace,
    InvalidCall,
    LostOutput,
    UnwrittenCopy,
    Leak,
    Nan,
    Overflow,
    Suspicious,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// The launch fails.
    Error,
    /// The launch goes on.
    Warning,
    /// Legal, and usually a mistake. It fails nothing.
    Note,
}

impl Severity {
    /// The `severity` of the finding's JSON form.
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }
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
            Self::DivisionByZero => "division-by-zero",
            Self::StreamRace => "stream-race",
            Self::InvalidCall => "invalid-call",
            Self::LostOutput => "lost-output",
            Self::UnwrittenCopy => "unwritten-copy",
            Self::Leak => "leak",
            Self::Nan => "nan",
            Self::Overflow => "overflow",
            Self::Suspicious => "suspicious",
        }
    }

    fn severity(self) -> Severity {
        match self {
            Self::Race | Self::Uninitialized | Self::DivisionByZero => Severity::Warning,
            Self::StreamRace | Self::InvalidCall | Self::LostOutput => Severity::Warning,
            Self::UnwrittenCopy | Self::Leak | Self::Nan | Self::Overflow | Self::Suspicious => {
                Severity::Note
            }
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

/// A position in host code, which only its front end can trace. A cell's is in the Rust that evcxr generated for one
/// of its builds. A program's has only a `build`, which numbers its call stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Site {
    pub build: u32,
    pub line: u32,
    pub column: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Place {
    Cuda(SourceLine),
    Host(Site),
}

/// The part that a location plays in its finding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Label {
    /// Where the bug itself happens.
    Bug,
    /// The earlier of the two accesses in a race.
    EarlierAccess,
    /// Where the memory was freed.
    Freed,
    /// Where an uninitialised value comes to matter.
    GarbageUsed,
    /// This many threads wait here.
    Waiting(u64),
    /// Where a NaN or an infinity is stored.
    Stored,
    /// Where the arithmetic of an index overflowed.
    Overflowed,
    /// Where the array of this name is declared.
    Declared(String),
    Host(HostLabel),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    pub place: Place,
    pub label: Label,
}

impl Location {
    pub fn bug_on_host(site: Site) -> Self {
        Self { place: Place::Host(site), label: Label::Bug }
    }

    pub fn host(site: Site, label: HostLabel) -> Self {
        Self { place: Place::Host(site), label: Label::Host(label) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ThreadId {
    pub block: Dim3,
    pub thread: Dim3,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub bug: Bug,
    /// The kernel's name as the learner wrote it.
    pub kernel: String,
    /// The line to blame comes first. A race has both.
    pub locations: Vec<Location>,
    /// The first thread seen to hit the bug.
    pub thread: Option<ThreadId>,
    /// The shape of that thread's launch, which says how many dimensions its indices have.
    pub shape: Option<Shape>,
    /// How many times it was seen.
    pub count: u64,
    /// What the host did that led to it. That takes the place of the bug's own likely cause.
    pub host_cause: Option<HostCause>,
}

impl Finding {
    /// A bug seen once, in no thread in particular.
    pub fn new(bug: Bug, kernel: impl Into<String>, locations: Vec<Location>) -> Self {
        Self { bug, kernel: kernel.into(), locations, thread: None, shape: None, count: 1, host_cause: None }
    }

    /// `name` is that of the kernel, or of the function that was called.
    pub fn on_host(bug: HostBug, name: impl Into<String>, site: Site) -> Self {
        Self::new(Bug::Host(bug), name, vec![Location::bug_on_host(site)])
    }

    pub fn kind(&self) -> FindingKind {
        self.bug.kind()
    }

    pub fn severity(&self) -> Severity {
        match self.bug {
            Bug::BarrierInBranch { .. } | Bug::Host(HostBug::EarlyTime { has_failed: false }) => {
                Severity::Note
            }
            // CUDA does not notice, and makes the copy.
            Bug::Host(HostBug::PastHostAllocation { .. }) => Severity::Warning,
            _ => self.kind().severity(),
        }
    }

    /// Whether both are races of one kernel's `volatile` steps, which all have one fix.
    pub fn has_same_fix(&self, other: &Self) -> bool {
        let is_step = |it: &Self| matches!(it.bug, Bug::Race { cause: RaceCause::VolatileWarp, .. });
        self.kernel == other.kernel && is_step(self) && is_step(other)
    }

    /// The locations that are at fault. The others only help to explain.
    pub fn blamed(&self) -> impl Iterator<Item = &Place> {
        let count = if self.kind() == FindingKind::Race { 2 } else { 1 };
        self.locations.iter().take(count).map(|location| &location.place)
    }
}
