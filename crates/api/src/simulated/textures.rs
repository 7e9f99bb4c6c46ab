//! Arrays, and the texture and surface objects that kernels read them through.
//!
//! An array is device memory with its rows back to back. An object is device memory too: the `Sampler` that
//! `sampling.h` reads.

use super::Runtime;
use crate::calls::{Array, ChannelFormat, Extent, PitchedPointer, Pointer, Resource, Sampling};
use crate::channel::{Result, Stop, fail, invalid};
use crate::copies::Pitched;
use bytemuck::Zeroable;
use std::collections::{HashMap, HashSet};
use warpbook_context::AllocationKind;
use warpbook_model::command::{StreamId, Wait};
use warpbook_model::host_bug::{CaptureMistake, Role};
use warpbook_model::texture::{ALIGNMENT, FLOAT, PITCH_ALIGNMENT, Texture};
use warpbook_model::{DeviceAddress, ErrorCode};

/// `cudaArrayLayered` and `cudaArrayCubemap`.
const LAYERED: u32 = 1;
const CUBEMAP: u32 = 4;
/// The values of `cudaResourceType`.
const OF_ARRAY: u32 = 0;
const OF_MIPMAPS: u32 = 1;
const OF_LINE: u32 = 2;
const OF_ROWS: u32 = 3;

/// An H100's limit, by its `cudaDeviceAttr`.
pub fn attribute(number: u32) -> Option<u32> {
    Some(match number {
        14 | 30 => ALIGNMENT,
        51 => PITCH_ALIGNMENT,
        21 | 22 | 56 | 70 => 1 << 17,
        23 | 57 => 1 << 16,
        27 | 28 | 42 | 52 | 53 | 55 | 61 | 63 | 64 => 1 << 15,
        24..=26 | 58..=60 => 1 << 14,
        29 | 43 | 62 | 65 => 2048,
        54 => 2046,
        69 => 1 << 28,
        71 => 65000,
        72 => (1 << 21) - PITCH_ALIGNMENT,
        _ => return None,
    })
}

impl ChannelFormat {
    fn channels(self) -> usize {
        self.bits.iter().take_while(|&&bits| bits == self.bits[0]).count()
    }

    fn checked(self) -> Result<Self> {
        if self.kind > FLOAT + 1 {
            return Err(Stop::Unsupported("a packed or compressed texture".into()));
        }
        let is_width = [16, 32].contains(&self.bits[0]) || (self.bits[0] == 8 && self.kind != FLOAT);
        if self.kind > FLOAT
            || !is_width
            || self.channels() == 3
            || self.bits[self.channels()..].iter().any(|&bits| bits != 0)
        {
            let message = "an element has 1, 2 or 4 channels, all of 8, 16 or 32 bits. \
                 `cudaCreateChannelDesc<T>()` describes such a type";
            return fail(ErrorCode::INVALID_CHANNELS, message);
        }
        Ok(self)
    }

    fn bytes(self) -> u64 {
        (self.bits.iter().sum::<u32>() / 8).into()
    }
}

/// The memory that a texture reads.
#[derive(Clone, Copy)]
struct Texels {
    start: u64,
    pitch: u64,
    /// In elements. A side that it lacks is 0.
    extent: Extent,
    format: ChannelFormat,
    flags: u32,
}

#[derive(Default)]
pub struct Textures {
    arrays: HashMap<Array, Texels>,
    objects: HashSet<u64>,
}

impl Textures {
    fn array(&self, handle: Array) -> Result<Texels> {
        let message = "the array does not exist: it was never allocated, or has been freed";
        self.arrays
            .get(&handle)
            .copied()
            .map_or_else(|| fail(ErrorCode::INVALID_RESOURCE_HANDLE, message), Ok)
    }

    /// An array's memory, and the size of its elements.
    pub fn memory(&self, handle: Array) -> Result<(PitchedPointer, u64)> {
        let Texels { start, pitch, extent, format, .. } = self.array(handle)?;
        Ok((PitchedPointer { start, pitch, width: pitch, rows: extent.height.max(1) }, format.bytes()))
    }

    /// A side of a copy, which starts at a byte of a row and takes `width` bytes of it.
    pub fn corner(&self, handle: Array, byte: u64, row: u64, width: u64) -> Result<Pitched> {
        let PitchedPointer { start, pitch, rows, .. } = self.memory(handle)?.0;
        if byte.saturating_add(width) > pitch || row >= rows {
            return invalid(format!(
                "the copy takes {width} bytes from byte {byte} of row {row}, but the array has {rows} rows \
                 of {pitch} bytes"
            ));
        }
        Ok(Pitched::new(start + row * pitch + byte, pitch))
    }
}

impl Runtime {
    pub fn allocate_array(&mut self, format: ChannelFormat, extent: Extent, flags: u32) -> Result<Array> {
        let (format, Extent { width, height, depth }) = (format.checked()?, extent);
        let (is_layered, is_cube) = (flags & LAYERED != 0, flags & CUBEMAP != 0);
        if width == 0 || (is_layered && depth == 0) || (!is_layered && depth > 0 && height == 0) {
            return invalid(
                "the extent, in elements, is (width, 0, 0), (width, height, 0) or has all three, and a \
                 layered array's depth is its count of layers",
            );
        }
        if is_cube && (width != height || depth % 6 != 0 || (!is_layered && depth != 6)) {
            return invalid("a cubemap is square, and has a depth of 6 for each layer");
        }
        let limits = match (is_layered, is_cube) {
            (true, true) => [53, 53, 54],
            (true, false) => [27, 28, 29],
            (false, true) => [52, 52, 54],
            (false, false) if depth > 0 => [24, 25, 26],
            (false, false) => [22, 23, 26],
        };
        let (sides, most) = ([width, height, depth], limits.map(|it| u64::from(attribute(it).unwrap_or(0))));
        if sides.iter().zip(most).any(|(&side, most)| side > most) {
            return invalid(format!(
                "the extent is {sides:?} elements, and such an array's is at most {most:?}"
            ));
        }
        let pitch = width * format.bytes();
        let (start, handle) = (
            self.allocate(pitch * height.max(1) * depth.max(1), AllocationKind::Device)?,
            self.graphs.new_handle(),
        );
        self.program.arrays.insert(handle);
        self.textures.arrays.insert(handle, Texels { start, pitch, extent, format, flags });
        Ok(handle)
    }

    pub fn free_array(&mut self, handle: Array) -> Result<()> {
        if handle == 0 {
            return Ok(());
        }
        self.forbid_beside_capture(CaptureMistake::Allocates)?;
        let start = self.textures.array(handle)?.start;
        self.wait(Wait::Device)?;
        self.textures.arrays.remove(&handle);
        self.free(start, false)
    }

    pub fn describe_array(
        &self,
        handle: Array,
        format: Pointer<ChannelFormat>,
        extent: Pointer<Extent>,
        flags: Pointer<u32>,
    ) -> Result<()> {
        let (array, channel) = (self.textures.array(handle)?, self.channel());
        channel.give_if_wanted(format, array.format)?;
        channel.give_if_wanted(extent, array.extent)?;
        channel.give_if_wanted(flags, array.flags)
    }

    fn texels(
        &self,
        Resource { kind, start, format, width, height, pitch, .. }: Resource,
        is_surface: bool,
    ) -> Result<Texels> {
        let (width, height, pitch, alignment) = match kind {
            OF_ARRAY => return self.textures.array(start),
            OF_MIPMAPS => return Err(crate::unsupported("cudaMipmappedArray_t")),
            OF_LINE if !is_surface => (width / format.checked()?.bytes(), 1, width, ALIGNMENT),
            OF_ROWS if !is_surface => (width, height, pitch, PITCH_ALIGNMENT),
            _ => return invalid("`resType` is not one that this object can have. A surface needs an array"),
        };
        let row = width.saturating_mul(format.checked()?.bytes());
        if width == 0 || height == 0 || row > pitch {
            return invalid(format!(
                "the texture has {height} rows of {row} bytes, and a pitch or size of {pitch}"
            ));
        }
        if !start.is_multiple_of(alignment.into())
            || (kind == OF_ROWS && !pitch.is_multiple_of(alignment.into()))
        {
            return invalid(format!(
                "a texture's memory, and each of its rows, must start at a multiple of {alignment} bytes. \
                 `cudaMallocPitch` sees to that"
            ));
        }
        // A GPU lets a line of texels be longer than its allocation. Each fetch is checked, as any load is.
        let needed = if kind == OF_LINE { format.checked()?.bytes() } else { row };
        let range = Pitched::new(start, pitch).range(Extent { width: needed, height, depth: 1 });
        self.context.allocations().check_range(self.program.caller.site, Role::Texture, range, true)?;
        Ok(Texels { start, pitch, extent: Extent { width, height, depth: 0 }, format, flags: 0 })
    }

    /// A surface has no `sampling`.
    pub fn create_object(
        &mut self,
        resource: Resource,
        sampling: Option<Sampling>,
        has_view: bool,
    ) -> Result<u64> {
        let Sampling { address_modes, filter, read_mode, srgb, border, normalized } =
            sampling.unwrap_or(Zeroable::zeroed());
        if has_view || srgb != 0 {
            return Err(crate::unsupported(if has_view {
                "cudaResourceViewDesc"
            } else {
                "cudaTextureDesc::sRGB"
            }));
        }
        let Texels { start, pitch, extent, format, .. } = self.texels(resource, sampling.is_none())?;
        let is_float = format.kind == FLOAT;
        // Linear memory is only ever fetched, so its filter is ignored.
        let (is_linear, reads_normalized) =
            (filter != 0 && resource.kind != OF_LINE, read_mode != 0 && !is_float);
        if reads_normalized && format.bits[0] == 32 {
            return fail(
                ErrorCode::INVALID_NORM,
                "only integers of 8 or 16 bits can be read with `cudaReadModeNormalizedFloat`",
            );
        }
        if is_linear && !is_float && !reads_normalized {
            return fail(
                ErrorCode::INVALID_FILTER,
                "linear filtering gives floats, so integers need `cudaReadModeNormalizedFloat`",
            );
        }
        let texture = Texture {
            start: DeviceAddress(start),
            pitch,
            sides: [extent.width, extent.height, extent.depth],
            channels: format.channels() as u32,
            bits: format.bits[0],
            kind: format.kind,
            address_modes,
            is_linear,
            reads_normalized,
            is_normalized: normalized != 0,
            border,
        };
        let sampler = texture.sampler();
        let object = self.allocate(sampler.len() as u64, AllocationKind::Device)?;
        self.upload(StreamId::DEFAULT, DeviceAddress(object), &sampler)?;
        self.textures.objects.insert(object);
        Ok(object)
    }

    pub fn destroy_object(&mut self, object: u64) -> Result<()> {
        match self.textures.objects.remove(&object) {
            true => self.free(object, false),
            false if object == 0 => Ok(()),
            false => invalid("the object does not exist: it was never created, or has been destroyed"),
        }
    }
}
