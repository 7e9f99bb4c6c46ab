//! What a process that holds a context and the kernel process's debug adapter say to each other.

use serde::{Deserialize, Serialize};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use warpbook_model::{Finding, Shape, SourceLine, ThreadId};

/// The adapter's socket, in the kernel's private folder. It exists only while the debugger is on.
///
/// A socket's path must be short, so it is reached through the open folder.
pub fn socket_in(folder: &File) -> PathBuf {
    format!("/proc/self/fd/{}/debugger", folder.as_raw_fd()).into()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Breakpoint {
    /// As the compiler names it.
    pub file: String,
    pub line: u32,
    pub condition: Option<String>,
}

/// The compiler puts its working folder before the name of a program's cell.
pub fn is_in(line: &SourceLine, file: &str) -> bool {
    line.file == file || line.file.strip_suffix(file).is_some_and(|folder| folder.ends_with('/'))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Movement {
    Continue,
    StepOver,
    StepIn,
    StepOut,
    StepBack,
    ReverseContinue,
}

/// A lane of the stopped warp, or else the chosen thread.
pub type Lane = Option<u8>;

/// Numbers from 1, which are good until the launch moves.
pub type FrameId = u32;
pub type Reference = u32;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Question {
    /// Answered with `Threads`.
    Threads,
    /// Answered with `Frames`.
    Frames(Lane),
    /// Answered with `Entries`: the groups of variables.
    Scopes(FrameId),
    /// Answered with `Entries`.
    Children(Reference),
    /// Answered with one of `Entries`, or with `Thread` for a command that chooses one.
    Evaluate(String, Option<FrameId>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Order {
    /// The answer to `Launching`.
    Start(Vec<Breakpoint>),
    /// The answer to it if the cell has been interrupted.
    Cancel,
    SetBreakpoints(Vec<Breakpoint>),
    Pause,
    /// Ends the launch, which is then not made.
    Interrupt,
    /// The rest are only for a launch that is stopped.
    Move(Movement, Lane),
    Ask(Question),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Frame {
    pub id: FrameId,
    pub function: String,
    pub line: SourceLine,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub value: String,
    pub c_type: String,
    /// 0 unless it has children.
    pub children: Reference,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Answer {
    /// The chosen one, and the lanes of its warp that have not exited.
    Threads(Shape, ThreadId, Vec<(u8, ThreadId)>),
    Frames(Shape, ThreadId, Vec<Frame>),
    Entries(Vec<Entry>),
    /// The launch is about to stop in this thread instead.
    Thread(Shape, ThreadId),
    Refused(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reason {
    Breakpoint,
    /// A breakpoint's condition could not be worked out.
    BadCondition(String),
    Step,
    Pause,
    Fault(Box<Finding>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Report {
    Launching,
    Stopped(Reason),
    Answer(Answer),
    /// The launch that was announced will not stop again.
    Finished,
}
