//! Which words of global memory one thread has touched, and the atomics that it holds back.

use super::ClaimsByRegion;
use super::screen::{Earlier, RegionScreen, Screen, Visit};
use super::undo::{Claims, Undo};
use crate::code::Update;
use crate::execute::{
    Accessed, Action, BlockState, Located, OpenRegion, Run, Step, Stop, modify, stop, updated,
};
use crate::lanes::{Row, lanes};
use crate::memory::{Bytes, Memory};
use rustc_hash::FxHashMap;
use std::sync::{Arc, PoisonError};
use warpbook_ptx::Type;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Touch {
    Read,
    Write,
    /// A 32-bit integer addition. Those commute, so each thread keeps totals.
    Sum,
    /// Any other atomic. Those are applied in the order of their blocks.
    Held,
}

struct Footprint {
    address: u64,
    bytes: usize,
    claims: Arc<Claims>,
    /// For each kind of touch that has happened, a bit for each word.
    bitmaps: [Option<Bytes>; 4],
    totals: Option<Bytes>,
    screen: RegionScreen,
}

pub struct Held {
    pub block: u64,
    /// That of the region.
    pub address: u64,
    pub update: Update,
    pub element: Type,
    pub bytes: u32,
    /// The offset and operand of each lane.
    pub lanes: Vec<(usize, u64)>,
}

/// What one host thread has done to global memory.
pub struct Speculation {
    claims: ClaimsByRegion,
    /// By the index of the executor's open region.
    footprints: Vec<Option<Footprint>>,
    pub(super) held: Vec<Held>,
    pub(super) undo: Undo,
    pub(super) screen: Option<Screen>,
}

#[inline(always)]
fn allocated(slot: &mut Option<Bytes>, len: usize) -> Step<&Bytes> {
    if slot.is_none() {
        *slot = Bytes::zeroed(len);
    }
    slot.as_ref().map_or_else(|| stop(Stop::Misspeculated), Ok)
}

/// Notes accesses of one kind and size to one region.
pub struct Touching<'a> {
    region: &'a OpenRegion,
    size: u32,
    bitmap: &'a Bytes,
    earlier: Earlier<'a>,
    screen: Option<(Visit, &'a mut RegionScreen)>,
    undo: Option<(&'a mut Undo, &'a Claims)>,
}

impl Touching<'_> {
    /// Notes a warp's access, which is about to happen.
    #[inline(always)]
    pub fn enter(&mut self, accessed: &impl Accessed, warp: u32) -> Step {
        let mut has_doubt = false;
        accessed.for_each_run(
            self.size,
            #[inline(always)]
            |run: Run| {
                if let Some((visit, screen)) = &mut self.screen {
                    has_doubt |= screen.enter(visit.by(warp), run, self.earlier);
                }
                for (place, bits) in run.words() {
                    self.bitmap.update(place, |words: u64| words | bits);
                }
                if let Some((undo, claims)) = &mut self.undo {
                    undo.save(self.region, claims, run.offset);
                    undo.save(self.region, claims, run.end() - 1);
                }
            },
        );
        if has_doubt { stop(Stop::Misspeculated) } else { Ok(()) }
    }
}

impl Speculation {
    pub(super) fn new(claims: ClaimsByRegion, screen: Option<Screen>, threads: usize) -> Self {
        Self { claims, footprints: Vec::new(), held: Vec::new(), undo: Undo::new(threads), screen }
    }

    pub fn start_block(&mut self, block: &BlockState) {
        if let Some(screen) = &mut self.screen {
            screen.start_block(block.shared.len());
            self.footprints.iter_mut().flatten().for_each(|footprint| footprint.screen.start_block());
        }
    }

    pub fn changed_regions(&self) -> impl Iterator<Item = u64> {
        let changed = self
            .footprints
            .iter()
            .flatten()
            .filter(|footprint| footprint.bitmaps[1..].iter().any(Option::is_some));
        changed.map(|footprint| footprint.address)
    }

    #[cold]
    fn start_footprint(&mut self, index: usize, region: &OpenRegion) {
        let (address, bytes) = (region.address, region.bytes as usize);
        let mut all = self.claims.lock().unwrap_or_else(PoisonError::into_inner);
        let claims = all.entry(address).or_insert_with(|| Arc::new(Claims::new(bytes))).clone();
        self.footprints.resize_with(self.footprints.len().max(index + 1), || None);
        self.footprints[index] = Some(Footprint {
            address,
            bytes,
            claims,
            bitmaps: Default::default(),
            totals: None,
            screen: RegionScreen::default(),
        });
    }

    /// Prepares to note accesses of one kind to one region. `is_uniform` says whether the lanes of the first all have
    /// one address.
    #[inline(always)]
    pub fn touching<'a>(
        &'a mut self,
        (index, region): (u32, &'a OpenRegion),
        (touch, size): (Touch, u32),
        block: &BlockState,
        is_uniform: impl FnOnce() -> bool,
    ) -> Step<Touching<'a>> {
        if self.footprints.get(index as usize).is_none_or(Option::is_none) {
            self.start_footprint(index as usize, region);
        }
        let Some(footprint) = &mut self.footprints[index as usize] else { return stop(Stop::Misspeculated) };
        allocated(&mut footprint.bitmaps[touch as usize], footprint.bytes.div_ceil(256) * 8 + 8)?;
        let Footprint { bitmaps, claims, screen: region_screen, .. } = footprint;
        let Some(bitmap) = &bitmaps[touch as usize] else { return stop(Stop::Misspeculated) };
        // An atomic is held back, and `are_independent` sees that nothing else has touched its word.
        let screen = match (&mut self.screen, touch) {
            (None, _) | (_, Touch::Sum | Touch::Held) => None,
            (Some(screen), Touch::Read) if screen.takes_for_input(region_screen, is_uniform) => None,
            (Some(screen), _) => {
                let action = if touch == Touch::Read { Action::Read } else { Action::Write };
                let Some(visit) = region_screen.admit(screen.visit(action, block)?, size) else {
                    return stop(Stop::Misspeculated);
                };
                Some((visit, region_screen))
            }
        };
        // An observer may mark an atomic's word as written at once.
        let saves = touch == Touch::Write || touch != Touch::Read && region.storage.written.marks().is_some();
        let earlier = Earlier([Touch::Read, Touch::Write].map(|touch| bitmaps[touch as usize].as_ref()));
        Ok(Touching {
            region,
            size,
            bitmap,
            earlier,
            screen,
            undo: saves.then_some((&mut self.undo, claims)),
        })
    }

    /// Adds to this thread's totals for words that it has [touched](Self::touching).
    #[inline(always)]
    pub(super) fn add(&mut self, index: u32, located: &Located, operands: &Row) -> Step {
        let Some(footprint) = &mut self.footprints[index as usize] else { return Ok(()) };
        let totals = allocated(&mut footprint.totals, footprint.bytes)?;
        for lane in lanes(located.mask) {
            totals.update(located.offset(lane), |total: u32| total.wrapping_add(operands[lane]));
        }
        Ok(())
    }
}

/// Whether the order of the blocks made no difference.
pub fn are_independent(threads: &[Speculation]) -> bool {
    let mut regions: FxHashMap<u64, Vec<&Footprint>> = FxHashMap::default();
    for footprint in threads.iter().flat_map(|thread| thread.footprints.iter().flatten()) {
        regions.entry(footprint.address).or_default().push(footprint);
    }
    regions.retain(|_, footprints| {
        // One thread depends on itself only through the atomics that it holds back.
        let first = if footprints.len() == 1 { Touch::Sum } else { Touch::Write };
        footprints.iter().any(|footprint| footprint.bitmaps[first as usize..].iter().any(Option::is_some))
    });
    regions.values().all(|footprints| {
        (0..footprints[0].bytes.div_ceil(256)).all(|chunk| {
            let (mut touched, mut written, mut summed, mut held, mut clashes) = (0, 0, 0, 0, 0);
            for footprint in footprints {
                let bits = |touch: Touch| {
                    footprint.bitmaps[touch as usize]
                        .as_ref()
                        .map_or(0, |bitmap| bitmap.get::<u64>(8 * chunk))
                };
                let (read, write) = (bits(Touch::Read), bits(Touch::Write));
                clashes |= write & touched | read & written;
                (touched, written) = (touched | read | write, written | write);
                (summed, held) = (summed | bits(Touch::Sum), held | bits(Touch::Held));
            }
            clashes | touched & (summed | held) | summed & held == 0
        })
    })
}

pub fn apply_atomics(threads: &[Speculation], memory: &Memory) {
    for footprint in threads.iter().flat_map(|thread| thread.footprints.iter().flatten()) {
        let Some((totals, bitmap)) =
            footprint.totals.as_ref().zip(footprint.bitmaps[Touch::Sum as usize].as_ref())
        else {
            continue;
        };
        let Some(storage) = memory.storage(footprint.address) else { continue };
        for chunk in 0..totals.len().div_ceil(128) {
            for place in lanes(bitmap.get(4 * chunk)).map(|word| 128 * chunk + 4 * word) {
                modify(&storage.bytes, place, 4, |old| old + u64::from(totals.get::<u32>(place)));
            }
        }
    }
    let mut all: Vec<&Held> = threads.iter().flat_map(|thread| &thread.held).collect();
    all.sort_by_key(|held| held.block);
    for held in all {
        let Some(storage) = memory.storage(held.address) else { continue };
        for &(place, operand) in &held.lanes {
            modify(&storage.bytes, place, held.bytes, |old| {
                updated(held.update, held.element, true, old, operand, 0)
            });
        }
    }
}
