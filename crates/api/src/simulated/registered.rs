//! Host memory from `cudaHostRegister`, and the addresses at which kernels find the host's memory.
//!
//! The simulator cannot reach the program's own memory, so kernels get a copy that is kept in step with it.

use super::Runtime;
use crate::calls::{Address, PointerAttributes};
use crate::channel::{Result, fail, invalid};
use warpbook_context::AllocationKind;
use warpbook_model::ErrorCode;
use warpbook_model::command::{Launch, StreamId};

#[derive(Clone, Copy)]
pub struct Registered {
    pub bytes: u64,
    mirror: Option<Address>,
}

impl Runtime {
    /// With its start.
    pub(super) fn registered_at(&self, address: Address) -> Option<(Address, Registered)> {
        let (&start, &registered) = self.registered.range(..=address).next_back()?;
        (address - start < registered.bytes).then_some((start, registered))
    }

    pub fn register_host(&mut self, address: Address, bytes: u64) -> Result<()> {
        if address == 0 || bytes == 0 || self.holding(address).is_some() {
            return invalid("only ordinary host memory can be registered");
        }
        let before = self.registered.range(..address.saturating_add(bytes)).next_back();
        if before.is_some_and(|(start, old)| start.saturating_add(old.bytes) > address) {
            return fail(ErrorCode::ALREADY_REGISTERED, "this memory is registered already");
        }
        self.registered.insert(address, Registered { bytes, mirror: None });
        Ok(())
    }

    pub fn unregister_host(&mut self, address: Address) -> Result<()> {
        match self.registered.remove(&address) {
            Some(Registered { mirror, .. }) => mirror.map_or(Ok(()), |mirror| self.free(mirror, true)),
            None if self.registered_at(address).is_some() || self.holding(address).is_some() => {
                invalid("this is not the pointer that `cudaHostRegister` was given")
            }
            None => fail(ErrorCode::NOT_REGISTERED, "this memory is not registered"),
        }
    }

    /// Where kernels find registered memory.
    fn mirror_of(&mut self, address: Address) -> Result<Option<Address>> {
        let Some((start, Registered { bytes, mirror })) = self.registered_at(address) else {
            return Ok(None);
        };
        let mirror = mirror.map_or_else(|| self.allocate(bytes, AllocationKind::Pinned), Ok)?;
        self.registered.insert(start, Registered { bytes, mirror: Some(mirror) });
        Ok(Some(mirror + (address - start)))
    }

    /// Where kernels find pinned or registered memory.
    fn device_pointer(&mut self, address: Address) -> Result<Option<Address>> {
        match self.holding(address) {
            Some(allocation) => Ok((allocation.kind == AllocationKind::Pinned).then_some(address)),
            None => self.mirror_of(address),
        }
    }

    /// As on an H100, a kernel may be given the host's own pointer to registered memory.
    pub(super) fn point_to_mirrors(&mut self, launch: &mut Launch) -> Result<()> {
        for word in launch.arguments.iter_mut().flat_map(|argument| argument.as_chunks_mut().0) {
            if let Some(mirror) = self.mirror_of(u64::from_le_bytes(*word))? {
                *word = mirror.to_le_bytes();
            }
        }
        Ok(())
    }

    pub fn mapped_address(&mut self, address: Address) -> Result<Address> {
        self.device_pointer(address)?
            .map_or_else(|| invalid("this memory is neither pinned nor registered"), Ok)
    }

    pub fn pointer_attributes(&mut self, address: Address) -> Result<PointerAttributes> {
        // The kinds are the values of `cudaMemoryType`, and -2 is `cudaInvalidDeviceId`.
        let (kind, device, on_device, on_host) = match self.holding(address).map(|allocation| allocation.kind)
        {
            Some(AllocationKind::Device | AllocationKind::Variable) => (2, 0, address, 0),
            Some(AllocationKind::Managed) => (3, 0, address, address),
            _ => self
                .device_pointer(address)?
                .map_or((0, -2, 0, address), |on_device| (1, 0, on_device, address)),
        };
        Ok(PointerAttributes { kind, device, on_device, on_host })
    }

    /// Brings the mirrors of registered memory up to date, or else the memory itself.
    pub(super) fn mirror_registered(&mut self, stream: StreamId, to_device: bool) -> Result<()> {
        let mirrored: Vec<_> =
            self.registered.iter().filter_map(|(&at, it)| Some((at, it.mirror?, it.bytes))).collect();
        mirrored.into_iter().try_for_each(|(host, mirror, bytes)| match to_device {
            true => self.move_bytes(stream, mirror, host, bytes),
            false => self.move_bytes(stream, host, mirror, bytes),
        })
    }
}
