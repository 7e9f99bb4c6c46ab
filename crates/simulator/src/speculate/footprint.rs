//! Which words of global memory one thread has touched, and the atomics that it holds back.

use super::Plan;
use super::undo::{Claims, Undo};
use crate::check::Shadow;
use crate::code::{Access, Atomic, Scope, Update};
use crate::execute::{Action, Reach, Running, Step, Stop, modify, stop, updated};
use crate::lanes::{WARP, lanes};
use crate::memory::{Bytes, Storage};
use rustc_hash::FxHashMap;
use std::sync::{Arc, OnceLock, PoisonError};

/// Bounds the memory for held-back atomics that are not plain sums, in warp instructions for each thread.
const MAX_HELD: usize = 1 << 18;

#[derive(Clone, Copy)]
enum Touch {
    Read,
    Write,
    /// A 32-bit integer addition. Those commute, so each thread keeps totals.
    Sum,
    /// Any other atomic. Those are applied in the order of their blocks.
    Held,
}

pub struct SharedRegion {
    claims: Claims,
    /// One is enough: a record by another thread is met only where there is a dependence anyway.
    shadow: OnceLock<Option<Arc<Shadow>>>,
}

struct Footprint {
    address: u64,
    storage: Arc<Storage>,
    shared: Arc<SharedRegion>,
    /// For each kind of touch that has happened, a bit for each word.
    bitmaps: [Option<Bytes>; 4],
    totals: Option<Bytes>,
}

struct Held<'g> {
    block: u64,
    op: &'g Atomic,
    storage: Arc<Storage>,
    /// The offset and operand of each lane.
    lanes: Vec<(usize, u64)>,
}

pub struct Notes<'g> {
    plan: &'g Plan,
    /// By the index of the executor's visit.
    footprints: Vec<Option<Footprint>>,
    held: Vec<Held<'g>>,
    pub undo: Undo,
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
    fn note(&mut self, touch: Touch, reach: &Reach, size: u32) -> Step {
        let bitmap =
            allocated(&mut self.bitmaps[touch as usize], self.storage.bytes.len().div_ceil(256) * 8 + 8)?;
        let set = |offset: usize, words: u64| {
            bitmap.set(
                offset / 256 * 8,
                bitmap.get::<u128>(offset / 256 * 8) | u128::from(words) << (offset / 4 % 64),
            )
        };
        if size == 4 && reach.is_dense(4) {
            set(reach.offset(0), u32::MAX.into());
        } else {
            // An aligned access never straddles a byte of the bitmap.
            let words = u8::MAX >> (8 - size.div_ceil(4));
            for offset in lanes(reach.mask).map(|lane| reach.offset(lane)) {
                bitmap.set(offset / 32, bitmap.get::<u8>(offset / 32) | words << (offset / 4 % 8));
            }
        }
        Ok(())
    }
}

impl<'g> Notes<'g> {
    pub fn new(plan: &'g Plan) -> Self {
        Self { plan, footprints: Vec::new(), held: Vec::new(), undo: Undo::default() }
    }

    pub fn changed_regions(&self) -> impl Iterator<Item = u64> {
        let changed = self
            .footprints
            .iter()
            .flatten()
            .filter(|footprint| footprint.bitmaps[1..].iter().any(Option::is_some));
        changed.map(|footprint| footprint.address)
    }
}

impl<'g> Running<'_, 'g, '_, '_> {
    #[cold]
    fn start_footprint(&mut self, index: u32, size: u32) {
        let (visit, Some(notes)) = (&mut self.executor.visits[index], &mut self.executor.notes) else {
            return;
        };
        let bytes = visit.bytes as usize;
        let mut regions = notes.plan.regions.lock().unwrap_or_else(PoisonError::into_inner);
        let new = || Arc::new(SharedRegion { claims: Claims::new(bytes), shadow: OnceLock::new() });
        let shared = regions.entry(visit.address).or_insert_with(new).clone();
        if self.executor.checker.is_some() {
            let cell = notes
                .plan
                .history
                .get(&visit.address)
                .map_or(size, |history| size.min(1 << history.shadow.shift));
            visit.shadow.clone_from(shared.shadow.get_or_init(|| Shadow::new(bytes, cell).map(Arc::new)));
        }
        notes.footprints.resize_with(notes.footprints.len().max(index as usize + 1), || None);
        let (address, storage) = (visit.address, visit.storage.clone());
        notes.footprints[index as usize] =
            Some(Footprint { address, storage, shared, bitmaps: Default::default(), totals: None });
    }

    #[inline(always)]
    fn touch(&mut self, index: u32, touch: Touch, reach: &Reach, size: u32) -> Step {
        if self
            .executor
            .notes
            .as_ref()
            .is_some_and(|notes| notes.footprints.get(index as usize).is_none_or(Option::is_none))
        {
            self.start_footprint(index, size);
        }
        let Some(notes) = self.executor.notes.as_deref_mut() else { return Ok(()) };
        let Some(footprint) = &mut notes.footprints[index as usize] else { return Ok(()) };
        footprint.note(touch, reach, size)?;
        if matches!(touch, Touch::Write) || !matches!(touch, Touch::Read) && self.executor.checker.is_some() {
            let ends = if reach.is_dense(size) { 1 | 1 << (WARP - 1) } else { reach.mask };
            lanes(ends).for_each(|lane| {
                notes.undo.save(&footprint.storage, &footprint.shared.claims, reach.offset(lane))
            });
        }
        // A race with a block that ran earlier is left for the run in order to report.
        if let Some(history) =
            self.executor.checker.as_ref().and_then(|_| notes.plan.history.get(&footprint.address))
        {
            let action = [Action::Read, Action::Write, Action::Atomic, Action::Atomic][touch as usize];
            let mut places =
                lanes(reach.mask).map(|lane| reach.offset(lane)..reach.offset(lane) + size as usize);
            let is_near = |place: &std::ops::Range<usize>| {
                place.start < history.touched.end && place.end > history.touched.start
            };
            if places.any(|place| is_near(&place) && history.shadow.may_clash(place, action)) {
                return stop(Stop::Misspeculated);
            }
        }
        Ok(())
    }

    /// Notes a load or a store that is about to happen.
    #[inline(always)]
    pub fn note_footprint(&mut self, index: u32, access: &Access, reach: &Reach, action: Action) -> Step {
        self.touch(
            index,
            if action == Action::Read { Touch::Read } else { Touch::Write },
            reach,
            access.bytes,
        )
    }

    /// Holds an atomic on global memory back.
    pub fn hold_atomic(&mut self, index: u32, op: &'g Atomic, reach: &Reach) -> Step {
        if op.to.words > 0 || op.access.scope == Scope::Block || op.update == Update::CompareAndSwap {
            return stop(Stop::Misspeculated);
        }
        let is_sum = op.update == Update::Add && op.access.bytes == 4 && !op.element.is_float();
        self.touch(index, if is_sum { Touch::Sum } else { Touch::Held }, reach, op.access.bytes)?;
        if self.executor.checker.is_some() {
            self.check_atomic_reads_initialised(op, reach);
        }
        let held = (!is_sum).then(|| {
            lanes(reach.mask).map(|lane| (reach.offset(lane), self.atomic_operand(op, lane))).collect()
        });
        let Some(notes) = self.executor.notes.as_deref_mut() else { return Ok(()) };
        let Some(footprint) = &mut notes.footprints[index as usize] else { return Ok(()) };
        if let Some(lanes) = held {
            notes.held.push(Held { block: self.block.index, op, storage: footprint.storage.clone(), lanes });
            return if notes.held.len() > MAX_HELD { stop(Stop::Misspeculated) } else { Ok(()) };
        }
        let (totals, operands) = (
            allocated(&mut footprint.totals, footprint.storage.bytes.len())?,
            self.registers.get(op.access.data[0]),
        );
        for lane in lanes(reach.mask) {
            totals
                .set(reach.offset(lane), totals.get::<u32>(reach.offset(lane)).wrapping_add(operands[lane]));
        }
        Ok(())
    }
}

/// Whether the order of the blocks made no difference.
pub fn are_independent(notes: &[Box<Notes>]) -> bool {
    let mut regions: FxHashMap<u64, Vec<&Footprint>> = FxHashMap::default();
    for footprint in notes.iter().flat_map(|notes| notes.footprints.iter().flatten()) {
        regions.entry(footprint.address).or_default().push(footprint);
    }
    regions.retain(|_, footprints| {
        footprints.iter().any(|footprint| footprint.bitmaps[1..].iter().any(Option::is_some))
    });
    regions.values().all(|footprints| {
        (0..footprints[0].storage.bytes.len().div_ceil(256)).all(|chunk| {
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

pub fn apply_atomics(notes: &[Box<Notes>]) {
    for footprint in notes.iter().flat_map(|notes| notes.footprints.iter().flatten()) {
        let Some((totals, bitmap)) =
            footprint.totals.as_ref().zip(footprint.bitmaps[Touch::Sum as usize].as_ref())
        else {
            continue;
        };
        for chunk in 0..totals.len().div_ceil(128) {
            for place in lanes(bitmap.get(4 * chunk)).map(|word| 128 * chunk + 4 * word) {
                modify(&footprint.storage.bytes, place, 4, |old| old + u64::from(totals.get::<u32>(place)));
            }
        }
    }
    let mut all: Vec<&Held> = notes.iter().flat_map(|notes| &notes.held).collect();
    all.sort_by_key(|held| held.block);
    for held in all {
        for &(place, operand) in &held.lanes {
            modify(&held.storage.bytes, place, held.op.access.bytes, |old| {
                updated(held.op, true, old, operand, 0)
            });
        }
    }
}
