//! Reads requests from the link and answers them, as `warpbook_ipc::device` lays down.

use crate::client::MutedOutput;
use crate::restart::Handover;
use std::any::Any;
use std::io;
use std::os::unix::net::UnixStream;
use warpbook_context::{Context, Result, StreamOptions};
use warpbook_explain::{Language, failure};
use warpbook_gpu::Gpu;
use warpbook_ipc::device::{Reply, Request};
use warpbook_ipc::link::Link;
use warpbook_ipc::wire;
use warpbook_model::command::{Command, Submission, Wait};
use warpbook_model::device::Report;
use warpbook_model::trial::Measurement;
use warpbook_model::{DeviceError, Failure};

const NO_LASTING_MEMORY: &str = "The GPU's memory cannot be kept over a restart here: the driver lacks the means, or \
    WARPBOOK_PLAIN_ALLOCATIONS is set.";

pub fn run(link: Link, reports: UnixStream, context: Context, handover: Option<Handover>) -> io::Result<()> {
    let (owed, muted, put_off) = Default::default();
    let mut server = Server { context, link, reports, owed, muted, put_off, has_ended: false };
    handover.map_or(Ok(()), |handover| server.take_over(handover))?;
    while !server.has_ended {
        match wire::receive(&mut server.link).and_then(|request| server.serve(request)) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
            other => other?,
        }
    }
    Ok(())
}

/// The prelude has no words of its own for a bottleneck.
fn worded(measurement: Measurement) -> Measurement {
    let bottleneck = match measurement.slowest() {
        _ if measurement.is_led_by_library() => warpbook_explain::estimate::LIBRARY.into(),
        Some(slowest) => warpbook_explain::estimate::bottleneck(&slowest.estimate).0,
        None => warpbook_explain::estimate::NOT_ESTIMATED.into(),
    };
    Measurement { bottleneck, ..measurement }
}

/// Each of a cell's copies and fills is one command.
fn start(context: &mut Context, submission: &Submission) -> Result<()> {
    context.start(submission).map(|()| context.track_whole(submission))
}

struct Server {
    context: Context,
    link: Link,
    reports: UnixStream,
    /// An error that has had no request to answer.
    owed: Option<DeviceError>,
    /// Present during a trial.
    muted: Option<MutedOutput>,
    /// Requests that are never skipped, and that wait for the GPU to be restarted.
    put_off: Vec<Request>,
    has_ended: bool,
}

impl Server {
    fn serve(&mut self, request: Request) -> io::Result<()> {
        let done = |()| Reply::Done;
        match request {
            Request::Submit(submission) => self.submit(&submission),
            Request::Post(submission) => {
                self.attempt(|context| start(context, &submission).and_then(|()| context.finish()));
                Ok(())
            }
            Request::BeginCell(_)
            | Request::ForgetFindings
            | Request::EndTrial
            | Request::CloseTimeline
            | Request::Free(_)
            | Request::Destroy(_) => {
                self.obey(request);
                Ok(())
            }

            Request::Allocate { bytes, element, site } => {
                self.answer(|context| context.allocate(bytes, element, site).map(Reply::Address))
            }
            Request::AllocatePinned { bytes, element, site } => {
                self.answer(|context| context.allocate_pinned(bytes, element, site).map(Reply::Address))
            }
            Request::FreeMemory => self.answer(|context| context.free_memory().map(Reply::Number)),
            Request::Load(kernel) => self.answer(|context| context.load_kernel(kernel).map(|_| Reply::Done)),
            Request::LoadImage(image) => self.answer(|context| context.load_image(&image).map(done)),
            Request::Locate(symbol) => self.answer(|context| context.locate(&symbol).map(Reply::Address)),
            Request::Texture(texture) => {
                self.answer(|context| context.texture_object(texture).map(Reply::Number))
            }
            Request::Wait(wait) => self.answer(|context| context.wait(wait).map(done)),
            Request::EndCell => self.answer(|context| {
                let waited = context.wait(Wait::Device);
                context.review_timed_launches();
                waited.map(done)
            }),
            Request::CreateStream => {
                self.answer(|context| context.create_stream(StreamOptions::default()).map(Reply::Stream))
            }
            Request::CreateEvent => self.answer(|context| context.create_event(true).map(Reply::Event)),
            Request::Elapsed { start, end } => {
                self.answer(|context| context.elapsed(start, end).map(Reply::Milliseconds))
            }
            Request::GetLimit(limit) => self.answer(|context| context.limit(limit).map(Reply::Number)),
            Request::SetLimit(limit, value) => {
                self.answer(|context| context.set_limit(limit, value).map(done))
            }
            Request::Measure => {
                self.answer(|context| context.measure().map(|it| Reply::Measured(worded(it).into())))
            }
            Request::OpenTimeline => self.answer(|context| context.open_timeline().map(done)),
            Request::ReadTimeline => self.answer(|context| context.read_timeline().map(Reply::Timeline)),
            Request::KeepTrace => self.answer(|context| context.keep_trace().map(Reply::Trace)),
            Request::AskTrace(id, question) => {
                self.answer(|context| crate::traces::answer(context, id, question))
            }
            Request::ForgetTrace(id) => {
                self.context.forget_trace(id);
                Ok(())
            }
            Request::BeginTrial(purpose) => {
                if self.attempt(|context| context.begin_trial(purpose)).is_some() {
                    self.muted = Some(MutedOutput::new()?);
                }
                self.reply(Reply::Done)
            }
        }
    }

    fn is_lost(&self) -> bool {
        matches!(self.owed, Some(DeviceError::Lost { .. }))
    }

    /// The trial's last wait flushes what its kernels printed, so the output stays muted until after it.
    fn end_trial(&mut self) -> Result<()> {
        self.context.end_trial().inspect(|()| self.muted = None)
    }

    /// Carries out a request that has no reply, and is never skipped.
    fn obey(&mut self, request: Request) {
        if self.is_lost() {
            return self.put_off.push(request);
        }
        let result = match request {
            Request::ForgetFindings => {
                self.context.forget_findings();
                Ok(())
            }
            Request::BeginCell(check) => {
                self.link.stop_hurrying();
                self.context.begin_run(check);
                self.context.close_timeline().and(self.end_trial())
            }
            Request::EndTrial => self.end_trial(),
            Request::CloseTimeline => self.context.close_timeline(),
            Request::Free(address) => self.context.free(address, Default::default()),
            Request::Destroy(handle) => self.context.destroy(handle),
            _ => Ok(()),
        };
        if let Err(error) = result {
            self.owe(error);
            // The trial has yet to be undone.
            if self.is_lost() && request == Request::EndTrial {
                self.put_off.push(request);
            }
        }
    }

    /// Carries out a request that has a reply, unless an error is owed.
    fn answer(&mut self, action: impl FnOnce(&mut Context) -> Result<Reply>) -> io::Result<()> {
        let reply = self.attempt(action);
        self.reply(reply.unwrap_or(Reply::Done))
    }

    /// Runs `action` if nothing has failed so far. An error becomes owed.
    fn attempt<T>(&mut self, action: impl FnOnce(&mut Context) -> Result<T>) -> Option<T> {
        if self.owed.is_some() {
            return None;
        }
        action(&mut self.context).map_err(|error| self.owe(error)).ok()
    }

    /// The first error is the one to tell, unless the device has been lost since.
    fn owe(&mut self, mut error: DeviceError) {
        self.context.report_loss(&mut error);
        if self.owed.is_none() || matches!(error, DeviceError::Lost { .. }) {
            self.owed = Some(error);
        }
        self.link.set_alarm(true);
    }

    /// Sends the error that is owed, or else `success`.
    fn reply(&mut self, success: Reply) -> io::Result<()> {
        let Some(error) = self.owed.take() else { return wire::send(&mut self.link, &success) };
        self.link.set_alarm(false);
        let failure = failure(&error, Language::Rust);
        if matches!(error, DeviceError::Lost { .. }) {
            return self.restart(error, failure);
        }
        // A GPU finishes its launches, unless it is restarted.
        if error == DeviceError::Interrupted && self.context.properties().is_simulator {
            wire::send(&mut self.reports, &Report::PartlyWritten(self.context.take_partly_written()))?;
        }
        wire::send(&mut self.link, &Reply::Failed(failure))
    }

    fn gpu(&mut self) -> Option<&mut Gpu> {
        (self.context.device() as &mut dyn Any).downcast_mut()
    }

    /// Replies that the GPU is lost. The worker then starts again if it can keep the memory, and ends otherwise.
    fn restart(&mut self, cause: DeviceError, failure: Failure) -> io::Result<()> {
        self.has_ended = true;
        let Some(memory) = self.gpu().and_then(|gpu| gpu.save_memory()) else {
            wire::send(&mut self.reports, &Report::Note(NO_LASTING_MEMORY.into()))?;
            wire::send(&mut self.reports, &Report::Poisoned(failure.clone()))?;
            return wire::send(&mut self.link, &Reply::Poisoned(failure));
        };
        wire::send(&mut self.reports, &Report::Restarting)?;
        wire::send(&mut self.reports, &Report::PartlyWritten(self.context.take_partly_written()))?;
        wire::send(&mut self.link, &Reply::Restarting(failure))?;
        self.muted = None;
        let (snapshot, put_off) = (self.context.take_snapshot(), std::mem::take(&mut self.put_off));
        match (Handover { memory, snapshot, cause, put_off }).exec()? {}
    }

    /// Goes on from where the worker's last life ended.
    fn take_over(&mut self, Handover { memory, snapshot, cause, put_off }: Handover) -> io::Result<()> {
        // SAFETY: the last life left the memory's descriptors open, and only this knows of them.
        let mapped = self.gpu().map_or(Ok(()), |gpu| unsafe { gpu.restore_memory(memory) });
        let report = match mapped.and_then(|()| self.context.restore(snapshot, cause)) {
            Ok(losses) => {
                put_off.into_iter().for_each(|request| self.obey(request));
                Report::Restarted(losses)
            }
            Err(error) => {
                self.has_ended = true;
                Report::Poisoned(failure(&error, Language::Rust))
            }
        };
        wire::send(&mut self.reports, &report)
    }

    fn submit(&mut self, submission: &Submission) -> io::Result<()> {
        let (stream, is_started) =
            (submission.stream, self.attempt(|context| start(context, submission)).is_some());
        let mut done = 0;
        match submission.command {
            Command::Upload { to, bytes } => {
                while done < bytes {
                    let (context, is_wanted, mut result) = (&mut self.context, self.owed.is_none(), Ok(()));
                    done += self.link.receive_piece((bytes - done) as usize, |piece| {
                        if is_wanted {
                            result = context.write_piece(stream, to.offset(done), piece);
                        }
                    })? as u64;
                    self.attempt(|_| result);
                }
            }
            Command::Download { from, bytes } if is_started => {
                self.reply(Reply::Done)?;
                while done < bytes {
                    let (context, is_wanted, mut result) = (&mut self.context, self.owed.is_none(), Ok(()));
                    done += self.link.send_piece((bytes - done) as usize, |piece| {
                        if is_wanted {
                            result = context.read_piece(stream, from.offset(done), piece);
                        }
                    })? as u64;
                    self.attempt(|_| result);
                }
            }
            _ => {}
        }
        // The cell goes on while the simulator runs a launch, as it does beside a GPU.
        self.reply(Reply::Done)?;
        if is_started {
            self.attempt(Context::finish);
        }
        Ok(())
    }
}
