//! Carries out a program's calls on the simulator.
//!
//! Each call is finished before the next begins, unless its stream is being captured.

mod arena;
mod copies;
mod device;
mod graphs;
mod hints;
mod launch;
mod libraries;
mod managed;
mod memory;
mod modules;
mod pools;
mod registered;
mod streams;
mod textures;

pub use arena::{BYTES as ARENA_BYTES, START as ARENA_START};
pub use device::MOST_ATTRIBUTES;
pub use graphs::{NodeKind, NodeWork};
pub use libraries::{BlasMode, Layout};
pub use pools::DEFAULT_POOL;

use crate::calls::{Address, Flag, Handler, HostFunction, Operation, Signature};
use crate::channel::{Channel, Message, Result, Stop};
use crate::guards::{Guards, used_pages};
use crate::program::Program;
use crate::{Backend, unsupported};
use rustix::mm::MprotectFlags;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::path::PathBuf;
use std::rc::Rc;
use warpbook_context::{Allocations, Context, Settings, SimulatedDevice};
use warpbook_model::command::{Command, Handle, StreamId, Wait};
use warpbook_model::device::Check;
use warpbook_model::footprint::Ranges;
use warpbook_model::host_bug::CaptureMistake;
use warpbook_model::{DeviceAddress, ErrorCode};

pub struct Runtime {
    program: Program,
    settings: Settings,
    pub context: Context<SimulatedDevice>,
    arena: arena::Arena,
    /// The address and size of each `__managed__` variable that has been placed, by the host code's pointer to it.
    managed_variables: BTreeMap<Address, (Address, u64)>,
    /// Host memory from `cudaHostRegister`, by its address.
    registered: BTreeMap<Address, registered::Registered>,
    guards: Guards,
    /// That of the context's uses when the pages were last closed.
    guarded_version: u64,
    /// The managed memory that nothing has touched.
    untouched: Ranges,
    hints: HashMap<StreamId, hints::Hints>,
    pub pools: pools::Pools,
    pub textures: textures::Textures,
    pub graphs: graphs::Graphs,
    pub instances: graphs::Instances,
    captures: graphs::Captures,
    /// By thread, the host function that the stub is to call next.
    due: HashMap<u64, HostFunction>,
    /// The address and size of what has been mapped for a handle's results.
    shown: HashMap<u64, (Address, u64)>,
    pub preferences: device::Preferences,
    libraries: libraries::Libraries,
}

impl Runtime {
    pub fn new(
        program: Program,
        settings: Settings,
        check: Check,
        arena: File,
        library_folder: PathBuf,
    ) -> Self {
        let (managed_variables, registered, guards, untouched, hints, due, shown, preferences) =
            Default::default();
        let (pools, textures, graphs, instances, captures) = Default::default();
        let mut context = Context::new(
            SimulatedDevice::new(settings, Some(library_folder)).into(),
            settings,
            Box::new(program.diagnostics.clone()),
        );
        context.rehearses_while_timing = true;
        context.begin_run(check);
        let arena = arena::Arena::new(arena);
        Self {
            program,
            settings,
            context,
            arena,
            managed_variables,
            registered,
            guards,
            guarded_version: 0,
            untouched,
            hints,
            pools,
            textures,
            graphs,
            instances,
            captures,
            due,
            shown,
            preferences,
            libraries: Default::default(),
        }
    }

    pub fn channel(&self) -> Rc<Channel> {
        self.program.channel.clone()
    }

    pub fn toolkit_version(&self) -> u32 {
        self.program.toolkit_version
    }

    fn submit(&mut self, stream: StreamId, command: Command) -> Result<()> {
        Ok(self.context.submit(&self.program.submission(stream, command))?)
    }

    /// Closes the pages that unfinished work uses, and opens all others.
    fn update_guards(&mut self) -> Result<()> {
        let version = self.context.uses_version();
        if std::mem::replace(&mut self.guarded_version, version) == version {
            return Ok(());
        }
        self.guards.close(&self.program.channel, used_pages(&self.context))
    }

    fn wait(&mut self, wait: Wait) -> Result<()> {
        self.context.wait(wait)?;
        self.update_guards()?;
        self.pools.waited();
        self.program.waited()
    }

    fn perform(&mut self, operation: Operation) -> Result<()> {
        match operation {
            Operation::Allocate { result, bytes, kind, flags } => {
                self.allocate_for(result, bytes, kind, flags)
            }
            Operation::AllocatePitched { result, pitch, width, rows } => {
                self.allocate_rows(result, pitch, width, rows)
            }
            Operation::AllocateInStream { result, bytes, pool, stream } => {
                self.allocate_in(result, bytes, pool, stream)
            }
            Operation::Free { address: 0, .. } | Operation::FreeInStream(0, _) => Ok(()),
            Operation::Free { address, is_pinned } => {
                self.forbid_beside_capture(CaptureMistake::Allocates)?;
                self.wait(Wait::Device).and_then(|()| self.free(address, is_pinned))
            }
            Operation::FreeInStream(address, stream) => self.free_in(address, stream),
            Operation::Copy(transfer, stream) => self.copy(transfer, stream),
            Operation::CopySymbol(copy, _) if copy.bytes == 0 => Ok(()),
            Operation::CopySymbol(copy, stream) => {
                self.symbol_transfer(copy).and_then(|transfer| self.copy(transfer, stream))
            }
            Operation::Set(fill, stream) => self.fill(fill, stream),
            Operation::Launch(launch, stream) => self.run_or_capture(stream, NodeWork::Kernel(launch)),
            Operation::CreateStream { result, flags, priority } => {
                self.create_stream(result, flags, priority)
            }
            Operation::CreateEvent { result, flags } => self.create_event(result, flags),
            Operation::DestroyStream(stream) => self.destroy_stream(stream),
            Operation::DestroyEvent(event) => Ok(self.context.destroy(Handle::Event(event.id()))?),
            Operation::Record { event, stream, flags } => self.record(event, stream, flags),
            Operation::Await { stream, event, flags } => self.await_event(stream, event, flags),
            Operation::WaitForDevice => self.forbid_in_any_capture().and_then(|()| self.wait(Wait::Device)),
            Operation::WaitForStream(stream) => self.wait_for_stream(stream),
            Operation::WaitForEvent(event) => self.wait_for_event(event),
            Operation::Elapsed { result, start, end } => {
                self.elapsed(start, end).and_then(|time| self.program.channel.give(result, time))
            }
            Operation::SetDevice(device) => self.check_device(device),
            Operation::Reset => self.reset(),
            Operation::Rehearse(_) | Operation::LastWait(_) | Operation::LastError { .. } => {
                Err(Stop::WrongArguments)
            }
        }
    }

    fn carry_out(&mut self, signature: &Signature, message: &Message) -> Result<()> {
        self.program.check_usable(Some(signature))?;
        if signature.flags.contains(&Flag::Allocates) {
            self.forbid_beside_capture(CaptureMistake::Allocates)?;
        }
        self.find_touched_pages();
        match signature.handler {
            Handler::Query(handle) | Handler::Other(handle) => handle(self, &message.arguments),
            Handler::Blas(read) => self.call_blas(read, &message.arguments),
            _ => self.perform(signature.operation(message).ok_or(Stop::WrongArguments)?),
        }
    }
}

impl Backend for Runtime {
    fn program(&mut self) -> &mut Program {
        &mut self.program
    }

    fn allocations(&self) -> &Allocations {
        self.context.allocations()
    }

    fn answer(&mut self, signature: Option<&Signature>, message: &Message) -> Result<u64> {
        let signature = signature.ok_or_else(|| unsupported(&message.function))?;
        let operation = signature.operation(message);
        if let Some(Operation::LastError { clears }) = operation {
            return Ok(self.program.last_error(clears, None));
        }
        let outcome = self.carry_out(signature, message);
        let is_runtimes_error = matches!(outcome, Err(Stop::Failed(_) | Stop::Device(_)));
        let status = libraries::status_of_failure(signature.name).filter(|_| is_runtimes_error);
        let result = self.program.conclude(outcome.inspect_err(|_| self.context.track_failure()))?;
        let result = status.map_or(result, u64::from);
        if let Some(allocation) = operation.as_ref().and_then(Operation::allocation) {
            let has_failed = result == u64::from(ErrorCode::MEMORY_ALLOCATION.0);
            self.program.tried_allocation(allocation, has_failed);
            if has_failed {
                self.context.review_leaks();
            }
        }
        self.update_guards().map(|()| result)
    }

    fn touched(&mut self, address: Address, is_write: bool) -> Result<MprotectFlags> {
        self.guards.touched(&self.program, &mut self.context, address, is_write)
    }

    fn open_range(&mut self, range: (DeviceAddress, u64), is_write: bool) -> Result<()> {
        self.guards.open_range(&self.program, &mut self.context, range, is_write)
    }

    fn begin_profile(&mut self) {
        self.context.begin_profile();
    }

    fn mark_range(&mut self, id: u64, name: Option<String>) {
        self.context.mark_range(id, name);
    }

    fn read_clock(&mut self) {
        self.context.check_host_clock(self.program.caller.site);
    }

    fn finish(&mut self) {
        self.context.review_allocations();
        self.program.diagnostics.profile(&mut self.context);
        self.warn_of_open_captures();
    }
}
