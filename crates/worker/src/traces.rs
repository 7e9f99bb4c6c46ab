//! Answers a cell's questions about a trace.

use warpbook_context::{Context, Result};
use warpbook_ipc::device::{Reply, TraceQuestion};
use warpbook_ipc::wire;
use warpbook_model::trial::TraceId;

fn encoded(shown: &impl serde::Serialize) -> Result<Reply> {
    let mut frame = Vec::new();
    wire::send(&mut frame, shown)?;
    Ok(Reply::Encoded(frame.into()))
}

pub fn answer(context: &mut Context, id: TraceId, question: TraceQuestion) -> Result<Reply> {
    context.ask_trace(id, |recording, monitor| match question {
        TraceQuestion::View(block) => encoded(&recording.view(block, monitor)?),
        TraceQuestion::Values { variable, block, thread } => {
            recording.values(&variable, block, thread, monitor).map(Reply::Values)
        }
        TraceQuestion::Why { buffer, element, index } => {
            encoded(&recording.why(buffer, &element, index, monitor)?)
        }
    })
}
