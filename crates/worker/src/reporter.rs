//! Tells the kernel process about findings and notes, each at most once in a cell.

use std::io::Write;
use std::os::unix::net::UnixStream;
use warpbook_ipc::wire;
use warpbook_model::device::Report;
use warpbook_model::{Finding, Place};

/// Who hears what the device has to tell, and what its kernels print.
pub trait Audience {
    fn report(&mut self, report: &Report);
    fn print(&mut self, text: &[u8]);
}

/// The kernel process. If that is gone, so is the link, and that ends the worker.
impl Audience for UnixStream {
    fn report(&mut self, report: &Report) {
        let _ = wire::send(self, report);
    }

    fn print(&mut self, text: &[u8]) {
        // A kernel's result must not depend on whether anyone still reads its output.
        let mut stdout = std::io::stdout().lock();
        let _ = stdout.write_all(text).and_then(|()| stdout.flush());
    }
}

pub struct Reporter {
    pub audience: Box<dyn Audience>,
    /// Kept until the launch's real run has ended, since that may see the same bugs more often.
    held: Vec<Finding>,
    sent: Vec<Finding>,
    notes: Vec<String>,
}

impl Reporter {
    pub fn new(audience: Box<dyn Audience>) -> Self {
        Self { audience, held: Vec::new(), sent: Vec::new(), notes: Vec::new() }
    }

    pub fn begin_cell(&mut self) {
        self.sent.clear();
        self.notes.clear();
    }

    pub fn send(&mut self, report: &Report) {
        self.audience.report(report);
    }

    pub fn note(&mut self, text: String) {
        if !self.notes.contains(&text) {
            self.send(&Report::Note(text.clone()));
            self.notes.push(text);
        }
    }

    /// Adds the findings of one run. Where an earlier run of the launch saw the bug, its wording stays, because
    /// the `-G` build knows more of the learner's names.
    pub fn hold(&mut self, findings: impl IntoIterator<Item = Finding>) {
        let earlier = self.held.len();
        for finding in findings {
            match self.held[..earlier].iter_mut().find(|held| same_bug(held, &finding)) {
                Some(held) => held.count = held.count.max(finding.count),
                None => self.held.push(finding),
            }
        }
    }

    pub fn release(&mut self) {
        let earlier = self.sent.len();
        for finding in std::mem::take(&mut self.held) {
            if !self.sent[..earlier].iter().any(|sent| same_bug(sent, &finding)) {
                self.send(&Report::Finding(finding.clone()));
                self.sent.push(finding);
            }
        }
    }
}

/// Two builds of a kernel give an access different columns, and may pair a racing access with different partners.
fn same_bug(a: &Finding, b: &Finding) -> bool {
    let same_line = |a: &Place, b: &Place| match (a, b) {
        (Place::Cuda(a), Place::Cuda(b)) => (&a.file, a.line) == (&b.file, b.line),
        _ => a == b,
    };
    let shares_a_line = a.blamed().any(|here| b.blamed().any(|there| same_line(here, there)));
    a.kind() == b.kind() && a.kernel == b.kernel && (shares_a_line || a.locations == b.locations)
}
