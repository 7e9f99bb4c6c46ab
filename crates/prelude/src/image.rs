//! `Image`: pixels on the host. The kernel process reads, writes and shows them.

use crate::number::Integer;
use crate::plot::input::{Elements, invalid, rgba_bytes, side};
use crate::show::{self, Shown};
use crate::{CudaError, notebook, uchar4};
use std::fmt;
use std::path::{Path, PathBuf};
use warpbook_model::plot::{Bitmap, Body, Channels, Figure, FileReply, FileRequest};

/// A picture on the host, row-major with the top row first. It shows itself.
#[derive(Clone, PartialEq)]
pub struct Image(Bitmap);

impl Image {
    /// Reads a PNG or a JPEG, turned upright if the camera says that it is not.
    #[track_caller]
    pub fn open(path: impl AsRef<Path>) -> Result<Self, CudaError> {
        match notebook::file(FileRequest::OpenImage { path: absolute(path.as_ref())? })? {
            FileReply::Image(bitmap) => Ok(Self(bitmap)),
            other => Err(CudaError::new(notebook::unexpected(&other))),
        }
    }

    /// Copies `width * height` greys, from 0 for black to 255 for white, from the host or the device.
    #[track_caller]
    pub fn from_grey(
        pixels: impl Elements<Element = u8>,
        width: impl Integer,
        height: impl Integer,
    ) -> Result<Self, CudaError> {
        Self::new(pixels.read(<[u8]>::to_vec)?, Channels::Grey, width, height)
    }

    /// Copies `width * height` pixels from the host or the device. `x`, `y`, `z` and `w` are red,
    /// green, blue and alpha, which is 255 for opaque.
    #[track_caller]
    pub fn from_rgba(
        pixels: impl Elements<Element = uchar4>,
        width: impl Integer,
        height: impl Integer,
    ) -> Result<Self, CudaError> {
        Self::new(pixels.read(rgba_bytes)?, Channels::Rgba, width, height)
    }

    #[track_caller]
    fn new(
        bytes: Vec<u8>,
        channels: Channels,
        width: impl Integer,
        height: impl Integer,
    ) -> Result<Self, CudaError> {
        let (width, height) = (side(width, "width")?, side(height, "height")?);
        let (given, needed) = (bytes.len() / channels.count(), width as u128 * height as u128);
        if given as u128 != needed {
            return Err(invalid(format!(
                "an image of {width} × {height} takes {needed} pixels, not {given}"
            )));
        }
        Ok(Self(Bitmap { width, height, channels, bytes }))
    }

    /// The number of pixels in a row.
    pub fn width(&self) -> usize {
        self.0.width
    }

    /// The number of rows.
    pub fn height(&self) -> usize {
        self.0.height
    }

    /// The pixels as greys. A colour becomes 0.299 red + 0.587 green + 0.114 blue, rounded.
    pub fn to_grey(&self) -> Vec<u8> {
        let luma = |&[red, green, blue, _]: &[u8; 4]| {
            ((299 * u32::from(red) + 587 * u32::from(green) + 114 * u32::from(blue) + 500) / 1000) as u8
        };
        match self.0.channels {
            Channels::Grey => self.0.bytes.clone(),
            Channels::Rgba => self.0.bytes.as_chunks().0.iter().map(luma).collect(),
        }
    }

    /// The pixels as red, green, blue and alpha, in `x`, `y`, `z` and `w`.
    pub fn to_rgba(&self) -> Vec<uchar4> {
        let bytes = &self.0.bytes;
        match self.0.channels {
            Channels::Grey => bytes.iter().map(|&grey| uchar4::new(grey, grey, grey, 255)).collect(),
            Channels::Rgba => {
                bytes.as_chunks().0.iter().map(|&[x, y, z, w]| uchar4::new(x, y, z, w)).collect()
            }
        }
    }

    /// Shows the image now, from anywhere in a cell.
    pub fn show(&self) {
        show::show(Shown::Figure(self.figure()));
    }

    /// Writes the image at its full size to a file whose name ends in `.png` or `.jpg`.
    #[track_caller]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), CudaError> {
        save(path.as_ref(), self.figure())
    }

    fn figure(&self) -> Figure {
        Figure::new(Body::Image(self.0.clone()))
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        show::offer(|| Shown::Figure(self.figure()));
        write!(f, "Image({} × {})", self.width(), self.height())
    }
}

#[track_caller]
pub(crate) fn save(path: &Path, figure: Figure) -> Result<(), CudaError> {
    notebook::file(FileRequest::Save { path: absolute(path)?, figure: Box::new(figure) }).map(drop)
}

#[track_caller]
fn absolute(path: &Path) -> Result<PathBuf, CudaError> {
    match std::path::absolute(path) {
        Ok(path) if path.to_str().is_some() => Ok(path),
        Ok(path) => Err(invalid(format!("cannot use the path {path:?}: it is not UTF-8"))),
        Err(error) => Err(invalid(format!("cannot use the path {path:?}: {error}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn grey_and_colour_convert_both_ways() {
        let colour =
            Image::from_rgba([uchar4::new(255, 0, 0, 9), uchar4::new(255, 255, 255, 255)], 2, 1).unwrap();
        assert_eq!((colour.to_grey(), colour.to_rgba()[0].w), (vec![76, 255], 9));
        let grey = Image::from_grey([7, 200], 1, 2).unwrap();
        assert_eq!((grey.width(), grey.height(), grey.to_rgba()[1]), (1, 2, uchar4::new(200, 200, 200, 255)));
    }

    #[test]
    fn a_wrong_length_is_refused() {
        let error = Image::from_grey([0; 5], 2, 3).unwrap_err();
        assert_eq!(error.message(), "an image of 2 × 3 takes 6 pixels, not 5");
    }
}
