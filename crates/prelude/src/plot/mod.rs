//! Plots of vectors, slices, arrays and device buffers of any number type.
//!
//! A plot shows itself when it is a cell's last expression, and [`Plot::show`] shows one anywhere.

mod builder;
pub(crate) mod input;
pub(crate) mod store;

pub use builder::Plot;

use crate::CudaError;
use crate::number::{Integer, Numbers};
use input::{Elements, Pixel, side, strings, values};
use std::fmt::Display;
use warpbook_model::plot::{Body, Grid, Sample, Series, Style, Values};

type Read = Result<Values, CudaError>;

fn chart(style: Style, x: Option<Read>, y: Read) -> Plot {
    Plot::new(x.transpose().and_then(|x| Ok(Body::Chart(vec![Series::new(style, x, y?)]))))
}

fn unnamed(values: Values) -> Vec<Sample> {
    vec![Sample { name: String::new(), values }]
}

/// Each value against its index, joined by a line.
#[track_caller]
pub fn line(y: impl Numbers) -> Plot {
    chart(Style::Line, None, values(&y))
}

/// `y` against `x`, joined by a line in the order given.
#[track_caller]
pub fn line_xy(x: impl Numbers, y: impl Numbers) -> Plot {
    chart(Style::Line, Some(values(&x)), values(&y))
}

/// A point at each `(x[i], y[i])`.
#[track_caller]
pub fn scatter(x: impl Numbers, y: impl Numbers) -> Plot {
    chart(Style::Points, Some(values(&x)), values(&y))
}

/// A bar for each label. The labels are a range, or a collection of anything that can be displayed.
#[track_caller]
pub fn bar(labels: impl Elements<Element: Display>, values: impl Numbers) -> Plot {
    bars(strings(&labels), input::values(&values))
}

fn bars(labels: Result<Vec<String>, CudaError>, heights: Read) -> Plot {
    Plot::new(labels.and_then(|labels| Ok(Body::Bars { labels, samples: unnamed(heights?) })))
}

/// How many values fall in each of a row of equal bins.
#[track_caller]
pub fn histogram(values: impl Numbers) -> Plot {
    binned(input::values(&values))
}

fn binned(values: Read) -> Plot {
    Plot::new(values.map(|values| Body::Histogram { samples: unnamed(values), bins: None }))
}

/// A grid of values as colours, row-major with the top row first.
#[track_caller]
pub fn heatmap(values: impl Numbers, width: impl Integer, height: impl Integer) -> Plot {
    grid(input::values(&values), width.to_i128(), height.to_i128())
}

#[track_caller]
fn grid(cells: Read, width: i128, height: i128) -> Plot {
    let (width, height) = (side(width, "width"), side(height, "height"));
    let grid = width.and_then(|width| Ok(Grid { width, height: height?, values: cells? }));
    Plot::new(grid.map(|grid| Body::Heatmap { grid, log: false }))
}

/// A picture of `uchar4` pixels, or of numbers as greys, row-major with the top row first.
///
/// Black to white is 0 to 1 or 0 to 255 if the numbers lie within those, and otherwise their own range.
#[track_caller]
pub fn image(pixels: impl Elements<Element: Pixel>, width: impl Integer, height: impl Integer) -> Plot {
    Plot::new(picture(&pixels, width, height))
}

#[track_caller]
fn picture(
    pixels: &impl Elements<Element: Pixel>,
    width: impl Integer,
    height: impl Integer,
) -> Result<Body, CudaError> {
    let (width, height) = (side(width, "width")?, side(height, "height")?);
    pixels.read(|pixels| Pixel::picture(pixels, width, height))
}

/// Plays the plots one after another, again and again.
pub fn animation(frames: impl AsRef<[Plot]>) -> Plot {
    let frames = frames.as_ref().iter().cloned().map(Plot::figure).collect::<Result<_, _>>();
    Plot::new(frames.map(|frames| Body::Animation { frames, milliseconds: 100 }))
}
