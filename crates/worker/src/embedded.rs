//! The simulator in the caller's own process, with the worker's validation and rehearsals, for whole programs.

use crate::device::Result;
use crate::library::Manner;
use crate::reporter::{Audience, Reporter};
use crate::session::Session;
use crate::settings::Settings;
use crate::simulated::Simulated;
use crate::watch::Caller;
use std::ptr::NonNull;
use std::time::{Duration, Instant};
use warpbook_model::device::{Check, Launch, Limit, Properties};
use warpbook_model::{CompiledKernel, DataType, DeviceAddress, Symbol, Variable};

/// What a loaded kernel asks of a block.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// In `__shared__` arrays.
    pub shared_bytes: u64,
    pub max_threads: u64,
}

/// Its whole life counts as one cell, for the budget of rehearsals and for telling each finding once.
pub struct Embedded(Session);

struct Asking<'a>(&'a dyn Fn() -> bool);

impl Caller for Asking<'_> {
    fn is_gone(&self) -> bool {
        self.0()
    }
}

impl Embedded {
    pub fn new(audience: Box<dyn Audience>, check: Check) -> Result<Self> {
        let settings = Settings::from_environment()?;
        let mut session = Session::new(Box::new(Simulated::new(settings)), settings, Reporter::new(audience));
        session.begin_cell(check);
        Ok(Self(session))
    }

    pub fn properties(&self) -> Properties {
        self.0.memory.device.properties()
    }

    pub fn free_memory(&mut self) -> Result<u64> {
        self.0.memory.available()
    }

    /// Fails as an allocation of this size would.
    pub fn afford(&mut self, bytes: u64) -> Result<()> {
        if bytes > self.0.memory.unclaimed() { Err(self.0.memory.out_of_memory(bytes)) } else { Ok(()) }
    }

    pub fn allocate(&mut self, bytes: u64) -> Result<DeviceAddress> {
        self.0.memory.allocate(bytes, DataType::Void, None)
    }

    /// Makes memory of this process an allocation, at its own address.
    ///
    /// # Safety
    /// The range must stay readable and writable until it is freed, and no Rust reference to it may live meanwhile.
    pub unsafe fn map_host(&mut self, start: NonNull<u8>, bytes: u64) -> Result<()> {
        // SAFETY: promised by the caller.
        let address = unsafe { self.0.memory.device.map_host(start, bytes) }?;
        let allocation = warpbook_model::Allocation { address, bytes, element: DataType::Void, name: None };
        self.0.memory.allocations.insert(allocation);
        Ok(())
    }

    pub fn free(&mut self, address: DeviceAddress) -> Result<()> {
        self.0.memory.free(address)
    }

    pub fn read(&mut self, from: DeviceAddress, into: &mut [u8]) -> Result<()> {
        self.0.begin_read(from, into.len() as u64)?;
        self.0.memory.device.read(from, into)
    }

    pub fn write(&mut self, to: DeviceAddress, from: &[u8]) -> Result<()> {
        self.0.begin_write(to, from.len() as u64)?;
        self.0.memory.device.write(to, from)
    }

    pub fn fill(&mut self, to: DeviceAddress, bytes: u64, byte: u8) -> Result<()> {
        self.0.memory.fill(to, bytes, &[byte])
    }

    pub fn copy(&mut self, to: DeviceAddress, from: DeviceAddress, bytes: u64) -> Result<()> {
        self.0.memory.copy(to, from, bytes)
    }

    pub fn limit(&mut self, limit: Limit) -> Result<u64> {
        self.0.memory.device.limit(limit)
    }

    pub fn set_limit(&mut self, limit: Limit, value: u64) -> Result<()> {
        self.0.set_limit(limit, value)
    }

    /// Gives a variable an allocation to live in, before any module that has it is loaded.
    pub fn house(&mut self, variable: &Variable, home: DeviceAddress) {
        self.0.memory.homes.insert((variable.name.clone(), variable.definition), home);
    }

    pub fn home(&self, variable: &Variable) -> Option<DeviceAddress> {
        self.0.memory.homes.get(&(variable.name.clone(), variable.definition)).copied()
    }

    pub fn locate(&mut self, symbol: &Symbol) -> Result<DeviceAddress> {
        self.0.locate(symbol)
    }

    pub fn load(&mut self, kernel: CompiledKernel) -> Result<Footprint> {
        let (id, most) = (kernel.id, u64::from(self.properties().max_threads_per_block));
        self.0.load(kernel)?;
        let kernel = self.0.kernel(id)?;
        let max_threads = kernel.bounds.max_threads.map_or(most, |bound| bound.min(most));
        Ok(Footprint { shared_bytes: kernel.needs.static_shared_bytes, max_threads })
    }

    /// Runs a launch to its end, or until `is_abandoned`. Also returns how long the checks before it took.
    pub fn launch(
        &mut self,
        launch: &Launch,
        manner: Manner,
        is_abandoned: &dyn Fn() -> bool,
    ) -> (Duration, Result<()>) {
        let (caller, started) = (Asking(is_abandoned), Instant::now());
        let kernel = self.0.kernel(launch.kernel).and_then(|kernel| {
            kernel.manner.set(manner);
            self.0.start(launch, &caller)
        });
        (started.elapsed(), kernel.and_then(|kernel| self.0.drive(&kernel, launch, &caller)))
    }
}
