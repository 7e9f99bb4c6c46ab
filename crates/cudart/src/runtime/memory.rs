//! Allocating and freeing, in every kind of memory.

use super::Runtime;
use crate::codes::{ALREADY_REGISTERED, NOT_REGISTERED};
use crate::host::{Call, Frames, Result};
use crate::pointers::{Block, Memory};
use std::ptr::NonNull;
use warpbook_model::{DeviceAddress, Failure};

/// What an H100 rounds each row of a pitched allocation up to.
const PITCH: u64 = 512;

pub struct ManagedVariable {
    /// The host code's pointer to it.
    pub pointer: u64,
    /// Its address and size.
    pub home: Option<(u64, u64)>,
}

pub struct Registered {
    bytes: u64,
    /// The simulator cannot reach the program's own memory, so kernels get a copy that is kept in step with it.
    mirror: Option<u64>,
}

impl Runtime {
    /// Returns whether the call is one of this file's.
    pub(super) fn memory_call(&mut self, call: &Call) -> Result<bool> {
        let [first, second, third, fourth, ..] = call.words;
        match call.name.as_str() {
            "cudaMalloc" => self.allocate_for(call, second, Memory::Device)?,
            "cudaMallocManaged" => self.allocate_for(call, second, Memory::Managed)?,
            "cudaMallocHost" | "cudaHostAlloc" => self.allocate_for(call, second, Memory::Pinned)?,
            "cudaMallocPitch" | "cudaMalloc3D" => {
                let pitch = third.checked_next_multiple_of(PITCH).unwrap_or(u64::MAX);
                self.allocate_for(call, pitch.saturating_mul(fourth), Memory::Device)?;
                self.give_words(second, &[pitch])?;
            }
            "cudaFree" | "cudaFreeHost" if first == 0 => {}
            "cudaFree" | "cudaFreeHost" => self.wait().and_then(|()| self.free(call, first))?,
            "cudaMemGetInfo" => {
                let free = self.device.free_memory()?;
                self.give_words(first, &[free])?;
                self.give_words(second, &[self.device.properties().total_memory])?;
            }
            "cudaHostRegister" => self.register_host(first, second)?,
            "cudaHostUnregister" => {
                let unknown = || Failure::new(NOT_REGISTERED, "this memory is not registered");
                let mirror = self.registered.remove(&first).ok_or_else(unknown)?.mirror;
                if let Some(block) = mirror.and_then(|mirror| self.pointers.holding(mirror)).cloned() {
                    self.release(&block, &call.frames)?;
                }
            }
            "cudaHostGetDevicePointer" => {
                let unmapped = || Failure::invalid_value("this memory is neither pinned nor registered");
                let address = self.device_pointer(second, &call.frames)?.ok_or_else(unmapped)?;
                self.give_words(first, &[address])?;
            }
            "cudaPointerGetAttributes" => {
                let facts = match self.pointers.holding(second).map(|block| block.memory) {
                    Some(Memory::Device | Memory::Variable) => [2, second, 0],
                    Some(Memory::Managed) => [3, second, second],
                    _ => self
                        .device_pointer(second, &call.frames)?
                        .map_or([0, 0, second], |it| [1, it, second]),
                };
                self.give_words(first, &facts)?;
            }
            // Where managed memory lies changes only its speed.
            "cudaMemPrefetchAsync" | "cudaMemAdvise" => self.require_managed(first, second)?,
            "cudaStreamAttachMemAsync" => self.require_managed(second, third)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn require_managed(&self, address: u64, bytes: u64) -> Result<()> {
        match self.pointers.holding(address) {
            Some(block) if block.memory == Memory::Managed && bytes <= block.end() - address => Ok(()),
            _ => {
                Err(Failure::invalid_value("the range is not inside an allocation of managed memory").into())
            }
        }
    }

    fn allocate_for(&mut self, call: &Call, bytes: u64, memory: Memory) -> Result<()> {
        // As in CUDA, a failure leaves a null pointer.
        self.give_words(call.words[0], &[0])?;
        let address = self.allocate(bytes, memory, &call.frames)?;
        self.give_words(call.words[0], &[address])
    }

    pub(super) fn allocate(&mut self, bytes: u64, memory: Memory, at: &Frames) -> Result<u64> {
        let address = if memory == Memory::Device || bytes == 0 {
            self.device.allocate(bytes)?.0
        } else {
            self.device.afford(bytes)?;
            let address = self.arena.map(&self.host, bytes)?;
            self.lend(address, bytes)?;
            address
        };
        self.pointers.insert(address, bytes, memory, at.clone());
        Ok(address)
    }

    fn lend(&mut self, address: u64, bytes: u64) -> Result<()> {
        let start = NonNull::new(address as *mut u8).expect("the arena does not start at 0");
        // SAFETY: the range is mapped until `release` has taken it from the device, and has no Rust reference.
        Ok(unsafe { self.device.map_host(start, bytes) }?)
    }

    pub(super) fn free(&mut self, call: &Call, address: u64) -> Result<()> {
        let block = self.pointers.check_free(&call.frames, address, call.name == "cudaFreeHost");
        let block = block.map_err(|mistake| self.refuse(call, mistake))?.clone();
        self.release(&block, &call.frames)
    }

    fn release(&mut self, block: &Block, at: &Frames) -> Result<()> {
        self.pointers.free(block.start, at);
        if self.pools.reservation_at(block.start).is_some() {
            return self.release_reservations();
        }
        self.device.free(DeviceAddress(block.start))?;
        self.pools.freed(block.start, block.bytes);
        if block.memory == Memory::Device {
            return Ok(());
        }
        self.unguard()?;
        // SAFETY: the arena gave the range, and the device has just forgotten it.
        unsafe { self.arena.unmap(&self.host, block.start, block.bytes) }
    }

    /// Frees everything but the managed variables, which the host code still points to.
    pub(super) fn release_all(&mut self, at: &Frames) -> Result<()> {
        self.registered.clear();
        let is_variable = |block: &Block| {
            self.managed_variables.iter().any(|it| it.home == Some((block.start, block.bytes)))
        };
        let blocks: Vec<_> = self.pointers.live().filter(|block| !is_variable(block)).cloned().collect();
        blocks.iter().try_for_each(|block| match block.memory {
            Memory::Variable => {
                self.pointers.free(block.start, at);
                Ok(())
            }
            _ => self.release(block, at),
        })
    }

    /// After a reset, lends the managed variables' memory to the new device.
    pub(super) fn restore_managed_variables(&mut self) -> Result<()> {
        let placed: Vec<_> =
            self.managed_variables.iter().filter_map(|it| Some((it.pointer, it.home?))).collect();
        let mut symbols = Vec::new();
        for (pointer, (address, bytes)) in placed {
            if let Some((symbol, _)) = self.image.symbol(pointer)?
                && self.device.home(&symbol.variable).is_none()
            {
                self.lend(address, bytes)?;
                self.device.house(&symbol.variable, DeviceAddress(address));
                symbols.push(symbol);
            }
        }
        symbols.iter().try_for_each(|symbol| Ok(self.device.locate(symbol).map(drop)?))
    }

    /// Puts each `__managed__` variable in the arena. This comes before any module is loaded.
    pub(super) fn place_managed_variables(&mut self) -> Result<()> {
        let mut symbols = Vec::new();
        for index in 0..self.managed_variables.len() {
            let ManagedVariable { pointer, home: None } = self.managed_variables[index] else { continue };
            let Some((symbol, bytes)) = self.image.symbol(pointer)? else { continue };
            let address = match self.device.home(&symbol.variable) {
                Some(address) => address.0,
                None => self.allocate(bytes, Memory::Managed, &Frames::default())?,
            };
            self.device.house(&symbol.variable, DeviceAddress(address));
            self.managed_variables[index].home = Some((address, bytes));
            self.give_words(pointer, &[address])?;
            symbols.push(symbol);
        }
        // Loading their modules gives them their first values.
        symbols.iter().try_for_each(|symbol| Ok(self.device.locate(symbol).map(drop)?))
    }

    fn register_host(&mut self, address: u64, bytes: u64) -> Result<()> {
        if address == 0 || bytes == 0 || self.pointers.holding(address).is_some() {
            return Err(Failure::invalid_value("only ordinary host memory can be registered").into());
        }
        let before = self.registered.range(..address.saturating_add(bytes)).next_back();
        if before.is_some_and(|(start, old)| start.saturating_add(old.bytes) > address) {
            return Err(Failure::new(ALREADY_REGISTERED, "this memory is registered already").into());
        }
        self.registered.insert(address, Registered { bytes, mirror: None });
        Ok(())
    }

    /// Where kernels find pinned or registered memory.
    fn device_pointer(&mut self, address: u64, at: &Frames) -> Result<Option<u64>> {
        if self.pointers.holding(address).is_some_and(|block| !block.is_device_only()) {
            return Ok(Some(address));
        }
        let found =
            self.registered.range(..=address).next_back().filter(|(start, it)| address - **start < it.bytes);
        let Some((&start, &Registered { bytes, mirror })) = found else { return Ok(None) };
        let mirror = mirror.map_or_else(|| self.allocate(bytes, Memory::Pinned, at), Ok)?;
        self.registered.insert(start, Registered { bytes, mirror: Some(mirror) });
        Ok(Some(mirror + (address - start)))
    }

    /// Brings the mirrors of registered memory up to date, or else the memory itself.
    pub(super) fn mirror_registered(&mut self, to_device: bool) -> Result<()> {
        let mirrored: Vec<_> =
            self.registered.iter().filter_map(|(&at, it)| Some((at, it.mirror?, it.bytes))).collect();
        mirrored.into_iter().try_for_each(|(host, mirror, bytes)| match to_device {
            true => self.transfer(mirror, host, bytes),
            false => self.transfer(host, mirror, bytes),
        })
    }
}
