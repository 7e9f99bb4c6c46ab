//! The observer that counts instructions and requests, line by line and array by array.

use super::Observer;
use crate::LaunchRequest;
use crate::code::{Access, Op};
use crate::execute::{
    self, ArrayAccess, Backing, BlockEvent, BlockState, Executor, Running, Step, WarpEvent,
};
use crate::lanes::{LaneMask, Row, WARP, first_lane};
use rustc_hash::FxHashMap;
use warpbook_model::profile::{
    Action, Array, Counts, FEW_THREADS, Line, MOST_STRETCHES, Profile, Space, Traffic, WarpRequest,
};
use warpbook_model::request_cost::{self, Cost};
use warpbook_model::{DataType, DeviceAddress, Shape, SourceLine};

const MAX_TRACE: usize = 16384;
/// A block's warps share this for each line and phase, so that the first to run a long loop cannot fill the trace.
const MAX_TURNS: u64 = 4096;
/// Bounds what a kernel with very many heap blocks records. The rest are counted, and not mapped.
const MAX_ARRAYS: usize = 64;
/// What counting a request costs, in instructions.
const REQUEST_COST: u64 = 20;

#[derive(Default)]
pub struct Counter {
    lines: Vec<Line>,
    line_numbers: FxHashMap<execute::Line, usize>,
    arrays: Vec<Array>,
    /// By the generic address of the array's start.
    array_numbers: FxHashMap<u64, usize>,
    trace: Vec<WarpRequest>,
    is_trace_cut: bool,
    /// Requests by block, warp, line and phase.
    turns: FxHashMap<(u64, u32, usize, u32), u64>,
    /// Whether the running op has made a request to global memory, and to shared memory. Its lanes may reach
    /// several arrays.
    has_requested: [bool; 2],
    /// The line of the latest op, and its index in `lines`.
    latest_line: Option<(execute::Line, usize)>,
    /// For each line and each of its `traffic`, how far the worst request's cost is above its least.
    worst_excess: Vec<Vec<u64>>,
    threads: ThreadInstructions,
}

/// Counts each thread's instructions.
#[derive(Default)]
struct ThreadInstructions {
    /// By the block's slot, and by warp.
    counts: Vec<[[u32; WARP]; 32]>,
    /// The slot, warp and lanes that are running, and how many instructions they have run together.
    running: (usize, u32, LaneMask),
    uncounted: u32,
    most: u32,
}

impl ThreadInstructions {
    #[inline(always)]
    fn add(&mut self, running: (usize, u32, LaneMask), instructions: u32) {
        if running != self.running {
            self.settle();
            self.running = running;
        }
        self.uncounted = self.uncounted.saturating_add(instructions);
    }

    fn settle(&mut self) {
        let ((slot, warp, mask), more) = (self.running, std::mem::take(&mut self.uncounted));
        let Some(block) = self.counts.get_mut(slot) else { return };
        for (count, is_active) in block[warp as usize].iter_mut().zip(Row::of_mask(mask).0) {
            *count = count.saturating_add(more & is_active);
            self.most = self.most.max(*count);
        }
    }

    fn start_block(&mut self, block: &BlockState) {
        self.settle();
        *super::of_block(&mut self.counts, block) = Default::default();
    }
}

impl Observer for Counter {
    const IS_CHECK: bool = false;

    /// A launch's counts include its children's.
    fn start_grid(&mut self) {}

    fn fork(&self, _threads: usize) -> Option<Vec<Self>> {
        None
    }

    #[inline(always)]
    fn warp_event(&mut self, at: &Running, event: WarpEvent) -> Step {
        match event {
            WarpEvent::Op(op) => self.count_op(at, op),
            WarpEvent::Access(access) => drop(self.count_request(at, access)),
            _ => {}
        }
        Ok(())
    }

    #[inline(always)]
    fn block_event(&mut self, _: &Executor, state: &BlockState, event: BlockEvent) -> Step {
        if let BlockEvent::Started(block) = event {
            block.warps.iter().for_each(|warp| warp.watch_ops());
            self.threads.start_block(state);
        }
        Ok(())
    }
}

impl Counter {
    pub fn finish(mut self, launch: &LaunchRequest, blocks_run: u64, cut_short: bool) -> Profile {
        self.threads.settle();
        let Self { lines, arrays, mut trace, is_trace_cut, .. } = self;
        trace.sort_by_key(|request| request.block);
        Profile {
            kernel: launch.name.into(),
            shape: launch.shape,
            blocks_run,
            cut_short,
            busiest_thread_instructions: self.threads.most.into(),
            lines,
            arrays,
            trace,
            trace_is_whole: !is_trace_cut,
        }
    }

    /// `request` has no lanes yet. They are copied only if it is kept.
    fn add(&mut self, request: WarpRequest, lanes: &[(u8, u64)], cost: Cost, shape: Shape) {
        let whole = || WarpRequest { lanes: lanes.to_vec(), ..request };
        let (traffic, worst) = (&mut self.lines[request.line].traffic, &mut self.worst_excess[request.line]);
        let excess = cost.actual.saturating_sub(cost.least);
        let is_alike =
            |known: &Traffic| (known.worst.array, known.worst.action) == (request.array, request.action);
        let index = traffic.iter().position(is_alike).unwrap_or_else(|| {
            traffic.push(Traffic { requests: 0, cost: 0, least: 0, worst: whole() });
            worst.push(excess);
            traffic.len() - 1
        });
        let known = &mut traffic[index];
        if excess > worst[index] {
            (known.worst, worst[index]) = (whole(), excess);
        }
        (known.requests, known.cost, known.least) =
            (known.requests + 1, known.cost + cost.actual, known.least + cost.least);

        let is_small = shape.grid.volume().saturating_mul(shape.block.volume()) <= FEW_THREADS;
        if !is_small && self.trace.first().is_some_and(|first| first.block != request.block) {
            return;
        }
        let has_room = self.trace.len() < MAX_TRACE && {
            let turns =
                self.turns.entry((request.block, request.warp, request.line, request.phase)).or_default();
            *turns += 1;
            *turns * shape.block.volume().div_ceil(32) <= MAX_TURNS
        };
        self.is_trace_cut |= !has_room;
        self.trace.extend(has_room.then(whole));
    }
}

impl Counter {
    /// The index of the current line in the profile.
    fn counted_line(&mut self, at: &Running) -> usize {
        let (line, grid) = (at.line(), at.executor.grid);
        if let Some((_, index)) = self.latest_line.filter(|(latest, _)| *latest == line) {
            return index;
        }
        let index = *self.line_numbers.entry(line).or_insert_with(|| {
            let at = grid.source_line(line).map(|at| SourceLine { column: 0, ..at });
            self.lines.iter().position(|known| known.at == at).unwrap_or_else(|| {
                self.lines.push(Line { at, counts: Counts::default(), traffic: Vec::new() });
                self.worst_excess.push(Vec::new());
                self.lines.len() - 1
            })
        });
        self.latest_line = Some((line, index));
        index
    }

    #[inline(never)]
    fn count_op(&mut self, at: &Running, op: &Op) {
        let (mask, weight) = (at.path.mask, u64::from(at.function.sources[at.path.frame.pc as usize].weight));
        let value = |value| at.registers.lane(value, first_lane(mask));
        let parts = |chooser: crate::lanes::Value| {
            let row = at.registers.get(chooser.reg);
            mask & Row::select(|lane| row[lane] != row[first_lane(mask)]) != 0
        };
        let diverges = matches!(op, Op::Branch { predicate: chooser, is_guard: false, .. } | Op::Switch { index: chooser, .. } if parts(*chooser));
        let opens_barrier =
            matches!(op, Op::Barrier(barrier) if at.block.barriers.arrived(value(barrier.id) as usize) == 0);
        let line = self.counted_line(at);
        self.has_requested = [false; 2];
        self.threads.add((at.block.slot, at.warp.index, mask), weight as u32);
        let counts = &mut self.lines[line].counts;
        counts.instructions += weight;
        counts.active_lanes += weight * u64::from(mask.count_ones());
        counts.divergent_branches += u64::from(diverges);
        counts.barriers += u64::from(opens_barrier);
        counts.atomics += if matches!(op, Op::Atomic(_)) { mask.count_ones().into() } else { 0 };
    }

    fn new_array(at: &Running, access: &Access, space: Space, start: u64, address: u64) -> Option<Array> {
        let object = at.executor.element(at.subject(access, address), access.bytes)?;
        let bytes = match space {
            Space::Shared => object.array_bytes,
            _ => at.executor.grid.memory().region(start)?.allocation.bytes,
        };
        let data_type = match object.array_type {
            DataType::Array { of, len: 0 } => DataType::Array { len: bytes / of.size().max(1), of },
            declared => declared,
        };
        let element =
            Some(data_type.element().size()).filter(|&size| size > 0).unwrap_or(access.bytes.into());
        let stretch = if space == Space::Global {
            bytes.div_ceil(element).div_ceil(MOST_STRETCHES) * element
        } else {
            0
        };
        let threads = vec![None; if stretch == 0 { 0 } else { bytes.div_ceil(stretch) as usize }];
        let name = object.name.unwrap_or_else(|| format!("memory at {start:#x}"));
        Some(Array {
            name,
            space,
            data_type,
            address: DeviceAddress(start),
            bytes,
            stretch,
            readers: threads.clone(),
            writers: threads,
        })
    }

    #[inline(never)]
    fn count_request(
        &mut self,
        at: &Running,
        &ArrayAccess { access, located, action, .. }: &ArrayAccess,
    ) -> Option<()> {
        let (grid, first) = (at.executor.grid, first_lane(located.mask));
        let address = at.address(access, first);
        // An array is known by the generic address of its start, and placed by its address in its own space.
        let (space, start, origin) = match located.backing {
            Backing::Global(region) => (
                if access.is_constant { Space::Constant } else { Space::Global },
                at.executor.regions[region].address,
                0,
            ),
            Backing::Shared => (Space::Shared, located.origin as u64, located.origin),
            Backing::Local | Backing::Parameters => return None,
        };
        let key = address - (located.offset(first) - origin) as u64;

        let is_new = !self.array_numbers.contains_key(&key) && self.arrays.len() < MAX_ARRAYS;
        let new = is_new.then(|| Self::new_array(at, access, space, start, address)).flatten();
        let mut request = WarpRequest {
            array: 0,
            line: 0,
            instruction: access.id,
            action,
            block: at.block.index,
            warp: at.warp.index,
            phase: at.block.barriers.passes(0),
            width: access.bytes,
            lanes: Vec::new(),
        };
        let first_thread = request
            .block
            .saturating_mul(grid.shape.block.volume())
            .saturating_add((32 * request.warp).into());
        at.executor.launch.charge(REQUEST_COST);
        let line = self.counted_line(at);
        if let Some(array) = new {
            self.array_numbers.insert(key, self.arrays.len());
            self.arrays.push(array);
        }

        // The lanes have addresses for their cost, and then offsets in the array.
        let room = &mut [(0, 0); WARP];
        let lanes = located.lane_offsets(room);
        lanes.iter_mut().for_each(|(_, offset)| *offset += start - origin as u64);
        let cost = match space {
            Space::Global => request_cost::sectors(lanes, access.bytes),
            Space::Shared => request_cost::wavefronts(lanes, access.bytes, action == Action::Read),
            Space::Constant => request_cost::broadcasts(lanes),
        };
        lanes.iter_mut().for_each(|(_, address)| *address -= start);
        let requests =
            u64::from(!std::mem::replace(&mut self.has_requested[usize::from(space == Space::Shared)], true));
        let (counts, conflicts) = (&mut self.lines[line].counts, cost.actual.saturating_sub(cost.least));
        match (space, action) {
            (Space::Global, Action::Read) => {
                counts.global_load_requests += requests;
                counts.global_load_sectors += cost.actual;
            }
            (Space::Global, Action::Write) => {
                counts.global_store_requests += requests;
                counts.global_store_sectors += cost.actual;
            }
            (Space::Shared, Action::Read) => {
                counts.shared_load_requests += requests;
                counts.shared_load_wavefronts += cost.actual;
                counts.shared_load_conflicts += conflicts;
            }
            (Space::Shared, Action::Write) => {
                counts.shared_store_requests += requests;
                counts.shared_store_wavefronts += cost.actual;
                counts.shared_store_conflicts += conflicts;
            }
            _ => {}
        }

        (request.array, request.line) = (*self.array_numbers.get(&key)?, line);
        let array = &mut self.arrays[request.array];
        let (stretch, mut latest) = (array.stretch, 0..0);
        for &(lane, offset) in lanes.iter().filter(|_| stretch > 0) {
            if latest.contains(&offset) {
                continue;
            }
            let (index, thread) = (offset / stretch, first_thread.saturating_add(lane.into()));
            latest = index * stretch..(index + 1) * stretch;
            let maps = [(&mut array.readers, Action::Write), (&mut array.writers, Action::Read)];
            for (threads, _) in maps.into_iter().filter(|&(_, other)| action != other) {
                let lowest = threads[index as usize].get_or_insert(thread);
                *lowest = thread.min(*lowest);
            }
        }
        self.add(request, lanes, cost, grid.shape);
        Some(())
    }
}
