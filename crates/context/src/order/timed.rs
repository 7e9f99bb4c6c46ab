//! Stream races of the launches that a GPU runs between two events, where no rehearsal may delay them.
//!
//! A pair of commands that might race is kept until the cell or the program ends. By then the memory has changed, so
//! only a kernel whose addresses and branches do not depend on what it loads is run, on zeros, for its footprint.

use super::races::Use;
use crate::budget::SHARE;
use crate::device::DeviceView;
use crate::{Context, LoadedKernel, RunMonitor};
use std::cell::OnceCell;
use std::rc::Rc;
use warpbook_model::command::Launch;
use warpbook_model::device::Limit;
use warpbook_model::footprint::{Footprint, Ranges};
use warpbook_model::host_bug::MissingWait;
use warpbook_model::{Allocation, DeviceAddress, ErrorCode};
use warpbook_simulator::{BoundProgram, MemoryView, Written};

/// How many pairs are kept in all, and how many for the same two sites.
const MOST_PAIRS: usize = 16;
const MOST_PAIRS_OF_SITES: usize = 2;

/// A launch that has not been rehearsed.
pub(super) struct TimedLaunch {
    kernel: Rc<LoadedKernel>,
    launch: Launch,
    /// Those that its arguments point into, and its module's variables.
    allocations: Vec<Allocation>,
    footprint: OnceCell<Footprint>,
}

/// Two commands that nothing orders, and that use the same allocation.
pub(super) struct PossibleRace {
    uses: [Use; 2],
    missing: MissingWait,
}

impl TimedLaunch {
    pub fn uses(&self, allocation: &Allocation) -> bool {
        self.allocations.iter().any(|it| it.address == allocation.address)
    }
}

impl MemoryView for TimedLaunch {
    fn allocations(&self) -> Vec<Allocation> {
        self.allocations.clone()
    }

    fn read(&self, _from: DeviceAddress, into: &mut [u8]) -> Result<(), ErrorCode> {
        into.fill(0);
        Ok(())
    }

    fn written(&self, _allocation: DeviceAddress) -> Option<&Written> {
        None
    }

    fn limit(&self, _limit: Limit) -> u64 {
        u32::MAX.into()
    }

    fn has_unlisted_memory(&self) -> bool {
        true
    }
}

impl Use {
    /// All that it may touch.
    fn reach(&self) -> Ranges {
        match &self.timed {
            Some(timed) => timed.allocations.iter().map(|it| it.address.0..it.address.0 + it.bytes).collect(),
            None => self.footprint.by_action().iter().flat_map(|(_, ranges)| ranges.iter()).collect(),
        }
    }
}

impl PossibleRace {
    /// Keeps the pair if it is one, and if there is room for it.
    pub(super) fn keep(kept: &mut Vec<Self>, uses: [&Use; 2], missing: MissingWait) {
        let has_same_sites = |it: &&Self| it.uses.each_ref().map(|it| it.site) == uses.map(|it| it.site);
        if uses.iter().any(|it| it.timed.is_some())
            && kept.len() < MOST_PAIRS
            && kept.iter().filter(has_same_sites).count() < MOST_PAIRS_OF_SITES
            && uses[0].reach().first_shared(&uses[1].reach()).is_some()
        {
            kept.push(Self { uses: uses.map(Use::clone), missing });
        }
    }
}

impl<D: DeviceView + ?Sized> Context<D> {
    pub(super) fn timed_launch(&self, kernel: Rc<LoadedKernel>, launch: Launch) -> Rc<TimedLaunch> {
        let variables = kernel.module.bindings.iter().map(|bound| bound.address);
        let reached = launch.words().chain(variables).filter_map(|address| self.allocations.around(address));
        let mut allocations: Vec<_> = reached.map(|it| it.allocation.clone()).collect();
        allocations.sort_by_key(|it| it.address);
        allocations.dedup_by_key(|it| it.address);
        Rc::new(TimedLaunch { kernel, launch, allocations, footprint: OnceCell::new() })
    }

    fn timed_footprint(&mut self, timed: &TimedLaunch) -> Option<Footprint> {
        let (kernel, module) = (&timed.kernel, &timed.kernel.module);
        if module.outline.asks_about_device
            || module.outline.has_system_scope
            || warpbook_ptx::addresses_depend_on_data(&module.source.ptx, &kernel.source.entry)
        {
            return None;
        }
        let bound = BoundProgram { program: &module.program().ok()?, bindings: &module.addresses() };
        let mut monitor = RunMonitor::new(&mut self.reporter, self.settings, false);
        let run = kernel.simulate(&kernel.source.entry, &timed.launch, |request| {
            warpbook_simulator::rehearse(timed, bound, request, Some(SHARE), &mut monitor)
        });
        // Which values it changed cannot be known from zeros.
        Some(Footprint { changed: Ranges::default(), ..run.footprint })
    }

    /// Tells of the races among the pairs that have been kept.
    pub fn review_timed_launches(&mut self) {
        for PossibleRace { mut uses, missing } in std::mem::take(&mut self.order.uses.possible_races) {
            for Use { timed, footprint, .. } in &mut uses {
                if let Some(timed) = timed {
                    let find = || self.timed_footprint(timed).unwrap_or_default();
                    footprint.clone_from(timed.footprint.get_or_init(find));
                }
            }
            self.reporter.hold(self.race(&uses[0], &uses[1], missing));
        }
        self.report_findings();
    }
}
