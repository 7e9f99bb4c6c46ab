//! Runs a launch's `-G` build on the simulator, on a copy of the memory, before the device gets it.

use crate::budget::{Allowance, Interest};
use crate::device::{DeviceView, MemoryAccess, Result};
use crate::initialised::GpuMemory;
use crate::{AllocationKind, Context, LoadedKernel, RunMonitor};
use std::iter::repeat;
use std::ops::Range;
use std::time::Duration;
use warpbook_model::command::{Command, EventId, Launch, StreamId, Submission, Wait};
use warpbook_model::device::Check;
use warpbook_model::error::{NotRehearsed, Remark};
use warpbook_model::finding::DeadlockCause;
use warpbook_model::{Bug, DeviceAddress, Finding, FindingKind, KernelId, SimulatorError, Site, Unknowable};
use warpbook_simulator::{BoundProgram, Coverage, Rehearsal};

/// How long a rehearsal waits for kernels that may be waiting for this very launch, or for the host.
const SHORT_PATIENCE: Duration = Duration::from_millis(10);
const LONG_PATIENCE: Duration = Duration::from_secs(1);

impl<D: DeviceView + ?Sized> Context<D> {
    /// Rehearses a valid launch, if `:check` and the budget allow. It fails only with a proven error, or with the
    /// fault of an earlier launch. `restarted` is an event that the caller will record again afterwards.
    pub fn rehearse(
        &mut self,
        submission: &Submission,
        restarted: Option<EventId>,
    ) -> Result<Option<Rehearsal>> {
        let &Submission { stream, site, command: Command::Launch(ref launch) } = submission else {
            return Ok(None);
        };
        if self.budget.allowance(site, launch) == Allowance::Nothing {
            return Ok(None);
        }
        let Some(kernel) = self.loaded_kernel(launch.kernel) else { return Ok(None) };
        let obstacle = self.prepare_rehearsal(&kernel, (site, launch), stream, restarted)?;
        match obstacle {
            Some(reason) => Ok(self.skip_rehearsal(&kernel.source.name, reason)),
            None => self.run_rehearsal(&kernel, site, launch),
        }
    }

    /// Which further launches of this kernel from this site could be rehearsed.
    pub fn interest(&self, site: Site, kernel: KernelId) -> Interest {
        self.budget.interest(site, kernel)
    }

    /// Returns why the launch cannot be rehearsed, if there is a reason.
    fn prepare_rehearsal(
        &mut self,
        kernel: &LoadedKernel,
        (site, launch): (Site, &Launch),
        stream: StreamId,
        restarted: Option<EventId>,
    ) -> Result<Option<NotRehearsed>> {
        if !self.rehearses_while_timing && self.streams.is_timing(restarted) {
            return Ok(Some(NotRehearsed::Timing));
        }
        // A profiled program has waited already, for the launch's estimate.
        if self.is_measuring() && !self.is_profiling() {
            return Ok(Some(NotRehearsed::Timing));
        }
        // The simulator would answer for itself, and disagree with what earlier launches learnt from the GPU.
        if kernel.module.outline.asks_about_device && !self.properties().is_simulator {
            return Ok(Some(NotRehearsed::AsksAboutDevice));
        }
        if !self.budget.pay_for_decoding(kernel.module.undecoded_bytes()) {
            return Ok(Some(NotRehearsed::PastBudget));
        }
        Ok(match kernel.module.debug_program() {
            None => Some(NotRehearsed::NoDebugBuild),
            Some(Err(error)) => Some(NotRehearsed::Simulator(error)),
            Some(Ok(_)) if self.memory_stands_still(stream)? => None,
            Some(Ok(_)) => {
                self.budget.pay_for_waiting(site, launch);
                Some(NotRehearsed::DeviceBusy)
            }
        })
    }

    pub(crate) fn memory_stands_still(&mut self, stream: StreamId) -> Result<bool> {
        let is_beside =
            |other: StreamId| stream != StreamId::DEFAULT && ![StreamId::DEFAULT, stream].contains(&other);
        let patience = if self.streams.pending.iter().any(|earlier| is_beside(earlier.stream)) {
            Some(if self.check() == Check::On { LONG_PATIENCE } else { SHORT_PATIENCE })
        } else {
            let may_wait_for_host =
                self.has_lost_track() || self.allocations.live().any(|tracked| !tracked.is_device_only());
            may_wait_for_host.then_some(LONG_PATIENCE)
        };
        if let Some(patience) = patience
            && !self.device.becomes_idle(patience)?
        {
            return Ok(false);
        }
        self.let_device_finish(Wait::Device)?;
        self.streams.pending.clear();
        Ok(true)
    }

    fn run_rehearsal(
        &mut self,
        kernel: &LoadedKernel,
        site: Site,
        launch: &Launch,
    ) -> Result<Option<Rehearsal>> {
        // The causes of its findings are looked for before the launch is tracked.
        self.enter_launch_usage(launch, site);
        let (Some(Ok(program)), allowance) =
            (kernel.module.debug_program(), self.budget.allowance(site, launch))
        else {
            return Ok(None);
        };
        let budget = match allowance {
            Allowance::Nothing => return Ok(None),
            Allowance::Instructions(most) => Some(most),
            Allowance::Unlimited => None,
        };
        let bindings = kernel.module.debug_addresses(&program);
        let bound = BoundProgram { program: &program, bindings: &bindings };

        let mut monitor = RunMonitor::new(&mut self.reporter, self.settings, true);
        monitor.begin(format!("{} (rehearsal)", kernel.source.name));
        let mut rehearsal =
            kernel.simulate(&kernel.source.debug_entry, launch, |request| match self.device.memory() {
                MemoryAccess::Simulator(simulator) => {
                    simulator.rehearse(bound, request, budget, &mut monitor)
                }
                MemoryAccess::Gpu(contents) => {
                    let (device, allocations, initialised) =
                        (&*self.device, &self.allocations, &self.initialised);
                    let memory = GpuMemory { device, contents, allocations, initialised };
                    warpbook_simulator::rehearse(&memory, bound, request, budget, &mut monitor)
                }
            });
        drop(monitor);

        if self.may_wait_for_other_work(&rehearsal) {
            rehearsal.findings.retain(|finding| finding.kind() != FindingKind::Deadlock);
            rehearsal.error = None;
            rehearsal.coverage =
                Coverage::Abandoned(SimulatorError::Unknowable(Unknowable::WaitsForOtherWork));
        }
        self.reporter.hold(std::mem::take(&mut rehearsal.findings));
        self.stop_if_interrupted()?;
        match rehearsal.error.take() {
            Some(SimulatorError::Cancelled) => {
                rehearsal.coverage = Coverage::Abandoned(SimulatorError::Cancelled)
            }
            // A rehearsal that stops its launch is free, so that a loop which ignores the error is stopped each time.
            Some(error) => {
                self.has_had_failure.set(true);
                return Err(error.into());
            }
            None => {}
        }
        self.budget.spend(site, launch, rehearsal.instructions);
        if let Coverage::Abandoned(error) = &rehearsal.coverage {
            self.skip_rehearsal(&kernel.source.name, NotRehearsed::Simulator(error.clone()));
        }
        Ok(Some(rehearsal))
    }

    /// Whether a rehearsal has spun on memory that something else may change while a GPU runs the launch.
    fn may_wait_for_other_work(&self, Rehearsal { error, footprint, .. }: &Rehearsal) -> bool {
        let is_spinning = |finding: &Finding| {
            matches!(
                finding.bug,
                Bug::Deadlock { cause: DeadlockCause::NoThreadLeft | DeadlockCause::CircularWait, .. }
            )
        };
        let may_change = |(range, is_flag): (Range<u64>, bool)| {
            self.allocations.holding(DeviceAddress(range.start)).is_some_and(|it| match it.kind {
                AllocationKind::Pinned => true,
                AllocationKind::Managed => is_flag,
                _ => is_flag && self.streams.count() > 1 && !footprint.changed.contains(range.start),
            })
        };
        let (flags, atomics) =
            (footprint.signals.iter().zip(repeat(true)), footprint.atomics.iter().zip(repeat(false)));
        !self.properties().is_simulator
            && matches!(error, Some(SimulatorError::Fault(finding, _)) if is_spinning(finding))
            && flags.chain(atomics).any(may_change)
    }

    /// Under `:check on`, says why a launch goes unchecked.
    pub fn skip_rehearsal(&mut self, kernel: &str, reason: NotRehearsed) -> Option<Rehearsal> {
        if self.check() == Check::On {
            self.reporter.remark(Remark::NotRehearsed { kernel: kernel.into(), reason });
        }
        None
    }

    /// Has a bug be told again, though it has been told in this run.
    pub fn forget_findings(&mut self) {
        self.reporter.begin_run();
    }

    /// Tells the client of the findings so far.
    pub fn report_findings(&mut self) {
        self.reporter
            .held()
            .iter_mut()
            .for_each(|finding| self.allocations.add_cause(finding, self.launch_site));
        self.reporter.release();
    }

    /// Tells the client of a mistake on the host, unless checks are off.
    pub(crate) fn tell(&mut self, finding: Finding) {
        if self.check() != Check::Off {
            self.reporter.hold([finding]);
            self.report_findings();
        }
    }
}
