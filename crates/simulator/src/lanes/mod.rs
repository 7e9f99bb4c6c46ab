//! Values for all 32 lanes of a warp at once, laid out for the host's vector units.

pub mod affine;
mod layouts;
mod registers;
mod vectors;

pub(crate) use affine::{Affine, LastThread, Rule};
pub(crate) use registers::{LaneLoop, Reg, Registers, Value, lanewise_loop, vector};
pub(crate) use vectors::{Vectors, compiled_for};

use std::ops::{Deref, DerefMut};

pub const WARP: usize = 32;
pub const HALF: usize = WARP / 2;

/// Bit `n` stands for lane `n`.
pub type LaneMask = u32;

/// The set bits of `mask`, from the lowest.
#[inline(always)]
pub fn lanes(mut mask: LaneMask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| first_lane(mask));
        mask &= mask.wrapping_sub(1);
        lane
    })
}

#[inline(always)]
pub fn first_lane(mask: LaneMask) -> usize {
    mask.trailing_zeros() as usize % WARP
}

/// One 32-bit word for each lane.
///
/// A 64-bit register is two rows, the low words and then the high ones. A predicate is all zeros or all ones.
/// A narrower value lies in the low bits, and whoever reads it ignores the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C, align(64))]
pub struct Row(pub [u32; WARP]);

// SAFETY: it is an array of integers, and its size is a multiple of its alignment.
unsafe impl bytemuck::Zeroable for Row {}
// SAFETY: as above.
unsafe impl bytemuck::Pod for Row {}

impl Deref for Row {
    type Target = [u32; WARP];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Row {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl Row {
    pub const ZERO: Self = Self([0; WARP]);

    #[inline(always)]
    pub fn splat(word: u32) -> Self {
        Self([word; WARP])
    }

    #[inline(always)]
    pub fn from_fn(mut word: impl FnMut(usize) -> u32) -> Self {
        let mut row = Self::ZERO;
        for lane in 0..WARP {
            row.0[lane] = word(lane);
        }
        row
    }

    /// All ones in the lanes of `mask`.
    #[inline(always)]
    pub fn of_mask(mask: LaneMask) -> Self {
        Self::from_fn(|lane| all(mask & 1 << lane != 0))
    }

    /// The lanes whose top bit is set.
    #[inline(always)]
    pub fn signs(&self) -> LaneMask {
        registers::signs(self)
    }

    #[inline(always)]
    pub fn select(test: impl Fn(usize) -> bool) -> LaneMask {
        Self::from_fn(|lane| all(test(lane))).signs()
    }

    /// Takes from `new` where `mask` is all ones.
    #[inline(always)]
    pub fn blend(&mut self, new: &Row, mask: &Row) {
        for lane in 0..WARP {
            self[lane] ^= (self[lane] ^ new[lane]) & mask[lane];
        }
    }
}

#[inline(always)]
pub fn all(truth: bool) -> u32 {
    u32::from(truth).wrapping_neg()
}

/// A 64-bit value as it lies in rows, for operations that are quicker on the halves.
#[derive(Clone, Copy)]
pub struct Halves {
    pub low: u32,
    pub high: u32,
}

/// What one lane of a register can be read as.
pub trait Lane: Copy {
    const WORDS: u32;
    fn join(low: u32, high: u32) -> Self;
    fn split(self) -> (u32, u32);
}

macro_rules! lane {
    ($($type:ty, $words:literal, |$low:ident, $high:ident| $join:expr, |$value:ident| $split:expr;)*) => {$(
        impl Lane for $type {
            const WORDS: u32 = $words;

            #[inline(always)]
            fn join($low: u32, $high: u32) -> Self {
                $join
            }

            #[inline(always)]
            fn split(self) -> (u32, u32) {
                let $value = self;
                $split
            }
        }
    )*};
}

lane! {
    bool, 1, |low, _high| (low as i32) < 0, |value| (all(value), 0);
    u32, 1, |low, _high| low, |value| (value, 0);
    i32, 1, |low, _high| low as i32, |value| (value as u32, 0);
    // Single-precision arithmetic on a GPU makes only one NaN.
    f32, 1, |low, _high| f32::from_bits(low), |value| (if value.is_nan() { !0 >> 1 } else { value.to_bits() }, 0);
    Halves, 2, |low, high| Halves { low, high }, |value| (value.low, value.high);
    u64, 2, |low, high| u64::from(high) << 32 | u64::from(low), |value| (value as u32, (value >> 32) as u32);
    i64, 2, |low, high| u64::join(low, high) as i64, |value| (value as u64).split();
    f64, 2, |low, high| f64::from_bits(u64::join(low, high)), |value| value.to_bits().split();
}
