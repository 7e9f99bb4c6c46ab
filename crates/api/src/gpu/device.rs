//! The GPU as the program has it. The server has no context of its own there, so the stub calls the driver for it.

use crate::calls::Address;
use crate::channel::{Channel, Order, PIECE_BYTES, Stop};
use bytemuck::Pod;
use std::rc::Rc;
use std::time::Duration;
use warpbook_context::{DeviceView, MemoryAccess, ReadMemory, Result, RunMonitor};
use warpbook_model::command::{EventId, Wait};
use warpbook_model::device::{Attribute, LIMIT_NUMBERS, Limit, Properties};
use warpbook_model::validation::{KernelNeeds, Registers};
use warpbook_model::{DeviceAddress, DeviceError, ErrorCode};

/// The values of `CUfunction_attribute`.
const MAX_THREADS: u64 = 0;
const STATIC_SHARED_BYTES: u64 = 1;
const REGISTERS: u64 = 4;
const MAX_DYNAMIC_SHARED_BYTES: u64 = 8;

pub struct ProgramGpu {
    channel: Rc<Channel>,
    /// The stub's buffer, which takes the driver's results.
    scratch: Address,
    properties: Properties,
}

/// If the program has gone, the next read of the channel says so.
fn gone(_: Stop) -> DeviceError {
    DeviceError::Interrupted
}

fn check(status: u64) -> Result<()> {
    let code = ErrorCode(status as u32);
    if status == 0 { Ok(()) } else { Err(DeviceError::Driver(code, code.name().into())) }
}

impl ProgramGpu {
    /// It can answer nothing until it is connected.
    pub fn new(channel: Rc<Channel>) -> Self {
        Self { channel, scratch: 0, properties: Properties::default() }
    }

    /// The program is in a call, and has a context. Returns whether this is the first time.
    pub fn connect(&mut self, scratch: Address) -> Result<bool> {
        self.scratch = scratch;
        if self.properties != Properties::default() {
            return Ok(false);
        }
        let total_memory = self.ask::<[u64; 2]>("cuMemGetInfo_v2", &[scratch + 8])?[1];
        self.properties = Properties::of_gpu(String::new(), Default::default(), total_memory, |attribute| {
            self.attribute(attribute)
        })?;
        Ok(true)
    }

    fn call(&self, function: &str, arguments: &[u64]) -> Result<()> {
        let mut words = [0; 4];
        words[..arguments.len()].copy_from_slice(arguments);
        let request = [bytemuck::bytes_of(&words), function.as_bytes(), &[0]].concat();
        check(self.channel.fetch_number(Order::CallDriver, 0, request.len() as u64, &request).map_err(gone)?)
    }

    /// Calls a function whose first parameter points to its result, and is not among the `arguments`.
    fn ask<T: Pod>(&self, function: &str, arguments: &[u64]) -> Result<T> {
        self.call(function, &[&[self.scratch], arguments].concat())?;
        Ok(bytemuck::pod_read_unaligned(
            &self.channel.read(self.scratch, size_of::<T>() as u64).map_err(gone)?,
        ))
    }

    pub fn attribute(&self, attribute: Attribute) -> Result<u32> {
        self.ask("cuDeviceGetAttribute", &[attribute as u64, self.ask::<u32>("cuCtxGetDevice", &[])?.into()])
    }

    /// `function` is the driver's handle of a kernel.
    pub fn needs(&self, function: u64) -> Result<KernelNeeds> {
        let get = |attribute| self.ask::<u32>("cuFuncGetAttribute", &[attribute, function]);
        let static_shared_bytes = get(STATIC_SHARED_BYTES)?.into();
        Ok(KernelNeeds {
            static_shared_bytes,
            registers: Some(Registers { per_thread: get(REGISTERS)?, max_threads: get(MAX_THREADS)? }),
            max_shared_bytes: Some(static_shared_bytes + u64::from(get(MAX_DYNAMIC_SHARED_BYTES)?)),
            ..KernelNeeds::default()
        })
    }

    /// The address of a variable in that kernel's module.
    pub fn variable(&self, function: u64, symbol: &str) -> Option<DeviceAddress> {
        let (module, name) =
            (self.ask("cuFuncGetModule", &[function]).ok()?, self.scratch + PIECE_BYTES as u64 / 2);
        self.channel.write(name, &[symbol.as_bytes(), &[0]].concat()).ok()?;
        self.ask("cuModuleGetGlobal_v2", &[0, module, name]).ok().map(DeviceAddress)
    }

    /// The milliseconds between two events that have happened.
    pub fn elapsed(&self, start: EventId, end: EventId) -> Result<f32> {
        self.ask("cuEventElapsedTime", &[start.0, end.0])
    }

    /// The start and size of the driver's allocation around an address, if there is one.
    pub fn allocation(&self, address: DeviceAddress) -> Option<[u64; 2]> {
        self.ask("cuMemGetAddressRange_v2", &[self.scratch + 8, address.0]).ok()
    }
}

impl ReadMemory for ProgramGpu {
    fn read(&self, from: DeviceAddress, into: &mut [u8]) -> Result<()> {
        for (done, piece) in (0..).step_by(PIECE_BYTES).zip(into.chunks_mut(PIECE_BYTES)) {
            self.call("cuMemcpy", &[self.scratch, from.offset(done).0, piece.len() as u64])?;
            piece.copy_from_slice(&self.channel.read(self.scratch, piece.len() as u64).map_err(gone)?);
        }
        Ok(())
    }
}

impl DeviceView for ProgramGpu {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn limit(&self, limit: Limit) -> Result<u64> {
        self.ask("cuCtxGetLimit", &[LIMIT_NUMBERS[limit as usize].1.into()])
    }

    /// Waiting for the whole device is waiting for any part of it.
    fn wait(&mut self, _wait: Wait, _monitor: &mut RunMonitor) -> Result<()> {
        self.call("cuCtxSynchronize", &[])
    }

    fn becomes_idle(&mut self, patience: Duration) -> Result<bool> {
        match check(
            self.channel
                .fetch_number(Order::WaitForDevice, patience.as_nanos() as u64, 0, &[])
                .map_err(gone)?,
        ) {
            Err(error) if error.code() == ErrorCode::NOT_READY => Ok(false),
            result => result.map(|()| true),
        }
    }

    fn memory(&self) -> MemoryAccess<'_> {
        MemoryAccess::Gpu(self)
    }
}
