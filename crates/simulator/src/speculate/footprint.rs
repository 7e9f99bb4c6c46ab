//! Which words of global memory one thread has touched, and the atomics that it holds back.

use super::ClaimsByRegion;
use super::undo::{Claims, Undo};
use crate::code::Update;
use crate::execute::{Located, OpenRegion, Step, Stop, modify, stop, updated};
use crate::lanes::{Row, WARP, lanes};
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
}

#[inline(always)]
fn allocated(slot: &mut Option<Bytes>, len: usize) -> Step<&Bytes> {
    if slot.is_none() {
        *slot = Bytes::zeroed(len);
    }
    slot.as_ref().map_or_else(|| stop(Stop::Misspeculated), Ok)
}

impl Footprint {
    #[inline(always)]
    fn note(&mut self, touch: Touch, located: &Located, size: u32, is_row: bool) -> Step {
        let bitmap = allocated(&mut self.bitmaps[touch as usize], self.bytes.div_ceil(256) * 8 + 8)?;
        let set = |offset: usize, words: u64| {
            bitmap.update(offset / 256 * 8, |bits: u128| bits | u128::from(words) << (offset / 4 % 64));
        };
        if is_row {
            set(located.offset(0), u32::MAX.into());
        } else {
            // An aligned access never straddles a byte of the bitmap.
            let words = u8::MAX >> (8 - size.div_ceil(4));
            for offset in lanes(located.mask).map(|lane| located.offset(lane)) {
                bitmap.update(offset / 32, |bits: u8| bits | words << (offset / 4 % 8));
            }
        }
        Ok(())
    }
}

impl Speculation {
    pub(super) fn new(claims: ClaimsByRegion) -> Self {
        Self { claims, footprints: Vec::new(), held: Vec::new(), undo: Undo::default() }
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
        self.footprints[index] =
            Some(Footprint { address, bytes, claims, bitmaps: Default::default(), totals: None });
    }

    /// Notes an access that is about to happen. `is_row` says that it is of 32 adjacent words.
    #[inline(always)]
    pub(super) fn touch(
        &mut self,
        index: u32,
        region: &OpenRegion,
        touch: Touch,
        located: &Located,
        size: u32,
        is_row: bool,
    ) -> Step {
        if self.footprints.get(index as usize).is_none_or(Option::is_none) {
            self.start_footprint(index as usize, region);
        }
        let Some(footprint) = &mut self.footprints[index as usize] else { return Ok(()) };
        footprint.note(touch, located, size, is_row)?;
        // An atomic is held back, but an observer may mark its word as written at once.
        if touch == Touch::Write || touch != Touch::Read && region.storage.written.marks().is_some() {
            let ends = if is_row { 1 | 1 << (WARP - 1) } else { located.mask };
            lanes(ends).for_each(|lane| self.undo.save(region, &footprint.claims, located.offset(lane)));
        }
        Ok(())
    }

    /// Adds to this thread's totals for words that it has [touched](Self::touch).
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
        footprints.iter().any(|footprint| footprint.bitmaps[1..].iter().any(Option::is_some))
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
