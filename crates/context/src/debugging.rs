//! Gives launches to the debugger before the device gets them, and keeps the traces that cells hold.

use crate::device::{DeviceView, MemoryAccess, Result};
use crate::initialised::GpuMemory;
use crate::{Context, LoadedKernel, RunMonitor};
use std::collections::HashMap;
use warpbook_debugger::stepping::Debugger;
use warpbook_debugger::{BUDGET, DebugLaunch, DeviceMemory, Recording, TraceRequest};
use warpbook_model::DeviceError;
use warpbook_model::command::{Command, Launch, Submission};
use warpbook_model::error::TrialError;
use warpbook_model::trial::TraceId;
use warpbook_simulator::Inspection;

#[derive(Default)]
pub struct Debugging {
    debugger: Option<Debugger>,
    /// Until the kernel that it names is launched.
    request: Option<TraceRequest>,
    traces: HashMap<TraceId, Recording>,
    pub trace_count: u64,
}

impl Debugging {
    pub fn begin_run(&mut self) {
        (self.debugger, self.request) = (Debugger::connect(), TraceRequest::from_environment());
    }

    pub fn keep(&mut self, recording: Recording) -> TraceId {
        self.trace_count += 1;
        self.traces.insert(TraceId(self.trace_count), recording);
        TraceId(self.trace_count)
    }
}

impl LoadedKernel {
    pub(crate) fn debug_launch(&self, launch: &Launch) -> Result<DebugLaunch> {
        let name = self.source.name.clone();
        let Some(program) = self.module.annotated_program().transpose()? else {
            return Err(DeviceError::Trial(TrialError::NoDebugBuild(name)));
        };
        let bindings = self.module.debug_addresses(&program).into_iter();
        Ok(DebugLaunch {
            bindings: bindings.map(|(symbol, address)| (symbol.into(), address)).collect(),
            program,
            entry: self.source.debug_entry.clone(),
            name,
            shape: launch.shape,
            arguments: launch.arguments.iter().map(|argument| argument.to_vec()).collect(),
            cooperative: self.is_cooperative(launch),
        })
    }
}

impl<D: DeviceView + ?Sized> Context<D> {
    /// Whether the next launch may be stopped or traced.
    pub fn is_debugging(&self) -> bool {
        self.debugging.debugger.is_some() || self.debugging.request.is_some()
    }

    /// Calls `work` with the idle device's memory, and a monitor for runs on a copy of it.
    pub(crate) fn with_memory<T>(
        &mut self,
        title: &str,
        is_interruptible: bool,
        work: impl FnOnce(DeviceMemory, &mut RunMonitor) -> T,
    ) -> T {
        let mut monitor = RunMonitor::new(&mut self.reporter, self.settings, is_interruptible);
        monitor.begin(title.into());
        match self.device.memory() {
            MemoryAccess::Simulator(view) => {
                work(DeviceMemory { view, layout: &view.inspection() }, &mut monitor)
            }
            MemoryAccess::Gpu(contents) => {
                let (device, allocations, initialised) =
                    (&*self.device, &self.allocations, &self.initialised);
                let view = &GpuMemory { device, contents, allocations, initialised };
                work(DeviceMemory { view, layout: &Inspection::default() }, &mut monitor)
            }
        }
    }

    /// Traces a valid launch or stops in it, as has been asked. It fails if the learner interrupts it.
    pub fn debug(&mut self, Submission { stream, command, .. }: &Submission) -> Result<()> {
        let Command::Launch(launch) = command else { return Ok(()) };
        let Some(kernel) = self.loaded_kernel(launch.kernel) else { return Ok(()) };
        let name = &kernel.source.name;
        let request = self.debugging.request.take_if(|request| request.matches(name));
        if request.is_none() && self.debugging.debugger.is_none() || !self.memory_stands_still(*stream)? {
            return Ok(());
        }
        if let Some(TraceRequest { block, .. }) = request {
            let view = |memory: DeviceMemory, monitor: &mut RunMonitor| {
                kernel.debug_launch(launch)?.view(memory, block, monitor)
            };
            let view = self.with_memory(&format!("{name} (trace)"), false, view);
            self.reporter.client.traced(view);
        }
        let mut result = Ok(());
        // A kernel that the debugger cannot run has no line to stop on.
        if let Ok(launch) = kernel.debug_launch(launch)
            && let Some(mut debugger) = self.debugging.debugger.take()
        {
            // On the simulator, the real launch takes about as long as the search for a fault.
            let budget = if self.properties().is_simulator { u64::MAX } else { BUDGET };
            result = self.with_memory(&format!("{name} (debugger)"), true, |memory, monitor| {
                debugger.debug(memory, &launch, budget, monitor)
            });
            self.debugging.debugger = Some(debugger);
        }
        result
    }

    /// Calls `ask` with a trace, and a monitor that an interrupt ends.
    pub fn ask_trace<T>(
        &mut self,
        id: TraceId,
        ask: impl FnOnce(&Recording, &mut RunMonitor) -> Result<T>,
    ) -> Result<T> {
        let recording = self.debugging.traces.get(&id).ok_or(DeviceError::Trial(TrialError::TraceLost))?;
        let mut monitor = RunMonitor::new(&mut self.reporter, self.settings, true);
        monitor.begin("trace".into());
        ask(recording, &mut monitor)
    }

    pub fn forget_trace(&mut self, id: TraceId) {
        self.debugging.traces.remove(&id);
    }
}
