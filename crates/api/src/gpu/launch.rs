//! A program's launches on a GPU: rehearsing one before it is made, and entering or explaining it afterwards.

use super::Follower;
use crate::calls::{Address, LaunchCall, RehearsalRequest, Stream};
use crate::channel::{Result, Stop};
use std::rc::Rc;
use warpbook_context::{AllocationKind, Interest, LoadedKernel, NULL_REACH, Rehearsal};
use warpbook_model::command::{Command, Launch, Submission};
use warpbook_model::device::Check;
use warpbook_model::error::NotRehearsed;
use warpbook_model::validation::KernelNeeds;
use warpbook_model::{DeviceError, KernelId, Variable};

/// The answers to the stub, as in its `Verdict`. The first three say which launches to ask about from now on.
const ASK_NEVER: u64 = 0;
const ASK_IF_CHANGED: u64 = 1;
const ASK_ALWAYS: u64 = 2;
const DO_NOT_LAUNCH: u64 = 3;

/// The compiler's own tables, whose names start with underscores, never change.
fn is_learners(variable: &Variable) -> bool {
    !variable.name.starts_with("__")
}

impl Follower {
    /// The kernel, with what the driver now says that it needs.
    fn load(&mut self, request: &RehearsalRequest) -> Result<Rc<LoadedKernel>> {
        self.connect(request.scratch)?;
        let (function, needs) = (request.launch.function, self.context.device().needs(request.handle)?);
        let Some(kernel) = self.context.loaded_kernel(KernelId(function)) else {
            let source = self.program.code.kernel(function)?;
            return Ok(self.context.track_kernel(source, needs, |gpu, variable| {
                gpu.variable(request.handle, &variable.symbol)
            }));
        };
        kernel.needs.update(|KernelNeeds { max_threads, required_block, .. }| KernelNeeds {
            max_threads,
            required_block,
            ..needs
        });
        Ok(kernel)
    }

    /// Enters a kernel with no question to the driver. That is enough unless its module has variables.
    fn load_unasked(&mut self, function: Address) {
        if self.context.check() != Check::Off
            && self.context.loaded_kernel(KernelId(function)).is_none()
            && let Ok(source) = self.program.code.kernel(function)
            && !source.module.variables.iter().any(is_learners)
        {
            self.context.track_kernel(source, KernelNeeds::default(), |_, _| None);
        }
    }

    /// Enters the allocations that the arguments point into, and that no followed call has made.
    fn find_unseen_allocations(&mut self, launch: &Launch) {
        for word in launch.words().filter(|word| word.0 >= NULL_REACH) {
            if self.context.allocations().around(word).is_none()
                && let Some([start, bytes]) = self.context.device().allocation(word)
            {
                // Managed memory is the kind whose contents the host may have written unseen.
                self.allocated(start, bytes, AllocationKind::Managed);
                self.guards.unseen.insert(start..start + bytes);
            }
        }
    }

    fn try_rehearsal(
        &mut self,
        request: &RehearsalRequest,
        submission: &Submission,
        launch: &Launch,
    ) -> Result<Option<Rehearsal>> {
        let kernel = self.load(request)?;
        // NVIDIA's runtime is the judge of a launch's shape. If it refuses, that is explained.
        if self.uses_several_gpus || self.context.check_launch(&kernel, launch, submission.site).is_err() {
            return Ok(None);
        }
        // A rehearsal would start such a variable from its first value, which an earlier launch may have changed.
        let is_bound =
            |symbol: &String| kernel.module.bindings.iter().any(|bound| bound.variable.symbol == *symbol);
        if let Some(lost) =
            kernel.module.source.variables.iter().find(|it| is_learners(it) && !is_bound(&it.symbol))
        {
            return Ok(self
                .context
                .skip_rehearsal(&kernel.source.name, NotRehearsed::UnknownVariable(lost.name.clone())));
        }
        if self.context.has_lost_track() {
            self.find_unseen_allocations(launch);
        }
        self.context.debug(submission)?;
        if self.context.is_profiling() {
            // Only the first launch of a shape waits for the device, so that the timeline is the program's own.
            if self.context.has_estimate(launch) {
                return Ok(None);
            }
            self.context.estimate_launch(launch, submission.stream)?;
        }
        Ok(self.context.rehearse(submission, Some(request.restarted.id()).filter(|event| event.0 != 0))?)
    }

    /// Returns the stub's verdict. Unless that stops the launch, the launch is entered as made.
    pub(super) fn rehearse(&mut self, request: &RehearsalRequest) -> Result<u64> {
        let Ok(launch) = self.program.launch(&request.launch) else {
            self.follow_launch(&request.launch, request.stream);
            return Ok(ASK_NEVER);
        };
        let stream = self.stream(Some(request.stream));
        let submission = self.program.submission(stream, Command::Launch(launch.clone()));
        self.program.diagnostics.causes().launched(submission.site);
        let outcome = self.try_rehearsal(request, &submission, &launch);
        self.context.report_findings();
        let rehearsal = match outcome {
            Ok(rehearsal) => rehearsal,
            Err(Stop::Device(proven @ DeviceError::Simulator(_))) if proven.code().is_sticky() => {
                return self.program.launch_failed(proven).map(|()| DO_NOT_LAUNCH);
            }
            // The launch itself will meet whatever is wrong with the GPU.
            Err(Stop::Device(_)) => None,
            Err(stop) => return Err(stop),
        };
        match self.context.loaded_kernel(launch.kernel) {
            Some(_) => self.context.track(&submission, rehearsal.as_ref()),
            None => self.follow_launch(&request.launch, request.stream),
        }
        self.context.report_findings();
        Ok(match self.context.interest(submission.site, launch.kernel) {
            _ if self.context.is_debugging() => ASK_ALWAYS,
            _ if self.context.is_profiling() => ASK_IF_CHANGED,
            // Asking takes longer than a launch, so a site is given up once it could not be rehearsed.
            _ if rehearsal.is_none() && self.context.check() != Check::On => ASK_NEVER,
            Interest::None => ASK_NEVER,
            Interest::Changed => ASK_IF_CHANGED,
            Interest::All => ASK_ALWAYS,
        })
    }

    /// Under `:check on`, the stub asks about every launch but those between two events and those that are captured.
    pub(super) fn explain_unasked(&mut self, call: &LaunchCall) {
        if self.context.check() == Check::On
            && let Some(name) = self.program.code.kernel_name(call.function)
        {
            let is_timing = self.context.streams().is_timing(None);
            self.context
                .skip_rehearsal(&name, if is_timing { NotRehearsed::Timing } else { NotRehearsed::InGraph });
        }
    }

    /// Enters a launch that has been made with no rehearsal.
    pub(super) fn follow_launch(&mut self, call: &LaunchCall, stream: Stream) {
        self.program.diagnostics.causes().launched(self.program.caller.site);
        self.load_unasked(call.function);
        match (self.context.loaded_kernel(KernelId(call.function)), self.program.launch(call)) {
            (Some(_), Ok(launch)) => self.track(Some(stream), Command::Launch(launch)),
            _ => {
                let (name, stream) =
                    (self.program.code.kernel_name(call.function), self.stream(Some(stream)));
                self.context.track_unknown_launch(
                    name.as_deref().unwrap_or("a kernel"),
                    stream,
                    self.program.caller.site,
                );
            }
        }
    }

    /// Makes the context's checks of a launch that NVIDIA's runtime has refused.
    pub(super) fn check_launch(&mut self, request: &RehearsalRequest) -> Result<()> {
        let kernel = self.load(request)?;
        Ok(self.context.check_launch(
            &kernel,
            &self.program.launch(&request.launch)?,
            self.program.caller.site,
        )?)
    }
}
