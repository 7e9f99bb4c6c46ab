//! A quick check that proves most launches free of races, and of reads of unwritten shared memory.
//!
//! It knows only one way for two threads to be ordered: a barrier of their whole block. It keeps no lines of the
//! source and reports nothing. At any doubt the launch is undone and run again with the exact checks, so the findings
//! are always theirs. It needs tags at most for what the running block has accessed. For the blocks before it, the
//! bitmaps that [speculation](super) keeps are enough.

mod global;
mod shared;
mod tags;

pub use global::{Earlier, RegionScreen};
pub use shared::SharedScreen;
pub use tags::Visit;

use super::Speculation;
use crate::code::Access;
use crate::execute::{Action, BlockState, Executor, Located, Running, Step, Stop, stop};
use shared::SharedTags;
use tags::FOREVER;

pub struct Screen {
    /// The running block's first interval, and the latest that has had an access.
    first_interval: u32,
    latest_interval: u32,
    shared: SharedTags,
    /// Whether every region that comes here is one that the kernel may write.
    knows_written_regions: bool,
}

impl Screen {
    pub fn new(knows_written_regions: bool) -> Self {
        Self { first_interval: 0, latest_interval: 0, shared: SharedTags::default(), knows_written_regions }
    }

    pub(super) fn start_block(&mut self, shared_bytes: usize) {
        if self.latest_interval > FOREVER / 2 {
            (self.latest_interval, self.shared) = Default::default();
        }
        self.latest_interval += 1;
        self.first_interval = self.latest_interval;
        self.shared.reserve(shared_bytes);
    }

    /// Fails once a block has passed more barriers than tags can count.
    #[inline(always)]
    pub fn visit(&mut self, action: Action, block: &BlockState) -> Step<Visit> {
        let interval = u64::from(self.first_interval) + block.barriers_passed;
        if interval >= FOREVER.into() {
            return stop(Stop::Misspeculated);
        }
        self.latest_interval = interval as u32;
        let (interval, initialised_since) = (self.latest_interval, self.first_interval);
        Ok(Visit { action, interval, initialised_since, first_thread: 0, shift: 0 })
    }

    /// Whether a read needs no tags. Where it is not known which regions a kernel writes, one that is first read by
    /// many lanes at one address is taken for an input. A write to it is then a doubt.
    #[inline(always)]
    pub fn takes_for_input(&self, region: &mut RegionScreen, is_uniform: impl FnOnce() -> bool) -> bool {
        region.has_untagged_reads |= !self.knows_written_regions && region.shift.is_none() && is_uniform();
        region.has_untagged_reads
    }
}

impl Executor<'_, '_, '_> {
    /// The screen for a block's accesses to shared memory, if there is one.
    #[inline(always)]
    pub fn screen_for_shared<'a>(
        speculation: &'a mut Option<Box<Speculation>>,
        block: &BlockState,
        action: Action,
    ) -> Step<Option<SharedScreen<'a>>> {
        let Some(screen) = speculation.as_mut().and_then(|it| it.screen.as_mut()) else { return Ok(None) };
        Ok(Some(SharedScreen { visit: screen.visit(action, block)?, tags: &mut screen.shared }))
    }
}

impl Running<'_, '_, '_, '_> {
    /// Screens an access to shared memory. A load must already have put its values in the registers.
    #[inline(always)]
    pub fn screen_shared(&mut self, access: &Access, located: &Located, action: Action) -> Step {
        match Executor::screen_for_shared(&mut self.executor.speculation, self.block, action)? {
            None => Ok(()),
            // A watched warp holds uninitialised values, which only the exact check follows through shared memory.
            Some(_) if self.warp.is_watched() || access.is_asynchronous => stop(Stop::Misspeculated),
            Some(mut screen) if action == Action::Read => {
                screen.loaded(&self.registers, access, located, located.mask)
            }
            Some(mut screen) => screen.enter(located, access.bytes, self.warp.index),
        }
    }
}
