//! What is known of a program on either device: its device code, the call that it is in, and its errors.
//!
//! As on a GPU, a kernel's fault comes back only when the host next waits, and from then on from nearly every call.

use crate::calls::{Address, Flag, LaunchCall, Pointer, Signature, Stream};
use crate::channel::{Channel, Message, Result, Stop, invalid};
use crate::code::DeviceCode;
use crate::copies::Transfer;
use crate::diagnostics::Diagnostics;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use warpbook_context::{Allocations, Context, DeviceView, StreamOptions};
use warpbook_explain::{LAUNCH, Language, failure};
use warpbook_model::command::{Command, Launch, StreamId, Submission};
use warpbook_model::device::Check;
use warpbook_model::host_bug::{RangeProblem, Role};
use warpbook_model::{DeviceError, ErrorCode, Failure, Finding, HostBug, KernelId, Site};

/// `cudaStreamLegacy` and `cudaStreamPerThread`.
const LEGACY: u64 = 1;
const PER_THREAD: u64 = 2;

/// Who made a call, and where.
#[derive(Clone, Default)]
pub struct Caller {
    pub function: Rc<str>,
    pub thread: u64,
    pub site: Site,
    is_per_thread: bool,
}

struct Fault {
    failure: Failure,
    launch: Site,
    /// Whether a wait has met it. Until then, calls that do not wait succeed.
    has_surfaced: bool,
}

pub struct Program {
    pub channel: Rc<Channel>,
    pub diagnostics: Diagnostics,
    pub code: DeviceCode,
    pub caller: Caller,
    pub check: Check,
    /// The handles of the `cudaArray`s that have been made.
    pub arrays: HashSet<Address>,
    /// Such as 13000.
    pub toolkit_version: u32,
    /// By thread.
    last_errors: HashMap<u64, ErrorCode>,
    fault: Option<Fault>,
}

impl Program {
    pub fn new(channel: Rc<Channel>, diagnostics: Diagnostics, check: Check) -> Self {
        let (code, caller, arrays, toolkit_version, last_errors, fault) = Default::default();
        Self { channel, diagnostics, code, caller, check, arrays, toolkit_version, last_errors, fault }
    }

    pub fn begin_call(&mut self, &Message { ref function, thread, is_per_thread, ref frames, .. }: &Message) {
        self.caller = Caller {
            function: function.trim_end_matches("_v2").into(),
            thread,
            site: self.diagnostics.site(frames),
            is_per_thread,
        };
        self.diagnostics.begin_call(self.caller.function.clone());
    }

    /// `texts` are the addresses and sizes of the unit's optimised PTX and its `-G` PTX.
    pub fn add_unit(&mut self, handle: u64, texts: [(Address, u64); 2], is_relocatable: bool) -> Result<u64> {
        let [ptx, debug_ptx] = texts.map(|(text, bytes)| self.channel.read_text(text, bytes));
        self.code.add_unit(handle, ptx?, debug_ptx?, is_relocatable);
        Ok(0)
    }

    /// Gives as many of a kernel's parameters' sizes as there is room for, and returns how many it has.
    pub fn parameter_sizes(&self, function: Address, to: Pointer<u32>, room: u64) -> Result<u64> {
        let sizes = self.code.parameter_sizes(function).unwrap_or_default();
        self.channel.give_all(to, &sizes[..sizes.len().min(room as usize)]).map(|()| sizes.len() as u64)
    }

    /// One id for each stream: the null stream is the legacy one or the thread's own, which exists once it is used.
    pub fn stream<D: DeviceView>(&self, context: &mut Context<D>, stream: Stream) -> StreamId {
        match (stream.handle, self.caller.is_per_thread) {
            (0, false) | (LEGACY, _) => StreamId::DEFAULT,
            (0 | PER_THREAD, _) => {
                context.track_stream(StreamId(self.caller.thread), StreamOptions::default());
                StreamId(self.caller.thread)
            }
            (handle, _) => StreamId(handle),
        }
    }

    pub fn submission(&self, stream: StreamId, command: Command) -> Submission {
        Submission { stream, site: self.caller.site, command }
    }

    /// The launch with its arguments cut into the kernel's parameters.
    pub fn launch(&self, call: &LaunchCall) -> Result<Launch> {
        let (sizes, mut rest) = (self.code.parameter_sizes(call.function)?, &call.arguments[..]);
        let Some(arguments) =
            sizes.iter().map(|&size| Some(rest.split_off(..size as usize)?.to_vec().into())).collect()
        else {
            return invalid("the kernel has parameters, but its array of arguments is null");
        };
        Ok(Launch {
            kernel: KernelId(call.function),
            shape: call.shape,
            arguments,
            cooperative: Some(call.is_cooperative),
        })
    }

    /// A bug on the line of this call.
    pub fn bug(&self, bug: HostBug) -> Finding {
        Finding::on_host(bug, &*self.caller.function, self.caller.site)
    }

    /// Tells of a bug in this call.
    pub fn report(&self, mut finding: Finding) {
        if finding.kernel.is_empty() {
            finding.kernel = self.caller.function.to_string();
        }
        self.diagnostics.finding(finding);
    }

    /// Refuses a copy that CUDA would refuse.
    pub fn check_transfer(&self, transfer: &Transfer, allocations: &Allocations) -> Result<()> {
        transfer.check(allocations, self.caller.site).map_err(|error| {
            let sides = [(Role::Destination, transfer.to), (Role::Source, transfer.from)];
            let array = sides.into_iter().find(|(_, side)| self.arrays.contains(&side.start));
            let (bytes, problem) = (transfer.extent.width, RangeProblem::Array);
            array.map_or(error, |(role, _)| self.bug(HostBug::BadRange { role, bytes, problem }).into())
        })
    }

    /// Enters how an allocation of `bytes` has gone, which was to set the pointer at `result`.
    pub fn tried_allocation(&self, (result, bytes): (Address, u64), has_failed: bool) {
        let mut causes = self.diagnostics.causes();
        match has_failed {
            true => causes.allocation_failed(&self.caller.function, self.caller.site, result, bytes),
            false => causes.allocated(result),
        }
    }

    pub fn has_fault(&self) -> bool {
        self.fault.is_some()
    }

    /// Keeps a kernel's fault for the next wait. Any other error is the launch's own.
    pub fn launch_failed(&mut self, error: DeviceError) -> Result<()> {
        if !error.code().is_sticky() {
            return Err(error.into());
        }
        self.fault = Some(Fault {
            failure: failure(&error, Language::C),
            launch: self.caller.site,
            has_surfaced: false,
        });
        Ok(())
    }

    /// Fails if a wait has met a fault, unless the call works even so.
    pub fn check_usable(&self, signature: Option<&Signature>) -> Result<()> {
        match &self.fault {
            _ if signature.is_some_and(|signature| signature.flags.contains(&Flag::AfterFault)) => Ok(()),
            Some(Fault { failure, has_surfaced: true, .. }) => Err(Stop::Failed(failure.clone())),
            _ => Ok(()),
        }
    }

    /// The host has waited for the device.
    pub fn waited(&mut self) -> Result<()> {
        self.diagnostics.flush_output();
        let Some(fault) = &mut self.fault else { return Ok(()) };
        fault.has_surfaced = true;
        Err(Stop::Failed(fault.failure.clone()))
    }

    /// Tells of a fault that no call has returned, and that none now will.
    fn tell_unseen_fault(&mut self) {
        if let Some(Fault { failure, launch, has_surfaced: has_surfaced @ false }) = &mut self.fault {
            self.diagnostics.failed(LAUNCH, *launch, failure.clone());
            *has_surfaced = true;
        }
    }

    pub fn reset(&mut self) {
        self.diagnostics.flush_output();
        self.tell_unseen_fault();
        if let Some(fault) = &mut self.fault {
            let message = "a kernel has faulted, and as on a GPU only a new process can use the device again";
            fault.failure = Failure::new(ErrorCode::DEVICES_UNAVAILABLE, message);
        }
    }

    pub fn finish(&mut self) {
        self.diagnostics.tell_lost_output();
        self.tell_unseen_fault();
        self.diagnostics.tell_failures();
    }

    /// What `cudaGetLastError` gives. `real` is what NVIDIA's runtime gave, on a GPU.
    pub fn last_error(&mut self, clears: bool, real: Option<ErrorCode>) -> u64 {
        let thread = self.caller.thread;
        let own =
            if clears { self.last_errors.remove(&thread) } else { self.last_errors.get(&thread).copied() };
        real.or(own).inspect(|&code| self.diagnostics.error_was_read(code)).map_or(0, |code| code.0.into())
    }

    /// What the call returns. A bug is explained at once, whether or not the program looks at the error.
    pub fn conclude(&mut self, outcome: Result<()>) -> Result<u64> {
        let failure = match outcome {
            Ok(()) => return Ok(0),
            Err(Stop::Status(status, bug)) => {
                bug.into_iter().for_each(|bug| self.report(self.bug(*bug)));
                return Ok(status.into());
            }
            Err(Stop::Failed(failure)) => failure,
            Err(Stop::Device(DeviceError::Bug(finding))) => {
                self.report(Finding::clone(&finding));
                failure(&DeviceError::Bug(finding), Language::C)
            }
            Err(Stop::Device(error))
                if !error.is_unsupported() && !matches!(error, DeviceError::NoLibrary(_)) =>
            {
                failure(&error, Language::C)
            }
            Err(Stop::WrongArguments) => return Err(crate::unsupported(&self.caller.function)),
            Err(stop) => return Err(stop),
        };
        let code = failure.code;
        self.diagnostics.failed(&self.caller.function, self.caller.site, failure);
        if code != ErrorCode::NOT_READY {
            self.last_errors.insert(self.caller.thread, code);
        }
        Ok(code.0.into())
    }
}
