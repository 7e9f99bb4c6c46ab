//! Memory on the device.

use crate::argument::{Access, Argument, KernelArgument};
use crate::connection::{self, Connection};
use crate::device_copy::encode;
use crate::error::attempt;
use crate::prebuilt::Sealed;
use crate::{CudaError, DeviceCopy, DevicePtr, Stream, notebook};
use std::fmt;
use std::io::{Read, Write};
use std::marker::PhantomData;
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;
use warpbook_ipc::cell::Epoch;
use warpbook_ipc::device::{Reply, Request};
use warpbook_model::command::{Command, StreamId, Wait};
use warpbook_model::{DataType, DeviceAddress, ErrorCode, Failure, Mistake};

fn elements(count: usize) -> String {
    warpbook_model::wording::counted(count as u64, "element")
}

/// How many elements a buffer shows at each end.
const SHOWN: usize = 8;

struct Allocation {
    address: DeviceAddress,
    epoch: Epoch,
    /// In which the host reads and writes it: the default stream, or none for pinned memory.
    stream: StreamId,
}

impl Allocation {
    fn new(len: usize, element: DataType, stream: StreamId) -> Result<Self, Failure> {
        let bytes = (len as u64).checked_mul(element.size()).ok_or_else(|| {
            let message =
                format!("{len} elements of `{}` are more than any device holds", element.rust_name());
            Failure::new(ErrorCode::MEMORY_ALLOCATION, message)
        })?;
        let site = crate::error::call_site();
        let request = match stream {
            StreamId::HOST => Request::AllocatePinned { bytes, element, site },
            _ => Request::Allocate { bytes, element, site },
        };
        connection::with(|device| match device.ask(&request)? {
            Reply::Address(address) => Ok(Self { address, epoch: device.epoch, stream }),
            other => Err(notebook::unexpected(&other)),
        })
    }

    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T, Failure>) -> Result<T, Failure> {
        connection::with(|device| device.owns(self.epoch, "this buffer").and_then(|()| work(device)))
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.address.0 != 0 {
            connection::release(self.epoch, &Request::Free(self.address));
        }
    }
}

pub(crate) fn upload(
    device: &mut Connection,
    stream: StreamId,
    to: DeviceAddress,
    bytes: &[u8],
) -> Result<(), Failure> {
    if bytes.is_empty() {
        return Ok(());
    }
    device.post(&Request::Submit(connection::submission(
        stream,
        Command::Upload { to, bytes: bytes.len() as u64 },
    )))?;
    device.transfer(|link| link.write_all(bytes))?;
    device.reply().map(drop)
}

fn download_bytes(
    device: &mut Connection,
    stream: StreamId,
    from: DeviceAddress,
    into: &mut [u8],
) -> Result<(), Failure> {
    if into.is_empty() {
        return device.wait(Wait::Device);
    }
    device.submit(stream, Command::Download { from, bytes: into.len() as u64 })?;
    device.transfer(|link| link.read_exact(into))?;
    device.reply().map(drop)
}

/// `len` zeroed values of a plain type, in memory that the system has not touched yet.
fn fresh<T: DeviceCopy>(len: usize) -> Result<Vec<T>, Failure> {
    const HUGE_PAGE: usize = 2 << 20;
    assert!(T::PLAIN);
    let too_much =
        || Failure::new(ErrorCode::MEMORY_ALLOCATION, "the host has too little memory for this copy");
    let layout = std::alloc::Layout::array::<T>(len).map_err(|_| too_much())?;
    if layout.size() == 0 {
        return Ok((0..len).map(|_| T::from_device_bytes(&[])).collect());
    }
    // SAFETY: the layout is not empty and is that of `len` values, for which zeros are valid as `T` is plain.
    // The advice covers whole pages inside the allocation, and changes no contents.
    unsafe {
        let start = std::alloc::alloc_zeroed(layout);
        if start.is_null() {
            return Err(too_much());
        }
        if layout.size() >= 2 * HUGE_PAGE {
            // Page faults would otherwise take longer than the copy.
            let skip = start.align_offset(HUGE_PAGE);
            libc::madvise(
                start.add(skip).cast(),
                (layout.size() - skip) & !(HUGE_PAGE - 1),
                libc::MADV_HUGEPAGE,
            );
        }
        Ok(Vec::from_raw_parts(start.cast(), len, len))
    }
}

pub(crate) fn download<T: DeviceCopy>(
    device: &mut Connection,
    stream: StreamId,
    from: DeviceAddress,
    len: usize,
) -> Result<Vec<T>, Failure> {
    if !T::PLAIN {
        let bytes = download::<u8>(device, stream, from, len * T::SIZE)?;
        return Ok((0..len)
            .map(|index| T::from_device_bytes(&bytes[index * T::SIZE..][..T::SIZE]))
            .collect());
    }
    let mut values = fresh::<T>(len)?;
    // SAFETY: the values are initialised, and any bytes are a valid plain value.
    let bytes = unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), len * T::SIZE) };
    download_bytes(device, stream, from, bytes)?;
    Ok(values)
}

/// An array of `T` on the device. It is freed once it and every view of it have been dropped.
pub struct DeviceBuffer<T> {
    allocation: Sealed<Arc<Allocation>>,
    address: DeviceAddress,
    len: usize,
    is_view: bool,
    element: PhantomData<fn() -> T>,
}

impl<T> DeviceBuffer<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The address of the first element. It does not keep the buffer alive.
    pub fn ptr(&self) -> DevicePtr<T> {
        DevicePtr::from_address(self.address.0)
    }
}

impl<T: DeviceCopy> DeviceBuffer<T> {
    /// Allocates `len` elements and leaves garbage in them, as `cudaMalloc` does.
    #[inline(never)]
    #[track_caller]
    pub fn uninit(len: usize) -> Result<Self, CudaError> {
        Self::allocate(len, StreamId::DEFAULT)
    }

    #[track_caller]
    pub(crate) fn allocate(len: usize, stream: StreamId) -> Result<Self, CudaError> {
        let allocation = Sealed::new(Arc::new(attempt(|| Allocation::new(len, T::data_type(), stream))?));
        Ok(Self { address: allocation.address, allocation, len, is_view: false, element: PhantomData })
    }

    /// Allocates `len` elements with every byte zero.
    #[inline(never)]
    #[track_caller]
    pub fn zeros(len: usize) -> Result<Self, CudaError> {
        let buffer = Self::uninit(len)?;
        attempt(|| buffer.repeat(&[0], len * T::SIZE))?;
        Ok(buffer)
    }

    /// Allocates a copy of `values`.
    #[inline(never)]
    #[track_caller]
    pub fn from_slice(values: &[T]) -> Result<Self, CudaError> {
        let mut buffer = Self::uninit(values.len())?;
        buffer.copy_from(values)?;
        Ok(buffer)
    }

    /// Waits for earlier launches, then copies every element to the host.
    #[inline(never)]
    #[track_caller]
    pub fn to_vec(&self) -> Result<Vec<T>, CudaError> {
        attempt(|| self.read(0, self.len))
    }

    /// Waits for earlier launches, then copies one element to the host.
    #[inline(never)]
    #[track_caller]
    pub fn get(&self, index: usize) -> Result<T, CudaError> {
        attempt(|| {
            if index >= self.len {
                let message = format!("index {index} is past the end of a buffer of {}", elements(self.len));
                return Err(Failure::invalid_value(message));
            }
            Ok(self.read(index, 1)?.remove(0))
        })
    }

    /// Overwrites the buffer with `values`, of which there must be as many.
    #[inline(never)]
    #[track_caller]
    pub fn copy_from(&mut self, values: &[T]) -> Result<(), CudaError> {
        attempt(|| {
            self.same_length(values.len())?;
            self.write(&encode(values))
        })
    }

    /// Overwrites the buffer with another of the same length, without a trip through the host.
    #[inline(never)]
    #[track_caller]
    pub fn copy_from_buffer(&mut self, other: &Self) -> Result<(), CudaError> {
        attempt(|| self.queue_copy(other, None))
    }

    /// Sets every element to `value`.
    #[inline(never)]
    #[track_caller]
    pub fn fill(&mut self, value: T) -> Result<(), CudaError> {
        attempt(|| self.repeat(&encode(&[value]), self.len))
    }

    /// A writable view of some of the elements. It shares the buffer's memory, and keeps it alive.
    #[track_caller]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<DeviceBuffer<T>, CudaError> {
        self.view(range.start_bound(), range.end_bound())
    }

    #[inline(never)]
    #[track_caller]
    pub(crate) fn view(&self, start: Bound<&usize>, end: Bound<&usize>) -> Result<Self, CudaError> {
        let start = match start {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match end {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len,
        };
        if start > end || end > self.len {
            let message = format!("{start}..{end} is not a range within a buffer of {}", elements(self.len));
            return Err(CudaError::new(Failure::invalid_value(message)));
        }
        let (allocation, address) = (self.allocation.clone(), self.address_of(start));
        Ok(Self { allocation, address, len: end - start, is_view: true, element: PhantomData })
    }

    /// Fails if the buffer has been lost with its device.
    pub(crate) fn live_address(&self) -> Result<DeviceAddress, Failure> {
        self.allocation.with(|_| Ok(self.address))
    }

    fn address_of(&self, index: usize) -> DeviceAddress {
        self.address.offset((index * T::SIZE) as u64)
    }

    fn read(&self, start: usize, len: usize) -> Result<Vec<T>, Failure> {
        self.allocation.with(|device| download(device, self.allocation.stream, self.address_of(start), len))
    }

    pub(crate) fn write(&self, bytes: &[u8]) -> Result<(), Failure> {
        self.allocation.with(|device| upload(device, self.allocation.stream, self.address, bytes))
    }

    /// With no `stream`, the copy goes in the default one.
    pub(crate) fn queue_copy(&self, from: &Self, stream: Option<&Stream>) -> Result<(), Failure> {
        self.same_length(from.len)?;
        self.allocation.with(|device| {
            let (stream, epoch) = stream.map_or((StreamId::DEFAULT, device.epoch), Stream::identity);
            device.owns(from.allocation.epoch, "the buffer to copy from")?;
            device.owns(epoch, "the stream")?;
            let copy =
                Command::Copy { to: self.address, from: from.address, bytes: (self.len * T::SIZE) as u64 };
            if self.is_empty() { Ok(()) } else { device.submit(stream, copy) }
        })
    }

    fn repeat(&self, pattern: &[u8], count: usize) -> Result<(), Failure> {
        let fill = Command::Fill { to: self.address, count: count as u64, pattern: pattern.to_vec().into() };
        self.allocation
            .with(|device| if count == 0 { Ok(()) } else { device.submit(StreamId::DEFAULT, fill) })
    }

    fn same_length(&self, len: usize) -> Result<(), Failure> {
        if len == self.len {
            return Ok(());
        }
        Err(Failure::invalid_value(format!(
            "cannot copy {} into a buffer of {}; to fill a part of a buffer, copy into a `.slice(range)?`",
            elements(len),
            self.len
        ))
        .caused_by(Mistake::CopyLength))
    }
}

impl<T: DeviceCopy> KernelArgument for DeviceBuffer<T> {
    fn to_argument(&self) -> Argument {
        Argument::Buffer {
            address: self.address,
            element: T::data_type,
            epoch: self.allocation.epoch,
            access: if self.is_view { Access::Writable } else { Access::Unborrowed },
        }
    }
}

/// The type, the length, and the first and last elements.
impl<T: DeviceCopy + fmt::Debug> fmt::Debug for DeviceBuffer<T> {
    #[inline(never)]
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe("DeviceBuffer", f)
    }
}

impl<T: DeviceCopy + fmt::Debug> DeviceBuffer<T> {
    pub(crate) fn describe(&self, name: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{name}<{}>, {}: ", T::data_type().rust_name(), elements(self.len))?;
        let ends = attempt(|| match self.len > 2 * SHOWN {
            true => Ok((self.read(0, SHOWN)?, self.read(self.len - SHOWN, SHOWN)?)),
            false => Ok((self.read(0, self.len)?, Vec::new())),
        });
        match ends {
            Ok((all, last)) if last.is_empty() => f.debug_list().entries(all).finish(),
            Ok((first, last)) => {
                f.debug_list().entries(first).entry(&format_args!("…")).entries(last).finish()
            }
            Err(error) => write!(f, "{error}"),
        }
    }
}
