//! Watches a run on the simulator: passes its output on, shows its progress, and ends it when its time is up.

use crate::reporter::Reporter;
use std::time::{Duration, Instant};
use warpbook_ipc::link::Link;
use warpbook_model::device::Report;
use warpbook_simulator::{Monitor, Progress};

const QUIET_FOR: Duration = Duration::from_secs(2);
const REPORT_EVERY: Duration = Duration::from_millis(250);
const OUTPUT_BUFFER: usize = 64 << 10;

/// Whoever waits for a run, which is ended once they have gone.
pub trait Caller {
    fn is_gone(&self) -> bool;
}

impl Caller for Link {
    fn is_gone(&self) -> bool {
        self.is_closed()
    }
}

/// Dropping it flushes the output and ends the progress bar.
pub struct Watch<'a> {
    title: &'a str,
    link: &'a dyn Caller,
    reporter: &'a mut Reporter,
    timeout: Option<Duration>,
    started: Instant,
    reported: Option<(Duration, Progress)>,
    output: Vec<u8>,
}

impl<'a> Watch<'a> {
    pub fn new(
        title: &'a str,
        link: &'a dyn Caller,
        reporter: &'a mut Reporter,
        timeout: Option<Duration>,
    ) -> Self {
        Self { title, link, reporter, timeout, started: Instant::now(), reported: None, output: Vec::new() }
    }

    fn flush(&mut self) {
        if !self.output.is_empty() {
            self.reporter.audience.print(&self.output);
            self.output.clear();
        }
    }

    fn report(&mut self, Progress { blocks_done, blocks }: Progress, finished: bool) {
        let (kernel, seconds) = (self.title.into(), self.started.elapsed().as_secs_f32());
        self.reporter.send(&Report::Progress { kernel, blocks_done, blocks, seconds, finished });
    }
}

impl Monitor for Watch<'_> {
    fn proceed(&mut self, progress: Progress) -> bool {
        self.flush();
        let running = self.started.elapsed();
        if running >= self.reported.map_or(QUIET_FOR, |(last, _)| last + REPORT_EVERY) {
            // The learner may interrupt a long run, and the rehearsal's warnings may be what explains it.
            self.reporter.release();
            self.report(progress, false);
            self.reported = Some((running, progress));
        }
        !self.link.is_gone() && self.timeout.is_none_or(|timeout| running <= timeout)
    }

    fn print(&mut self, text: &[u8]) {
        self.output.extend_from_slice(text);
        if self.output.len() >= OUTPUT_BUFFER {
            self.flush();
        }
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        self.flush();
        if let Some((_, progress)) = self.reported {
            self.report(progress, true);
        }
    }
}
