//! The launches of a `trace`, and the host's writes between them, as a recording for the debugger.

use super::{Trial, Waiting, backups};
use crate::Context;
use crate::allocations::may_hold_pointers;
use crate::device::{Device, Result};
use warpbook_debugger::{Ending, Recording};
use warpbook_model::command::{Command, Launch, Submission, Wait};
use warpbook_model::error::TrialError;
use warpbook_model::trial::{Purpose, TraceId};
use warpbook_model::{DeviceAddress, DeviceError};

/// What has changed the device's memory, and is not in the recording yet.
enum Unrecorded {
    /// An upload's bytes arrive after its command, so they are read back before the next.
    Write(DeviceAddress, u64),
    Copy {
        to: DeviceAddress,
        from: DeviceAddress,
        bytes: u64,
    },
    /// A library's routine, or a launch that was too large for the recording to run, with the allocations that it may write.
    Launch(String, Vec<DeviceAddress>),
}

pub struct Tracing {
    recording: Recording,
    unrecorded: Option<Unrecorded>,
    has_faulted: bool,
}

impl Tracing {
    pub fn new() -> Self {
        Self { recording: Recording::new(may_hold_pointers), unrecorded: None, has_faulted: false }
    }

    /// Takes a command, other than a launch, that has been accepted.
    pub fn add(&mut self, command: &Command) {
        self.unrecorded = match (command.source(), command.target()) {
            _ if self.has_faulted => None,
            _ if let Command::Routine(routine) = command => {
                Some(Unrecorded::Launch(routine.name.clone(), routine.targets().map(|(to, _)| to).collect()))
            }
            (Some((from, bytes)), Some((to, _))) => Some(Unrecorded::Copy { to, from, bytes }),
            (None, Some((to, bytes))) => Some(Unrecorded::Write(to, bytes)),
            (_, None) => self.unrecorded.take(),
        };
    }
}

impl<D: Device + ?Sized> Context<D> {
    /// Called before the device's memory can change again.
    pub(super) fn update_recording(&mut self, trial: &mut Trial) -> Result<()> {
        let Some(unrecorded) = trial.tracing.as_mut().and_then(|tracing| tracing.unrecorded.take()) else {
            return Ok(());
        };
        self.catch_up(trial)?;
        self.let_device_finish(Wait::Device)?;
        let Some(Tracing { recording, .. }) = &mut trial.tracing else { return Ok(()) };
        let (ranges, by) = match unrecorded {
            Unrecorded::Copy { to, from, bytes } => {
                return self.with_memory("trace", true, |memory, _| {
                    recording.add_copy(memory.view, to, from, bytes)
                });
            }
            Unrecorded::Write(to, bytes) => (vec![(to, bytes)], None),
            Unrecorded::Launch(name, writes) => {
                let written = writes.into_iter().filter_map(|address| self.allocations.around(address));
                (written.map(|it| (it.address, it.bytes)).collect(), Some(name))
            }
        };
        self.with_memory("trace", true, |memory, _| {
            ranges.into_iter().try_for_each(|range| recording.add_write(memory.view, range, by.as_deref()))
        })
    }

    /// A launch that faults ends the trace, and neither it nor any later one reaches the device.
    pub(super) fn trace_launch(
        &mut self,
        trial: &mut Trial,
        submission: &Submission,
        launch: &Launch,
    ) -> Result<()> {
        self.stop_if_interrupted()?;
        self.check_command(submission)?;
        let Some(tracing) = trial.tracing.as_mut().filter(|tracing| !tracing.has_faulted) else {
            return Ok(());
        };
        let kernel = self.kernel(launch.kernel)?;
        let (name, debug_launch) = (kernel.source.name.clone(), kernel.debug_launch(launch)?);
        self.let_device_finish(Wait::Device)?;
        let ending = self.with_memory(&format!("{name} (trace)"), true, |memory, monitor| {
            tracing.recording.add_launch(memory, debug_launch, monitor)
        })?;
        let writes = backups::writable(&kernel, launch, None, &self.allocations);
        tracing.has_faulted = ending == Ending::Faulted;
        tracing.unrecorded = (ending == Ending::TooLarge).then(|| Unrecorded::Launch(name, writes.clone()));
        if !tracing.has_faulted {
            trial.waiting.push(Waiting {
                kernel,
                submission: submission.clone(),
                writes,
                is_too_large: false,
            });
        }
        Ok(())
    }

    /// Keeps what the open trial has recorded, until [`Self::forget_trace`].
    pub fn keep_trace(&mut self) -> Result<TraceId> {
        self.with_trial(|context, trial| {
            trial.error.clone().map_or(Ok(()), Err)?;
            // Nothing follows that could need the results of a large launch.
            if !matches!(trial.tracing, Some(Tracing { unrecorded: Some(Unrecorded::Launch(..)), .. })) {
                context.update_recording(trial)?;
            }
            let recording =
                trial.tracing.take().map(|tracing| tracing.recording).filter(Recording::has_launch);
            let mut recording = recording.ok_or(DeviceError::Trial(TrialError::NoLaunch(Purpose::Trace)))?;
            recording.close();
            Ok(context.debugging.keep(recording))
        })
    }
}
