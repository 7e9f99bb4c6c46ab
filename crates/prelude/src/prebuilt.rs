//! Keeps the prelude's code out of the builds of cells.
//!
//! rustc compiles a generic function, and the code that drops a value, anew in every crate that uses it. For a
//! small cell that was most of its build. The exception is an `#[inline(never)]` function that a dependency has
//! already compiled for the same types. So the prelude's generic functions are marked so, and are used here.

use crate::number::{Number, Numbers};
use crate::variables::VariableStore;
use crate::{DeviceBuffer, DeviceCopy, DevicePtr, bf16, f16};
use std::fmt::Debug;
use std::hint::black_box;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

/// A field that a cell drops with one call into the prelude.
pub(crate) struct Sealed<T>(ManuallyDrop<T>);

impl<T> Sealed<T> {
    pub fn new(value: T) -> Self {
        Self(ManuallyDrop::new(value))
    }

    pub fn into_inner(self) -> T {
        // SAFETY: the value is taken once, and the wrapper that would drop it is never dropped.
        unsafe { ManuallyDrop::take(&mut ManuallyDrop::new(self).0) }
    }
}

impl<T> Drop for Sealed<T> {
    #[inline(never)]
    fn drop(&mut self) {
        // SAFETY: the value is not used again.
        unsafe { ManuallyDrop::drop(&mut self.0) }
    }
}

impl<T: Clone> Clone for Sealed<T> {
    #[inline(never)]
    fn clone(&self) -> Self {
        Self::new(T::clone(self))
    }
}

impl<T> Deref for Sealed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Sealed<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

macro_rules! mention {
    ($($function:expr),* $(,)?) => { $(black_box($function as *const ());)* };
}

fn for_variables<T: Debug + 'static>() {
    mention![
        VariableStore::put_variable::<T>,
        VariableStore::check_variable::<T>,
        VariableStore::take_variable::<T>,
        VariableStore::put_if_failed::<T>,
        crate::show::show_last::<T>,
    ];
}

fn for_elements<T: DeviceCopy + Debug + 'static>() {
    for_variables::<T>();
    for_variables::<Vec<T>>();
    for_variables::<DeviceBuffer<T>>();
    mention![
        DeviceBuffer::<T>::uninit,
        DeviceBuffer::<T>::zeros,
        DeviceBuffer::<T>::from_slice,
        DeviceBuffer::<T>::to_vec,
        DeviceBuffer::<T>::get,
        DeviceBuffer::<T>::copy_from,
        DeviceBuffer::<T>::copy_from_buffer,
        DeviceBuffer::<T>::fill,
        DeviceBuffer::<T>::view,
        <DeviceBuffer<T> as Debug>::fmt,
        crate::symbol::set_elements::<T>,
        crate::get_symbol::<T>,
    ];
}

fn for_numbers<T: Number + 'static>() {
    for_elements::<T>();
    mention![
        crate::random::<T>,
        crate::plot::store::Store::extend::<T>,
        <DeviceBuffer<T> as Numbers>::in_pieces,
        crate::closeness::value_at::<T>
    ];
}

/// Never called: that it is compiled is enough.
#[doc(hidden)]
#[inline(never)]
pub fn compile_for_common_types() {
    macro_rules! each {
        ($function:ident: $($type:ty),*) => { $($function::<$type>();)* };
    }
    each!(for_numbers: i8, u8, i16, u16, i32, u32, i64, u64, usize, f16, bf16, f32, f64);
    each!(for_variables: (), String, crate::Plot);
    each!(for_elements: bool, DevicePtr<f32>, crate::float2, crate::float4, crate::double2, crate::uchar4);
}
