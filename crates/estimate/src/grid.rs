//! Puts a grid's blocks on a card: how many fit, how many waves they take, and how long those last.

use crate::cache::Shares;
use crate::demand::{Demand, PER_CARD, PIPES, SCHEDULERS, overlapped, without};
use crate::replay::BlockTime;
use crate::request::LINE_BYTES;
use crate::{Card, Kernel};
use warpbook_model::Shape;
use warpbook_model::estimate::{Placement, Unit};

pub const MOST_REGISTERS: usize = 255;
/// Of a kernel that ptxas has not been asked about. So many never keep a block from fitting.
const USUAL_REGISTERS: u32 = 32;

pub struct Layout {
    pub placement: Placement,
    pub blocks: f64,
    /// Of one block.
    pub warps: u32,
    /// The threads in each of those.
    pub lanes: f64,
    pub busy_multiprocessors: f64,
    /// How many blocks the busiest multiprocessor gets in all, and how many of them it holds at once.
    pub turns: f64,
    resident_blocks: f64,
    /// What shared memory leaves for the L1 cache.
    pub l1_bytes: f64,
    pub shares: Shares,
    /// How many registers a thread can set aside for loads that are under way.
    pub loads_in_flight: usize,
}

/// All in cycles, without the launch itself.
pub struct Schedule {
    pub cycles: f64,
    /// What it would take if every block were like the average one.
    pub if_even: f64,
    /// What it would take if the last wave were as well used as a full one.
    pub if_full: f64,
    /// For how long each unit works, on the average busy multiprocessor or on the card.
    pub busy: Demand,
}

impl Layout {
    pub fn new(kernel: Kernel, shape: Shape, card: &Card) -> Self {
        let (threads, blocks, multiprocessor) =
            (shape.block.volume() as u32, shape.grid.volume(), card.multiprocessor());
        let (registers, warps) = (kernel.resources.map(|it| it.registers), threads.div_ceil(32));
        let shared_bytes = kernel.static_shared_bytes as u32 + shape.shared_bytes;
        let fit = multiprocessor.fit(threads, registers.unwrap_or(USUAL_REGISTERS), shared_bytes);
        let (fitting_blocks, turns) = (fit.blocks.max(1), blocks.div_ceil(card.multiprocessors.into()));
        let resident = turns.min(fitting_blocks.into()) as u32;
        let set_aside = f64::from(fitting_blocks) * f64::from(shared_bytes + multiprocessor.reserved_bytes);
        let l1_bytes = (card.l1.bytes - set_aside).max(0.0);
        let concurrent = blocks.min((resident * card.multiprocessors).into()) as f64;
        Self {
            placement: Placement {
                blocks,
                multiprocessors: card.multiprocessors,
                fitting_blocks,
                limit: fit.limit.into(),
                resident_warps: resident * warps,
                most_warps: multiprocessor.warps,
                registers,
            },
            blocks: blocks as f64,
            warps,
            lanes: f64::from(threads) / f64::from(warps),
            busy_multiprocessors: blocks.min(card.multiprocessors.into()) as f64,
            turns: turns as f64,
            resident_blocks: resident.into(),
            l1_bytes,
            shares: Shares {
                l1_lines: (l1_bytes / LINE_BYTES as f64) as u32 / resident,
                l2_lines: (card.l2.whole_bytes / LINE_BYTES as f64 / concurrent) as u32,
                blocks: concurrent as u32,
            },
            loads_in_flight: (registers.unwrap_or(USUAL_REGISTERS) as usize / 2).max(4),
        }
    }

    pub fn resident_warps(&self) -> u32 {
        self.placement.resident_warps
    }

    pub fn concurrent_blocks(&self) -> f64 {
        self.blocks.min(self.resident_blocks * self.busy_multiprocessors)
    }

    /// The time of `count` blocks that run together on one multiprocessor, and ask for `demand` in all.
    fn wave(&self, count: f64, latency: f64, mut demand: Demand) -> f64 {
        let warps = count * f64::from(self.warps);
        let imbalance = (warps / SCHEDULERS as f64).ceil() * SCHEDULERS as f64 / warps;
        PIPES.into_iter().for_each(|unit| demand[unit] *= imbalance);
        // The other multiprocessors use the card's units meanwhile.
        PER_CARD.into_iter().for_each(|unit| demand[unit] *= self.blocks / self.turns);
        // A warp that is alone waits for nobody, and its own use of the units is in its latency.
        overlapped(&[latency, demand.time() * (1.0 - 1.0 / warps)]).max(demand.time())
    }

    /// `atomics` is the longest queue of them.
    pub fn schedule(&self, sample: &[BlockTime], atomics: f64, card: &Card) -> Schedule {
        let (share, control) = (1.0 / sample.len() as f64, &card.control);
        let (latency, mut mean) =
            (share * sample.iter().map(|it| it.latency).sum::<f64>(), Demand::default());
        sample.iter().for_each(|block| mean += block.demand.times(share));

        let turnaround = control.block_turnaround + control.warp_turnaround * f64::from(self.warps - 1);
        let wave = |count: f64, pause: f64| self.wave(count, latency + pause, mean.times(count));
        let earlier = ((self.turns - 1.0) / self.resident_blocks).floor();
        let full = wave(self.resident_blocks, turnaround);
        let even = earlier * full + wave(self.turns - earlier * self.resident_blocks, turnaround);

        let among_others = |block: &BlockTime| {
            let mut demand = mean.times(self.resident_blocks - 1.0);
            demand += block.demand;
            PER_CARD.into_iter().for_each(|unit| demand[unit] = mean[unit] * self.resident_blocks);
            self.wave(self.resident_blocks, block.latency, demand)
        };
        let slowest = sample.iter().map(among_others).fold(0.0, f64::max);
        let uneven = overlapped(&[even, without(slowest, wave(self.resident_blocks, 0.0))]);

        let mut busy = mean.times(self.blocks / self.busy_multiprocessors);
        PER_CARD.into_iter().for_each(|unit| busy[unit] = mean[unit] * self.blocks);
        (busy[Unit::Atomics], busy[Unit::BlockStarts]) =
            (atomics, (self.turns - 1.0) * control.block_interval);
        let serial = busy.most_of(&[Unit::Atomics, Unit::Heap, Unit::BlockStarts]);
        let waves = self.blocks / self.concurrent_blocks();
        let unfilled = self.blocks / (self.turns * self.busy_multiprocessors);
        let if_full = if earlier > 0.0 { waves * full } else { unfilled * even };
        let [cycles, if_even, if_full] = [uneven, even, if_full].map(|time| overlapped(&[time, serial]));
        Schedule { cycles, if_even, if_full, busy }
    }
}
