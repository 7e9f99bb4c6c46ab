//! Runs launches on a copy of a device's memory, and counts what they do.

use crate::execute::Stop;
use crate::loaded::LoadedProgram;
use crate::memory::{Memory, Owner};
use crate::rehearsal::MemoryCopy;
use crate::sampling::Sampler;
use crate::{BoundProgram, LaunchRequest, MemoryView, Monitor, ObserverSet, Outcome};
use std::cell::RefCell;
use std::sync::Arc;
use warpbook_model::SimulatorError;
use warpbook_model::profile::Profile;

/// A copy of a device's memory, on which each launch sees what the earlier ones wrote. It never prints.
///
/// Pages are copied when they are first touched, so the device's memory should not change meanwhile.
/// [`crate::Simulator::inspection`] gives one that also has that simulator's heap and function pointers.
#[derive(Default)]
pub struct Inspection {
    pub(crate) memory: Memory,
    pub(crate) modules: Vec<Arc<LoadedProgram>>,
    /// The modules that it has loaded itself.
    pub(crate) own_modules: Vec<u32>,
}

impl Inspection {
    /// Runs an optimised build, without checks. If all its blocks would take more than about `budget` warp
    /// instructions, it runs a sample of them from all over the grid, as large as the sampler wants.
    pub fn launch(
        &mut self,
        (view, bound): (&dyn MemoryView, BoundProgram),
        launch: &LaunchRequest,
        budget: u64,
        sampler: Option<&mut dyn Sampler>,
        monitor: &mut dyn Monitor,
    ) -> Result<Profile, Outcome> {
        let observers = ObserverSet { counts: true, sampler: true, ..ObserverSet::default() };
        self.with_copy(view, bound, |copy, module| {
            let mut state = copy.new_launch(monitor, observers, u64::MAX);
            state.admission_limit = budget;
            state.sampler = sampler.map(|sampler| RefCell::new(sampler as &mut dyn Sampler));
            match copy.run(&mut state, module, launch, observers) {
                Err(stop) if !matches!(*stop, Stop::OutOfBudget) => Err(state.outcome(Some(stop))),
                result => state.take_profile(launch, result.is_err()).ok_or_else(|| state.outcome(None)),
            }
        })?
    }

    /// Enters the allocations that the device has made since the last call.
    pub(crate) fn add_allocations(&mut self, view: &dyn MemoryView) {
        for allocation in view.allocations() {
            if self.memory.is_vacant(allocation.address.0, allocation.bytes)
                && !self.memory.has_freed(allocation.address.0)
            {
                self.memory.insert(allocation, Owner::Host, None);
            }
        }
    }

    /// Calls `run` with the copy, and the index of the program's module there.
    pub(crate) fn with_copy<'a, T>(
        &mut self,
        view: &'a dyn MemoryView,
        bound: BoundProgram,
        run: impl FnOnce(&mut MemoryCopy<'a>, u32) -> T,
    ) -> Result<T, SimulatorError> {
        self.add_allocations(view);
        let loaded = self
            .own_modules
            .iter()
            .copied()
            .find(|&index| Arc::ptr_eq(&self.modules[index as usize].program, bound.program));
        let mut copy = MemoryCopy {
            view,
            memory: std::mem::take(&mut self.memory),
            modules: std::mem::take(&mut self.modules),
        };
        let module =
            loaded.map_or_else(|| copy.load(bound).inspect(|&index| self.own_modules.push(index)), Ok);
        let result = module.map(|module| run(&mut copy, module));
        (self.memory, self.modules) = (copy.memory, copy.modules);
        result
    }
}
