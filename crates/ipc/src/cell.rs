//! What the cell process asks of the kernel process, over a socket. Every request has a reply.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::path::PathBuf;
use std::sync::Arc;
use warpbook_model::device::{Check, Properties};
use warpbook_model::image::{Entry, Image};
use warpbook_model::plot::{Figure, FileReply, FileRequest};
use warpbook_model::timeline::Timeline;
use warpbook_model::trial::{Comparison, Labelled};
use warpbook_model::{CompiledKernel, CompiledModule, DataType, Failure, Finding, Site, Symbol};

/// Counts the lives of the device, from 1. Memory, streams and events belong to one of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Epoch(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Restart {
    Reset,
    Interrupt,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Shown {
    Text(String),
    Figure(Figure),
    Table { title: String, rows: Vec<(String, String)> },
    Inspection(Labelled),
    Bench(Labelled),
    Comparison(Comparison),
    Timeline(Timeline),
    Trace(Result<Encoded, Failure>),
    Cause(Encoded),
}

/// A frame from the worker, which the cell passes on to the kernel process without reading it.
pub type Encoded = ByteBuf;

/// Why a cell did not reach its end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stop {
    Panic {
        message: String,
        /// Set if the message is that of a `CudaError`, as after `unwrap`.
        failure: Option<Failure>,
        site: Option<Site>,
    },
    /// A top-level `?`, or an error as the cell's value. `failure` is set if it came from a `CudaError`.
    Error {
        message: String,
        failure: Option<Failure>,
        site: Option<Site>,
        origin: Option<Site>,
    },
    Interrupt,
}

/// A `CudaError` whose name, code and text were never asked for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unread {
    pub failure: Failure,
    /// The call that returned it. There is none for what only the wait at the end of the cell revealed.
    pub site: Option<Site>,
    /// False while a variable still holds it.
    pub dropped: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ending {
    pub stop: Option<Stop>,
    pub unread: Vec<Unread>,
    /// If the cell stopped, the Rust variables that are left.
    pub variables: Vec<String>,
}

/// What a check demands of the way in which an answer works. All but the last are about the present case.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Requirement {
    /// The device has computed what is at these addresses.
    DeviceResult(std::ops::Range<u64>),
    /// The device has written at least this many bytes.
    DeviceWrites(u64),
    /// The busiest thread of each launch has made at most this many accesses, in sum.
    Parallel(u64),
    /// Whether the answer's code has this name in it.
    Mention { name: String, is_wanted: bool },
}

/// What the check of an exercise asks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Exercise {
    /// Names what is tried next. Replies `Done`.
    Case(String),
    /// Says why the answer fails. Replies `Done`.
    Object(String),
    /// Says how the results that `assert_close` compared differ. Replies `Done`.
    Differs(String),
    /// From now on a note fails the check too. Replies `Done`.
    ForbidNotes,
    /// Starts a case that has points of its own. Replies `Done`.
    BeginPart { name: String, points: u32 },
    /// With the error or panic that ended it. Replies `Done`.
    EndPart(Option<String>),
    /// Replies `Objection`.
    Require(Requirement),
    /// Replies `Seed`.
    Seed,
    /// Runs the answer as a whole program. Replies `Printed`.
    Program { input: String },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// The build is about to run. Replies `Begin`.
    Begin { build: u32 },
    /// Replies `Done`.
    End(Ending),
    /// The path is absolute.
    Data(std::path::PathBuf, DataRequest),
    /// Replies `Connected`, to a device whose epoch is later than `after`.
    Connect { after: Epoch },
    /// Ends that life of the device. Replies `Done`.
    Restart(Epoch, Restart),
    /// Replies `Failed`, saying where and why that life of the device ended.
    WhyLost(Epoch),
    /// Replies `Kernels`: every overload of the name.
    Kernel { name: String, arguments: Vec<DataType> },
    /// Replies `Done` if a kernel has the name, though its template arguments may yet have to be deduced.
    HasKernel(String),
    /// Replies `Symbol`.
    Symbol(String),
    /// Replies `Done`.
    Compile(String),
    /// PTX or a cubin, to be checked against the device. Replies `Image`.
    ReadImage(ByteBuf),
    /// Replies `Cubin`.
    Assemble(Arc<CompiledModule>),
    /// Replies `Done`. `is_value` marks the value of the cell's last expression.
    Show { shown: Shown, is_value: bool },
    /// Replies as each kind says.
    Exercise(Exercise),
    /// Replies `File`.
    File(FileRequest),
    /// Shows a bug that the prelude has found. Replies `Failed`, with the error that the call is to give.
    Refuse(Box<Finding>),
    /// A thread other than the cell's own panicked. Replies `Done`.
    ThreadPanic { message: String, site: Option<Site> },
    /// Whether the code throws away what the call at the site returns. Replies `Answer`.
    IsDiscarded(Site),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reply {
    Done,
    /// `epoch` is that of the device now, if one is open. The cell must not run if `interrupted`.
    Begin {
        check: Check,
        epoch: Option<Epoch>,
        interrupted: bool,
        /// Set if the current folder has changed.
        folder: Option<PathBuf>,
    },
    Connected {
        epoch: Epoch,
        link: PathBuf,
        properties: Properties,
    },
    Kernels(Vec<CompiledKernel>),
    Symbol(Symbol),
    Image(Image, Vec<Entry>),
    Cubin(ByteBuf),
    Seed(u64),
    /// Why a requirement is not met, if it is not.
    Objection(Option<String>),
    /// The lines of a CSV file, each with its number and its fields.
    Rows(Vec<(u64, Vec<String>)>),
    Array(Array),
    Printed(String),
    File(FileReply),
    Answer(bool),
    Failed(Failure),
}

/// What a `.npy` file holds, in row-major order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Array {
    pub scalar: warpbook_model::Scalar,
    pub shape: Vec<u64>,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum DataRequest {
    /// Replies `Rows`.
    ReadCsv,
    /// Replies `Array`.
    ReadNpy,
    /// Replies `Done`.
    WriteCsv(Vec<Vec<String>>),
    /// Replies `Done`.
    WriteNpy(Array),
}
