//! Turns what a learner passes into the data of a figure.

use super::store::Store;
use crate::number::{Integer, Number, Numbers};
use crate::{CudaError, DeviceBuffer, DeviceCopy, uchar4};
use std::fmt::Display;
use std::ops::{Range, RangeInclusive};
use warpbook_model::Failure;
use warpbook_model::plot::{Bitmap, Body, Channels, Grid, Values};

/// A vector, array, slice, range or device buffer of anything.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a vector, array, slice, range or device buffer",
    note = "an iterator needs `.collect::<Vec<_>>()`, and a `Result` needs `?`"
)]
pub trait Elements {
    type Element;

    #[track_caller]
    fn read<R>(&self, reader: impl FnOnce(&[Self::Element]) -> R) -> Result<R, CudaError>;
}

macro_rules! elements {
    ($([$($generics:tt)*] $type:ty, $this:ident => $slice:expr $(, where $range:ty)?;)*) => {$(
        impl<$($generics)*> Elements for $type $(where $range: Iterator<Item = T>)? {
            type Element = T;

            fn read<R>(&self, reader: impl FnOnce(&[T]) -> R) -> Result<R, CudaError> {
                let $this = self;
                Ok(reader($slice))
            }
        }
    )*};
}

elements! {
    [T] [T], slice => slice;
    [T] Vec<T>, vector => vector;
    [T, const N: usize] [T; N], array => array;
    [T: DeviceCopy] DeviceBuffer<T>, buffer => &buffer.to_vec()?;
    [T: Clone] Range<T>, range => &Vec::from_iter(range.clone()), where Self;
    [T: Clone] RangeInclusive<T>, range => &Vec::from_iter(range.clone()), where Self;
}

impl<E: Elements + ?Sized> Elements for &E {
    type Element = E::Element;

    fn read<R>(&self, reader: impl FnOnce(&[E::Element]) -> R) -> Result<R, CudaError> {
        (**self).read(reader)
    }
}

/// A number for a grey, or a `uchar4` for a colour.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a pixel",
    note = "a pixel is a number, for a grey, or a `uchar4` of red, green, blue and alpha"
)]
pub trait Pixel: Sized {
    fn picture(pixels: &[Self], width: usize, height: usize) -> Body;
}

impl<T: Number> Pixel for T {
    fn picture(pixels: &[T], width: usize, height: usize) -> Body {
        let mut store = Store::new(T::SCALAR);
        store.extend(pixels);
        store.finish().map_or_else(Body::Failed, |values| Body::Shades(Grid { width, height, values }))
    }
}

impl Pixel for uchar4 {
    fn picture(pixels: &[uchar4], width: usize, height: usize) -> Body {
        Body::Image(Bitmap { width, height, channels: Channels::Rgba, bytes: rgba_bytes(pixels) })
    }
}

pub(crate) fn rgba_bytes(pixels: &[uchar4]) -> Vec<u8> {
    pixels.iter().flat_map(|pixel| [pixel.x, pixel.y, pixel.z, pixel.w]).collect()
}

#[track_caller]
pub(super) fn values<N: Numbers>(numbers: &N) -> Result<Values, CudaError> {
    let mut store = Store::new(N::Element::SCALAR);
    numbers.in_pieces(&mut |piece| store.extend(piece))?;
    match store.finish() {
        Ok(values) => Ok(values),
        Err(why) => Err(invalid(why)),
    }
}

#[track_caller]
pub(super) fn strings(labels: &impl Elements<Element: Display>) -> Result<Vec<String>, CudaError> {
    labels.read(|labels| labels.iter().map(ToString::to_string).collect())
}

#[track_caller]
pub(crate) fn side(length: impl Integer, name: &str) -> Result<usize, CudaError> {
    let length = length.to_i128();
    match usize::try_from(length) {
        Ok(length) => Ok(length),
        Err(_) => Err(invalid(format!("the {name} cannot be {length}"))),
    }
}

#[track_caller]
pub(crate) fn invalid(message: impl Into<String>) -> CudaError {
    CudaError::new(Failure::invalid_value(message.into()))
}
