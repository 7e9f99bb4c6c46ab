//! The requests that are served one at a time, in order.

use crate::content::{Broadcast, Code, Data, Evaluated, Execute, Reply, Request, State, Success};
use crate::control::Control;
use crate::history::History;
use crate::message::Message;
use crate::sockets::{Duplex, Sockets};
use crate::{Client, Connection, ControlHandler, Handler};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

/// Requests sent with a failed cell, as by "Run All", may still be on their way for this long.
const LATE_REQUESTS: Duration = Duration::from_millis(10);

struct Shell<H> {
    handler: H,
    control: Control,
    socket: Duplex,
    stdin: Rc<Duplex>,
    count: u32,
    history: History,
}

fn cursor_byte(Code { code, cursor_pos }: &Code) -> usize {
    cursor_pos.and_then(|cursor| code.char_indices().nth(cursor)).map_or(code.len(), |(index, _)| index)
}

impl<H: Handler> Shell<H> {
    fn execute(&mut self, message: &Message, request: Execute) -> Reply {
        let is_silent = request.silent == Some(true);
        let is_counted = !is_silent && request.store_history != Some(false);
        self.count += u32::from(is_counted);
        let (code, execution_count) = (request.code, self.count);
        let client = Client {
            request: message.clone(),
            iopub: (!is_silent).then(|| self.control.iopub.clone()),
            stdin: (request.allow_stdin == Some(true)).then(|| self.stdin.clone()),
            result: Rc::default(),
        };
        client.publish(Broadcast::ExecuteInput { code: code.clone(), execution_count });
        // The interrupt that was meant for this cell may have come while the cell waited for its turn.
        if self.control.take_interrupt().is_some_and(|moment| message.was_sent_before(moment)) {
            self.control.handler.interrupt();
        }
        let result = self.handler.execute(&code, execution_count, client.clone());
        if is_counted {
            self.history.add(execution_count, code, client.result.take());
        }
        match result {
            Ok(()) => {
                let expressions = request.user_expressions.into_iter().flatten();
                let user_expressions = expressions.map(|(name, code)| (name, self.evaluate(&code))).collect();
                Reply::Ok(Success::Execute { execution_count, payload: Vec::new(), user_expressions })
            }
            Err(error) => {
                self.control.take_interrupt();
                client.publish(Broadcast::Error(error.clone()));
                Reply::Error { error, execution_count }
            }
        }
    }

    fn evaluate(&mut self, expression: &str) -> Evaluated {
        let value = self.handler.evaluate(expression, self.count);
        value.map_or_else(Evaluated::Error, |data| Evaluated::Ok { data, metadata: Data::new() })
    }

    fn answer(&mut self, message: &Message, request: Request) -> Option<Reply> {
        let metadata = Data::new();
        Some(match request {
            Request::Execute(request) => self.execute(message, request),
            Request::IsComplete(request) => Reply::IsComplete(self.handler.is_complete(&request.code)),
            Request::Complete(request) => {
                let code = &request.code;
                let (matches, at) = self.handler.complete(code, cursor_byte(&request));
                let [cursor_start, cursor_end] =
                    [at.start, at.end].map(|byte| code[..code.floor_char_boundary(byte)].chars().count());
                Reply::Ok(Success::Complete { matches, cursor_start, cursor_end, metadata })
            }
            Request::Inspect(request) => {
                let data = self.handler.inspect(&request.code, cursor_byte(&request));
                Reply::Ok(Success::Inspect {
                    found: data.is_some(),
                    data: data.unwrap_or_default(),
                    metadata,
                })
            }
            Request::History(query) => Reply::Ok(Success::History { history: self.history.answer(&query) }),
            other => self.control.answer(message, other, &self.socket.outgoing)?,
        })
    }

    fn handle(&mut self, message: &Message, abort: bool) {
        // Cleared before anyone can see that the kernel is busy, so that no interrupt of this request is lost.
        self.control.handler.clear_interrupt();
        self.control.iopub.send(message.status(State::Busy));
        let request = message.request();
        let stops_on_error = matches!(&request, Ok(Request::Execute(it)) if it.stop_on_error != Some(false) && it.silent != Some(true));
        let reply = match request {
            Ok(Request::Execute(_)) if abort => Some(Reply::Aborted),
            Ok(request) => self.answer(message, request),
            Err(error) => Some(Reply::Error { error, execution_count: self.count }),
        };
        let stops = stops_on_error && matches!(reply, Some(Reply::Error { .. }));
        // Taken before the reply, since what a client sends after seeing the error must run.
        let queued: Vec<_> =
            std::iter::from_fn(|| stops.then(|| self.socket.incoming.recv_timeout(LATE_REQUESTS).ok())?)
                .collect();
        if let Some(reply) = reply {
            self.socket.outgoing.send(message.reply(reply));
        }
        self.control.iopub.send(message.status(State::Idle));
        queued.iter().for_each(|message| self.handle(message, true));
    }
}

/// Is the kernel, until Jupyter shuts it down. That ends the process.
pub fn serve(
    connection: &Connection,
    handler: impl Handler,
    control: impl ControlHandler + 'static,
) -> anyhow::Result<()> {
    let sockets = Sockets::open(connection)?;
    let control = Control { handler: Arc::new(control), iopub: sockets.iopub, interrupted: Arc::default() };
    control
        .iopub
        .send(Message::unprompted(Vec::new(), Broadcast::Status { execution_state: State::Starting }));
    let for_thread = control.clone();
    std::thread::spawn(move || for_thread.serve(sockets.control));
    let (socket, stdin) = (sockets.shell, sockets.stdin.into());
    let mut shell = Shell { handler, control, socket, stdin, count: 0, history: History::default() };
    while let Ok(message) = shell.socket.incoming.recv() {
        shell.handle(&message, false);
    }
    Ok(())
}
