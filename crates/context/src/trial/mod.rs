//! The launches of an `inspect`, a `bench` or a `trace`, and undoing them.
//!
//! Each launch is profiled on a copy of the memory. It runs on the device only once something follows that could
//! depend on its results, or it is to be timed, and whatever it may write is backed up first.

mod backups;
mod script;
mod stopwatch;
mod tally;
mod tracing;

use crate::device::{Device, MemoryAccess, Result};
use crate::initialised::GpuMemory;
use crate::{Context, LoadedKernel, RunMonitor};
use backups::Backups;
use script::Script;
use std::rc::Rc;
use tally::Tally;
use warpbook_model::command::{Command, Handle, Launch, Submission, Wait};
use warpbook_model::error::{Remark, TrialError};
use warpbook_model::profile::{Line, Profile};
use warpbook_model::trial::{Measurement, Purpose};
use warpbook_model::{DeviceAddress, DeviceError, Site};
use warpbook_simulator::{BoundProgram, Inspection, Outcome};

/// Warp instructions for a trial's profiles. A launch may take half of what is left, or else the least.
const BUDGET: u64 = 64_000_000;
const LEAST_BUDGET: u64 = 500_000;
/// A launch that is to be timed is profiled only to see which arrays it reads and writes.
const BUDGET_WHEN_TIMED: u64 = 400_000;

/// A launch that has been profiled, and has not run.
struct Waiting {
    kernel: Rc<LoadedKernel>,
    submission: Submission,
    writes: Vec<DeviceAddress>,
    is_too_large: bool,
}

/// Something that the closure gives back, and that a launch may still need.
pub enum Release {
    Memory(DeviceAddress, Site),
    Handle(Handle),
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
    pub fn begin_trial(&mut self, purpose: Purpose) -> Result<()> {
        if let Some(outer) = &self.trial {
            return Err(DeviceError::Trial(TrialError::Nested { inner: purpose, outer: outer.purpose }));
        }
        self.wait_for_launches()?;
        let is_timed = purpose == Purpose::Bench && !self.properties().is_simulator;
        self.trial = Some(Trial {
            purpose,
            budget: if is_timed { BUDGET_WHEN_TIMED } else { BUDGET },
            backups: Backups::new(&self.allocations),
            waiting: Vec::new(),
            copy: None,
            tally: Tally::default(),
            script: is_timed.then(Script::default),
            tracing: (purpose == Purpose::Trace).then(tracing::Tracing::new),
            put_off: Vec::new(),
            error: None,
            caveats: Vec::new(),
        });
        Ok(())
    }

    /// Returns whether a trial is open, and will do this when it ends.
    pub(crate) fn put_off(&mut self, release: Release) -> bool {
        self.trial.as_mut().map(|trial| trial.put_off.push(release)).is_some()
    }

    /// An interrupt here loses nothing.
    fn stop_if_interrupted(&self) -> Result<()> {
        if self.reporter.client.is_interrupted() { Err(DeviceError::Interrupted) } else { Ok(()) }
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
                    command.target().map_or(Ok(()), |(to, _)| trial.backups.save(context, to))
                }),
            };
            prepared.inspect_err(|error| _ = trial.error.get_or_insert_with(|| error.clone()))?;
            if !matches!(submission.command, Command::Launch(_)) {
                context.start_now(submission)?;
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
        let profile = match trial.script {
            None => Some(self.profile(trial, &kernel, launch)?),
            // The GPU may well run what the simulator cannot, and nothing is checked inside a timing.
            Some(_) if trial.budget > 0 => self.profile(trial, &kernel, launch).ok(),
            Some(_) => None,
        };
        let writes = backups::writable(&kernel, launch, profile.as_ref(), &self.allocations);
        let is_whole =
            |profile: &Profile| !profile.cut_short && profile.blocks_run == launch.shape.grid.volume();
        let is_too_large = self.properties().is_simulator && !profile.as_ref().is_some_and(is_whole);
        trial.tally.name(&kernel.source.name);
        match (&mut trial.script, profile) {
            (Some(script), profile) => {
                script.add_launch(&kernel, submission, profile.as_ref(), &writes, &self.allocations)
            }
            (None, profile) => {
                profile.into_iter().for_each(|profile| trial.tally.add(launch.kernel, profile))
            }
        }
        trial.waiting.push(Waiting { kernel, submission: submission.clone(), writes, is_too_large });
        Ok(())
    }

    fn profile(&mut self, trial: &mut Trial, kernel: &LoadedKernel, launch: &Launch) -> Result<Profile> {
        let (program, bindings) = (kernel.module.program()?, kernel.module.addresses());
        let bound = BoundProgram { program: &program, bindings: &bindings };
        let is_timed = trial.script.is_some();
        let budget = if is_timed { trial.budget } else { (trial.budget / 2).max(LEAST_BUDGET) };

        let mut monitor = RunMonitor::new(&mut self.reporter, self.settings, true);
        monitor.begin(kernel.source.name.clone());
        let run = kernel.simulate(&kernel.source.entry, launch, |request| match self.device.memory() {
            MemoryAccess::Simulator(simulator) => trial
                .copy
                .get_or_insert_with(|| simulator.inspection())
                .launch(simulator, bound, request, budget, &mut monitor),
            MemoryAccess::Gpu(contents) => {
                let (device, allocations, initialised) =
                    (&*self.device, &self.allocations, &self.initialised);
                let memory = GpuMemory { device, contents, allocations, initialised };
                trial.copy.get_or_insert_default().launch(&memory, bound, request, budget, &mut monitor)
            }
        });
        trial.budget = trial.budget.saturating_sub(run.as_ref().map_or(budget, work));
        run.map_err(|Outcome { findings, error }| {
            let findings = if is_timed { Vec::new() } else { findings };
            monitor.end(Outcome { findings, error }).err().unwrap_or(DeviceError::Interrupted)
        })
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
            self.track(&submission, None);
            self.device.wait(Wait::Device, &mut RunMonitor::new(&mut self.reporter, self.settings, true))?;
            self.streams.pending.clear();
        }
        Ok(())
    }

    /// What the open trial's launches have come to.
    pub fn measure(&mut self) -> Result<Measurement> {
        self.with_trial(|context, trial| {
            trial.error.clone().map_or(Ok(()), Err)?;
            let Tally { names, kernels } = std::mem::take(&mut trial.tally);
            if names.is_empty() {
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
            let kernels = kernels.into_iter().map(|(_, launches)| launches).collect();
            Ok(Measurement {
                device: context.properties().clone(),
                names,
                kernels,
                timing,
                caveats: trial.caveats.clone(),
            })
        })
    }

    /// Undoes what the trial did to memory. It does nothing if no trial is open.
    pub fn end_trial(&mut self) -> Result<()> {
        let Some(trial) = self.trial.take() else { return Ok(()) };
        self.wait(Wait::Device)?;
        trial.backups.restore(self)?;
        trial.put_off.into_iter().try_for_each(|release| match release {
            Release::Memory(address, site) => self.free(address, site),
            Release::Handle(handle) => self.destroy(handle),
        })
    }
}
