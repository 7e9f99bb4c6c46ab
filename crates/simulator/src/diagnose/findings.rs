//! Collects a launch's findings, so that one bug is one finding however often it is hit.

use crate::execute::Line;
use rustc_hash::FxHashMap;
use warpbook_model::finding::{OverrunCause, RaceCause};
use warpbook_model::{
    Bug, ErrorCode, Finding, FindingKind, Label, Location, Place, Severity, SimulatorError,
};

#[derive(Default)]
pub struct Findings {
    warnings: Vec<Finding>,
    /// The warning that each kind and pair of places has come to.
    known: FxHashMap<(FindingKind, [Line; 2]), usize>,
    error: Option<(Finding, ErrorCode)>,
}

/// The lines, without their columns, in order.
fn lines(finding: &Finding) -> Vec<(&str, u32)> {
    let mut lines: Vec<_> = finding
        .blamed()
        .filter_map(|place| if let Place::Cuda(at) = place { Some((&*at.file, at.line)) } else { None })
        .collect();
    lines.sort_unstable();
    lines
}

fn is_same_bug(a: &Finding, b: &Finding) -> bool {
    a.kind() == b.kind() && a.kernel == b.kernel && lines(a) == lines(b) || a.has_same_fix(b)
}

/// Puts a negative index down to the overflow that came before it in the same thread.
fn blame_overflow(error: &mut Finding, earlier: &[Finding]) {
    let is_cause = |note: &&Finding| note.kind() == FindingKind::Overflow && note.thread == error.thread;
    if let Some(overflow) = earlier.iter().rfind(is_cause).and_then(|note| note.blamed().next())
        && let Bug::Overrun { element, cause, .. } = &mut error.bug
        && element.offset < 0
    {
        *cause = Some(OverrunCause::IndexOverflowed);
        let location = Location { place: overflow.clone(), label: Label::Overflowed };
        if !matches!(overflow, Place::Cuda(at) if lines(error).contains(&(&*at.file, at.line))) {
            error.locations.push(location);
        }
    }
}

/// Puts a race down to the loop that every thread runs in full, if it is in one.
fn blame_whole_loop(warnings: &mut [Finding]) {
    let is_loop = |note: &&Finding| matches!(note.bug, Bug::SameElementsWritten { .. });
    let loops: Vec<_> = warnings.iter().filter(is_loop).cloned().collect();
    for finding in warnings {
        let is_in_loop = loops.iter().flat_map(lines).any(|line| lines(finding).contains(&line));
        if let (Bug::Race { cause, .. }, true) = (&mut finding.bug, is_in_loop) {
            *cause = RaceCause::WholeLoopInEachThread;
        }
    }
}

impl Findings {
    pub fn has_error(&self) -> bool {
        self.error.is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.warnings.is_empty() && self.error.is_none()
    }

    /// In the order met.
    pub fn so_far(&self) -> impl Iterator<Item = &Finding> {
        self.warnings.iter().chain(self.error.iter().map(|(finding, _)| finding))
    }

    /// Only the first error is kept, with the count of its repeats.
    pub fn error(&mut self, finding: Finding, code: ErrorCode) {
        match &mut self.error {
            Some((first, _)) if is_same_bug(first, &finding) => first.count += finding.count,
            Some(_) => {}
            None => self.error = Some((finding, code)),
        }
    }

    /// Counts a warning if it has been seen before, and returns whether that is all there is to do.
    pub fn repeat(&mut self, kind: FindingKind, places: [Line; 2], count: u32) -> bool {
        // What follows an error is not to be trusted.
        self.has_error()
            || self
                .known
                .get(&(kind, places))
                .map(|&index| self.warnings[index].count += u64::from(count))
                .is_some()
    }

    pub fn warn(&mut self, places: [Line; 2], finding: Finding) {
        let index = self.warnings.iter().position(|earlier| is_same_bug(earlier, &finding));
        self.known.insert((finding.kind(), places), index.unwrap_or(self.warnings.len()));
        match index {
            Some(index) => self.warnings[index].count += finding.count,
            None => self.warnings.push(finding),
        }
    }

    pub fn finish(mut self) -> (Vec<Finding>, Option<SimulatorError>) {
        self.error.iter_mut().for_each(|(error, _)| blame_overflow(error, &self.warnings));
        blame_whole_loop(&mut self.warnings);
        // Beside a proven bug, a note is most likely one of its effects.
        if self.so_far().any(|finding| finding.severity() != Severity::Note) {
            self.warnings.retain(|finding| {
                finding.severity() != Severity::Note || finding.kind() == FindingKind::Barrier
            });
        }
        // A read that comes before the write that it races with is uninitialised for that reason alone.
        let racing: Vec<_> = self
            .warnings
            .iter()
            .filter(|finding| finding.kind() == FindingKind::Race)
            .flat_map(lines)
            .collect();
        let is_echo = |finding: &&Finding| {
            finding.kind() == FindingKind::Uninitialized
                && lines(finding).iter().any(|line| racing.contains(line))
        };
        let mut findings: Vec<_> =
            self.warnings.iter().filter(|finding| !is_echo(finding)).cloned().collect();
        findings.extend(self.error.iter().map(|(finding, _)| finding.clone()));
        (findings, self.error.map(|(finding, code)| SimulatorError::Fault(finding.into(), code)))
    }
}
