//! The simulated device: its memory, limits and modules, as the host sees them.

use crate::execute::{Environment, LaunchState, Limits, Step};
use crate::loaded::LoadedProgram;
use crate::machine::complete;
use crate::memory::{Bytes, Memory, Owner, Storage};
use crate::observers::Observers;
use crate::rehearsal::MemoryCopy;
use crate::{
    BoundProgram, Inspection, LaunchRequest, MemoryView, Monitor, Outcome, Program, Rehearsal, Written,
    hardware,
};
use crate::{Machine, ObserverSet, Status};
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Arc;
use warpbook_model::device::{Limit, Properties};
use warpbook_model::{Allocation, DataType, DeviceAddress, ErrorCode, SimulatorError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Config {
    /// Bytes of device memory.
    pub memory: u64,
    /// The most host threads that a launch may use.
    pub threads: usize,
}

impl Default for Config {
    /// Half of the machine's memory, from 2 GiB to an H100's 80, and every core.
    fn default() -> Self {
        // SAFETY: it has no preconditions.
        let [pages, page] =
            [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
        let gibibytes = (pages.max(0) as u64 * page.max(0) as u64).div_ceil(2 << 30);
        Self {
            memory: gibibytes.clamp(2, 80) << 30,
            threads: std::thread::available_parallelism().map_or(1, usize::from),
        }
    }
}

/// A program loaded on one simulator. It stays loaded for as long as the simulator lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProgramHandle(pub(crate) u32);

/// To reset the device, make a new one.
pub struct Simulator {
    config: Config,
    memory: Memory,
    modules: Vec<Arc<LoadedProgram>>,
    limits: Limits,
    heap_is_fixed: bool,
    printf_buffer_is_fixed: bool,
}

impl Simulator {
    pub fn new(config: Config) -> Self {
        Self {
            config,
            memory: Memory::default(),
            modules: Vec::new(),
            limits: Limits::default(),
            heap_is_fixed: false,
            printf_buffer_is_fixed: false,
        }
    }

    pub fn properties(&self) -> Properties {
        hardware::properties(self.config.memory)
    }

    /// The memory holds garbage and counts as uninitialised. Zero bytes give the null address.
    pub fn allocate(
        &mut self,
        bytes: u64,
        element: DataType,
        name: Option<&str>,
    ) -> Result<DeviceAddress, SimulatorError> {
        if bytes == 0 {
            return Ok(DeviceAddress(0));
        }
        let storage = (bytes <= self.free_memory()).then(|| Storage::garbage(bytes)).flatten();
        let storage =
            storage.ok_or(SimulatorError::OutOfMemory { wanted: bytes, free: self.free_memory() })?;
        Ok(self.memory.add(storage, Owner::Host, element, name.map(String::from)))
    }

    /// Lets kernels use host memory at its host address, as managed and pinned memory is used. It counts as
    /// initialised. [`Self::free`] forgets it.
    ///
    /// # Safety
    /// The range must stay readable and writable until then, and no Rust reference to it may live meanwhile.
    /// No other thread of this process may use it during a call to this simulator.
    pub unsafe fn map_host(
        &mut self,
        start: NonNull<u8>,
        bytes: u64,
    ) -> Result<DeviceAddress, SimulatorError> {
        let address = DeviceAddress(start.as_ptr() as u64);
        if bytes == 0 || !self.memory.is_vacant(address.0, bytes) {
            return Err(SimulatorError::InvalidRange { address, bytes });
        }
        // SAFETY: the caller's promise.
        let storage = Storage::initialised(unsafe { Bytes::mapped(start, bytes as usize) });
        self.memory.insert(
            Allocation { address, bytes, element: DataType::Void, name: None },
            Owner::Mapped,
            Some(storage),
        );
        Ok(address)
    }

    /// Freeing the null address does nothing.
    pub fn free(&mut self, address: DeviceAddress) -> Result<(), SimulatorError> {
        match self.memory.owner_at(address.0) {
            Some(Owner::Host | Owner::Mapped) => self.memory.remove(address.0, None),
            None if address.0 == 0 => {}
            _ => return Err(SimulatorError::InvalidRange { address, bytes: 0 }),
        }
        Ok(())
    }

    /// The live allocation that holds `address`.
    pub fn allocation(&self, address: DeviceAddress) -> Option<&Allocation> {
        self.memory.region(address.0).map(|region| &region.allocation)
    }

    pub fn free_memory(&self) -> u64 {
        self.config.memory.saturating_sub(self.memory.used)
    }

    fn range(&self, at: DeviceAddress, len: u64) -> Result<(&Storage, u64), SimulatorError> {
        let found = self.memory.region(at.0).and_then(|region| {
            let offset = at.0 - region.allocation.address.0;
            Some((region.storage.as_deref()?, offset)).filter(|_| len <= region.allocation.bytes - offset)
        });
        found.ok_or(SimulatorError::InvalidRange { address: at, bytes: len })
    }

    /// Changes what counts as initialised in the region that holds `at`.
    fn mark(&mut self, at: DeviceAddress, change: impl FnOnce(&mut Written)) {
        if let Some(storage) =
            self.memory.region_mut(at.0).and_then(|region| Rc::get_mut(region.storage.as_mut()?))
        {
            change(&mut storage.written);
        }
    }

    /// Says whether some bytes of [mapped](Self::map_host) memory count as initialised. The host writes it unseen.
    pub fn set_initialised(&mut self, at: DeviceAddress, bytes: u64, is_initialised: bool) {
        let Some(region) = self.allocation(at) else { return };
        let (offset, whole) = (at.0 - region.address.0, region.bytes);
        self.mark(at, |written| match is_initialised {
            true => written.mark(offset..offset + bytes),
            false if bytes == whole => *written = Written::none(whole),
            false => written.unmark(offset..offset + bytes),
        });
    }

    pub fn read(&self, from: DeviceAddress, into: &mut [u8]) -> Result<(), SimulatorError> {
        if !into.is_empty() {
            let (storage, offset) = self.range(from, into.len() as u64)?;
            storage.bytes.read(offset as usize, into);
        }
        Ok(())
    }

    /// A large write may come in pieces.
    pub fn write(&mut self, to: DeviceAddress, from: &[u8]) -> Result<(), SimulatorError> {
        self.fill(to, 1, from)
    }

    /// Writes `count` copies of `pattern`.
    pub fn fill(&mut self, to: DeviceAddress, count: u64, pattern: &[u8]) -> Result<(), SimulatorError> {
        let len = count.saturating_mul(pattern.len() as u64);
        if len == 0 {
            return Ok(());
        }
        let (storage, offset) = self.range(to, len)?;
        let (bytes, start, mut done) = (&storage.bytes, offset as usize, pattern.len());
        bytes.write(start, pattern);
        while done < len as usize {
            let more = done.min(len as usize - done);
            bytes.copy_from(start + done, bytes, start, more);
            done += more;
        }
        self.mark(to, |written| written.mark(offset..offset + len));
        Ok(())
    }

    /// What was uninitialised stays so in the copy.
    pub fn copy(&mut self, to: DeviceAddress, from: DeviceAddress, bytes: u64) -> Result<(), SimulatorError> {
        if bytes == 0 {
            return Ok(());
        }
        let ((target, offset), (source, start)) = (self.range(to, bytes)?, self.range(from, bytes)?);
        target.bytes.copy_from(offset as usize, &source.bytes, start as usize, bytes as usize);
        let gaps = source.written.gaps(start..start + bytes);
        self.mark(to, |written| {
            written.mark(offset..offset + bytes);
            gaps.into_iter()
                .for_each(|gap| written.unmark(gap.start - start + offset..gap.end - start + offset));
        });
        Ok(())
    }

    pub fn limit(&self, limit: Limit) -> u64 {
        self.limits[limit]
    }

    /// As in CUDA, the heap's size cannot be set once a kernel that uses `malloc` has been launched.
    pub fn set_limit(&mut self, limit: Limit, value: u64) -> Result<(), SimulatorError> {
        match limit {
            Limit::MallocHeapSize if self.heap_is_fixed => return Err(SimulatorError::HeapIsFixed),
            Limit::PrintfFifoSize if self.printf_buffer_is_fixed => {
                return Err(SimulatorError::PrintfBufferIsFixed);
            }
            Limit::MallocHeapSize if value > self.free_memory() => {
                return Err(SimulatorError::OutOfMemory { wanted: value, free: self.free_memory() });
            }
            Limit::StackSize if value > hardware::MAX_LOCAL_BYTES.into() => {
                return Err(SimulatorError::StackTooLarge { limit: hardware::MAX_LOCAL_BYTES.into() });
            }
            Limit::StackSize => self.limits[limit] = value.next_multiple_of(16),
            _ => self.limits[limit] = value,
        }
        Ok(())
    }

    /// `bindings` puts `.global` and `.const` variables, by PTX symbol, in memory that exists and that is left
    /// as it is. The other variables are allocated and given their initial values.
    pub fn load(
        &mut self,
        program: &Arc<Program>,
        bindings: &[(&str, DeviceAddress)],
    ) -> Result<ProgramHandle, SimulatorError> {
        let room = self.free_memory();
        let module = LoadedProgram::load(self.modules.len(), program, bindings, &mut self.memory, room)?;
        let handle = ProgramHandle(module.index);
        self.modules.push(Arc::new(module));
        Ok(handle)
    }

    /// Where a module keeps a variable, and its size. Another module can be bound to that address.
    pub fn variable(&self, module: ProgramHandle, symbol: &str) -> Option<(DeviceAddress, u64)> {
        let module = self.modules.get(module.0 as usize)?;
        let index = module.variable_index(symbol)?;
        Some((module.addresses[index], module.program.variables()[index].size))
    }

    /// Writes a variable's initial value, with the addresses of this module's variables and functions in it.
    pub fn initialise(&mut self, module: ProgramHandle, symbol: &str) -> Result<(), SimulatorError> {
        let found = self
            .modules
            .get(module.0 as usize)
            .and_then(|module| Some((module, module.variable_index(symbol)?)));
        let (module, index) = found.ok_or_else(|| SimulatorError::NoSuchVariable(symbol.into()))?;
        self.write(module.addresses[index], &module.initial_bytes(index)?)
    }

    /// Runs a kernel, and those that it launches, to the end. Without `checks`, races, uninitialised values and
    /// mismatched barriers pass; a bad address never does.
    pub fn launch(
        &mut self,
        module: ProgramHandle,
        launch: &LaunchRequest,
        checks: bool,
        monitor: &mut dyn Monitor,
    ) -> Outcome {
        let footprint = checks && monitor.footprint().is_some();
        let observers = ObserverSet { footprint, ..ObserverSet::checks(checks) };
        let mut state = LaunchState::new(monitor, Observers::new(observers));
        let stop = complete(self.run(&mut state, module, launch, observers)).err();
        let (footprint, outcome) = (state.take_footprint(), state.outcome(stop));
        monitor.footprint().zip(footprint).into_iter().for_each(|(place, footprint)| *place = footprint);
        outcome
    }

    /// As [`Self::launch`], with any observers, and as a machine that runs only when and as far as it is told to.
    /// It uses one host thread, and has the same results and findings.
    pub fn start<'a>(
        &'a mut self,
        module: ProgramHandle,
        launch: &'a LaunchRequest,
        observers: ObserverSet,
        monitor: &'a mut dyn Monitor,
    ) -> Machine<'a> {
        let mut state = LaunchState::new(monitor, Observers::new(observers));
        let shared = state.observers.clone();
        let whole_launch = async move {
            let stop = self.run(&mut state, module, launch, observers).await.err();
            let profile = state.take_profile(launch, stop.is_some()).map(Box::new);
            Status::Ended(state.outcome(stop), profile)
        };
        Machine::new(whole_launch, shared)
    }

    async fn run(
        &mut self,
        state: &mut LaunchState<'_>,
        module: ProgramHandle,
        launch: &LaunchRequest<'_>,
        observers: ObserverSet,
    ) -> Step {
        let kernel =
            self.modules.get(module.0 as usize).and_then(|module| module.program.kernel(launch.entry));
        self.heap_is_fixed |= kernel.is_some_and(|kernel| kernel.uses_heap);
        self.printf_buffer_is_fixed |= kernel.is_some_and(|kernel| kernel.prints);
        let environment = Environment::new(&self.modules, self.limits, self.config.threads, observers);
        state.run(environment, &mut self.memory, module.0, launch).await
    }

    /// As [`crate::rehearse`], on this simulator's memory, heap and function pointers. The real launch keeps
    /// track of what it initialises, so there is no need for [`Rehearsal::record_writes`].
    pub fn rehearse(
        &self,
        bound: BoundProgram,
        launch: &LaunchRequest,
        budget: Option<u64>,
        monitor: &mut dyn Monitor,
    ) -> Rehearsal {
        let copy = MemoryCopy { view: self, memory: self.memory.lazy_copy(), modules: self.modules.clone() };
        copy.rehearse(bound, launch, budget, monitor)
    }

    /// A copy of this simulator's memory to count launches on, with this simulator as its [`MemoryView`].
    pub fn inspection(&self) -> Inspection {
        Inspection { memory: self.memory.lazy_copy(), modules: self.modules.clone(), own_modules: Vec::new() }
    }
}

impl MemoryView for Simulator {
    fn allocations(&self) -> Vec<Allocation> {
        self.memory.regions().map(|region| region.allocation.clone()).collect()
    }

    fn read(&self, from: DeviceAddress, into: &mut [u8]) -> Result<(), ErrorCode> {
        Simulator::read(self, from, into).map_err(|error| error.code())
    }

    fn written(&self, allocation: DeviceAddress) -> Option<&Written> {
        Some(&self.memory.region(allocation.0)?.storage.as_ref()?.written)
    }

    fn limit(&self, limit: Limit) -> u64 {
        self.limits[limit]
    }

    fn has_unlisted_memory(&self) -> bool {
        false
    }
}
