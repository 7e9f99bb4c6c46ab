//! The steps of every command: it is checked, rehearsed if it is a launch, given to the device, and entered.

use crate::device::{Device, DeviceView, Result, Work};
use crate::{Context, LoadedKernel, Movement, RunMonitor, Unseen};
use warpbook_model::command::{Command, Launch, StreamId, Submission, Wait};
use warpbook_model::device::Check;
use warpbook_model::device::Effect;
use warpbook_model::footprint::{Footprint, Ranges};
use warpbook_model::host_bug::Role;
use warpbook_model::validation::{KernelNeeds, LaunchRefusal, Registers};
use warpbook_model::{DeviceAddress, DeviceError, Finding, HostBug, Site};
use warpbook_simulator::{Coverage, Rehearsal};

impl<D: DeviceView + ?Sized> Context<D> {
    /// Refuses a launch that CUDA would refuse.
    pub fn check_launch(&self, kernel: &LoadedKernel, launch: &Launch, site: Site) -> Result<()> {
        let validated =
            kernel.needs.get().validate(launch.shape, kernel.is_cooperative(launch), self.properties());
        self.has_had_failure.update(|has| has || validated.is_err());
        validated.map_err(|refusal| match refusal {
            LaunchRefusal::CooperativeGrid { .. } => DeviceError::CooperativeGrid(refusal),
            _ => Finding::on_host(HostBug::RefusedLaunch(refusal), &kernel.source.name, site).into(),
        })
    }

    /// Enters a command that is under way. A rehearsal of a launch tells which memory it uses. A copy or a fill is
    /// put in order by [`Self::track_movement`], once for all its rows and pieces.
    pub fn track(&mut self, submission: &Submission, rehearsal: Option<&Rehearsal>) {
        self.track_effects(submission, rehearsal);
        let &Submission { stream, site, ref command } = submission;
        match *command {
            Command::Launch(ref launch) => {
                self.order_launch(stream, site, launch);
                if self.check() != Check::Off {
                    self.enter_launch_usage(launch, site);
                    self.find_footprint(launch, rehearsal);
                }
                self.report_work(|| match rehearsal.filter(|it| it.coverage == Coverage::Finished) {
                    Some(&Rehearsal { ref footprint, busiest_thread_accesses, .. }) => {
                        let changing = [&footprint.writes, &footprint.atomics, &footprint.signals];
                        Effect::Computed {
                            writes: changing.into_iter().flat_map(Ranges::iter).collect(),
                            busiest_thread_accesses,
                        }
                    }
                    None => Effect::Unknown,
                });
            }
            Command::Record(event) => self.order.record(event, stream, site),
            Command::Await(event) => self.order.await_event(stream, event),
            Command::Routine(ref routine) => {
                self.track_routine(stream, site, routine);
                let writes = || routine.targets().map(|(start, bytes)| start.0..start.0 + bytes).collect();
                self.report_work(|| Effect::Computed { writes: writes(), busiest_thread_accesses: 0 });
            }
            _ => {}
        }
    }

    pub fn report_work(&mut self, work: impl FnOnce() -> Effect) {
        if self.check() == Check::On {
            self.reporter.client.work(work());
        }
    }

    /// A rehearsal's footprint costs nothing more. The simulator's own run gives that of every block and every launch.
    fn find_footprint(&mut self, launch: &Launch, rehearsal: Option<&Rehearsal>) {
        let is_whole = rehearsal.is_some_and(|it| it.coverage == Coverage::Finished);
        if self.properties().is_simulator && !is_whole && self.may_race() {
            self.running = self.running_launch(launch);
        } else if let Some(rehearsal) = rehearsal
            && let Some(running) = self.running_launch(launch)
        {
            self.review_footprint(&running, &rehearsal.footprint);
            self.enter_footprint(&running, rehearsal.footprint.clone());
        } else if self.streams.count() > 1
            && self.may_race()
            && self.streams.is_timing(None)
            && let Some(running) = self.running_launch(launch)
        {
            self.enter_timed_launch(running);
        }
    }

    /// Enters what a command initialises, and that it is under way.
    pub(crate) fn track_effects(
        &mut self,
        &Submission { stream, site, ref command }: &Submission,
        rehearsal: Option<&Rehearsal>,
    ) {
        match *command {
            Command::Launch(ref launch) if let Some(kernel) = self.loaded_kernel(launch.kernel) => {
                self.initialised.launched(&kernel.module, launch, &self.allocations, rehearsal);
                self.streams.launched(&kernel.source.name, site, stream);
            }
            Command::Copy { to, from, bytes } => self.initialised.copied(to, from, bytes),
            Command::Record(event) => self.streams.recorded(event),
            Command::Routine(ref routine) => {
                routine.targets().for_each(|(to, bytes)| self.initialised.wrote(to, bytes));
                self.streams.launched(&routine.name, site, stream);
            }
            _ => command.target().into_iter().for_each(|(to, bytes)| self.initialised.wrote(to, bytes)),
        }
    }

    /// Enters a launch of a kernel whose code is not known.
    pub fn track_unknown_launch(&mut self, kernel: &str, stream: StreamId, site: Site) {
        self.report_work(|| Effect::Unknown);
        self.lose_track(Unseen::Once);
        self.streams.launched(kernel, site, stream);
    }

    pub fn lose_track(&mut self, unseen: Unseen) {
        self.initialised.lose_track(unseen);
        // What is unseen may also wait, or order streams.
        if unseen != Unseen::Memory {
            self.order.waited(Wait::Device);
        }
        self.order.uses.is_unknown |= unseen == Unseen::Always;
    }

    /// Whether there may be allocations that are not in the table.
    pub fn has_lost_track(&self) -> bool {
        self.initialised.has_lost_track
    }
}

impl<D: Device + ?Sized> Context<D> {
    pub fn submit(&mut self, submission: &Submission) -> Result<()> {
        self.start(submission).and_then(|()| self.finish())
    }

    /// The part of [`Self::submit`] that can refuse a command, which has then changed nothing.
    pub fn start(&mut self, submission: &Submission) -> Result<()> {
        let started = match self.trial {
            _ if submission.stream == StreamId::HOST => self.start_host_access(submission),
            Some(_) => self.start_in_trial(submission),
            None => self.start_now(submission),
        };
        started.inspect_err(|_| self.report_findings())
    }

    /// The rest of [`Self::submit`]. The simulator runs a launch here, and a GPU needs nothing more.
    pub fn finish(&mut self) -> Result<()> {
        let finished = if self.properties().is_simulator { self.run_queued_launch() } else { Ok(()) };
        self.has_had_failure.update(|has| has || finished.is_err());
        if self.properties().is_simulator && finished != Err(DeviceError::Interrupted) {
            self.unfinished = Default::default();
        }
        self.report_findings();
        finished
    }

    fn run_queued_launch(&mut self) -> Result<()> {
        let running = self.running.take();
        let mut monitor = RunMonitor::new(&mut self.reporter, self.settings, true);
        monitor.footprint = running.is_some().then(Footprint::default);
        self.device.wait(Wait::Device, &mut monitor)?;
        let footprint = monitor.footprint.take();
        drop(monitor);
        if let Some((running, footprint)) = running.zip(footprint) {
            self.review_footprint(&running, &footprint);
            self.enter_footprint(&running, footprint);
        }
        Ok(())
    }

    /// Takes a kernel's registers from ptxas, unless the device has told them.
    pub fn learn_registers(&mut self, kernel: &LoadedKernel) {
        if kernel.needs.get().registers.is_none() {
            let registers = self.resources(kernel).map(|it| Registers::of(it.registers, self.properties()));
            kernel.needs.update(|needs| KernelNeeds { registers, ..needs });
        }
    }

    /// As [`Self::check_launch`]. Running ptxas takes time, so that is done only where registers can matter.
    pub fn check_launch_fits(&mut self, kernel: &LoadedKernel, launch: &Launch, site: Site) -> Result<()> {
        if launch.shape.block.volume() > Registers::ALWAYS_FIT || kernel.is_cooperative(launch) {
            self.learn_registers(kernel);
        }
        self.check_launch(kernel, launch, site)
    }

    pub(crate) fn start_now(&mut self, submission: &Submission) -> Result<()> {
        self.check_command(submission)?;
        let rehearsal = match &submission.command {
            Command::Launch(_) => {
                self.stop_if_interrupted()?;
                self.debug(submission).and_then(|()| self.rehearse(submission, None))?
            }
            _ => None,
        };
        self.time_command(submission)?;
        self.give_to_device(submission, self.check() != Check::Off)?;
        self.end_span(submission.stream)?;
        self.track_unfinished(&submission.command);
        self.track(submission, rehearsal.as_ref());
        Ok(())
    }

    pub(crate) fn check_command(
        &mut self,
        &Submission { stream, site, ref command }: &Submission,
    ) -> Result<()> {
        self.streams.options(stream)?;
        // A fault of an earlier launch comes first, as it may be what went wrong.
        if stream == StreamId::DEFAULT && matches!(command, Command::Upload { .. } | Command::Download { .. })
        {
            self.wait_for_launches()?;
        }
        let target_role =
            if matches!(command, Command::Fill { .. }) { Role::Filled } else { Role::Destination };
        for (role, range) in [(Role::Source, command.source()), (target_role, command.target())] {
            range.map_or(Ok(()), |range| self.allocations.check_range(site, role, range, true))?;
        }
        match *command {
            Command::Launch(ref launch) => {
                let kernel = self.kernel(launch.kernel)?;
                self.check_launch_fits(&kernel, launch, site)
                    .inspect_err(|error| self.reporter.hold_bug(error))
            }
            Command::Copy { to, from, bytes } if (1..bytes).contains(&to.0.abs_diff(from.0)) => {
                Err(DeviceError::OverlappingCopy)
            }
            Command::Record(event) | Command::Await(event) => self.streams.is_recorded(event).map(drop),
            Command::Routine(ref routine) => self.check_routine(routine, site),
            _ => Ok(()),
        }
    }

    pub(crate) fn give_to_device(
        &mut self,
        Submission { stream, command, .. }: &Submission,
        checks: bool,
    ) -> Result<()> {
        let kernel;
        let work = match *command {
            Command::Launch(ref launch) => {
                kernel = self.kernel(launch.kernel)?;
                Work::Launch { kernel: &kernel, launch, checks }
            }
            Command::Copy { to, from, bytes } if bytes > 0 && to != from => Work::Copy { to, from, bytes },
            Command::Fill { to, count, ref pattern } if count > 0 && !pattern.is_empty() => {
                Work::Fill { to, count, pattern }
            }
            Command::Routine(ref routine) if !routine.is_empty() => Work::Routine(routine),
            Command::Record(event) => Work::Record(event),
            // As in CUDA, an event that was never recorded holds nothing up.
            Command::Await(event) if self.streams.is_recorded(event)? => Work::Await(event),
            // An upload and a download reach the device piece by piece.
            _ => return Ok(()),
        };
        self.device.submit(*stream, work)
    }

    /// Puts a copy or a fill that has been started in its stream's order, where that one command is all of it.
    pub fn track_whole(&mut self, &Submission { stream, site, ref command }: &Submission) {
        let [to, from] =
            [command.target(), command.source()].map(|range| range.map(Ranges::of).unwrap_or_default());
        match command {
            _ if stream == StreamId::HOST => {}
            Command::Fill { pattern, .. } => self.track_movement(stream, site, Movement::fill(to, pattern)),
            Command::Copy { .. } => self.track_movement(stream, site, Movement::copy(to, from)),
            Command::Upload { .. } | Command::Download { .. } => {
                self.track_movement(stream, site, Movement::copy(to, from));
                self.track_implied_wait(Wait::Stream(stream));
            }
            Command::Launch(_) | Command::Routine(_) | Command::Record(_) | Command::Await(_) => {}
        }
    }

    /// Moves a piece of the upload that has just been submitted.
    pub fn write_piece(&mut self, stream: StreamId, to: DeviceAddress, piece: &[u8]) -> Result<()> {
        self.device.submit(stream, Work::Write(to, piece)).and_then(|()| self.end_span(stream))
    }

    /// Moves a piece of the download that has just been submitted.
    pub fn read_piece(&mut self, stream: StreamId, from: DeviceAddress, piece: &mut [u8]) -> Result<()> {
        self.device.submit(stream, Work::Read(from, piece)).and_then(|()| self.end_span(stream))
    }
}
