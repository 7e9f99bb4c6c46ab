//! The steps of a launch: validate it, rehearse it, queue it, and let it run.

use super::{Pending, Session};
use crate::budget::Allowance;
use crate::device::{Job, Result, timed_out, worded};
use crate::library::Kernel;
use crate::validation::{Refusal, validate};
use crate::watch::{Caller, Watch};
use std::rc::Rc;
use std::time::{Duration, Instant};
use warpbook_model::device::{Check, Launch, Properties, StreamId};
use warpbook_model::{Bug, Failure, Finding, FindingKind, HostBug, Label, Location, Place, SimulatorError};
use warpbook_simulator::{BoundProgram, Coverage, Rehearsal};

/// How long a rehearsal waits for other streams, whose kernels may be waiting for this very launch.
const PATIENCE_IN_AUTO: Duration = Duration::from_millis(10);
const PATIENCE_WHEN_ON: Duration = Duration::from_secs(1);

impl Session {
    /// Everything that comes before the acknowledgement. A failure here has changed nothing.
    pub fn start(&mut self, launch: &Launch, link: &dyn Caller) -> Result<Rc<Kernel>> {
        let kernel = self.library.kernel(launch.kernel, &mut self.memory)?;
        self.validate_and_queue(&kernel, launch, link).inspect_err(|_| self.reporter.release())?;
        let is_same = |other: &Pending| {
            (other.kernel.source.id, other.site, other.stream) == (launch.kernel, launch.site, launch.stream)
        };
        if !self.pending.iter().rev().any(is_same) {
            self.pending.push(Pending { kernel: kernel.clone(), site: launch.site, stream: launch.stream });
        }
        Ok(kernel)
    }

    pub fn drive(&mut self, kernel: &Kernel, launch: &Launch, link: &dyn Caller) -> Result<()> {
        let job = Job { kernel, launch, allocations: &self.memory.allocations };
        let timeout = self.settings.launch_timeout;
        let mut watch = Watch::new(&kernel.source.name, link, &mut self.reporter, timeout);
        let outcome = self.memory.device.drive(job, self.budget.check != Check::Off, &mut watch);
        drop(watch);
        let was_cancelled = outcome.error == Some(SimulatorError::Cancelled);
        self.reporter.hold(outcome.findings);
        self.reporter.release();
        match (outcome.error.map(worded), timeout) {
            (_, Some(timeout)) if was_cancelled => Err(timed_out(timeout)),
            (failure, _) => failure.map_or(Ok(()), Err),
        }
    }

    pub(super) fn validate(&mut self, kernel: &Kernel, launch: &Launch) -> Result<()> {
        self.check_stream(launch.stream)?;
        let most_shared_bytes = kernel.manner.get().most_shared_bytes;
        let raised = most_shared_bytes
            .map(|most| Properties { shared_memory_per_block: most, ..self.properties.clone() });
        let properties = raised.as_ref().unwrap_or(&self.properties);
        validate(launch.shape, kernel.bounds, kernel.needs, properties)
            .map_err(|refusal| self.refuse(kernel, launch, refusal))
    }

    fn validate_and_queue(&mut self, kernel: &Kernel, launch: &Launch, link: &dyn Caller) -> Result<()> {
        self.validate(kernel, launch)?;
        let rehearsal = self.rehearse(kernel, launch, link)?;
        let job = Job { kernel, launch, allocations: &self.memory.allocations };
        self.memory.device.queue(job, rehearsal.as_ref())
    }

    fn refuse(
        &mut self,
        kernel: &Kernel,
        launch: &Launch,
        Refusal { code, problem, fix }: Refusal,
    ) -> Failure {
        let message = format!("`{}` was not launched: {problem}", kernel.source.name);
        let bug = Bug::Host(HostBug {
            kind: FindingKind::InvalidLaunch,
            message: message.clone(),
            cause: Some(fix),
        });
        let at = Location { place: Place::Rust(launch.site), label: Label::Text(String::new()) };
        self.reporter.hold([Finding::new(bug, &kernel.source.name, vec![at])]);
        Failure::new(code, message)
    }

    /// Fails only with a proven error, or with the fault of an earlier launch.
    pub(super) fn rehearse(
        &mut self,
        kernel: &Kernel,
        launch: &Launch,
        link: &dyn Caller,
    ) -> Result<Option<Rehearsal>> {
        if self.budget.allowance(launch) == Allowance::Nothing {
            return Ok(None);
        }
        if self.is_timing {
            return Ok(
                self.excuse(kernel, "an `Event` has been recorded in this cell, and its time would be wrong")
            );
        }
        // The simulator would answer for itself, and disagree with what earlier launches learnt from the GPU.
        if kernel.module.outline.asks_about_device && !self.properties.is_simulator {
            return Ok(self.excuse(kernel, "it asks about the GPU, and only the GPU can answer"));
        }
        if !self.budget.afford_decoding(kernel.module.undecoded_bytes()) {
            return Ok(None);
        }
        let program = match kernel.module.debug_program() {
            Ok(program) => program,
            Err(failure) => return Ok(self.excuse(kernel, &failure.message)),
        };
        if !self.wait_for_earlier_launches(launch.stream)? {
            self.budget.forfeit(launch);
            return Ok(self.excuse(kernel, "kernels on other streams were still changing the memory"));
        }
        let budget = match self.budget.allowance(launch) {
            Allowance::Nothing => return Ok(None),
            Allowance::Instructions(most) => Some(most),
            Allowance::Unlimited => None,
        };
        let bindings: Vec<_> = (kernel.module.bindings.iter())
            .map(|bound| (bound.variable.debug_symbol.as_str(), bound.home.address))
            .filter(|(symbol, _)| program.variables().iter().any(|variable| variable.name == *symbol))
            .collect();
        let title = format!("{} (rehearsal)", kernel.source.name);
        let mut rehearsal = self.memory.device.rehearse(
            Job { kernel, launch, allocations: &self.memory.allocations },
            BoundProgram { program: &program, bindings: &bindings },
            budget,
            &mut Watch::new(&title, link, &mut self.reporter, self.settings.launch_timeout),
        );
        if rehearsal.error.take_if(|error| *error == SimulatorError::Cancelled).is_some() {
            self.excuse(kernel, "it ran past the cap that WARPBOOK_LAUNCH_TIMEOUT sets");
        }
        self.reporter.hold(std::mem::take(&mut rehearsal.findings));
        // A rehearsal that stops its launch is free, so that a loop which ignores the error is stopped each time.
        if let Some(failure) = rehearsal.error.take().map(worded) {
            return Err(failure);
        }
        self.budget.spend(launch, rehearsal.instructions);
        if let Coverage::Abandoned(reason) = &rehearsal.coverage {
            self.excuse(kernel, &worded(reason.clone()).message);
        }
        Ok(Some(rehearsal))
    }

    /// Under `:check on`, says why a launch goes unchecked.
    fn excuse(&mut self, kernel: &Kernel, reason: &str) -> Option<Rehearsal> {
        if self.budget.check == Check::On {
            let reason = reason.trim_end_matches('.');
            self.reporter.note(format!("`{}` could not be rehearsed: {reason}.", kernel.source.name));
        }
        None
    }

    /// Returns whether the memory now stands still.
    fn wait_for_earlier_launches(&mut self, stream: StreamId) -> Result<bool> {
        let default = StreamId::default();
        if stream != default
            && self.pending.iter().any(|earlier| ![default, stream].contains(&earlier.stream))
        {
            let patience = if self.budget.check == Check::On { PATIENCE_WHEN_ON } else { PATIENCE_IN_AUTO };
            let started = Instant::now();
            while !self.memory.device.is_idle()? {
                if started.elapsed() > patience {
                    return Ok(false);
                }
                std::thread::sleep(Duration::from_micros(50));
            }
        }
        self.settle().map(|()| true)
    }
}
