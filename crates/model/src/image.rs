//! PTX or a cubin that the learner loads by hand.

use crate::{CompiledKernel, CompiledModule};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::fmt;
use std::sync::Arc;

/// All that an image tells of a parameter. Each holds its size in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Slot {
    Float(u64),
    /// Of either sign, or a pointer.
    Integer(u64),
    /// A struct, or any parameter of a cubin.
    Bytes(u64),
}

impl Slot {
    pub fn size(self) -> u64 {
        let (Self::Float(size) | Self::Integer(size) | Self::Bytes(size)) = self;
        size
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Float(size) => write!(f, "{}-bit float", 8 * size),
            Self::Integer(8) => f.write_str("64-bit integer or pointer"),
            Self::Integer(size) => write!(f, "{}-bit integer", 8 * size),
            Self::Bytes(size) => write!(f, "{size}-byte value"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    /// For a cubin, its PTX is empty.
    pub module: Arc<CompiledModule>,
    pub cubin: Option<ByteBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// Its `name` is demangled, and has no parameters.
    pub kernel: CompiledKernel,
    pub slots: Vec<Slot>,
}
