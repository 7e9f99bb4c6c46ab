//! The device with its table of allocations, so that the two change together.

use crate::allocations::Allocations;
use crate::device::{Device, Result};
use crate::library::Host;
use crate::wording::size;
use std::collections::HashMap;
use warpbook_model::Allocation;
use warpbook_model::{DataType, DeviceAddress, ErrorCode, Failure, Variable};

pub struct Memory {
    pub device: Box<dyn Device>,
    pub allocations: Allocations,
    /// The size that the heap was set to. The default heap is not counted.
    pub heap: u64,
    /// Storage that variables were given beforehand, by their names and definitions.
    pub homes: HashMap<(String, u64), DeviceAddress>,
    total: u64,
    is_capped: bool,
}

impl Memory {
    pub fn new(device: Box<dyn Device>, cap: Option<u64>) -> Self {
        let total = device.properties().total_memory;
        Self {
            device,
            allocations: Allocations::default(),
            heap: 0,
            homes: HashMap::new(),
            total,
            is_capped: cap == Some(total),
        }
    }

    /// What the cap leaves, whatever other processes have taken.
    pub fn unclaimed(&self) -> u64 {
        self.total.saturating_sub(self.allocations.bytes() + self.heap)
    }

    pub fn available(&mut self) -> Result<u64> {
        Ok(self.device.free_memory()?.min(self.unclaimed()))
    }

    pub fn out_of_memory(&mut self, bytes: u64) -> Failure {
        let available = match self.available() {
            Ok(available) => available,
            Err(failure) => return failure,
        };
        let message = format!(
            "cannot allocate {}: the device has {} free of {}{}, and your buffers and variables hold {}. Allocate \
             less, or `drop` the buffers that you no longer need",
            size(bytes),
            size(available),
            size(self.total),
            if self.is_capped { " (the cap that WARPBOOK_MEMORY_LIMIT sets)" } else { "" },
            size(self.allocations.bytes()),
        );
        Failure::new(ErrorCode::MEMORY_ALLOCATION, message)
    }

    pub fn allocate(&mut self, bytes: u64, element: DataType, name: Option<String>) -> Result<DeviceAddress> {
        if bytes == 0 {
            return Ok(DeviceAddress(0));
        }
        if bytes > self.unclaimed() {
            return Err(self.out_of_memory(bytes));
        }
        let address = self.device.allocate(bytes, &element, name.as_deref()).map_err(|failure| {
            if failure.code == ErrorCode::MEMORY_ALLOCATION { self.out_of_memory(bytes) } else { failure }
        })?;
        self.allocations.insert(Allocation { address, bytes, element, name });
        Ok(address)
    }

    pub fn free(&mut self, address: DeviceAddress) -> Result<()> {
        if address.0 == 0 {
            return Ok(());
        }
        let bytes = self.allocations.remove(address)?;
        self.device.free(address, bytes)
    }

    pub fn fill(&mut self, to: DeviceAddress, count: u64, pattern: &[u8]) -> Result<()> {
        let bytes = count.saturating_mul(pattern.len() as u64);
        self.allocations.check("fill", to, bytes)?;
        if bytes == 0 { Ok(()) } else { self.device.fill(to, count, pattern) }
    }

    pub fn copy(&mut self, to: DeviceAddress, from: DeviceAddress, bytes: u64) -> Result<()> {
        self.allocations.check("read", from, bytes)?;
        self.allocations.check("write", to, bytes)?;
        match to.0.abs_diff(from.0) {
            distance if distance == 0 || bytes == 0 => Ok(()),
            distance if distance < bytes => Err(Failure::invalid_value(
                "cannot copy between ranges that overlap, as CUDA leaves the result undefined. Copy through \
                 another buffer",
            )),
            _ => self.device.copy(to, from, bytes),
        }
    }
}

impl Host for Memory {
    fn device(&mut self) -> &mut dyn Device {
        self.device.as_mut()
    }

    fn allocate_variable(&mut self, variable: &Variable, bytes: u64) -> Result<DeviceAddress> {
        if let Some(&home) = self.homes.get(&(variable.name.clone(), variable.definition)) {
            return Ok(home);
        }
        self.allocate(bytes, variable.data_type.element().clone(), Some(variable.name.clone()))
    }

    fn free_variable(&mut self, address: DeviceAddress) -> Result<()> {
        self.free(address)
    }
}
