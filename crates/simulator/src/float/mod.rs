//! Floating-point formats and rounding modes that the host's hardware lacks.
//!
//! Formats narrower than a double are computed in doubles. A result that a double cannot hold is rounded to odd,
//! which keeps enough of it for a second rounding, in any mode, to be the correct one.

pub mod single;

use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round};
use warpbook_ptx::{Class, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    NearestAway,
    Zero,
    Down,
    Up,
}

impl Rounding {
    pub fn to_integer(self, value: f64) -> f64 {
        match self {
            Self::Nearest => value.round_ties_even(),
            Self::NearestAway => value.round(),
            Self::Zero => value.trunc(),
            Self::Down => value.floor(),
            Self::Up => value.ceil(),
        }
    }

    fn soft(self) -> Round {
        match self {
            Self::Nearest => Round::NearestTiesToEven,
            Self::NearestAway => Round::NearestTiesToAway,
            Self::Zero => Round::TowardZero,
            Self::Down => Round::TowardNegative,
            Self::Up => Round::TowardPositive,
        }
    }

    /// Corrects `nearest`, given the sign of what the exact value exceeds it by.
    fn correct(self, nearest: f64, excess: f64) -> f64 {
        let toward_zero = self == Self::Zero;
        if excess > 0.0 && (self == Self::Up || toward_zero && nearest < 0.0) {
            nearest.next_up()
        } else if excess < 0.0 && (self == Self::Down || toward_zero && nearest > 0.0) {
            nearest.next_down()
        } else {
            nearest
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    E4M3,
    E5M2,
    Half,
    Brain,
    /// Stored as a single whose low 13 bits are ignored.
    Tensor,
    Single,
    Double,
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

fn to_odd(nearest: f64, excess: f64) -> f64 {
    match nearest.to_bits() & 1 {
        0 if excess > 0.0 => nearest.next_up(),
        0 if excess < 0.0 => nearest.next_down(),
        _ => nearest,
    }
}

fn soft(value: f64) -> Double {
    Double::from_bits(value.to_bits().into())
}

fn hard(result: rustc_apfloat::StatusAnd<Double>) -> f64 {
    f64::from_bits(result.value.to_bits() as u64)
}

impl Format {
    pub fn of(element: Type) -> Self {
        match (element.class, element.bits) {
            (Class::BrainFloat, _) => Self::Brain,
            (_, 16) => Self::Half,
            (_, 32) => Self::Single,
            _ => Self::Double,
        }
    }

    /// The bits of exponent, of fraction, and of padding below them.
    fn fields(self) -> (u32, u32, u32) {
        match self {
            Self::E4M3 => (4, 3, 0),
            Self::E5M2 => (5, 2, 0),
            Self::Half => (5, 10, 0),
            Self::Brain => (8, 7, 0),
            Self::Tensor => (8, 10, 13),
            Self::Single => (8, 23, 0),
            Self::Double => (11, 52, 0),
        }
    }

    pub fn storage_bits(self) -> u32 {
        let (exponent, fraction, padding) = self.fields();
        1 + exponent + fraction + padding
    }

    pub fn sign_bit(self) -> u64 {
        1 << (self.storage_bits() - 1)
    }

    /// The NaN that arithmetic makes.
    pub fn nan(self) -> u64 {
        let padding = self.fields().2;
        if self == Self::Double { 0xFFF8 << 48 } else { (self.sign_bit() - 1) >> padding << padding }
    }

    fn bias(self) -> i32 {
        (1 << (self.fields().0 - 1)) - 1
    }

    /// The bits of the largest finite value, without padding.
    fn largest(self) -> u64 {
        let (exponent, fraction, _) = self.fields();
        if self == Self::E4M3 { 0x7E } else { (((1 << exponent) - 1) << fraction) - 1 }
    }

    /// The smallest normal value.
    pub fn min(self) -> f64 {
        power_of_two(1 - self.bias())
    }

    pub fn max(self) -> f64 {
        self.widen(self.largest() << self.fields().2)
    }

    /// Replaces a subnormal value with a zero of the same sign.
    pub fn flush(self, bits: u64) -> u64 {
        let (_, fraction, padding) = self.fields();
        let is_subnormal = (bits & (self.sign_bit() - 1)) >> (fraction + padding) == 0;
        if is_subnormal { bits & self.sign_bit() } else { bits }
    }

    pub fn widen(self, bits: u64) -> f64 {
        match self {
            Self::Double => return f64::from_bits(bits),
            Self::Single => return f32::from_bits(bits as u32).into(),
            _ => {}
        }
        let (_, fraction, padding) = self.fields();
        let magnitude = (bits & (self.sign_bit() - 1)) >> padding;
        let value = if magnitude <= self.largest() {
            let exponent = (magnitude >> fraction).max(1);
            let significand = magnitude - ((exponent - 1) << fraction);
            significand as f64 * power_of_two(exponent as i32 - self.bias() - fraction as i32)
        } else if magnitude == self.largest() + 1 && self != Self::E4M3 {
            f64::INFINITY
        } else {
            f64::NAN
        };
        if bits & self.sign_bit() == 0 { value } else { -value }
    }

    pub fn narrow(self, value: f64, rounding: Rounding) -> u64 {
        match (self, rounding) {
            (Self::Double, _) => return value.to_bits(),
            _ if value.is_nan() => return self.nan(),
            (Self::Single, Rounding::Nearest) => return (value as f32).to_bits().into(),
            _ => {}
        }
        let (_, fraction, padding) = self.fields();
        let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(1 - self.bias(), self.bias() + 2);
        let steps = rounding.to_integer(value * power_of_two(fraction as i32 - exponent)).abs() as u64;
        let magnitude = steps.saturating_add(((exponent + self.bias() - 1) as u64) << fraction);
        let stays_finite = value.is_finite()
            && match rounding {
                Rounding::Nearest | Rounding::NearestAway => false,
                Rounding::Zero => true,
                Rounding::Down => value > 0.0,
                Rounding::Up => value < 0.0,
            };
        let sign = if value.is_sign_negative() { self.sign_bit() } else { 0 };
        sign | magnitude.min(self.largest() + u64::from(!stays_finite)) << padding
    }

    // Each of the following gives a double that `narrow` then rounds correctly.

    pub fn add(self, a: f64, b: f64, rounding: Rounding) -> f64 {
        if self == Self::Double {
            return if rounding == Rounding::Nearest {
                a + b
            } else {
                hard(soft(a).add_r(soft(b), rounding.soft()))
            };
        }
        let sum = if rounding == Rounding::Down { -(-a - b) } else { a + b };
        let from_b = sum - a;
        to_odd(sum, (a - (sum - from_b)) + (b - from_b))
    }

    pub fn multiply(self, a: f64, b: f64, rounding: Rounding) -> f64 {
        if self == Self::Double { hard(soft(a).mul_r(soft(b), rounding.soft())) } else { a * b }
    }

    pub fn multiply_add(self, a: f64, b: f64, c: f64, rounding: Rounding) -> f64 {
        match self {
            Self::Double => hard(soft(a).mul_add_r(soft(b), soft(c), rounding.soft())),
            _ => self.add(a * b, c, rounding),
        }
    }

    pub fn divide(self, a: f64, b: f64, rounding: Rounding) -> f64 {
        match (self, rounding) {
            (Self::Double, Rounding::Zero | Rounding::Down | Rounding::Up) => {
                hard(soft(a).div_r(soft(b), rounding.soft()))
            }
            _ => a / b,
        }
    }

    pub fn square_root(self, a: f64, rounding: Rounding) -> f64 {
        let root = a.sqrt();
        // Scaled, so that the residue of a tiny value does not underflow.
        let scale = if a < 1.0 { power_of_two(200) } else { 1.0 };
        let excess = (-root * scale).mul_add(root * scale, a * scale * scale);
        if self == Self::Double { rounding.correct(root, excess) } else { root }
    }

    pub fn integer(self, value: i128, rounding: Rounding) -> f64 {
        let nearest = value as f64;
        let excess = (value - nearest as i128) as f64;
        if self == Self::Double { rounding.correct(nearest, excess) } else { to_odd(nearest, excess) }
    }
}

/// The smaller or larger of two values, as PTX has it: a NaN loses, and -0 is less than +0.
pub fn extreme(a: f64, b: f64, larger: bool) -> f64 {
    if a.is_nan() || !b.is_nan() && a.total_cmp(&b).is_lt() == larger { b } else { a }
}
