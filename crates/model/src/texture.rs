//! A texture: memory that kernels read by coordinates, and how it is read.

use crate::DeviceAddress;
use serde::{Deserialize, Serialize};

/// A texture's memory, and each of its rows, starts at a multiple of these.
pub const ALIGNMENT: u32 = 512;
pub const PITCH_ALIGNMENT: u32 = 32;

/// The values of `cudaChannelFormatKind`.
pub const SIGNED: u32 = 0;
pub const UNSIGNED: u32 = 1;
pub const FLOAT: u32 = 2;
/// The values of `cudaTextureAddressMode`.
pub const WRAP: u32 = 0;
pub const CLAMP: u32 = 1;
pub const MIRROR: u32 = 2;
pub const BORDER: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Texture {
    pub start: DeviceAddress,
    pub pitch: u64,
    /// The width, the height, and the depth or the count of layers. A side that it lacks is 0.
    pub sides: [u64; 3],
    pub channels: u32,
    /// Of each channel.
    pub bits: u32,
    pub kind: u32,
    pub address_modes: [u32; 3],
    pub is_linear: bool,
    /// Whether integers are read as floats from 0 to 1, or from -1 to 1.
    pub reads_normalized: bool,
    /// Whether coordinates run from 0 to 1.
    pub is_normalized: bool,
    pub border: [u32; 4],
}

impl Texture {
    /// The `Sampler` of the toolkit crate's `sampling.h`, which stands for a texture object on the simulator.
    pub fn sampler(&self) -> Vec<u8> {
        // Only normalized coordinates wrap or mirror.
        let modes =
            self.address_modes.map(|mode| if self.is_normalized || mode == BORDER { mode } else { CLAMP });
        let words = [
            &[self.start.0, self.pitch][..],
            &self.sides.map(|side| side.max(1)),
            &[self.channels, self.bits, self.kind].map(u64::from),
            &modes.map(u64::from),
            &[self.is_linear, self.reads_normalized, self.is_normalized].map(u64::from),
        ];
        let words = words.concat().into_iter().flat_map(u64::to_le_bytes);
        words.chain(self.border.into_iter().flat_map(u32::to_le_bytes)).collect()
    }
}
