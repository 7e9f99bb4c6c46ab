//! The memory that unfinished commands use, and the stream races between them and with the host.

use super::Moment;
use super::timed::{PossibleRace, TimedLaunch};
use crate::device::DeviceView;
use crate::{Context, LoadedKernel, TrackedAllocation};
use std::rc::Rc;
use warpbook_model::command::{Launch, StreamId};
use warpbook_model::device::Check;
use warpbook_model::footprint::{Footprint, Ranges};
use warpbook_model::host_bug::{HostLabel, MissingWait, User};
use warpbook_model::profile::Action;
use warpbook_model::routine::{Operand, Routine};
use warpbook_model::{DeviceAddress, Finding, HostBug, Location, Site};

/// The oldest are forgotten, so that a command's cost is bounded in a program that never waits.
const MOST_USES: usize = 256;

/// What a command other than a launch reads and writes. Either side may be the host's own memory.
pub struct Movement {
    pub user: User,
    pub from: Ranges,
    pub to: Ranges,
    /// Equal for two movements that would put the same value at any one address.
    pub contents: u64,
}

impl Movement {
    pub fn copy(to: Ranges, from: Ranges) -> Self {
        let start = |ranges: &Ranges| ranges.iter().next().map_or(0, |range| range.start);
        Self { user: User::Copy, contents: start(&to).wrapping_sub(start(&from)), from, to }
    }

    pub fn fill(to: Ranges, pattern: &[u8]) -> Self {
        let contents = pattern.iter().fold(0, |all: u64, &byte| all.rotate_left(9) ^ u64::from(byte));
        Self { user: User::Fill, from: Ranges::default(), to, contents }
    }

    /// An allocation or a free in a stream, which no other use may overlap in time.
    pub fn whole(user: User, range: (DeviceAddress, u64)) -> Self {
        Self { user, from: Ranges::default(), to: Ranges::of(range), contents: 0 }
    }
}

/// A launch whose footprint is not known yet.
pub struct RunningLaunch {
    pub kernel: Rc<LoadedKernel>,
    pub launch: Launch,
    pub site: Site,
    moment: Moment,
}

#[derive(Clone)]
pub(super) struct Use {
    user: User,
    pub site: Site,
    moment: Moment,
    is_non_blocking: bool,
    pub footprint: Footprint,
    /// Set for a launch whose footprint is left to be found later.
    pub timed: Option<Rc<TimedLaunch>>,
    /// As in a [`Movement`].
    contents: u64,
    /// A kernel's parameters that point into memory.
    names: Vec<(DeviceAddress, String)>,
}

#[derive(Default)]
pub struct Uses {
    /// Oldest first.
    pending: Vec<Use>,
    pub(super) possible_races: Vec<PossibleRace>,
    /// Set once something unseen can order work at any time.
    pub is_unknown: bool,
    /// Grows whenever `pending` changes.
    version: u64,
}

impl Uses {
    pub(super) fn forget(&mut self, is_finished: impl Fn(Moment) -> bool) {
        self.version += self.pending.extract_if(.., |it| is_finished(it.moment)).count() as u64;
    }

    /// The addresses may be given out again.
    pub fn forget_memory(&mut self, freed: &TrackedAllocation) {
        self.version += 1;
        for pending in &mut self.pending {
            pending.footprint.remove(freed.address.0..freed.end().0);
            pending.timed.take_if(|timed| timed.uses(freed));
        }
    }

    fn add(&mut self, new: Use) {
        let is_repeated = |old: &Use| {
            (old.site, old.moment.sequence) == (new.site, new.moment.sequence)
                && old.footprint.by_action() == new.footprint.by_action()
        };
        let oldest = (self.pending.len() == MOST_USES).then_some(0);
        if let Some(index) = self.pending.iter().position(is_repeated).or(oldest) {
            self.pending.remove(index);
        }
        self.pending.push(new);
        self.version += 1;
    }
}

/// The first address at which the order of two uses matters, with what each does there.
fn conflict(earlier: &Use, later: &Use) -> Option<(DeviceAddress, [Action; 2])> {
    let is_signalled = |a: &Footprint, b: &Footprint| {
        [&b.signals, &b.writes, &b.atomics].iter().any(|ranges| a.signals.first_shared(ranges).is_some())
    };
    let (first, second) = (&earlier.footprint, &later.footprint);
    // One of them may be waiting for the other by itself.
    if is_signalled(first, second) || is_signalled(second, first) {
        return None;
    }
    let writes_the_same = |address: DeviceAddress| match later.user {
        User::Kernel(_) => matches!(earlier.user, User::Kernel(_)) && !second.changed.contains(address.0),
        User::Copy | User::Fill => (&earlier.user, earlier.contents) == (&later.user, later.contents),
        _ => false,
    };
    let mut pairs = first.by_action().into_iter().flat_map(|a| second.by_action().map(|b| (a, b)));
    pairs.find_map(|((a, these), (b, those))| match (a, b) {
        (Action::Read, Action::Read) | (Action::Atomic, Action::Atomic) => None,
        (Action::Write, Action::Write) => {
            Some((these.first_shared(those).filter(|&at| !writes_the_same(at))?, [a, b]))
        }
        _ => Some((these.first_shared(those)?, [a, b])),
    })
}

impl<D: DeviceView + ?Sized> Context<D> {
    fn finds_races(&self) -> bool {
        self.check() != Check::Off && !self.order.uses.is_unknown && self.trial.is_none()
    }

    /// Whether anything could run beside a launch that is made now, and use its memory.
    pub(crate) fn may_race(&self) -> bool {
        let is_in_graph = || self.order.streams.values().any(|position| position.branch != 0);
        self.finds_races()
            && (self.streams.count() > 1 || self.allocations.host_can_reach_any() || is_in_graph())
    }

    /// Puts a launch at the end of its stream. Its footprint can be entered until the next command.
    pub(crate) fn order_launch(&mut self, stream: StreamId, site: Site, launch: &Launch) {
        self.order.latest_launch = Some((self.order.advance(stream), launch.kernel, site));
    }

    /// The launch that has just been put in its stream.
    pub(crate) fn running_launch(&self, launch: &Launch) -> Option<RunningLaunch> {
        let (moment, kernel, site) = self.order.latest_launch?;
        Some(RunningLaunch { kernel: self.loaded_kernel(kernel)?, launch: launch.clone(), site, moment })
    }

    pub(crate) fn enter_footprint(&mut self, running: &RunningLaunch, mut footprint: Footprint) {
        // System-wide atomics and fences are how a kernel works alongside the host on purpose.
        if running.kernel.module.outline.has_system_scope {
            footprint.count_atomics_as_signals();
        }
        self.enter_use(Use::of_launch(running, footprint));
    }

    /// Enters a launch that a GPU runs between two events.
    pub(crate) fn enter_timed_launch(&mut self, running: RunningLaunch) {
        let unknown = Use::of_launch(&running, Footprint::default());
        self.enter_use(Use { timed: Some(self.timed_launch(running.kernel, running.launch)), ..unknown });
    }

    /// Puts a library's routine at the end of its stream.
    pub(crate) fn order_routine(&mut self, stream: StreamId, site: Site, routine: &Routine) {
        let moment = self.order.advance(stream);
        if !self.may_race() {
            return;
        }
        let ranges = |is_wanted: fn(&Operand) -> bool| -> Ranges {
            routine
                .used()
                .filter(|it| is_wanted(it))
                .flat_map(|it| Vec::from_iter(it.ranges().iter()))
                .collect()
        };
        let (reads, writes) = (ranges(|it| it.is_read), ranges(|it| it.is_written));
        let footprint = Footprint { reads, changed: writes.clone(), writes, ..Footprint::default() };
        let names = routine.used().map(|operand| (operand.starts[0], operand.name.clone())).collect();
        self.enter_use(Use {
            names,
            ..Use::new(User::Kernel(routine.name.clone()), site, moment, footprint)
        });
    }

    /// Puts a copy, a fill, an allocation or a free at the end of its stream, and tells of the mistakes in it.
    pub fn track_movement(&mut self, stream: StreamId, site: Site, movement: Movement) {
        let moment = self.order.advance(stream);
        if self.check() == Check::Off || self.trial.is_some() {
            return;
        }
        self.review_movement(site, &movement);
        if matches!(movement.user, User::Copy | User::Fill) {
            let (to, from) = (&movement.to, &movement.from);
            self.report_work(|| warpbook_model::device::Effect::Moved { to: to.clone(), from: from.clone() });
        }
        // CUDA has finished with the host's own memory when the call returns.
        let allocated = |ranges: Ranges| {
            let start = ranges.iter().next().map(|range| DeviceAddress(range.start));
            start.and_then(|start| self.allocations.holding(start)).map(|_| ranges).unwrap_or_default()
        };
        let Movement { user, from, to, contents } = movement;
        let footprint = Footprint { reads: allocated(from), writes: allocated(to), ..Footprint::default() };
        self.enter_use(Use { contents, ..Use::new(user, site, moment, footprint) });
        self.report_findings();
    }

    fn enter_use(&mut self, mut later: Use) {
        let (true, Some(position)) =
            (self.finds_races(), self.order.streams.get(&later.moment.sequence.stream))
        else {
            return;
        };
        later.is_non_blocking = position.is_non_blocking;
        let mut possible_races = std::mem::take(&mut self.order.uses.possible_races);
        let mut unordered =
            self.order.uses.pending.iter().rev().filter(|it| !position.clock.is_after(it.moment));
        let race = unordered.find_map(|earlier| {
            let streams = [earlier, &later].map(|it| it.moment.sequence.stream);
            let missing = if streams[0] == streams[1] {
                MissingWait::Dependency
            } else if position.missed.is_after(earlier.moment) {
                MissingWait::EventRecordedAgain
            } else if streams.contains(&StreamId::DEFAULT)
                && (earlier.is_non_blocking || later.is_non_blocking)
            {
                MissingWait::NonBlockingStream
            } else {
                MissingWait::BetweenStreams
            };
            PossibleRace::keep(&mut possible_races, [earlier, &later], missing);
            self.race(earlier, &later, missing)
        });
        self.order.uses.possible_races = possible_races;
        self.reporter.hold(race);
        self.order.uses.add(later);
    }

    pub(super) fn race(&self, earlier: &Use, later: &Use, missing: MissingWait) -> Option<Finding> {
        let (address, actions) = conflict(earlier, later)?;
        // That of a timed launch may have been freed since.
        let allocation = self.allocations.near(address, 0)?;
        let parameter =
            [earlier, later].into_iter().flat_map(|it| &it.names).find(|it| allocation.holds(it.0.0));
        let name =
            allocation.name.clone().or(parameter.map(|it| it.1.clone())).filter(|name| !name.is_empty());
        let uses = [(earlier.user.clone(), actions[0]), (later.user.clone(), actions[1])];
        let kernel = [later, earlier].into_iter().find_map(|it| match &it.user {
            User::Kernel(kernel) => Some(kernel.as_str()),
            _ => None,
        });
        let bug = HostBug::StreamRace { uses, name, missing };
        let mut finding = Finding::on_host(bug, kernel.unwrap_or_default(), later.site);
        finding.locations.push(Location::host(earlier.site, HostLabel::EarlierUse));
        Some(finding)
    }

    /// The host reads or writes pinned or managed memory. Returns whether that is a race, which is then told.
    pub fn check_host_access(&mut self, site: Site, range: (DeviceAddress, u64), is_write: bool) -> bool {
        let mut footprint = Footprint::default();
        *(if is_write { &mut footprint.writes } else { &mut footprint.reads }) = Ranges::of(range);
        // A kernel that waits for a flag may wait for the host.
        let waits_for_host = |it: &Use| !self.host_reaches(&it.footprint.signals).is_empty();
        let pending = &self.order.uses.pending;
        let Some(latest) = pending.last() else { return false };
        let host = Use::new(User::Host, site, latest.moment, footprint);
        let race = (pending.iter().rev()).find_map(|earlier| self.race(earlier, &host, MissingWait::OnHost));
        race.filter(|_| !pending.iter().any(waits_for_host)).map(|finding| self.tell(finding)).is_some()
    }

    /// The parts that are in pinned or managed memory.
    fn host_reaches(&self, ranges: &Ranges) -> Ranges {
        let is_reached = |range: &std::ops::Range<u64>| {
            self.allocations.holding(DeviceAddress(range.start)).is_some_and(|it| !it.is_device_only())
        };
        ranges.iter().filter(is_reached).collect()
    }

    /// Changes whenever [`Self::used_host_memory`] may have.
    pub fn uses_version(&self) -> u64 {
        self.order.uses.version
    }

    /// The pinned and managed memory that unfinished commands read, and that they write.
    pub fn used_host_memory(&self) -> [Ranges; 2] {
        let mut used = [Ranges::default(), Ranges::default()];
        if self.allocations.host_can_reach_any() {
            for (action, ranges) in self.order.uses.pending.iter().flat_map(|it| it.footprint.by_action()) {
                used[usize::from(action != Action::Read)].extend(self.host_reaches(ranges).iter());
            }
        }
        used
    }
}

impl Use {
    fn new(user: User, site: Site, moment: Moment, footprint: Footprint) -> Self {
        let (is_non_blocking, timed, contents, names) = Default::default();
        Self { user, site, moment, is_non_blocking, footprint, timed, contents, names }
    }

    fn of_launch(
        RunningLaunch { kernel, launch, site, moment }: &RunningLaunch,
        footprint: Footprint,
    ) -> Self {
        let names = kernel.source.pointers(launch).map(|(address, it)| (address, it.name.clone())).collect();
        Self { names, ..Self::new(User::Kernel(kernel.source.name.clone()), *site, *moment, footprint) }
    }
}
