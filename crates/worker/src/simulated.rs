//! The simulator as a device. It runs each launch to its end, in order, so streams have nothing to do.

use crate::device::{Device, Elapsed, Job, Profiled, Result, unknown_handle, worded};
use crate::fault::Fault;
use crate::library::{Binding, Module};
use crate::settings::Settings;
use crate::validation::Needs;
use std::collections::HashMap;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Instant;
use warpbook_model::device::{EventId, Limit, Properties, StreamId};
use warpbook_model::{CompiledKernel, DataType, DeviceAddress, ErrorCode, Failure, ModuleId};
use warpbook_simulator::{
    BoundProgram, Config, Inspection, Monitor, Outcome, Program, ProgramHandle, Rehearsal, Simulator,
};

const DEFAULT_MEMORY: u64 = 2 << 30;
pub const SIMULATED_TIME: &str = "On the simulator, the time between two events is how long the simulation took. \
    It says nothing about a GPU's speed.";

pub struct Simulated {
    simulator: Simulator,
    modules: HashMap<ModuleId, (ProgramHandle, Arc<Program>)>,
    events: HashMap<EventId, Instant>,
}

impl Simulated {
    pub fn new(settings: Settings) -> Self {
        let cores = Config::default().threads;
        let config = Config {
            memory: settings.memory_limit.unwrap_or(DEFAULT_MEMORY),
            threads: settings.simulator_threads.map_or(cores, |most| most.min(cores)),
        };
        Self { simulator: Simulator::new(config), modules: HashMap::new(), events: HashMap::new() }
    }

    fn module(&self, kernel: &CompiledKernel) -> Result<&(ProgramHandle, Arc<Program>)> {
        self.modules.get(&kernel.module.id).ok_or_else(|| unknown_handle("module"))
    }
}

impl Device for Simulated {
    fn properties(&self) -> Properties {
        self.simulator.properties()
    }

    fn fault(&mut self) -> Option<Fault> {
        None
    }

    fn allocate(&mut self, bytes: u64, element: &DataType, name: Option<&str>) -> Result<DeviceAddress> {
        self.simulator.allocate(bytes, element.clone(), name).map_err(worded)
    }

    fn free(&mut self, address: DeviceAddress, _bytes: u64) -> Result<()> {
        self.simulator.free(address).map_err(worded)
    }

    unsafe fn map_host(&mut self, start: NonNull<u8>, bytes: u64) -> Result<DeviceAddress> {
        // SAFETY: promised by the caller.
        unsafe { self.simulator.map_host(start, bytes).map_err(worded) }
    }

    fn free_memory(&mut self) -> Result<u64> {
        Ok(self.simulator.free_memory())
    }

    fn write(&mut self, to: DeviceAddress, piece: &[u8]) -> Result<()> {
        self.simulator.write(to, piece).map_err(worded)
    }

    fn read(&mut self, from: DeviceAddress, piece: &mut [u8]) -> Result<()> {
        self.simulator.read(from, piece).map_err(worded)
    }

    fn fill(&mut self, to: DeviceAddress, count: u64, pattern: &[u8]) -> Result<()> {
        self.simulator.fill(to, count, pattern).map_err(worded)
    }

    fn copy(&mut self, to: DeviceAddress, from: DeviceAddress, bytes: u64) -> Result<()> {
        self.simulator.copy(to, from, bytes).map_err(worded)
    }

    fn load(&mut self, module: &Module, fresh: &[Binding]) -> Result<()> {
        let program = module.program()?;
        let handle = self.simulator.load(&program, &module.addresses()).map_err(worded)?;
        fresh.iter().try_for_each(|binding| {
            self.simulator.initialise(handle, &binding.variable.symbol).map_err(worded)
        })?;
        self.modules.insert(module.source.id, (handle, program));
        Ok(())
    }

    fn load_cubin(&mut self, _module: ModuleId, _cubin: &[u8]) -> Result<()> {
        let message = "a cubin is not supported on the simulator, which runs PTX and not machine code.";
        Err(Failure::new(ErrorCode::NOT_SUPPORTED, message))
    }

    fn prepare(&mut self, kernel: &CompiledKernel) -> Result<Needs> {
        let missing = || Failure::new(ErrorCode::SYMBOL_NOT_FOUND, "its module has no such entry");
        let info = self.module(kernel)?.1.kernel(&kernel.entry).ok_or_else(missing)?;
        Ok(Needs { static_shared_bytes: info.needs.static_shared_bytes, registers: None })
    }

    fn rehearse(
        &self,
        job: Job,
        guest: BoundProgram,
        budget: Option<u64>,
        monitor: &mut dyn Monitor,
    ) -> Rehearsal {
        job.simulate(&job.kernel.source.debug_entry, |launch| {
            self.simulator.rehearse(guest, launch, budget, monitor)
        })
    }

    fn inspection(&self) -> Inspection {
        self.simulator.inspection()
    }

    fn profile(
        &self,
        copy: &mut Inspection,
        job: Job,
        guest: BoundProgram,
        budget: u64,
        monitor: &mut dyn Monitor,
    ) -> Profiled {
        job.simulate(&job.kernel.source.entry, |launch| {
            copy.launch(&self.simulator, guest, launch, budget, monitor)
        })
    }

    fn queue(&mut self, _job: Job, _rehearsal: Option<&Rehearsal>) -> Result<()> {
        Ok(())
    }

    fn drive(&mut self, job: Job, checks: bool, monitor: &mut dyn Monitor) -> Outcome {
        let kernel = &job.kernel.source;
        match self.module(kernel) {
            Ok(&(handle, _)) => {
                job.simulate(&kernel.entry, |launch| self.simulator.launch(handle, launch, checks, monitor))
            }
            Err(_) => warpbook_model::SimulatorError::NoSuchKernel(kernel.name.clone()).into(),
        }
    }

    fn synchronize(&mut self, _stream: StreamId) -> Result<()> {
        Ok(())
    }

    fn is_idle(&mut self) -> Result<bool> {
        Ok(true)
    }

    fn create_stream(&mut self, _stream: StreamId) -> Result<()> {
        Ok(())
    }

    fn destroy_stream(&mut self, _stream: StreamId) {}

    fn record_event(&mut self, event: EventId, _stream: StreamId) -> Result<()> {
        self.events.insert(event, Instant::now());
        Ok(())
    }

    fn destroy_event(&mut self, event: EventId) {
        self.events.remove(&event);
    }

    fn await_event(&mut self, _stream: StreamId, _event: EventId) -> Result<()> {
        Ok(())
    }

    fn synchronize_event(&mut self, _event: EventId) -> Result<()> {
        Ok(())
    }

    fn elapsed(&mut self, start: EventId, end: EventId) -> Result<Elapsed> {
        let time = |event| self.events.get(&event).copied().ok_or_else(|| unknown_handle("event"));
        let (start, end) = (time(start)?, time(end)?);
        let seconds = end.duration_since(start).as_secs_f32() - start.duration_since(end).as_secs_f32();
        Ok(Elapsed { milliseconds: seconds * 1000.0, caveat: Some(SIMULATED_TIME) })
    }

    fn limit(&mut self, limit: Limit) -> Result<u64> {
        Ok(self.simulator.limit(limit))
    }

    fn set_limit(&mut self, limit: Limit, value: u64) -> Result<()> {
        self.simulator.set_limit(limit, value).map_err(worded)
    }
}
