//! Decides whether an earlier access happens before the running thread's next one.
//!
//! One counter ticks at every synchronisation, and each access is stamped with it. Barriers and `__syncwarp` are
//! then just remembered ticks. An atomic that follows a fence is a *release*, which is logged on its address; a
//! later atomic or volatile read of that address *acquires* the log up to that moment. A question about another
//! block is a search through those logs, so no vector clock is ever copied.
//!
//! Where it is not exact it errs towards "ordered", and so may miss a race but does not invent one: what one lane
//! acquires its whole warp knows, a fence by one thread counts for its block, no fence is needed after an acquire,
//! and a search that runs too long gives up.

use super::shadow::{Kind, Record};
use crate::code::Scope;
use crate::lanes::{LaneMask, WARP, lanes};
use rustc_hash::FxHashMap;
use std::sync::Arc;

const MAX_KNOWN: usize = 64;
const MAX_SEARCH: usize = 4096;

/// An address, or a named barrier, through which threads synchronise.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Signal {
    block: Option<u64>,
    place: u64,
}

impl Signal {
    pub fn global(address: u64) -> Self {
        Self { block: None, place: address }
    }

    pub fn shared(block: u64, offset: usize) -> Self {
        Self { block: Some(block), place: offset as u64 }
    }

    pub fn barrier(block: u64, id: usize) -> Self {
        Self { block: Some(block), place: !(id as u64) }
    }
}

/// The logs that have been acquired, each up to a tick.
#[derive(Clone, Default)]
struct Knowledge {
    logs: Vec<(usize, u64)>,
    /// Logs acquired before this tick have been forgotten, so everything older counts as known.
    horizon: u64,
}

impl Knowledge {
    fn learn(&mut self, log: usize, tick: u64) {
        match self.logs.iter_mut().find(|(known, _)| *known == log) {
            Some((_, until)) => *until = tick.max(*until),
            None => self.logs.push((log, tick)),
        }
        if self.logs.len() > MAX_KNOWN {
            self.horizon = self.horizon.max(self.logs.remove(0).1);
        }
    }
}

#[derive(Clone, Default)]
struct WarpOrder {
    /// The latest `__syncwarp` of all its lanes.
    synced: u64,
    /// The latest of any.
    partly_synced: u64,
    /// After syncs of only some: lane `a` knows what lane `b` did before `pairs[a][b]`.
    pairs: Option<Box<[[u64; WARP]; WARP]>>,
    known: Option<Arc<Knowledge>>,
    /// Whether it has stored no plain data since its latest fence.
    is_fenced: bool,
}

#[derive(Clone, Default)]
pub struct BlockOrder {
    index: u64,
    start: u64,
    /// Every tick since this one is the block's own.
    turn: u64,
    pub barrier: u64,
    /// The latest fence of at least each scope.
    fences: [u64; 2],
    warps: Vec<WarpOrder>,
}

impl BlockOrder {
    pub fn is_fenced(&self, warp: u32) -> bool {
        self.warps[warp as usize].is_fenced
    }

    /// Whether the latest barrier is all that orders the warp's lanes with other threads.
    pub fn has_only_barriers(&self, warp: u32) -> bool {
        let warp = &self.warps[warp as usize];
        warp.known.is_none() && warp.partly_synced < self.barrier
    }

    pub fn has_fence(&self, scope: Scope) -> bool {
        self.fences[scope as usize] > 0
    }

    pub fn note_plain_store(&mut self, warp: u32) {
        self.warps[warp as usize].is_fenced = false;
    }
}

struct Release {
    tick: u64,
    thread: u32,
    fences: [u64; 2],
    barrier: u64,
    /// What the thread knew of its own warp.
    synced: u64,
}

impl Release {
    fn covers(&self, earlier: Record, scope: Scope) -> bool {
        let (tick, is_own) = (earlier.tick(), earlier.thread() == self.thread);
        let is_known =
            is_own || tick < self.barrier || earlier.thread() / 32 == self.thread / 32 && tick < self.synced;
        is_known && tick < self.fences[scope as usize] || is_own && earlier.kind().is_strong()
    }
}

#[derive(Default)]
struct Log {
    by_block: FxHashMap<u64, Vec<Release>>,
    /// For each other log, the releases here by threads that had acquired it, and up to when.
    upstream: FxHashMap<usize, Vec<(u64, u64)>>,
    horizon: u64,
}

#[derive(Default)]
pub struct Timeline {
    pub now: u64,
    /// Whether any thread has used an atomic to write.
    pub has_atomics: bool,
    /// Whether any block has waited for another.
    pub has_waits: bool,
    /// The first tick of each turn, and its block.
    turns: Vec<(u64, u64)>,
    signals: FxHashMap<Signal, usize>,
    logs: Vec<Log>,
}

impl Timeline {
    pub fn tick(&mut self) -> u64 {
        self.now += 1;
        self.now
    }

    pub fn start_block(&mut self, order: &mut BlockOrder, index: u64, warps: usize) {
        let start = self.tick();
        self.turns.push((start, index));
        let mut list = std::mem::take(&mut order.warps);
        list.clear();
        list.resize(warps, WarpOrder::default());
        *order = BlockOrder { index, start, turn: start, barrier: start, fences: [0; 2], warps: list };
    }

    pub fn resume_block(&mut self, order: &mut BlockOrder) {
        if self.turns.last().is_none_or(|&(_, block)| block != order.index) {
            order.turn = self.tick();
            self.turns.push((order.turn, order.index));
        }
    }

    pub fn block_at(&self, tick: u64) -> u64 {
        let after = self.turns.partition_point(|&(start, _)| start <= tick);
        self.turns.get(after.saturating_sub(1)).map_or(0, |&(_, block)| block)
    }

    pub fn pass_barrier(&mut self, order: &mut BlockOrder) {
        order.barrier = self.tick();
        if self.logs.is_empty() {
            return;
        }
        let mut pooled = Knowledge::default();
        for known in order.warps.iter().filter_map(|warp| warp.known.as_ref()) {
            pooled.horizon = pooled.horizon.max(known.horizon);
            known.logs.iter().for_each(|&(log, tick)| pooled.learn(log, tick));
        }
        let pooled = (!pooled.logs.is_empty()).then(|| Arc::new(pooled));
        order.warps.iter_mut().for_each(|warp| warp.known.clone_from(&pooled));
    }

    pub fn sync_lanes(&mut self, order: &mut BlockOrder, warp: u32, mask: LaneMask, live: LaneMask) {
        let (now, warp) = (self.tick(), &mut order.warps[warp as usize]);
        warp.partly_synced = now;
        if mask == live {
            return warp.synced = now;
        }
        let pairs = warp.pairs.get_or_insert_default();
        let latest = |other: usize| lanes(mask).map(|lane| pairs[lane][other]).max().unwrap_or(0);
        let joined = std::array::from_fn(|other| if mask >> other & 1 == 1 { now } else { latest(other) });
        lanes(mask).for_each(|lane| pairs[lane] = joined);
    }

    pub fn fence(&mut self, order: &mut BlockOrder, warp: u32, scope: Scope) {
        order.fences[..=scope as usize].fill(self.tick());
        order.warps[warp as usize].is_fenced = true;
    }

    pub fn has_logs(&self) -> bool {
        !self.logs.is_empty()
    }

    pub fn acquire(&mut self, order: &mut BlockOrder, warp: u32, signal: Signal) {
        if let Some(&log) = self.signals.get(&signal) {
            Arc::make_mut(order.warps[warp as usize].known.get_or_insert_default()).learn(log, self.now);
        }
    }

    pub fn release(&mut self, order: &BlockOrder, thread: u32, signal: Signal) {
        let synced = order.warps[thread as usize / WARP].partly_synced;
        self.log(
            order,
            signal,
            Release { tick: 0, thread, fences: order.fences, barrier: order.barrier, synced },
        );
    }

    /// A warp's arrival at a named barrier.
    pub fn arrive(&mut self, order: &BlockOrder, warp: u32, signal: Signal) {
        let now = self.tick();
        self.log(
            order,
            signal,
            Release { tick: 0, thread: 32 * warp, fences: [now, 0], barrier: order.barrier, synced: now },
        );
    }

    fn log(&mut self, order: &BlockOrder, signal: Signal, release: Release) {
        let (tick, index) = (self.tick(), *self.signals.entry(signal).or_insert(self.logs.len()));
        if index == self.logs.len() {
            self.logs.push(Log::default());
        }
        let log = &mut self.logs[index];
        if let Some(known) = &order.warps[release.thread as usize / WARP].known {
            log.horizon = log.horizon.max(known.horizon);
            for &(other, until) in known.logs.iter().filter(|(other, _)| *other != index) {
                let history = log.upstream.entry(other).or_default();
                if history.last().is_none_or(|&(_, before)| before < until) {
                    history.push((tick, until));
                }
            }
        }
        log.by_block.entry(order.index).or_default().push(Release { tick, ..release });
    }

    #[inline(always)]
    pub fn is_own_block(&self, order: &BlockOrder, tick: u64) -> bool {
        tick >= order.turn || tick >= order.start && self.block_at(tick) == order.index
    }

    /// Whether `earlier` is a plain access by another block, and nothing can come after it.
    #[inline(always)]
    pub fn races_with_all_to_come(&self, order: &BlockOrder, earlier: Record) -> bool {
        // A tick from the future is another host thread's.
        !(order.start..=self.now).contains(&earlier.tick())
            && !self.has_waits
            && !self.has_logs()
            && earlier.kind() == Kind::Plain
    }

    /// Whether `earlier` happens before what `thread` of the running block does now.
    #[inline]
    pub fn is_ordered(&self, order: &BlockOrder, thread: u32, earlier: Record) -> bool {
        let (tick, other, warp) = (earlier.tick(), earlier.thread(), &order.warps[thread as usize / WARP]);
        let is_own_block = self.is_own_block(order, tick);
        if is_own_block {
            let paired = || {
                warp.pairs.as_ref().map_or(0, |pairs| pairs[thread as usize % WARP][other as usize % WARP])
            };
            if other == thread
                || tick < order.barrier
                || other / 32 == thread / 32 && tick < warp.synced.max(paired())
            {
                return true;
            }
        }
        warp.known.as_ref().is_some_and(|known| {
            self.search(known, earlier, if is_own_block { Scope::Block } else { Scope::Device })
        })
    }

    #[inline(never)]
    fn search(&self, known: &Knowledge, earlier: Record, scope: Scope) -> bool {
        let (tick, block) = (earlier.tick(), self.block_at(earlier.tick()));
        let (mut pending, mut searched, mut steps) = (known.logs.clone(), FxHashMap::default(), 0);
        while let Some((index, until)) = pending.pop() {
            if until <= tick || searched.get(&index).is_some_and(|&before| before >= until) {
                continue;
            }
            let log = &self.logs[index];
            let releases = log
                .by_block
                .get(&block)
                .map_or(&[][..], |list| &list[list.partition_point(|r| r.tick <= tick)..]);
            for release in releases.iter().take_while(|release| release.tick <= until) {
                steps += 1;
                if release.covers(earlier, scope) || steps > MAX_SEARCH {
                    return true;
                }
            }
            steps += 1 + log.upstream.len();
            if tick < log.horizon || steps > MAX_SEARCH {
                return true;
            }
            searched.insert(index, until);
            for (&other, history) in &log.upstream {
                let relayed = history[..history.partition_point(|&(at, _)| at <= until)].last();
                pending.extend(relayed.map(|&(_, until)| (other, until)));
            }
        }
        tick < known.horizon
    }
}
