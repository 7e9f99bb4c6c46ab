//! Adds up the profiles of a trial's launches, kernel by kernel.

use warpbook_model::KernelId;
use warpbook_model::profile::{Array, Line, Profile, Traffic};
use warpbook_model::trial::Launches;

#[derive(Default)]
pub struct Tally {
    pub names: Vec<String>,
    pub kernels: Vec<(KernelId, Launches)>,
}

impl Tally {
    pub fn name(&mut self, name: &str) {
        if self.names.iter().all(|known| known != name) {
            self.names.push(name.into());
        }
    }

    pub fn add(&mut self, kernel: KernelId, mut profile: Profile) {
        let (blocks, blocks_run, cut_short) =
            (profile.shape.grid.volume(), profile.blocks_run, profile.cut_short);
        let warps = blocks.saturating_mul(profile.shape.block.volume().div_ceil(32));
        scale(&mut profile.lines, blocks, blocks_run.max(1));
        let Some((_, all)) = self.kernels.iter_mut().find(|(known, _)| *known == kernel) else {
            return self
                .kernels
                .push((kernel, Launches { count: 1, profile, blocks, blocks_run, warps, cut_short }));
        };
        all.count += 1;
        all.blocks = all.blocks.saturating_add(blocks);
        all.blocks_run += blocks_run;
        all.warps = all.warps.saturating_add(warps);
        all.cut_short |= cut_short;
        profile.lines.into_iter().for_each(|line| absorb(&mut all.profile, line, &profile.arrays));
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
