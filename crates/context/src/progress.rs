//! Watches a run on the simulator: passes its output on, shows its progress, and ends it when its time is up.

use crate::device::Result;
use crate::reporter::Reporter;
use crate::{Context, Settings};
use std::time::{Duration, Instant};
use warpbook_model::device::RunProgress;
use warpbook_model::footprint::Footprint;
use warpbook_model::{DeviceError, SimulatorError};
use warpbook_simulator::{Monitor, Outcome, Progress};

const QUIET_FOR: Duration = Duration::from_secs(2);
const REPORT_EVERY: Duration = Duration::from_millis(250);
const OUTPUT_BUFFER: usize = 64 << 10;

/// Dropping it flushes the output and ends the progress bar.
pub struct RunMonitor<'a> {
    reporter: &'a mut Reporter,
    timeout: Option<Duration>,
    is_interruptible: bool,
    title: String,
    started: Instant,
    reported: Option<(Duration, Progress)>,
    output: Vec<u8>,
    /// Set to have the run's footprint put here.
    pub(crate) footprint: Option<Footprint>,
}

impl<'a> RunMonitor<'a> {
    pub(crate) fn new(reporter: &'a mut Reporter, settings: Settings, is_interruptible: bool) -> Self {
        let (title, reported, output) = Default::default();
        Self {
            reporter,
            timeout: settings.launch_timeout,
            is_interruptible,
            title,
            started: Instant::now(),
            reported,
            output,
            footprint: None,
        }
    }

    pub(crate) fn begin(&mut self, title: String) {
        (self.title, self.started) = (title, Instant::now());
    }

    /// Takes the findings of the run, and gives its error.
    pub(crate) fn end(&mut self, Outcome { findings, error }: Outcome) -> Result<()> {
        self.reporter.hold(findings);
        let totals = &mut self.reporter.totals;
        (totals.launches, totals.time) = (totals.launches + 1, totals.time + self.started.elapsed());
        // Launches that are each too short for a report of their own may add up to a long wait.
        if self.reported.is_none() && totals.time >= QUIET_FOR.max(totals.reported_at + REPORT_EVERY) {
            totals.reported_at = totals.time;
            self.report(Progress { blocks_done: 0, blocks: 0 }, true);
        }
        match (error, self.timeout) {
            (None, _) => Ok(()),
            (Some(SimulatorError::Cancelled), Some(cap)) if self.started.elapsed() > cap => {
                Err(DeviceError::TimedOut(cap))
            }
            (Some(SimulatorError::Cancelled), _) => Err(DeviceError::Interrupted),
            (Some(error), _) => Err(error.into()),
        }
    }

    fn flush(&mut self) {
        if !self.output.is_empty() {
            self.reporter.client.print(&self.output);
            self.output.clear();
        }
    }

    fn report(&mut self, Progress { blocks_done, blocks }: Progress, finished: bool) {
        let (kernel, seconds) = (self.title.clone(), self.started.elapsed().as_secs_f32());
        let (launches, total_seconds) =
            (self.reporter.totals.launches, self.reporter.totals.time.as_secs_f32());
        let progress =
            RunProgress { kernel, blocks_done, blocks, seconds, finished, launches, total_seconds };
        self.reporter.client.progress(progress);
    }
}

impl Monitor for RunMonitor<'_> {
    fn proceed(&mut self, progress: Progress) -> bool {
        self.flush();
        let running = self.started.elapsed();
        if running >= self.reported.map_or(QUIET_FOR, |(last, _)| last + REPORT_EVERY) {
            // The learner may interrupt a long run, and the rehearsal's warnings may be what explains it.
            self.reporter.release();
            self.report(progress, false);
            self.reported = Some((running, progress));
        }
        let is_unwanted = self.reporter.client.is_gone()
            || (self.is_interruptible && self.reporter.client.is_interrupted());
        !is_unwanted && self.timeout.is_none_or(|timeout| running <= timeout)
    }

    fn footprint(&mut self) -> Option<&mut Footprint> {
        self.footprint.as_mut()
    }

    fn print(&mut self, text: &[u8]) {
        self.output.extend_from_slice(text);
        if self.output.len() >= OUTPUT_BUFFER {
            self.flush();
        }
    }
}

impl<D: ?Sized> Context<D> {
    /// Called where an interrupt loses nothing.
    pub(crate) fn stop_if_interrupted(&self) -> Result<()> {
        if self.reporter.client.is_interrupted() { Err(DeviceError::Interrupted) } else { Ok(()) }
    }
}

impl Drop for RunMonitor<'_> {
    fn drop(&mut self) {
        self.flush();
        if let Some((_, progress)) = self.reported {
            self.report(progress, true);
        }
    }
}
