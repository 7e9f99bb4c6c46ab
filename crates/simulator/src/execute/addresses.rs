//! Recognises the commonest layouts of a warp's addresses, which need no look at each lane in turn.
//!
//! The rows of a block of 16 × 16 threads are half a warp each, so each half may start anywhere.

use super::{Accessed, Run};
use crate::code::Access;
use crate::lanes::{Affine, HALF, LaneMask, Registers, Row, WARP, first_lane, lanes};
use warpbook_model::Dim3;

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
    /// The warps in which each half's values are `stride` bytes apart, with any lanes active. Only a formula shows that.
    strided: WarpMask,
    stride: u32,
    /// The low words of the first byte that those warps reach, and of the one after their last.
    lowest: u32,
    end: u64,
    /// The bits that are set in any of their starts.
    bits: u32,
}

/// `threadIdx.x` and `threadIdx.y` of the first thread in each half of `N` warps.
pub struct Halves<const N: usize>([[[u32; 2]; N]; 2]);

impl<const N: usize> Halves<N> {
    /// From each warp's `threadIdx`. There are none if a half can reach into the block's next row.
    pub fn new(block: Dim3, warps: &[[Row; 3]]) -> Option<Self> {
        let firsts = |axis: usize| {
            std::array::from_fn(|index| warps.get(index).map_or([0; 2], |it| [it[axis][0], it[axis][HALF]]))
        };
        (block.x.is_multiple_of(HALF as u32) || block.volume() == block.x.into())
            .then(|| Self([0, 1].map(firsts)))
    }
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
    pub const NONE: Self = Self {
        starts: [[0; 2]; N],
        high: 0,
        uniform: 0,
        adjacent: 0,
        strided: 0,
        stride: 0,
        lowest: u32::MAX,
        end: 0,
        bits: 0,
    };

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
        (self.high, self.uniform, self.adjacent, self.strided) = (high, uniform, adjacent, 0);
        (self.lowest, self.end, self.bits) = (lowest, end, bits);
    }

    /// As [`Self::find`], from the formula of the addresses and their high word. A warp whose mask is 0 does not count.
    #[inline(always)]
    pub fn follow(
        &mut self,
        (formula, high): (Affine, u32),
        halves: &Halves<N>,
        masks: &[LaneMask; N],
        access: &Access,
    ) {
        (self.uniform, self.adjacent, self.strided, self.end) = (0, 0, 0, 0);
        let Ok(stride) = u32::try_from(formula.dx) else { return };
        (self.high, self.stride) = (high, stride);
        let full_warps = match *masks == [LaneMask::MAX; N] {
            true => self.follow_all(formula, halves, access.bytes),
            false => self.follow_some(formula, halves, masks, access.bytes),
        };
        let all = (1 << masks.iter().filter(|&&mask| mask != 0).count()) - 1;
        match stride {
            0 => self.uniform = all,
            _ if stride == access.bytes => (self.adjacent, self.strided) = (full_warps, all & !full_warps),
            _ => self.strided = all,
        }
    }

    /// Finds the starts and the bounds where every lane is active, which is quick with vectors. Returns all the warps.
    #[inline(always)]
    fn follow_all(&mut self, formula: Affine, Halves([xs, ys]): &Halves<N>, size: u32) -> WarpMask {
        let (mut starts, indices) = ([[0; 2]; N], xs.as_flattened().iter().zip(ys.as_flattened()));
        starts
            .as_flattened_mut()
            .iter_mut()
            .zip(indices)
            .for_each(|(it, (&x, &y))| *it = formula.low_word(x, y));
        let (all, extent) =
            (starts.as_flattened().iter(), u64::from(self.stride) * (HALF as u64 - 1) + u64::from(size));
        self.lowest = all.clone().fold(u32::MAX, |lowest, &start| lowest.min(start));
        self.end = u64::from(all.clone().fold(0, |highest, &start| start.max(highest))) + extent;
        (self.bits, self.starts) = (all.fold(self.stride, |bits, start| bits | start), starts);
        (1 << N) - 1
    }

    /// The same for any masks. Returns the warps whose lanes are all active.
    #[inline(always)]
    fn follow_some(
        &mut self,
        formula: Affine,
        Halves([xs, ys]): &Halves<N>,
        masks: &[LaneMask; N],
        size: u32,
    ) -> WarpMask {
        let (mut full_warps, mut lowest, mut highest, mut bits) = (0, u64::MAX, 0, self.stride);
        for (index, warp) in (0..N).filter(|&warp| masks[warp] != 0).enumerate() {
            let (mask, start) = (masks[warp], |half: usize| formula.low_word(xs[warp][half], ys[warp][half]));
            let (first, last) = (first_lane(mask), mask.ilog2() as usize % WARP);
            // A half with no active lane takes the other's start.
            let starts = [start(first / HALF), start(last / HALF)];
            for (half, start) in [first / HALF, last / HALF].into_iter().zip(starts) {
                let lanes = (mask >> (HALF * half)) & 0xFFFF;
                let at = |lane: u32| u64::from(start) + u64::from(lane) * u64::from(self.stride);
                (lowest, bits) = (lowest.min(at(lanes.trailing_zeros())), bits | start);
                highest = highest.max(at((lanes | 1).ilog2()));
            }
            self.starts[index % N] = starts;
            full_warps |= WarpMask::from(mask == LaneMask::MAX) << index;
        }
        (self.lowest, self.end, self.bits) = (lowest as u32, highest + u64::from(size), bits);
        full_warps
    }

    /// The lowest address that a regular warp accesses.
    #[inline(always)]
    pub fn first(&self, access: &Access) -> Option<u64> {
        let address = u64::from(self.high) << 32 | u64::from(self.lowest);
        // With no regular warp, the end is 0. Past the end of the low word, lanes that seem to follow one another do not.
        (self.end.wrapping_sub(1) < 1 << 32).then(|| address.wrapping_add_signed(access.offset))
    }

    /// The regular warps' places, if all their accesses are valid ones to `array`.
    #[inline(always)]
    pub fn within(&self, array: Array, access: &Access) -> Option<Places<'_, N>> {
        let offset = self.first(access)?.wrapping_sub(array.address);
        let is_inside = offset.checked_add(self.end - u64::from(self.lowest))? <= array.bytes;
        let is_aligned = (self.bits | access.offset as u32) & (access.bytes - 1) == 0;
        let shift = array.origin.wrapping_add(offset as usize).wrapping_sub(self.lowest as usize);
        let &Self { ref starts, uniform, adjacent, strided, stride, .. } = self;
        (is_inside && is_aligned).then_some(Places { starts, shift, uniform, adjacent, strided, stride })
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
    pub strided: WarpMask,
    pub stride: u32,
}

impl<const N: usize> Places<'_, N> {
    #[inline(always)]
    pub fn warps(&self) -> WarpMask {
        self.uniform | self.adjacent | self.strided
    }

    /// The warps whose stores it can do.
    #[inline(always)]
    pub fn for_storing(self, is_shared: bool) -> Self {
        Self { uniform: 0, strided: if is_shared { self.strided } else { 0 }, ..self }
    }

    /// Where a lane of a strided warp accesses.
    #[inline(always)]
    pub fn of_lane(&self, index: usize, lane: usize) -> usize {
        self.of(index)[lane / HALF % 2].wrapping_add(lane % HALF * self.stride as usize)
    }

    /// Where each half of a warp starts.
    #[inline(always)]
    pub fn of(&self, index: usize) -> [usize; 2] {
        let [low, high] = self.starts[index % N];
        [self.shift.wrapping_add(low as usize), self.shift.wrapping_add(high as usize)]
    }

    #[inline(always)]
    pub fn regular(&self, index: usize, mask: LaneMask) -> Regular {
        let layout = match (self.uniform >> index & 1, self.strided >> index & 1) {
            (1, _) => Layout::Uniform,
            (_, 1) => Layout::Strided(self.stride),
            _ => Layout::Adjacent,
        };
        Regular { places: self.of(index), mask, layout }
    }
}

/// A valid access to one array, with a regular layout.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Regular {
    /// Where each half starts.
    places: [usize; 2],
    mask: LaneMask,
    layout: Layout,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    Uniform,
    Adjacent,
    Strided(u32),
}

impl Accessed for Regular {
    #[inline(always)]
    fn for_each_run(&self, size: u32, mut visit: impl FnMut(Run)) {
        // The first and the last active lane of a half.
        let ends = |half: LaneMask| half & (half.wrapping_neg() | 1 << (half | 1).ilog2());
        let (first_lanes, stride) = match (self.layout, self.places) {
            (Layout::Uniform, _) => (ends(self.mask & 0xFFFF) | ends(self.mask & !0xFFFF), 0),
            (Layout::Strided(stride), _) if stride != size => (self.mask, stride),
            (Layout::Adjacent, [low, high]) if high == low + size as usize * HALF => (1, size),
            _ => (self.mask & !(self.mask << 1 & !(1 << HALF)), size),
        };
        // The lanes that continue a run.
        let following = if stride == size { self.mask & !first_lanes } else { 0 };
        for lane in lanes(first_lanes) {
            let offset = self.places[lane / HALF].wrapping_add(lane % HALF * stride as usize);
            visit(Run {
                offset,
                first_lane: lane as u32,
                lanes: 1 + (following >> lane >> 1).trailing_ones(),
                size,
            });
        }
    }
}
