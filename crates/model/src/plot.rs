//! What the prelude sends to have something drawn, saved or opened.
//!
//! A figure holds the learner's data as given. Whoever draws it checks lengths and leaves out
//! what cannot be drawn.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::PathBuf;

/// Numbers, held as bytes so that sending them is one copy.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Values(#[serde(with = "serde_bytes")] Vec<u8>);

impl Values {
    pub fn len(&self) -> usize {
        self.0.len() / size_of::<f64>()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<f64> {
        self.0.as_chunks().0.get(index).copied().map(f64::from_le_bytes)
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = f64> + Clone {
        self.0.as_chunks().0.iter().copied().map(f64::from_le_bytes)
    }
}

impl FromIterator<f64> for Values {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        Self(values.into_iter().map(f64::to_le_bytes).collect::<Vec<_>>().into_flattened())
    }
}

impl fmt::Debug for Values {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} values", self.len())
    }
}

/// Anything to be shown. An empty title, label or name is an absent one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Figure {
    pub title: String,
    pub x: Axis,
    pub y: Axis,
    pub body: Body,
}

impl Figure {
    pub fn new(body: Body) -> Self {
        Self { title: String::new(), x: Axis::default(), y: Axis::default(), body }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Axis {
    pub label: String,
    pub log: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Body {
    /// Lines and points on shared axes.
    Chart(Vec<Series>),
    /// One bar for each label and sample. `y` is the axis of the values, whichever way they lie.
    Bars {
        labels: Vec<String>,
        samples: Vec<Sample>,
    },
    Histogram {
        samples: Vec<Sample>,
        bins: Option<usize>,
    },
    Heatmap {
        grid: Grid,
        log: bool,
    },
    /// Numbers as shades of grey, on a scale chosen from their range.
    Shades(Grid),
    Image(Bitmap),
    /// Why the data could not be gathered. Drawing it gives this error.
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    pub name: String,
    pub style: Style,
    /// Without these, each value is drawn at its index.
    pub x: Option<Values>,
    pub y: Values,
    /// Text beside the points: one for each, or none at all.
    pub labels: Vec<String>,
}

impl Series {
    pub fn new(style: Style, x: Option<Values>, y: Values) -> Self {
        Self { name: String::new(), style, x, y, labels: Vec::new() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Style {
    Line,
    Points,
    /// A grey line to read the data against, such as a roof or a peak.
    Reference,
}

/// The values of one colour in a bar chart or a histogram.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub name: String,
    pub values: Values,
}

/// Row-major, top row first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grid {
    pub width: usize,
    pub height: usize,
    pub values: Values,
}

/// Row-major, top row first, a byte to a channel.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Bitmap {
    pub width: usize,
    pub height: usize,
    pub channels: Channels,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

impl fmt::Debug for Bitmap {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} × {} {:?}", self.width, self.height, self.channels)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Channels {
    Grey,
    Rgba,
}

impl Channels {
    pub fn count(self) -> usize {
        match self {
            Self::Grey => 1,
            Self::Rgba => 4,
        }
    }
}

/// Paths are absolute, because the two processes need not share a working directory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FileRequest {
    /// The path's extension chooses the format.
    Save {
        path: PathBuf,
        figure: Box<Figure>,
    },
    OpenImage {
        path: PathBuf,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FileReply {
    Saved,
    Image(Bitmap),
}
