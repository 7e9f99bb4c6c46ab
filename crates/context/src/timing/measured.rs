//! A timeline on a GPU, from an event before each command and one after it.

use super::Recording;
use crate::Context;
use crate::device::{Device, DeviceView, Result, Work};
use warpbook_model::command::{Command, EventId, Handle, StreamId, Submission};
use warpbook_model::timeline::{Activity, Engine, MOST_SPANS, Span};

/// A command whose events have yet to be read.
pub struct Marked {
    stream: StreamId,
    activity: Activity,
    /// Whether nothing else can run on its engine meanwhile.
    fills_engine: bool,
    events: [EventId; 2],
}

impl Recording {
    /// An event before a command happens when its stream is ready, and the command may yet wait for its engine.
    /// So of two that each fill one engine, the one that ends later starts no earlier than the other's end.
    fn read_events(&mut self, mut elapsed: impl FnMut(EventId, EventId) -> Result<f32>) -> Result<()> {
        let Some(origin) = self.marked.first().map(|first| first.events[0]) else { return Ok(()) };
        for Marked { stream, activity, events: [before, after], .. } in &self.marked {
            let start = 1e3 * f64::from(elapsed(origin, *before)?);
            let end = start + 1e3 * f64::from(elapsed(*before, *after)?);
            self.spans.push(Span { stream: *stream, activity: activity.clone(), start, end });
        }
        for engine in [Engine::Multiprocessors, Engine::Upload, Engine::Download] {
            let filling = self.spans.iter_mut().zip(&self.marked).filter(|(_, marked)| marked.fills_engine);
            let mut queue: Vec<_> =
                filling.map(|(span, _)| span).filter(|it| it.activity.engine() == engine).collect();
            queue.sort_by(|a, b| a.end.total_cmp(&b.end));
            let mut free = f64::NEG_INFINITY;
            for span in queue {
                (span.start, free) = (span.start.max(free), span.end);
            }
        }
        Ok(())
    }
}

impl<D: DeviceView + ?Sized> Context<D> {
    /// Whether a timeline is being measured, which a rehearsal would spoil by waiting for the device.
    pub fn is_measuring(&self) -> bool {
        self.timing.recording.is_some() && !self.properties().is_simulator
    }

    /// Enters a command of the open timeline, which lies between the two events.
    pub fn track_span(&mut self, Submission { stream, command, .. }: &Submission, events: [EventId; 2]) {
        let Some(activity) = self.activity(command) else { return };
        let fills_engine = match command {
            Command::Launch(launch) => self.loaded_kernel(launch.kernel).is_some_and(|kernel| {
                let (shape, device) = (launch.shape, self.properties());
                let each = kernel.needs.get().resident_blocks(
                    shape.block.volume(),
                    shape.shared_bytes.into(),
                    device,
                );
                each.is_some_and(|each| shape.grid.volume() >= u64::from(each * device.multiprocessors))
            }),
            _ => activity.engine() != Engine::Multiprocessors,
        };
        match &mut self.timing.recording {
            Some(recording) if recording.marked.len() >= MOST_SPANS => recording.left_out += 1,
            Some(recording) => {
                recording.marked.push(Marked { stream: *stream, activity, fills_engine, events })
            }
            None => {}
        }
    }

    /// Turns the events of the open timeline into times, once they have all happened.
    pub fn read_spans(
        &mut self,
        mut elapsed: impl FnMut(&mut D, EventId, EventId) -> Result<f32>,
    ) -> Result<()> {
        let Some(recording) = &mut self.timing.recording else { return Ok(()) };
        recording.read_events(|start, end| elapsed(&mut self.device, start, end))
    }
}

impl<D: Device + ?Sized> Context<D> {
    /// Comes before a command is given to a GPU, and [`Self::end_span`] after it and after each of its pieces.
    pub(crate) fn begin_span(&mut self, submission: &Submission) -> Result<()> {
        let Some(recording) = self.timing.recording.as_mut() else { return Ok(()) };
        recording.end_event = None;
        let is_full = recording.marked.len() >= MOST_SPANS;
        if self.activity(&submission.command).is_none() {
            return Ok(());
        }
        if is_full {
            self.timing.recording.iter_mut().for_each(|recording| recording.left_out += 1);
            return Ok(());
        }
        let events = [self.create_event(false)?, self.create_event(false)?];
        self.track_span(submission, events);
        self.timing.recording.iter_mut().for_each(|recording| recording.end_event = Some(events[1]));
        self.device.submit(submission.stream, Work::Record(events[0]))
    }

    pub(crate) fn end_span(&mut self, stream: StreamId) -> Result<()> {
        let event = self.timing.recording.as_ref().and_then(|recording| recording.end_event);
        event
            .filter(|_| stream != StreamId::HOST)
            .map_or(Ok(()), |event| self.device.submit(stream, Work::Record(event)))
    }

    /// It does nothing if no timeline is open.
    pub fn close_timeline(&mut self) -> Result<()> {
        let marked = self.timing.recording.take().into_iter().flat_map(|recording| recording.marked);
        marked.flat_map(|it| it.events).try_for_each(|event| self.destroy(Handle::Event(event)))
    }
}
