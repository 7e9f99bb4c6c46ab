//! The driver's calls for memory that is mapped at a chosen address, and that a file descriptor keeps alive.

use super::{Card, check};
use cudarc::driver::sys::{self, CUmemAllocationHandleType, CUmemGenericAllocationHandle};
use std::ffi::c_void;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use warpbook_context::Result;
use warpbook_model::{DeviceError, ErrorCode};

const DESCRIPTOR: CUmemAllocationHandleType =
    CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

/// Memory on the card. It is freed once this, its mappings and its descriptors are all gone.
struct Physical(CUmemGenericAllocationHandle);

impl Drop for Physical {
    fn drop(&mut self) {
        // SAFETY: the handle came from the driver, and is not used again.
        unsafe { sys::cuMemRelease(self.0) };
    }
}

/// Claims exactly this range of addresses, for as long as the process lives.
pub fn reserve(start: u64, bytes: u64) -> Result<()> {
    let mut given = 0;
    // SAFETY: the driver takes only addresses that nothing uses.
    check(unsafe { sys::cuMemAddressReserve(&mut given, bytes as usize, 0, start, 0) })?;
    if given == start {
        return Ok(());
    }
    // SAFETY: the range was just reserved, and nothing is mapped in it.
    unsafe { sys::cuMemAddressFree(given, bytes as usize) };
    Err(DeviceError::Driver(ErrorCode::NOT_SUPPORTED, "the driver chose other addresses".into()))
}

pub fn unmap(start: u64, bytes: u64) -> Result<()> {
    // SAFETY: only device memory is involved.
    check(unsafe { sys::cuMemUnmap(start, bytes as usize) })
}

impl Card {
    fn location(self) -> sys::CUmemLocation {
        sys::CUmemLocation { type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE, id: self.0 }
    }

    fn exportable(self) -> sys::CUmemAllocationProp {
        sys::CUmemAllocationProp {
            type_: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            requestedHandleTypes: DESCRIPTOR,
            location: self.location(),
            // SAFETY: zero is valid for every field, and asks for nothing.
            ..unsafe { std::mem::zeroed() }
        }
    }

    /// What the start and the size of a mapping must be a multiple of.
    pub fn granularity(self) -> Result<u64> {
        let (mut bytes, least) = (0, sys::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM);
        // SAFETY: both pointers outlive the call.
        check(unsafe { sys::cuMemGetAllocationGranularity(&mut bytes, &self.exportable(), least) })?;
        Ok(bytes as u64)
    }

    fn map(self, memory: &Physical, start: u64, bytes: u64) -> Result<()> {
        let flags = sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
        let access = sys::CUmemAccessDesc { location: self.location(), flags };
        // SAFETY: the handle is alive, and the driver checks that the range is reserved and unused.
        unsafe {
            check(sys::cuMemMap(start, bytes as usize, 0, memory.0, 0))?;
            check(sys::cuMemSetAccess(start, bytes as usize, &access, 1))
                .inspect_err(|_| _ = unmap(start, bytes))
        }
    }

    /// Allocates memory, and maps it at a reserved address.
    pub fn map_new(self, start: u64, bytes: u64) -> Result<OwnedFd> {
        let (mut handle, mut number): (_, RawFd) = (0, -1);
        // SAFETY: the pointers outlive the calls, and the driver gives the new descriptor up to its caller.
        let (memory, descriptor) = unsafe {
            check(sys::cuMemCreate(&mut handle, bytes as usize, &self.exportable(), 0))?;
            let memory = Physical(handle);
            check(sys::cuMemExportToShareableHandle((&raw mut number).cast(), handle, DESCRIPTOR, 0))?;
            (memory, OwnedFd::from_raw_fd(number))
        };
        self.map(&memory, start, bytes).map(|()| descriptor)
    }

    /// Maps the memory that `map_new` gave this descriptor for, in this process or an earlier one.
    pub fn map_again(self, descriptor: BorrowedFd, start: u64, bytes: u64) -> Result<()> {
        let (mut handle, number) = (0, descriptor.as_raw_fd() as usize as *mut c_void);
        // SAFETY: the driver takes the descriptor's number in place of a pointer.
        check(unsafe { sys::cuMemImportFromShareableHandle(&mut handle, number, DESCRIPTOR) })?;
        self.map(&Physical(handle), start, bytes)
    }
}
