//! Follows a program that runs on a GPU with NVIDIA's runtime.
//!
//! The stub sends a note of each call once it has been made, and the context enters it. The stub waits for an
//! answer only where the server must read the program's memory, where a call has failed, and before a launch that
//! may be rehearsed. A call that is not followed is taken to have written all memory.

mod copies;
mod device;
mod graphs;
mod guards;
mod launch;
mod profile;

use crate::Backend;
use crate::blas::{BlasCall, Unread};
use crate::branches::Branches;
use crate::calls::{Address, Event, Handler, Operation, Signature, Stream};
use crate::channel::{Message, Result, Stop, fail};
use crate::program::Program;
use device::ProgramGpu;
use object::Object;
use rustix::mm::MprotectFlags;
use std::collections::HashMap;
use std::path::Path;
use warpbook_context::{
    AllocationKind, Allocations, Client, Context, Movement, Settings, Unseen, check_size,
};
use warpbook_explain::{Language, call_name, failure};
use warpbook_model::command::{Command, Handle, StreamId, Submission, Wait};
use warpbook_model::device::{Attribute, Check};
use warpbook_model::host_bug::User;
use warpbook_model::routine::Routine;
use warpbook_model::{Allocation, DataType, DeviceAddress, DeviceError, ErrorCode, Failure};

/// How the names of the libraries start that are known not to use the GPU.
const SYSTEM_LIBRARIES: [&str; 9] =
    ["libc.", "libm.", "libstdc++.", "libgcc_s.", "libpthread.", "librt.", "libdl.", "libgomp.", "ld-"];
/// The references of the compiler and of the stub that no library has to define.
const OPTIONAL_SYMBOLS: [&str; 4] = ["__gmon_start__", "_ITM_", "_ZGTt", crate::READS_NO_TIME];

pub struct Follower {
    program: Program,
    context: Context<ProgramGpu>,
    memory_limit: Option<u64>,
    /// The fault that NVIDIA's runtime has returned, once it has.
    real_fault: Option<Failure>,
    /// Rehearsals end once the program has chosen a second GPU.
    uses_several_gpus: bool,
    /// In a profiled program, each thread's latest command, until its events are known.
    untimed: HashMap<u64, Option<Submission>>,
    /// By thread, the graph that it is launching node by node.
    graphs: HashMap<u64, Branches>,
    guards: guards::GpuGuards,
}

/// Whether the executable calls a library that can use the GPU without the runtime, such as cuBLAS.
fn imports_other_libraries(executable: &Path) -> Option<bool> {
    let contents = std::fs::read(executable).ok()?;
    let starts = |text: &[u8], starts: &[&str]| starts.iter().any(|start| text.starts_with(start.as_bytes()));
    let imports = object::File::parse(&*contents).ok()?.imports().ok()?;
    Some(imports.iter().any(|import| {
        !starts(import.library(), &SYSTEM_LIBRARIES) && !starts(import.name(), &OPTIONAL_SYMBOLS)
    }))
}

impl Follower {
    pub fn new(program: Program, settings: Settings, check: Check, executable: &Path) -> Self {
        let mut context = Context::new(
            ProgramGpu::new(program.channel.clone()).into(),
            settings,
            Box::new(program.diagnostics.clone()),
        );
        context.begin_run(check);
        if imports_other_libraries(executable) != Some(false) {
            context.lose_track(Unseen::Always);
        }
        Self {
            program,
            context,
            memory_limit: settings.memory_limit,
            real_fault: None,
            uses_several_gpus: false,
            untimed: HashMap::new(),
            graphs: HashMap::new(),
            guards: guards::GpuGuards::default(),
        }
    }

    /// Lets the server call the driver through the stub, which is in a call.
    fn connect(&mut self, scratch: Address) -> Result<()> {
        let gpu = self.context.device();
        if gpu.connect(scratch)? {
            self.guards.is_impossible = gpu.attribute(Attribute::ConcurrentManagedAccess)? == 0;
            if gpu.attribute(Attribute::PageableMemoryAccess)? != 0 {
                self.context.lose_track(Unseen::Memory);
            }
        }
        Ok(())
    }

    fn stream(&mut self, stream: Option<Stream>) -> StreamId {
        self.program.stream(&mut self.context, stream.unwrap_or(Stream::NULL))
    }

    fn track(&mut self, stream: Option<Stream>, command: Command) {
        let stream = self.stream(stream);
        self.context.track(&self.program.submission(stream, command), None);
    }

    fn allocated(&mut self, start: Address, bytes: u64, kind: AllocationKind) {
        let allocation =
            Allocation { address: DeviceAddress(start), bytes, element: DataType::Void, name: None };
        self.context.track_allocation(allocation, kind, self.program.caller.site);
    }

    fn freed(&mut self, address: Address, is_pinned: bool) {
        let (address, site) = (DeviceAddress(address), self.program.caller.site);
        if self.context.allocations().check_free(site, address, is_pinned).is_ok() {
            self.context.track_free(address, site);
        }
    }

    fn waited(&mut self, wait: Wait) -> Result<()> {
        self.context.track_wait(wait);
        self.program.waited()
    }

    /// Enters a call that has succeeded. It fails only with a fault that a rehearsal has proven.
    fn follow(&mut self, operation: Operation) -> Result<()> {
        let channel = self.program.channel.clone();
        match operation {
            Operation::Allocate { result, bytes, kind, .. } => {
                let start = channel.take(result)?;
                self.allocated(start, bytes, kind);
                self.guards.fresh = (kind == AllocationKind::Managed).then_some(DeviceAddress(start));
            }
            Operation::AllocatePitched { result, pitch, width, rows } => {
                let (start, pitch) = (channel.take(result)?, channel.take(pitch)?);
                self.allocated(start, pitch * rows, AllocationKind::Device);
                self.context.track_pitch(DeviceAddress(start), width, pitch);
            }
            Operation::AllocateInStream { result, bytes, stream, .. } => {
                let start = channel.take(result)?;
                self.allocated(start, bytes, AllocationKind::Device);
                self.track_movement(
                    Some(stream),
                    Movement::whole(User::Allocation, (DeviceAddress(start), bytes)),
                );
            }
            Operation::Free { address: 0, .. } => {}
            Operation::Free { address, is_pinned } => {
                // This comes before the call, whose wait may yet meet a fault, so the suspects stay.
                self.context.track_implied_wait(Wait::Device);
                self.freed(address, is_pinned);
                return self.program.waited();
            }
            Operation::FreeInStream(address, stream) => {
                let bytes =
                    self.context.allocations().holding(DeviceAddress(address)).map_or(0, |it| it.bytes);
                self.track_movement(
                    Some(stream),
                    Movement::whole(User::Free, (DeviceAddress(address), bytes)),
                );
                self.freed(address, false)
            }
            Operation::Copy(copy, stream) => return self.follow_copy(copy, stream),
            Operation::CopySymbol(copy, stream) => return self.follow_symbol_copy(copy, stream),
            Operation::Set(fill, stream) => self.follow_fill(fill, stream),
            Operation::Launch(launch, stream) => {
                self.explain_unasked(&launch);
                self.follow_launch(&launch, stream)
            }
            Operation::CreateStream { result, flags, .. } => {
                self.context.track_stream(StreamId(channel.take(result)?.handle), Stream::options(flags))
            }
            Operation::CreateEvent { result, flags } => {
                self.context.track_event(channel.take(result)?.id(), Event::is_timed(flags))
            }
            // One that a library has made is not known.
            Operation::DestroyStream(stream) => {
                _ = self.context.track_destroyed(Handle::Stream(StreamId(stream.handle)))
            }
            Operation::DestroyEvent(event) => _ = self.context.track_destroyed(Handle::Event(event.id())),
            Operation::Record { event, stream, .. } => self.track(Some(stream), Command::Record(event.id())),
            Operation::Await { stream, event, .. } => self.track(Some(stream), Command::Await(event.id())),
            Operation::WaitForDevice => return self.waited(Wait::Device),
            Operation::WaitForStream(stream) => {
                let stream = self.stream(Some(stream));
                return self.waited(Wait::Stream(stream));
            }
            Operation::WaitForEvent(event) => return self.waited(Wait::Event(event.id())),
            Operation::Elapsed { end, .. } => {
                self.context.check_time_is_due(end.id(), self.program.caller.site, Some(true));
                self.context.track_implied_wait(Wait::Event(end.id()));
                self.context.track_timing(end.id())
            }
            Operation::SetDevice(device) => self.uses_several_gpus |= device != 0,
            Operation::Reset => {
                self.program.reset();
                self.context.track_reset(self.program.caller.site);
            }
            Operation::Rehearse(_) | Operation::LastWait(_) | Operation::LastError { .. } => {}
        }
        Ok(())
    }

    /// Names the suspects of a fault, the first time that a call returns it.
    fn fault(&mut self, code: ErrorCode) -> Failure {
        let describe = || {
            let cause = DeviceError::Driver(code, "a kernel faulted".into()).into();
            let mut error = DeviceError::Lost { cause, assertions: Vec::new(), suspects: Vec::new() };
            self.context.report_loss(&mut error);
            failure(&error, Language::C)
        };
        self.real_fault.get_or_insert_with(describe).clone()
    }

    /// Says why a call has failed with this code, as far as the context's own checks can tell.
    fn diagnose(&mut self, operation: Option<Operation>, code: ErrorCode) -> Result<()> {
        self.context.track_failure();
        let (allocations, site) = (self.context.allocations(), self.program.caller.site);
        let checked = match operation {
            _ if code.is_sticky() => return Err(Stop::Failed(self.fault(code))),
            Some(Operation::Copy(copy, _)) => self.program.check_transfer(&copy, allocations),
            Some(Operation::Elapsed { end, .. }) if code == ErrorCode::NOT_READY => {
                self.context.check_time_is_due(end.id(), site, Some(false));
                Ok(())
            }
            Some(ref operation) if let Some((_, bytes)) = operation.allocation() => {
                self.context.review_leaks();
                check_size(site, bytes, true).map_err(Stop::from)
            }
            Some(Operation::Set(fill, _)) => fill.check(allocations, site),
            Some(Operation::Free { address, is_pinned }) if address != 0 => {
                allocations.check_free(site, DeviceAddress(address), is_pinned).map(drop).map_err(Stop::from)
            }
            Some(Operation::Rehearse(request)) => self.check_launch(&request),
            _ => Ok(()),
        };
        match checked {
            Err(Stop::Device(error)) if error.code() == code && !matches!(error, DeviceError::Driver(..)) => {
                Err(error.into())
            }
            Err(Stop::Failed(failure)) if failure.code == code => Err(Stop::Failed(failure)),
            _ => fail(code, format!("{} failed", call_name(&self.program.caller.function))),
        }
    }

    /// Says which argument cuBLAS has refused, if our own checks give the same status.
    fn explain_status(
        &mut self,
        read: fn(&mut BlasCall, &[u8]) -> Result<Routine>,
        message: &Message,
    ) -> Result<u64> {
        if message.result.0 == 0 {
            self.context.report_work(|| warpbook_model::device::Effect::Unknown);
            return Ok(0);
        }
        self.context.track_failure();
        match read(&mut BlasCall::new(&self.program.caller.function, &mut Unread, false), &message.arguments)
        {
            Err(refusal @ Stop::Status(status, _)) if status == message.result.0 => {
                self.program.conclude(Err(refusal))
            }
            _ => Ok(message.result.0.into()),
        }
    }

    fn check_memory_cap(&self) -> Result<()> {
        let Some(limit) =
            self.memory_limit.filter(|&limit| self.context.allocations().device_bytes() > limit)
        else {
            return Ok(());
        };
        let message = format!(
            "the program was ended, as it holds more than the {limit} bytes of device memory that \
             WARPBOOK_MEMORY_LIMIT allows"
        );
        fail(ErrorCode::MEMORY_ALLOCATION, message)
    }
}

impl Backend for Follower {
    fn program(&mut self) -> &mut Program {
        &mut self.program
    }

    fn allocations(&self) -> &Allocations {
        self.context.allocations()
    }

    fn answer(&mut self, signature: Option<&Signature>, message: &Message) -> Result<u64> {
        let operation = signature.and_then(|signature| signature.operation(message));
        if let Some(Handler::Blas(read)) = signature.map(|signature| signature.handler) {
            return self.explain_status(read, message);
        }
        let failed = Some(message.result).filter(|code| code.0 != 0);
        self.expect_events(operation.as_ref().filter(|_| failed.is_none()));
        if let Some(Operation::LastWait(_)) = operation {
            self.report_profile();
        }
        match &operation {
            Some(Operation::Rehearse(request)) if failed.is_none() => return self.rehearse(request),
            Some(Operation::LastError { clears }) => {
                failed.filter(|code| code.is_sticky()).map(|code| self.fault(code));
                return Ok(self.program.last_error(*clears, failed));
            }
            Some(Operation::LastWait(output)) if !output.is_empty() => {
                self.program.diagnostics.launching(self.program.caller.site);
                self.program.diagnostics.print(output);
                self.program.diagnostics.tell_lost_output();
            }
            _ => {}
        }
        if let Some(allocation) = operation.as_ref().and_then(Operation::allocation) {
            self.program.tried_allocation(allocation, failed == Some(ErrorCode::MEMORY_ALLOCATION));
        }
        let outcome = self.program.check_usable(signature).and_then(|()| match (failed, operation) {
            (Some(code), operation) => self.diagnose(operation, code),
            (None, Some(operation)) => self.follow(operation),
            (None, None) => {
                match signature.map(|signature| signature.handler) {
                    Some(Handler::Query(_)) => {}
                    Some(_) => self.context.lose_track(Unseen::Once),
                    None => self.context.lose_track(Unseen::Always),
                }
                Ok(())
            }
        });
        self.check_memory_cap()?;
        if message.is_question { self.program.conclude(outcome) } else { Ok(0) }
    }

    fn begin_profile(&mut self) {
        self.context.begin_profile();
    }

    fn follower(&mut self) -> Result<&mut Self> {
        Ok(self)
    }

    fn touched(&mut self, address: Address, is_write: bool) -> Result<MprotectFlags> {
        self.host_uses((DeviceAddress(address), 1), |guards, program, context| {
            guards.touched(program, context, address, is_write)
        })
    }

    fn open_range(&mut self, range: (DeviceAddress, u64), is_write: bool) -> Result<()> {
        self.host_uses(range, |guards, program, context| guards.open_range(program, context, range, is_write))
    }

    fn mark_range(&mut self, id: u64, name: Option<String>) {
        self.context.mark_range(id, name);
    }

    fn read_clock(&mut self) {
        self.context.check_host_clock(self.program.caller.site);
    }

    fn finish(&mut self) {
        self.context.review_timed_launches();
        self.context.review_allocations();
    }
}
