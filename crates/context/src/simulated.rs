//! The simulator as a device. A launch is queued, and runs when the context next waits, which it does at once.

use crate::device::{Device, DeviceView, MemoryAccess, Result, Work};
use crate::{AllocationKind, Binding, Context, LoadedKernel, LoadedModule, RunMonitor, Settings};
use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use warpbook_model::command::{EventId, Handle, Launch, StreamId, Wait};
use warpbook_model::device::{Limit, Properties};
use warpbook_model::routine::Routine;
use warpbook_model::texture::Texture;
use warpbook_model::validation::KernelNeeds;
use warpbook_model::{
    Allocation, CompiledKernel, DataType, DeviceAddress, DeviceError, ModuleId, SimulatorError, Site,
};
use warpbook_simulator::{Config, Monitor, Outcome, Program, ProgramHandle, Progress, Simulator};

enum Queued {
    Launch { kernel: Rc<LoadedKernel>, launch: Launch, checks: bool },
    Routine(Routine),
}

/// The simulator's memory, as a library's routine uses it.
struct RoutineMemory<'a>(&'a mut Simulator);

impl warpbook_libraries::Memory for RoutineMemory<'_> {
    fn read(&self, from: DeviceAddress, into: &mut [u8]) -> Result<()> {
        Ok(self.0.read(from, into)?)
    }

    fn write(&mut self, to: DeviceAddress, bytes: &[u8]) -> Result<()> {
        Ok(self.0.write(to, bytes)?)
    }
}

pub struct SimulatedDevice {
    simulator: Simulator,
    properties: Properties,
    modules: HashMap<ModuleId, (ProgramHandle, Arc<Program>)>,
    queue: VecDeque<Queued>,
    /// Holds NVIDIA's libraries, of which cuRAND runs with no GPU.
    pub library_folder: Option<PathBuf>,
}

impl SimulatedDevice {
    pub fn new(settings: Settings, library_folder: Option<PathBuf>) -> Self {
        let Config { memory, threads } = Config::default();
        let simulator = Simulator::new(Config {
            memory: settings.memory_limit.unwrap_or(memory),
            threads: settings.simulator_threads.map_or(threads, |most| most.min(threads)),
        });
        let (modules, queue) = Default::default();
        Self { properties: simulator.properties(), simulator, modules, queue, library_folder }
    }

    fn run_routine(&mut self, routine: &Routine, monitor: &mut RunMonitor) -> Result<()> {
        monitor.begin(routine.name.clone());
        let (memory, folder) = (&mut RoutineMemory(&mut self.simulator), self.library_folder.as_deref());
        let proceed = &mut |blocks_done, blocks| monitor.proceed(Progress { blocks_done, blocks });
        match warpbook_libraries::run(routine, memory, folder, proceed) {
            Err(DeviceError::Interrupted) => {
                monitor.end(Outcome { findings: Vec::new(), error: Some(SimulatorError::Cancelled) })
            }
            outcome => outcome,
        }
    }

    fn module(&self, kernel: &CompiledKernel) -> Result<&(ProgramHandle, Arc<Program>)> {
        self.modules.get(&kernel.module.id).ok_or(DeviceError::UnknownKernel)
    }
}

impl DeviceView for SimulatedDevice {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn limit(&self, limit: Limit) -> Result<u64> {
        Ok(self.simulator.limit(limit))
    }

    fn wait(&mut self, _wait: Wait, monitor: &mut RunMonitor) -> Result<()> {
        while let Some(queued) = self.queue.pop_front() {
            let (kernel, launch, checks) = match queued {
                Queued::Launch { kernel, launch, checks } => (kernel, launch, checks),
                Queued::Routine(routine) => {
                    self.run_routine(&routine, monitor)?;
                    continue;
                }
            };
            let module = self.module(&kernel.source)?.0;
            monitor.begin(kernel.source.name.clone());
            let outcome = kernel.simulate(&kernel.source.entry, &launch, |request| {
                self.simulator.launch(module, request, checks, monitor)
            });
            monitor.end(outcome)?;
        }
        Ok(())
    }

    fn becomes_idle(&mut self, _patience: Duration) -> Result<bool> {
        Ok(self.queue.is_empty())
    }

    fn memory(&self) -> MemoryAccess<'_> {
        MemoryAccess::Simulator(&self.simulator)
    }
}

impl Device for SimulatedDevice {
    fn allocate(&mut self, bytes: u64, element: &DataType, name: Option<&str>) -> Result<DeviceAddress> {
        Ok(self.simulator.allocate(bytes, element.clone(), name)?)
    }

    fn allocate_pinned(&mut self, bytes: u64, element: &DataType) -> Result<DeviceAddress> {
        self.allocate(bytes, element, None)
    }

    fn free(&mut self, address: DeviceAddress, _bytes: u64) -> Result<()> {
        Ok(self.simulator.free(address)?)
    }

    fn free_memory(&mut self) -> Result<u64> {
        Ok(self.simulator.free_memory())
    }

    fn set_limit(&mut self, limit: Limit, value: u64) -> Result<()> {
        Ok(self.simulator.set_limit(limit, value)?)
    }

    fn load(&mut self, module: &LoadedModule, cubin: Option<&[u8]>, fresh: &[Binding]) -> Result<()> {
        if cubin.is_some() {
            return Err(DeviceError::Cubin);
        }
        let program = module.program()?;
        let handle = self.simulator.load(&program, &module.addresses())?;
        fresh.iter().try_for_each(|binding| self.simulator.initialise(handle, &binding.variable.symbol))?;
        self.modules.insert(module.source.id, (handle, program));
        Ok(())
    }

    fn prepare(&mut self, kernel: &CompiledKernel) -> Result<KernelNeeds> {
        let info = self.module(kernel)?.1.kernel(&kernel.entry);
        Ok(info.ok_or_else(|| SimulatorError::NoSuchKernel(kernel.entry.clone()))?.needs)
    }

    fn create_texture(&mut self, texture: &Texture) -> Result<u64> {
        let sampler = texture.sampler();
        let object = self.simulator.allocate(sampler.len() as u64, DataType::Void, None)?;
        Ok(self.simulator.write(object, &sampler).map(|()| object.0)?)
    }

    fn destroy_texture(&mut self, object: u64) -> Result<()> {
        Ok(self.simulator.free(DeviceAddress(object))?)
    }

    fn create(&mut self, _handle: Handle) -> Result<()> {
        Ok(())
    }

    fn destroy(&mut self, _handle: Handle) {}

    fn submit(&mut self, _stream: StreamId, work: Work) -> Result<()> {
        match work {
            Work::Launch { kernel, launch, checks } => {
                self.queue.push_back(Queued::Launch {
                    kernel: kernel.clone(),
                    launch: launch.clone(),
                    checks,
                });
            }
            Work::Routine(routine) => self.queue.push_back(Queued::Routine(routine.clone())),
            Work::Write(to, piece) => self.simulator.write(to, piece)?,
            Work::Read(from, piece) => self.simulator.read(from, piece)?,
            Work::Copy { to, from, bytes } => self.simulator.copy(to, from, bytes)?,
            Work::Fill { to, count, pattern } => self.simulator.fill(to, count, pattern)?,
            Work::Record(_) | Work::Await(_) => {}
        }
        Ok(())
    }

    /// The simulator has no clock. The context estimates the time.
    fn elapsed(&mut self, _start: EventId, _end: EventId) -> Result<f32> {
        Err(DeviceError::NoTime { is_timed: false })
    }
}

impl Context<SimulatedDevice> {
    /// Says whether some bytes of [mapped](Self::map_host) memory count as initialised. The host writes it unseen.
    pub fn set_initialised(&mut self, at: DeviceAddress, bytes: u64, is_initialised: bool) {
        self.device.simulator.set_initialised(at, bytes, is_initialised);
    }

    /// Makes memory of this process an allocation at its own address, as managed and pinned memory are.
    ///
    /// # Safety
    /// The range must stay readable and writable until it is freed, and no Rust reference to it may live meanwhile.
    pub unsafe fn map_host(
        &mut self,
        start: NonNull<u8>,
        bytes: u64,
        kind: AllocationKind,
        site: Site,
    ) -> Result<()> {
        // SAFETY: promised by the caller.
        let address = unsafe { self.device.simulator.map_host(start, bytes) }?;
        self.track_allocation(Allocation { address, bytes, element: DataType::Void, name: None }, kind, site);
        Ok(())
    }
}
