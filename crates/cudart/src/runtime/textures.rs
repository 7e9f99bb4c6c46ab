//! Arrays, and the texture and surface objects that kernels read them through.
//!
//! An array is device memory with its rows back to back. An object is device memory too: the `Sampler` that
//! `stub/sampling.h` reads.

use super::Runtime;
use crate::codes::{INVALID_CHANNELS, INVALID_FILTER, INVALID_NORM};
use crate::host::{Call, Result, Stop, invalid};
use crate::pointers::{Memory, Use};
use std::collections::{HashMap, HashSet};
use warpbook_model::{DeviceAddress, ErrorCode, Failure};

pub const ALIGNMENT: u32 = 512;
pub const PITCH_ALIGNMENT: u32 = 32;

/// `cudaArrayLayered` and `cudaArrayCubemap`.
const LAYERED: u64 = 1;
const CUBEMAP: u64 = 4;
/// `cudaChannelFormatKindFloat`. Signed and unsigned come before it, and then "none".
const FLOAT: u64 = 2;
/// The values of `cudaResourceType`.
const OF_ARRAY: u64 = 0;
const OF_LINE: u64 = 2;
const OF_ROWS: u64 = 3;
/// The values of `cudaTextureAddressMode`.
const CLAMP: u64 = 1;
const BORDER: u64 = 3;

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

#[derive(Clone, Copy)]
struct Format {
    channels: u64,
    bits: u64,
    kind: u64,
}

impl Format {
    /// From the three words of a `cudaChannelFormatDesc`.
    fn read(words: &[u64]) -> Result<Self> {
        let widths = [words[0] as u32, (words[0] >> 32) as u32, words[1] as u32, (words[1] >> 32) as u32];
        let (bits, kind) = (widths[0], words[2]);
        if kind > FLOAT + 1 {
            return Err(Stop::Unsupported(
                "a packed or compressed texture is not supported on the simulator".into(),
            ));
        }
        let channels = widths.iter().take_while(|&&width| width == bits).count();
        let is_width = [16, 32].contains(&bits) || (bits == 8 && kind != FLOAT);
        if kind > FLOAT || !is_width || channels == 3 || widths[channels..].iter().any(|&width| width != 0) {
            let message = "an element has 1, 2 or 4 channels, all of 8, 16 or 32 bits. `cudaCreateChannelDesc<T>()` \
                describes such a type";
            return Err(Failure::new(INVALID_CHANNELS, message).into());
        }
        Ok(Self { channels: channels as u64, bits: bits.into(), kind })
    }

    fn bytes(self) -> u64 {
        self.channels * self.bits / 8
    }

    fn words(self) -> [u64; 3] {
        let width = |channel| if channel < self.channels { self.bits } else { 0 };
        [width(0) | width(1) << 32, width(2) | width(3) << 32, self.kind]
    }
}

#[derive(Clone, Copy)]
struct Image {
    start: u64,
    pitch: u64,
    /// In elements. A side that it lacks is 0.
    extent: [u64; 3],
    format: Format,
    flags: u64,
}

#[derive(Default)]
pub struct Textures {
    arrays: HashMap<u64, Image>,
    objects: HashSet<u64>,
}

impl Textures {
    fn array(&self, handle: u64) -> Result<Image> {
        let message = "the array does not exist: it was never allocated, or has been freed";
        Ok(*self
            .arrays
            .get(&handle)
            .ok_or_else(|| Failure::new(ErrorCode::INVALID_RESOURCE_HANDLE, message))?)
    }

    /// The start and pitch of a copy's side. `words` are the array, a byte and a row, and `width` bytes must follow.
    pub fn corner(&self, words: &[u64], width: u64) -> Result<(u64, u64)> {
        let (Image { start, pitch, extent, .. }, byte, row) = (self.array(words[0])?, words[1], words[2]);
        if byte.saturating_add(width) > pitch || row >= extent[1].max(1) {
            return invalid(format!(
                "the copy takes {width} bytes from byte {byte} of row {row}, but the array has {} rows of {pitch} bytes",
                extent[1].max(1)
            ));
        }
        Ok((start + row * pitch + byte, pitch))
    }
}

impl Runtime {
    /// Returns whether the call is one of this file's.
    pub(super) fn texture_call(&mut self, call: &Call) -> Result<bool> {
        let [first, second, ..] = call.words;
        match call.name.as_str() {
            "cudaMallocArray" | "cudaMalloc3DArray" => self.allocate_array(call)?,
            "cudaArrayGetInfo" => {
                let Image { start, pitch, extent, format, flags } = self.textures.array(second)?;
                self.give_words(
                    first,
                    &[&[start, pitch, format.bytes(), flags], &extent[..], &format.words()].concat(),
                )?;
            }
            "cudaCreateTextureObject" | "cudaCreateSurfaceObject" => self.create_object(call)?,
            "cudaFreeArray" | "cudaDestroyTextureObject" | "cudaDestroySurfaceObject" if first == 0 => {}
            "cudaFreeArray" => {
                let start = self.textures.array(first)?.start;
                self.wait()?;
                self.textures.arrays.remove(&first);
                self.free(call, start)?;
            }
            "cudaDestroyTextureObject" | "cudaDestroySurfaceObject" => {
                match self.textures.objects.remove(&first) {
                    true => self.free(call, first)?,
                    false => {
                        return invalid(
                            "the object does not exist: it was never created, or has been destroyed",
                        );
                    }
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn allocate_array(&mut self, call: &Call) -> Result<()> {
        let [result, _, _, _, width, height, depth, flags, ..] = call.words;
        let format = Format::read(&call.words[1..])?;
        let (is_layered, is_cube) = (flags & LAYERED != 0, flags & CUBEMAP != 0);
        if width == 0 || (is_layered && depth == 0) || (!is_layered && depth > 0 && height == 0) {
            return invalid(
                "the extent, in elements, is (width, 0, 0), (width, height, 0) or has all three, and a layered array's depth is its count of layers",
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
        let (extent, most) = ([width, height, depth], limits.map(|it| u64::from(attribute(it).unwrap_or(0))));
        if extent.iter().zip(most).any(|(&side, most)| side > most) {
            return invalid(format!(
                "the extent is {extent:?} elements, and such an array's is at most {most:?}"
            ));
        }
        let pitch = width * format.bytes();
        let start = self.allocate(pitch * height.max(1) * depth.max(1), Memory::Device, &call.frames)?;
        let handle = self.graphs.new_handle();
        self.textures.arrays.insert(handle, Image { start, pitch, extent, format, flags });
        self.give_words(result, &[handle])
    }

    /// What a `cudaResourceDesc` names.
    fn resource(&self, call: &Call) -> Result<Image> {
        let [_, kind, start, _, _, _, width, height, pitch, ..] = call.words;
        if kind == OF_ARRAY {
            return self.textures.array(start);
        }
        if call.name == "cudaCreateSurfaceObject" || ![OF_LINE, OF_ROWS].contains(&kind) {
            return invalid("`resType` is not one that this object can have. A surface needs an array");
        }
        let format = Format::read(&call.words[3..])?;
        let (width, alignment) =
            if kind == OF_LINE { (pitch / format.bytes(), ALIGNMENT) } else { (width, PITCH_ALIGNMENT) };
        let row = width.saturating_mul(format.bytes());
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
        let bytes = pitch.saturating_mul(height - 1).saturating_add(row);
        let memory = Use { at: &call.frames, role: "the texture's memory", start, bytes };
        self.pointers.check(memory, true).map_err(|mistake| self.refuse(call, mistake))?;
        Ok(Image { start, pitch, extent: [width, height, 0], format, flags: 0 })
    }

    fn create_object(&mut self, call: &Call) -> Result<()> {
        let [result, kind, .., address_xy, address_z, filter, read, normalized, border_rg, border_ba] =
            call.words;
        if result == 0 {
            return invalid("the pointer for the result, or to a description, is null");
        }
        let Image { start, pitch, extent, format, .. } = self.resource(call)?;
        let is_float = format.kind == FLOAT;
        // Linear memory is only ever fetched, so its filter is ignored.
        let (is_linear, reads_normalized) = (filter != 0 && kind != OF_LINE, read != 0 && !is_float);
        if reads_normalized && format.bits == 32 {
            let message = "only integers of 8 or 16 bits can be read with `cudaReadModeNormalizedFloat`";
            return Err(Failure::new(INVALID_NORM, message).into());
        }
        if is_linear && !is_float && !reads_normalized {
            let message = "linear filtering gives floats, so integers need `cudaReadModeNormalizedFloat`";
            return Err(Failure::new(INVALID_FILTER, message).into());
        }
        // Only normalized coordinates wrap or mirror.
        let address = [address_xy & u64::from(u32::MAX), address_xy >> 32, address_z]
            .map(|mode| if normalized == 0 && mode != BORDER { CLAMP } else { mode });
        let words = [
            &[start, pitch][..],
            &extent.map(|side| side.max(1)),
            &[format.channels, format.bits, format.kind],
            &address,
            &[is_linear.into(), reads_normalized.into(), normalized, border_rg, border_ba],
        ];
        let sampler: Vec<_> = words.concat().into_iter().flat_map(u64::to_le_bytes).collect();
        let object = self.allocate(sampler.len() as u64, Memory::Device, &call.frames)?;
        self.device.write(DeviceAddress(object), &sampler)?;
        self.textures.objects.insert(object);
        self.give_words(result, &[object])
    }
}
