//! A quick check that proves most launches free of races, and of reads of unwritten shared memory.
//!
//! It knows only one way for two threads to be ordered: a barrier of their whole block. It keeps no lines of the
//! source and reports nothing. At any doubt the launch is undone and run again with the exact checks, so the findings
//! are always theirs. It needs tags only for what the running block has accessed. For the blocks before it, the
//! bitmaps that [speculation](super) keeps are enough.

mod shared;
mod tags;

use crate::code::Access;
use crate::execute::{Accessed, Action, LINE, Run, Running, Step, Stop, stop};
use crate::lanes::{LaneMask, Row};
use crate::memory::GARBAGE;
use rustc_hash::FxHashMap;
use shared::{Deferrable, SharedTags};
use tags::{FOREVER, Visit};

pub struct Screen {
    /// The running block's first interval, and the latest that has had an access.
    first_interval: u32,
    latest_interval: u32,
    shared: SharedTags,
    /// The lines of global memory that the running block has accessed. A key is a region's index and a line.
    places: FxHashMap<u64, u32>,
    lines: Vec<Row>,
    /// Whether every region that comes here is one that the kernel may write.
    knows_written_regions: bool,
}

/// How one region of global memory is screened.
#[derive(Default)]
pub struct RegionScreen {
    /// A cell has `1 << shift` bytes. The first access decides.
    shift: Option<u32>,
    has_untagged_reads: bool,
}

/// For a line of cells, the bits of its words in a bitmap, each repeated for the word's cells.
#[inline(always)]
fn cells_of_words(bitmap: &impl Fn(usize) -> u32, line: usize, shift: u32) -> u32 {
    let split = 2 - shift;
    let words = (*bitmap)(line >> split) >> (line * (LINE >> split) % LINE);
    if split == 0 || words == 0 { words } else { Row::select(|cell| words >> (cell >> split) & 1 == 1) }
}

impl Screen {
    pub fn new(knows_written_regions: bool) -> Self {
        let (shared, places, lines) = Default::default();
        Self { first_interval: 0, latest_interval: 0, shared, places, lines, knows_written_regions }
    }

    pub fn start_block(&mut self, shared_bytes: usize) {
        if self.latest_interval > FOREVER / 2 {
            (self.latest_interval, self.shared) = Default::default();
        }
        self.latest_interval += 1;
        self.first_interval = self.latest_interval;
        self.shared.reserve(shared_bytes);
        self.places.clear();
        self.lines.clear();
    }

    /// Fails once a block has passed more barriers than tags can count.
    #[inline(always)]
    pub fn visit(&mut self, action: Action, barriers_passed: u64, warp: u32) -> Step<Visit> {
        let interval = u64::from(self.first_interval) + barriers_passed;
        if interval >= FOREVER.into() {
            return stop(Stop::Misspeculated);
        }
        self.latest_interval = interval as u32;
        let (interval, initialised_since) = (self.latest_interval, self.first_interval);
        Ok(Visit { action, interval, initialised_since, first_thread: 32 * warp, shift: 0 })
    }

    /// Enters a run in global memory, before it is noted in `bitmaps`: those of the words that this host thread has
    /// read and written. Returns whether there is a doubt.
    #[inline(always)]
    pub fn enter_global(
        &mut self,
        visit: Visit,
        (index, region): (u32, &mut RegionScreen),
        run: Run,
        bitmaps: [impl Fn(usize) -> u32; 2],
    ) -> bool {
        let shift = *region.shift.get_or_insert(run.size.min(4).ilog2());
        if run.size < 1 << shift || region.has_untagged_reads {
            return true;
        }
        let (visit, mut has_doubt) = (Visit { shift, initialised_since: 0, ..visit }, false);
        for part in run.lines(shift) {
            let next = self.lines.len() as u32;
            let place = *self.places.entry(u64::from(index) << 40 | part.line as u64).or_insert(next);
            if place == next {
                let read = cells_of_words(&bitmaps[0], part.line, shift);
                self.lines.push(tags::of_other_blocks(read, cells_of_words(&bitmaps[1], part.line, shift)));
            }
            has_doubt |= visit.enter(&mut self.lines[place as usize], run, part);
        }
        has_doubt
    }

    /// Whether a read needs no tags. Where it is not known which regions a kernel writes, one that is first read by
    /// many lanes at one address is taken for an input. A write to it is then a doubt.
    #[inline(always)]
    pub fn takes_for_input(&self, region: &mut RegionScreen, is_uniform: impl FnOnce() -> bool) -> bool {
        region.has_untagged_reads |= !self.knows_written_regions && region.shift.is_none() && is_uniform();
        region.has_untagged_reads
    }
}

impl Running<'_, '_, '_, '_> {
    #[inline(always)]
    fn screen(&mut self, access: &Access, action: Action) -> Step<(&mut SharedTags, Visit)> {
        match self.executor.speculation.as_mut().and_then(|it| it.screen.as_mut()) {
            // A watched warp holds uninitialised values, which only the exact check follows through shared memory.
            Some(screen) if !self.warp.is_watched() && !access.is_asynchronous => {
                let visit = screen.visit(action, self.block.barriers_passed, self.warp.index)?;
                Ok((&mut screen.shared, visit))
            }
            _ => stop(Stop::Misspeculated),
        }
    }

    #[inline(always)]
    pub fn screen_shared(&mut self, access: &Access, accessed: &impl Accessed, action: Action) -> Step {
        let (tags, visit) = self.screen(access, action)?;
        if tags.enter(visit, accessed, access.bytes) { stop(Stop::Misspeculated) } else { Ok(()) }
    }

    /// Called once the lanes of `mask` have their values. A word that nothing has written still holds garbage.
    #[inline(always)]
    pub fn screen_shared_load(
        &mut self,
        access: &Access,
        accessed: &impl Deferrable,
        mask: LaneMask,
    ) -> Step {
        let mut garbage = 0;
        for &reg in &access.data[..access.words()] {
            let row = self.registers.get(reg);
            garbage |= Row::select(|lane| row[lane] == u32::from_ne_bytes([GARBAGE; 4]));
        }
        let (tags, visit) = self.screen(access, Action::Read)?;
        if garbage & mask == 0 && tags.defer(visit, accessed, access.bytes) {
            return Ok(());
        }
        self.executor.vectors.run(
            #[inline(always)]
            || self.screen_shared(access, accessed, Action::Read),
        )
    }
}
