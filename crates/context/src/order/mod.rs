//! What orders what, by CUDA's rules: streams, events, the branches of a graph, and the host's waits.
//!
//! It counts only the waits that the learner's code asks for. The simulator runs each command at once, and a rehearsal
//! waits for the GPU, but neither of those orders anything here.

mod clock;
mod races;
mod timed;

pub use clock::Clock;
pub use races::Movement;
pub(crate) use races::{RunningLaunch, Uses};

use crate::Context;
use crate::device::DeviceView;
use clock::{Moment, Sequence};
use rustc_hash::FxHashMap;
use warpbook_model::command::{EventId, StreamId, Wait};
use warpbook_model::host_bug::HostLabel;
use warpbook_model::{Finding, HostBug, KernelId, Location, Site};

/// The branch that a stream's event records are counted in, as they are no work.
const RECORDS: u32 = u32::MAX;

#[derive(Default)]
struct Position {
    clock: Clock,
    branch: u32,
    is_non_blocking: bool,
    /// What its waits would have covered if their events had not been recorded again.
    missed: Clock,
}

#[derive(Default)]
struct Recording {
    clock: Clock,
    site: Site,
    /// What the event's earlier recordings stood for.
    superseded: Clock,
}

#[derive(Default)]
pub struct Order {
    tick: u64,
    streams: FxHashMap<StreamId, Position>,
    /// All the work of the streams that the legacy default stream waits for.
    blocking: Clock,
    events: FxHashMap<EventId, Recording>,
    /// Until the host has waited for it.
    latest_launch: Option<(Moment, KernelId, Site)>,
    pub(crate) uses: Uses,
}

impl Order {
    pub fn tick(&self) -> u64 {
        self.tick
    }

    pub fn enter_stream(&mut self, stream: StreamId, is_non_blocking: bool) {
        self.streams.entry(stream).or_default().is_non_blocking = is_non_blocking;
    }

    /// Its work goes on, and a GPU may give its handle to a new stream.
    pub fn remove_stream(&mut self, stream: StreamId) {
        self.streams.remove(&stream);
    }

    pub fn remove_event(&mut self, event: EventId) {
        self.events.remove(&event);
    }

    /// Where the stream's next command starts: the legacy default stream and the blocking ones wait for each other.
    fn position(&mut self, stream: StreamId) -> &mut Position {
        let mut own = self.streams.remove(&stream).unwrap_or_default();
        match self.streams.get(&StreamId::DEFAULT) {
            _ if stream == StreamId::DEFAULT => own.clock.join(&self.blocking),
            Some(legacy) if !own.is_non_blocking => own.clock.join(&legacy.clock),
            _ => {}
        }
        self.streams.entry(stream).or_insert(own)
    }

    /// Changes a stream's clock, and lets the legacy default stream know.
    fn change<T>(&mut self, stream: StreamId, change: impl FnOnce(&mut Position) -> T) -> T {
        let result = change(self.position(stream));
        if let Some(own) =
            self.streams.get(&stream).filter(|own| stream != StreamId::DEFAULT && !own.is_non_blocking)
        {
            self.blocking.join(&own.clock);
        }
        result
    }

    fn advance_in(&mut self, stream: StreamId, branch: Option<u32>) -> Moment {
        self.tick += 1;
        let tick = self.tick;
        self.change(stream, |own| {
            let moment = Moment { sequence: Sequence { stream, branch: branch.unwrap_or(own.branch) }, tick };
            own.clock.add(moment);
            moment
        })
    }

    /// Puts a command at the end of a stream.
    fn advance(&mut self, stream: StreamId) -> Moment {
        self.advance_in(stream, None)
    }

    pub fn record(&mut self, event: EventId, stream: StreamId, site: Site) {
        self.advance_in(stream, Some(RECORDS));
        // A program that times its kernels with events reads the host's clock for something else.
        self.latest_launch = None;
        let (recording, now) = (self.events.entry(event).or_default(), &self.streams[&stream].clock);
        recording.superseded.join(&recording.clock);
        recording.clock.clone_from(now);
        recording.site = site;
    }

    pub fn await_event(&mut self, stream: StreamId, event: EventId) {
        let Some(recording) = self.events.remove(&event) else { return };
        self.change(stream, |own| {
            own.clock.join(&recording.clock);
            own.missed.join(&recording.superseded);
        });
        self.events.insert(event, recording);
    }

    /// Forgets all that the host has now waited for.
    pub fn waited(&mut self, wait: Wait) {
        let awaited = match wait {
            Wait::Device => None,
            Wait::Stream(stream) => Some(self.position(stream).clock.clone()),
            Wait::Event(event) => {
                Some(self.events.get(&event).map(|it| it.clock.clone()).unwrap_or_default())
            }
        };
        let is_finished = |moment| awaited.as_ref().is_none_or(|clock| clock.is_after(moment));
        let streams = self.streams.values_mut().flat_map(|it| [&mut it.clock, &mut it.missed]);
        let events = self.events.values_mut().flat_map(|it| [&mut it.clock, &mut it.superseded]);
        streams.chain(events).chain([&mut self.blocking]).for_each(|clock| clock.forget(is_finished));
        self.latest_launch.take_if(|(moment, ..)| is_finished(*moment));
        self.uses.forget(is_finished);
    }
}

impl<D: DeviceView + ?Sized> Context<D> {
    /// All that the stream's next command comes after.
    pub fn stream_clock(&mut self, stream: StreamId) -> Clock {
        self.order.position(stream).clock.clone()
    }

    /// Has the stream's next commands come after `clock` alone, in a branch of a graph. Branch 0 is the stream's own.
    pub fn continue_after(&mut self, stream: StreamId, branch: u32, clock: Clock) {
        let own = self.order.position(stream);
        (own.clock, own.branch) = (clock, branch);
    }

    /// Tells of a time that is asked for before the host has waited for its event. Returns whether work comes before
    /// that event, so that a GPU is most likely not ready. `is_ready` is what a real one has answered.
    pub fn check_time_is_due(&mut self, event: EventId, site: Site, is_ready: Option<bool>) -> bool {
        let is_pending = |it: &&Recording| !it.clock.moments().is_empty() && self.streams.is_timed(event);
        let Some(recording) = self.order.events.get(&event).filter(is_pending) else { return false };
        let has_work = recording.clock.moments().iter().any(|moment| moment.sequence.branch != RECORDS);
        let has_failed = is_ready.map_or(has_work, |is_ready| !is_ready);
        let mut finding = Finding::on_host(HostBug::EarlyTime { has_failed }, "", site);
        finding.locations.push(Location::host(recording.site, HostLabel::Recorded));
        self.tell(finding);
        has_failed
    }

    /// The host reads a clock, and has launched since it last did.
    pub fn check_host_clock(&mut self, site: Site) {
        if let Some((_, kernel, launch)) = self.order.latest_launch
            && let Some(kernel) = self.loaded_kernel(kernel)
        {
            let mut finding = Finding::on_host(HostBug::EarlyClock, &kernel.source.name, site);
            finding.locations.push(Location::host(launch, HostLabel::LaunchReturns));
            self.tell(finding);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LEGACY: StreamId = StreamId::DEFAULT;
    const BLOCKING: [StreamId; 2] = [StreamId(1), StreamId(2)];
    const NON_BLOCKING: StreamId = StreamId(3);

    fn is_ordered(first: StreamId, between: impl FnOnce(&mut Order), second: StreamId) -> bool {
        let mut order = Order::default();
        order.enter_stream(NON_BLOCKING, true);
        let earlier = order.advance(first);
        between(&mut order);
        order.position(second).clock.is_after(earlier)
    }

    #[test]
    fn only_the_legacy_stream_and_blocking_streams_wait_for_each_other() {
        let ([a, b], nothing) = (BLOCKING, |_: &mut Order| {});
        for (first, second, expected) in [
            (a, a, true),
            (a, b, false),
            (a, LEGACY, true),
            (LEGACY, a, true),
            (NON_BLOCKING, LEGACY, false),
            (LEGACY, NON_BLOCKING, false),
        ] {
            assert_eq!(is_ordered(first, nothing, second), expected, "{first:?} {second:?}");
        }
        assert!(is_ordered(a, |order| _ = order.advance(LEGACY), b));
        assert!(is_ordered(a, |order| order.remove_stream(a), LEGACY));
    }

    #[test]
    fn a_wait_counts_only_the_latest_recording_of_its_event() {
        let ([a, b], event) = (BLOCKING, EventId(7));
        let wait_after = |recorders: &'static [StreamId]| {
            move |order: &mut Order| {
                recorders.iter().for_each(|&stream| order.record(event, stream, Site::default()));
                order.await_event(NON_BLOCKING, event);
            }
        };
        assert!(is_ordered(b, wait_after(&BLOCKING), NON_BLOCKING));
        assert!(!is_ordered(a, wait_after(&BLOCKING), NON_BLOCKING));
        assert!(!is_ordered(a, wait_after(&[]), NON_BLOCKING));
    }
}
