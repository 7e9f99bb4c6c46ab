//! Every number type under one trait, and collections of them.

use crate::{CudaError, DeviceBuffer, DeviceCopy};
use half::{bf16, f16};
use std::borrow::Cow;
use std::fmt;
use warpbook_model::Scalar;

/// A number with nothing lost.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Integer(i128),
    Float(f64),
}

impl Value {
    #[inline]
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Float(value) => value,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

#[diagnostic::on_unimplemented(message = "`{Self}` is not a number")]
pub trait Number: DeviceCopy + Copy + fmt::Debug {
    const SCALAR: Scalar;

    fn value(self) -> Value;

    /// A float is rounded. An integer must hold the value exactly.
    fn from_value(value: Value) -> Option<Self>;

    /// An integer over its whole range, or a float in [0, 1), from 64 random bits.
    fn from_random_bits(bits: u64) -> Self;

    fn to_f64(self) -> f64 {
        self.value().to_f64()
    }
}

#[diagnostic::on_unimplemented(
    message = "a size must be an integer, and `{Self}` is not",
    note = "convert it with `as usize`"
)]
pub trait Integer: Copy {
    fn to_i128(self) -> i128;
}

impl<T: Integer> Integer for &T {
    fn to_i128(self) -> i128 {
        (*self).to_i128()
    }
}

macro_rules! integers {
    ($($type:ty: $scalar:ident),*) => {$(
        impl Integer for $type {
            fn to_i128(self) -> i128 {
                i128::try_from(self).unwrap_or(i128::MAX)
            }
        }

        impl Number for $type {
            const SCALAR: Scalar = Scalar::$scalar;

            fn value(self) -> Value {
                Value::Integer(self.to_i128())
            }

            fn from_value(value: Value) -> Option<Self> {
                match value {
                    Value::Integer(whole) => whole.try_into().ok(),
                    Value::Float(float) => Self::try_from(float as i128).ok().filter(|&it| it as f64 == float),
                }
            }

            fn from_random_bits(bits: u64) -> Self {
                bits as Self
            }
        }
    )*};
}

integers!(i8: I8, u8: U8, i16: I16, u16: U16, i32: I32, u32: U32, i64: I64, u64: U64);
integers!(isize: I64, usize: U64, i128: I128, u128: U128);

macro_rules! floats {
    ($($type:ty: $scalar:ident, $from_f64:expr;)*) => {$(
        impl Number for $type {
            const SCALAR: Scalar = Scalar::$scalar;

            fn value(self) -> Value {
                Value::Float(self.into())
            }

            fn from_value(value: Value) -> Option<Self> {
                Some($from_f64(value.to_f64()))
            }

            fn from_random_bits(bits: u64) -> Self {
                // No more bits than the type holds, or rounding could give 1.
                let digits = Self::MANTISSA_DIGITS;
                $from_f64((bits >> (64 - digits)) as f64 / (1u64 << digits) as f64)
            }
        }
    )*};
}

floats! {
    f16: F16, f16::from_f64;
    bf16: Bf16, bf16::from_f64;
    f32: F32, |value| value as f32;
    f64: F64, |value| value;
}

/// A vector, array, slice or device buffer of numbers, or one number.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a vector, array, slice or device buffer of numbers",
    note = "an iterator needs `.collect::<Vec<_>>()`, and a `Result` needs `?`"
)]
pub trait Numbers {
    type Element: Number;

    #[track_caller]
    fn on_host(&self) -> Result<Cow<'_, [Self::Element]>, CudaError>;

    /// Gives `take` all the numbers in order, with no copy of them all at once.
    #[track_caller]
    fn in_pieces(&self, take: &mut dyn FnMut(&[Self::Element])) -> Result<(), CudaError> {
        self.on_host().map(|numbers| take(&numbers))
    }
}

macro_rules! numbers {
    ($([$($generics:tt)*] $type:ty, $element:ty, $slice:expr;)*) => {$(
        impl<$($generics)*> Numbers for $type {
            type Element = $element;

            fn on_host(&self) -> Result<Cow<'_, [$element]>, CudaError> {
                Ok(Cow::Borrowed($slice(self)))
            }
        }
    )*};
    ($($type:ty),*) => { numbers! { $([] $type, $type, std::slice::from_ref;)* } };
}

numbers! {
    [T: Number] [T], T, std::convert::identity;
    [T: Number] Vec<T>, T, Vec::as_slice;
    [T: Number, const N: usize] [T; N], T, <[T; N]>::as_slice;
}
numbers!(i8, u8, i16, u16, i32, u32, i64, u64, isize, usize, i128, u128, f16, bf16, f32, f64);

impl<T: Number> Numbers for DeviceBuffer<T> {
    type Element = T;

    fn on_host(&self) -> Result<Cow<'_, [T]>, CudaError> {
        self.to_vec().map(Cow::Owned)
    }

    #[inline(never)]
    fn in_pieces(&self, take: &mut dyn FnMut(&[T])) -> Result<(), CudaError> {
        const PIECE: usize = 1 << 21;
        for start in (0..self.len().max(1)).step_by(PIECE) {
            take(&self.slice(start..self.len().min(start + PIECE))?.to_vec()?);
        }
        Ok(())
    }
}

impl<N: Numbers + ?Sized> Numbers for &N {
    type Element = N::Element;

    fn on_host(&self) -> Result<Cow<'_, [N::Element]>, CudaError> {
        (**self).on_host()
    }

    fn in_pieces(&self, take: &mut dyn FnMut(&[N::Element])) -> Result<(), CudaError> {
        (**self).in_pieces(take)
    }
}
