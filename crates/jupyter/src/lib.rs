//! Jupyter's messaging protocol, version 5.4, for any kernel that is a [`Handler`].
//!
//! The sockets have a thread of their own, so that heartbeats, interrupts and shutdowns are answered while a cell
//! runs.

mod client;
mod connection;
mod content;
mod control;
mod history;
mod message;
mod publisher;
mod shell;
mod sockets;

pub use client::{Client, Input};
pub use connection::Connection;
pub use content::{Broadcast, Completeness, Data, Error, KernelInfo};
use serde_json::Value;
pub use shell::serve;
use std::ops::Range;

/// Serves requests one at a time. Positions in `code` are in bytes.
pub trait Handler {
    fn execute(&mut self, code: &str, count: u32, client: Client) -> Result<(), Error>;
    /// The value of an expression that the client sent along with a cell. It shows nothing.
    fn evaluate(&mut self, expression: &str, count: u32) -> Result<Data, Error>;
    fn is_complete(&mut self, code: &str) -> Completeness;
    /// What could replace which part of the code.
    fn complete(&mut self, code: &str, cursor: usize) -> (Vec<String>, Range<usize>);
    /// The documentation of what is at the cursor.
    fn inspect(&mut self, code: &str, cursor: usize) -> Option<Data>;
}

/// What can be asked of a kernel from another thread, while its handler is busy.
pub trait ControlHandler: Send + Sync {
    fn info(&self) -> KernelInfo;
    fn interrupt(&self);
    /// Called before each request, which an earlier interrupt must not stop.
    fn clear_interrupt(&self);
    /// Answers a request of the Debug Adapter Protocol. `events` sends that protocol's events to every client.
    fn debug(&self, request: &Value, events: Box<dyn Fn(Value) + Send>) -> Value;
    /// Called just before the process ends.
    fn shut_down(&self);
}
