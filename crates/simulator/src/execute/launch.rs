//! One launch from the host, with all that it launches in turn.
//!
//! A parent cannot wait for its children, so it is a valid order to run them once its whole grid has ended:
//! first the ordinary ones, each with its own descendants, and then the tail launches.

use super::{Environment, Executor, Grid, Step, Stop, fail, stop};
use crate::diagnose::Findings;
use crate::memory::{Memory, Owner, Storage};
use crate::observers::Observers;
use crate::{LaunchRequest, MemoryView, Monitor, Outcome, Progress};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};
use warpbook_model::footprint::Footprint;
use warpbook_model::profile::Profile;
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
    /// Present if a GPU could run it beside the grid that launched it.
    pub child_number: Option<u64>,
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
    /// Shared with the [`crate::Machine`], which sets its breakpoint between runs.
    pub observers: Rc<RefCell<Observers>>,
    pub findings: RefCell<Findings>,
    /// Warp instructions, with other work counted in.
    pub instructions: Cell<u64>,
    /// The count of instructions at which to stop.
    pub budget: u64,
    /// The count at which to start no more blocks, unless a sampler wants them.
    pub admission_limit: u64,
    /// Whether a block was left unfinished for want of budget.
    pub skipped_blocks: bool,
    pub children: Vec<Work>,
    pub tail_children: Vec<Work>,
    /// The child launches that cannot end before the running grid does: its ancestors, and their tail launches.
    pub outstanding: usize,
    pub grids_started: u32,
    pub children_launched: u64,
    /// The only blocks of the first grid to run, in order.
    pub chosen_blocks: Option<std::ops::Range<u64>>,
    pub follower: Option<RefCell<&'a mut dyn crate::follow::Follower>>,
    pub sampler: Option<RefCell<&'a mut dyn crate::sampling::Sampler>>,
}

impl<'a> LaunchState<'a> {
    pub fn new(monitor: &'a mut dyn Monitor, observers: Observers) -> Self {
        Self {
            monitor,
            last_monitored: Instant::now(),
            progress: Progress { blocks_done: 0, blocks: 0 },
            view: None,
            observers: Rc::new(observers.into()),
            findings: RefCell::default(),
            instructions: Cell::new(0),
            budget: u64::MAX,
            admission_limit: u64::MAX,
            skipped_blocks: false,
            children: Vec::new(),
            tail_children: Vec::new(),
            outstanding: 0,
            grids_started: 0,
            children_launched: 0,
            chosen_blocks: None,
            follower: None,
            sampler: None,
        }
    }

    #[inline(always)]
    pub fn charge(&self, instructions: u64) {
        self.instructions.update(|count| count + instructions);
    }

    pub fn print(&mut self, text: &[u8]) {
        if self.view.is_none() && !self.findings.borrow().has_error() {
            self.monitor.print(text);
        }
    }

    /// Stops a launch that is cancelled or over its budget.
    pub fn check_in(&mut self) -> Step {
        if self.instructions.get() >= self.budget {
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

    pub async fn run(
        &mut self,
        environment: Environment<'_>,
        memory: &mut Memory,
        module: u32,
        launch: &LaunchRequest<'_>,
    ) -> Step {
        let request = request(environment, module, launch).or_else(fail)?;
        self.progress.blocks = request.shape.grid.volume();
        let mut pending = vec![(Work::Grid(request), 0)];
        while let Some((work, outstanding)) = pending.pop() {
            self.outstanding = outstanding;
            match work {
                Work::Grid(request) => self.run_grid(environment, memory, &request).await?,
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
            // A tail launch starts once its parent has ended, and any other child keeps its parent from ending.
            let with_children = outstanding + self.tail_children.len() + 1;
            pending.extend(self.tail_children.drain(..).rev().zip(outstanding..));
            pending.extend(self.children.drain(..).rev().map(|child| (child, with_children)));
            self.check_in().or_else(|stop| if pending.is_empty() { Ok(()) } else { Err(stop) })?;
        }
        Ok(())
    }

    /// The contents of the region that holds `address`, and where that starts.
    pub fn storage(&self, memory: &mut Memory, address: u64) -> Step<Option<(Rc<Storage>, DeviceAddress)>> {
        let Some(region) = memory.region_mut(address) else { return Ok(None) };
        let (start, bytes) = (region.allocation.address, region.allocation.bytes);
        if let (None, Some(view)) = (&region.storage, self.view) {
            region.storage = Storage::lazy_copy(view, start, bytes).map(Rc::new);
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
            Some(Ok(true)) => self.charge(PAGE_COST),
            Some(Err(code)) => return fail(SimulatorError::Unknowable(Unknowable::Unreadable(code))),
            _ => {}
        }
        Ok(())
    }

    fn open(&mut self, memory: &mut Memory, address: u64, bytes: u64) -> Step<(Rc<Storage>, usize)> {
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

    async fn run_grid(
        &mut self,
        environment: Environment<'_>,
        memory: &mut Memory,
        request: &PendingGrid,
    ) -> Step {
        // What `grid.sync()` expects: a size, and a counter that starts at zero.
        let workspace = request.cooperative.then(|| crate::memory::Bytes::zeroed(8)).flatten();
        let workspace = workspace
            .map(|bytes| memory.add(Storage::initialised(bytes), Owner::Runtime, DataType::Void, None).0);
        let grid = Grid::new(environment, memory, request, workspace.unwrap_or(0))?;
        self.grids_started += 1;
        self.observers.borrow_mut().start_grid();
        let mut executor = Executor::new(&grid, self);
        let result = executor.run_grid().await;
        let changed = executor.into_changed_regions();
        *memory = grid.into_memory();
        for address in changed.into_iter().filter(|_| !environment.tracks_writes) {
            if let Some(storage) =
                memory.region_mut(address).and_then(|region| Rc::get_mut(region.storage.as_mut()?))
            {
                storage.written.mark_all();
            }
        }
        workspace.into_iter().for_each(|address| memory.remove(address, None));
        if self.findings.borrow().has_error() { stop(Stop::Ended) } else { result }
    }

    /// The counts, if they were taken.
    pub fn take_profile(&self, launch: &LaunchRequest, was_cut_short: bool) -> Option<Profile> {
        let blocks_run = self.progress.blocks_done.min(launch.shape.grid.volume()).max(1);
        Some(self.observers.borrow_mut().counts.take()?.finish(launch, blocks_run, was_cut_short))
    }

    /// What the launch has accessed, if that was observed.
    pub fn take_footprint(&self) -> Option<Footprint> {
        Some(self.observers.borrow_mut().footprint.take()?.finish())
    }

    pub fn outcome(self, stop: Option<Box<Stop>>) -> Outcome {
        let (findings, fault) = self.findings.into_inner().finish();
        // Any other stop comes with an error finding, or is handled by whoever set the budget.
        let error = fault.or_else(|| if let Stop::Error(error) = *stop? { Some(error) } else { None });
        Outcome { findings, error }
    }
}

fn request(
    environment: Environment,
    module: u32,
    launch: &LaunchRequest,
) -> Result<PendingGrid, SimulatorError> {
    let program = environment.modules.get(module as usize).map(|module| &module.program);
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
        child_number: None,
    })
}
