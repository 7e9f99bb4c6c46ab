//! Everything that a learner reads: findings, and the reasons for refusing a request.
//!
//! A message says who did what to which memory, in the learner's own names. A cause is given only where the
//! evidence points to one.

mod address;
mod findings;
mod host;
mod names;
mod ordering;
mod runtime;
mod waiting;

pub use findings::Findings;
pub use host::{
    bad_host_free, bad_host_range, bad_shape, heap_is_fixed, host_out_of_memory, out_of_memory,
    too_many_children, unsupported,
};
pub use names::{Subject, pointer_parameters};
pub use ordering::Race;
pub use waiting::{spinning_grid, stalled_block};

use crate::execute::{Action, Executor, Grid, Line, Running, Step, Stop, stop};
use warpbook_model::wording::counted;
use warpbook_model::{Dim3, ErrorCode, Finding, FindingKind, Location, Place, ThreadId};

/// After an error, other threads run on for this many instructions, to count those that make the same one.
const COUNTING_ALLOWANCE: u64 = 1 << 20;

fn capitalised(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().map(|first| first.to_uppercase().chain(characters).collect()).unwrap_or_default()
}

/// An index with only as many dimensions as the size has.
fn index_text(index: Dim3, size: Dim3) -> String {
    match (size.y, size.z) {
        (1, 1) => index.x.to_string(),
        (_, 1) => format!("({}, {})", index.x, index.y),
        _ => index.to_string(),
    }
}

impl Action {
    fn verb(self) -> &'static str {
        match self {
            Self::Read => "reads",
            Self::Write => "writes",
            Self::Update => "atomically updates",
        }
    }
}

impl Grid<'_> {
    /// `thread 3 of block 1`, without the block if there is only one.
    fn who(&self, id: ThreadId) -> String {
        let thread = format!("thread {}", index_text(id.thread, self.shape.block));
        if self.shape.grid.volume() == 1 {
            thread
        } else {
            format!("{thread} of block {}", index_text(id.block, self.shape.grid))
        }
    }

    fn location(&self, line: Line, label: impl Into<String>) -> Option<Location> {
        Some(Location { place: Place::Cuda(self.source_line(line)?), label: label.into() })
    }

    fn finding(&self, kind: FindingKind, message: &str, cause: Option<String>, thread: ThreadId) -> Finding {
        let (kernel, message) = (self.request.name.clone(), capitalised(message));
        Finding {
            kind,
            kernel,
            message,
            cause,
            locations: Vec::new(),
            thread: Some(thread),
            count: 1,
            race: None,
        }
    }
}

impl Executor<'_, '_, '_> {
    /// Ends the launch at once with an error.
    fn end_with<T>(&mut self, finding: Finding, code: ErrorCode) -> Step<T> {
        if self.notes.is_some() {
            return stop(Stop::Misspeculated);
        }
        self.session.findings.error(finding, code);
        stop(Stop::Ended)
    }
}

impl Running<'_, '_, '_, '_> {
    fn who(&self, lane: usize) -> String {
        self.executor.grid.who(self.thread(lane))
    }

    /// A finding on the current line, about the lanes of `mask`.
    fn finding(
        &self,
        kind: FindingKind,
        mask: u32,
        message: &str,
        cause: Option<String>,
        label: String,
    ) -> Finding {
        let grid = self.executor.grid;
        let finding = grid.finding(kind, message, cause, self.thread(crate::lanes::first_lane(mask)));
        Finding {
            locations: grid.location(self.line(), label).into_iter().collect(),
            count: mask.count_ones().into(),
            ..finding
        }
    }

    /// Ends the running lanes with an error, and soon after them the launch.
    fn fault<T>(&mut self, finding: Finding, code: ErrorCode) -> Step<T> {
        if self.executor.notes.is_some() {
            return stop(Stop::Misspeculated);
        }
        let session = &mut self.executor.session;
        session.budget = session.budget.min(session.instructions + COUNTING_ALLOWANCE);
        // Wording a finding takes as long as running this many instructions.
        session.instructions += 500;
        session.findings.error(finding, code);
        stop(Stop::Fault)
    }
}
