//! CUDA's device model: allocations, modules, streams and events, and the validation and rehearsal of commands.
//!
//! A front end, for cells or for whole programs, turns its caller's requests into calls of one [`Context`]. Over a
//! [`Device`], the context carries them out. Over a [`DeviceView`], someone else does, as NVIDIA's runtime does
//! for a program on a GPU, and the context follows: it keeps the same tables, and makes the same checks.

mod allocations;
mod budget;
mod commands;
mod debugging;
mod device;
mod faults;
mod initialised;
mod memory;
mod modules;
mod order;
mod pinned;
mod progress;
mod rehearsal;
mod reporter;
mod routines;
mod settings;
mod simulated;
mod snapshot;
mod streams;
mod textures;
mod timing;
mod trial;
mod unfinished;
mod usage;

pub use allocations::{AllocationKind, Allocations, NULL_REACH, TrackedAllocation, check_size};
pub use budget::Interest;
pub use device::{Device, DeviceView, MemoryAccess, ReadMemory, Result, Work};
pub use initialised::Unseen;
pub use modules::{Binding, LoadedKernel, LoadedModule};
pub use order::{Clock, Movement};
pub use progress::RunMonitor;
pub use reporter::Client;
pub use settings::Settings;
pub use simulated::SimulatedDevice;
pub use snapshot::Snapshot;
pub use streams::{StreamOptions, Streams};
pub use warpbook_simulator::{Rehearsal, hardware};

use budget::Budget;
use initialised::Initialised;
use modules::Modules;
use reporter::Reporter;
use std::cell::Cell;
use warpbook_model::Site;
use warpbook_model::command::Wait;
use warpbook_model::device::{Check, Limit, Properties};

pub struct Context<D: ?Sized = dyn Device> {
    device: Box<D>,
    settings: Settings,
    reporter: Reporter,
    allocations: Allocations,
    initialised: Initialised,
    modules: Modules,
    streams: Streams,
    textures: rustc_hash::FxHashMap<warpbook_model::texture::Texture, u64>,
    order: order::Order,
    /// On the simulator, the launch between [`Self::start`] and [`Self::finish`], if its footprint is wanted.
    running: Option<order::RunningLaunch>,
    /// Where the latest launch was made.
    launch_site: Site,
    /// Whether a command of this cell or program has been refused or has faulted.
    has_had_failure: Cell<bool>,
    budget: Budget,
    /// The size that the heap was set to. The default heap is not counted.
    heap_bytes: u64,
    /// The limits that have been set.
    limits: Vec<(Limit, u64)>,
    unfinished: unfinished::Unfinished,
    trial: Option<trial::Trial>,
    timing: timing::Timing,
    debugging: debugging::Debugging,
    /// Whether a launch is rehearsed even between two events, whose time then leaves the rehearsal out. That is
    /// exact only on the simulator.
    pub rehearses_while_timing: bool,
}

impl<D: DeviceView + ?Sized> Context<D> {
    pub fn new(device: Box<D>, settings: Settings, client: Box<dyn Client>) -> Self {
        Self {
            initialised: Initialised::new(matches!(device.memory(), MemoryAccess::Gpu(_))),
            device,
            settings,
            reporter: Reporter::new(client),
            allocations: Allocations::default(),
            modules: Modules::default(),
            streams: Streams::default(),
            textures: Default::default(),
            order: Default::default(),
            running: None,
            launch_site: Site::default(),
            has_had_failure: false.into(),
            budget: Budget::new(Check::default()),
            heap_bytes: 0,
            limits: Vec::new(),
            unfinished: Default::default(),
            trial: None,
            timing: Default::default(),
            debugging: Default::default(),
            rehearses_while_timing: false,
        }
    }

    /// Begins a cell or a program. Each has a budget for rehearsals, and is told of each bug once.
    pub fn begin_run(&mut self, check: Check) {
        self.budget = Budget::new(check);
        self.streams.end_timings();
        self.order.waited(Wait::Device);
        self.has_had_failure.set(false);
        self.reporter.begin_run();
        self.timing.begin_run();
        self.debugging.begin_run();
    }

    /// Forgets the modules, streams and events, as `cudaDeviceReset` does. All memory counts as freed at `site`.
    pub fn track_reset(&mut self, site: Site) {
        let live: Vec<_> = self.allocations.live().map(|allocation| allocation.address).collect();
        live.into_iter().for_each(|address| self.track_free(address, site));
        (self.modules, self.heap_bytes) = Default::default();
        self.streams.clear();
        self.order.waited(Wait::Device);
    }

    /// Enters that a call has failed. That explains whatever is found unwritten afterwards.
    pub fn track_failure(&self) {
        self.has_had_failure.set(true);
    }

    pub fn check(&self) -> Check {
        self.budget.check
    }

    pub fn properties(&self) -> &Properties {
        self.device.properties()
    }

    pub fn device(&mut self) -> &mut D {
        &mut self.device
    }

    pub fn allocations(&self) -> &Allocations {
        &self.allocations
    }

    pub fn streams(&self) -> &Streams {
        &self.streams
    }
}
