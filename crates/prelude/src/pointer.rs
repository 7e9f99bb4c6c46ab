//! An address on the device.

use crate::DeviceCopy;
use crate::argument::{Argument, KernelArgument};
use crate::number::Integer;
use std::fmt;
use std::marker::PhantomData;
use warpbook_model::{DataType, DeviceAddress};

/// A `T*` on the device. Like a pointer in C, it owns nothing and can dangle; the host cannot follow it.
#[repr(transparent)]
pub struct DevicePtr<T>(u64, PhantomData<fn() -> T>);

impl<T> DevicePtr<T> {
    /// The null pointer.
    pub fn null() -> Self {
        Self::from_address(0)
    }

    /// A pointer with this numeric value, valid or not.
    pub fn from_address(address: u64) -> Self {
        Self(address, PhantomData)
    }

    /// The pointer's numeric value.
    pub fn address(self) -> u64 {
        self.0
    }

    /// Whether this is the null pointer.
    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    /// The same address as a pointer to another type.
    pub fn cast<U>(self) -> DevicePtr<U> {
        DevicePtr::from_address(self.0)
    }
}

impl<T: DeviceCopy> DevicePtr<T> {
    /// The pointer `n` elements further on, as `p + n` in C.
    #[expect(clippy::should_implement_trait, reason = "named as for Rust's own pointers")]
    pub fn add(self, n: impl Integer) -> Self {
        Self::from_address(self.0.wrapping_add((n.to_i128() as u64).wrapping_mul(T::SIZE as u64)))
    }
}

impl<T> Clone for DevicePtr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for DevicePtr<T> {}

impl<T> Default for DevicePtr<T> {
    fn default() -> Self {
        Self::null()
    }
}

impl<T> PartialEq for DevicePtr<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for DevicePtr<T> {}

impl<T> fmt::Debug for DevicePtr<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DevicePtr({:#x})", self.0)
    }
}

// SAFETY: a transparent `u64`.
unsafe impl<T: DeviceCopy> DeviceCopy for DevicePtr<T> {
    const PLAIN: bool = true;

    fn data_type() -> DataType {
        DataType::Pointer { to: Box::new(T::pointee_type()), constant: false }
    }

    fn to_device_bytes(&self, bytes: &mut [u8]) {
        self.0.to_device_bytes(bytes);
    }

    fn from_device_bytes(bytes: &[u8]) -> Self {
        Self::from_address(u64::from_device_bytes(bytes))
    }
}

impl<T: DeviceCopy> KernelArgument for DevicePtr<T> {
    fn to_argument(&self) -> Argument {
        Argument::Pointer { address: DeviceAddress(self.0), element: T::data_type }
    }
}
