//! CUDA's runtime API, its driver API and its libraries: the front end to the context for whole programs.
//!
//! A program is linked with a thin C++ [`Stub`], which starts a server process and sends it the runtime's calls.
//! `calls` has the one table of them. For the simulator, `simulated` carries each out on the context. On a GPU they
//! go to NVIDIA's runtime, and `gpu` has the context follow them and rehearse the launches. As the server is another
//! process, a wild write by the program cannot reach it.

mod blas;
mod branches;
mod calls;
mod causes;
mod channel;
mod code;
mod copies;
mod crash;
mod diagnostics;
mod gpu;
mod guards;
mod host_notes;
mod lines;
mod notice;
mod program;
mod simulated;
mod stub;
#[cfg(test)]
mod tests;

pub use notice::{FailedCall, Listener, Notice, Problem};
pub use stub::{
    DEBUGGED_VARIABLE, ELEMENT_TYPES, Extras, INPUT_VARIABLE, Installed, PROFILED_VARIABLE, PROTOCOL,
    READS_NO_TIME, Stub, companion,
};

use calls::{Address, CType, Handler, Operation, Signature};
use channel::{Channel, Message, Result, Stop};
use diagnostics::Diagnostics;
use program::Program;
use rustix::mm::MprotectFlags;
use std::fs::File;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::rc::Rc;
use warpbook_context::{Allocations, Settings};
use warpbook_model::DeviceAddress;
use warpbook_model::device::Check;

pub struct Options {
    pub channel: UnixStream,
    /// The file that managed and pinned memory are mapped from. There is none on a GPU.
    pub arena: Option<File>,
    pub check: Check,
    pub executable: PathBuf,
    /// Source under this folder is not the learner's.
    pub toolkit: PathBuf,
    /// Holds cuRAND.
    pub library_folder: PathBuf,
    pub listener: Box<dyn Listener>,
}

/// What answers a program's calls of the runtime.
trait Backend {
    fn program(&mut self) -> &mut Program;
    fn allocations(&self) -> &Allocations;
    /// Returns what the call is to return. A function that is not in the table has no signature.
    fn answer(&mut self, signature: Option<&Signature>, message: &Message) -> Result<u64>;
    /// From now on its launches are profiled, and its commands timed.
    fn begin_profile(&mut self);
    /// For the requests that only a stub for a GPU makes.
    fn follower(&mut self) -> Result<&mut gpu::Follower> {
        Err(Stop::WrongArguments)
    }
    /// An instruction has touched a closed page. Returns what the page is to allow after that instruction.
    fn touched(&mut self, address: Address, is_write: bool) -> Result<MprotectFlags>;
    /// A system call is about to read or write the range.
    fn open_range(&mut self, range: (DeviceAddress, u64), is_write: bool) -> Result<()>;
    /// An NVTX range begins, or with no name ends.
    fn mark_range(&mut self, id: u64, name: Option<String>);
    /// The program has read a clock, as it did before its latest launch.
    fn read_clock(&mut self);
    /// The program is about to end of its own accord.
    fn finish(&mut self);
}

/// Serves one program until it ends.
pub fn serve(Options { channel, arena, check, executable, toolkit, library_folder, listener }: Options) {
    let channel = Rc::new(Channel::new(channel));
    let diagnostics =
        Diagnostics::new(channel.clone(), lines::Lines::new(executable.clone(), toolkit), listener);
    let settings = match Settings::from_environment() {
        Ok(settings) => settings,
        Err(error) => return diagnostics.stop(error.into(), None, &Allocations::default()),
    };
    let program = Program::new(channel.clone(), diagnostics.clone(), check);
    let mut backend: Box<dyn Backend> = match arena {
        Some(file) => Box::new(simulated::Runtime::new(program, settings, check, file, library_folder)),
        None => Box::new(gpu::Follower::new(program, settings, check, &executable)),
    };
    if std::env::var_os(PROFILED_VARIABLE).is_some() {
        backend.begin_profile();
    }
    let stop = loop {
        if let Err(stop) = channel.next_message().and_then(|message| serve_message(&mut *backend, &message)) {
            break stop;
        }
    };
    diagnostics.stop(stop, Some(backend.program().caller.site), backend.allocations());
}

fn serve_message(backend: &mut dyn Backend, message: &Message) -> Result<()> {
    let signature = calls::find(&message.name);
    backend.program().begin_call(message);
    let result = match signature.map(|signature| signature.handler) {
        Some(Handler::Stub(handle)) => handle(backend, &message.arguments)?,
        _ => backend.answer(signature, message)?,
    };
    if message.is_question { backend.program().channel.give_result(result) } else { Ok(()) }
}

impl Signature {
    /// What its arguments take, less any data that is sent with them.
    fn argument_bytes(&self) -> usize {
        let size = |parameter: &CType| if let CType::Value(bytes) = parameter { *bytes } else { 8 };
        self.parameters.iter().map(size).sum()
    }

    /// The call as an operation, if it is one and its arguments fit.
    fn operation(&self, message: &Message) -> Option<Operation> {
        let Handler::Operation(decode) = self.handler else { return None };
        decode(&(), &message.arguments).ok()
    }
}

/// A function of the runtime that is not in the table, or that has other parameters in this toolkit.
fn unsupported(function: &str) -> Stop {
    Stop::Unsupported(format!("`{function}`"))
}
