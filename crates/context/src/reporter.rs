//! Tells the front end of findings and remarks, each at most once in a cell or a program.

use std::time::Duration;
use warpbook_model::device::{Effect, RunProgress};
use warpbook_model::error::Remark;
use warpbook_model::validation::Resources;
use warpbook_model::{CompiledKernel, DeviceError, Finding, Place};

/// The front end, as the context sees it.
pub trait Client {
    fn finding(&mut self, finding: Finding);
    fn remark(&mut self, remark: Remark);
    fn progress(&mut self, progress: RunProgress);
    fn work(&mut self, work: Effect);
    /// What a kernel prints on the simulator.
    fn print(&mut self, text: &[u8]);
    /// The launch that `--trace` has asked for, which only a program can do.
    fn traced(&mut self, _view: crate::Result<warpbook_debugger::view::TraceView>) {}
    /// What ptxas says of a kernel, if it can be run.
    fn resources(&mut self, kernel: &CompiledKernel) -> Option<Resources>;
    /// Whether nobody waits for the work any more.
    fn is_gone(&self) -> bool;
    /// Whether the learner has asked to stop.
    fn is_interrupted(&self) -> bool;
}

/// What the simulator has done for a cell or a program.
#[derive(Default)]
pub struct RunTotals {
    pub launches: u64,
    pub time: Duration,
    /// The time at which the client was last told.
    pub reported_at: Duration,
}

pub struct Reporter {
    pub client: Box<dyn Client>,
    pub totals: RunTotals,
    /// Kept until the launch's real run has ended, since that may see the same bugs more often.
    held: Vec<Finding>,
    sent: Vec<Finding>,
    remarks: Vec<Remark>,
}

impl Reporter {
    pub fn new(client: Box<dyn Client>) -> Self {
        Self { client, totals: RunTotals::default(), held: Vec::new(), sent: Vec::new(), remarks: Vec::new() }
    }

    pub fn begin_run(&mut self) {
        self.totals = RunTotals::default();
        self.sent.clear();
        self.remarks.clear();
    }

    pub fn remark(&mut self, remark: Remark) {
        if !self.remarks.contains(&remark) {
            self.client.remark(remark.clone());
            self.remarks.push(remark);
        }
    }

    /// Adds the findings of one run. Where an earlier run of the launch saw the bug, its finding stays, because
    /// the `-G` build knows more of the learner's names.
    pub fn hold(&mut self, findings: impl IntoIterator<Item = Finding>) {
        let earlier = self.held.len();
        for finding in findings {
            match self.held[..earlier].iter_mut().find(|held| is_same_bug(held, &finding)) {
                Some(held) => held.count = held.count.max(finding.count),
                None => self.held.push(finding),
            }
        }
    }

    pub fn hold_bug(&mut self, error: &DeviceError) {
        if let DeviceError::Bug(finding) = error {
            self.hold([Finding::clone(finding)]);
        }
    }

    pub fn held(&mut self) -> &mut [Finding] {
        &mut self.held
    }

    pub fn release(&mut self) {
        let earlier = self.sent.len();
        for finding in std::mem::take(&mut self.held) {
            if !self.sent[..earlier].iter().any(|sent| is_same_bug(sent, &finding)) {
                self.client.finding(finding.clone());
                self.sent.push(finding);
            }
        }
    }
}

/// Two builds of a kernel give an access different columns, and may pair a racing access with different partners.
fn is_same_bug(a: &Finding, b: &Finding) -> bool {
    let is_same_line = |a: &Place, b: &Place| match (a, b) {
        (Place::Cuda(a), Place::Cuda(b)) => (&a.file, a.line) == (&b.file, b.line),
        _ => a == b,
    };
    let shares_a_line = a.blamed().any(|here| b.blamed().any(|there| is_same_line(here, there)));
    let is_alike = a.kind() == b.kind() && a.kernel == b.kernel;
    a.has_same_fix(b) || is_alike && (shares_a_line || a.locations == b.locations)
}
