//! The socket to the kernel process.

use crate::CudaError;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, PoisonError};
use warpbook_ipc::cell::{Reply, Request};
use warpbook_ipc::wire;
use warpbook_model::plot::{FileReply, FileRequest};
use warpbook_model::{ErrorCode, Failure};

static SOCKET: Mutex<Option<UnixStream>> = Mutex::new(None);

pub(crate) fn attach(mut socket: UnixStream) -> std::io::Result<()> {
    // The socket outlives a cell process, so it may hold a reply meant for the one before.
    socket.set_nonblocking(true)?;
    while matches!(socket.read(&mut [0; 4096]), Ok(1..)) {}
    socket.set_nonblocking(false)?;
    *SOCKET.lock().unwrap_or_else(PoisonError::into_inner) = Some(socket);
    Ok(())
}

pub(crate) fn ask(request: &Request) -> Result<Reply, Failure> {
    // What the cell has printed must be shown before whatever the request causes.
    let _ = std::io::stdout().flush();
    let mut socket = SOCKET.lock().unwrap_or_else(PoisonError::into_inner);
    let gone = |why: &dyn std::fmt::Display| {
        Failure::new(ErrorCode::OPERATING_SYSTEM, format!("the warpbook kernel cannot be reached: {why}"))
    };
    let socket = socket.as_mut().ok_or_else(|| gone(&"this code is not running in a cell"))?;
    match wire::send(socket, request).and_then(|()| wire::receive(socket)) {
        Ok(Reply::Failed(failure)) => Err(failure),
        Ok(reply) => Ok(reply),
        Err(error) => Err(gone(&error)),
    }
}

pub(crate) fn unexpected(reply: &dyn std::fmt::Debug) -> Failure {
    Failure::new(ErrorCode::UNKNOWN, format!("a bug in warpbook: unexpected reply {reply:?}"))
}

/// Has the kernel process read or write a picture.
#[track_caller]
pub(crate) fn file(request: FileRequest) -> Result<FileReply, CudaError> {
    crate::error::attempt(|| match ask(&Request::File(request))? {
        Reply::File(reply) => Ok(reply),
        other => Err(unexpected(&other)),
    })
}
