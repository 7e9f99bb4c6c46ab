//! The handles of cuBLAS, its copies, and the scalars and results of its routines.

use crate::blas::{BlasCall, INVALID_VALUE, NOT_INITIALIZED, Pointees, Strided, refusal, size};
use crate::calls::{Address, Parameter, Stream};
use crate::channel::{Result, Stop};
use crate::copies::{DEVICE_TO_HOST, HOST_TO_DEVICE, INFERRED, Pitched, Transfer};
use crate::simulated::Runtime;
use warpbook_context::AllocationKind;
use warpbook_model::command::{Wait, addresses_in};
use warpbook_model::host_bug::{ArgumentRule, OperandProblem};
use warpbook_model::routine::{Operand, Routine};
use warpbook_model::{DeviceAddress, HostBug, Scalar};

#[derive(Clone, Copy)]
pub enum BlasMode {
    Pointer,
    Math,
    Atomics,
}

/// The bit of a `cublasMath_t` that may be added to any mode.
const NO_REDUCED_PRECISION: u32 = 16;
/// `CUBLAS_TENSOR_OP_MATH` and `CUBLAS_TF32_TENSOR_OP_MATH`.
const TENSOR_MODES: [u32; 2] = [1, 3];

#[derive(Clone, Copy)]
pub struct Handle {
    pub stream: Stream,
    options: [u32; 3],
}

impl Handle {
    pub fn option(&self, option: BlasMode) -> u32 {
        self.options[option as usize]
    }
}

/// What the arguments of one routine point to.
struct Arguments<'a> {
    runtime: &'a mut Runtime,
    handle: Handle,
    /// A result for the host: its address there, and the device memory that takes it first.
    staged: Option<(Address, Address, u64)>,
}

impl Arguments<'_> {
    fn is_on_device(&self) -> bool {
        self.handle.option(BlasMode::Pointer) != 0
    }

    fn refuse_wrong_side(&self, name: &str, at: Address) -> Result<()> {
        let holder = self.runtime.holding(at);
        let problem = match holder {
            None if self.is_on_device() => OperandProblem::ScalarOnHost,
            Some(holder) if holder.is_device_only() && !self.is_on_device() => OperandProblem::ScalarOnDevice,
            _ => return Ok(()),
        };
        Err(Stop::Status(INVALID_VALUE, Some(HostBug::BadOperand { name: name.into(), problem }.into())))
    }

    /// Every earlier command has finished, so this is what the routine would find.
    fn read_device(&mut self, name: &str, at: Address, scalar: Scalar, count: u64) -> Result<Vec<u8>> {
        let (runtime, operand) =
            (&mut *self.runtime, Operand::dense(name, DeviceAddress(at), scalar, [1, 1, count]));
        let (stream, caller) = (runtime.stream(self.handle.stream)?, runtime.program.caller.clone());
        if runtime.capture_of(stream)?.is_some() {
            return Err(Stop::Unsupported(
                "capturing a routine that has its scalars or its pointers on the device".into(),
            ));
        }
        runtime.context.check_operand(&caller.function, &operand, caller.site)?;
        let mut bytes = vec![0; (count * scalar.size()) as usize];
        runtime.context.read_piece(stream, DeviceAddress(at), &mut bytes)?;
        Ok(bytes)
    }
}

impl Pointees for Arguments<'_> {
    fn scalar(&mut self, name: &str, at: Address, scalar: Scalar) -> Result<f64> {
        self.refuse_wrong_side(name, at)?;
        let bytes = match self.is_on_device() {
            true => self.read_device(name, at, scalar, 1),
            false => self.runtime.program.channel.read(at, scalar.size()),
        };
        Ok(warpbook_libraries::number(scalar, &bytes?))
    }

    fn result(&mut self, at: Address, scalar: Scalar) -> Result<DeviceAddress> {
        self.refuse_wrong_side("result", at)?;
        if self.is_on_device() {
            return Ok(DeviceAddress(at));
        }
        let staging = self.runtime.allocate(scalar.size(), AllocationKind::Device)?;
        self.staged = Some((at, staging, scalar.size()));
        Ok(DeviceAddress(staging))
    }

    fn pointers(&mut self, name: &str, at: Address, count: u64) -> Result<Vec<DeviceAddress>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        Ok(addresses_in(&self.read_device(name, at, Scalar::U64, count)?).collect())
    }
}

impl Runtime {
    pub fn create_blas(&mut self) -> u64 {
        let handle = self.graphs.new_handle();
        self.libraries.blas.insert(handle, Handle { stream: Stream::NULL, options: [0; 3] });
        handle
    }

    pub fn blas(&mut self, handle: u64) -> Result<&mut Handle> {
        let unknown = || refusal(NOT_INITIALIZED, "handle", 0, ArgumentRule::Handle("cublasCreate".into()));
        self.libraries.blas.get_mut(&handle).ok_or_else(unknown)
    }

    /// Like `cudaFree`, it waits for the device.
    pub fn destroy_blas(&mut self, handle: u64) -> Result<()> {
        self.blas(handle)?;
        self.libraries.blas.remove(&handle);
        self.wait(Wait::Device)
    }

    pub fn set_blas_option(&mut self, handle: u64, option: BlasMode, value: u32) -> Result<()> {
        let (is_valid, enumeration) = match option {
            BlasMode::Pointer => (value <= 1, "cublasPointerMode_t"),
            BlasMode::Math => (value & !NO_REDUCED_PRECISION <= 4, "cublasMath_t"),
            BlasMode::Atomics => (value <= 1, "cublasAtomicsMode_t"),
        };
        let options = &mut self.blas(handle)?.options;
        if !is_valid {
            return Err(refusal(
                INVALID_VALUE,
                "mode",
                value as i32,
                ArgumentRule::Among(enumeration.into()),
            ));
        }
        options[option as usize] = value;
        Ok(())
    }

    /// A vector is a matrix of one row, with its increment as the leading dimension.
    pub fn copy_matrix(
        &mut self,
        [rows, columns, element]: [i32; 3],
        to: Strided,
        from: Strided,
        is_to_device: bool,
        stream: Option<Stream>,
    ) -> Result<()> {
        let is_vector = self.program.caller.function.contains("Vector");
        let names = if is_vector { ["n", "incx", "incy"] } else { ["cols", "lda", "ldb"] };
        let (rows, columns) = (size("rows", rows)?, size(names[0], columns)?);
        for (name, value) in [("elemSize", element), (names[1], from.1), (names[2], to.1)] {
            if value < 1 {
                return Err(refusal(INVALID_VALUE, name, value, ArgumentRule::AtLeast(1)));
            }
        }
        let direction = match self.holding(if is_to_device { from.0 } else { to.0 }) {
            Some(_) => INFERRED,
            None if is_to_device => HOST_TO_DEVICE,
            None => DEVICE_TO_HOST,
        };
        let (width, is_dense) = (rows * element as u64, [to.1, from.1].map(i64::from) == [rows as i64; 2]);
        let side = |(start, leading): Strided| Pitched::new(start, leading as u64 * element as u64);
        let transfer = match is_dense {
            true => Transfer::flat(to.0, from.0, width.saturating_mul(columns), direction),
            false => Transfer::rows(side(to), side(from), width, columns, direction),
        };
        self.copy(transfer, stream)
    }

    /// `read` makes the routine from the call's arguments.
    pub fn call_blas(
        &mut self,
        read: fn(&mut BlasCall, &[u8]) -> Result<Routine>,
        given: &[u8],
    ) -> Result<()> {
        let handle = *self.blas(u64::decode(&mut &*given).ok_or(Stop::WrongArguments)?)?;
        let function = self.program.caller.function.clone();
        let uses_tf32 = TENSOR_MODES.contains(&(handle.option(BlasMode::Math) & !NO_REDUCED_PRECISION));
        let mut arguments = Arguments { runtime: self, handle, staged: None };
        let routine = read(&mut BlasCall::new(&function, &mut arguments, uses_tf32), given);
        let staged = arguments.staged;
        let outcome = routine.and_then(|routine| self.give_routine(handle.stream, routine));
        let Some((result, staging, bytes)) = staged else { return outcome };
        let fetched = outcome.and_then(|()| {
            self.wait_for_stream(handle.stream)?;
            let (stream, mut value) = (self.stream(handle.stream)?, vec![0; bytes as usize]);
            self.context.read_piece(stream, DeviceAddress(staging), &mut value)?;
            self.program.channel.write(result, &value)
        });
        self.free(staging, false).and(fetched)
    }
}
