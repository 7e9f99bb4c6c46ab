//! Time on the device: the simulator's estimated clock, timelines, and the profile of a whole program.
//!
//! On the simulator every command moves a clock on. A launch is estimated only while someone may ask for the time.

mod estimates;
mod measured;

pub(crate) use estimates::{Profiled, Profiling, Samples};

use crate::device::{Device, DeviceView, Result};
use crate::trial::Tally;
use crate::{AllocationKind, Context};
use rustc_hash::FxHashMap;
use std::rc::Rc;
use warpbook_estimate::{Load, Queue, StreamClock};
use warpbook_model::command::{Command, EventId, Launch, StreamId, Submission, Wait};
use warpbook_model::error::TrialError;
use warpbook_model::timeline::{Activity, MOST_SPANS, NamedRange, Span, Timeline};
use warpbook_model::trial::{Measurement, Purpose};
use warpbook_model::{DeviceAddress, DeviceError, KernelId, Shape};

/// The warp instructions up to which a profiled program's launch is counted whole, while the samples last.
const PROFILE_BUDGET: u64 = 4_000_000;
/// Past this many, the launches that have been estimated are forgotten.
const MOST_KNOWN: usize = 256;

/// An open timeline.
#[derive(Default)]
struct Recording {
    spans: Vec<Span>,
    left_out: u64,
    ranges: Vec<NamedRange>,
    /// By the program's id for each range that has not ended, its index.
    open_ranges: FxHashMap<u64, usize>,
    /// On a GPU, its commands until their events are read, and the event that ends the latest.
    marked: Vec<measured::Marked>,
    end_event: Option<EventId>,
}

/// Where a program is in a copy or a fill that it submits piece by piece.
#[derive(Clone, Copy, Default, PartialEq)]
enum Pieces {
    #[default]
    None,
    First,
    Later,
}

/// Launches that are equal in these take the same time.
type LaunchKey = (KernelId, Shape, Vec<u8>);

#[derive(Default)]
pub struct Timing {
    clock: StreamClock,
    /// The timed events that have been recorded, and whether each has been a part of a time that was read.
    events: FxHashMap<EventId, bool>,
    /// `None` is for a launch that the simulator could not run.
    known: FxHashMap<LaunchKey, Option<Rc<Profiled>>>,
    samples: Samples,
    pieces: Pieces,
    recording: Option<Recording>,
    /// Present while a program is profiled.
    tally: Option<Tally>,
}

impl Timing {
    /// Another cell may find other data in the same buffers.
    pub fn begin_run(&mut self) {
        self.events.retain(|_, was_read| !*was_read);
        (self.known, self.samples) = Default::default();
    }

    pub fn forget_event(&mut self, event: EventId) {
        self.events.remove(&event);
        self.clock.forget(event);
    }

    pub fn wait(&mut self, wait: Wait) {
        self.clock.wait(wait);
    }

    /// The estimated milliseconds between two events.
    pub fn elapsed(&mut self, start: EventId, end: EventId) -> f32 {
        for event in [start, end] {
            self.events.entry(event).and_modify(|was_read| *was_read = true);
        }
        ((self.clock.time_of(end) - self.clock.time_of(start)) / 1e3) as f32
    }

    pub fn has_timeline(&self) -> bool {
        self.recording.is_some()
    }
}

impl<D: DeviceView + ?Sized> Context<D> {
    /// What a command does, unless it only concerns an event.
    pub(crate) fn activity(&self, command: &Command) -> Option<Activity> {
        let kind = |address: DeviceAddress| self.allocations.holding(address).map(|tracked| tracked.kind);
        let is_on_host = |address| matches!(kind(address), None | Some(AllocationKind::Pinned));
        Some(match *command {
            Command::Launch(ref launch) => Activity::Kernel(
                self.loaded_kernel(launch.kernel).map_or("a kernel".into(), |it| it.source.name.clone()),
            ),
            Command::Routine(ref routine) => Activity::Kernel(routine.name.clone()),
            Command::Upload { bytes, .. } => Activity::Upload { bytes, is_pageable: true },
            Command::Download { bytes, .. } => Activity::Download { bytes, is_pageable: true },
            Command::Copy { to, from, bytes } => match (is_on_host(to), is_on_host(from)) {
                (false, false) => Activity::Copy { bytes },
                (false, true) => Activity::Upload { bytes, is_pageable: kind(from).is_none() },
                (true, false) => Activity::Download { bytes, is_pageable: kind(to).is_none() },
                (true, true) => return None,
            },
            Command::Fill { .. } => Activity::Fill { bytes: command.target()?.1 },
            Command::Record(_) | Command::Await(_) => return None,
        })
    }

    pub(crate) fn queue(&self, stream: StreamId) -> Queue {
        Queue {
            stream,
            is_blocking: self.streams.options(stream).is_ok_and(|options| !options.is_non_blocking),
        }
    }

    /// While this is set, the commands are the pieces or the rows of one copy or fill.
    pub fn join_pieces(&mut self, is_joining: bool) {
        self.timing.pieces = if is_joining { Pieces::First } else { Pieces::None };
    }

    /// On a GPU each estimate waits for the device, so launches of one shape count as equal there.
    fn key(&self, launch: &Launch) -> LaunchKey {
        let arguments = launch.arguments.iter().filter(|_| self.properties().is_simulator);
        (launch.kernel, launch.shape, arguments.flat_map(|argument| argument.iter().copied()).collect())
    }

    pub fn has_estimate(&self, launch: &Launch) -> bool {
        self.timing.known.contains_key(&self.key(launch))
    }

    /// Estimates a launch that is about to be made, unless an equal one has been.
    pub fn estimate_launch(&mut self, launch: &Launch, stream: StreamId) -> Result<()> {
        let Some(kernel) = self.loaded_kernel(launch.kernel).filter(|_| !self.has_estimate(launch)) else {
            return Ok(());
        };
        if !self.properties().is_simulator && !self.memory_stands_still(stream)? {
            return Ok(());
        }
        let mut samples = std::mem::take(&mut self.timing.samples);
        let budget = if self.timing.tally.is_some() && samples.is_ample() { PROFILE_BUDGET } else { 0 };
        let (copy, is_interruptible, reports_findings) = (&mut None, false, false);
        // Whatever stops this run will stop the real one, which reports it.
        let profiled = self.profile(
            &kernel,
            launch,
            Profiling { copy, samples: &mut samples, budget, is_interruptible, reports_findings },
        );
        if self.timing.known.len() >= MOST_KNOWN {
            self.timing.known.clear();
        }
        self.timing.samples = samples;
        self.timing.known.insert(self.key(launch), profiled.ok().map(Rc::new));
        Ok(())
    }

    /// Adds a launch to the profile of a program, and gives what is known of it.
    pub(crate) fn count_launch(&mut self, launch: &Launch) -> Option<Rc<Profiled>> {
        let (kernel, profiled) =
            (self.loaded_kernel(launch.kernel)?, self.timing.known.get(&self.key(launch)).cloned());
        let profiled = profiled.flatten();
        if let Some(tally) = &mut self.timing.tally {
            tally.add(&kernel.source, profiled.as_deref());
        }
        profiled
    }

    /// Enters a launch that a profiled program has made on a GPU.
    pub fn track_profiled_launch(&mut self, launch: &Launch) {
        self.count_launch(launch);
    }

    /// Moves the simulator's clock on, for a command that is about to run.
    fn advance_clock(&mut self, &Submission { stream, ref command, .. }: &Submission) -> Result<()> {
        let (queue, card) = (self.queue(stream), self.settings.card());
        let continues = self.timing.pieces == Pieces::Later;
        self.timing.pieces = if self.timing.pieces == Pieces::None { Pieces::None } else { Pieces::Later };
        let mut profiled = None;
        match *command {
            Command::Record(event) => {
                self.timing.events.extend(self.streams.is_timed(event).then_some((event, false)));
                self.timing.clock.record(queue, event);
            }
            Command::Await(event) => self.timing.clock.hold_up(queue, event),
            _ if self.timing.events.is_empty() && self.timing.recording.is_none() => return Ok(()),
            Command::Launch(ref launch) => {
                self.estimate_launch(launch, stream)?;
                profiled = self.count_launch(launch);
            }
            _ => {}
        }
        let Some(mut activity) = self.activity(command) else { return Ok(()) };
        let load = match (profiled, command) {
            (Some(profiled), _) => Load::of_kernel(&profiled.estimate),
            (_, Command::Routine(routine)) => Load::of_routine(routine, card),
            _ => Load::of_transfer(&activity, continues, card),
        };
        let time = self.timing.clock.run(queue, &activity, load);
        let Some(Recording { spans, left_out, .. }) = &mut self.timing.recording else { return Ok(()) };
        let is_full = spans.len() >= MOST_SPANS;
        match spans.last_mut() {
            Some(whole) if continues && *left_out == 0 && whole.activity.engine() == activity.engine() => {
                whole.end = time.end;
                if let Some((bytes, more)) = whole.activity.bytes_mut().zip(activity.bytes_mut()) {
                    *bytes += *more;
                }
            }
            _ if is_full => *left_out += u64::from(!continues),
            _ => spans.push(Span { stream, activity, start: time.start, end: time.end }),
        }
        Ok(())
    }

    /// From now on, each launch is profiled and each command is put on a timeline.
    pub fn begin_profile(&mut self) {
        (self.timing.tally, self.timing.recording) = (Some(Tally::default()), Some(Recording::default()));
    }

    /// Begins a named range of the timeline, or with no name ends it.
    pub fn mark_range(&mut self, id: u64, name: Option<String>) {
        let Some(Recording { spans, marked, ranges, open_ranges, .. }) = &mut self.timing.recording else {
            return;
        };
        let now = spans.len().max(marked.len());
        match name {
            Some(name) if now < MOST_SPANS && ranges.len() < MOST_SPANS => {
                ranges.push(NamedRange { name, depth: open_ranges.len(), spans: now..MOST_SPANS });
                open_ranges.insert(id, ranges.len() - 1);
            }
            Some(_) => {}
            None => open_ranges.remove(&id).into_iter().for_each(|index| ranges[index].spans.end = now),
        }
    }

    pub fn is_profiling(&self) -> bool {
        self.timing.tally.is_some()
    }

    /// On a GPU, [`Self::read_spans`] must come first.
    pub fn end_profile(&mut self) -> Option<(Measurement, Timeline)> {
        let measurement = self.timing.tally.take()?.into_measurement(self.properties(), self.settings.card());
        Some((measurement, self.timeline()))
    }

    fn timeline(&mut self) -> Timeline {
        let recording = self.timing.recording.as_mut();
        let take =
            |it: &mut Recording| (std::mem::take(&mut it.spans), std::mem::take(&mut it.ranges), it.left_out);
        let (mut spans, mut ranges, left_out) = recording.map(take).unwrap_or_default();
        ranges.iter_mut().for_each(|range| range.spans.end = range.spans.end.min(spans.len()));
        ranges.retain(|range| !range.spans.is_empty());
        let origin = spans.iter().map(|span| span.start).fold(f64::INFINITY, f64::min);
        spans.iter_mut().for_each(|span| (span.start, span.end) = (span.start - origin, span.end - origin));
        let estimated_for = self.properties().is_simulator.then(|| self.settings.card().name.clone());
        Timeline { estimated_for, spans, left_out, ranges }
    }
}

impl<D: Device + ?Sized> Context<D> {
    /// Comes before a command is given to the device.
    pub(crate) fn time_command(&mut self, submission: &Submission) -> Result<()> {
        if self.properties().is_simulator {
            self.advance_clock(submission)
        } else {
            self.begin_span(submission)
        }
    }

    /// Until [`Self::close_timeline`], each command is put on a timeline.
    pub fn open_timeline(&mut self) -> Result<()> {
        self.check_nesting(Purpose::Timeline)?;
        self.let_device_finish(Wait::Device)?;
        self.timing.clock.wait(Wait::Device);
        self.timing.recording = Some(Recording::default());
        Ok(())
    }

    /// Waits for the device.
    pub fn read_timeline(&mut self) -> Result<Timeline> {
        if self.timing.recording.is_none() {
            return Err(DeviceError::Trial(TrialError::NotOpen));
        }
        self.wait(Wait::Device)?;
        self.read_spans(|device, start, end| device.elapsed(start, end))?;
        Ok(self.timeline())
    }
}
