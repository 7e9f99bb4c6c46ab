//! Values that can be copied to the device, and their layout there.

use crate::argument::{Argument, KernelArgument};
use crate::number::Number;
use half::{bf16, f16};
use std::borrow::Cow;
use warpbook_model::{DataType, Scalar};

/// A value that can be copied to and from the device. For a struct, write `#[derive(DeviceCopy)]`.
///
/// On the device a struct has C's layout whatever Rust chose for it, so `#[repr(C)]` is not needed.
///
/// # Safety
///
/// `PLAIN` may be true only if the Rust value is its `SIZE` device bytes, with no padding and no invalid value.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be copied to the device",
    note = "numbers, arrays, vector types, `DevicePtr` and structs with `#[derive(DeviceCopy)]` can",
    note = "a `Vec`, `String` or reference points into host memory: use a `DeviceBuffer`, and its `.ptr()` in a struct"
)]
pub unsafe trait DeviceCopy: Sized + 'static {
    #[doc(hidden)]
    const SIZE: usize = size_of::<Self>();
    #[doc(hidden)]
    const ALIGN: usize = align_of::<Self>();
    #[doc(hidden)]
    const PLAIN: bool = false;

    #[doc(hidden)]
    fn data_type() -> DataType;

    /// The type as seen through a pointer. Structs leave out their fields, as they may point to themselves.
    #[doc(hidden)]
    fn pointee_type() -> DataType {
        Self::data_type()
    }

    /// `bytes` is `SIZE` long, and zeroed.
    #[doc(hidden)]
    fn to_device_bytes(&self, bytes: &mut [u8]);

    #[doc(hidden)]
    fn from_device_bytes(bytes: &[u8]) -> Self;
}

// SAFETY: never compiled. It is for the rust-analyzer inside evcxr, which expands no derives.
#[cfg(feature = "analysis")]
unsafe impl<T> DeviceCopy for T {}

/// Where C puts the `N` fields of a struct.
pub struct StructLayout<const N: usize> {
    pub offsets: [usize; N],
    pub size: usize,
    pub align: usize,
}

impl<const N: usize> StructLayout<N> {
    /// `fields` holds sizes and alignments. `packed` caps the alignment of fields, and `align` raises the whole's.
    pub const fn new(fields: [(usize, usize); N], packed: usize, mut align: usize) -> Self {
        let mut offsets = [0; N];
        let (mut end, mut index) = (0usize, 0);
        while index < N {
            let (size, natural) = fields[index];
            let field_align = if natural < packed { natural } else { packed };
            offsets[index] = end.next_multiple_of(field_align);
            end = offsets[index] + size;
            align = if field_align > align { field_align } else { align };
            index += 1;
        }
        // C++ gives even an empty struct a byte.
        Self { offsets, size: if end == 0 { align } else { end.next_multiple_of(align) }, align }
    }
}

pub(crate) fn encode<T: DeviceCopy>(values: &[T]) -> Cow<'_, [u8]> {
    if T::PLAIN {
        // SAFETY: a plain value is initialised bytes throughout.
        return Cow::Borrowed(unsafe {
            std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values))
        });
    }
    let mut bytes = vec![0; values.len() * T::SIZE];
    for (index, value) in values.iter().enumerate() {
        value.to_device_bytes(&mut bytes[index * T::SIZE..][..T::SIZE]);
    }
    Cow::Owned(bytes)
}

pub fn value_argument<T: DeviceCopy>(value: &T) -> Argument {
    Argument::Value { bytes: encode(std::slice::from_ref(value)).into_owned(), data_type: T::data_type }
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        // SAFETY: a number has no padding, and any bits are a number.
        unsafe impl DeviceCopy for $type {
            const PLAIN: bool = true;

            fn data_type() -> DataType {
                DataType::Scalar(<$type>::SCALAR)
            }

            fn to_device_bytes(&self, bytes: &mut [u8]) {
                bytes.copy_from_slice(&self.to_le_bytes());
            }

            fn from_device_bytes(bytes: &[u8]) -> Self {
                Self::from_le_bytes(std::array::from_fn(|index| bytes[index]))
            }
        }

        impl KernelArgument for $type {
            fn to_argument(&self) -> Argument {
                Argument::Number(self.value(), Self::SCALAR)
            }
        }
    )*};
}

numbers!(i8, u8, i16, u16, i32, u32, i64, u64, isize, usize, i128, u128, f16, bf16, f32, f64);

// SAFETY: not plain, as device memory may hold any byte.
unsafe impl DeviceCopy for bool {
    fn data_type() -> DataType {
        DataType::Scalar(Scalar::Bool)
    }

    fn to_device_bytes(&self, bytes: &mut [u8]) {
        bytes[0] = u8::from(*self);
    }

    fn from_device_bytes(bytes: &[u8]) -> Self {
        bytes[0] != 0
    }
}

// SAFETY: an array adds no padding to its elements.
unsafe impl<T: DeviceCopy, const N: usize> DeviceCopy for [T; N] {
    const SIZE: usize = T::SIZE * N;
    const ALIGN: usize = T::ALIGN;
    const PLAIN: bool = T::PLAIN;

    fn data_type() -> DataType {
        DataType::Array { of: Box::new(T::data_type()), len: N as u64 }
    }

    fn pointee_type() -> DataType {
        DataType::Array { of: Box::new(T::pointee_type()), len: N as u64 }
    }

    fn to_device_bytes(&self, bytes: &mut [u8]) {
        bytes.copy_from_slice(&encode(self));
    }

    fn from_device_bytes(bytes: &[u8]) -> Self {
        std::array::from_fn(|index| T::from_device_bytes(&bytes[index * T::SIZE..][..T::SIZE]))
    }
}

#[cfg(test)]
mod tests {
    use super::encode;
    use crate::{DeviceCopy, DevicePtr, double2, float3, float4};

    #[derive(DeviceCopy, Debug, PartialEq)]
    struct Mixed {
        flag: u8,
        weight: f64,
        id: u16,
        next: DevicePtr<Mixed>,
    }

    #[derive(DeviceCopy, Clone, Copy, Debug, PartialEq)]
    #[repr(C, packed)]
    struct Packed(u8, u32);

    #[derive(DeviceCopy, Debug, PartialEq)]
    struct Pair<T> {
        both: [T; 2],
    }

    #[test]
    fn a_struct_has_the_layout_that_c_gives_it() {
        let value = Mixed { flag: 1, weight: 2.0, id: 3, next: DevicePtr::null() };
        let bytes = encode(std::slice::from_ref(&value)).into_owned();
        assert_eq!((bytes.len(), bytes[0], bytes[15], bytes[16]), (32, 1, 0x40, 3));
        assert_eq!(Mixed::from_device_bytes(&bytes), value);
        assert_eq!(Mixed::data_type().size(), 32);
    }

    #[test]
    fn packing_alignment_and_generics_are_honoured() {
        assert_eq!(encode(&[Packed(1, 2)])[..], [1, 2, 0, 0, 0]);
        assert_eq!([float3::SIZE, float4::ALIGN, double2::ALIGN, Pair::<u16>::SIZE], [12, 16, 16, 4]);
        assert_eq!([float4::PLAIN, Mixed::PLAIN, Pair::<bool>::PLAIN], [true, false, false]);
    }
}
