//! The observer that counts instructions and requests, line by line and array by array.

mod cost;

use super::Observer;
use crate::LaunchRequest;
use crate::code::{Access, Op};
use crate::execute::{
    self, ArrayAccess, Backing, BlockEvent, BlockState, Executor, Running, Step, WarpEvent,
};
use crate::lanes::{first_lane, lanes};
use rustc_hash::FxHashMap;
use warpbook_model::profile::{
    Action, Array, Counts, FEW_THREADS, Line, MOST_STRETCHES, Profile, Space, Traffic, WarpRequest,
};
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
    fn block_event(&mut self, _: &Executor, _: &BlockState, event: BlockEvent) -> Step {
        if let BlockEvent::Started(block) = event {
            block.warps.iter().for_each(|warp| warp.watch_ops());
        }
        Ok(())
    }
}

impl Counter {
    pub fn finish(self, launch: &LaunchRequest, blocks_run: u64, cut_short: bool) -> Profile {
        let Self { lines, arrays, trace, is_trace_cut, .. } = self;
        Profile {
            kernel: launch.name.into(),
            shape: launch.shape,
            blocks_run,
            cut_short,
            lines,
            arrays,
            trace,
            trace_is_whole: !is_trace_cut,
        }
    }

    fn add(&mut self, request: WarpRequest, cost: cost::Cost, shape: Shape) {
        let traffic = &mut self.lines[request.line].traffic;
        match traffic
            .iter_mut()
            .find(|known| (known.worst.array, known.worst.action) == (request.array, request.action))
        {
            Some(known) => {
                let worst = cost_of(&self.arrays[request.array], &known.worst);
                if cost.actual.saturating_sub(cost.least) > worst.actual.saturating_sub(worst.least) {
                    known.worst = request.clone();
                }
                (known.requests, known.cost, known.least) =
                    (known.requests + 1, known.cost + cost.actual, known.least + cost.least);
            }
            None => traffic.push(Traffic {
                requests: 1,
                cost: cost.actual,
                least: cost.least,
                worst: request.clone(),
            }),
        }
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
        self.trace.extend(has_room.then_some(request));
    }
}

fn cost_at(space: Space, start: u64, request: &WarpRequest) -> cost::Cost {
    let lanes: Vec<_> = request.lanes.iter().map(|&(lane, offset)| (lane, start + offset)).collect();
    match space {
        Space::Global => cost::sectors(&lanes, request.width),
        Space::Shared => cost::wavefronts(&lanes, request.width, request.action == Action::Read),
        Space::Constant => cost::broadcasts(&lanes),
    }
}

fn cost_of(array: &Array, request: &WarpRequest) -> cost::Cost {
    cost_at(array.space, array.address.0, request)
}

impl Counter {
    /// The index of the current line in the profile.
    fn counted_line(&mut self, at: &Running) -> usize {
        let (line, grid) = (at.line(), at.executor.grid);
        *self.line_numbers.entry(line).or_insert_with(|| {
            let at = grid.source_line(line).map(|at| SourceLine { column: 0, ..at });
            self.lines.iter().position(|known| known.at == at).unwrap_or_else(|| {
                self.lines.push(Line { at, counts: Counts::default(), traffic: Vec::new() });
                self.lines.len() - 1
            })
        })
    }

    #[inline(never)]
    fn count_op(&mut self, at: &Running, op: &Op) {
        let (mask, weight) = (at.path.mask, u64::from(at.function.sources[at.path.frame.pc as usize].weight));
        let value = |value| at.registers.lane(value, first_lane(mask));
        let parts = |chooser| lanes(mask).any(|lane| at.registers.lane(chooser, lane) != value(chooser));
        let diverges = matches!(op, Op::Branch { predicate: chooser, is_guard: false, .. } | Op::Switch { index: chooser, .. } if parts(*chooser));
        let opens_barrier =
            matches!(op, Op::Barrier(barrier) if at.block.barriers.arrived(value(barrier.id) as usize) == 0);
        let line = self.counted_line(at);
        self.has_requested = [false; 2];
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
            lanes: lanes(located.mask)
                .map(|lane| (lane as u8, (located.offset(lane) - origin) as u64))
                .collect(),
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

        let cost = cost_at(space, start, &request);
        let requests =
            u64::from(!std::mem::replace(&mut self.has_requested[usize::from(space == Space::Shared)], true));
        let (counts, conflicts) = (&mut self.lines[line].counts, cost.actual.saturating_sub(cost.least));
        let totals = match (space, request.action) {
            (Space::Global, Action::Read) => {
                vec![&mut counts.global_load_requests, &mut counts.global_load_sectors]
            }
            (Space::Global, Action::Write) => {
                vec![&mut counts.global_store_requests, &mut counts.global_store_sectors]
            }
            (Space::Shared, Action::Read) => {
                vec![
                    &mut counts.shared_load_requests,
                    &mut counts.shared_load_wavefronts,
                    &mut counts.shared_load_conflicts,
                ]
            }
            (Space::Shared, Action::Write) => {
                vec![
                    &mut counts.shared_store_requests,
                    &mut counts.shared_store_wavefronts,
                    &mut counts.shared_store_conflicts,
                ]
            }
            _ => Vec::new(),
        };
        totals.into_iter().zip([requests, cost.actual, conflicts]).for_each(|(total, more)| *total += more);

        (request.array, request.line) = (*self.array_numbers.get(&key)?, line);
        let array = &mut self.arrays[request.array];
        for &(lane, offset) in request.lanes.iter().filter(|_| array.stretch > 0) {
            let maps = [(&mut array.readers, Action::Write), (&mut array.writers, Action::Read)];
            for (threads, _) in maps.into_iter().filter(|&(_, other)| request.action != other) {
                threads[(offset / array.stretch) as usize]
                    .get_or_insert(first_thread.saturating_add(lane.into()));
            }
        }
        self.add(request, cost, grid.shape);
        Some(())
    }
}
