//! The launches of an `inspect` or a `bench`, and undoing them.
//!
//! Each launch is profiled on a copy of the memory. It runs on the device only once something follows that could
//! depend on its results, or it is to be timed, and whatever it may write is backed up first.

mod backups;
mod mute;
mod script;
mod stopwatch;
mod tally;

use super::{Pending, Session};
use crate::device::{Job, Result, timed_out};
use crate::library::Kernel;
use crate::watch::Watch;
use backups::Backups;
use mute::Mute;
use script::Script;
use std::rc::Rc;
use tally::Tally;
use warpbook_ipc::device::Request;
use warpbook_ipc::link::Link;
use warpbook_model::device::{Launch, StreamId};
use warpbook_model::profile::{Line, Profile};
use warpbook_model::trial::{Measurement, Purpose};
use warpbook_model::{DeviceAddress, ErrorCode, Failure};
use warpbook_simulator::{BoundProgram, Inspection, Monitor, Progress};

/// Warp instructions for a trial's profiles. A launch may take half of what is left, or else the least.
const BUDGET: u64 = 64_000_000;
const LEAST_BUDGET: u64 = 500_000;
/// A launch that is to be timed is profiled only to see which arrays it reads and writes.
const BUDGET_WHEN_TIMED: u64 = 400_000;

/// A launch that has been profiled, and has not run.
struct Waiting {
    kernel: Rc<Kernel>,
    launch: Launch,
    writes: Vec<DeviceAddress>,
    is_too_large: bool,
}

pub struct Trial {
    purpose: Purpose,
    budget: u64,
    backups: Backups,
    waiting: Vec<Waiting>,
    /// The memory as the waiting launches leave it.
    copy: Option<Inspection>,
    tally: Tally,
    /// Present if the launches are to be timed.
    script: Option<Script>,
    /// Requests that would take away something that a launch still needs.
    put_off: Vec<Request>,
    /// The first, since the closure may have ignored it.
    failure: Option<Failure>,
    caveats: Vec<String>,
    _mute: Mute,
}

/// Ends a simulation when the cell is interrupted, which here loses nothing.
struct Hurried<'a>(Watch<'a>, &'a Link);

impl Monitor for Hurried<'_> {
    fn proceed(&mut self, progress: Progress) -> bool {
        !self.1.is_hurried() && self.0.proceed(progress)
    }
}

fn heed(link: &Link) -> Result<()> {
    if link.is_hurried() {
        Err(Failure::new(ErrorCode::LAUNCH_TIMEOUT, "the launch was interrupted"))
    } else {
        Ok(())
    }
}

/// About what a profile cost, in instructions.
fn work(profile: &Profile) -> u64 {
    const PER_LAUNCH: u64 = 2000;
    const PER_REQUEST: u64 = 20;
    let requests = |line: &Line| line.traffic.iter().map(|traffic| traffic.requests).sum::<u64>();
    PER_LAUNCH
        + profile
            .lines
            .iter()
            .map(|line| line.counts.instructions + PER_REQUEST * requests(line))
            .sum::<u64>()
}

impl Trial {
    /// Called before anything that could depend on the waiting launches.
    fn warn_of_sampling(&mut self) {
        for Waiting { kernel, .. } in self.waiting.iter().filter(|waiting| waiting.is_too_large) {
            let caveat = format!(
                "What came after `{}` did not see all its results, since it was sampled.",
                kernel.source.name
            );
            if !self.caveats.contains(&caveat) {
                self.caveats.push(caveat);
            }
        }
    }
}

impl Session {
    pub fn begin_trial(&mut self, purpose: Purpose) -> Result<()> {
        if let Some(outer) = &self.trial {
            let (inner, outer) = (purpose.name(), outer.purpose.name());
            return Err(Failure::invalid_value(format!(
                "`{inner}` cannot run inside `{outer}`. Call one after the other"
            )));
        }
        self.settle()?;
        let is_timed = purpose == Purpose::Bench && self.memory.device.pacer()?.is_some();
        self.trial = Some(Trial {
            purpose,
            budget: if is_timed { BUDGET_WHEN_TIMED } else { BUDGET },
            backups: Backups::new(&self.memory),
            waiting: Vec::new(),
            copy: None,
            tally: Tally::default(),
            script: is_timed.then(Script::default),
            put_off: Vec::new(),
            failure: None,
            caveats: Vec::new(),
            _mute: Mute::new()?,
        });
        Ok(())
    }

    /// Sees each request first. Returns whether the open trial has dealt with it.
    pub fn intercept(&mut self, request: &Request, link: &Link, has_failed: bool) -> Result<bool> {
        let Some(mut trial) = self.trial.take() else { return Ok(false) };
        let result = match request {
            Request::Free(_) | Request::DestroyStream(_) | Request::DestroyEvent(_) => {
                trial.put_off.push(request.clone());
                Ok(true)
            }
            Request::Launch(_) if has_failed => Ok(true),
            Request::Launch(launch) => self.try_launch(&mut trial, launch, link).map(|()| true),
            _ if has_failed => Ok(false),
            _ => self.prepare_for(&mut trial, request, link).map(|()| false),
        };
        self.reporter.release();
        trial.failure = trial.failure.or(result.clone().err());
        self.trial = Some(trial);
        result
    }

    fn prepare_for(&mut self, trial: &mut Trial, request: &Request, link: &Link) -> Result<()> {
        let target = match request {
            Request::Write { to, .. } | Request::Fill { to, .. } | Request::Copy { to, .. } => Some(*to),
            Request::Read { .. } => None,
            Request::RecordEvent(..) | Request::AwaitEvent(..) if trial.script.is_some() => None,
            _ => return Ok(()),
        };
        self.catch_up(trial, link)?;
        target.map_or(Ok(()), |target| trial.backups.save(&mut self.memory, target))?;
        trial.script.iter_mut().for_each(|script| script.add(request, &self.memory.allocations));
        Ok(())
    }

    fn try_launch(&mut self, trial: &mut Trial, launch: &Launch, link: &Link) -> Result<()> {
        heed(link)?;
        let kernel = self.library.kernel(launch.kernel, &mut self.memory)?;
        self.validate(&kernel, launch)?;
        // The heap cannot be backed up, so what follows a launch that uses it stays on the copy, unrehearsed.
        if trial
            .waiting
            .iter()
            .all(|earlier| !earlier.is_too_large && !earlier.kernel.module.outline.uses_heap)
        {
            self.catch_up(trial, link)?;
            if trial.purpose == Purpose::Inspect {
                self.rehearse(&kernel, launch, link)?;
            }
        }
        trial.warn_of_sampling();
        let profile = match trial.script {
            None => Some(self.profile(trial, &kernel, launch, link)?),
            // The GPU may well run what the simulator cannot, and nothing is checked inside a timing.
            Some(_) if trial.budget > 0 => self.profile(trial, &kernel, launch, link).ok(),
            Some(_) => None,
        };
        let writes = backups::writable(&kernel, launch, profile.as_ref(), &self.memory.allocations);
        let is_whole =
            |profile: &Profile| !profile.cut_short && profile.blocks_run == launch.shape.grid.volume();
        let is_too_large = self.properties.is_simulator && !profile.as_ref().is_some_and(is_whole);
        trial.tally.name(&kernel.source.name);
        match (&mut trial.script, profile) {
            (Some(script), profile) => {
                script.add_launch(&kernel, launch, profile.as_ref(), &writes, &self.memory.allocations)
            }
            (None, profile) => {
                profile.into_iter().for_each(|profile| trial.tally.add(launch.kernel, profile))
            }
        }
        trial.waiting.push(Waiting { kernel, launch: launch.clone(), writes, is_too_large });
        Ok(())
    }

    fn profile(
        &mut self,
        trial: &mut Trial,
        kernel: &Kernel,
        launch: &Launch,
        link: &Link,
    ) -> Result<Profile> {
        let program = kernel.module.program()?;
        let is_timed = trial.script.is_some();
        let budget = if is_timed { trial.budget } else { (trial.budget / 2).max(LEAST_BUDGET) };
        let timeout = self.settings.launch_timeout;
        let copy = trial.copy.get_or_insert_with(|| self.memory.device.inspection());
        let run = self.memory.device.profile(
            copy,
            Job { kernel, launch, allocations: &self.memory.allocations },
            BoundProgram { program: &program, bindings: &kernel.module.addresses() },
            budget,
            &mut Hurried(Watch::new(&kernel.source.name, link, &mut self.reporter, timeout), link),
        );
        let spent = run.as_ref().map_or(budget, work);
        trial.budget = trial.budget.saturating_sub(spent);
        heed(link)?;
        run.map_err(|outcome| {
            let timeout =
                timeout.filter(|_| outcome.error == Some(warpbook_model::SimulatorError::Cancelled));
            self.reporter.hold(outcome.findings.into_iter().filter(|_| !is_timed));
            let unexplained =
                || Failure::new(ErrorCode::UNKNOWN, "the simulator stopped, and gave no reason");
            timeout.map(timed_out).or(outcome.error.map(crate::device::worded)).unwrap_or_else(unexplained)
        })
    }

    /// Brings the device's memory to where the closure believes it is.
    fn catch_up(&mut self, trial: &mut Trial, link: &Link) -> Result<()> {
        trial
            .script
            .as_mut()
            .map_or(Ok(()), |script| script.keep_upload(&mut self.memory, &mut trial.backups))?;
        trial.warn_of_sampling();
        trial.copy = None;
        let mut runnable =
            std::mem::take(&mut trial.waiting).into_iter().filter(|waiting| !waiting.is_too_large);
        runnable.try_for_each(|waiting| self.run_waiting(trial, waiting, link))
    }

    fn run_waiting(&mut self, trial: &mut Trial, waiting: Waiting, link: &Link) -> Result<()> {
        let Waiting { kernel, launch, writes, .. } = waiting;
        writes.iter().try_for_each(|&address| trial.backups.save(&mut self.memory, address))?;
        let job = Job { kernel: &kernel, launch: &launch, allocations: &self.memory.allocations };
        self.memory.device.queue(job, None)?;
        self.pending.push(Pending { kernel: kernel.clone(), site: launch.site, stream: launch.stream });
        let watch = Watch::new(&kernel.source.name, link, &mut self.reporter, self.settings.launch_timeout);
        let outcome = self.memory.device.drive(job, false, &mut Hurried(watch, link));
        self.reporter.hold(outcome.findings);
        outcome.error.map(crate::device::worded).map_or(Ok(()), Err)?;
        self.synchronize(StreamId::default())
    }

    pub fn measure(&mut self, link: &Link) -> Result<Measurement> {
        let mut trial = self.trial.take().ok_or_else(|| Failure::invalid_value("no trial is open"))?;
        let result = self.conclude(&mut trial, link);
        self.reporter.release();
        self.trial = Some(trial);
        result
    }

    fn conclude(&mut self, trial: &mut Trial, link: &Link) -> Result<Measurement> {
        trial.failure.clone().map_or(Ok(()), Err)?;
        let Tally { names, kernels } = std::mem::take(&mut trial.tally);
        if names.is_empty() {
            return Err(Failure::invalid_value(format!(
                "the closure given to `{}` launched no kernel. To time the host's work or its copies, use \
                 `std::time::Instant`",
                trial.purpose.name()
            )));
        }
        let mut timing = None;
        if let Some(script) = &trial.script {
            script.check_heap()?;
            self.catch_up(trial, link)?;
        }
        if let Some(script) = trial.script.take() {
            trial.caveats.extend(script.caveat());
            timing = Some(stopwatch::time(self, &script.into_legs(&trial.backups), link)?);
        }
        let kernels = kernels.into_iter().map(|(_, launches)| launches).collect();
        Ok(Measurement {
            device: self.properties.clone(),
            names,
            kernels,
            timing,
            caveats: trial.caveats.clone(),
        })
    }

    /// Does nothing if no trial is open.
    pub fn end_trial(&mut self) -> Result<()> {
        let Some(trial) = self.trial.take() else { return Ok(()) };
        // This flushes what the kernels printed while the output is still muted.
        self.synchronize(StreamId::default())?;
        trial.backups.restore(&mut self.memory)?;
        trial.put_off.iter().try_for_each(|request| match *request {
            Request::Free(address) => self.memory.free(address),
            Request::DestroyStream(stream) => self.destroy_stream(stream),
            Request::DestroyEvent(event) => self.destroy_event(event),
            _ => Ok(()),
        })
    }
}
