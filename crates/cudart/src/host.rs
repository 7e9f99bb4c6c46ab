//! The server's side of the channel to a program. `stub/channel.cpp` is the other side.

use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use warpbook_model::{Dim3, Failure};

pub const NAME_BYTES: usize = 72;
pub const MOST_WORDS: usize = 16;
pub const MOST_FRAMES: usize = 48;
/// The most that one message moves to or from the program's memory.
pub const PIECE_BYTES: usize = 1 << 20;

const DATA: u64 = 1;

#[derive(Clone, Copy)]
enum Order {
    Return,
    Peek,
    Poke,
    Print,
    Map,
    Unmap,
    Protect,
    Quit,
}

/// Offsets in the executable, innermost first.
pub type Frames = std::rc::Rc<[u64]>;

#[derive(Clone)]
pub struct Call {
    pub name: String,
    pub thread: u64,
    /// What the real runtime answered, on a GPU.
    pub result: u32,
    /// Each argument starts at a word of its own, and is padded with zeros.
    pub words: [u64; MOST_WORDS],
    pub frames: Frames,
}

impl Call {
    pub fn dim3(&self, word: usize) -> Dim3 {
        dim3(&self.words[word..])
    }
}

/// The `dim3` that the words start with.
pub fn dim3(words: &[u64]) -> Dim3 {
    Dim3::new(words[0] as u32, (words[0] >> 32) as u32, words[1] as u32)
}

/// Why a call has no ordinary result.
pub enum Stop {
    /// The call returns this error, and the program goes on.
    Failed(Failure),
    /// The program is ended, as whatever it computed next would be a guess.
    Unsupported(String),
    Crashed(Box<Call>),
    Gone,
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

pub type Result<T> = std::result::Result<T, Stop>;

/// Fails the call with `cudaErrorInvalidValue`.
pub fn invalid<T>(message: impl Into<String>) -> Result<T> {
    Err(Failure::invalid_value(message).into())
}

pub struct Host(UnixStream);

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word))
}

impl Host {
    pub fn new(channel: UnixStream) -> Self {
        Self(channel)
    }

    fn receive(&self, into: &mut [u8]) -> Result<()> {
        (&self.0).read_exact(into).map_err(|_| Stop::Gone)
    }

    fn order(&self, order: Order, address: u64, bytes: u64, data: &[u8]) -> Result<()> {
        let head = [order as u64, address, bytes].map(u64::to_ne_bytes);
        (&self.0).write_all(&[head.as_flattened(), data].concat()).map_err(|_| Stop::Gone)
    }

    fn tag(&self) -> Result<u64> {
        let mut tag = [0; 8];
        self.receive(&mut tag).map(|()| u64::from_ne_bytes(tag))
    }

    fn call_after_tag(&self) -> Result<Call> {
        let mut bytes = [0; NAME_BYTES + 8 * (2 + MOST_WORDS + MOST_FRAMES)];
        self.receive(&mut bytes)?;
        let name = bytes[..NAME_BYTES].split(|&byte| byte == 0).next().unwrap_or_default();
        let mut rest = words(&bytes[NAME_BYTES..]);
        let mut next = || rest.next().unwrap_or(0);
        let call = Call {
            name: String::from_utf8_lossy(name).into(),
            thread: next(),
            result: next() as u32,
            words: std::array::from_fn(|_| next()),
            frames: rest.take_while(|&frame| frame != 0).collect(),
        };
        if call.name == "crash" { Err(Stop::Crashed(call.into())) } else { Ok(call) }
    }

    pub fn next_call(&self) -> Result<Call> {
        self.tag()?;
        self.call_after_tag()
    }

    /// A crash may come in place of the data.
    fn data(&self, into: &mut [u8]) -> Result<()> {
        match self.tag()? {
            DATA => self.receive(into),
            _ => self.call_after_tag().and(Err(Stop::Gone)),
        }
    }

    pub fn give_result(&self, result: u64) -> Result<()> {
        self.order(Order::Return, result, 0, &[])
    }

    /// Reads the program's memory. A bad address crashes the program, as it would in the real runtime.
    pub fn peek(&self, from: u64, bytes: u64) -> Result<Vec<u8>> {
        let mut data = Vec::new();
        while (data.len() as u64) < bytes {
            let done = data.len();
            let piece = (bytes - done as u64).min(PIECE_BYTES as u64);
            self.order(Order::Peek, from.wrapping_add(done as u64), piece, &[])?;
            data.resize(done + piece as usize, 0);
            self.data(&mut data[done..])?;
        }
        Ok(data)
    }

    pub fn peek_words(&self, from: u64, count: usize) -> Result<Vec<u64>> {
        Ok(words(&self.peek(from, 8 * count as u64)?).collect())
    }

    pub fn peek_text(&self, from: u64, bytes: u64) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.peek(from, bytes)?).into())
    }

    pub fn poke(&self, to: u64, data: &[u8]) -> Result<()> {
        data.chunks(PIECE_BYTES).enumerate().try_for_each(|(index, piece)| {
            self.order(Order::Poke, to.wrapping_add((index * PIECE_BYTES) as u64), piece.len() as u64, piece)
        })
    }

    /// Writes to the program's own `stdout`, so that it stays in order with what the program prints.
    pub fn print(&self, text: &[u8]) -> Result<()> {
        text.chunks(PIECE_BYTES).try_for_each(|piece| self.order(Order::Print, 0, piece.len() as u64, piece))
    }

    /// Waits until the program has carried out every order so far.
    pub fn catch_up(&self) {
        // If it has gone, the next read of the channel says so.
        let _ = self.order(Order::Peek, 0, 0, &[]).and_then(|()| self.data(&mut []));
    }

    /// Maps a part of the arena into the program, and returns whether that worked.
    pub fn map(&self, address: u64, bytes: u64) -> Result<bool> {
        self.order(Order::Map, address, bytes, &[])?;
        let mut mapped = [0; 8];
        self.data(&mut mapped).map(|()| u64::from_ne_bytes(mapped) == address)
    }

    pub fn unmap(&self, address: u64, bytes: u64) -> Result<()> {
        self.order(Order::Unmap, address, bytes, &[])
    }

    /// While pages of the arena are closed, the program's first touch of one comes as a call.
    pub fn protect(&self, address: u64, bytes: u64, closed: bool) -> Result<()> {
        self.order(Order::Protect, address | u64::from(closed), bytes, &[])
    }

    pub fn end_program(&self) {
        // A program that has gone needs no ending.
        let _ = self.order(Order::Quit, 0, 0, &[]);
        // It may still be sending, and must find the order before it finds the channel closed.
        let _ = std::io::copy(&mut &self.0, &mut std::io::sink());
    }

    pub fn is_gone(&self) -> bool {
        let mut watched = libc::pollfd { fd: self.0.as_raw_fd(), events: libc::POLLRDHUP, revents: 0 };
        // SAFETY: the pointer is to one live entry.
        unsafe { libc::poll(&mut watched, 1, 0) > 0 }
    }
}
