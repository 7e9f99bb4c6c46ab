//! Turns a bug into a finding: gathers the evidence, in the learner's own names, and picks the likely cause.
//!
//! A cause is given only where the evidence points to one. The `explain` crate has the wording.

mod address;
mod findings;
mod names;
mod runtime;
mod waiting;
mod warnings;

pub use findings::Findings;
pub use names::{Subject, pointer_parameters};
pub use waiting::{spinning_grid, stalled_block};
pub use warnings::Race;

use crate::execute::{Executor, Grid, Line, Running, Step, Stop, stop};
use crate::lanes::{LaneMask, first_lane};
use warpbook_model::{Bug, ErrorCode, Finding, Label, Location, Place, ThreadId};

/// After an error, other threads run on for this many instructions, to count those that make the same one.
const COUNTING_ALLOWANCE: u64 = 1 << 20;
/// Making a finding takes as long as running this many instructions.
const FINDING_COST: u64 = 500;

impl Grid<'_> {
    /// Lines that are not the learner's are left out.
    pub fn finding(
        &self,
        bug: Bug,
        thread: ThreadId,
        lines: impl IntoIterator<Item = (Line, Label)>,
    ) -> Finding {
        let location = |(line, label)| Some(Location { place: Place::Cuda(self.source_line(line)?), label });
        let finding = Finding::new(bug, &self.request.name, lines.into_iter().filter_map(location).collect());
        Finding { thread: Some(thread), shape: Some(self.shape), ..finding }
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
    /// A finding on the current line, about the lanes of `mask`.
    pub fn finding(&self, bug: Bug, mask: LaneMask) -> Finding {
        let finding =
            self.executor.grid.finding(bug, self.thread(first_lane(mask)), [(self.line(), Label::Bug)]);
        Finding { count: mask.count_ones().into(), ..finding }
    }

    /// Ends the running lanes with an error, and soon after them the launch.
    fn fault<T>(&mut self, finding: Finding, code: ErrorCode) -> Step<T> {
        if self.executor.notes.is_some() {
            return stop(Stop::Misspeculated);
        }
        let session = &mut self.executor.session;
        session.budget = session.budget.min(session.instructions + COUNTING_ALLOWANCE);
        session.instructions += FINDING_COST;
        session.findings.error(finding, code);
        stop(Stop::Fault)
    }
}
