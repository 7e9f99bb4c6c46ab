//! Runs a kernel on a lazy copy of a device's memory, for its findings alone.

use crate::execute::{Environment, LaunchState, Limits, Stop};
use crate::loaded::LoadedProgram;
use crate::machine::complete;
use crate::memory::{Freed, Memory, Owner};
use crate::observers::Observers;
use crate::{LaunchRequest, Monitor, ObserverSet, Program, Written};
use std::sync::Arc;
use warpbook_model::device::Limit;
use warpbook_model::footprint::Footprint;
use warpbook_model::{Allocation, DeviceAddress, ErrorCode, Finding, SimulatorError};

/// Read-only access to a device's memory.
pub trait MemoryView {
    /// Every live allocation, at the device's own addresses.
    fn allocations(&self) -> Vec<Allocation>;

    /// Allocations that have been freed, none of which overlaps a live one.
    fn freed(&self) -> Vec<Allocation> {
        Vec::new()
    }

    /// Reads a piece of one allocation.
    fn read(&self, from: DeviceAddress, into: &mut [u8]) -> Result<(), ErrorCode>;

    /// What is initialised in the allocation that starts at `allocation`. `None` means all of it.
    fn written(&self, allocation: DeviceAddress) -> Option<&Written>;

    fn limit(&self, limit: Limit) -> u64;

    /// Whether the device has valid addresses that are not listed, as a GPU has once its heap is in use.
    /// Reaching an unknown address then abandons the run, with no finding.
    fn has_unlisted_memory(&self) -> bool;
}

/// A program to run on a copy of a device's memory.
#[derive(Clone, Copy)]
pub struct BoundProgram<'a> {
    pub program: &'a Arc<Program>,
    /// Where the device keeps variables, by PTX symbol. The others start from their initial values.
    pub bindings: &'a [(&'a str, DeviceAddress)],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Coverage {
    /// It ran to its end, or to a proven error.
    Finished,
    /// The budget ran out.
    Partial,
    /// It met something that it cannot know or run.
    Abandoned(SimulatorError),
}

pub struct Rehearsal {
    /// Those made before a partial or abandoned run stopped still hold.
    pub findings: Vec<Finding>,
    /// A proven error, which should stop the real launch, or a cancellation.
    pub error: Option<SimulatorError>,
    /// Warp instructions, with the work of copying memory counted in.
    pub instructions: u64,
    pub coverage: Coverage,
    /// What the blocks that it ran have accessed.
    pub footprint: Footprint,
    /// The most accesses of global and shared memory that one thread made. It is 0 if there was a budget.
    pub busiest_thread_accesses: u64,
    memory: Memory,
}

impl Rehearsal {
    /// Updates what is initialised in one of the device's allocations, once the real launch is under way.
    /// Unless the rehearsal finished, that is all of it: pass only allocations that the launch could write.
    pub fn record_writes(&self, allocation: DeviceAddress, written: &mut Written) {
        if self.coverage != Coverage::Finished {
            written.mark_all();
        } else if let Some(storage) =
            self.memory.region(allocation.0).and_then(|region| region.storage.as_ref())
        {
            storage.report_marks(written);
        }
    }
}

/// Runs the first and last blocks first, until `budget` warp instructions are spent. It never prints.
pub fn rehearse(
    view: &dyn MemoryView,
    bound: BoundProgram,
    launch: &LaunchRequest,
    budget: Option<u64>,
    monitor: &mut dyn Monitor,
) -> Rehearsal {
    MemoryCopy::new(view).rehearse(bound, launch, budget, monitor)
}

/// What it costs to set up a rehearsal, and each allocation in it, in instructions.
const SETUP_COST: u64 = 2000;
const ALLOCATION_COST: u64 = 20;

/// A lazy copy of a device.
pub(crate) struct MemoryCopy<'a> {
    pub view: &'a dyn MemoryView,
    pub memory: Memory,
    pub modules: Vec<Arc<LoadedProgram>>,
}

impl<'a> MemoryCopy<'a> {
    pub fn new(view: &'a dyn MemoryView) -> Self {
        let mut memory = Memory::default();
        view.allocations().into_iter().for_each(|allocation| memory.insert(allocation, Owner::Host, None));
        view.freed()
            .into_iter()
            .for_each(|allocation| memory.remember(Freed { allocation, owner: Owner::Host, by: None }));
        Self { view, memory, modules: Vec::new() }
    }

    pub fn load(&mut self, bound: BoundProgram) -> Result<u32, SimulatorError> {
        let module = LoadedProgram::load(
            self.modules.len(),
            bound.program,
            bound.bindings,
            &mut self.memory,
            u32::MAX.into(),
        )?;
        self.modules.push(Arc::new(module));
        Ok(self.modules.len() as u32 - 1)
    }

    /// The state of a launch on this copy, which ends after `budget` instructions.
    pub fn new_launch<'m>(
        &self,
        monitor: &'m mut dyn Monitor,
        observers: ObserverSet,
        budget: u64,
    ) -> LaunchState<'m>
    where
        'a: 'm,
    {
        let mut state = LaunchState::new(monitor, Observers::new(observers));
        (state.view, state.budget) = (Some(self.view), budget);
        state
    }

    pub fn run(
        &mut self,
        state: &mut LaunchState,
        module: u32,
        launch: &LaunchRequest,
        observers: ObserverSet,
    ) -> Result<(), Box<Stop>> {
        let environment = Environment::new(&self.modules, Limits::of(self.view), 1, observers);
        complete(state.run(environment, &mut self.memory, module, launch))
    }

    pub fn rehearse(
        mut self,
        bound: BoundProgram,
        launch: &LaunchRequest,
        budget: Option<u64>,
        monitor: &mut dyn Monitor,
    ) -> Rehearsal {
        let observers = ObserverSet {
            notes: true,
            footprint: true,
            busiest: budget.is_none(),
            ..ObserverSet::checks(true)
        };
        let mut state = self.new_launch(monitor, observers, budget.unwrap_or(u64::MAX));
        state.charge(SETUP_COST + ALLOCATION_COST * self.memory.regions().len() as u64);
        let stop = match self.load(bound) {
            Ok(module) => self.run(&mut state, module, launch, observers).err(),
            Err(error) => Some(Box::new(Stop::Error(error))),
        };
        let (instructions, skipped) = (state.instructions.get(), state.skipped_blocks);
        let (coverage, stop) = match stop.map(|stop| *stop) {
            _ if state.findings.borrow().has_error() => (Coverage::Finished, None),
            Some(Stop::OutOfBudget) => (Coverage::Partial, None),
            Some(stop @ Stop::Error(SimulatorError::Cancelled)) => (Coverage::Partial, Some(Box::new(stop))),
            // This includes a refusal of the launch's shape, which is for the device itself to make.
            Some(Stop::Error(error)) => (Coverage::Abandoned(error), None),
            None if skipped => (Coverage::Partial, None),
            stop => (Coverage::Finished, stop.map(Box::new)),
        };
        let busiest_thread_accesses = state.observers.borrow().busiest.as_ref().map_or(0, |it| it.accesses());
        let (footprint, outcome) = (state.take_footprint().unwrap_or_default(), state.outcome(stop));
        Rehearsal {
            findings: outcome.findings,
            error: outcome.error,
            instructions,
            coverage,
            footprint,
            busiest_thread_accesses,
            memory: self.memory,
        }
    }
}
