//! The server's side of the channel to a program. `stub/channel.cpp` is the other side.

use crate::calls::Pointer;
use bytemuck::{Pod, Zeroable};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::mm::MprotectFlags;
use std::cell::RefCell;
use std::io::{BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use warpbook_model::{DeviceError, ErrorCode, Failure, Finding};

pub const MOST_FRAMES: usize = 48;
/// The most that one order moves to or from the program's memory.
pub const PIECE_BYTES: usize = 1 << 20;

/// The kinds of message. A note has no answer, and data answers an order.
const QUESTION: u16 = 0;
const DATA: u16 = 2;
const CRASH: u16 = 3;

#[derive(Clone, Copy)]
pub enum Order {
    Return,
    Read,
    Write,
    Print,
    Map,
    Unmap,
    Protect,
    Quit,
    /// This and the next are for a program on a GPU.
    CallDriver,
    WaitForDevice,
}

/// Offsets in the executable, innermost first.
pub type Frames = std::rc::Rc<[u64]>;

/// What comes before a message's name, frames and arguments.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Head {
    kind: u16,
    is_per_thread: u16,
    name_bytes: u16,
    frames: u16,
    result: u32,
    argument_bytes: u32,
    thread: u64,
}

pub struct Message {
    /// Its name in the table.
    pub name: String,
    /// The function that the program called, where that is another.
    pub function: String,
    /// Whether the program waits for a result.
    pub is_question: bool,
    /// Whether the null stream is the thread's own, as under `--default-stream per-thread`.
    pub is_per_thread: bool,
    pub thread: u64,
    /// What NVIDIA's runtime answered, on a GPU.
    pub result: ErrorCode,
    pub frames: Frames,
    /// Each argument's bytes, with nothing between them.
    pub arguments: Vec<u8>,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Crash {
    pub signal: u64,
    pub address: u64,
    /// Where the main thread's stack starts.
    pub stack: u64,
    /// What `free` or `delete` was given, if the crash came in one.
    pub freed: u64,
}

/// Why a call has no ordinary result.
pub enum Stop {
    /// The call returns this error, and the program goes on.
    Failed(Failure),
    /// The same, for an error of the context's.
    Device(DeviceError),
    /// A function of a library returns this status of its own, for this bug if one is known.
    Status(u32, Option<Box<warpbook_model::HostBug>>),
    /// The simulator lacks this. The program is ended, as whatever it computed next would be a guess.
    Unsupported(String),
    /// The arguments are not those of the call's signature.
    WrongArguments,
    Crashed(Crash, Frames),
    Gone,
}

impl From<DeviceError> for Stop {
    fn from(error: DeviceError) -> Self {
        Self::Device(error)
    }
}

impl From<Finding> for Stop {
    fn from(finding: Finding) -> Self {
        Self::Device(finding.into())
    }
}

pub type Result<T> = std::result::Result<T, Stop>;

pub fn fail<T>(code: ErrorCode, message: impl Into<String>) -> Result<T> {
    Err(Stop::Failed(Failure::new(code, message)))
}

/// Fails the call with `cudaErrorInvalidValue`.
pub fn invalid<T>(message: impl Into<String>) -> Result<T> {
    fail(ErrorCode::INVALID_VALUE, message)
}

/// Fails the call if `flags` has a bit that is not among the `known` ones.
pub fn check_flags(flags: u32, known: u32) -> Result<()> {
    match known {
        _ if flags & !known == 0 => Ok(()),
        0 => invalid("the flags must be 0"),
        _ => invalid(format!("{:#x} is not a flag of this call", flags & !known)),
    }
}

/// Fails the call unless `value` is among those of the enumeration called `name`.
pub fn check_among(value: u32, values: std::ops::RangeInclusive<u32>, name: &str) -> Result<()> {
    if values.contains(&value) { Ok(()) } else { invalid(format!("{value} is not a `{name}`")) }
}

pub struct Channel(RefCell<BufReader<UnixStream>>);

impl Channel {
    pub fn new(socket: UnixStream) -> Self {
        Self(BufReader::with_capacity(64 << 10, socket).into())
    }

    fn receive<T: Pod>(&self, count: usize) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); count];
        self.0.borrow_mut().read_exact(bytemuck::cast_slice_mut(&mut values)).map_err(|_| Stop::Gone)?;
        Ok(values)
    }

    fn order(&self, order: Order, address: u64, bytes: u64, data: &[u8]) -> Result<()> {
        let head = [order as u64, address, bytes];
        self.0
            .borrow()
            .get_ref()
            .write_all(&[bytemuck::bytes_of(&head), data].concat())
            .map_err(|_| Stop::Gone)
    }

    /// A crash may come in place of any message.
    fn message(&self) -> Result<(u16, Message)> {
        let head = self.receive::<Head>(1)?[0];
        let names = String::from_utf8_lossy(&self.receive(head.name_bytes.into())?).into_owned();
        let (name, function) = names.split_once(' ').unwrap_or((&names, &names));
        let (name, function) = (name.into(), function.into());
        let (frames, arguments) =
            (self.receive(head.frames.into())?.into(), self.receive(head.argument_bytes as usize)?);
        if head.kind == CRASH {
            return Err(Stop::Crashed(
                bytemuck::try_pod_read_unaligned(&arguments).map_err(|_| Stop::Gone)?,
                frames,
            ));
        }
        let (is_question, is_per_thread, result) =
            (head.kind == QUESTION, head.is_per_thread != 0, ErrorCode(head.result));
        Ok((
            head.kind,
            Message {
                name,
                function,
                is_question,
                is_per_thread,
                thread: head.thread,
                result,
                frames,
                arguments,
            },
        ))
    }

    pub fn next_message(&self) -> Result<Message> {
        Ok(self.message()?.1)
    }

    /// Gives an order that is answered with data.
    fn fetch(&self, order: Order, address: u64, bytes: u64, data: &[u8]) -> Result<Vec<u8>> {
        self.order(order, address, bytes, data)?;
        let (kind, message) = self.message()?;
        if kind == DATA { Ok(message.arguments) } else { Err(Stop::Gone) }
    }

    /// Gives an order that is answered with a number.
    pub fn fetch_number(&self, order: Order, address: u64, bytes: u64, data: &[u8]) -> Result<u64> {
        bytemuck::try_pod_read_unaligned(&self.fetch(order, address, bytes, data)?).map_err(|_| Stop::Gone)
    }

    pub fn give_result(&self, result: u64) -> Result<()> {
        self.order(Order::Return, result, 0, &[])
    }

    /// Reads the program's memory. A bad address crashes the program, as it would in NVIDIA's runtime.
    pub fn read(&self, from: u64, bytes: u64) -> Result<Vec<u8>> {
        let mut data = Vec::new();
        for done in (0..bytes).step_by(PIECE_BYTES) {
            let piece = self.fetch(
                Order::Read,
                from.wrapping_add(done),
                (bytes - done).min(PIECE_BYTES as u64),
                &[],
            )?;
            if done == 0 { data = piece } else { data.extend(piece) }
        }
        Ok(data)
    }

    pub fn read_text(&self, from: u64, bytes: u64) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.read(from, bytes)?).into())
    }

    pub fn write(&self, to: u64, data: &[u8]) -> Result<()> {
        let offsets = (0..).step_by(PIECE_BYTES);
        offsets.zip(data.chunks(PIECE_BYTES)).try_for_each(|(done, piece)| {
            self.order(Order::Write, to.wrapping_add(done), piece.len() as u64, piece)
        })
    }

    /// Reads values that the program passes by their address.
    pub fn take_all<T: Pod>(&self, from: Pointer<T>, count: u64) -> Result<Vec<T>> {
        if from.is_null() && count > 0 {
            return invalid("a pointer that the call reads from is null");
        }
        if count > u32::MAX.into() {
            return invalid(format!("{count} is no possible length of an array"));
        }
        Ok(bytemuck::pod_collect_to_vec(&self.read(from.address(), count * size_of::<T>() as u64)?))
    }

    pub fn take<T: Pod>(&self, from: Pointer<T>) -> Result<T> {
        self.take_all(from, 1)?.pop().ok_or(Stop::Gone)
    }

    /// Gives results to the program through one of its pointers.
    pub fn give_all<T: Pod>(&self, to: Pointer<T>, values: &[T]) -> Result<()> {
        if to.is_null() {
            return invalid("the pointer for the result is null. Pass the address of a variable, with `&`");
        }
        self.write(to.address(), bytemuck::cast_slice(values))
    }

    pub fn give<T: Pod>(&self, to: Pointer<T>, value: T) -> Result<()> {
        self.give_all(to, &[value])
    }

    /// For a result that the program need not ask for.
    pub fn give_if_wanted<T: Pod>(&self, to: Pointer<T>, value: T) -> Result<()> {
        if to.is_null() { Ok(()) } else { self.give(to, value) }
    }

    /// Writes to the program's own `stdout`, so that it stays in order with what the program prints.
    pub fn print(&self, text: &[u8]) -> Result<()> {
        text.chunks(PIECE_BYTES).try_for_each(|piece| self.order(Order::Print, 0, piece.len() as u64, piece))
    }

    /// Waits until the program has carried out every order so far.
    pub fn catch_up(&self) {
        // If it has gone, the next read of the channel says so.
        let _ = self.fetch(Order::Read, 0, 0, &[]);
    }

    pub fn unmap(&self, address: u64, bytes: u64) -> Result<()> {
        self.order(Order::Unmap, address, bytes, &[])
    }

    /// The program's touch of a page that does not allow it comes as a call.
    pub fn protect(&self, pages: std::ops::Range<u64>, protection: MprotectFlags) -> Result<()> {
        self.order(Order::Protect, pages.start | u64::from(protection.bits()), pages.end - pages.start, &[])
    }

    pub fn end_program(&self) {
        // A program that has gone needs no ending.
        let _ = self.order(Order::Quit, 0, 0, &[]);
        // It may still be sending, and must find the order before it finds the channel closed.
        let _ = std::io::copy(&mut *self.0.borrow_mut(), &mut std::io::sink());
    }

    pub fn is_gone(&self) -> bool {
        let reader = self.0.borrow();
        poll(&mut [PollFd::new(reader.get_ref(), PollFlags::RDHUP)], Some(&Timespec::default()))
            .is_ok_and(|ready| ready > 0)
    }
}
