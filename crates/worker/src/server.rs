//! Reads requests from the link and answers them, as `warpbook_model::device` lays down.

use crate::device::Result;
use crate::session::Session;
use std::io;
use warpbook_ipc::device::{Reply, Request};
use warpbook_ipc::link::Link;
use warpbook_ipc::wire;
use warpbook_model::device::{Launch, Report};
use warpbook_model::{DeviceAddress, Failure};

pub fn run(link: Link, session: Session) -> io::Result<()> {
    let mut server = Server { session, link, owed: None, ended: false };
    while !server.ended {
        match wire::receive(&mut server.link).and_then(|request| server.serve(request)) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
            other => other?,
        }
    }
    Ok(())
}

struct Server {
    session: Session,
    link: Link,
    /// A `Failed` or `Poisoned` that has had no request to answer.
    owed: Option<Reply>,
    ended: bool,
}

impl Server {
    fn serve(&mut self, request: Request) -> io::Result<()> {
        let done = |()| Reply::Done;
        let intercepted = self.session.intercept(&request, &self.link, self.owed.is_some());
        let is_dealt_with = intercepted.map_err(|failure| self.owe(failure)) == Ok(true);
        match request {
            Request::Launch(launch) if is_dealt_with && launch.acknowledge => self.reply(Reply::Done),
            _ if is_dealt_with => Ok(()),

            Request::Launch(launch) => self.launch(&launch),
            Request::Write { to, bytes } => self.write(to, bytes),
            Request::Read { from, bytes } => self.read(from, bytes),

            Request::BeginCell(check) => self.obey(|session| {
                session.begin_cell(check);
                session.end_trial()
            }),
            Request::EndTrial => self.obey(Session::end_trial),
            Request::Free(address) => self.obey(|session| session.memory.free(address)),
            Request::DestroyStream(stream) => self.obey(|session| session.destroy_stream(stream)),
            Request::DestroyEvent(event) => self.obey(|session| session.destroy_event(event)),
            Request::RecordEvent(event, stream) => self.obey(|session| session.record_event(event, stream)),

            Request::Allocate { bytes, element } => {
                self.answer(|session| session.memory.allocate(bytes, element, None).map(Reply::Address))
            }
            Request::Fill { to, count, pattern } => {
                self.answer(|session| session.memory.fill(to, count, &pattern).map(done))
            }
            Request::Copy { to, from, bytes } => {
                self.answer(|session| session.memory.copy(to, from, bytes).map(done))
            }
            Request::FreeMemory => self.answer(|session| session.memory.available().map(Reply::Number)),
            Request::Load(kernel) => self.answer(|session| session.load(kernel).map(done)),
            Request::LoadImage(image) => self.answer(|session| session.load_image(&image).map(done)),
            Request::Locate(symbol) => self.answer(|session| session.locate(&symbol).map(Reply::Address)),
            Request::Synchronize(stream) => {
                self.answer(|session| session.synchronize(stream.unwrap_or_default()).map(done))
            }
            Request::CreateStream => self.answer(|session| session.create_stream().map(Reply::Stream)),
            Request::CreateEvent => self.answer(|session| Ok(Reply::Event(session.create_event()))),
            Request::AwaitEvent(stream, event) => {
                self.answer(|session| session.await_event(stream, event).map(done))
            }
            Request::SynchronizeEvent(event) => {
                self.answer(|session| session.synchronize_event(event).map(done))
            }
            Request::Elapsed { start, end } => {
                self.answer(|session| session.elapsed(start, end).map(Reply::Milliseconds))
            }
            Request::BeginTrial(purpose) => {
                self.link.stop_hurrying();
                self.answer(|session| session.begin_trial(purpose).map(done))
            }
            Request::Measure => {
                let measured = self.owed.is_none().then(|| self.session.measure(&self.link));
                self.answer(|_| {
                    measured.map_or(Ok(Reply::Done), |result| result.map(|it| Reply::Measured(it.into())))
                })
            }
            Request::GetLimit(limit) => {
                self.answer(|session| session.memory.device.limit(limit).map(Reply::Number))
            }
            Request::SetLimit(limit, value) => {
                self.answer(|session| session.set_limit(limit, value).map(done))
            }
        }
    }

    /// Carries out a request that has no reply.
    fn obey(&mut self, action: impl FnOnce(&mut Session) -> Result<()>) -> io::Result<()> {
        if !matches!(self.owed, Some(Reply::Poisoned(_)))
            && let Err(failure) = action(&mut self.session)
        {
            self.owe(failure);
        }
        Ok(())
    }

    /// Carries out a request that has a reply, unless a failure is owed.
    fn answer(&mut self, action: impl FnOnce(&mut Session) -> Result<Reply>) -> io::Result<()> {
        let reply = self.attempt(action);
        self.reply(reply.unwrap_or(Reply::Done))
    }

    /// Runs `action` if nothing has failed so far. A failure becomes owed.
    fn attempt<T>(&mut self, action: impl FnOnce(&mut Session) -> Result<T>) -> Option<T> {
        if self.owed.is_some() {
            return None;
        }
        action(&mut self.session).map_err(|failure| self.owe(failure)).ok()
    }

    /// The first failure is the one to tell, unless the device has been lost since.
    fn owe(&mut self, failure: Failure) {
        match self.session.post_mortem() {
            Some(fatal) => self.owed = Some(Reply::Poisoned(fatal)),
            None => _ = self.owed.get_or_insert(Reply::Failed(failure)),
        }
        self.link.set_alarm(true);
    }

    /// Sends the failure that is owed, or else `success`.
    fn reply(&mut self, success: Reply) -> io::Result<()> {
        let Some(owed) = self.owed.take() else { return wire::send(&mut self.link, &success) };
        self.link.set_alarm(false);
        if let Reply::Poisoned(failure) = &owed {
            self.session.reporter.send(&Report::Poisoned(failure.clone()));
            self.ended = true;
        }
        wire::send(&mut self.link, &owed)
    }

    fn launch(&mut self, launch: &Launch) -> io::Result<()> {
        let mut started = None;
        if self.owed.is_none() {
            started = self.session.start(launch, &self.link).map_err(|failure| self.owe(failure)).ok();
        }
        if launch.acknowledge {
            self.reply(Reply::Done)?;
        }
        if let Some(kernel) = started
            && let Err(failure) = self.session.drive(&kernel, launch, &self.link)
        {
            self.owe(failure);
        }
        Ok(())
    }

    fn write(&mut self, to: DeviceAddress, bytes: u64) -> io::Result<()> {
        self.attempt(|session| session.begin_write(to, bytes));
        let mut done = 0;
        while done < bytes {
            let (device, wanted, mut result) = (&mut self.session.memory.device, self.owed.is_none(), Ok(()));
            done += self.link.receive_piece((bytes - done) as usize, |piece| {
                if wanted {
                    result = device.write(to.offset(done), piece);
                }
            })? as u64;
            self.attempt(|_| result);
        }
        self.reply(Reply::Done)
    }

    fn read(&mut self, from: DeviceAddress, bytes: u64) -> io::Result<()> {
        let begun = self.attempt(|session| session.begin_read(from, bytes));
        self.reply(Reply::Done)?;
        if begun.is_none() {
            return Ok(());
        }
        let mut done = 0;
        while done < bytes {
            let (device, wanted, mut result) = (&mut self.session.memory.device, self.owed.is_none(), Ok(()));
            done += self.link.send_piece((bytes - done) as usize, |piece| {
                if wanted {
                    result = device.read(from.offset(done), piece);
                }
            })? as u64;
            self.attempt(|_| result);
        }
        self.reply(Reply::Done)
    }
}
