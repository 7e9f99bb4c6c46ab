//! Pinned host memory, and the copies that use it while the host goes on.

use crate::error::attempt;
use crate::{CudaError, DeviceBuffer, DeviceCopy, Stream};
use std::fmt;
use std::ops::RangeBounds;
use warpbook_model::command::StreamId;

/// An array of `T` in pinned host memory, as from `cudaMallocHost`. Using it never waits for the device.
pub struct PinnedBuffer<T>(DeviceBuffer<T>);

impl<T> PinnedBuffer<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<T: DeviceCopy> PinnedBuffer<T> {
    /// Allocates `len` elements and leaves garbage in them.
    #[track_caller]
    pub fn uninit(len: usize) -> Result<Self, CudaError> {
        DeviceBuffer::allocate(len, StreamId::HOST).map(Self)
    }

    /// Allocates `len` elements with every byte zero.
    #[track_caller]
    pub fn zeros(len: usize) -> Result<Self, CudaError> {
        let mut buffer = Self::uninit(len)?;
        buffer.fill(T::from_device_bytes(&vec![0; T::SIZE]))?;
        Ok(buffer)
    }

    /// Allocates a copy of `values`.
    #[track_caller]
    pub fn from_slice(values: &[T]) -> Result<Self, CudaError> {
        let mut buffer = Self::uninit(values.len())?;
        buffer.copy_from(values)?;
        Ok(buffer)
    }

    /// Reads every element.
    #[track_caller]
    pub fn to_vec(&self) -> Result<Vec<T>, CudaError> {
        self.0.to_vec()
    }

    /// Reads one element.
    #[track_caller]
    pub fn get(&self, index: usize) -> Result<T, CudaError> {
        self.0.get(index)
    }

    /// Overwrites the buffer with `values`, of which there must be as many.
    #[track_caller]
    pub fn copy_from(&mut self, values: &[T]) -> Result<(), CudaError> {
        self.0.copy_from(values)
    }

    /// Sets every element to `value`.
    #[track_caller]
    pub fn fill(&mut self, value: T) -> Result<(), CudaError> {
        attempt(|| self.0.write(&crate::device_copy::encode(&[value]).repeat(self.len())))
    }

    /// A writable view of some of the elements. It shares the buffer's memory, and keeps it alive.
    #[track_caller]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self, CudaError> {
        self.0.slice(range).map(Self)
    }
}

impl<T: DeviceCopy> DeviceBuffer<T> {
    /// Puts a copy from `pinned`, which has the same length, in the stream. It returns at once.
    #[track_caller]
    pub fn copy_from_async(&mut self, pinned: &PinnedBuffer<T>, stream: &Stream) -> Result<(), CudaError> {
        attempt(|| self.queue_copy(&pinned.0, Some(stream)))
    }

    /// Puts a copy to `pinned`, which has the same length, in the stream. Wait for the stream before reading it.
    #[track_caller]
    pub fn copy_to_async(&self, pinned: &mut PinnedBuffer<T>, stream: &Stream) -> Result<(), CudaError> {
        attempt(|| pinned.0.queue_copy(self, Some(stream)))
    }
}

/// The type, the length, and the first and last elements.
impl<T: DeviceCopy + fmt::Debug> fmt::Debug for PinnedBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.describe("PinnedBuffer", f)
    }
}
