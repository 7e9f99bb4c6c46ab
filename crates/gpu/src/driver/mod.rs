//! Safe calls into the CUDA driver.
//!
//! A handle is made only by the driver, and is given back to it only when it is dropped. Device addresses are
//! plain numbers: a wrong one is an error from the driver, and cannot touch this process's memory.

pub mod mapping;
pub mod textures;

use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys::{self, CUjit_option, CUjitInputType, CUresult};
use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;
use warpbook_context::Result;
use warpbook_model::device::{Attribute, Limit, Version};
use warpbook_model::{DeviceAddress, DeviceError, ErrorCode, Shape};

pub use sys::CUfunction_attribute as FunctionAttribute;

fn failure(error: DriverError) -> DeviceError {
    let text = error.error_string().map_or("the driver gave no reason".into(), CStr::to_string_lossy);
    DeviceError::Driver(ErrorCode(error.0 as u32), text.into())
}

fn check(status: CUresult) -> Result<()> {
    status.result().map_err(failure)
}

fn is_ready(status: CUresult) -> Result<bool> {
    if status == CUresult::CUDA_ERROR_NOT_READY { Ok(false) } else { check(status).map(|()| true) }
}

fn c_string(text: &str) -> Result<CString> {
    CString::new(text)
        .map_err(|_| DeviceError::Driver(ErrorCode::INVALID_PTX, "the PTX holds a NUL byte".into()))
}

/// The newest CUDA that the driver supports, or nothing if there is no driver. Every other call needs a driver.
pub fn version() -> Option<Version> {
    let mut version = 0;
    // SAFETY: loading the driver's library has no preconditions, and it is only called once it is known to exist.
    let found = unsafe { sys::is_culib_present() && check(sys::cuDriverGetVersion(&mut version)).is_ok() };
    (found && version > 0).then_some((version as u32 / 1000, version as u32 % 1000 / 10))
}

#[derive(Clone, Copy)]
pub struct Card(sys::CUdevice);

impl Card {
    /// The first card that `CUDA_VISIBLE_DEVICES` leaves visible.
    pub fn first() -> Result<Self> {
        result::init().and_then(|()| result::device::get(0)).map(Self).map_err(failure)
    }

    pub fn name(self) -> Result<String> {
        result::device::get_name(self.0).map_err(failure)
    }

    pub fn total_memory(self) -> Result<u64> {
        // SAFETY: the handle came from the driver.
        Ok(unsafe { result::device::total_mem(self.0) }.map_err(failure)? as u64)
    }

    pub fn attribute(self, attribute: Attribute) -> Result<u32> {
        // SAFETY: each `Attribute` has the number of a value of the driver's enum, and the handle came from the driver.
        let value = unsafe {
            result::device::get_attribute(
                self.0,
                std::mem::transmute::<u32, sys::CUdevice_attribute>(attribute as u32),
            )
        };
        Ok(value.map_err(failure)? as u32)
    }

    /// Creates the context, which takes memory on the card, and makes it this thread's.
    pub fn enter(self) -> Result<()> {
        // SAFETY: both handles came from the driver.
        unsafe { result::primary_ctx::retain(self.0).and_then(|context| result::ctx::set_current(context)) }
            .map_err(failure)
    }

    /// Undoes `enter`.
    pub fn leave(self) -> Result<()> {
        // SAFETY: the handle came from the driver, which checks that the context was retained.
        unsafe { result::ctx::set_current(null_mut()).and_then(|()| result::primary_ctx::release(self.0)) }
            .map_err(failure)
    }
}

pub fn synchronize() -> Result<()> {
    result::ctx::synchronize().map_err(failure)
}

/// The driver prints a kernel's output through the C library, which buffers it.
pub fn flush_output() {
    // SAFETY: a null stream means every open one.
    unsafe { libc::fflush(null_mut()) };
}

fn driver_limit(limit: Limit) -> sys::CUlimit {
    match limit {
        Limit::StackSize => sys::CUlimit::CU_LIMIT_STACK_SIZE,
        Limit::PrintfFifoSize => sys::CUlimit::CU_LIMIT_PRINTF_FIFO_SIZE,
        Limit::MallocHeapSize => sys::CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE,
        Limit::DevRuntimePendingLaunchCount => sys::CUlimit::CU_LIMIT_DEV_RUNTIME_PENDING_LAUNCH_COUNT,
    }
}

pub fn limit(limit: Limit) -> Result<u64> {
    Ok(result::ctx::get_limit(driver_limit(limit)).map_err(failure)? as u64)
}

pub fn set_limit(limit: Limit, value: u64) -> Result<()> {
    result::ctx::set_limit(driver_limit(limit), value as usize).map_err(failure)
}

pub fn free_memory() -> Result<u64> {
    Ok(result::mem_get_info().map_err(failure)?.0 as u64)
}

pub fn allocate(bytes: u64) -> Result<DeviceAddress> {
    // SAFETY: only device memory is involved.
    unsafe { result::malloc_sync(bytes as usize) }.map(DeviceAddress).map_err(failure)
}

pub fn free(address: DeviceAddress) -> Result<()> {
    // SAFETY: only device memory is involved.
    unsafe { result::free_sync(address.0) }.map_err(failure)
}

/// Lets the card reach host memory without a copy in between.
pub fn pin((start, length): (*mut u8, usize)) -> Result<()> {
    // SAFETY: the driver checks the range, and only locks its pages. Copies still go through slices.
    check(unsafe { sys::cuMemHostRegister_v2(start.cast(), length, 0) })
}

/// Undoes `pin`. The driver waits for the card first.
pub fn unpin(start: *mut u8) -> Result<()> {
    // SAFETY: the driver checks the address.
    check(unsafe { sys::cuMemHostUnregister(start.cast()) })
}

pub struct StreamHandle(sys::CUstream);

impl StreamHandle {
    pub const DEFAULT: Self = Self(null_mut());

    /// Like those of `cudaStreamCreate`, it is ordered with the default stream.
    pub fn create() -> Result<Self> {
        result::stream::create(result::stream::StreamKind::Default).map(Self).map_err(failure)
    }

    /// For NVIDIA's other libraries.
    pub fn raw(&self) -> sys::CUstream {
        self.0
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the handle is alive.
        check(unsafe { sys::cuStreamSynchronize(self.0) })
    }

    /// The default stream is idle only when every other is too.
    pub fn is_idle(&self) -> Result<bool> {
        // SAFETY: the handle is alive.
        is_ready(unsafe { sys::cuStreamQuery(self.0) })
    }

    /// The data has been taken when this returns.
    pub fn write(&self, to: DeviceAddress, bytes: &[u8]) -> Result<()> {
        // SAFETY: the handle is alive, and the driver has finished with the slice when the wait returns.
        unsafe { result::memcpy_htod_async(to.0, bytes, self.0) }.map_err(failure).and(self.synchronize())
    }

    pub fn read(&self, from: DeviceAddress, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the handle is alive, and the driver has finished with the slice when the wait returns.
        unsafe { result::memcpy_dtoh_async(bytes, from.0, self.0) }.map_err(failure).and(self.synchronize())
    }

    /// Only queued, as are the two below.
    pub fn copy(&self, to: DeviceAddress, from: DeviceAddress, bytes: u64) -> Result<()> {
        // SAFETY: the handle is alive, and only device or pinned memory is involved.
        check(unsafe { sys::cuMemcpyAsync(to.0, from.0, bytes as usize, self.0) })
    }

    pub fn set_bytes(&self, to: DeviceAddress, byte: u8, count: u64) -> Result<()> {
        // SAFETY: the handle is alive, and only device memory is involved.
        check(unsafe { sys::cuMemsetD8Async(to.0, byte, count as usize, self.0) })
    }

    pub fn set_words(&self, to: DeviceAddress, word: u32, count: u64) -> Result<()> {
        // SAFETY: the handle is alive, and only device memory is involved.
        check(unsafe { sys::cuMemsetD32Async(to.0, word, count as usize, self.0) })
    }

    pub fn await_event(&self, event: &EventHandle) -> Result<()> {
        // SAFETY: both handles are alive.
        check(unsafe { sys::cuStreamWaitEvent(self.0, event.0, 0) })
    }
}

impl Drop for StreamHandle {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: the handle is alive, and is not used again.
            let _ = unsafe { result::stream::destroy(self.0) };
        }
    }
}

pub struct EventHandle(sys::CUevent);

impl EventHandle {
    pub fn create() -> Result<Self> {
        result::event::create(sys::CUevent_flags::CU_EVENT_DEFAULT).map(Self).map_err(failure)
    }

    pub fn record(&self, stream: &StreamHandle) -> Result<()> {
        // SAFETY: both handles are alive.
        check(unsafe { sys::cuEventRecord(self.0, stream.0) })
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the handle is alive.
        check(unsafe { sys::cuEventSynchronize(self.0) })
    }

    pub fn has_happened(&self) -> Result<bool> {
        // SAFETY: the handle is alive.
        is_ready(unsafe { sys::cuEventQuery(self.0) })
    }

    pub fn milliseconds_until(&self, end: &Self) -> Result<f32> {
        type ElapsedTime = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> CUresult;
        let mut milliseconds = 0.0;
        // SAFETY: that is the function's type in cuda.h, and both handles are alive. The form that cudarc calls
        // came with CUDA 12.8.
        check(unsafe {
            let elapsed = sys::culib().get::<ElapsedTime>(b"cuEventElapsedTime");
            elapsed
                .map_or(CUresult::CUDA_ERROR_NOT_FOUND, |elapsed| elapsed(&mut milliseconds, self.0, end.0))
        })?;
        Ok(milliseconds)
    }
}

impl Drop for EventHandle {
    fn drop(&mut self) {
        // SAFETY: the handle is alive, and is not used again.
        let _ = unsafe { result::event::destroy(self.0) };
    }
}

/// Options for the driver's assembler and linker, with the buffer that takes their complaints.
struct Assembler {
    names: Vec<CUjit_option>,
    values: Vec<*mut c_void>,
    log: Vec<u8>,
}

impl Assembler {
    fn new(max_registers: Option<u32>) -> Self {
        let mut log = vec![0u8; 16 << 10];
        let mut options = vec![
            (CUjit_option::CU_JIT_ERROR_LOG_BUFFER, log.as_mut_ptr().cast()),
            (CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, (log.len() - 1) as *mut c_void),
        ];
        options.extend(max_registers.map(|most| (CUjit_option::CU_JIT_MAX_REGISTERS, most as usize as _)));
        let (names, values) = options.into_iter().unzip();
        Self { names, values, log }
    }

    fn arguments(&mut self) -> (u32, *mut CUjit_option, *mut *mut c_void) {
        (self.names.len() as u32, self.names.as_mut_ptr(), self.values.as_mut_ptr())
    }

    fn explain(&self, error: DeviceError) -> DeviceError {
        match CStr::from_bytes_until_nul(&self.log).unwrap_or_default().to_string_lossy().trim() {
            "" => error,
            log => DeviceError::Driver(error.code(), log.into()),
        }
    }
}

/// Never unloaded, since device memory may hold pointers into it.
#[derive(Clone, Copy)]
pub struct ModuleHandle(sys::CUmodule);

impl ModuleHandle {
    pub fn load(ptx: &str, max_registers: Option<u32>) -> Result<Self> {
        let (ptx, mut assembler, mut module) = (c_string(ptx)?, Assembler::new(max_registers), null_mut());
        let (count, names, values) = assembler.arguments();
        // SAFETY: the text ends in a NUL, and the options outlive the call.
        check(unsafe { sys::cuModuleLoadDataEx(&mut module, ptx.as_ptr().cast(), count, names, values) })
            .map_err(|failure| assembler.explain(failure))?;
        Ok(Self(module))
    }

    pub fn load_cubin(cubin: &[u8]) -> Result<Self> {
        let mut module = null_mut();
        // SAFETY: the kernel process has checked that each part which the file describes lies within it.
        check(unsafe { sys::cuModuleLoadData(&mut module, cubin.as_ptr().cast()) })?;
        Ok(Self(module))
    }

    /// Assembles the PTX as relocatable code, and links it with the archive.
    pub fn link(ptx: &str, max_registers: Option<u32>, archive: Option<&[u8]>) -> Result<Self> {
        let (ptx, mut assembler) = (c_string(ptx)?, Assembler::new(max_registers));
        let (count, names, values) = assembler.arguments();
        let (mut linker, mut image, mut module) = (null_mut(), null_mut(), null_mut());
        // SAFETY: the options and inputs outlive the linker, which only reads the inputs. The image belongs to
        // the linker, and is loaded before that is destroyed.
        let linked = unsafe {
            check(sys::cuLinkCreate_v2(count, names, values, &mut linker))?;
            let add = |kind, bytes: &[u8], name: &CStr| {
                let (data, name) = (bytes.as_ptr().cast_mut().cast(), name.as_ptr());
                check(sys::cuLinkAddData_v2(linker, kind, data, bytes.len(), name, 0, null_mut(), null_mut()))
            };
            let linked = add(CUjitInputType::CU_JIT_INPUT_PTX, ptx.as_bytes_with_nul(), c"kernel")
                .and_then(|()| {
                    archive
                        .map_or(Ok(()), |bytes| add(CUjitInputType::CU_JIT_INPUT_LIBRARY, bytes, c"runtime"))
                })
                .and_then(|()| check(sys::cuLinkComplete(linker, &mut image, &mut 0)))
                .and_then(|()| check(sys::cuModuleLoadData(&mut module, image)));
            let _ = sys::cuLinkDestroy(linker);
            linked
        };
        linked.map(|()| Self(module)).map_err(|failure| assembler.explain(failure))
    }

    /// `parameter_sizes` must come from the module's own code. The driver tells them only from CUDA 12.4 on.
    pub fn function(self, name: &str, parameter_sizes: Vec<usize>) -> Result<FunctionHandle> {
        // SAFETY: the module is loaded.
        let handle = unsafe { result::module::get_function(self.0, c_string(name)?) }.map_err(failure)?;
        Ok(FunctionHandle { handle, parameter_sizes })
    }

    /// The address of the module's own copy of a variable.
    pub fn variable(self, name: &str) -> Result<DeviceAddress> {
        let (name, mut address) = (c_string(name)?, 0);
        // SAFETY: the module is loaded, and the size is optional.
        check(unsafe { sys::cuModuleGetGlobal_v2(&mut address, null_mut(), self.0, name.as_ptr()) })?;
        Ok(DeviceAddress(address))
    }
}

pub struct FunctionHandle {
    handle: sys::CUfunction,
    parameter_sizes: Vec<usize>,
}

impl FunctionHandle {
    pub fn attribute(&self, attribute: FunctionAttribute) -> Result<u32> {
        // SAFETY: the function's module is loaded.
        Ok(unsafe { result::function::get_function_attribute(self.handle, attribute) }.map_err(failure)?
            as u32)
    }

    pub fn launch(
        &self,
        shape: Shape,
        cooperative: bool,
        stream: &StreamHandle,
        arguments: &[impl AsRef<[u8]>],
    ) -> Result<()> {
        if !arguments.iter().map(|bytes| bytes.as_ref().len()).eq(self.parameter_sizes.iter().copied()) {
            let problem = "the arguments do not have the sizes of the kernel's parameters";
            return Err(DeviceError::Driver(ErrorCode::INVALID_VALUE, problem.into()));
        }
        let mut pointers: Vec<*mut c_void> =
            arguments.iter().map(|bytes| bytes.as_ref().as_ptr().cast_mut().cast()).collect();
        let [grid, block] = [shape.grid, shape.block].map(|dim| (dim.x, dim.y, dim.z));
        let launch = if cooperative { result::launch_cooperative_kernel } else { result::launch_kernel };
        // SAFETY: both handles are alive, and the driver only reads each argument, whose size was just checked.
        unsafe { launch(self.handle, grid, block, shape.shared_bytes, stream.0, &mut pointers) }
            .map_err(failure)
    }
}
