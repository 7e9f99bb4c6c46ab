//! Notices the host using pinned or managed memory that unfinished work uses.
//!
//! The simulator has finished a command when its call returns, so such a program would seem right here and be wrong on
//! a GPU. The pages that the work uses are closed to the program until it waits. `stub/guards.cpp` reports each touch.

use super::Runtime;
use crate::calls::Address;
use crate::channel::Result;
use rustix::mm::MprotectFlags;
use warpbook_model::DeviceAddress;
use warpbook_model::footprint::Ranges;

const OPEN: MprotectFlags = MprotectFlags::READ.union(MprotectFlags::WRITE);
/// Each closed range is a mapping of its own, and Linux limits their number.
const MOST_RANGES: usize = 1024;
/// A harmless touch of a closed page takes tens of microseconds. Past this many in one program, it leaves the page open.
const MOST_HARMLESS_TOUCHES: u32 = 8192;

#[derive(Default)]
pub struct Guards {
    /// The pages that are closed to writing, and those that are closed to reading too.
    closed: [Ranges; 2],
    /// That of the context's uses when the pages were closed.
    version: u64,
    harmless_touches: u32,
}

fn pages(bytes: &Ranges) -> Ranges {
    let size = rustix::param::page_size() as u64;
    let pages: Ranges =
        bytes.iter().map(|it| it.start / size * size..it.end.next_multiple_of(size)).collect();
    pages.iter().take(MOST_RANGES).collect()
}

impl Runtime {
    /// Closes the pages that unfinished work uses, and opens all others.
    pub(super) fn update_guards(&mut self) -> Result<()> {
        let version = self.context.uses_version();
        if std::mem::replace(&mut self.guards.version, version) == version {
            return Ok(());
        }
        self.close(self.context.used_host_memory().each_ref().map(pages))
    }

    fn close(&mut self, closed: [Ranges; 2]) -> Result<()> {
        if closed == self.guards.closed {
            return Ok(());
        }
        let earlier = std::mem::replace(&mut self.guards.closed, closed);
        let [read_only, untouchable] = &self.guards.closed;
        let changes = [
            (&earlier[0], OPEN),
            (&earlier[1], OPEN),
            (read_only, MprotectFlags::READ),
            (untouchable, MprotectFlags::empty()),
        ];
        changes.into_iter().try_for_each(|(ranges, protection)| {
            ranges.iter().try_for_each(|pages| self.program.channel.protect(pages, protection))
        })
    }

    /// Returns whether the access is a race. Then all pages are opened, as one finding is enough.
    fn check_access(&mut self, start: Address, bytes: u64, is_write: bool) -> Result<bool> {
        let is_race =
            self.context.check_host_access(self.program.caller.site, (DeviceAddress(start), bytes), is_write);
        if is_race { self.close(Default::default()).map(|()| true) } else { Ok(false) }
    }

    /// An instruction has touched a closed page. Returns what the page is to allow after that instruction.
    pub fn touched(&mut self, address: Address, is_write: bool) -> Result<MprotectFlags> {
        if self.check_access(address, 1, is_write)? || self.guards.harmless_touches == MOST_HARMLESS_TOUCHES {
            return Ok(OPEN);
        }
        self.guards.harmless_touches += 1;
        Ok(match self.guards.closed.each_ref().map(|pages| pages.contains(address)) {
            [_, true] => MprotectFlags::empty(),
            [true, _] => MprotectFlags::READ,
            _ => OPEN,
        })
    }

    /// A system call is about to read or write the range.
    pub fn open_range(&mut self, start: Address, bytes: u64, is_write: bool) -> Result<()> {
        self.check_access(start, bytes, is_write)?;
        let mut closed = self.guards.closed.clone();
        for opened in pages(&Ranges::of((DeviceAddress(start), bytes.min(super::ARENA_BYTES)))).iter() {
            closed.iter_mut().for_each(|pages| pages.remove(opened.clone()));
        }
        self.close(closed)
    }
}
