//! Loads and stores sixteen atomics at once, each with relaxed ordering.
//!
//! The compiler never turns atomic accesses into vector instructions, so on x86-64 those are written by hand.

use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};

pub const COUNT: usize = 16;

#[inline(always)]
pub fn load_words(words: &[AtomicU32]) -> [u32; COUNT] {
    let words = &words[..COUNT];
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx") {
        // SAFETY: the host has the instruction, and the slice has 64 bytes.
        return bytemuck::cast(unsafe { avx::load_64(words.as_ptr().cast()) });
    }
    std::array::from_fn(|index| words[index].load(Relaxed))
}

#[inline(always)]
pub fn store_words(words: &[AtomicU32], values: [u32; COUNT]) {
    let words = &words[..COUNT];
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx") {
        // SAFETY: as in `load_words`, and atomics may be written through a shared reference.
        return unsafe { avx::store_64(words.as_ptr().cast(), bytemuck::cast(values)) };
    }
    words.iter().zip(values).for_each(|(word, value)| word.store(value, Relaxed));
}

#[inline(always)]
pub fn load_bytes(bytes: &[AtomicU8]) -> [u8; COUNT] {
    let bytes = &bytes[..COUNT];
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx") {
        // SAFETY: the host has the instruction, and the slice has 16 bytes.
        return bytemuck::cast(unsafe { avx::load_16(bytes.as_ptr().cast()) });
    }
    std::array::from_fn(|index| bytes[index].load(Relaxed))
}

#[inline(always)]
pub fn store_bytes(bytes: &[AtomicU8], values: [u8; COUNT]) {
    let bytes = &bytes[..COUNT];
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx") {
        // SAFETY: as in `load_bytes`, and atomics may be written through a shared reference.
        return unsafe { avx::store_16(bytes.as_ptr().cast(), bytemuck::cast(values)) };
    }
    bytes.iter().zip(values).for_each(|(byte, value)| byte.store(value, Relaxed));
}

/// Each function accesses as many bytes as its name says, which the caller must see to be valid.
#[cfg(target_arch = "x86_64")]
mod avx {
    use std::arch::asm;
    use std::arch::x86_64::{__m128i, __m256i};

    #[inline]
    #[target_feature(enable = "avx")]
    pub unsafe fn load_64(at: *const u8) -> [__m256i; 2] {
        let (low, high);
        // SAFETY: the caller's promise.
        unsafe {
            asm!("vmovdqu {}, [{at}]", "vmovdqu {}, [{at} + 32]", out(ymm_reg) low, out(ymm_reg) high,
                at = in(reg) at, options(nostack, preserves_flags, readonly));
        }
        [low, high]
    }

    #[inline]
    #[target_feature(enable = "avx")]
    pub unsafe fn store_64(at: *const u8, [low, high]: [__m256i; 2]) {
        // SAFETY: the caller's promise.
        unsafe {
            asm!("vmovdqu [{at}], {}", "vmovdqu [{at} + 32], {}", in(ymm_reg) low, in(ymm_reg) high,
                at = in(reg) at, options(nostack, preserves_flags));
        }
    }

    #[inline]
    #[target_feature(enable = "avx")]
    pub unsafe fn load_16(at: *const u8) -> __m128i {
        let value;
        // SAFETY: the caller's promise.
        unsafe {
            asm!("vmovdqu {}, [{}]", out(xmm_reg) value, in(reg) at, options(nostack, preserves_flags, readonly));
        }
        value
    }

    #[inline]
    #[target_feature(enable = "avx")]
    pub unsafe fn store_16(at: *const u8, value: __m128i) {
        // SAFETY: the caller's promise.
        unsafe { asm!("vmovdqu [{}], {}", in(reg) at, in(xmm_reg) value, options(nostack, preserves_flags)) }
    }
}
