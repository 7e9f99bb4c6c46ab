//! When each launch and each copy ran, stream by stream.

use crate::command::StreamId;
use serde::{Deserialize, Serialize};

/// A timeline keeps no more commands than this.
pub const MOST_SPANS: usize = 2000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Activity {
    Kernel(String),
    /// From the host to the device. Memory that is not pinned is pageable.
    Upload {
        bytes: u64,
        is_pageable: bool,
    },
    Download {
        bytes: u64,
        is_pageable: bool,
    },
    /// Within the device.
    Copy {
        bytes: u64,
    },
    Fill {
        bytes: u64,
    },
}

/// The parts of a GPU that work side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Multiprocessors,
    Upload,
    Download,
}

impl Activity {
    pub fn engine(&self) -> Engine {
        match self {
            Self::Upload { .. } => Engine::Upload,
            Self::Download { .. } => Engine::Download,
            Self::Kernel(_) | Self::Copy { .. } | Self::Fill { .. } => Engine::Multiprocessors,
        }
    }

    pub fn is_pageable(&self) -> bool {
        matches!(self, Self::Upload { is_pageable: true, .. } | Self::Download { is_pageable: true, .. })
    }

    pub fn bytes_mut(&mut self) -> Option<&mut u64> {
        match self {
            Self::Kernel(_) => None,
            Self::Upload { bytes, .. }
            | Self::Download { bytes, .. }
            | Self::Copy { bytes }
            | Self::Fill { bytes } => Some(bytes),
        }
    }
}

/// Its times are in microseconds, from the start of the first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub stream: StreamId,
    pub activity: Activity,
    pub start: f64,
    pub end: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    /// The card that its times are estimated for. They are measured if there is none.
    pub estimated_for: Option<String>,
    /// In the order in which they were asked for.
    pub spans: Vec<Span>,
    /// The commands after the first [`MOST_SPANS`].
    pub left_out: u64,
    /// In the order in which they began.
    pub ranges: Vec<NamedRange>,
}

/// The commands that a program asked for while one of its NVTX ranges was open.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamedRange {
    pub name: String,
    /// How many others were open when it began.
    pub depth: usize,
    /// Indices of the timeline's spans.
    pub spans: std::ops::Range<usize>,
}

impl Timeline {
    pub fn microseconds(&self) -> f64 {
        self.spans.iter().map(|span| span.end).fold(0.0, f64::max)
    }

    /// The stretches of time in which something runs, in order.
    pub fn busy_stretches(&self) -> Vec<(f64, f64)> {
        let mut stretches: Vec<_> = self.spans.iter().map(|span| (span.start, span.end)).collect();
        stretches.sort_by(|a, b| a.0.total_cmp(&b.0));
        stretches.dedup_by(|later, earlier| {
            let is_joined = later.0 <= earlier.1;
            earlier.1 = if is_joined { earlier.1.max(later.1) } else { earlier.1 };
            is_joined
        });
        stretches
    }

    /// How much longer the device would be busy if it ran one command at a time.
    pub fn overlap(&self) -> f64 {
        let busy: f64 = self.busy_stretches().iter().map(|(start, end)| end - start).sum();
        let saved = self.spans.iter().map(|span| span.end - span.start).sum::<f64>() - busy;
        // Less than a nanosecond comes from rounding.
        if saved > 1e-3 { saved } else { 0.0 }
    }
}
