//! Adds up the profiles and the estimates of some launches, kernel by kernel.

use crate::timing::Profiled;
use warpbook_estimate::Card;
use warpbook_model::device::Properties;
use warpbook_model::profile::{Array, Line, Profile, Traffic};
use warpbook_model::routine::Routine;
use warpbook_model::trial::{Launches, Measurement};
use warpbook_model::{CompiledKernel, KernelId};

#[derive(Default)]
pub struct Tally {
    pub names: Vec<String>,
    kernels: Vec<(KernelId, Launches)>,
    library_microseconds: f64,
}

impl Tally {
    fn add_name(&mut self, name: &String) {
        if !self.names.contains(name) {
            self.names.push(name.clone());
        }
    }

    pub fn add_routine(&mut self, routine: &Routine, card: &Card) {
        self.add_name(&routine.name);
        self.library_microseconds += card.routine_microseconds(routine);
    }

    /// A launch that the simulator could not run has no profile.
    pub fn add(&mut self, kernel: &CompiledKernel, profiled: Option<&Profiled>) {
        self.add_name(&kernel.name);
        let Some(Profiled { profile, estimate }) = profiled else { return };
        let (blocks, size, mut lines) =
            (profile.shape.grid.volume(), profile.shape.block.volume(), profile.lines.clone());
        let (warps, threads) = (blocks.saturating_mul(size.div_ceil(32)), blocks.saturating_mul(size));
        scale(&mut lines, blocks, profile.blocks_run.max(1));
        let Some((_, all)) = self.kernels.iter_mut().find(|(known, _)| *known == kernel.id) else {
            let first = Launches {
                count: 1,
                profile: Profile { lines, ..profile.clone() },
                blocks,
                blocks_run: profile.blocks_run,
                warps,
                threads,
                cut_short: profile.cut_short,
                estimate: estimate.clone(),
                estimated_microseconds: estimate.microseconds,
            };
            return self.kernels.push((kernel.id, first));
        };
        all.count += 1;
        all.blocks = all.blocks.saturating_add(blocks);
        all.blocks_run += profile.blocks_run;
        all.warps = all.warps.saturating_add(warps);
        all.threads = all.threads.saturating_add(threads);
        all.cut_short |= profile.cut_short;
        all.estimated_microseconds += estimate.microseconds;
        if estimate.microseconds > all.estimate.microseconds {
            all.estimate = estimate.clone();
        }
        let busiest = &mut all.profile.busiest_thread_instructions;
        *busiest = profile.busiest_thread_instructions.max(*busiest);
        lines.into_iter().for_each(|line| absorb(&mut all.profile, line, &profile.arrays));
    }

    /// It has no time of all the work, and no words.
    pub fn into_measurement(self, device: &Properties, card: &Card) -> Measurement {
        let (estimated_microseconds, bottleneck, timing, caveats) = Default::default();
        let (names, kernels) = (self.names, self.kernels.into_iter().map(|(_, launches)| launches).collect());
        Measurement {
            device: device.clone(),
            names,
            kernels,
            library_microseconds: self.library_microseconds,
            card: card.name.clone(),
            estimated_microseconds,
            bottleneck,
            timing,
            caveats,
        }
    }
}

fn scale(lines: &mut [Line], blocks: u64, blocks_run: u64) {
    let scaled = |count: u64| {
        let exact =
            (u128::from(count) * u128::from(blocks) + u128::from(blocks_run / 2)) / u128::from(blocks_run);
        u64::try_from(exact).unwrap_or(u64::MAX)
    };
    for line in lines {
        line.counts = line.counts.zip(line.counts, |count, _| scaled(count));
        for traffic in &mut line.traffic {
            [traffic.requests, traffic.cost, traffic.least] =
                [traffic.requests, traffic.cost, traffic.least].map(scaled);
        }
    }
}

fn index_of<T>(all: &mut Vec<T>, is_it: impl Fn(&T) -> bool, new: impl FnOnce() -> T) -> usize {
    all.iter().position(is_it).unwrap_or_else(|| {
        all.push(new());
        all.len() - 1
    })
}

/// Arrays go by the kernel's names for them, since two launches may swap their buffers.
fn absorb(total: &mut Profile, line: Line, arrays: &[Array]) {
    let empty = || Line { at: line.at.clone(), counts: Default::default(), traffic: Vec::new() };
    let index = index_of(&mut total.lines, |known| known.at == line.at, empty);
    let sum = &mut total.lines[index];
    sum.counts = sum.counts.zip(line.counts, u64::saturating_add);
    for mut traffic in line.traffic {
        let array = &arrays[traffic.worst.array];
        let unmapped = || Array { readers: Vec::new(), writers: Vec::new(), ..array.clone() };
        let is_same = |known: &Array| (&known.name, known.space) == (&array.name, array.space);
        (traffic.worst.array, traffic.worst.line) = (index_of(&mut total.arrays, is_same, unmapped), index);
        let kind = |traffic: &Traffic| (traffic.worst.array, traffic.worst.action);
        let Some(known) = sum.traffic.iter_mut().find(|known| kind(known) == kind(&traffic)) else {
            sum.traffic.push(traffic);
            continue;
        };
        let waste = |traffic: &Traffic| traffic.cost as f64 / traffic.least.max(1) as f64;
        if waste(&traffic) > waste(known) {
            known.worst = traffic.worst;
        }
        known.requests = known.requests.saturating_add(traffic.requests);
        known.cost = known.cost.saturating_add(traffic.cost);
        known.least = known.least.saturating_add(traffic.least);
    }
}
