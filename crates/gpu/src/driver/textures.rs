//! Texture objects over plain device memory.

use super::check;
use cudarc::driver::sys::{self, CUaddress_mode::*, CUarray_format::*, CUfilter_mode::*, CUresourcetype::*};
use warpbook_context::Result;
use warpbook_model::texture::{BORDER, FLOAT, MIRROR, SIGNED, Texture, WRAP};

/// One with no height is read with `tex1Dfetch`, and any other with `tex2D`.
pub fn create(texture: &Texture) -> Result<u64> {
    let format = match (texture.kind, texture.bits) {
        (FLOAT, 16) => CU_AD_FORMAT_HALF,
        (FLOAT, _) => CU_AD_FORMAT_FLOAT,
        (SIGNED, 8) => CU_AD_FORMAT_SIGNED_INT8,
        (SIGNED, 16) => CU_AD_FORMAT_SIGNED_INT16,
        (SIGNED, _) => CU_AD_FORMAT_SIGNED_INT32,
        (_, 8) => CU_AD_FORMAT_UNSIGNED_INT8,
        (_, 16) => CU_AD_FORMAT_UNSIGNED_INT16,
        _ => CU_AD_FORMAT_UNSIGNED_INT32,
    };
    let [width, height, _] = texture.sides.map(|side| side as usize);
    // SAFETY: zeros are valid for both, as each of their enumerations has that value.
    let (mut resource, mut sampling): (sys::CUDA_RESOURCE_DESC, sys::CUDA_TEXTURE_DESC) =
        unsafe { std::mem::zeroed() };
    if height == 0 {
        resource.resType = CU_RESOURCE_TYPE_LINEAR;
        resource.res.linear.devPtr = texture.start.0;
        resource.res.linear.format = format;
        resource.res.linear.numChannels = texture.channels;
        resource.res.linear.sizeInBytes = width * (texture.channels * texture.bits / 8) as usize;
    } else {
        resource.resType = CU_RESOURCE_TYPE_PITCH2D;
        resource.res.pitch2D.devPtr = texture.start.0;
        resource.res.pitch2D.format = format;
        resource.res.pitch2D.numChannels = texture.channels;
        resource.res.pitch2D.width = width;
        resource.res.pitch2D.height = height;
        resource.res.pitch2D.pitchInBytes = texture.pitch as usize;
    }
    sampling.addressMode = texture.address_modes.map(|mode| match mode {
        WRAP => CU_TR_ADDRESS_MODE_WRAP,
        MIRROR => CU_TR_ADDRESS_MODE_MIRROR,
        BORDER => CU_TR_ADDRESS_MODE_BORDER,
        _ => CU_TR_ADDRESS_MODE_CLAMP,
    });
    sampling.filterMode = if texture.is_linear { CU_TR_FILTER_MODE_LINEAR } else { CU_TR_FILTER_MODE_POINT };
    let as_integers = texture.kind != FLOAT && !texture.reads_normalized;
    sampling.flags = u32::from(as_integers) * sys::CU_TRSF_READ_AS_INTEGER
        + u32::from(texture.is_normalized) * sys::CU_TRSF_NORMALIZED_COORDINATES;
    let mut object = 0;
    // SAFETY: the descriptions outlive the call, and only device memory is involved.
    check(unsafe { sys::cuTexObjectCreate(&mut object, &resource, &sampling, std::ptr::null()) })
        .map(|()| object)
}

pub fn destroy(object: u64) -> Result<()> {
    // SAFETY: the driver checks the handle.
    check(unsafe { sys::cuTexObjectDestroy(object) })
}
