//! Two byte rings in shared memory, between the cell process and the device worker.
//!
//! A socket would add two system calls and a wake-up to every launch, more than the launch itself costs. Each
//! ring has one writer and one reader. A side that must wait spins briefly, then sleeps on a futex. The memory
//! is an anonymous file that the kernel process owns, so it cannot outlive the three processes.

use crate::copy_threads::CopyThreads;
use memmap2::MmapRaw;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::thread::futex;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::{Duration, Instant};

const HEADER: usize = 4096;
const RING: usize = 8 << 20;
/// Bulk data moves in pieces of this size, so that both sides copy at once.
const PIECE: usize = 1 << 20;
/// A wait spins, then offers its core to the other side, which may have no other, and then sleeps.
const SPIN: Duration = Duration::from_micros(30);
const YIELD: Duration = Duration::from_micros(200);
const LONGEST_SLEEP: futex::Timespec = futex::Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

/// Bytes written or read so far, modulo 2^32, on a cache line of its own.
#[repr(C, align(128))]
struct Cursor {
    position: AtomicU32,
    watched: AtomicBool,
}

#[repr(C)]
struct Ring {
    written: Cursor,
    read: Cursor,
}

#[repr(C)]
struct Header {
    rings: [Ring; 2],
    closed: AtomicBool,
    alarm: AtomicBool,
    hurry: AtomicBool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Cell,
    Worker,
}

struct Memory(MmapRaw);

impl Memory {
    fn header(&self) -> &Header {
        // SAFETY: the mapping is page-aligned, longer than a header, and zeroed at first; a header is all atomics.
        unsafe { &*self.0.as_ptr().cast() }
    }

    fn close(&self) {
        self.header().closed.store(true, SeqCst);
        for ring in &self.header().rings {
            wake(&ring.written);
            wake(&ring.read);
        }
    }
}

fn wake(cursor: &Cursor) {
    // A wake that fails only leaves the other side to its timeout.
    let _ = futex::wake(&cursor.position, futex::Flags::empty(), 1);
}

/// The kernel process's hold on a link. Dropping it closes the link.
pub struct Owner {
    file: File,
    memory: Memory,
}

impl Owner {
    pub fn create() -> io::Result<Self> {
        let file = File::from(memfd_create("warpbook-link", MemfdFlags::CLOEXEC)?);
        file.set_len((HEADER + 2 * RING) as u64)?;
        Ok(Self { memory: Memory(MmapRaw::map_raw(&file)?), file })
    }

    /// Where another process of the same user opens the link.
    pub fn path(&self) -> PathBuf {
        crate::shared_file::path_of(&self.file)
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.memory.close();
    }
}

/// One end of a link. Reading or writing a closed link is `BrokenPipe`, once what was sent has been read.
pub struct Link {
    memory: Memory,
    outgoing: usize,
    spin: Duration,
    give_up: fn(Duration) -> bool,
    hurry: fn() -> bool,
}

impl Link {
    pub fn open(path: &Path, side: Side) -> io::Result<Self> {
        let memory = Memory(MmapRaw::map_raw(&File::options().read(true).write(true).open(path)?)?);
        if memory.0.len() != HEADER + 2 * RING {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "not a link to a device worker"));
        }
        let has_one_core = std::thread::available_parallelism().is_ok_and(|cores| cores.get() == 1);
        let spin = if has_one_core { Duration::ZERO } else { SPIN };
        Ok(Self {
            memory,
            outgoing: usize::from(side == Side::Worker),
            spin,
            give_up: |_| false,
            hurry: || false,
        })
    }

    /// `give_up` is asked, with the time waited, every few milliseconds of a wait; true ends it with `TimedOut`.
    pub fn give_up_when(&mut self, give_up: fn(Duration) -> bool) {
        self.give_up = give_up;
    }

    /// `hurry` is asked as often as `give_up`; true asks the other side to drop any work that it safely can.
    pub fn hurry_when(&mut self, hurry: fn() -> bool) {
        self.hurry = hurry;
    }

    pub fn is_hurried(&self) -> bool {
        self.memory.header().hurry.load(Acquire)
    }

    pub fn stop_hurrying(&self) {
        self.memory.header().hurry.store(false, Release);
    }

    pub fn is_closed(&self) -> bool {
        self.memory.header().closed.load(Acquire)
    }

    /// Whether the worker holds a failure that it has had no reply to put in.
    pub fn alarm(&self) -> bool {
        self.memory.header().alarm.load(Acquire)
    }

    pub fn set_alarm(&self, raised: bool) {
        self.memory.header().alarm.store(raised, Release);
    }

    /// The whole mapping, for a driver to pin.
    pub fn mapping(&self) -> (*mut u8, usize) {
        (self.memory.0.as_mut_ptr(), self.memory.0.len())
    }

    /// Waits until the other side has moved `cursor` off `stuck`, and returns where to.
    fn wait(&self, cursor: &Cursor, stuck: u32) -> io::Result<u32> {
        let mut since = None;
        loop {
            let closed = self.is_closed();
            let position = cursor.position.load(Acquire);
            if position != stuck {
                return Ok(position);
            }
            if closed {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            let waited = since.get_or_insert_with(Instant::now).elapsed();
            if waited < YIELD {
                if waited < self.spin {
                    std::hint::spin_loop()
                } else {
                    std::thread::yield_now()
                }
                continue;
            }
            if (self.hurry)() {
                self.memory.header().hurry.store(true, Release);
            }
            if (self.give_up)(waited) {
                return Err(io::ErrorKind::TimedOut.into());
            }
            cursor.watched.store(true, SeqCst);
            // However the sleep ends, the loop looks again.
            let _ = futex::wait(&cursor.position, futex::Flags::empty(), stuck, Some(&LONGEST_SLEEP));
            cursor.watched.store(false, SeqCst);
        }
    }

    /// Lends up to `most` bytes of `ring` at `cursor` to `use_bytes`, then moves the cursor past them.
    fn advance(&self, ring: usize, cursor: &Cursor, most: usize, use_bytes: impl FnOnce(&mut [u8])) -> usize {
        let position = cursor.position.load(Acquire);
        let offset = position as usize % RING;
        let length = most.min(RING - offset).min(PIECE);
        // SAFETY: the range lies within the ring, and the cursors give it to this side alone until the store below.
        use_bytes(unsafe {
            std::slice::from_raw_parts_mut(
                self.memory.0.as_mut_ptr().add(HEADER + ring * RING + offset),
                length,
            )
        });
        cursor.position.store(position.wrapping_add(length as u32), SeqCst);
        if cursor.watched.load(SeqCst) && cursor.watched.swap(false, SeqCst) {
            wake(cursor);
        }
        length
    }

    /// Sends between 1 and `most` bytes, which `fill` writes in place, and returns how many.
    pub fn send_piece(&mut self, most: usize, fill: impl FnOnce(&mut [u8])) -> io::Result<usize> {
        if self.is_closed() {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        let ring = &self.memory.header().rings[self.outgoing];
        let full = ring.written.position.load(Acquire).wrapping_sub(RING as u32);
        let room = self.wait(&ring.read, full)?.wrapping_sub(full) as usize;
        Ok(self.advance(self.outgoing, &ring.written, most.min(room), fill))
    }

    /// Receives between 1 and `most` bytes, which `drain` reads in place, and returns how many.
    pub fn receive_piece(&mut self, most: usize, drain: impl FnOnce(&[u8])) -> io::Result<usize> {
        let incoming = 1 - self.outgoing;
        let ring = &self.memory.header().rings[incoming];
        let empty = ring.read.position.load(Acquire);
        let ready = self.wait(&ring.written, empty)?.wrapping_sub(empty) as usize;
        Ok(self.advance(incoming, &ring.read, most.min(ready), |bytes| drain(bytes)))
    }
}

impl Read for Link {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        self.receive_piece(buffer.len(), |piece| buffer[..piece.len()].copy_from_slice(piece))
    }

    fn read_exact(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        CopyThreads::with(buffer.len(), |threads| {
            let mut done = 0;
            while let rest @ [_, ..] = &mut buffer[done..] {
                done +=
                    self.receive_piece(rest.len(), |piece| threads.copy(&mut rest[..piece.len()], piece))?;
            }
            Ok(())
        })
    }
}

impl Write for Link {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        self.send_piece(buffer.len(), |piece| piece.copy_from_slice(&buffer[..piece.len()]))
    }

    fn write_all(&mut self, buffer: &[u8]) -> io::Result<()> {
        CopyThreads::with(buffer.len(), |threads| {
            let mut done = 0;
            while let rest @ [_, ..] = &buffer[done..] {
                done += self.send_piece(rest.len(), |piece| threads.copy(piece, &rest[..piece.len()]))?;
            }
            Ok(())
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn both_ends(owner: &Owner) -> (Link, Link) {
        (Link::open(&owner.path(), Side::Cell).unwrap(), Link::open(&owner.path(), Side::Worker).unwrap())
    }

    #[test]
    fn more_than_a_ring_arrives_in_order() {
        let owner = Owner::create().unwrap();
        let (mut cell, mut worker) = both_ends(&owner);
        let sent: Vec<u8> = (0..3 * RING + 17).map(|i| (i % 251) as u8).collect();
        let mut received = vec![0; sent.len()];
        std::thread::scope(|scope| {
            scope.spawn(|| cell.write_all(&sent).unwrap());
            worker.read_exact(&mut received).unwrap();
        });
        assert!(sent == received);
    }

    #[test]
    fn a_closed_link_is_drained_before_it_breaks() {
        let owner = Owner::create().unwrap();
        let (mut cell, mut worker) = both_ends(&owner);
        worker.write_all(b"last").unwrap();
        drop(owner);
        let mut word = [0; 4];
        cell.read_exact(&mut word).unwrap();
        assert_eq!(&word, b"last");
        assert_eq!(cell.read(&mut word).unwrap_err().kind(), io::ErrorKind::BrokenPipe);
    }

    #[test]
    fn a_wait_can_be_given_up() {
        let owner = Owner::create().unwrap();
        let (mut cell, _worker) = both_ends(&owner);
        cell.give_up_when(|_| true);
        assert_eq!(cell.read(&mut [0]).unwrap_err().kind(), io::ErrorKind::TimedOut);
    }
}
