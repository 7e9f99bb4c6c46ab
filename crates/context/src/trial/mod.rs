//! The launches of an `inspect`, a `bench` or a `trace`, and undoing them.
//!
//! Each launch is profiled on a copy of the memory. It runs on the device only once something follows that could
//! depend on its results, or it is to be timed, and whatever it may write is backed up first.

mod backups;
mod script;
mod stopwatch;
mod tally;
mod tracing;

use crate::device::{Device, Result};
use crate::timing::{Profiled, Profiling, Samples};
use crate::{Context, LoadedKernel, RunMonitor};
use backups::Backups;
use rustc_hash::FxHashMap;
use script::Script;
use serde::{Deserialize, Serialize};
use std::rc::Rc;
pub(crate) use tally::Tally;
use warpbook_estimate::{Load, StreamClock};
use warpbook_model::command::{Command, Handle, Launch, Submission, Wait};
use warpbook_model::error::{Remark, TrialError};
use warpbook_model::profile::{Line, Profile};
use warpbook_model::trial::{Measurement, Purpose};
use warpbook_model::{DeviceAddress, DeviceError, KernelId, Shape, Site};
use warpbook_simulator::Inspection;

/// Warp instructions for a trial's profiles. A launch may take half of what is left, or else the least.
const BUDGET: u64 = 64_000_000;
const LEAST_BUDGET: u64 = 500_000;
/// A launch that is to be timed is profiled only for its estimate, and to see which arrays it reads and writes.
const BUDGET_WHEN_TIMED: u64 = 400_000;

/// A launch that has been profiled, and has not run.
struct Waiting {
    kernel: Rc<LoadedKernel>,
    submission: Submission,
    writes: Vec<DeviceAddress>,
    is_too_large: bool,
}

/// Something that the closure gives back, and that a launch may still need.
#[derive(Serialize, Deserialize)]
pub enum Release {
    Memory(DeviceAddress, Site),
    Handle(Handle),
}

/// What it takes to undo a trial that a restart of the device has cut short.
#[derive(Serialize, Deserialize)]
pub struct SuspendedTrial {
    purpose: Purpose,
    backups: Backups,
    put_off: Vec<Release>,
}

pub struct Trial {
    purpose: Purpose,
    budget: u64,
    backups: Backups,
    waiting: Vec<Waiting>,
    /// The memory as the waiting launches leave it.
    copy: Option<Inspection>,
    tally: Tally,
    samples: Samples,
    /// It has every command but the copies of the host's own memory, unless a launch could not be estimated.
    clock: Option<StreamClock>,
    /// On a GPU, the latest launch of each kernel in each shape. It stands for the others once the budget is spent.
    latest: FxHashMap<(KernelId, Shape), Option<Rc<Profiled>>>,
    /// Present if the launches are to be timed.
    script: Option<Script>,
    /// Present if they are to be traced, and not profiled.
    tracing: Option<tracing::Tracing>,
    put_off: Vec<Release>,
    /// The first, since the closure may have ignored it.
    error: Option<DeviceError>,
    caveats: Vec<Remark>,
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
    pub(crate) fn suspend(self) -> SuspendedTrial {
        SuspendedTrial { purpose: self.purpose, backups: self.backups, put_off: self.put_off }
    }

    /// Called before anything that could depend on the waiting launches.
    fn warn_of_sampling(&mut self) {
        for Waiting { kernel, .. } in self.waiting.iter().filter(|waiting| waiting.is_too_large) {
            let caveat = Remark::Sampled(kernel.source.name.clone());
            if !self.caveats.contains(&caveat) {
                self.caveats.push(caveat);
            }
        }
    }
}

impl<D: Device + ?Sized> Context<D> {
    pub(crate) fn check_nesting(&self, inner: Purpose) -> Result<()> {
        let outer = self.trial.as_ref().map(|trial| trial.purpose);
        let outer = outer.or(self.timing.has_timeline().then_some(Purpose::Timeline));
        outer.map_or(Ok(()), |outer| Err(DeviceError::Trial(TrialError::Nested { inner, outer })))
    }

    pub fn begin_trial(&mut self, purpose: Purpose) -> Result<()> {
        self.check_nesting(purpose)?;
        self.wait_for_launches()?;
        let is_timed = purpose == Purpose::Bench && !self.properties().is_simulator;
        self.trial = Some(Trial {
            purpose,
            budget: if is_timed { BUDGET_WHEN_TIMED } else { BUDGET },
            backups: Backups::new(&self.allocations),
            waiting: Vec::new(),
            copy: None,
            tally: Tally::default(),
            samples: Samples::default(),
            clock: Some(StreamClock::default()),
            latest: FxHashMap::default(),
            script: is_timed.then(Script::default),
            tracing: (purpose == Purpose::Trace).then(tracing::Tracing::new),
            put_off: Vec::new(),
            error: None,
            caveats: Vec::new(),
        });
        Ok(())
    }

    /// Opens the trial again, as one that has failed with `error`.
    pub(crate) fn resume_trial(&mut self, suspended: SuspendedTrial, error: DeviceError) -> Result<()> {
        self.begin_trial(suspended.purpose)?;
        if let Some(trial) = &mut self.trial {
            (trial.backups, trial.put_off, trial.error) = (suspended.backups, suspended.put_off, Some(error));
        }
        Ok(())
    }

    /// Returns whether a trial is open, and will do this when it ends.
    pub(crate) fn put_off(&mut self, release: Release) -> bool {
        self.trial.as_mut().map(|trial| trial.put_off.push(release)).is_some()
    }

    /// Calls `work` with the open trial. Meanwhile the context acts as if there were none.
    fn with_trial<T>(&mut self, work: impl FnOnce(&mut Self, &mut Trial) -> Result<T>) -> Result<T> {
        let mut trial = self.trial.take().ok_or(DeviceError::Trial(TrialError::NotOpen))?;
        let result = work(self, &mut trial);
        self.reporter.release();
        self.trial = Some(trial);
        result
    }

    pub(crate) fn start_in_trial(&mut self, submission: &Submission) -> Result<()> {
        self.with_trial(|context, trial| {
            let recorded = context.update_recording(trial);
            let prepared = match &submission.command {
                _ if recorded.is_err() => recorded,
                Command::Launch(launch) if trial.tracing.is_some() => {
                    context.trace_launch(trial, submission, launch)
                }
                Command::Launch(launch) => context.try_launch(trial, submission, launch),
                Command::Record(_) | Command::Await(_) if trial.script.is_none() => Ok(()),
                command => (context.catch_up(trial)).and_then(|()| {
                    command.targets().into_iter().try_for_each(|(to, _)| trial.backups.save(context, to))
                }),
            };
            prepared.inspect_err(|error| _ = trial.error.get_or_insert_with(|| error.clone()))?;
            if !matches!(submission.command, Command::Launch(_)) {
                context.start_now(submission)?;
                if let Command::Routine(routine) = &submission.command {
                    trial.tally.add_routine(routine, context.settings.card());
                }
                context.clock_in_trial(trial, submission, None);
                trial.tracing.iter_mut().for_each(|tracing| tracing.add(&submission.command));
                trial.script.iter_mut().for_each(|script| script.add(submission, &context.allocations));
            }
            Ok(())
        })
    }

    fn try_launch(&mut self, trial: &mut Trial, submission: &Submission, launch: &Launch) -> Result<()> {
        self.stop_if_interrupted()?;
        self.check_command(submission)?;
        let kernel = self.kernel(launch.kernel)?;
        // The heap cannot be backed up, so what follows a launch that uses it stays on the copy, unrehearsed.
        if trial
            .waiting
            .iter()
            .all(|earlier| !earlier.is_too_large && !earlier.kernel.module.outline.uses_heap)
        {
            self.catch_up(trial)?;
            if trial.purpose == Purpose::Inspect {
                self.rehearse(submission, None)?;
            }
        }
        trial.warn_of_sampling();
        let is_spent = trial.budget == 0 && !trial.samples.is_ample();
        let stand_in = trial.latest.get(&(launch.kernel, launch.shape)).filter(|_| is_spent).cloned();
        let profiled = match (&trial.script, &stand_in) {
            (None, _) => Some(self.profile_in_trial(trial, &kernel, launch)?.into()),
            (Some(_), Some(latest)) => latest.clone(),
            // The GPU may well run what the simulator cannot, and nothing is checked inside a timing.
            (Some(_), _) => {
                let profiled = self.profile_in_trial(trial, &kernel, launch).ok().map(Rc::new);
                trial.latest.insert((launch.kernel, launch.shape), profiled.clone());
                profiled
            }
        };
        // Another launch's profile does not tell which arrays this one uses.
        let profile = profiled.as_ref().map(|it| &it.profile).filter(|_| stand_in.is_none());
        let writes = backups::writable(&kernel, launch, profile, &self.allocations);
        let is_whole =
            |profile: &Profile| !profile.cut_short && profile.blocks_run == launch.shape.grid.volume();
        let is_too_large = self.properties().is_simulator && !profile.is_some_and(is_whole);
        trial.tally.add(&kernel.source, profiled.as_deref());
        self.clock_in_trial(trial, submission, profiled.as_deref());
        if let Some(script) = &mut trial.script {
            script.add_launch(&kernel, submission, profile, &writes, &self.allocations);
        }
        trial.waiting.push(Waiting { kernel, submission: submission.clone(), writes, is_too_large });
        Ok(())
    }

    fn profile_in_trial(
        &mut self,
        trial: &mut Trial,
        kernel: &LoadedKernel,
        launch: &Launch,
    ) -> Result<Profiled> {
        let is_timed = trial.script.is_some();
        let budget = if is_timed { trial.budget } else { (trial.budget / 2).max(LEAST_BUDGET) };
        let (copy, samples) = (&mut trial.copy, &mut trial.samples);
        let how = Profiling { copy, samples, budget, is_interruptible: true, reports_findings: !is_timed };
        let profiled = self.profile(kernel, launch, how);
        trial.budget = trial.budget.saturating_sub(profiled.as_ref().map_or(budget, |it| work(&it.profile)));
        profiled
    }

    fn clock_in_trial(&self, trial: &mut Trial, submission: &Submission, profiled: Option<&Profiled>) {
        let (Some(clock), queue) = (&mut trial.clock, self.queue(submission.stream)) else { return };
        match (&submission.command, self.activity(&submission.command), profiled) {
            (&Command::Record(event), ..) => clock.record(queue, event),
            (&Command::Await(event), ..) => clock.hold_up(queue, event),
            (_, Some(activity), Some(it)) => _ = clock.run(queue, &activity, Load::of_kernel(&it.estimate)),
            (Command::Launch(_), ..) => trial.clock = None,
            (Command::Routine(routine), Some(activity), _) => {
                clock.run(queue, &activity, Load::of_routine(routine, self.settings.card()));
            }
            (_, Some(activity), _) if !activity.is_pageable() => {
                clock.run(queue, &activity, Load::of_transfer(&activity, false, self.settings.card()));
            }
            _ => {}
        }
    }

    /// Brings the device's memory to where the closure believes it is.
    fn catch_up(&mut self, trial: &mut Trial) -> Result<()> {
        trial.script.as_mut().map_or(Ok(()), |script| script.keep_upload(self, &mut trial.backups))?;
        trial.warn_of_sampling();
        trial.copy = None;
        for Waiting { submission, writes, .. } in
            trial.waiting.drain(..).filter(|waiting| !waiting.is_too_large)
        {
            writes.iter().try_for_each(|&address| trial.backups.save(self, address))?;
            self.give_to_device(&submission, false)?;
            self.track_effects(&submission, None);
            self.device.wait(Wait::Device, &mut RunMonitor::new(&mut self.reporter, self.settings, true))?;
            self.streams.pending.clear();
        }
        Ok(())
    }

    /// What the open trial's launches have come to.
    pub fn measure(&mut self) -> Result<Measurement> {
        self.with_trial(|context, trial| {
            trial.error.clone().map_or(Ok(()), Err)?;
            let tally = std::mem::take(&mut trial.tally);
            if tally.names.is_empty() {
                return Err(DeviceError::Trial(TrialError::NoLaunch(trial.purpose)));
            }
            let mut timing = None;
            if let Some(script) = &trial.script {
                script.check_heap()?;
                context.catch_up(trial)?;
            }
            if let Some(script) = trial.script.take() {
                trial.caveats.extend(script.caveat());
                timing = Some(stopwatch::time(context, &script.into_legs(&trial.backups))?);
            }
            Ok(Measurement {
                estimated_microseconds: trial.clock.as_mut().map(|clock| clock.wait(Wait::Device)),
                timing,
                caveats: trial.caveats.clone(),
                ..tally.into_measurement(context.properties(), context.settings.card())
            })
        })
    }

    /// Undoes what the trial did to memory. It does nothing if no trial is open.
    pub fn end_trial(&mut self) -> Result<()> {
        // If this wait meets a fault, the trial stays open, and is undone after the restart.
        if self.trial.is_some() {
            self.wait(Wait::Device)?;
        }
        let Some(trial) = self.trial.take() else { return Ok(()) };
        trial.backups.restore(self)?;
        trial.put_off.into_iter().try_for_each(|release| match release {
            Release::Memory(address, site) => self.free(address, site),
            Release::Handle(handle) => self.destroy(handle),
        })
    }
}
