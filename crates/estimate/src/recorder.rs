//! Keeps what each warp of the sampled blocks runs, and makes the estimate from that.

use crate::code::{AccessKind, Role};
use crate::grid::Layout;
use crate::replay::Replay;
use crate::request::{self, Line, Request, Space};
use crate::traffic::{self, Array};
use crate::{Card, Code, cache, diagnosis};
use rustc_hash::FxHashMap;
use std::ops::Range;
use warpbook_model::Shape;
use warpbook_model::estimate::{Estimate, Gap};
use warpbook_model::profile::Action;
use warpbook_model::validation::Resources;
use warpbook_simulator::sampling::{Access, Sampler, Target, Wanted, WarpId};

/// The work of a full sample, in warp instructions. It is a count, so that every machine takes the same sample.
pub const SAMPLE: u64 = 6_000_000;
/// Blocks that are all alike need only this share of it.
const SHARE_IF_ALIKE: u64 = 6;
/// A block that has begun may take this many samples, of at least a quarter of the full size.
const OVERRUN: u64 = 2;
/// What things other than an instruction count as.
const REQUEST_WORK: u64 = 8;
const BLOCK_WORK: u64 = 50;
const PRODUCT_WORK: u64 = 200;

/// What the estimate needs to know of a kernel.
#[derive(Clone, Copy)]
pub struct Kernel<'a> {
    pub code: &'a Code,
    pub entry: &'a str,
    pub static_shared_bytes: u64,
    /// From ptxas, if it could be asked.
    pub resources: Option<Resources>,
}

/// How far a counted loop has come: the distances to its end at its first comparison and at its latest.
struct Countdown {
    comparison: u32,
    first: i64,
    latest: i64,
}

#[derive(Default)]
pub struct Warp {
    /// The instructions that it ran, in runs of consecutive ones.
    pub runs: Vec<Range<u32>>,
    length: u32,
    /// Its `length` at each barrier.
    phase_ends: Vec<u32>,
    pub requests: Vec<Request>,
    pub lines: Vec<Line>,
    countdown: Option<Countdown>,
}

impl Warp {
    pub fn phase_end(&self, phase: usize) -> u32 {
        self.phase_ends.get(phase).copied().unwrap_or(self.length)
    }

    fn latest(&self) -> Option<u32> {
        Some(self.runs.last()?.end - 1)
    }

    /// The share of its work that it has done, if that can be told.
    fn progress(&self, code: &Code) -> Option<f64> {
        let Some(latest) = self.latest().map(|number| number as usize) else { return Some(0.0) };
        if code.steps[latest].role == Role::Exit {
            return Some(1.0);
        }
        let &Countdown { comparison, first, latest: left } = self.countdown.as_ref()?;
        let is_inside = code.steps[comparison as usize].counted_loop.as_ref()?.contains(&latest);
        let done = 1.0 - left as f64 / first as f64;
        (is_inside && done > 0.0).then_some(done.min(1.0))
    }
}

pub struct Block {
    pub warps: Vec<Warp>,
    pub barriers: usize,
    /// If it was stopped early: how much more work it has in all, and how much longer its furthest warp runs.
    pub work_factor: f64,
    pub length_factor: f64,
}

impl Block {
    fn instructions(&self) -> u64 {
        self.warps.iter().map(|warp| u64::from(warp.length)).sum()
    }

    fn extrapolate(&mut self, code: &Code) -> Gap {
        let known: Vec<f64> = self.warps.iter().filter_map(|warp| warp.progress(code)).collect();
        let furthest = known.iter().copied().fold(0.0, f64::max);
        if furthest == 0.0 {
            return Gap::Unfinished;
        }
        (self.work_factor, self.length_factor) =
            (known.len() as f64 / known.iter().sum::<f64>(), 1.0 / furthest);
        Gap::Extrapolated
    }
}

/// The accesses of a fragment, which the simulator makes element by element.
struct Fragment {
    warp: WarpId,
    target: Target,
    action: Action,
    width: u32,
    lanes: Vec<(u8, u64)>,
}

/// Give it to [`warpbook_simulator::Inspection::launch`], and then call [`Self::estimate`].
pub struct Recorder<'a> {
    kernel: Kernel<'a>,
    card: &'a Card,
    layout: Layout,
    sample: u64,
    work: u64,
    has_enough: bool,
    blocks: Vec<Block>,
    /// For each of the simulator's slots, the block that is being recorded in it.
    running: Vec<Option<usize>>,
    /// The fewest and the most instructions of a block that has ended.
    lengths: (u64, u64),
    arrays: Vec<Array>,
    /// By the address of the allocation. Local memory is at 0.
    array_numbers: FxHashMap<u64, u32>,
    fragment: Option<Fragment>,
    active_lanes: u64,
}

impl<'a> Recorder<'a> {
    /// `sample` is [`SAMPLE`], or less for a quicker and rougher estimate.
    pub fn new(kernel: Kernel<'a>, shape: Shape, card: &'a Card, sample: u64) -> Self {
        let (blocks, running, arrays, array_numbers, fragment, active_lanes, work, has_enough) =
            Default::default();
        let (layout, lengths) = (Layout::new(kernel, shape, card), (u64::MAX, 0));
        Self {
            kernel,
            card,
            layout,
            sample,
            work,
            has_enough,
            blocks,
            running,
            lengths,
            arrays,
            array_numbers,
            fragment,
            active_lanes,
        }
    }

    /// How much of the sample has been used.
    pub fn work(&self) -> u64 {
        self.work
    }

    fn is_full(&self) -> bool {
        self.work > OVERRUN * self.sample.max(SAMPLE / 4)
    }

    fn end_block(&mut self, index: usize) {
        let block = &mut self.blocks[index];
        self.lengths = (self.lengths.0.min(block.instructions()), self.lengths.1.max(block.instructions()));
        cache::filter(block, &mut self.arrays, self.layout.shares);
    }

    fn array(&mut self, start: u64, bytes: Option<u64>) -> u32 {
        *self.array_numbers.entry(start).or_insert_with(|| {
            self.arrays.push(Array::new(bytes));
            self.arrays.len() as u32 - 1
        })
    }

    fn end_fragment(&mut self) {
        if let Some(Fragment { warp, target, action, width, lanes }) = self.fragment.take() {
            self.add_request(warp, &Access { target, action, width, lanes: &lanes });
        }
    }

    /// The block, and the kind of access that the warp is making.
    fn current(&self, id: WarpId) -> Option<(usize, AccessKind)> {
        let block = (*self.running.get(id.slot)?)?;
        let step = &self.kernel.code.steps[self.blocks[block].warps[id.warp].latest()? as usize];
        if let Role::Access(kind) = step.role { Some((block, kind)) } else { None }
    }

    fn add_request(&mut self, id: WarpId, access: &Access) {
        let Some((block, kind)) = self.current(id) else { return };
        let (space, array) = match access.target {
            Target::Global { start, bytes } => (Space::Global, self.array(start, Some(bytes))),
            Target::Local => (Space::Local, self.array(0, None)),
            Target::Shared => (Space::Shared, 0),
            Target::Constant { .. } => (Space::Constant, 0),
        };
        let warp = &mut self.blocks[block].warps[id.warp];
        let mut request = Request { array, ..Request::new(warp.length, space, access.action, kind) };
        match access.target {
            Target::Shared => request.cost_in_shared(access, self.layout.warps as usize, self.card),
            Target::Constant { bytes, .. } => request.cost_in_constant(access, bytes, self.card),
            Target::Global { .. } | Target::Local => {
                let first = warp.lines.len();
                request::add_lines(access, &mut warp.lines);
                request.lines = first as u32..warp.lines.len() as u32;
                request.cost_in_l1(access, &warp.lines[first..], self.card);
            }
        }
        if (space, access.action) == (Space::Global, Action::Atomic) {
            // The compiler has one lane add for all of them, if it can see that they have the same address.
            let is_uniform = access.lanes.iter().all(|lane| lane.1 == access.lanes[0].1);
            let is_combined = is_uniform && !kind.is_float && !kind.is_indirect;
            let lanes = if is_combined { &access.lanes[..1] } else { access.lanes };
            self.arrays[array as usize].count_atomic(lanes, kind.is_float, block, self.card);
            request.repeat_for_crowds(lanes);
            self.work += 2 * lanes.len() as u64;
        }
        self.work += REQUEST_WORK + request.lines.len() as u64;
        warp.requests.push(request);
    }

    pub fn estimate(mut self) -> Estimate {
        self.end_fragment();
        let mut gaps = Vec::from_iter(self.kernel.resources.is_none().then_some(Gap::Registers));
        for index in std::mem::take(&mut self.running).into_iter().flatten() {
            self.end_block(index);
            if self.is_full() {
                gaps.push(self.blocks[index].extrapolate(self.kernel.code));
            }
        }
        let recorded: f64 = self.blocks.iter().map(|block| 1.0 / block.work_factor).sum();
        let scale = self.layout.blocks / recorded;
        let fates = traffic::fates(&self.arrays, scale, &self.layout, self.card);
        let mut replay = Replay::new(self.kernel, &self.layout, &fates, self.card);
        let times: Vec<_> = self.blocks.iter().map(|block| replay.block(block)).collect();
        let queues = self.arrays.iter().map(|array| array.longest_queue(self.blocks.len(), scale));
        let schedule = self.layout.schedule(&times, queues.fold(0.0, f64::max), self.card);

        let instructions: u64 = self.blocks.iter().map(Block::instructions).sum();
        let active_lanes = self.active_lanes as f64 / instructions.max(1) as f64;
        diagnosis::explain(
            self.kernel,
            &self.layout,
            &schedule,
            &replay.into_costs(),
            active_lanes,
            gaps,
            self.card,
        )
    }
}

impl Sampler for Recorder<'_> {
    fn wants_blocks(&self) -> bool {
        let are_alike = self.blocks.len() > 4 && self.lengths.1 / 5 * 4 <= self.lengths.0;
        !self.has_enough && self.work < if are_alike { self.sample / SHARE_IF_ALIKE } else { self.sample }
    }

    fn block_started(&mut self, slot: usize) {
        if self.is_full() {
            return;
        }
        self.end_fragment();
        // Once it has turned a block down it takes no other, since those run only if the launch's budget allows.
        let is_wanted = self.wants_blocks();
        self.has_enough = !is_wanted;
        self.running.resize(self.running.len().max(slot + 1), None);
        if let Some(ended) =
            std::mem::replace(&mut self.running[slot], is_wanted.then_some(self.blocks.len()))
        {
            self.end_block(ended);
        }
        if is_wanted {
            let warps = (0..self.layout.warps).map(|_| Warp::default()).collect();
            self.blocks.push(Block { warps, barriers: 0, work_factor: 1.0, length_factor: 1.0 });
            self.work += BLOCK_WORK;
        }
    }

    fn instruction(&mut self, id: WarpId, number: u32, active_lanes: u32) -> Wanted {
        let Some(&Some(block)) = self.running.get(id.slot).filter(|_| !self.is_full()) else {
            return Wanted::Nothing;
        };
        if self.blocks[block].warps[id.warp].latest() == Some(number) {
            return Wanted::Accesses;
        }
        if self.fragment.is_some() {
            self.end_fragment();
        }
        let (warp, step) = (&mut self.blocks[block].warps[id.warp], &self.kernel.code.steps[number as usize]);
        match warp.runs.last_mut() {
            Some(run) if run.end == number => run.end += 1,
            _ => warp.runs.push(number..number + 1),
        }
        warp.length += 1;
        self.active_lanes += u64::from(active_lanes);
        self.work += if step.operation == crate::code::Operation::Tensor { PRODUCT_WORK } else { 1 };
        if step.counted_loop.is_some() { Wanted::Operands } else { Wanted::Accesses }
    }

    fn compared(&mut self, id: WarpId, difference: i64) {
        let Some(block) = self.running[id.slot] else { return };
        let warp = &mut self.blocks[block].warps[id.warp];
        match (warp.latest(), &mut warp.countdown) {
            (latest, Some(countdown)) if latest == Some(countdown.comparison) => {
                countdown.latest = difference
            }
            (latest, countdown) => {
                *countdown =
                    latest.map(|comparison| Countdown { comparison, first: difference, latest: difference })
            }
        }
    }

    fn access(&mut self, warp: WarpId, access: &Access) {
        if !self.current(warp).is_some_and(|(_, kind)| kind.is_fragment) {
            return self.add_request(warp, access);
        }
        let &Access { target, action, width, lanes } = access;
        self.work += REQUEST_WORK;
        self.fragment
            .get_or_insert(Fragment { warp, target, action, width, lanes: Vec::new() })
            .lanes
            .extend(lanes);
    }

    fn barrier_passed(&mut self, slot: usize) {
        if let Some(&Some(block)) = self.running.get(slot).filter(|_| !self.is_full()) {
            let block = &mut self.blocks[block];
            block.warps.iter_mut().for_each(|warp| warp.phase_ends.push(warp.length));
            block.barriers += 1;
        }
    }
}
