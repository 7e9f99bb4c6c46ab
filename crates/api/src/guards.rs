//! Notices the host using pinned or managed memory that unfinished work uses.
//!
//! Such a program seems right whenever the work happens to finish first, as it always does on the simulator. So the
//! pages that the work uses are closed to the program until it waits. `stub/guards.cpp` reports each touch.

use crate::calls::Address;
use crate::channel::{Channel, Result};
use crate::program::Program;
use rustix::mm::MprotectFlags;
use warpbook_context::{Context, DeviceView};
use warpbook_model::DeviceAddress;
use warpbook_model::footprint::Ranges;

const OPEN: MprotectFlags = MprotectFlags::READ.union(MprotectFlags::WRITE);
/// Each closed range is a mapping of its own, and Linux limits their number.
const MOST_RANGES: usize = 1024;
/// A harmless touch of a closed page takes tens of microseconds. Past this many in one program, it leaves the page open.
const MOST_HARMLESS_TOUCHES: u32 = 8192;

/// The pages that are closed to writing, and those that are closed to reading too.
pub type Closed = [Ranges; 2];

#[derive(Default)]
pub struct Guards {
    pub closed: Closed,
    harmless_touches: u32,
}

pub fn pages(bytes: &Ranges) -> Ranges {
    let size = rustix::param::page_size() as u64;
    let around =
        |it: std::ops::Range<u64>| it.start / size * size..it.end.div_ceil(size).saturating_mul(size);
    let pages: Ranges = bytes.iter().map(around).collect();
    pages.iter().take(MOST_RANGES).collect()
}

/// What to close for the sake of unfinished work.
pub fn used_pages<D: DeviceView>(context: &Context<D>) -> Closed {
    context.used_host_memory().each_ref().map(pages)
}

impl Guards {
    /// Opens all other pages. One that stays closed is not open meanwhile, as another thread may be using it.
    pub fn close(&mut self, channel: &Channel, closed: Closed) -> Result<()> {
        if closed == self.closed {
            return Ok(());
        }
        let earlier = std::mem::replace(&mut self.closed, closed);
        let [unwritable, untouchable] = &self.closed;
        let opened = earlier.iter().flat_map(Ranges::iter).collect::<Ranges>().without(unwritable);
        let changes = [
            (opened.without(untouchable), OPEN),
            (unwritable.clone().without(untouchable), MprotectFlags::READ),
            (untouchable.clone(), MprotectFlags::empty()),
        ];
        changes.into_iter().try_for_each(|(ranges, protection)| {
            ranges.iter().try_for_each(|pages| channel.protect(pages, protection))
        })
    }

    /// Returns whether the access is a race. Then all pages are opened, as one finding is enough.
    fn check_access<D: DeviceView>(
        &mut self,
        program: &Program,
        context: &mut Context<D>,
        range: (DeviceAddress, u64),
        is_write: bool,
    ) -> Result<bool> {
        let is_race = context.check_host_access(program.caller.site, range, is_write);
        if is_race { self.close(&program.channel, Closed::default()).map(|()| true) } else { Ok(false) }
    }

    /// An instruction has touched a closed page. Returns what the page is to allow after that instruction.
    pub fn touched<D: DeviceView>(
        &mut self,
        program: &Program,
        context: &mut Context<D>,
        address: Address,
        is_write: bool,
    ) -> Result<MprotectFlags> {
        let is_race = self.check_access(program, context, (DeviceAddress(address), 1), is_write)?;
        if is_race || self.harmless_touches == MOST_HARMLESS_TOUCHES {
            return Ok(OPEN);
        }
        self.harmless_touches += 1;
        Ok(match self.closed.each_ref().map(|pages| pages.contains(address)) {
            [_, true] => MprotectFlags::empty(),
            [true, _] => MprotectFlags::READ,
            _ => OPEN,
        })
    }

    /// A system call is about to read or write the range.
    pub fn open_range<D: DeviceView>(
        &mut self,
        program: &Program,
        context: &mut Context<D>,
        range: (DeviceAddress, u64),
        is_write: bool,
    ) -> Result<()> {
        self.check_access(program, context, range, is_write)?;
        let opened = pages(&Ranges::of(range));
        self.close(&program.channel, self.closed.clone().map(|closed| closed.without(&opened)))
    }
}
