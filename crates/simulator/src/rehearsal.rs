//! Runs a kernel on a lazy copy of a device's memory, for its findings alone.

use crate::execute::{Device, Limits, Session, Stop};
use crate::memory::{Freed, Memory, Owner};
use crate::module::Module;
use crate::{Allocation, Launch, Monitor, Program, Written};
use std::sync::Arc;
use warpbook_model::device::Limit;
use warpbook_model::{DeviceAddress, Failure, Finding};

/// A device whose memory is borrowed. It is never written.
pub trait Lender {
    /// Every live allocation, at the device's own addresses.
    fn allocations(&self) -> Vec<Allocation>;

    /// Allocations that have been freed, none of which overlaps a live one.
    fn freed(&self) -> Vec<Allocation> {
        Vec::new()
    }

    /// Reads a piece of one allocation.
    fn read(&self, from: DeviceAddress, into: &mut [u8]) -> Result<(), Failure>;

    /// What is initialised in the allocation that starts at `allocation`. `None` means all of it.
    fn written(&self, allocation: DeviceAddress) -> Option<&Written>;

    fn limit(&self, limit: Limit) -> u64;

    /// Whether the device has valid addresses that are not listed, as a GPU has once its heap is in use.
    /// Reaching an unknown address then abandons the run, with no finding.
    fn has_unlisted_memory(&self) -> bool;
}

/// A program to run on borrowed memory.
#[derive(Clone, Copy)]
pub struct Guest<'a> {
    pub program: &'a Arc<Program>,
    /// Where the lender keeps variables, by PTX symbol. The others start from their initial values.
    pub bindings: &'a [(&'a str, DeviceAddress)],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Coverage {
    /// It ran to its end, or to a proven error.
    Finished,
    /// The budget ran out.
    Partial,
    /// It met something that it cannot know or run. The reason is for the learner.
    Abandoned(String),
}

pub struct Rehearsal {
    /// Those made before a partial or abandoned run stopped still hold.
    pub findings: Vec<Finding>,
    /// A proven error, which should stop the real launch, or a cancellation.
    pub failure: Option<Failure>,
    /// Warp instructions, with the work of copying memory counted in.
    pub instructions: u64,
    pub coverage: Coverage,
    memory: Memory,
}

impl Rehearsal {
    /// Updates what is initialised in one of the lender's allocations, once the real launch is under way.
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
    lender: &dyn Lender,
    guest: Guest,
    launch: &Launch,
    budget: Option<u64>,
    monitor: &mut dyn Monitor,
) -> Rehearsal {
    Stage::new(lender).rehearse(guest, launch, budget, monitor)
}

/// What it costs to set up a rehearsal, and each allocation in it, in instructions.
const SETUP_COST: u64 = 2000;
const ALLOCATION_COST: u64 = 20;

/// A lazy copy of a device.
pub(crate) struct Stage<'a> {
    pub lender: &'a dyn Lender,
    pub memory: Memory,
    pub modules: Vec<Arc<Module>>,
}

impl<'a> Stage<'a> {
    pub fn new(lender: &'a dyn Lender) -> Self {
        let mut memory = Memory::default();
        lender.allocations().into_iter().for_each(|allocation| memory.insert(allocation, Owner::Host, None));
        lender
            .freed()
            .into_iter()
            .for_each(|allocation| memory.remember(Freed { allocation, owner: Owner::Host, by: None }));
        Self { lender, memory, modules: Vec::new() }
    }

    pub fn load(&mut self, guest: Guest) -> Result<u32, Failure> {
        let module = Module::load(
            self.modules.len(),
            guest.program,
            guest.bindings,
            &mut self.memory,
            u32::MAX.into(),
        )?;
        self.modules.push(Arc::new(module));
        Ok(self.modules.len() as u32 - 1)
    }

    pub fn launch(
        &mut self,
        session: &mut Session<'_>,
        module: u32,
        launch: &Launch,
        checks: bool,
    ) -> Result<(), Box<Stop>> {
        let device = Device { modules: &self.modules, limits: Limits::of(self.lender), threads: 1, checks };
        session.launch(device, &mut self.memory, module, launch)
    }

    pub fn rehearse(
        mut self,
        guest: Guest,
        launch: &Launch,
        budget: Option<u64>,
        monitor: &mut dyn Monitor,
    ) -> Rehearsal {
        let mut session = Session::borrowing(monitor, self.lender, budget);
        session.instructions = SETUP_COST + ALLOCATION_COST * self.memory.regions().len() as u64;
        let stop = match self.load(guest) {
            Ok(module) => self.launch(&mut session, module, launch, true).err(),
            Err(failure) => Some(Box::new(Stop::Unknowable(failure.message))),
        };
        let (instructions, skipped) = (session.instructions, session.skipped_blocks);
        let (coverage, stop) = match stop.map(|stop| *stop) {
            _ if session.findings.has_error() => (Coverage::Finished, None),
            Some(Stop::OutOfBudget) => (Coverage::Partial, None),
            Some(Stop::Unknowable(reason)) => (Coverage::Abandoned(reason), None),
            Some(Stop::Unsupported(feature)) => {
                (Coverage::Abandoned(crate::report::unsupported(&feature).message), None)
            }
            Some(stop @ Stop::Cancelled) => (Coverage::Partial, Some(Box::new(stop))),
            // The device itself is the judge of a launch's shape.
            Some(Stop::Refused(failure)) => (Coverage::Abandoned(failure.message), None),
            None if skipped => (Coverage::Partial, None),
            stop => (Coverage::Finished, stop.map(Box::new)),
        };
        let outcome = session.outcome(stop);
        Rehearsal {
            findings: outcome.findings,
            failure: outcome.failure,
            instructions,
            coverage,
            memory: self.memory,
        }
    }
}
