//! What the device worker is asked, over the [link](crate::link).
//!
//! Requests are served in order. One that says "no reply" is not answered: if it fails, the worker keeps the
//! failure, raises the link's alarm, skips further launches, and gives the failure as the reply to the next
//! request that has one (which is then not carried out).

use serde::{Deserialize, Serialize};
use std::sync::Arc;
use warpbook_model::command::{EventId, Handle, StreamId, Submission, Wait};
use warpbook_model::device::{Check, Limit};
use warpbook_model::timeline::Timeline;
use warpbook_model::trial::{Measurement, Purpose, TraceId};
use warpbook_model::{CompiledKernel, DataType, DeviceAddress, Dim3, Failure, Site, Symbol};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// Precedes a cell's first request, and renews the budget for rehearsals. No reply.
    BeginCell(Check),
    /// Waits for the device, and makes the checks that had to wait until no event could time them. Replies `Done`.
    EndCell,
    /// Has a bug be told again, though it has been told in this cell. There is no reply.
    ForgetFindings,
    /// Replies `Address`. The memory is uninitialised. Zero bytes give the null address.
    Allocate { bytes: u64, element: DataType, site: Site },
    /// The same, for pinned host memory.
    AllocatePinned { bytes: u64, element: DataType, site: Site },
    /// No reply, and never skipped. Launches already queued still see the memory.
    Free(DeviceAddress),
    /// Replies `Done`: for a launch, once it is validated, rehearsed and under way.
    ///
    /// An upload is followed on the link by its raw bytes, which are consumed even on failure. For a download, unless
    /// it failed, its raw bytes and a second `Done` follow the reply.
    Submit(Submission),
    /// As `Submit`, for a command that has no data. No reply.
    Post(Submission),
    /// Makes a kernel launchable. Replies `Done`.
    Load(CompiledKernel),
    /// Precedes the `Load` of a kernel that is in a cubin. Replies `Done`.
    LoadImage(warpbook_model::image::Image),
    /// Replies `Address`: the variable's storage, for copies.
    Locate(Symbol),
    /// Replies `Number`: the texture's object.
    Texture(warpbook_model::texture::Texture),
    /// Flushes `printf` output. Replies `Done`.
    Wait(Wait),
    /// Replies `Stream`.
    CreateStream,
    /// Replies `Event`.
    CreateEvent,
    /// No reply.
    Destroy(Handle),
    /// Waits for both events, then replies `Milliseconds`.
    Elapsed { start: EventId, end: EventId },
    /// Replies `Number`.
    GetLimit(Limit),
    /// Replies `Done`.
    SetLimit(Limit, u64),
    /// Replies `Number`, in bytes.
    FreeMemory,
    /// Until `EndTrial`, launches are measured and print nothing. Replies `Done`.
    BeginTrial(Purpose),
    /// Replies `Measured`, of the trial's launches.
    Measure,
    /// Undoes what the trial did to memory. No reply, and never skipped.
    EndTrial,
    /// Until `CloseTimeline`, the time of each command is kept. Replies `Done`.
    OpenTimeline,
    /// Waits for the device, and replies `Timeline`.
    ReadTimeline,
    /// No reply, and never skipped.
    CloseTimeline,
    /// Replies `Trace`: the recording of the trial's launches.
    KeepTrace,
    /// Replies as each question says.
    AskTrace(TraceId, TraceQuestion),
    /// No reply.
    ForgetTrace(TraceId),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TraceQuestion {
    /// Replies `Encoded`: the steps of this block, or of the one that the debugger chooses.
    View(Option<Dim3>),
    /// Replies `Values`.
    Values { variable: String, block: Dim3, thread: Dim3 },
    /// Replies `Encoded`: where the element's value came from.
    Why { buffer: DeviceAddress, element: DataType, index: u64 },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Address(DeviceAddress),
    Stream(StreamId),
    Event(EventId),
    Milliseconds(f32),
    Number(u64),
    Measured(Arc<Measurement>),
    Timeline(Timeline),
    Trace(TraceId),
    Values(Vec<f64>),
    Encoded(crate::cell::Encoded),
    /// The request, or an earlier one with no reply, failed. The device is still good.
    Failed(Failure),
    /// As `Failed`, and the GPU is being restarted. Memory, streams and events stay, and kernels must be loaded again.
    Restarting(Failure),
    /// The device cannot be used again. The worker ends after this reply.
    Poisoned(Failure),
}
