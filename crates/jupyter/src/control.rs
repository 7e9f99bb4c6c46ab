//! Requests that must not wait behind a running cell.

use crate::ControlHandler;
use crate::content::{Broadcast, Comm, Data, Reply, Request, State, Success};
use crate::message::{Message, PROTOCOL_VERSION};
use crate::sockets::{Duplex, Sender};
use std::os::unix::process::parent_id;
use std::path::Path;
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

// It skips the handlers of `exit`, since a library's may wait for the work that is under way.
use signal_hook::low_level::exit;

#[derive(Clone)]
pub struct Control {
    pub handler: Arc<dyn ControlHandler>,
    pub iopub: Sender,
    /// When the latest interrupt came, unless it has stopped a cell.
    pub interrupted: Arc<Mutex<Option<SystemTime>>>,
}

impl Control {
    pub fn take_interrupt(&self) -> Option<SystemTime> {
        self.interrupted.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// Serves the requests that may come on either socket. `replies` is that socket.
    pub fn answer(&self, message: &Message, request: Request, replies: &Sender) -> Option<Reply> {
        Some(Reply::Ok(match request {
            Request::KernelInfo => Success::KernelInfo {
                info: self.handler.info(),
                protocol_version: PROTOCOL_VERSION,
                help_links: Vec::new(),
                debugger: true,
                supported_features: ["debugger"],
            },
            Request::CommInfo => Success::CommInfo { comms: Data::new() },
            // There are no comm targets here, and the protocol says to close such a comm at once.
            Request::CommOpen(Comm { comm_id }) => {
                self.iopub.send(message.broadcast(Broadcast::CommClose { comm_id, data: Data::new() }));
                return None;
            }
            Request::Debug(request) => {
                let (iopub, cause) = (self.iopub.clone(), message.clone());
                let events = move |event| iopub.send(cause.broadcast(Broadcast::DebugEvent(event)));
                return Some(Reply::Debug(self.handler.debug(&request, Box::new(events))));
            }
            Request::Interrupt => {
                *self.interrupted.lock().unwrap_or_else(PoisonError::into_inner) = Some(SystemTime::now());
                self.handler.interrupt();
                Success::Interrupt {}
            }
            Request::Shutdown(shutdown) => {
                let reply = || Reply::Ok(Success::Shutdown(shutdown));
                replies.send(message.reply(reply()));
                self.iopub.send(message.broadcast(Broadcast::ShutdownReply(reply())));
                self.iopub.send(message.status(State::Idle));
                self.handler.shut_down();
                // The sockets do not tell when a message has left.
                std::thread::sleep(Duration::from_millis(100));
                exit(0)
            }
            _ => return None,
        }))
    }

    pub fn serve(self, socket: Duplex) {
        // Jupyter names itself here when it wants its kernels to end with it.
        let ends_with_parent =
            std::env::var("JPY_PARENT_PID").is_ok_and(|pid| Path::new("/proc").join(pid).exists());
        let started_by = parent_id();
        loop {
            let message = match socket.incoming.recv_timeout(Duration::from_secs(1)) {
                Ok(message) => message,
                Err(RecvTimeoutError::Timeout) if ends_with_parent && parent_id() != started_by => exit(0),
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => return,
            };
            self.iopub.send(message.status(State::Busy));
            let reply = match message.request() {
                Ok(request) => self.answer(&message, request, &socket.outgoing),
                Err(error) => Some(Reply::Error { error, execution_count: 0 }),
            };
            if let Some(reply) = reply {
                socket.outgoing.send(message.reply(reply));
            }
            self.iopub.send(message.status(State::Idle));
        }
    }
}
