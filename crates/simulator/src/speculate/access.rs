//! Loads, stores and atomics on global memory that other host threads may be writing.

use super::footprint::{Held, Touch};
use crate::code::{Access, Atomic, Order, Scope, Update};
use crate::execute::{Located, Pattern, Running, Step, Stop, stop};
use crate::lanes::{LaneMask, Row, WARP, lanes};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Bounds the memory for held-back atomics that are not plain sums, in warp instructions for each thread.
const MAX_HELD: usize = 1 << 18;

/// The shift of the `size` bytes at `place` in their word, and a mask of as many bits.
#[inline(always)]
fn part_of_word(place: usize, size: u32) -> (u32, u32) {
    (8 * (place % 4) as u32, u32::MAX >> 32u32.saturating_sub(8 * size))
}

impl Running<'_, '_, '_, '_> {
    /// Notes an access to an open region, before it happens.
    #[inline(always)]
    fn touch(&mut self, index: u32, touch: Touch, located: &Located, access: &Access) -> Step {
        let Some(speculation) = &mut self.executor.speculation else { return stop(Stop::Misspeculated) };
        let is_uniform =
            || located.mask.count_ones() > 1 && located.pattern(access.bytes) == Pattern::Uniform;
        let region = (index, &self.executor.regions[index]);
        speculation
            .touching(region, (touch, access.bytes), self.block, is_uniform)?
            .enter(located, self.warp.index)
    }

    #[inline(always)]
    fn words(&self, index: u32) -> Step<&[AtomicU32]> {
        self.executor.regions[index].storage.bytes.words().map_or_else(|| stop(Stop::Misspeculated), Ok)
    }

    #[inline(always)]
    pub fn load_speculatively(&mut self, index: u32, access: &Access, located: &Located) -> Step {
        self.touch(index, Touch::Read, located, access)?;
        let is_row = access.bytes == 4 && located.is_dense(4);
        for word in 0..access.words() {
            let words = self.words(index)?;
            let row = if is_row {
                let words = &words[located.offset(0) / 4..][..WARP];
                Row::from_fn(|lane| words[lane].load(Relaxed))
            } else {
                Row::from_fn(|lane| {
                    let (shift, mask) = part_of_word(located.offset(lane), access.bytes);
                    words[located.offset(lane) / 4 + word].load(Relaxed) >> shift & mask
                })
            };
            self.registers.get_mut(access.data[word]).blend(&row, &Row::of_mask(located.mask));
        }
        if access.order != Order::Weak {
            self.poll(located, *self.registers.get(access.data[0]));
        }
        Ok(())
    }

    /// With `COMPARE`, returns the lanes that changed what was there.
    #[inline(always)]
    pub fn store_speculatively<const COMPARE: bool>(
        &mut self,
        index: u32,
        access: &Access,
        located: &Located,
    ) -> Step<LaneMask> {
        self.touch(index, Touch::Write, located, access)?;
        let is_row = access.bytes == 4 && located.is_dense(4);
        let (words, mut changed) = (self.words(index)?, 0);
        if is_row {
            let (words, row) = (&words[located.offset(0) / 4..][..WARP], self.registers.get(access.data[0]));
            if COMPARE {
                changed = Row::select(|lane| words[lane].load(Relaxed) != row[lane]);
            }
            words.iter().zip(row.iter()).for_each(|(word, &value)| word.store(value, Relaxed));
            return Ok(changed);
        }
        for word in 0..access.words() {
            let row = self.registers.get(access.data[word]);
            for lane in lanes(located.mask) {
                let target = &words[located.offset(lane) / 4 + word];
                if !COMPARE && access.bytes >= 4 {
                    target.store(row[lane], Relaxed);
                    continue;
                }
                // If another thread changes the rest of the word meanwhile, the footprints overlap and all is undone.
                let (old, (shift, mask)) =
                    (target.load(Relaxed), part_of_word(located.offset(lane), access.bytes));
                let new = old & !(mask << shift) | (row[lane] & mask) << shift;
                target.store(new, Relaxed);
                changed |= u32::from(new != old) << lane;
            }
        }
        Ok(changed)
    }

    /// Holds an atomic on global memory back.
    #[inline(always)]
    pub fn hold_atomic(&mut self, index: u32, op: &Atomic, located: &Located) -> Step {
        let (update, element, bytes) = (op.update, op.element, op.access.bytes);
        if op.to.words > 0 || op.access.scope == Scope::Block || update == Update::CompareAndSwap {
            return stop(Stop::Misspeculated);
        }
        let is_sum = update == Update::Add && bytes == 4 && !element.is_float();
        self.touch(index, if is_sum { Touch::Sum } else { Touch::Held }, located, &op.access)?;
        let operands = (!is_sum).then(|| {
            lanes(located.mask).map(|lane| (located.offset(lane), self.atomic_operand(op, lane))).collect()
        });
        let Some(speculation) = &mut self.executor.speculation else { return Ok(()) };
        let Some(lanes) = operands else {
            return speculation.add(index, located, self.registers.get(op.access.data[0]));
        };
        let (block, address) = (self.block.index, self.executor.regions[index].address);
        speculation.held.push(Held { block, address, update, element, bytes, lanes });
        if speculation.held.len() > MAX_HELD { stop(Stop::Misspeculated) } else { Ok(()) }
    }
}
