//! Messages as length-prefixed frames on any byte stream.

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{self, Read, Write};

const PREFIX: usize = size_of::<u64>();

fn malformed(error: postcard::Error) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error)
}

/// Writes one frame with one call, so that a reader is woken once.
pub fn send<T: Serialize>(to: &mut impl Write, message: &T) -> io::Result<()> {
    let mut frame = Vec::with_capacity(256);
    frame.resize(PREFIX, 0);
    let mut frame = postcard::to_extend(message, frame).map_err(malformed)?;
    let length = (frame.len() - PREFIX) as u64;
    frame[..PREFIX].copy_from_slice(&length.to_le_bytes());
    to.write_all(&frame)
}

pub fn receive<T: DeserializeOwned>(from: &mut impl Read) -> io::Result<T> {
    let mut prefix = [0; PREFIX];
    from.read_exact(&mut prefix)?;
    let length = u64::from_le_bytes(prefix);
    // Grown as bytes arrive, so that a damaged length cannot exhaust memory.
    let mut body = Vec::with_capacity(length.min(1 << 20) as usize);
    if (from.take(length).read_to_end(&mut body)? as u64) < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    postcard::from_bytes(&body).map_err(malformed)
}

/// Takes the first frame out of `buffer`, if all of it has arrived.
pub fn take<T: DeserializeOwned>(buffer: &mut Vec<u8>) -> io::Result<Option<T>> {
    let Some((prefix, rest)) = buffer.split_first_chunk::<PREFIX>() else { return Ok(None) };
    let Some(body) = rest.get(..u64::from_le_bytes(*prefix) as usize) else { return Ok(None) };
    let (message, length) = (postcard::from_bytes(body).map_err(malformed), body.len());
    buffer.drain(..PREFIX + length);
    message.map(Some)
}
