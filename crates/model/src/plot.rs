//! What the prelude sends to have something drawn, saved or opened.
//!
//! A figure holds the learner's data as given. Whoever draws it checks lengths and leaves out
//! what cannot be drawn.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

macro_rules! formats {
    ($($name:ident $type:ty),*) => {
        /// How the numbers of a [`Values`] are stored.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Format { $($name),* }

        impl Format {
            #[inline]
            pub fn size(self) -> usize {
                match self { $(Self::$name => size_of::<$type>()),* }
            }

            #[inline]
            pub fn push(self, value: f64, bytes: &mut Vec<u8>) {
                match self { $(Self::$name => bytes.extend((value as $type).to_le_bytes())),* }
            }

            #[inline]
            fn read(self, bytes: &[u8]) -> f64 {
                match self { $(Self::$name => bytes.first_chunk().map_or(f64::NAN, |it| <$type>::from_le_bytes(*it).into())),* }
            }
        }
    };
}

formats!(I8 i8, U8 u8, I16 i16, U16 u16, I32 i32, U32 u32, F32 f32, F64 f64);

/// The contents of a file, for as long as it is kept open.
pub type Contents = Arc<dyn AsRef<[u8]> + Send + Sync>;

#[derive(Clone, Serialize, Deserialize)]
enum Storage {
    Bytes(#[serde(with = "serde_bytes")] Vec<u8>),
    /// Only the path is sent, and the receiver opens it.
    File(PathBuf, #[serde(skip)] Option<Contents>),
}

/// Numbers, held as bytes. Many of them lie in a file, so that neither cloning nor sending copies them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Values {
    format: Format,
    storage: Storage,
}

impl Values {
    pub fn new(format: Format, bytes: Vec<u8>) -> Self {
        Self { format, storage: Storage::Bytes(bytes) }
    }

    pub fn in_file(format: Format, path: PathBuf, contents: Contents) -> Self {
        Self { format, storage: Storage::File(path, Some(contents)) }
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        match &self.storage {
            Storage::Bytes(bytes) => bytes,
            Storage::File(_, contents) => contents.as_deref().map_or(&[], AsRef::as_ref),
        }
    }

    pub fn len(&self) -> usize {
        self.bytes().len() / self.format.size()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<f64> {
        self.bytes().chunks_exact(self.format.size()).nth(index).map(|bytes| self.format.read(bytes))
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = f64> + Clone {
        let format = self.format;
        self.bytes().chunks_exact(format.size()).map(move |bytes| format.read(bytes))
    }
}

impl Default for Values {
    fn default() -> Self {
        Self::new(Format::F64, Vec::new())
    }
}

impl PartialEq for Values {
    fn eq(&self, other: &Self) -> bool {
        self.iter().map(f64::to_bits).eq(other.iter().map(f64::to_bits))
    }
}

impl FromIterator<f64> for Values {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        Self::new(Format::F64, values.into_iter().map(f64::to_le_bytes).collect::<Vec<_>>().into_flattened())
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
    /// The values at the two ends of a heatmap's colours, if they are fixed.
    pub colour_range: Option<[f64; 2]>,
    pub body: Body,
}

impl Figure {
    pub fn new(body: Body) -> Self {
        Self { title: String::new(), x: Axis::default(), y: Axis::default(), colour_range: None, body }
    }

    /// Makes the values of a figure that has been received readable.
    pub fn open_files<E>(&mut self, open: &dyn Fn(&Path) -> Result<Contents, E>) -> Result<(), E> {
        let all: Vec<&mut Values> = match &mut self.body {
            Body::Chart(series) => {
                series.iter_mut().flat_map(|it| it.x.iter_mut().chain([&mut it.y])).collect()
            }
            Body::Bars { samples, .. } | Body::Histogram { samples, .. } => {
                samples.iter_mut().map(|sample| &mut sample.values).collect()
            }
            Body::Heatmap { grid, .. } | Body::Shades(grid) => vec![&mut grid.values],
            Body::Animation { frames, .. } => {
                return frames.iter_mut().try_for_each(|frame| frame.open_files(open));
            }
            Body::Image(_) | Body::Failed(_) => Vec::new(),
        };
        for values in all {
            if let Storage::File(path, contents) = &mut values.storage {
                *contents = Some(open(path)?);
            }
        }
        Ok(())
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
    Animation {
        frames: Vec<Figure>,
        /// For how long each is shown.
        milliseconds: usize,
    },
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
