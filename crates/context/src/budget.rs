//! Decides which launches of a cell or a program are rehearsed, and how far.
//!
//! The budget is counted in warp instructions, not in time, so that a cell finds the same bugs on every run.

use rustc_hash::FxHashMap;
use warpbook_model::command::Launch;
use warpbook_model::device::Check;
use warpbook_model::{KernelId, Site};

/// About 100 ms of the simulator with all its checks on.
const PER_CELL: u64 = 1_000_000;
/// What a repeated launch may take, and the least that a first one is offered while any budget is left.
pub const SHARE: u64 = PER_CELL / 16;
/// Stands for setting up, so that a loop of tiny launches runs out too.
const SET_UP: u64 = PER_CELL / 128;
/// Repeated launches leave this much for sites that have not been reached yet.
const RESERVE: u64 = PER_CELL / 2;
/// Decoding this many bytes of PTX takes as long as running one instruction.
const PTX_BYTES_PER_INSTRUCTION: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allowance {
    Nothing,
    Instructions(u64),
    Unlimited,
}

/// Which further launches of a kernel from one site could be rehearsed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    None,
    /// Those with another shape or other arguments.
    Changed,
    All,
}

struct History {
    rehearsals: u32,
    last: Launch,
}

pub struct Budget {
    pub check: Check,
    left: u64,
    sites: FxHashMap<(Site, KernelId), History>,
}

impl Budget {
    pub fn new(check: Check) -> Self {
        Self { check, left: PER_CELL, sites: FxHashMap::default() }
    }

    pub fn interest(&self, site: Site, kernel: KernelId) -> Interest {
        match (self.check, self.sites.get(&(site, kernel))) {
            (Check::On, _) => Interest::All,
            (Check::Auto, None) if self.left > 0 => Interest::All,
            // A second launch is the first to see what the kernel itself left in memory.
            (Check::Auto, Some(History { rehearsals: 1, .. })) if self.left > RESERVE => Interest::All,
            (Check::Auto, Some(_)) if self.left > RESERVE => Interest::Changed,
            _ => Interest::None,
        }
    }

    pub fn allowance(&self, site: Site, launch: &Launch) -> Allowance {
        match (self.interest(site, launch.kernel), self.sites.get(&(site, launch.kernel))) {
            (Interest::None, _) => Allowance::Nothing,
            (Interest::Changed, Some(History { last, .. })) if last == launch => Allowance::Nothing,
            _ if self.check == Check::On => Allowance::Unlimited,
            (_, Some(_)) => Allowance::Instructions(SHARE),
            (_, None) => Allowance::Instructions((self.left / 3).max(SHARE).min(self.left)),
        }
    }

    /// Pays for decoding a `-G` build, unless that would leave too little to rehearse with.
    pub fn pay_for_decoding(&mut self, ptx_bytes: usize) -> bool {
        let cost = ptx_bytes as u64 / PTX_BYTES_PER_INSTRUCTION;
        let is_possible = self.check == Check::On || cost <= self.left / 3 * 2;
        if is_possible {
            self.left = self.left.saturating_sub(cost);
        }
        is_possible
    }

    /// Pays for a launch that could not be rehearsed after some waiting.
    pub fn pay_for_waiting(&mut self, site: Site, launch: &Launch) {
        self.spend(site, launch, 2 * SHARE);
    }

    pub fn spend(&mut self, site: Site, launch: &Launch, instructions: u64) {
        self.left = self.left.saturating_sub(instructions.saturating_add(SET_UP));
        let key = (site, launch.kernel);
        let rehearsals = self.sites.get(&key).map_or(0, |history| history.rehearsals).saturating_add(1);
        self.sites.insert(key, History { rehearsals, last: launch.clone() });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use warpbook_model::{Dim3, Shape};

    fn launch(line: u32, argument: u32) -> (Site, Launch) {
        let one = Dim3::new(1, 1, 1);
        let (shape, arguments) =
            (Shape { grid: one, block: one, shared_bytes: 0 }, vec![argument.to_le_bytes().to_vec().into()]);
        (
            Site { line, ..Site::default() },
            Launch { kernel: KernelId(1), shape, arguments, cooperative: None },
        )
    }

    /// What each rehearsal ran, of launches that each need `needed` instructions.
    fn rehearse(
        budget: &mut Budget,
        launches: impl Iterator<Item = (Site, Launch)>,
        needed: u64,
    ) -> Vec<u64> {
        let run = |(site, launch)| {
            let Allowance::Instructions(most) = budget.allowance(site, &launch) else { return None };
            budget.spend(site, &launch, most.min(needed));
            Some(most.min(needed))
        };
        launches.filter_map(run).collect()
    }

    #[test]
    fn a_loop_of_equal_launches_is_rehearsed_twice() {
        let launches = (0..10_000).map(|_| launch(1, 0));
        assert_eq!(rehearse(&mut Budget::new(Check::Auto), launches, 10).len(), 2);
    }

    #[test]
    fn a_loop_of_changing_launches_leaves_budget_for_a_later_site() {
        let mut budget = Budget::new(Check::Auto);
        let rehearsed = rehearse(&mut budget, (0..10_000).map(|i| launch(1, i)), 10).len();
        assert!((10..100).contains(&rehearsed), "{rehearsed}");
        let (site, later) = launch(2, 0);
        assert!(matches!(budget.allowance(site, &later), Allowance::Instructions(most) if most > 2 * SHARE));
    }

    #[test]
    fn endless_kernels_share_one_budget() {
        let spent = rehearse(&mut Budget::new(Check::Auto), (0..100).map(|line| launch(line, 0)), u64::MAX);
        assert!(spent.len() >= 6 && spent.iter().sum::<u64>() <= PER_CELL, "{spent:?}");
    }
}
