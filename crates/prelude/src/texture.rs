//! Textures: values that a kernel reads by coordinates, with filtering and with rules for the edges.

use crate::argument::{Argument, KernelArgument};
use crate::device_copy::encode;
use crate::number::{Integer, Value};
use crate::plot::input::{invalid, side};
use crate::{CudaError, DeviceBuffer, DeviceCopy, connection, float2, float4, notebook, uchar4};
use std::fmt;
use warpbook_ipc::device::{Reply, Request};
use warpbook_model::texture::{
    self, ALIGNMENT, BORDER, CLAMP, FLOAT, MIRROR, PITCH_ALIGNMENT, SIGNED, UNSIGNED, WRAP,
};
use warpbook_model::{DeviceAddress, Failure, Scalar};

/// An H100's limits.
const MOST_IN_LINE: usize = 1 << 28;
const MOST_IN_SIDE: usize = 65000;

#[diagnostic::on_unimplemented(
    message = "a texture cannot hold `{Self}`",
    note = "it holds `f32`, `float2`, `float4`, `uchar4`, or an integer of up to 32 bits"
)]
pub trait Texel: DeviceCopy {
    /// The number of channels, and their kind.
    const FORMAT: (u32, u32);
}

macro_rules! texels {
    ($($type:ty: $channels:literal $kind:ident),*) => {$(
        impl Texel for $type {
            const FORMAT: (u32, u32) = ($channels, $kind);
        }
    )*};
}

texels!(f32: 1 FLOAT, float2: 2 FLOAT, float4: 4 FLOAT, uchar4: 4 UNSIGNED);
texels!(u8: 1 UNSIGNED, u16: 1 UNSIGNED, u32: 1 UNSIGNED, i8: 1 SIGNED, i16: 1 SIGNED, i32: 1 SIGNED);

/// A copy of some values on the device. A kernel takes `&texture` as a `cudaTextureObject_t`.
pub struct Texture {
    memory: DeviceBuffer<u8>,
    description: texture::Texture,
}

impl Texture {
    /// A row-major grid, for `tex2D`. A coordinate past an edge gives the edge's value, unless that is changed.
    #[track_caller]
    pub fn new<T: Texel>(values: &[T], width: impl Integer, height: impl Integer) -> Result<Self, CudaError> {
        let (width, height) = (side(width, "width")?, side(height, "height")?);
        if [width, height].iter().any(|side| !(1..=MOST_IN_SIDE).contains(side)) {
            return Err(invalid(format!(
                "a texture's sides are from 1 to {MOST_IN_SIDE}, and not {width} × {height}"
            )));
        }
        if values.len() != width * height {
            let (needed, given) = (width * height, values.len());
            return Err(invalid(format!(
                "a texture of {width} × {height} takes {needed} values, not {given}"
            )));
        }
        Self::upload(values, width, height)
    }

    /// A plain array, for `tex1Dfetch`. An index past an end gives 0.
    #[track_caller]
    pub fn line<T: Texel>(values: &[T]) -> Result<Self, CudaError> {
        if !(1..=MOST_IN_LINE).contains(&values.len()) {
            return Err(invalid(format!(
                "such a texture has from 1 to {MOST_IN_LINE} values, not {}",
                values.len()
            )));
        }
        Self::upload(values, values.len(), 0)
    }

    #[track_caller]
    fn upload<T: Texel>(values: &[T], width: usize, height: usize) -> Result<Self, CudaError> {
        let pitch = (width * T::SIZE).next_multiple_of(PITCH_ALIGNMENT as usize);
        let mut bytes = vec![0; pitch * height.max(1)];
        for (to, row) in bytes.chunks_mut(pitch).zip(values.chunks(width)) {
            to[..width * T::SIZE].copy_from_slice(&encode(row));
        }
        let whole = DeviceBuffer::<u8>::uninit(bytes.len() + ALIGNMENT as usize)?;
        let first = crate::error::attempt(|| whole.live_address())?.0;
        let start = first.next_multiple_of(ALIGNMENT.into());
        let mut memory = whole.slice((start - first) as usize..(start - first) as usize + bytes.len())?;
        memory.copy_from(&bytes)?;
        let (channels, kind) = T::FORMAT;
        let description = texture::Texture {
            start: DeviceAddress(start),
            pitch: pitch as u64,
            sides: [width as u64, height as u64, 0],
            channels,
            bits: 8 * T::SIZE as u32 / channels,
            kind,
            address_modes: [CLAMP; 3],
            is_linear: false,
            reads_normalized: false,
            is_normalized: false,
            border: [0; 4],
        };
        Ok(Self { memory, description })
    }

    /// Blends the four nearest values. Integers of 8 or 16 bits are then read as floats, with 1 for their largest value.
    pub fn filtered(mut self) -> Self {
        (self.description.is_linear, self.description.reads_normalized) =
            (true, self.description.kind != FLOAT);
        self
    }

    /// Coordinates run from 0 to 1, whatever the size.
    pub fn normalized(mut self) -> Self {
        self.description.is_normalized = true;
        self
    }

    fn with_edges(mut self, mode: u32) -> Self {
        self.description.address_modes = [mode; 3];
        self
    }

    /// Past an edge, the texture starts again. As in CUDA, coordinates are then normalized.
    pub fn wrapped(self) -> Self {
        self.with_edges(WRAP).normalized()
    }

    /// Past an edge, the texture is mirrored. As in CUDA, coordinates are then normalized.
    pub fn mirrored(self) -> Self {
        self.with_edges(MIRROR).normalized()
    }

    /// Past an edge, every value is 0.
    pub fn bordered(self) -> Self {
        self.with_edges(BORDER)
    }

    fn object(&self) -> Result<u64, Failure> {
        let description = self.description;
        if description.is_linear
            && (description.sides[1] == 0 || description.reads_normalized && description.bits == 32)
        {
            return Err(Failure::invalid_value(
                "only a grid of floats, or of integers of 8 or 16 bits, can be filtered",
            ));
        }
        self.memory.live_address()?;
        match connection::with(|device| device.ask(&Request::Texture(description)))? {
            Reply::Number(object) => Ok(object),
            other => Err(notebook::unexpected(&other)),
        }
    }
}

/// The object is asked for at each launch, as a restart of the GPU gives it another.
impl KernelArgument for Texture {
    fn to_argument(&self) -> Argument {
        self.object().map_or_else(Argument::Failed, |object| {
            Argument::Number(Value::Integer(object.into()), Scalar::U64)
        })
    }
}

impl fmt::Debug for Texture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Texture({} × {})", self.description.sides[0], self.description.sides[1].max(1))
    }
}
