//! The client of one execution: where its output goes, and where its input comes from.

use crate::content::{Broadcast, InputReply, Request};
use crate::message::Message;
use crate::sockets::{Duplex, Sender};
use serde_json::Value;
use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

/// A prompt travels on another socket than the request for input, and must arrive first.
const PROMPT_DELAY: Duration = Duration::from_millis(15);
/// What a console sends for Ctrl-D.
const END_OF_INPUT: &str = "\x04";

pub enum Input {
    Line(String),
    End,
    /// The client cannot be asked.
    Unavailable,
}

#[derive(Clone)]
pub struct Client {
    pub(crate) request: Message,
    /// There is none for a silent execution.
    pub(crate) iopub: Option<Sender>,
    pub(crate) stdin: Option<Rc<Duplex>>,
    /// The start of the result's text, for the history.
    pub(crate) result: Rc<Cell<Option<String>>>,
}

impl Client {
    pub fn publish(&self, content: Broadcast) {
        if let Broadcast::ExecuteResult { data, .. } = &content {
            let text = data.get("text/plain").and_then(Value::as_str);
            self.result.set(text.map(|text| text[..text.floor_char_boundary(1000)].into()));
        }
        if let Some(iopub) = &self.iopub {
            iopub.send(self.request.broadcast(content));
        }
    }

    /// Waits for a line, or until `is_interrupted`.
    pub fn read_line(&self, is_interrupted: &dyn Fn() -> bool) -> Input {
        let Some(stdin) = &self.stdin else { return Input::Unavailable };
        // An answer may have come too late for a program that was interrupted.
        while stdin.incoming.try_recv().is_ok() {}
        std::thread::sleep(PROMPT_DELAY);
        stdin.outgoing.send(self.request.input_request());
        while !is_interrupted() {
            match stdin.incoming.recv_timeout(Duration::from_millis(25)).map(|reply| reply.request()) {
                Ok(Ok(Request::InputReply(InputReply { value: Some(line) }))) if line != END_OF_INPUT => {
                    return Input::Line(line);
                }
                Ok(_) => break,
                Err(_) => {}
            }
        }
        Input::End
    }
}
