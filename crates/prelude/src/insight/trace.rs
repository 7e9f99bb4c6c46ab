//! `trace`: every step of some launches, and where their results came from. The worker keeps the recording.

use super::trial::{self, Launched};
use crate::error::attempt;
use crate::launch::Extent;
use crate::number::Integer;
use crate::prebuilt::Sealed;
use crate::show::{Shown, offer, show};
use crate::{CudaError, DeviceBuffer, DeviceCopy, connection, notebook};
use std::fmt;
use std::sync::Arc;
use warpbook_ipc::cell::{Encoded, Epoch};
use warpbook_ipc::device::{Reply, Request, TraceQuestion};
use warpbook_model::trial::{Purpose, TraceId};
use warpbook_model::wording::counted;
use warpbook_model::{Dim3, Failure};

struct Recording {
    id: TraceId,
    epoch: Epoch,
}

impl Recording {
    fn ask(&self, question: TraceQuestion) -> Result<Reply, Failure> {
        connection::with(|device| {
            device.owns(self.epoch, "this trace")?;
            device.ask(&Request::AskTrace(self.id, question))
        })
    }

    fn ask_to_show(&self, question: TraceQuestion) -> Result<Encoded, Failure> {
        match self.ask(question)? {
            Reply::Encoded(bytes) => Ok(bytes),
            other => Err(notebook::unexpected(&other)),
        }
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        connection::release(self.epoch, &Request::ForgetTrace(self.id));
    }
}

/// Some launches, step by step. It shows a viewer of one block, with each thread's variables.
#[derive(Clone)]
pub struct Trace {
    recording: Sealed<Arc<Recording>>,
    block: Option<[i128; 3]>,
}

/// Runs the closure's launches on the simulator, whichever device is in use, and leaves memory as it was.
///
/// A launch that faults gives a trace that ends at the fault.
#[track_caller]
pub fn trace<R: Launched>(launches: impl FnOnce() -> R) -> Result<Trace, CudaError> {
    match trial::run_and_ask(Purpose::Trace, launches, &Request::KeepTrace)? {
        (Reply::Trace(id), epoch) => {
            Ok(Trace { recording: Sealed::new(Arc::new(Recording { id, epoch })), block: None })
        }
        (other, _) => attempt(|| Err(notebook::unexpected(&other))),
    }
}

fn index(what: &str, coordinates: [i128; 3]) -> Result<Dim3, Failure> {
    let [x, y, z] = coordinates
        .map(|it| u32::try_from(it).map_err(|_| Failure::invalid_value(format!("there is no {what} {it}"))));
    Ok(Dim3::new(x?, y?, z?))
}

impl Trace {
    /// The same trace, opened at another block: an integer, or a tuple such as `(1, 2)`.
    pub fn block(&self, block: impl Extent) -> Self {
        Self { block: Some(block.padded_with(0)), ..self.clone() }
    }

    /// Each value that one thread of the last launch assigns to a variable, in order.
    ///
    /// The name may go on to one number inside the variable, as `p.x` and `sums[2]` do.
    #[track_caller]
    pub fn values(
        &self,
        variable: &str,
        block: impl Extent,
        thread: impl Extent,
    ) -> Result<Vec<f64>, CudaError> {
        attempt(|| {
            let (block, thread) =
                (index("block", block.padded_with(0))?, index("thread", thread.padded_with(0))?);
            match self.recording.ask(TraceQuestion::Values { variable: variable.into(), block, thread })? {
                Reply::Values(values) => Ok(values),
                other => Err(notebook::unexpected(&other)),
            }
        })
    }

    /// Follows the value that the launches leave in one element back to their inputs.
    #[track_caller]
    pub fn why<T: DeviceCopy>(
        &self,
        buffer: &DeviceBuffer<T>,
        index: impl Integer,
    ) -> Result<Cause, CudaError> {
        attempt(|| {
            let (wanted, len) = (index.to_i128(), buffer.len() as u64);
            let index = u64::try_from(wanted).ok().filter(|&index| index < len).ok_or_else(|| {
                Failure::invalid_value(format!(
                    "index {wanted} is outside a buffer of {}",
                    counted(len, "element")
                ))
            })?;
            let question =
                TraceQuestion::Why { buffer: buffer.live_address()?, element: T::data_type(), index };
            Ok(Cause { index, encoded: self.recording.ask_to_show(question)? })
        })
    }

    fn shown(&self) -> Shown {
        let block = self.block.map(|block| index("block", block)).transpose();
        Shown::Trace(block.and_then(|block| self.recording.ask_to_show(TraceQuestion::View(block))))
    }

    /// Shows it now. A cell's last expression needs no such call.
    pub fn show(&self) {
        show(self.shown());
    }
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        offer(|| self.shown());
        f.debug_struct("Trace").finish_non_exhaustive()
    }
}

/// Where the value of one element came from. It shows a tree of the writes and reads behind it.
#[derive(Clone)]
pub struct Cause {
    index: u64,
    encoded: Encoded,
}

impl Cause {
    /// Shows it now. A cell's last expression needs no such call.
    pub fn show(&self) {
        show(Shown::Cause(self.encoded.clone()));
    }
}

impl fmt::Debug for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        offer(|| Shown::Cause(self.encoded.clone()));
        f.debug_struct("Cause").field("index", &self.index).finish_non_exhaustive()
    }
}
