//! One launch from the host, with all that it launches in turn.
//!
//! A parent cannot wait for its children, so it is a valid order to run them once its whole grid has ended:
//! first the ordinary ones, each with its own descendants, and then the tail launches.

use super::{Environment, Executor, Grid, Step, Stop, fail, stop};
use crate::diagnose::Findings;
use crate::memory::{Memory, Owner, Storage};
use crate::profile::Counter;
use crate::{LaunchRequest, MemoryView, Monitor, Outcome, Progress};
use std::sync::Arc;
use std::time::{Duration, Instant};
use warpbook_model::{DataType, DeviceAddress, Shape, SimulatorError, SourceLine, Unknowable};

const MONITOR_INTERVAL: Duration = Duration::from_millis(5);

/// A grid that is yet to run.
pub struct PendingGrid {
    pub module: u32,
    pub function: u32,
    pub name: String,
    pub shape: Shape,
    pub parameters: Vec<u8>,
    pub cooperative: bool,
}

/// What device code has asked to be done after it.
pub enum Work {
    Grid(PendingGrid),
    Copy { to: u64, from: u64, bytes: u64 },
    Fill { to: u64, byte: u8, bytes: u64 },
    Free(u64, Option<SourceLine>),
}

pub struct LaunchState<'a> {
    monitor: &'a mut dyn Monitor,
    last_monitored: Instant,
    pub progress: Progress,
    pub view: Option<&'a dyn MemoryView>,
    pub findings: Findings,
    pub instructions: u64,
    /// The count of instructions at which to stop.
    pub budget: u64,
    /// The count at which to start no more blocks.
    pub admission_limit: u64,
    pub counter: Option<Box<Counter>>,
    /// Whether a block was left unfinished for want of budget.
    pub skipped_blocks: bool,
    pub children: Vec<Work>,
    pub tail_children: Vec<Work>,
}

impl<'a> LaunchState<'a> {
    pub fn new(monitor: &'a mut dyn Monitor) -> Self {
        Self {
            monitor,
            last_monitored: Instant::now(),
            progress: Progress { blocks_done: 0, blocks: 0 },
            view: None,
            findings: Findings::default(),
            instructions: 0,
            budget: u64::MAX,
            admission_limit: u64::MAX,
            counter: None,
            skipped_blocks: false,
            children: Vec::new(),
            tail_children: Vec::new(),
        }
    }

    pub fn on_copy(monitor: &'a mut dyn Monitor, view: &'a dyn MemoryView, budget: Option<u64>) -> Self {
        Self { view: Some(view), budget: budget.unwrap_or(u64::MAX), ..Self::new(monitor) }
    }

    pub fn print(&mut self, text: &[u8]) {
        if self.view.is_none() && !self.findings.has_error() {
            self.monitor.print(text);
        }
    }

    /// Stops a launch that is cancelled or over its budget.
    pub fn check_in(&mut self) -> Step {
        if self.instructions >= self.budget {
            return stop(Stop::OutOfBudget);
        }
        if self.last_monitored.elapsed() >= MONITOR_INTERVAL {
            self.last_monitored = Instant::now();
            if !self.monitor.proceed(self.progress) {
                return fail(SimulatorError::Cancelled);
            }
        }
        Ok(())
    }

    pub fn launch(
        &mut self,
        device: Environment,
        memory: &mut Memory,
        module: u32,
        launch: &LaunchRequest,
    ) -> Step {
        let request = request(device, module, launch).or_else(fail)?;
        self.progress.blocks = request.shape.grid.volume();
        let mut pending = vec![Work::Grid(request)];
        while let Some(work) = pending.pop() {
            match work {
                Work::Grid(request) => self.run_grid(device, memory, &request)?,
                Work::Free(address, by) => memory.remove(address, by),
                Work::Fill { to, byte, bytes } => {
                    let (target, offset) = self.open(memory, to, bytes)?;
                    target.bytes.fill(offset, bytes as usize, byte);
                    target.written.set(offset as u64..offset as u64 + bytes, true);
                }
                Work::Copy { to, from, bytes } => {
                    let ((target, offset), (source, start)) =
                        (self.open(memory, to, bytes)?, self.open(memory, from, bytes)?);
                    target.bytes.copy_from(offset, &source.bytes, start, bytes as usize);
                    target.written.set(offset as u64..offset as u64 + bytes, true);
                }
            }
            pending.extend(self.tail_children.drain(..).rev().chain(self.children.drain(..).rev()));
            self.check_in().or_else(|stop| if pending.is_empty() { Ok(()) } else { Err(stop) })?;
        }
        Ok(())
    }

    /// The contents of the region that holds `address`, and where that starts.
    pub fn storage(&self, memory: &mut Memory, address: u64) -> Step<Option<(Arc<Storage>, DeviceAddress)>> {
        let Some(region) = memory.region_mut(address) else { return Ok(None) };
        let (start, bytes) = (region.allocation.address, region.allocation.bytes);
        if let (None, Some(view)) = (&region.storage, self.view) {
            region.storage = Storage::lazy_copy(view, start, bytes).map(Arc::new);
        }
        match &region.storage {
            Some(storage) => Ok(Some((storage.clone(), start))),
            None => fail(SimulatorError::HostOutOfMemory),
        }
    }

    /// Makes a page of a copy readable.
    #[inline]
    pub fn fetch(&mut self, storage: &Storage, start: DeviceAddress, offset: usize) -> Step {
        /// What fetching a page costs, in instructions.
        const PAGE_COST: u64 = 1000;
        match self.view.map(|view| storage.fetch(view, start, offset)) {
            Some(Ok(true)) => self.instructions += PAGE_COST,
            Some(Err(code)) => return fail(SimulatorError::Unknowable(Unknowable::Unreadable(code))),
            _ => {}
        }
        Ok(())
    }

    fn open(&mut self, memory: &mut Memory, address: u64, bytes: u64) -> Step<(Arc<Storage>, usize)> {
        let found =
            self.storage(memory, address)?.map(|(storage, start)| (storage, start, address - start.0));
        let Some((storage, start, offset)) =
            found.filter(|(storage, _, at)| bytes <= storage.bytes.len() as u64 - at)
        else {
            return fail(SimulatorError::InvalidRange { address: DeviceAddress(address), bytes });
        };
        let pages = (offset..offset + bytes).step_by(Storage::PAGE).chain([offset + bytes.saturating_sub(1)]);
        pages.into_iter().try_for_each(|at| self.fetch(&storage, start, at as usize))?;
        Ok((storage, offset as usize))
    }

    fn run_grid(&mut self, device: Environment, memory: &mut Memory, request: &PendingGrid) -> Step {
        // What `grid.sync()` expects: a size, and a counter that starts at zero.
        let workspace = request.cooperative.then(|| crate::memory::Bytes::zeroed(8)).flatten();
        let workspace = workspace
            .map(|bytes| memory.add(Storage::initialised(bytes), Owner::Runtime, DataType::Void, None).0);
        let grid = Grid::new(device, memory, request, workspace.unwrap_or(0))?;
        let mut executor = Executor::new(&grid, self);
        let result = executor.run_grid();
        let changed = executor.into_changed_regions();
        *memory = grid.into_memory();
        // Without checks nothing tracks which bytes were written, so all of them may have been.
        for address in changed.into_iter().filter(|_| !device.checks) {
            if let Some(storage) =
                memory.region_mut(address).and_then(|region| Arc::get_mut(region.storage.as_mut()?))
            {
                storage.written.mark_all();
            }
        }
        workspace.into_iter().for_each(|address| memory.remove(address, None));
        if self.findings.has_error() { stop(Stop::Ended) } else { result }
    }

    pub fn outcome(self, stop: Option<Box<Stop>>) -> Outcome {
        let (findings, fault) = self.findings.finish();
        // Any other stop comes with an error finding, or is handled by whoever set the budget.
        let error = fault.or_else(|| if let Stop::Error(error) = *stop? { Some(error) } else { None });
        Outcome { findings, error }
    }
}

fn request(device: Environment, module: u32, launch: &LaunchRequest) -> Result<PendingGrid, SimulatorError> {
    let program = device.modules.get(module as usize).map(|module| &module.program);
    let Some((program, function)) =
        program.and_then(|program| Some((program, program.kernel_index(launch.entry)?)))
    else {
        return Err(SimulatorError::NoSuchKernel(launch.name.into()));
    };
    let layout = &program.code.functions[function as usize].layout;
    if !layout.iter().map(|&(_, size)| size as usize).eq(launch.arguments.iter().map(|bytes| bytes.len())) {
        return Err(SimulatorError::WrongArguments(launch.name.into()));
    }
    let mut parameters = Vec::new();
    for (&(offset, _), bytes) in layout.iter().zip(launch.arguments) {
        parameters.resize(offset as usize, 0);
        parameters.extend_from_slice(bytes);
    }
    Ok(PendingGrid {
        module,
        function,
        name: launch.name.into(),
        shape: launch.shape,
        parameters,
        cooperative: launch.cooperative,
    })
}
