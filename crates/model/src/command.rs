//! Streams, events, and the commands that are submitted to a stream.

use crate::routine::Routine;
use crate::{DeviceAddress, KernelId, Shape, Site};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StreamId(pub u64);

impl StreamId {
    /// CUDA's legacy default stream. It and every blocking stream wait for each other.
    pub const DEFAULT: Self = Self(0);
    /// No stream: an upload or a download in it is the host's own write or read of pinned memory.
    pub const HOST: Self = Self(u64::MAX);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EventId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Handle {
    Stream(StreamId),
    Event(EventId),
}

/// What the host can wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wait {
    Device,
    Stream(StreamId),
    Event(EventId),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub kernel: KernelId,
    pub shape: Shape,
    /// The bytes of each parameter.
    pub arguments: Vec<ByteBuf>,
    /// Whether all its blocks start at once. If this is not set, they do when the kernel synchronises its grid.
    pub cooperative: Option<bool>,
}

impl Launch {
    /// Each word of the arguments that could be an address, from inside structs too.
    pub fn words(&self) -> impl Iterator<Item = DeviceAddress> {
        self.arguments.iter().flat_map(|argument| addresses_in(argument))
    }
}

/// Each whole word of a value, read as an address.
pub fn addresses_in(value: &[u8]) -> impl Iterator<Item = DeviceAddress> {
    value.as_chunks().0.iter().map(|&word| DeviceAddress(u64::from_le_bytes(word)))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    Launch(Launch),
    /// A copy from the host's own memory. Its data follows in pieces.
    Upload {
        to: DeviceAddress,
        bytes: u64,
    },
    /// A copy to the host's own memory. Its data follows in pieces.
    Download {
        from: DeviceAddress,
        bytes: u64,
    },
    Copy {
        to: DeviceAddress,
        from: DeviceAddress,
        bytes: u64,
    },
    /// Writes `count` copies of `pattern`.
    Fill {
        to: DeviceAddress,
        count: u64,
        pattern: ByteBuf,
    },
    Record(EventId),
    /// Holds up the stream's later commands until the event has happened.
    Await(EventId),
    Routine(Box<Routine>),
}

impl Command {
    /// The start and size of what a copy or a fill reads on the device.
    pub fn source(&self) -> Option<(DeviceAddress, u64)> {
        match *self {
            Self::Download { from, bytes } | Self::Copy { from, bytes, .. } => Some((from, bytes)),
            _ => None,
        }
    }

    /// The start and size of each range that a command other than a launch writes.
    pub fn targets(&self) -> Vec<(DeviceAddress, u64)> {
        if let Self::Routine(routine) = self {
            routine.targets().collect()
        } else {
            Vec::from_iter(self.target())
        }
    }

    /// The start and size of what a copy or a fill writes on the device.
    pub fn target(&self) -> Option<(DeviceAddress, u64)> {
        match *self {
            Self::Upload { to, bytes } | Self::Copy { to, bytes, .. } => Some((to, bytes)),
            Self::Fill { to, count, ref pattern } => Some((to, count.saturating_mul(pattern.len() as u64))),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Submission {
    pub stream: StreamId,
    /// The host's line that asked for it.
    pub site: Site,
    pub command: Command,
}
