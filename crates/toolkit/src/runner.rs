//! Runs a tool to its end, so that an interrupt ends it and all that it started.

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process_group, setrlimit};
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fmt, fs};
use tempfile::TempDir;

const POLL: Duration = Duration::from_millis(4);
/// The memory that each process of a tool may take.
const MOST_GIB: u64 = 4;
const OUT_OF_MEMORY: [&str; 3] = ["out of memory", "virtual memory exhausted", "std::bad_alloc"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ToolError {
    /// The source or a flag is wrong. This is the tool's log.
    Rejected(String),
    /// The machine or its set-up is at fault.
    Machine(String),
    Cancelled,
}

impl From<io::Error> for ToolError {
    fn from(error: io::Error) -> Self {
        Self::Machine(format!("the build could not go on: {error}"))
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rejected(text) | Self::Machine(text) => f.write_str(text.trim_end()),
            Self::Cancelled => f.write_str("compilation was interrupted"),
        }
    }
}

impl std::error::Error for ToolError {}

pub(crate) fn too_much_memory(gib: u64) -> String {
    format!(
        "the compiler needs more than {gib} GiB of memory for this code, which is the limit. Look for a macro or a \
         template that grows without end, or an `#include` of what is not a text file"
    )
}

/// Returns all that the tool printed. With `cancel`, it gets a process group of its own, which is ended once that
/// is set. Without, it stays in the caller's, where a terminal's Ctrl-C reaches it.
pub fn run(command: &mut Command, cancel: Option<&AtomicBool>) -> Result<String, ToolError> {
    let mut output = tempfile::tempfile()?;
    command.env("LC_ALL", "C").stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?);
    if cancel.is_some() {
        command.process_group(0);
    }
    let limit = getrlimit(Resource::Data);
    let limit = Rlimit { current: Some(limit.current.unwrap_or(u64::MAX).min(MOST_GIB << 30)), ..limit };
    // SAFETY: `setrlimit` may be called between fork and exec.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Data, limit)?)) };
    let name = command.get_program().display().to_string();
    let mut tool =
        command.spawn().map_err(|error| ToolError::Machine(format!("{name} cannot be run: {error}")))?;
    let status = loop {
        if let Some(status) = tool.try_wait()? {
            break status;
        }
        if cancel.is_some_and(|cancel| cancel.load(Ordering::Relaxed)) {
            // The tool has not been waited for, so the group's number is still its own.
            kill_process_group(Pid::from_child(&tool), Signal::KILL).map_err(io::Error::from)?;
            tool.wait()?;
            return Err(ToolError::Cancelled);
        }
        std::thread::sleep(POLL);
    };
    let mut bytes = Vec::new();
    output.rewind().and_then(|()| output.read_to_end(&mut bytes))?;
    let log = String::from_utf8_lossy(&bytes).into_owned();
    match status.success() {
        true => Ok(log),
        false if log.trim().is_empty() => Err(ToolError::Machine(format!("{name} failed ({status})"))),
        false if log.contains("No space left on device") => Err(ToolError::Machine(log)),
        false
            if log
                .lines()
                .any(|line| !line.starts_with(' ') && OUT_OF_MEMORY.iter().any(|it| line.contains(it))) =>
        {
            Err(ToolError::Machine(too_much_memory(MOST_GIB)))
        }
        false => Err(ToolError::Rejected(log)),
    }
}

/// Has the command run in a new folder that holds one file, and keep its temporary files there.
pub(crate) fn in_folder_with(command: &mut Command, name: &str, contents: &[u8]) -> io::Result<TempDir> {
    let folder = tempfile::Builder::new().prefix("warpbook-tool").tempdir()?;
    fs::write(folder.path().join(name), contents)?;
    command.current_dir(&folder).env("TMPDIR", ".");
    Ok(folder)
}
