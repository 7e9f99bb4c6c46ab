//! Times a block that has a multiprocessor to itself, and adds up what it asks of each unit.
//!
//! Between two branches the compiler orders instructions well, so each starts as soon as its operands are ready and
//! a register is free. A load does not hold its warp up until its value is used. Between two barriers, the block
//! takes as long as its slowest warp, overlapped with the work that all its warps give the multiprocessor's units.

use crate::code::{Price, Role, Step};
use crate::demand::{self, Demand, PER_MULTIPROCESSOR, PIPES, SCHEDULERS};
use crate::grid::Layout;
use crate::recorder::{Block, Warp};
use crate::request::{LINE_BYTES, Request, Space};
use crate::traffic::Fate;
use crate::{Card, Kernel};
use std::collections::VecDeque;
use warpbook_model::estimate::Unit;
use warpbook_model::profile::Action;

/// The share of a branch's time that is spent after its condition is known.
const JUMP_SHARE: f64 = 0.45;

/// The compiler interleaves floating-point instructions only this far, so as to save registers.
const INTERLEAVED: usize = 24;

pub struct BlockTime {
    /// The part of its time alone that is spent waiting, and that other blocks can use.
    pub latency: f64,
    /// In the cycles of one unit of each kind.
    pub demand: Demand,
}

/// What one instruction has cost, in all the blocks.
#[derive(Clone, Default)]
pub struct StepCost {
    pub demand: Demand,
    /// The cycles that warps waited for its result.
    pub stalls: f64,
    /// Of its latest request.
    pub access: Option<(Space, Action)>,
    /// What becomes of that request beyond the L1 cache.
    pub fate: Fate,
    pub requests: u64,
    pub wasteful_requests: u64,
    pub executions: u64,
}

pub struct Costs {
    pub steps: Vec<StepCost>,
    pub spills: Demand,
}

/// A warp's place in its recording, and its state.
#[derive(Default)]
struct Cursor {
    run: usize,
    offset: u32,
    position: u32,
    request: usize,
    /// When all instructions so far have been issued.
    clock: f64,
    /// When the instructions after the latest branch may start.
    floor: f64,
    /// The cycles of each unit that it has used since then.
    used: Demand,
    /// When it last wrote global memory, and shared memory.
    stored: [f64; 2],
    /// When each load that is under way arrives. Each takes a register.
    loads: VecDeque<f64>,
    /// When the latest floating-point instructions started, as a ring, and how many there have been.
    float_starts: [f64; INTERLEAVED],
    floats: usize,
    rounds: u32,
    /// How many lines it awaits from beyond the L1 cache, and when the last of them arrives.
    awaited_lines: u32,
    awaited_until: f64,
    /// The highest chance that one of its loads since the latest barrier has waited for DRAM.
    dram_chance: f64,
}

/// When a register's value is ready, and the step that makes it.
type Ready = (f64, u32);

pub struct Replay<'a> {
    kernel: Kernel<'a>,
    layout: &'a Layout,
    fates: &'a [Fate],
    card: &'a Card,
    prices: Vec<Price>,
    /// By warp, and by register.
    registers: Vec<Vec<Ready>>,
    /// Each block starts after the end of the last, so that nothing in `registers` is still awaited.
    now: f64,
    /// What spilling adds to each instruction.
    spill: Demand,
    costs: Costs,
}

/// ptxas tells how many spills there are in the code, and not where. They are taken to be spread evenly.
fn spill_demand(kernel: Kernel, layout: &Layout, card: &Card) -> Demand {
    let (mut demand, steps) = (Demand::default(), kernel.code.functions.get(kernel.entry));
    let (Some(resources), Some(steps)) = (kernel.resources, steps) else { return demand };
    let [loads, stores] = [resources.spill_loads, resources.spill_stores]
        .map(|bytes| f64::from(bytes / 4) / steps.len() as f64);
    let bytes = f64::from(resources.stack_bytes) * 32.0 * f64::from(layout.resident_warps());
    let missed = loads * (1.0 - layout.l1_bytes / bytes.max(1.0)).max(0.0);
    let sectors = (LINE_BYTES / 32) as f64;
    demand[Unit::Issue] = loads + stores;
    demand[Unit::L1] = loads + stores;
    demand[Unit::Link] = sectors * (missed * card.link.read_interval + stores * card.link.write_interval);
    demand[Unit::L2] = sectors * (missed * card.l2.read_interval + stores * card.l2.write_interval);
    demand
}

impl<'a> Replay<'a> {
    pub fn new(kernel: Kernel<'a>, layout: &'a Layout, fates: &'a [Fate], card: &'a Card) -> Self {
        let steps = &kernel.code.steps;
        Self {
            kernel,
            layout,
            fates,
            card,
            prices: steps.iter().map(|step| step.operation.price(step.count, card)).collect(),
            registers: vec![vec![(0.0, 0); kernel.code.registers]; layout.warps as usize],
            now: 0.0,
            spill: spill_demand(kernel, layout, card),
            costs: Costs { steps: vec![StepCost::default(); steps.len()], spills: Demand::default() },
        }
    }

    pub fn into_costs(mut self) -> Costs {
        for (cost, price) in self.costs.steps.iter_mut().zip(&self.prices) {
            cost.demand[Unit::Issue] += price.slots * cost.executions as f64;
            cost.demand[price.unit] += price.interval * cost.executions as f64;
        }
        self.costs
    }

    pub fn block(&mut self, block: &Block) -> BlockTime {
        let mut cursors: Vec<_> = block.warps.iter().map(|_| Cursor::default()).collect();
        let (mut alone, mut total) = (0.0, Demand::default());
        for phase in 0..=block.barriers {
            let (start, mut by_scheduler) = (self.now, [Demand::default(); SCHEDULERS]);
            for (index, (warp, cursor)) in block.warps.iter().zip(&mut cursors).enumerate() {
                let (demand, before) = (&mut by_scheduler[index % SCHEDULERS], cursor.position);
                (cursor.clock, cursor.floor) = (start, start);
                self.run_warp((index, warp), cursor, warp.phase_end(phase), demand);
                cursor.fence(0.0, demand);
                self.now = self.now.max(cursor.clock);
                let spills = self.spill.times((cursor.position - before).into());
                *demand += spills;
                self.costs.spills += spills;
            }
            let (mut all, mut own) = (Demand::default(), Demand::default());
            by_scheduler.iter().for_each(|&demand| all += demand);
            for unit in PIPES {
                own[unit] = by_scheduler.iter().map(|demand| demand[unit]).fold(0.0, f64::max);
                all[unit] /= SCHEDULERS as f64;
            }
            PER_MULTIPROCESSOR.into_iter().for_each(|unit| own[unit] = all[unit]);
            // A warp's time already has its own use of the units.
            let others = own.time() * (1.0 - 1.0 / block.warps.len() as f64);
            // Whichever warp DRAM serves last holds the others up.
            let chances = cursors.iter_mut().map(|cursor| std::mem::take(&mut cursor.dram_chance));
            let lateness = self.card.dram.lateness(chances.sum::<f64>().round() as u32);
            let slowest = (self.now - start + lateness) * block.length_factor;
            alone += demand::overlapped(&[slowest, others * block.work_factor]);
            total += all.times(block.work_factor);
        }
        self.now += self.card.control.heap_latency;
        let mut own = total;
        demand::PER_CARD.into_iter().for_each(|unit| own[unit] = 0.0);
        let others = own.time() * (1.0 - 1.0 / block.warps.len() as f64);
        BlockTime { latency: demand::without(alone, others), demand: total }
    }

    fn run_warp(
        &mut self,
        (index, warp): (usize, &Warp),
        cursor: &mut Cursor,
        end: u32,
        demand: &mut Demand,
    ) {
        let mut registers = std::mem::take(&mut self.registers[index]);
        while cursor.position < end {
            let run = &warp.runs[cursor.run];
            let number = run.start + cursor.offset;
            (cursor.position, cursor.offset) = (cursor.position + 1, cursor.offset + 1);
            if number + 1 == run.end {
                (cursor.run, cursor.offset) = (cursor.run + 1, 0);
            }
            let step = &self.kernel.code.steps[number as usize];
            let later = |a: Ready, b: Ready| if b.0 > a.0 { b } else { a };
            let operands = step.reads.iter().map(|&it| registers[it as usize]).fold((0.0, number), later);
            let ready = self.run_step((number, step), operands, &warp.requests, cursor, demand);
            step.writes.iter().for_each(|&register| registers[register as usize] = ready);
        }
        self.registers[index] = registers;
    }

    /// Returns when its results are ready.
    #[inline]
    fn run_step(
        &mut self,
        (number, step): (u32, &Step),
        (operands, producer): Ready,
        requests: &[Request],
        cursor: &mut Cursor,
        demand: &mut Demand,
    ) -> Ready {
        let (price, control) = (self.prices[number as usize], &self.card.control);
        self.costs.steps[number as usize].executions += 1;
        if price.slots == 0.0 {
            return (operands, producer);
        }
        let mut start = operands.max(cursor.floor + cursor.used[price.unit]);
        if matches!(price.unit, Unit::Single | Unit::Double | Unit::Special) {
            start = cursor.interleave(start);
        }
        let (mut slots, mut ready) = (price.slots, start + price.latency);
        cursor.used[price.unit] += price.interval;
        while let Some(request) = requests.get(cursor.request).filter(|it| it.position <= cursor.position) {
            cursor.request += 1;
            if request.is_merged {
                self.costs.steps[number as usize].demand[Unit::Issue] -= std::mem::take(&mut slots);
            }
            start = start.max(cursor.earliest(request, self.layout.loads_in_flight));
            if start >= cursor.awaited_until {
                cursor.awaited_lines = 0;
            }
            ready = ready.max(start + self.serve(request, number, cursor));
            cursor.note(request, start, ready, step.writes.len());
        }
        let stall = (start - cursor.clock).max(0.0);
        self.costs.steps[producer as usize].stalls += stall;
        cursor.clock += stall + slots;
        cursor.used[Unit::Issue] += slots;

        let jump = JUMP_SHARE * control.branch;
        let pause = match step.role {
            Role::Compute if step.operation.has_branch() => (ready - cursor.clock).max(0.0),
            Role::Compute | Role::Access(_) | Role::Exit => return (ready, number),
            Role::Loop { unrolled } => {
                cursor.rounds += 1;
                if !cursor.rounds.is_multiple_of(unrolled) {
                    return (ready, number);
                }
                let condition = operands + control.branch - jump - self.card.operations.integer.latency;
                (condition - cursor.clock).max(0.0) + jump - slots
            }
            Role::Branch | Role::Call => {
                let condition = operands + control.branch - jump - self.card.operations.integer.latency;
                (condition - cursor.clock).max(0.0) + jump - slots
            }
            Role::Barrier => {
                demand[Unit::Barriers] += control.barrier_interval;
                self.costs.steps[number as usize].demand[Unit::Barriers] += control.barrier_interval;
                control.barrier_latency
            }
            Role::Fence => control.fence,
            Role::HeapCall => {
                let cycles = control.heap_interval * self.layout.lanes;
                demand[Unit::Heap] += cycles;
                self.costs.steps[number as usize].demand[Unit::Heap] += cycles;
                control.heap_latency
            }
        };
        self.costs.steps[number as usize].stalls += pause;
        cursor.fence(pause, demand);
        (ready, number)
    }

    /// Charges the units for a request, and returns its latency.
    fn serve(&mut self, request: &Request, number: u32, cursor: &mut Cursor) -> f64 {
        let (card, cost) = (self.card, &mut self.costs.steps[number as usize]);
        cost.access = Some((request.space, request.action));
        cost.requests += u64::from(!request.is_merged);
        cost.wasteful_requests += u64::from(request.is_wasteful);
        let mut charge = |unit: Unit, cycles: f64| {
            cost.demand[unit] += cycles;
            cursor.used[unit] += cycles;
        };
        let (passes, delay) = (f64::from(request.passes), f64::from(request.delay));
        charge(if request.space == Space::Constant { Unit::Constant } else { Unit::L1 }, passes);
        let fate = match request.space {
            Space::Shared => return card.l1.shared_latency + delay,
            Space::Constant => return card.constant.latency + delay,
            Space::Global | Space::Local => self.fates[request.array as usize],
        };
        let (lines, packets) = (f64::from(request.l2_lines), f64::from(request.l2_packets));
        let (link, l2) = match request.action {
            Action::Read => (
                fate.l2_share * (lines * card.link.line_interval).max(packets * card.link.read_interval),
                fate.l2_share * (lines * card.l2.line_interval).max(packets * card.l2.read_interval),
            ),
            _ => (
                packets * card.link.write_interval,
                (lines * card.l2.write_line_interval).max(packets * card.l2.write_interval),
            ),
        };
        charge(Unit::Link, link);
        charge(Unit::L2, l2);
        charge(Unit::Dram, packets * fate.dram_cycles);
        cost.fate = fate;
        if !request.waits_for_l2 {
            return card.l1.latency + delay;
        }
        let any_line = |chance: f64| (chance * lines.max(1.0)).min(1.0);
        let l2_latency =
            if request.action == Action::Atomic { card.atomics.latency } else { card.l2.latency };
        let dram_chance = any_line(fate.dram_chance);
        cursor.dram_chance = cursor.dram_chance.max(dram_chance);
        cursor.awaited_lines += u32::from(request.l2_lines);
        let in_dram = card.dram.latency + card.dram.lateness(cursor.awaited_lines) - card.l2.latency;
        let beyond = l2_latency - card.l1.latency + dram_chance * in_dram;
        card.l1.latency + delay.max(link) + any_line(fate.l2_share) * beyond
    }
}

impl Cursor {
    /// Lets no later instruction start until `pause` after all so far have been issued.
    fn fence(&mut self, pause: f64, demand: &mut Demand) {
        let used = std::mem::take(&mut self.used);
        *demand += used;
        self.clock = (self.clock + pause).max(self.floor + used.most_of(&PIPES));
        self.floor = self.clock;
    }

    /// When a floating-point instruction starts, whose operands are ready at `start`.
    fn interleave(&mut self, start: f64) -> f64 {
        let latest = self.float_starts[(self.floats + INTERLEAVED - 1) % INTERLEAVED];
        let oldest = &mut self.float_starts[self.floats % INTERLEAVED];
        let start = start.max(*oldest);
        (*oldest, self.floats) = (start.max(latest), self.floats + 1);
        start
    }

    fn earliest(&self, request: &Request, most_loads: usize) -> f64 {
        let is_shared = request.space == Space::Shared;
        let after_stores = if request.kind.is_read_only { 0.0 } else { self.stored[usize::from(is_shared)] };
        let has_register =
            self.loads.len().checked_sub(most_loads).filter(|_| request.action == Action::Read);
        let has_register = has_register.map_or(0.0, |index| self.loads[index]);
        after_stores.max(has_register).max(self.floor + self.used[Unit::L1])
    }

    fn note(&mut self, request: &Request, start: f64, ready: f64, registers: usize) {
        if request.action != Action::Read {
            self.stored[usize::from(request.space == Space::Shared)] = start;
            return;
        }
        if request.waits_for_l2 {
            self.awaited_until = self.awaited_until.max(ready);
        }
        self.loads.extend(std::iter::repeat_n(ready, registers));
        self.loads.drain(..self.loads.len().saturating_sub(crate::grid::MOST_REGISTERS));
    }
}
