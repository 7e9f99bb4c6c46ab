//! The link to the device worker, opened on first use and again after the device restarts.

use crate::{error, interrupt, notebook};
use std::collections::HashSet;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use warpbook_ipc::cell::{self, Epoch, Restart};
use warpbook_ipc::device::{Reply, Request};
use warpbook_ipc::link::{Link, Side};
use warpbook_ipc::wire;
use warpbook_model::command::{Command, StreamId, Submission, Wait};
use warpbook_model::device::{Check, Properties};
use warpbook_model::{ErrorCode, Failure, KernelId, Shape};

/// The worker stops interrupted work by itself, and keeps the memory. One that is stuck for this long is ended.
const PATIENCE: Duration = Duration::from_millis(1500);

struct State {
    open: Option<Connection>,
    /// The latest epoch known to be over.
    ended: Epoch,
    check: Check,
}

static STATE: Mutex<State> = Mutex::new(State { open: None, ended: Epoch(0), check: Check::Auto });

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) struct Connection {
    link: Link,
    broken: bool,
    used_in_cell: bool,
    /// Set from a restart of the GPU until the next use. There is then no work to wait for.
    is_restarting: bool,
    pub epoch: Epoch,
    pub properties: Properties,
    pub check: Check,
    pub loaded: HashSet<KernelId>,
    /// Launches that the worker has accepted in this cell. Another like them needs no answer.
    pub accepted: HashSet<(KernelId, Shape)>,
}

impl Connection {
    fn open(after: Epoch, check: Check) -> Result<Self, Failure> {
        let reply = notebook::ask(&cell::Request::Connect { after })?;
        let cell::Reply::Connected { epoch, link, properties } = reply else {
            return Err(notebook::unexpected(&reply));
        };
        let mut link = Link::open(&link, Side::Cell).map_err(|error| {
            Failure::new(ErrorCode::OPERATING_SYSTEM, format!("the device worker cannot be reached: {error}"))
        })?;
        link.give_up_when(|waited| {
            interrupt::age().is_some_and(|age| age > PATIENCE && waited > PATIENCE / 4)
        });
        link.hurry_when(interrupt::is_requested);
        let (loaded, accepted) = Default::default();
        Ok(Self {
            link,
            broken: false,
            used_in_cell: false,
            is_restarting: false,
            epoch,
            properties,
            check,
            loaded,
            accepted,
        })
    }

    /// Works on the link. If that fails, this life of the device is over, and the failure says why.
    pub fn transfer<T>(&mut self, work: impl FnOnce(&mut Link) -> io::Result<T>) -> Result<T, Failure> {
        work(&mut self.link).map_err(|error| {
            self.broken = true;
            if error.kind() == io::ErrorKind::TimedOut {
                let _ = notebook::ask(&cell::Request::Restart(self.epoch, Restart::Interrupt));
            }
            why_lost(self.epoch, "the device")
        })
    }

    /// Sends a request without waiting.
    pub fn post(&mut self, request: &Request) -> Result<(), Failure> {
        self.transfer(|link| wire::send(link, request))
    }

    pub fn reply(&mut self) -> Result<Reply, Failure> {
        match self.transfer(wire::receive)? {
            Reply::Failed(failure) => Err(failure),
            Reply::Restarting(failure) => {
                (self.is_restarting, self.loaded, self.accepted) = (true, HashSet::new(), HashSet::new());
                Err(failure)
            }
            Reply::Poisoned(failure) => {
                self.broken = true;
                Err(failure)
            }
            reply => Ok(reply),
        }
    }

    /// Submits a command for the learner's present call, and waits until it has been accepted.
    pub fn submit(&mut self, stream: StreamId, command: Command) -> Result<(), Failure> {
        self.ask(&Request::Submit(submission(stream, command))).map(drop)
    }

    pub fn wait(&mut self, wait: Wait) -> Result<(), Failure> {
        self.ask(&Request::Wait(wait)).map(drop)
    }

    pub fn ask(&mut self, request: &Request) -> Result<Reply, Failure> {
        self.post(request)?;
        self.reply()
    }

    /// Whether an earlier request failed and the worker has yet to say so.
    pub fn has_failure_waiting(&self) -> bool {
        self.link.alarm()
    }

    /// Refuses a `thing` that belongs to an earlier life of the device.
    pub fn owns(&self, epoch: Epoch, thing: &str) -> Result<(), Failure> {
        if epoch == self.epoch { Ok(()) } else { Err(why_lost(epoch, thing)) }
    }

    pub fn restart(&mut self, why: Restart) -> Result<(), Failure> {
        self.broken = true;
        notebook::ask(&cell::Request::Restart(self.epoch, why)).map(drop)
    }
}

pub(crate) fn submission(stream: StreamId, command: Command) -> Submission {
    Submission { stream, site: error::call_site(), command }
}

fn why_lost(epoch: Epoch, thing: &str) -> Failure {
    match notebook::ask(&cell::Request::WhyLost(epoch)) {
        Err(Failure { code, message, .. }) => Failure::new(code, format!("{thing} was lost {message}")),
        Ok(reply) => notebook::unexpected(&reply),
    }
}

impl State {
    fn forget_if_broken(&mut self) {
        if let Some(connection) = self.open.take_if(|connection| connection.broken) {
            self.ended = connection.epoch;
        }
    }
}

/// Runs `work` with the device to itself, opening it if need be.
pub(crate) fn with<T>(work: impl FnOnce(&mut Connection) -> Result<T, Failure>) -> Result<T, Failure> {
    let mut state = state();
    state.forget_if_broken();
    let (ended, check) = (state.ended, state.check);
    let connection = match &mut state.open {
        Some(connection) => connection,
        closed => closed.insert(Connection::open(ended, check)?),
    };
    if !std::mem::replace(&mut connection.used_in_cell, true) {
        connection.post(&Request::BeginCell(check))?;
    }
    connection.is_restarting = false;
    work(connection)
}

/// Gives something back to the device that it came from, if that still lives.
pub(crate) fn release(epoch: Epoch, request: &Request) {
    if let Some(connection) = state().open.as_mut().filter(|open| open.epoch == epoch && !open.broken) {
        // A failure here means that the device is gone, and the memory with it.
        let _ = connection.post(request);
    }
}

pub(crate) fn begin_cell(check: Check, epoch: Option<Epoch>) {
    let mut state = state();
    state.check = check;
    if let Some(connection) = &mut state.open {
        connection.broken |= Some(connection.epoch) != epoch;
        connection.used_in_cell = false;
        connection.check = check;
        connection.accepted.clear();
    }
}

/// Waits for whatever the cell left running.
pub(crate) fn end_cell() -> Result<(), Failure> {
    match state().open.as_mut().filter(|open| open.used_in_cell && !open.broken && !open.is_restarting) {
        Some(connection) => connection.ask(&Request::EndCell).map(drop),
        None => Ok(()),
    }
}
