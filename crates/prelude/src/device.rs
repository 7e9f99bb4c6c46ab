//! The device as a whole: its description, its limits, waiting for it and resetting it.

use crate::error::attempt;
use crate::show::{Shown, offer};
use crate::{CudaError, connection, notebook};
use std::fmt;
use warpbook_ipc::cell::Restart;
use warpbook_ipc::device::{Reply, Request};
use warpbook_model::command::Wait;
use warpbook_model::device::{Limit, Properties};
use warpbook_model::{Dim3, Failure};

/// What `cudaGetDeviceProperties` tells of the device. Sizes are in bytes.
#[derive(Clone)]
#[non_exhaustive]
pub struct Device {
    pub name: String,
    pub is_simulator: bool,
    pub compute_capability: (u32, u32),
    pub total_memory: usize,
    pub multiprocessors: usize,
    pub warp_size: usize,
    pub max_threads_per_block: usize,
    pub max_threads_per_multiprocessor: usize,
    pub max_block: (u32, u32, u32),
    pub max_grid: (u32, u32, u32),
    pub shared_memory_per_block: usize,
    pub registers_per_block: usize,
    pub constant_memory: usize,
    properties: Properties,
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        offer(|| Shown::Table { title: self.name.clone(), rows: self.properties.rows() });
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (major, minor) = self.compute_capability;
        write!(f, "{} (compute capability {major}.{minor})", self.name)
    }
}

/// Describes the device in use.
#[track_caller]
pub fn device() -> Result<Device, CudaError> {
    let properties = attempt(|| connection::with(|device| Ok(device.properties.clone())))?;
    let triple = |Dim3 { x, y, z }| (x, y, z);
    Ok(Device {
        name: properties.name.clone(),
        is_simulator: properties.is_simulator,
        compute_capability: properties.compute_capability,
        total_memory: properties.total_memory as usize,
        multiprocessors: properties.multiprocessors as usize,
        warp_size: properties.warp_size as usize,
        max_threads_per_block: properties.max_threads_per_block as usize,
        max_threads_per_multiprocessor: properties.max_threads_per_multiprocessor as usize,
        max_block: triple(properties.max_block),
        max_grid: triple(properties.max_grid),
        shared_memory_per_block: properties.shared_memory_per_block as usize,
        registers_per_block: properties.registers_per_block as usize,
        constant_memory: properties.constant_memory as usize,
        properties,
    })
}

/// Waits for every launch, and shows what they printed.
#[track_caller]
pub fn synchronize() -> Result<(), CudaError> {
    attempt(|| connection::with(|device| device.wait(Wait::Device)))
}

/// Starts the device afresh. Definitions stay, limits and symbols get their first values, and buffers are lost.
#[track_caller]
pub fn device_reset() -> Result<(), CudaError> {
    attempt(|| {
        connection::with(|device| {
            // A fault that nothing has reported yet is not swallowed, though the reset happens all the same.
            let earlier = device.wait(Wait::Device);
            device.restart(Restart::Reset)?;
            earlier
        })
    })
}

fn number(request: &Request) -> Result<usize, Failure> {
    connection::with(|device| match device.ask(request)? {
        Reply::Number(value) => Ok(value as usize),
        other => Err(notebook::unexpected(&other)),
    })
}

/// Sets a limit, as `cudaDeviceSetLimit` does.
#[track_caller]
pub fn set_limit(limit: Limit, value: impl crate::number::Integer) -> Result<(), CudaError> {
    let value = value.to_i128();
    attempt(|| {
        let value =
            u64::try_from(value).map_err(|_| Failure::invalid_value(format!("a limit cannot be {value}")))?;
        connection::with(|device| device.ask(&Request::SetLimit(limit, value)).map(drop))
    })
}

/// Reads a limit, as `cudaDeviceGetLimit` does.
#[track_caller]
pub fn get_limit(limit: Limit) -> Result<usize, CudaError> {
    attempt(|| number(&Request::GetLimit(limit)))
}

/// The bytes of device memory that are not allocated.
#[track_caller]
pub fn free_memory() -> Result<usize, CudaError> {
    attempt(|| number(&Request::FreeMemory))
}
