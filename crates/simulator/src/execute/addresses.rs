//! Recognises the commonest layouts of a warp's addresses, which need no look at each lane in turn.
//!
//! The rows of a block of 16 × 16 threads are half a warp each, so each half may start anywhere.

use super::{Accessed, Run};
use crate::code::Access;
use crate::lanes::{HALF, LaneMask, Registers, Row, WARP, first_lane, lanes};

/// Bit `n` stands for the `n`th of the warps that make an access.
pub type WarpMask = u32;

/// How far each lane's address is from the first in its half: when they are one, and when they are adjacent values
/// of 4, 8 and 16 bytes.
static DISTANCES: [Row; 4] = {
    let (mut all, mut index) = ([Row::ZERO; 4], WARP);
    while index < 4 * WARP {
        all[index / WARP].0[index % WARP] = (index % HALF) as u32 * (2 << (index / WARP));
        index += 1;
    }
    all
};

/// What an address register holds, in up to `N` warps.
#[derive(Clone, Copy)]
pub struct Addresses<const N: usize> {
    /// For each half of each warp, the low word of its first active lane's address.
    starts: [[u32; 2]; N],
    /// The high word, which all the regular warps have in common.
    high: u32,
    /// The warps in which each half's active lanes all have one address.
    uniform: WarpMask,
    /// The warps whose lanes are all active, and in which each half's values follow one another.
    adjacent: WarpMask,
    /// The low words of the first byte that those warps reach, and of the one after their last.
    lowest: u32,
    end: u64,
    /// The bits that are set in any of their starts.
    bits: u32,
}

/// An array in shared or global memory.
#[derive(Clone, Copy)]
pub struct Array {
    pub address: u64,
    pub bytes: u64,
    /// Where it starts in the bytes that hold it.
    pub origin: usize,
}

impl<const N: usize> Addresses<N> {
    pub const NONE: Self =
        Self { starts: [[0; 2]; N], high: 0, uniform: 0, adjacent: 0, lowest: u32::MAX, end: 0, bits: 0 };

    /// There must be a warp, and each must have an active lane.
    #[inline(always)]
    pub fn find(&mut self, warps: &[Registers], access: &Access) {
        let (reg, size, is_shared) = (access.address.reg, access.bytes, access.is_shared);
        let high = if is_shared { 0 } else { warps[0].get_word(reg, 1)[first_lane(warps[0].mask)] };
        let steps = &DISTANCES[size.trailing_zeros() as usize - 1];
        let (mut uniform, mut adjacent, mut lowest, mut end, mut bits) = (0, 0, u32::MAX, 0, 0);
        for (index, (registers, found)) in warps.iter().zip(&mut self.starts).enumerate() {
            let (mask, low) = (registers.mask, registers.get(reg));
            let (starts, is_uniform) = match mask {
                LaneMask::MAX => ([low[0], low[HALF]], low[1] == low[0]),
                _ => ([low[first_lane(mask)], low[(first_lane(mask.rotate_right(16)) + HALF) % WARP]], true),
            };
            let distances = if is_uniform { &DISTANCES[0] } else { steps };
            if !low.follows(starts, distances, (!is_shared).then(|| (registers.get_word(reg, 1), high)), mask)
            {
                continue;
            }
            let extent = if is_uniform { size } else { size * HALF as u32 };
            *(if is_uniform { &mut uniform } else { &mut adjacent }) |= 1 << index;
            (*found, lowest) = (starts, lowest.min(starts[0]).min(starts[1]));
            end = end.max(u64::from(starts[0].max(starts[1])) + u64::from(extent));
            bits |= starts[0] | starts[1];
        }
        (self.high, self.uniform, self.adjacent) = (high, uniform, adjacent);
        (self.lowest, self.end, self.bits) = (lowest, end, bits);
    }

    /// The lowest address that a regular warp accesses.
    #[inline(always)]
    pub fn first(&self, access: &Access) -> Option<u64> {
        let address = u64::from(self.high) << 32 | u64::from(self.lowest);
        // Past the end of the low word, lanes that seem to follow one another do not.
        (self.uniform | self.adjacent != 0 && self.end <= 1 << 32)
            .then(|| address.wrapping_add_signed(access.offset))
    }

    /// The regular warps' places, if all their accesses are valid ones to `array`.
    #[inline(always)]
    pub fn within(&self, array: Array, access: &Access) -> Option<Places<'_, N>> {
        let offset = self.first(access)?.wrapping_sub(array.address);
        let is_inside = offset.checked_add(self.end - u64::from(self.lowest))? <= array.bytes;
        let is_aligned = (self.bits | access.offset as u32) & (access.bytes - 1) == 0;
        let shift = array.origin.wrapping_add(offset as usize).wrapping_sub(self.lowest as usize);
        let Self { uniform, adjacent, .. } = *self;
        (is_inside && is_aligned).then_some(Places { starts: &self.starts, shift, uniform, adjacent })
    }
}

/// Where some warps access the bytes that hold one array.
#[derive(Clone, Copy)]
pub struct Places<'a, const N: usize> {
    starts: &'a [[u32; 2]; N],
    /// What turns a start into a place.
    shift: usize,
    pub uniform: WarpMask,
    pub adjacent: WarpMask,
}

impl<const N: usize> Places<'_, N> {
    #[inline(always)]
    pub fn warps(&self) -> WarpMask {
        self.uniform | self.adjacent
    }

    #[inline(always)]
    pub fn without_uniform(self) -> Self {
        Self { uniform: 0, ..self }
    }

    /// Where each half of a warp starts.
    #[inline(always)]
    pub fn of(&self, index: usize) -> [usize; 2] {
        let [low, high] = self.starts[index % N];
        [self.shift.wrapping_add(low as usize), self.shift.wrapping_add(high as usize)]
    }

    #[inline(always)]
    pub fn regular(&self, index: usize, mask: LaneMask) -> Regular {
        Regular { places: self.of(index), mask, is_uniform: self.uniform >> index & 1 == 1 }
    }
}

/// A valid access to one array, with a regular layout.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Regular {
    /// Where each half starts.
    places: [usize; 2],
    mask: LaneMask,
    is_uniform: bool,
}

impl Accessed for Regular {
    #[inline(always)]
    fn for_each_run(&self, size: u32, mut visit: impl FnMut(Run)) {
        // The first and the last active lane of a half.
        let ends = |half: LaneMask| half & (half.wrapping_neg() | 1 << (half | 1).ilog2());
        let (first_lanes, count) = match self.places {
            _ if self.is_uniform => (ends(self.mask & 0xFFFF) | ends(self.mask & !0xFFFF), 1),
            [low, high] if high == low + size as usize * HALF => (1, WARP as u32),
            _ => (1 | 1 << HALF, HALF as u32),
        };
        for lane in lanes(first_lanes) {
            visit(Run { offset: self.places[lane / HALF], first_lane: lane as u32, lanes: count, size });
        }
    }
}
