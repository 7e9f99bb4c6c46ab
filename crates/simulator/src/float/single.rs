//! Functions of one `f32` with no branch and no call, so that a loop over the lanes becomes vector instructions.
//!
//! Most compute in doubles, with an error near 10⁻¹⁵, and round once.

use std::f64::consts::{FRAC_1_PI, LN_2, LOG2_E, PI, SQRT_2};

/// Adding it to a double below 2⁵¹ leaves the nearest integer in the low bits.
const ROUNDER: f64 = 6_755_399_441_055_744.0;

/// The low 32 bits of a whole number.
#[inline(always)]
pub fn low_bits(whole: f64) -> u32 {
    (whole + ROUNDER).to_bits() as u32
}

/// A whole number, limited to a range. A NaN gives 0.
#[inline(always)]
pub fn saturated(whole: f32, low: f64, high: f64) -> u32 {
    if whole.is_nan() { 0 } else { low_bits(f64::from(whole).clamp(low, high)) }
}

#[inline(always)]
pub fn flush(value: f32) -> f32 {
    if value.abs() < f32::MIN_POSITIVE { 0f32.copysign(value) } else { value }
}

/// Rounds, and gives zero where the result would be below the normal numbers even with a finer step.
#[inline(always)]
pub fn narrow_and_flush(value: f64) -> f32 {
    if ((2.0 * value) as f32).abs() < 2.0 * f32::MIN_POSITIVE {
        0f32.copysign(value as f32)
    } else {
        value as f32
    }
}

/// `a * b + c`, rounded towards minus infinity.
#[inline(always)]
pub fn multiply_add_down(a: f32, b: f32, c: f32) -> f32 {
    let (product, c) = (f64::from(a) * f64::from(b), f64::from(c));
    // Negating twice gives an exact zero the sign that this rounding asks for.
    let sum = -(-product - c);
    let error = (product - (sum - (sum - product))) + (c - (sum - product));
    let nearest = sum as f32;
    let is_above = (f64::from(nearest) > sum) | (f64::from(nearest) == sum) & (error < 0.0);
    let below =
        if nearest > 0.0 { nearest.to_bits() - 1 } else { (nearest.to_bits() | 1 << 31).wrapping_add(1) };
    if is_above { f32::from_bits(below) } else { nearest }
}

/// `1 / √x`. Dividing doubles is slow, so it corrects the result of floats by its error, which it finds exactly.
#[inline(always)]
pub fn inverse_root(x: f32) -> f32 {
    let guess = 1.0 / x.sqrt();
    let product = x * guess;
    let error = x.mul_add(guess, -product).mul_add(-guess, product.mul_add(-guess, 1.0));
    let corrected = (guess * error).mul_add(error.mul_add(0.375, 0.5), guess);
    if corrected.is_nan() { guess } else { corrected }
}

/// A polynomial, whose constant term comes first.
#[inline(always)]
fn series<const N: usize>(x: f64, coefficients: [f64; N]) -> f64 {
    let mut sum = coefficients[N - 1];
    for k in 1..N {
        sum = sum.mul_add(x, coefficients[N - 1 - k]);
    }
    sum
}

/// `1 / (first + k * step)!` for each `k`.
const fn inverse_factorials<const N: usize>(first: usize, step: usize) -> [f64; N] {
    let (mut all, mut factorial, mut n) = ([1.0; N], 1.0, 1);
    while n < first + N * step {
        factorial *= n as f64;
        if n >= first && (n - first).is_multiple_of(step) {
            all[(n - first) / step] = 1.0 / factorial;
        }
        n += 1;
    }
    all
}

#[inline(always)]
pub fn exp2(x: f32) -> f64 {
    let x = f64::from(x).clamp(-200.0, 200.0);
    let rounded = x + ROUNDER;
    let scale = f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52);
    scale * series((x - (rounded - ROUNDER)) * LN_2, const { inverse_factorials::<13>(0, 1) })
}

#[inline(always)]
pub fn log2(x: f32) -> f64 {
    const ODD: [f64; 10] =
        [1.0, 1. / 3., 0.2, 1. / 7., 1. / 9., 1. / 11., 1. / 13., 1. / 15., 1. / 17., 1. / 19.];
    let wide = f64::from(x);
    let exponent = ((wide * SQRT_2).to_bits() >> 52) as i32 - 1023;
    let near_one = f64::from_bits(wide.to_bits().wrapping_sub((exponent as u64) << 52));
    let ratio = (near_one - 1.0) / (near_one + 1.0);
    let ordinary = f64::from(exponent) + 2.0 * LOG2_E * ratio * series(ratio * ratio, ODD);
    let special = if x == 0.0 { f64::NEG_INFINITY } else { x.sqrt().into() };
    if (x > 0.0) & (x < f32::INFINITY) { ordinary } else { special }
}

/// The sine of `x` plus `quarters` quarter turns. As on a GPU, it means little for a huge `x`.
#[inline(always)]
pub fn sine(x: f32, quarters: f64) -> f64 {
    /// What a double leaves out of π.
    const PI_REST: f64 = 1.224_646_799_147_353_2e-16;
    let rounded = (f64::from(x) * FRAC_1_PI + quarters / 2.0) + ROUNDER;
    let half_turns = rounded - ROUNDER - quarters / 2.0;
    let angle = (half_turns.mul_add(-PI, x.into()) - half_turns * PI_REST).clamp(-PI / 2.0, PI / 2.0);
    let value = angle * series(-angle * angle, const { inverse_factorials::<10>(1, 2) });
    f64::from_bits(value.to_bits() ^ rounded.to_bits() << 63)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::float::{Format, Rounding};

    /// Floats of every size and both signs.
    fn samples() -> impl Iterator<Item = f32> {
        (0..u32::MAX).step_by(40_009).map(f32::from_bits).chain([
            0.0,
            -0.0,
            1.0,
            f32::INFINITY,
            -f32::INFINITY,
        ])
    }

    /// Every other float is one of those from 1 to 4, times a power of 4.
    #[test]
    fn an_inverse_root_is_correctly_rounded() {
        for x in (1f32.to_bits()..4f32.to_bits()).map(f32::from_bits).chain(samples()) {
            let (ours, exact) = (inverse_root(x), (1.0 / f64::from(x).sqrt()) as f32);
            assert!(ours.to_bits() == exact.to_bits() || ours.is_nan() && exact.is_nan(), "{x}");
        }
    }

    #[test]
    fn each_function_rounds_as_the_exact_one_does() {
        let same = |ours: f64, exact: f64| {
            (ours as f32).to_bits() == (exact as f32).to_bits() || ours.is_nan() && exact.is_nan()
        };
        for (x, wide) in samples().map(|x| (x, f64::from(x))) {
            assert!(same(exp2(x), libm::exp2(wide)) && same(log2(x), libm::log2(wide)), "{x}");
            assert!(
                x.abs() > 1e9 || same(sine(x, 0.0), libm::sin(wide)) && same(sine(x, 1.0), libm::cos(wide)),
                "{x}"
            );
            for (b, c) in [(1.1, -x), (-1.0, x), (3e-30, 7.0), (x, 0.0)] {
                let exact = Format::Single.multiply_add(wide, b.into(), c.into(), Rounding::Down);
                let exact = f32::from_bits(Format::Single.narrow(exact, Rounding::Down) as u32);
                assert!(same(multiply_add_down(x, b, c).into(), exact.into()), "{x} {b} {c}");
            }
        }
    }
}
