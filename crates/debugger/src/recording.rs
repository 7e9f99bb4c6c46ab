//! What a trace keeps: the launches of its closure, the host's writes between them, and the memory before them.

use crate::replay::{BUDGET, DebugLaunch, DeviceMemory, Run, Step};
use crate::snapshot::Snapshot;
use crate::view::TraceView;
use crate::why::{self, Cause};
use crate::{Result, assignments, recorder};
use warpbook_model::command::addresses_in;
use warpbook_model::{DataType, DeviceAddress, Dim3};
use warpbook_simulator::{Inspection, MemoryView, Monitor};

/// The warp instructions for all the launches. Those that come once they are spent count as too large.
const TOTAL_BUDGET: u64 = 3 * BUDGET;

/// How a launch went on the recording's own copy of the memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Finished,
    /// The trace ends with it.
    Faulted,
    /// The device must run it, and its results be recorded as writes, before anything else is recorded.
    TooLarge,
}

pub struct Recording {
    snapshot: Snapshot,
    layout: Inspection,
    steps: Vec<Step>,
    /// The memory after this many steps, while more may come.
    latest: Option<(Inspection, usize)>,
    may_hold_pointers: fn(&DataType) -> bool,
}

impl Recording {
    pub fn new(may_hold_pointers: fn(&DataType) -> bool) -> Self {
        let (snapshot, layout, steps, latest) = Default::default();
        Self { snapshot, layout, steps, latest, may_hold_pointers }
    }

    fn keep(
        &mut self,
        device: &dyn MemoryView,
        addresses: impl Iterator<Item = DeviceAddress>,
    ) -> Result<()> {
        // The copy may have given a new allocation's address to a variable of its own.
        if self.snapshot.list(device) {
            self.latest = None;
        }
        self.snapshot.keep(device, addresses, self.may_hold_pointers)
    }

    /// The device need not have run the earlier launches, unless one was too large.
    pub fn add_launch(
        &mut self,
        device: DeviceMemory,
        launch: DebugLaunch,
        monitor: &mut dyn Monitor,
    ) -> Result<Ending> {
        let passed = launch.arguments.iter().flat_map(|argument| addresses_in(argument));
        self.keep(device.view, passed.chain(launch.bindings.iter().map(|&(_, address)| address)))?;
        self.layout = device.layout.unchanged();

        let (copy, done) = self.latest.take().unwrap_or_else(|| (self.layout.unchanged(), 0));
        let mut run = Run { view: &self.snapshot, copy };
        self.steps[done..].iter().try_for_each(|step| run.take(step, monitor))?;
        let spent: u64 = self.steps.iter().filter_map(Step::launched).map(|it| it.instructions).sum();
        let launched = run.try_out(launch, BUDGET.min(TOTAL_BUDGET.saturating_sub(spent)), monitor)?;
        let ending = match (launched.has_faulted, launched.is_whole) {
            (true, _) => Ending::Faulted,
            (false, true) => Ending::Finished,
            (false, false) => Ending::TooLarge,
        };
        self.steps.push(Step::Launch(launched));
        self.latest = Some((run.copy, self.steps.len()));
        Ok(ending)
    }

    /// Takes bytes that the device now holds, from the host or else from the launch that `by` names.
    pub fn add_write(
        &mut self,
        device: &dyn MemoryView,
        (to, bytes): (DeviceAddress, u64),
        by: Option<&str>,
    ) -> Result<()> {
        // Any other allocation is copied whole when a launch first reaches it.
        if bytes > 0 && self.snapshot.has_copied(to) {
            let (contents, gaps) = self.snapshot.fetch(device, to, bytes)?;
            if self
                .snapshot
                .around(to)
                .is_some_and(|allocation| (self.may_hold_pointers)(&allocation.element))
            {
                self.keep(device, addresses_in(&contents))?;
            }
            self.steps.push(Step::Write { to, contents, gaps, by: by.map(String::from) });
        }
        Ok(())
    }

    /// Takes a copy that the device has just made.
    pub fn add_copy(
        &mut self,
        device: &dyn MemoryView,
        to: DeviceAddress,
        from: DeviceAddress,
        bytes: u64,
    ) -> Result<()> {
        if bytes > 0 && to != from && (self.snapshot.has_copied(from) || self.snapshot.has_copied(to)) {
            self.keep(device, [to, from].into_iter())?;
            self.steps.push(Step::Copy { to, from, bytes });
        }
        Ok(())
    }

    pub fn has_launch(&self) -> bool {
        self.steps.iter().any(|step| step.launched().is_some())
    }

    /// Drops what only further steps would need.
    pub fn close(&mut self) {
        self.latest = None;
    }

    fn memory(&self) -> DeviceMemory<'_> {
        DeviceMemory { view: &self.snapshot, layout: &self.layout }
    }

    /// With no `block`, it is that of the fault or of the first finding, or else the first.
    pub fn view(&self, block: Option<Dim3>, monitor: &mut dyn Monitor) -> Result<TraceView> {
        recorder::view(self.memory(), &self.steps, block, monitor)
    }

    /// Each value that is assigned to a variable in one thread of the last launch.
    pub fn values(
        &self,
        variable: &str,
        block: Dim3,
        thread: Dim3,
        monitor: &mut dyn Monitor,
    ) -> Result<Vec<f64>> {
        assignments::values(self.memory(), &self.steps, variable, (block, thread), monitor)
    }

    /// Where element `index` of the buffer at `buffer` has its last value from.
    pub fn why(
        &self,
        buffer: DeviceAddress,
        element: &DataType,
        index: u64,
        monitor: &mut dyn Monitor,
    ) -> Result<Cause> {
        let address = buffer.offset(index * element.size());
        why::explain(self.memory(), &self.steps, why::Subject { address, element, index }, monitor)
    }
}

impl DebugLaunch {
    /// The view of this launch alone, on memory that need not be kept.
    pub fn view(
        self,
        device: DeviceMemory,
        block: Option<Dim3>,
        monitor: &mut dyn Monitor,
    ) -> Result<TraceView> {
        let launched = device.start().try_out(self, BUDGET, monitor)?;
        recorder::view(device, &[Step::Launch(launched)], block, monitor)
    }
}
