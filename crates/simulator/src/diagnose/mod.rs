//! Turns a bug into a finding: gathers the evidence, in the learner's own names, and picks the likely cause.
//!
//! A cause is given only where the evidence points to one. The `explain` crate has the wording.

mod address;
mod findings;
mod names;
mod runtime;
mod waiting;

pub use findings::Findings;
pub use names::{Subject, pointer_parameters};
pub use waiting::{queues, spinning_grid, stalled_block};

use crate::code::LineId;
use crate::execute::{Executor, Grid, Line, Path, Running, Step, Stop, stop};
use crate::lanes::{LaneMask, first_lane};
use warpbook_model::{Bug, ErrorCode, Finding, FindingKind, Label, Location, Place, ThreadId};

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

    /// `line`, or the learner's call that a library's code was inlined at if the path is in such code.
    fn line_to_show(&self, line: Line, path: &Path) -> Line {
        let calls = path.callers.iter().chain([&path.frame]).rev().map(|frame| {
            let function = &self.module_at(frame.module).program.code.functions[frame.function as usize];
            Line { module: frame.module, id: function.sources[frame.pc as usize].inlined_call }
        });
        std::iter::once(line).chain(calls).find(|line| line.id != LineId::NONE).unwrap_or(line)
    }
}

impl Executor<'_, '_, '_> {
    /// Counts `count` more cases of a warning or a note about these lines. `finding` is called only for the first.
    pub fn warn(&self, kind: FindingKind, lines: [Line; 2], count: u32, finding: impl FnOnce() -> Finding) {
        let mut findings = self.launch.findings.borrow_mut();
        if !findings.repeat(kind, lines, count) {
            findings.warn(lines, Finding { count: count.into(), ..finding() });
        }
    }

    /// Ends the launch at once with an error.
    pub fn end_with<T>(&self, finding: Finding, code: ErrorCode) -> Step<T> {
        if self.speculation.is_some() {
            return stop(Stop::Misspeculated);
        }
        self.launch.findings.borrow_mut().error(finding, code);
        stop(Stop::Ended)
    }
}

impl Running<'_, '_, '_, '_> {
    /// A finding on the current line, about the lanes of `mask`.
    pub fn finding(&self, bug: Bug, mask: LaneMask) -> Finding {
        let finding = self.executor.grid.finding(
            bug,
            self.thread(first_lane(mask)),
            [(self.executor.grid.line_to_show(self.line(), &self.path), Label::Bug)],
        );
        Finding { count: mask.count_ones().into(), ..finding }
    }

    /// Whether neither line is the learner's.
    /// Libraries know what they are doing, and the learner could not change them anyway.
    pub fn is_library_code(&self, lines: [Line; 2]) -> bool {
        self.module.program.has_lines && lines.iter().all(|line| line.id == LineId::NONE)
    }

    /// As [`Executor::warn`].
    pub fn warn(&self, kind: FindingKind, lines: [Line; 2], count: u32, finding: impl FnOnce() -> Finding) {
        self.executor.warn(kind, lines, count, finding);
    }

    /// Ends the running lanes with an error, and soon after them the launch.
    fn fault<T>(&mut self, finding: Finding, code: ErrorCode) -> Step<T> {
        if self.executor.speculation.is_some() {
            return stop(Stop::Misspeculated);
        }
        let launch = &mut self.executor.launch;
        launch.budget = launch.budget.min(launch.instructions.get() + COUNTING_ALLOWANCE);
        launch.charge(FINDING_COST);
        launch.findings.borrow_mut().error(finding, code);
        stop(Stop::Fault)
    }
}
