//! A clock for a card that is not there: it works out when each command of each stream would start and end.
//!
//! The card has one copy engine for each direction. Kernels run side by side as far as they leave room for each
//! other. The host takes no time of its own, but waits for a copy of pageable memory.

use crate::Card;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use std::ops::Range;
use warpbook_model::command::{EventId, StreamId, Wait};
use warpbook_model::estimate::Estimate;
use warpbook_model::profile::SECTOR_BYTES;
use warpbook_model::timeline::Activity;

/// A command can slip in between no more than this many earlier ones.
const REMEMBERED: usize = 64;

/// A stream, and whether it and the default stream wait for each other.
#[derive(Clone, Copy)]
pub struct Queue {
    pub stream: StreamId,
    pub is_blocking: bool,
}

/// What a command takes of its engine.
#[derive(Clone, Copy)]
pub struct Load {
    microseconds: f64,
    share: f64,
}

impl Load {
    pub fn of_kernel(estimate: &Estimate) -> Self {
        let busiest = estimate.busy.first().map_or(0.0, |&(_, share)| share);
        Self { microseconds: estimate.microseconds, share: busiest.max(estimate.placement.waves()).min(1.0) }
    }

    pub fn of_routine(routine: &warpbook_model::routine::Routine, card: &Card) -> Self {
        Self { microseconds: card.routine_microseconds(routine), share: 1.0 }
    }

    /// Of a copy or a fill. One that `continues` an earlier piece needs no setting up.
    pub fn of_transfer(activity: &Activity, continues: bool, card: &Card) -> Self {
        let copies = &card.copies;
        let over_bus = |bytes: u64, gb_per_s: f64| (copies.microseconds, bytes as f64 / gb_per_s / 1e3);
        let within = |read: u64, written: u64| {
            let [read, written] = [read, written].map(|bytes| bytes as f64 / SECTOR_BYTES as f64);
            let in_l2 = (read * card.l2.read_interval).max(written * card.l2.write_interval);
            let evicted = card.evicted_share((read + written) * SECTOR_BYTES as f64);
            let cycles = in_l2.max(evicted * (read + written) * card.dram.sector_interval);
            (copies.device_microseconds, cycles / card.megahertz)
        };
        let (setting_up, moving) = match *activity {
            Activity::Upload { bytes, is_pageable: true } => over_bus(bytes, copies.pageable_upload_gb_per_s),
            Activity::Download { bytes, is_pageable: true } => {
                over_bus(bytes, copies.pageable_download_gb_per_s)
            }
            Activity::Upload { bytes, .. } | Activity::Download { bytes, .. } => {
                over_bus(bytes, copies.pinned_gb_per_s)
            }
            Activity::Copy { bytes } => within(bytes, bytes),
            Activity::Fill { bytes } => within(0, bytes),
            Activity::Kernel(_) => (card.control.launch / card.megahertz, 0.0),
        };
        Self { microseconds: moving + if continues { 0.0 } else { setting_up }, share: 1.0 }
    }
}

/// Its times are in microseconds.
#[derive(Default)]
pub struct StreamClock {
    host: f64,
    /// When each stream's latest command ends, and when that of any blocking stream does.
    ends: FxHashMap<StreamId, f64>,
    blocking_end: f64,
    events: FxHashMap<EventId, f64>,
    /// For each engine, its latest commands with their shares of it.
    engines: [VecDeque<(Range<f64>, f64)>; 3],
}

impl StreamClock {
    fn end_of(&self, stream: StreamId) -> f64 {
        self.ends.get(&stream).copied().unwrap_or(0.0)
    }

    /// When a command that is submitted now may start.
    fn ready(&self, Queue { stream, is_blocking }: Queue) -> f64 {
        let others = match stream {
            StreamId::DEFAULT => self.blocking_end,
            _ if is_blocking => self.end_of(StreamId::DEFAULT),
            _ => 0.0,
        };
        self.host.max(self.end_of(stream)).max(others)
    }

    fn advance(&mut self, queue: Queue, end: f64) {
        self.ends.insert(queue.stream, end);
        self.blocking_end = if queue.is_blocking { self.blocking_end.max(end) } else { self.blocking_end };
    }

    pub fn run(&mut self, queue: Queue, activity: &Activity, load: Load) -> Range<f64> {
        let ready = self.ready(queue);
        let engine = &mut self.engines[activity.engine() as usize];
        let rivals: Vec<_> = engine.iter().filter(|(time, _)| time.end > ready).collect();
        let has_room_at = |moment: f64| {
            let running = rivals.iter().filter(|(time, _)| time.contains(&moment));
            running.map(|(_, share)| share).sum::<f64>() + load.share <= 1.0
        };
        let fits = |&start: &f64| {
            let mut later = rivals.iter().map(|(time, _)| time.start).filter(|&it| it > start);
            has_room_at(start)
                && later.all(|moment| moment >= start + load.microseconds || has_room_at(moment))
        };
        let candidates = rivals.iter().map(|(time, _)| time.end).chain([ready]);
        let start = candidates.filter(fits).fold(f64::INFINITY, f64::min);
        let time = start..start + load.microseconds;
        engine.push_back((time.clone(), load.share));
        engine.drain(..engine.len().saturating_sub(REMEMBERED));
        self.advance(queue, time.end);
        self.host = if activity.is_pageable() { time.end } else { self.host };
        time
    }

    pub fn record(&mut self, queue: Queue, event: EventId) {
        let time = self.ready(queue);
        self.events.insert(event, time);
        self.advance(queue, time);
    }

    pub fn forget(&mut self, event: EventId) {
        self.events.remove(&event);
    }

    pub fn time_of(&self, event: EventId) -> f64 {
        self.events.get(&event).copied().unwrap_or(0.0)
    }

    /// Holds a stream up until an event.
    pub fn hold_up(&mut self, queue: Queue, event: EventId) {
        self.advance(queue, self.ready(queue).max(self.time_of(event)));
    }

    /// Has the host wait, and returns its time.
    pub fn wait(&mut self, wait: Wait) -> f64 {
        self.host = self.host.max(match wait {
            Wait::Device => self.ends.drain().map(|(_, end)| end).fold(0.0, f64::max),
            Wait::Stream(StreamId::DEFAULT) => self.blocking_end,
            Wait::Stream(stream) => self.end_of(stream),
            Wait::Event(event) => self.time_of(event),
        });
        self.host
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The time of four chunks, each of which is uploaded, worked on and downloaded in 100 µs apiece.
    fn pipeline(stream_of: fn(u64) -> u64, is_pageable: bool) -> f64 {
        let (mut clock, bytes) = (StreamClock::default(), 1);
        for chunk in 0..4 {
            let queue = Queue { stream: StreamId(stream_of(chunk)), is_blocking: true };
            let kernel = Activity::Kernel("k".into());
            for activity in
                [Activity::Upload { bytes, is_pageable }, kernel, Activity::Download { bytes, is_pageable }]
            {
                clock.run(queue, &activity, Load { microseconds: 100.0, share: 1.0 });
            }
        }
        clock.wait(Wait::Device)
    }

    #[test]
    fn only_pinned_memory_in_streams_of_its_own_overlaps() {
        assert_eq!(pipeline(|chunk| chunk + 1, false), 600.0);
        assert_eq!(pipeline(|chunk| chunk + 1, true), 1200.0);
        assert_eq!(pipeline(|_| 1, false), 1200.0);
        assert_eq!(pipeline(|chunk| chunk % 2, false), 1200.0);
    }

    #[test]
    fn kernels_share_the_card_while_there_is_room() {
        let mut clock = StreamClock::default();
        let starts = [1, 2, 3].map(|stream| {
            let queue = Queue { stream: StreamId(stream), is_blocking: true };
            clock.run(queue, &Activity::Kernel("k".into()), Load { microseconds: 10.0, share: 0.4 }).start
        });
        assert_eq!(starts, [0.0, 0.0, 10.0]);
    }
}
