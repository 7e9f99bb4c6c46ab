//! Checking one Rust value against one parameter of a kernel, and wording the refusal.

use crate::device_copy::{DeviceCopy, value_argument};
use crate::layout::{agree, difference, may_point_to};
use crate::number::Value;
use half::{bf16, f16};
use warpbook_ipc::cell::Epoch;
use warpbook_model::image::Slot;
use warpbook_model::{DataType, DeviceAddress, Mistake, Scalar};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Unborrowed,
    ReadOnly,
    Writable,
}

/// A value given to a launch. It holds no borrow, so that `(&y, &mut y, y.len())` compiles.
pub enum Argument {
    Number(Value, Scalar),
    Buffer {
        address: DeviceAddress,
        element: fn() -> DataType,
        epoch: Epoch,
        access: Access,
    },
    Pointer {
        address: DeviceAddress,
        element: fn() -> DataType,
    },
    Value {
        bytes: Vec<u8>,
        data_type: fn() -> DataType,
    },
    /// The launch fails with this, before it looks at any argument.
    Failed(warpbook_model::Failure),
    /// Accepted by the compiler only so that the refusal can name the parameter.
    HostMemory {
        container: &'static str,
        element: fn() -> DataType,
    },
}

#[diagnostic::on_unimplemented(
    message = "a kernel cannot take `{Self}`",
    note = "pass a number, `&buffer`, `&mut buffer`, a `DevicePtr`, or a struct with `#[derive(DeviceCopy)]`",
    note = "if this is a `Result`, add `?` where it was made"
)]
pub trait KernelArgument {
    fn to_argument(&self) -> Argument;
}

impl<A: KernelArgument + ?Sized> KernelArgument for &A {
    fn to_argument(&self) -> Argument {
        let mut argument = (**self).to_argument();
        if let Argument::Buffer { access, .. } = &mut argument {
            *access = Access::ReadOnly;
        }
        argument
    }
}

impl<A: KernelArgument + ?Sized> KernelArgument for &mut A {
    fn to_argument(&self) -> Argument {
        let mut argument = (**self).to_argument();
        if let Argument::Buffer { access: access @ Access::Unborrowed, .. } = &mut argument {
            *access = Access::Writable;
        }
        argument
    }
}

impl KernelArgument for bool {
    fn to_argument(&self) -> Argument {
        Argument::Number(Value::Integer((*self).into()), Scalar::Bool)
    }
}

impl KernelArgument for char {
    fn to_argument(&self) -> Argument {
        Argument::Number(Value::Integer(u32::from(*self).into()), Scalar::I8)
    }
}

impl<T: DeviceCopy, const N: usize> KernelArgument for [T; N] {
    fn to_argument(&self) -> Argument {
        value_argument(self)
    }
}

macro_rules! host_memory {
    ($([$($generics:tt)*] $type:ty, $element:ty, $container:literal;)*) => {$(
        impl<$($generics)*> KernelArgument for $type {
            fn to_argument(&self) -> Argument {
                Argument::HostMemory { container: $container, element: <$element>::data_type }
            }
        }
    )*};
}

host_memory! {
    [T: DeviceCopy] Vec<T>, T, "Vec<T>";
    [T: DeviceCopy] [T], T, "[T]";
    [T: DeviceCopy] *const T, T, "*const T";
    [T: DeviceCopy] *mut T, T, "*mut T";
    [] str, u8, "str";
    [] String, u8, "String";
}

/// A number as the bytes of `target`, or why it cannot be.
pub(crate) fn convert(value: Value, target: Scalar) -> Result<Vec<u8>, String> {
    if target.is_float() {
        let exact = value.to_f64();
        let (rounded, bytes) = match (target, value) {
            (Scalar::F16, _) => (f16::from_f64(exact).into(), f16::from_f64(exact).to_le_bytes().to_vec()),
            (Scalar::Bf16, _) => (bf16::from_f64(exact).into(), bf16::from_f64(exact).to_le_bytes().to_vec()),
            (Scalar::F32, Value::Integer(value)) => (exact, (value as f32).to_le_bytes().to_vec()),
            (Scalar::F32, _) => ((exact as f32).into(), (exact as f32).to_le_bytes().to_vec()),
            _ => (exact, exact.to_le_bytes().to_vec()),
        };
        if exact.is_finite() && !f64::is_finite(rounded) {
            return Err(format!("{value} is too large for `{}`: use a wider type", target.c_name()));
        }
        return Ok(bytes);
    }
    let Value::Integer(value) = value else {
        return Err(format!(
            "A float is not turned into an integer silently: write `as {}`, or make it a `float` in CUDA",
            if target == Scalar::Bool { "i32" } else { target.rust_name() }
        ));
    };
    let spare = 128 - 8 * target.size();
    let (least, most) = match target {
        Scalar::Bool => (0, 1),
        // A larger `u128` has been cut down to the maximum.
        Scalar::U128 => (0, i128::MAX - 1),
        _ if target.is_signed_integer() => (i128::MIN >> spare, i128::MAX >> spare),
        _ => (0, (u128::MAX >> spare) as i128),
    };
    if !(least..=most).contains(&value) {
        return Err(format!(
            "{value} is out of range for `{}`, which holds {least} to {most}: pass a value that fits, or use a type \
             in CUDA that holds it",
            target.c_name()
        ));
    }
    Ok(value.to_le_bytes()[..target.size() as usize].to_vec())
}

/// How to make `given` into `wanted`, for two types that do not agree. `star` follows them where they are pointed to.
pub(crate) fn conversion_advice(given: &DataType, wanted: &DataType, star: &str) -> String {
    match (given, wanted) {
        (DataType::Struct { .. }, DataType::Struct { .. })
            if let Some(difference) = difference(given, wanted) =>
        {
            format!(
                "The structs differ: {difference}. Give both the same fields, in the same order and with the same alignment"
            )
        }
        (DataType::Scalar(Scalar::F64), DataType::Scalar(Scalar::F32)) => {
            format!("Rust reads `1.0` as `f64`: write `1.0f32`, or use `double{star}` in CUDA")
        }
        _ => format!("Use `{}` in Rust, or `{given}{star}` in CUDA", wanted.rust_name()),
    }
}

/// The mistake behind two types that do not agree, if a lesson teaches it.
pub(crate) fn mistake(given: &DataType, wanted: &DataType) -> Option<Mistake> {
    use DataType::{Pointer, Scalar, Struct};
    match (given, wanted) {
        (Pointer { to: given, .. }, Pointer { to: wanted, .. }) => match (&**given, &**wanted) {
            (Scalar(_), Pointer { .. }) => Some(Mistake::FlatMatrix),
            (Struct { .. }, Struct { .. }) => mistake(given, wanted),
            _ => None,
        },
        (Struct { .. }, Struct { .. }) => difference(given, wanted).map(|_| Mistake::StructLayout),
        (Scalar(_), Pointer { .. }) | (Pointer { .. }, _) => Some(Mistake::ValueOrPointer),
        _ => None,
    }
}

impl Argument {
    /// The C type that fits best, for deducing template arguments and choosing an overload.
    pub(crate) fn data_type(&self) -> DataType {
        let pointer = |to: DataType, constant| DataType::Pointer { to: Box::new(to), constant };
        match self {
            Self::Number(_, scalar) => DataType::Scalar(*scalar),
            Self::Buffer { element, access, .. } => pointer(element(), *access == Access::ReadOnly),
            Self::Pointer { element, .. } | Self::HostMemory { element, .. } => pointer(element(), false),
            Self::Value { data_type, .. } => data_type(),
            Self::Failed(_) => DataType::Void,
        }
    }

    /// Equal for arguments of one type, and much cheaper to find than the type.
    pub(crate) fn type_key(&self) -> usize {
        match self {
            Self::Number(_, scalar) => *scalar as usize,
            Self::Buffer { element, .. }
            | Self::Pointer { element, .. }
            | Self::HostMemory { element, .. } => !(*element as usize),
            Self::Value { data_type, .. } => *data_type as usize,
            Self::Failed(_) => 0,
        }
    }

    pub(crate) fn rust_type(&self) -> String {
        match self {
            Self::Number(_, scalar) => scalar.rust_name().into(),
            Self::Buffer { element, access, .. } => {
                let borrow = match access {
                    Access::Unborrowed => "",
                    Access::ReadOnly => "&",
                    Access::Writable => "&mut ",
                };
                format!("{borrow}DeviceBuffer<{}>", element().rust_name())
            }
            Self::Pointer { .. } | Self::Value { .. } | Self::Failed(_) => self.data_type().rust_name(),
            Self::HostMemory { container, element } => container.replace('T', &element().rust_name()),
        }
    }

    /// The bytes to pass for a parameter of type `wanted`, or the fix.
    pub(crate) fn bind(&self, wanted: &DataType) -> Result<Vec<u8>, String> {
        const TO_DEVICE: &str =
            "copy it to the device with `DeviceBuffer::from_slice(..)?`, and pass the buffer";
        let DataType::Pointer { to, constant } = wanted else { return self.bind_by_value(wanted) };
        let borrow = if *constant { "&" } else { "&mut " };
        match self {
            Self::Buffer { element, .. } | Self::Pointer { element, .. } if !may_point_to(&element(), to) => {
                Err(conversion_advice(&element(), to, "*"))
            }
            Self::Buffer { access: Access::Unborrowed, .. } => {
                Err(format!("A kernel borrows a buffer: write `{borrow}` before it"))
            }
            Self::Buffer { access: Access::ReadOnly, .. } if !constant => Err(format!(
                "The kernel may write to it: pass it with `&mut`, or declare the parameter `{}` if it only reads",
                DataType::Pointer { to: to.clone(), constant: true }
            )),
            Self::Buffer { address, .. } | Self::Pointer { address, .. } => {
                Ok(address.0.to_le_bytes().to_vec())
            }
            Self::HostMemory { .. } => {
                Err(format!("That is host memory, which a kernel cannot reach: {TO_DEVICE}"))
            }
            Self::Value { .. } | Self::Failed(_) => {
                Err(format!("That value is in host memory, and has no device address: {TO_DEVICE}"))
            }
            Self::Number(..) => Err(format!(
                "A pointer needs device memory: pass a buffer with `{}`, or drop the `*` to pass a number by value",
                borrow.trim_end()
            )),
        }
    }

    /// As `bind`, for a parameter of PTX or a cubin that was loaded by hand.
    pub(crate) fn fill(&self, slot: Slot) -> Result<Vec<u8>, String> {
        let among = |scalars: [Scalar; 4]| scalars.into_iter().find(|scalar| scalar.size() == slot.size());
        let misfit = |size| format!("That takes {size} bytes, and the parameter {}", slot.size());
        match (self, slot) {
            (Self::Number(value, given), _) => {
                let target = match (slot, value) {
                    (Slot::Bytes(size), _) if size == given.size() && given.is_float() => Some(*given),
                    (Slot::Float(_), _) | (Slot::Bytes(4 | 8), Value::Float(_)) => {
                        [Scalar::F16, Scalar::F32, Scalar::F64]
                            .into_iter()
                            .find(|it| it.size() == slot.size())
                    }
                    (Slot::Bytes(_), Value::Float(_)) => None,
                    (_, Value::Integer(0..)) => among([Scalar::U8, Scalar::U16, Scalar::U32, Scalar::U64]),
                    _ => among([Scalar::I8, Scalar::I16, Scalar::I32, Scalar::I64]),
                };
                convert(*value, target.ok_or_else(|| misfit(given.size()))?)
            }
            (Self::Value { bytes, .. }, _) if bytes.len() as u64 == slot.size() => Ok(bytes.clone()),
            (Self::Value { bytes, .. }, _) => Err(misfit(bytes.len() as u64)),
            // The image does not say whether the kernel writes, so either borrow will do.
            (_, Slot::Integer(8) | Slot::Bytes(8)) => {
                self.bind(&DataType::Pointer { to: Box::new(DataType::Void), constant: true })
            }
            _ => Err("That parameter cannot be a pointer: pass the value itself".into()),
        }
    }

    fn bind_by_value(&self, wanted: &DataType) -> Result<Vec<u8>, String> {
        match (self, wanted) {
            (Self::Number(value, _), DataType::Scalar(target)) => convert(*value, *target),
            (Self::Value { bytes, data_type }, _) if agree(&data_type(), wanted) => Ok(bytes.clone()),
            (Self::Value { data_type, .. }, _) => Err(conversion_advice(&data_type(), wanted, "")),
            (Self::Number(..), _) => Err(format!(
                "Pass a `{}`: a struct with the same fields and `#[derive(DeviceCopy)]`",
                wanted.rust_name()
            )),
            _ => Err(format!(
                "It is passed by value and needs no device memory: pass the `{}` itself, or make the parameter `{wanted}*`",
                wanted.rust_name()
            )),
        }
    }
}
