//! The socket to the debug adapter.

use super::protocol::{Order, Report, socket_in};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use warpbook_ipc::{SCRATCH_VARIABLE, wire};

pub struct Connection {
    socket: UnixStream,
    unread: Vec<u8>,
}

impl Connection {
    /// Gives nothing while the debugger is off.
    pub fn open() -> Option<Self> {
        let folder = File::open(std::env::var_os(SCRATCH_VARIABLE)?).ok()?;
        let socket = UnixStream::connect(socket_in(&folder)).ok()?;
        Some(Self { socket, unread: Vec::new() })
    }

    /// If the adapter is gone, the next receive says so.
    pub fn send(&mut self, report: &Report) {
        let _ = wire::send(&mut self.socket, report);
    }

    /// Fails once the debugger has been turned off.
    pub fn receive(&mut self) -> io::Result<Order> {
        loop {
            if let Some(order) = wire::take(&mut self.unread)? {
                return Ok(order);
            }
            let mut piece = [0; 4096];
            match self.socket.read(&mut piece) {
                Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
                Ok(length) => self.unread.extend(&piece[..length]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// As [`Self::receive`], without waiting.
    pub fn poll(&mut self) -> io::Result<Option<Order>> {
        self.socket.set_nonblocking(true)?;
        let received = self.receive();
        self.socket.set_nonblocking(false)?;
        match received {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            other => other.map(Some),
        }
    }
}
