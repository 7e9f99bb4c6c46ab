//! Finds data races: two accesses to the same bytes, one of them a write, that nothing orders.
//!
//! Each access is compared with the cell's latest write and, if it writes, with two earlier reads. Whether two
//! accesses are ordered never depends on the order in which the simulator happened to run them, so one run is
//! enough, and lanes that run in step are not thereby ordered.
//!
//! It must not report: two atomics; an atomic and a volatile access; writes of the same value; or the plain read
//! that starts a compare-and-swap loop.

mod cause;
mod children;
mod compare;
mod packed;
mod shadow;
mod timeline;

use super::{Observer, of_block};
use crate::code::{Op, Order, Scope, Update};
use crate::execute::{
    Action, ArrayAccess, Backing, BlockEvent, BlockState, Executor, Line, Running, Step, Stop, WarpEvent,
    fail, stop,
};
use crate::lanes::{LaneMask, lanes};
use cause::Race;
use children::Children;
use compare::{Comparison, Conflict};
use rustc_hash::FxHashMap;
use shadow::{Kind, Record, Shadow};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};
use timeline::{BlockOrder, Signal, Timeline};
use warpbook_model::SimulatorError;

/// Numbers lines in the few bits that a record has for them. Any beyond those go unnamed.
#[derive(Default)]
struct LineTable {
    lines: Vec<Line>,
    numbers: FxHashMap<Line, u32>,
}

impl LineTable {
    fn number(&mut self, line: Line) -> u32 {
        *self.numbers.entry(line).or_insert_with(|| {
            self.lines.extend((self.lines.len() < Record::LINES - 1).then_some(line));
            if self.lines.last() == Some(&line) { self.lines.len() as u32 } else { 0 }
        })
    }

    fn line(&self, record: Record) -> Line {
        record.line().checked_sub(1).and_then(|index| self.lines.get(index)).copied().unwrap_or_default()
    }
}

#[derive(Default)]
struct BlockRecords {
    order: BlockOrder,
    shared_memory: Option<Shadow>,
}

/// The accesses to one region of global memory.
#[derive(Clone, Default)]
struct RegionRecords {
    address: u64,
    shadow: Option<Arc<Shadow>>,
    /// Holds all the offsets that the shadow has records for.
    touched: Range<usize>,
    /// On one of several host threads, the accesses of the blocks that ran before those threads began.
    earlier: Option<Box<RegionRecords>>,
}

/// What the observers of several host threads have in common. Both maps are by a region's address.
struct Forked {
    earlier: FxHashMap<u64, RegionRecords>,
    /// One shadow serves all the threads: one meets another's record only where their blocks depend on each other.
    shadows: Mutex<FxHashMap<u64, Option<Arc<Shadow>>>>,
}

#[derive(Default)]
pub struct Races {
    timeline: Timeline,
    lines: LineTable,
    blocks: Vec<BlockRecords>,
    /// By the index of the executor's open region.
    regions: Vec<RegionRecords>,
    forked: Option<Arc<Forked>>,
    children: Children,
}

impl Observer for Races {
    const IS_CHECK: bool = true;

    fn start_grid(&mut self) {
        let Self { timeline, lines, regions, children, .. } = std::mem::take(self);
        self.children = children.after_grid(timeline, lines, regions);
    }

    fn fork(&self, threads: usize) -> Option<Vec<Self>> {
        let earlier = self.regions.iter().map(|records| (records.address, records.clone())).collect();
        let forked = Arc::new(Forked { earlier, shadows: Mutex::default() });
        let fork =
            |_| Self { forked: Some(forked.clone()), children: self.children.fork(), ..Self::default() };
        Some((0..threads).map(fork).collect())
    }

    #[inline(always)]
    fn warp_event(&mut self, at: &Running, event: WarpEvent) -> Step {
        let (slot, warp) = (at.block.slot, at.warp.index);
        match event {
            WarpEvent::Access(access) => return self.check(at, access),
            WarpEvent::Op(Op::Fence(scope)) => {
                self.timeline.fence(&mut self.blocks[slot].order, warp, *scope)
            }
            WarpEvent::Launching { number, lane } => {
                self.children.launched(at, number, lane, self.timeline.tick(), &self.blocks[slot].order)
            }
            WarpEvent::Arrived { id, threads: 1.., .. } => {
                self.timeline.arrive(&self.blocks[slot].order, warp, Signal::barrier(at.block.index, id))
            }
            _ => {}
        }
        Ok(())
    }

    #[inline(always)]
    fn block_event(&mut self, executor: &Executor, block: &BlockState, event: BlockEvent) -> Step {
        let (timeline, order) = (&mut self.timeline, &mut of_block(&mut self.blocks, block).order);
        match event {
            BlockEvent::Started(started) => {
                self.children.begin(executor.grid.request.child_number);
                timeline.start_block(order, block.index, started.warps.len())
            }
            BlockEvent::Scheduled => timeline.resume_block(order),
            BlockEvent::Waiting => timeline.has_waits = true,
            BlockEvent::BarrierPassed => timeline.pass_barrier(order),
            BlockEvent::LeftCountedBarrier { warp, id } => {
                timeline.acquire(order, warp, Signal::barrier(block.index, id))
            }
            BlockEvent::LanesSynced { warp, mask, live } => timeline.sync_lanes(order, warp, mask, live),
            BlockEvent::Stalled(_) => {}
        }
        Ok(())
    }
}

/// A shadow to use in place of `shadow`, if that cannot take an access of `size` bytes.
#[inline(always)]
fn fitted(
    shadow: Option<&Shadow>,
    bytes: usize,
    size: u32,
    make: fn(usize, u32) -> Option<Shadow>,
) -> Step<Option<Shadow>> {
    let new = match shadow {
        Some(shadow) if shadow.can_take(size) => return Ok(None),
        Some(shadow) => shadow.remade(size, make),
        None => make(bytes, size),
    };
    new.map_or_else(|| fail(SimulatorError::HostOutOfMemory), |new| Ok(Some(new)))
}

#[inline(always)]
fn kind_of(&ArrayAccess { access, action, update, .. }: &ArrayAccess, order: &BlockOrder, warp: u32) -> Kind {
    match (access.order, update) {
        (Order::Weak, _) => Kind::Plain,
        (Order::Volatile, _) if action == Action::Write && order.is_fenced(warp) => Kind::Flag,
        (Order::Volatile, _) => Kind::Volatile,
        (_, Some(_)) if access.scope == Scope::Block => Kind::BlockAtomic,
        (_, Some(Update::Add | Update::Increment | Update::Decrement | Update::Xor)) => Kind::Sum,
        (_, Some(_)) => Kind::Swap,
        (_, None) => Kind::Flag,
    }
}

/// The thread of each lane in `mask`, and the address through which it synchronises.
fn signals(at: &Running, event: &ArrayAccess, mask: LaneMask) -> impl Iterator<Item = (u32, Signal)> {
    lanes(mask).map(move |lane| {
        let offset = event.located.offset(lane);
        let signal = match event.located.backing {
            Backing::Global(index) => Signal::global(at.executor.regions[index].address + offset as u64),
            _ => Signal::shared(at.block.index, offset),
        };
        (at.rank(lane), signal)
    })
}

impl Races {
    #[cold]
    fn open_region(&mut self, index: usize, address: u64, bytes: usize, size: u32) {
        let mut records = RegionRecords { address, touched: bytes..0, ..RegionRecords::default() };
        if let Some(forked) = &self.forked {
            records.earlier = forked.earlier.get(&address).cloned().map(Box::new);
            let earlier = records.earlier.as_ref().and_then(|earlier| earlier.shadow.as_ref());
            let cell = earlier.map_or(size, |shadow| size.min(1 << shadow.shift));
            let mut shadows = forked.shadows.lock().unwrap_or_else(PoisonError::into_inner);
            records
                .shadow
                .clone_from(shadows.entry(address).or_insert_with(|| Shadow::new(bytes, cell).map(Arc::new)));
        }
        self.regions.resize_with(self.regions.len().max(index + 1), RegionRecords::default);
        self.regions[index] = records;
    }

    /// Makes a global region's shadow ready for an access, and returns whether the access is to be recorded there.
    #[inline(always)]
    fn prepare_region(&mut self, at: &Running, index: u32, event: &ArrayAccess) -> Step<bool> {
        let (region, size, located) = (&at.executor.regions[index], event.access.bytes, event.located);
        let (index, bytes) = (index as usize, region.bytes as usize);
        if self.regions.get(index).is_none_or(|records| records.address != region.address) {
            self.open_region(index, region.address, bytes, size);
        }
        let (records, span) = (&mut self.regions[index], located.span(size));
        records.touched = records.touched.start.min(span.start)..records.touched.end.max(span.end);
        // A race with a block that ran earlier is left for the run in order to report.
        if let Some(RegionRecords { shadow: Some(shadow), touched, .. }) = records.earlier.as_deref()
            && span.start < touched.end
            && span.end > touched.start
            && lanes(located.mask)
                .map(|lane| located.offset(lane))
                .any(|at| shadow.may_clash(at..at + size as usize, event.action))
        {
            return stop(Stop::Misspeculated);
        }
        // On several threads a global atomic is applied at the end, and only if nothing else touched its word.
        if self.forked.is_some() && event.action == Action::Atomic {
            return Ok(false);
        }
        if let Some(new) = fitted(records.shadow.as_deref(), bytes, size, Shadow::new)? {
            if self.forked.is_some() {
                return stop(Stop::Misspeculated);
            }
            records.shadow = Some(Arc::new(new));
        }
        Ok(true)
    }

    #[inline(always)]
    fn check(&mut self, at: &Running, event: &ArrayAccess) -> Step {
        self.children.compare_with_parent(at, event);
        match event.located.backing {
            Backing::Global(index) if at.executor.regions[index].is_read_only => Ok(()),
            Backing::Global(_) | Backing::Shared => self.check_shared_by_threads(at, event),
            Backing::Local | Backing::Parameters => Ok(()),
        }
    }

    fn check_shared_by_threads(&mut self, at: &Running, event: &ArrayAccess) -> Step {
        let (&ArrayAccess { access, located, action, changed, .. }, warp) = (event, at.warp.index);
        if let Backing::Global(index) = located.backing
            && !self.prepare_region(at, index, event)?
        {
            return Ok(());
        }
        let line = self.lines.number(at.line());
        let (timeline, BlockRecords { order, shared_memory }) =
            (&mut self.timeline, &mut self.blocks[at.block.slot]);
        let (shadow, settled) = match located.backing {
            Backing::Global(index) => (self.regions[index as usize].shadow.as_deref(), 1),
            _ => {
                if let Some(new) =
                    fitted(shared_memory.as_ref(), at.block.shared.len(), access.bytes, Shadow::whole)?
                {
                    *shared_memory = Some(new);
                }
                (shared_memory.as_ref(), Record::new(order.barrier, Kind::Plain, 0, 0).0)
            }
        };
        let Some(shadow) = shadow else { return Ok(()) };
        let kind = kind_of(event, order, warp);
        if kind == Kind::Plain && action == Action::Write {
            order.note_plain_store(warp);
        }
        let acquire = |timeline: &mut Timeline, order: &mut BlockOrder| {
            if timeline.has_logs() {
                signals(at, event, located.mask)
                    .for_each(|(_, signal)| timeline.acquire(order, warp, signal));
            }
        };
        // A lane that reads a flag is ordered after whoever set it, the access to the flag included.
        if kind != Kind::Plain && action != Action::Write {
            acquire(timeline, order);
        }
        let first = Record::new(timeline.now, kind, line, 32 * warp);
        let found = record(&Comparison { timeline, order, shadow, settled }, event, first);
        if kind.is_strong() && action != Action::Read {
            if access.order == Order::Release {
                timeline.fence(order, warp, access.scope);
            }
            timeline.has_atomics |= changed != 0;
            // An atomic releases nothing unless its block has passed a fence.
            if order.has_fence(Scope::Block) {
                signals(at, event, changed)
                    .for_each(|(thread, signal)| timeline.release(order, thread, signal));
            }
            // A lane's atomic also sees those of the lanes before it.
            if action == Action::Atomic && located.mask.count_ones() > 1 {
                acquire(timeline, order);
            }
        }
        let Some((racing, lane, Conflict { earlier, wrote })) = found else { return Ok(()) };
        if self.forked.is_some() {
            return stop(Stop::Misspeculated);
        }
        let is_shared = located.backing == Backing::Shared;
        let race = Race {
            lane,
            action,
            kind,
            count: racing.count_ones(),
            earlier_block: if is_shared { at.block.index } else { timeline.block_at(earlier.tick()) },
            earlier_thread: earlier.thread(),
            earlier_line: self.lines.line(earlier),
            earlier_kind: earlier.kind(),
            earlier_wrote: wrote,
            is_shared,
            lacks_fence: timeline.has_atomics && !order.has_fence(Scope::Device),
        };
        race.report(at, access);
        Ok(())
    }
}

/// Compares each lane's access with the earlier ones, and adds it to them. `first` is the record of lane 0.
/// Returns the lanes that race, with the first of them to be found and its conflict.
#[inline(always)]
fn record(
    comparison: &Comparison,
    event: &ArrayAccess,
    first: Record,
) -> Option<(LaneMask, usize, Conflict)> {
    let (&ArrayAccess { access, located, action, changed, .. }, shift) = (event, comparison.shadow.shift);
    let is_simple =
        located.backing == Backing::Shared && action == Action::Read && access.bytes == 1 << shift;
    if is_simple
        && comparison.order.has_only_barriers(first.thread() / 32)
        && comparison.read_settled(located, first)
    {
        return None;
    }
    let (mut found, mut racing) = (None, 0);
    for part in 0..access.bytes as usize >> shift {
        for lane in lanes(located.mask) {
            let (cell, now) = ((located.offset(lane) >> shift) + part, Record(first.0 + lane as u64));
            let conflict = match action {
                Action::Read => comparison.read(cell, now),
                _ => comparison.write(cell, now, changed >> lane & 1 == 1),
            };
            if let Some(conflict) = conflict {
                found.get_or_insert((lane, conflict));
                racing |= 1 << lane;
            }
        }
    }
    found.map(|(lane, conflict)| (racing, lane, conflict))
}
