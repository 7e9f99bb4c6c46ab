//! Runs NVRTC in processes of its own, so that neither a crash in it nor a source that fills memory ends the caller.
//!
//! Starting one takes longer than a small build, so a few are kept waiting.

use crate::{Compiled, ToolError, Toolkit};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use warpbook_ipc::wire;

/// A kernel's optimised build and its `-G` build are made at once.
const KEPT: usize = 2;
const MOST_GIB: u64 = 2;
const POLL: Timespec = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };
/// A build that is no longer wanted gets this long to end, which saves starting another process.
const GRACE: Duration = Duration::from_millis(250);
/// NVRTC recurses on the source. Only what is touched takes memory.
const STACK: usize = 512 << 20;

/// The source, its file's name and the flags.
type Request = (String, String, Vec<String>);
/// The PTX and the warnings. Or whether the source is at fault, and the log.
type Reply = Result<(String, String), (bool, String)>;

struct Process {
    child: Child,
    socket: UnixStream,
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Process {
    fn resident_bytes(&self) -> Option<u64> {
        let sizes = std::fs::read_to_string(format!("/proc/{}/statm", self.child.id())).ok()?;
        Some(sizes.split(' ').nth(1)?.parse::<u64>().ok()? * rustix::param::page_size() as u64)
    }

    fn crashed(&mut self) -> ToolError {
        let status = self.child.kill().and_then(|()| self.child.wait());
        let status = status.map_or_else(|error| error.to_string(), |status| status.to_string());
        ToolError::Machine(format!(
            "NVIDIA's compiler, NVRTC, crashed on this code ({status}). Nothing was lost"
        ))
    }

    /// `None` if the process ended before it read the request. After that or an error, it is of no more use.
    fn ask(&mut self, request: &Request, cancel: &AtomicBool) -> Result<Option<Reply>, ToolError> {
        if wire::send(&mut self.socket, request).is_err() {
            return Ok(None);
        }
        let mut cancelled = None;
        while !matches!(poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], Some(&POLL)), Ok(1..)) {
            if cancel.load(Relaxed) && cancelled.get_or_insert_with(Instant::now).elapsed() > GRACE {
                return Err(ToolError::Cancelled);
            }
            if self.resident_bytes() > Some(MOST_GIB << 30) {
                return Err(ToolError::Machine(crate::runner::too_much_memory(MOST_GIB)));
            }
        }
        match wire::receive(&mut self.socket) {
            Ok(reply) => Ok(Some(reply)),
            Err(error) if error.kind() == io::ErrorKind::ConnectionReset => Ok(None),
            Err(_) => Err(self.crashed()),
        }
    }
}

pub(crate) struct Processes {
    command: Box<dyn Fn() -> Command + Send + Sync>,
    waiting: Mutex<Vec<Process>>,
}

impl Processes {
    /// If none can be started, the first build says why.
    pub fn start(command: impl Fn() -> Command + Send + Sync + 'static) -> Self {
        let processes = Self { command: Box::new(command), waiting: Mutex::default() };
        processes.waiting().extend((0..KEPT).filter_map(|_| processes.spawn().ok()));
        processes
    }

    fn waiting(&self) -> MutexGuard<'_, Vec<Process>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn spawn(&self) -> io::Result<Process> {
        let (socket, far_end) = UnixStream::pair()?;
        let mut command = (self.command)();
        command.stdin(OwnedFd::from(far_end)).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        Ok(Process { child: command.spawn()?, socket })
    }

    pub fn compile(&self, request: &Request, cancel: &AtomicBool) -> Result<Compiled, ToolError> {
        self.waiting().retain_mut(|process| matches!(process.child.try_wait(), Ok(None)));
        // One that was ended while it waited says nothing about this source.
        let (process, reply) = loop {
            let waiting = self.waiting().pop();
            let is_new = waiting.is_none();
            let mut process = waiting.map_or_else(|| self.spawn(), Ok)?;
            let reply = process.ask(request, cancel).transpose();
            if let Some(reply) = reply.or_else(|| is_new.then(|| Err(process.crashed()))) {
                break (process, reply);
            }
        };
        if self.waiting().len() < KEPT {
            let next = if reply.is_ok() { Some(process) } else { self.spawn().ok() };
            self.waiting().extend(next);
        }
        match reply? {
            Ok((ptx, warnings)) => Ok(Compiled { ptx, warnings }),
            Err((true, log)) => Err(ToolError::Rejected(log)),
            Err((false, why)) => Err(ToolError::Machine(why)),
        }
    }
}

impl Toolkit {
    /// All that such a process does. Its standard input is a socket, and it ends when that is closed.
    pub fn serve_nvrtc(self) -> io::Result<()> {
        let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        let serve = move || {
            while let Ok((source, file_name, flags)) = wire::receive::<Request>(&mut socket) {
                let reply: Reply = match self.nvrtc(&source, &file_name, &flags, None) {
                    Ok(Compiled { ptx, warnings }) => Ok((ptx, warnings)),
                    Err(ToolError::Rejected(log)) => Err((true, log)),
                    Err(other) => Err((false, other.to_string())),
                };
                wire::send(&mut socket, &reply)?;
            }
            Ok(())
        };
        let thread = std::thread::Builder::new().stack_size(STACK).spawn(serve)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
