//! Profiles a program on a GPU. The stub puts events around each launch, copy and fill, and names them afterwards.

use super::Follower;
use crate::calls::{Operation, Stream};
use crate::copies::DEVICE_TO_DEVICE;
use warpbook_model::DeviceAddress;
use warpbook_model::command::{Command, EventId};

impl Follower {
    /// The command that an operation comes to, as far as its time goes.
    fn timed_command(&self, operation: &Operation) -> Option<(Command, Option<Stream>)> {
        let bytes = |extent: crate::calls::Extent| extent.width * extent.height * extent.depth;
        Some(match *operation {
            Operation::Launch(ref call, stream) => {
                (Command::Launch(self.program.launch(call).ok()?), Some(stream))
            }
            Operation::Rehearse(ref request) => {
                (Command::Launch(self.program.launch(&request.launch).ok()?), Some(request.stream))
            }
            Operation::Copy(copy, stream) => {
                let [to, from] = [copy.to.start, copy.from.start].map(DeviceAddress);
                (Command::Copy { to, from, bytes: bytes(copy.extent) }, stream)
            }
            Operation::CopySymbol(copy, stream) => {
                let (other, bytes) = (DeviceAddress(copy.other), copy.bytes);
                let command = match copy.is_to_symbol {
                    _ if copy.direction == DEVICE_TO_DEVICE => {
                        Command::Copy { to: other, from: other, bytes }
                    }
                    true => Command::Upload { to: other, bytes },
                    false => Command::Download { from: other, bytes },
                };
                (command, stream)
            }
            Operation::Set(fill, stream) => {
                let (to, count, pattern) = (DeviceAddress(fill.to.start), bytes(fill.extent), vec![0].into());
                (Command::Fill { to, count, pattern }, stream)
            }
            _ => return None,
        })
    }

    /// Keeps the command of a call that has succeeded, until the stub names its events.
    pub(super) fn expect_events(&mut self, operation: Option<&Operation>) {
        if self.context.is_profiling() {
            let command = operation.and_then(|operation| self.timed_command(operation));
            let submission = command.map(|(command, stream)| {
                let stream = self.stream(stream);
                self.program.submission(stream, command)
            });
            self.untimed.insert(self.program.caller.thread, submission);
        }
    }

    pub fn enter_events(&mut self, events: [EventId; 2]) {
        let Some(submission) = self.untimed.remove(&self.program.caller.thread).flatten() else { return };
        if let Command::Launch(launch) = &submission.command {
            self.context.track_profiled_launch(launch);
        }
        self.context.track_span(&submission, events);
    }

    /// The program has made its last wait, and its events are about to go.
    pub(super) fn report_profile(&mut self) {
        // After a fault there are no times to read.
        if self.context.is_profiling()
            && self.context.read_spans(|gpu, start, end| gpu.elapsed(start, end)).is_ok()
        {
            self.program.diagnostics.profile(&mut self.context);
        }
    }
}
