//! Global memory: allocations, variables and heap blocks, each a region with an address range of its own.

pub(crate) mod address;
mod buffer;
mod bytes;
pub(crate) mod relaxed;
mod storage;
mod written;

pub(crate) use buffer::Atomics;
pub(crate) use bytes::{Bytes, Sharing};
pub(crate) use storage::Storage;
pub use written::Written;

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use warpbook_model::{Allocation, DataType, DeviceAddress, SourceLine};

/// What unwritten memory holds: -842150451 as an `int`, and -4.3e8 as a `float`.
pub(crate) const GARBAGE: u8 = 0xCD;
/// How many freed regions are remembered, to tell a use after free from a wild address.
const REMEMBERED: usize = 1 << 16;
/// The least distance between two regions.
const GUARD: u64 = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    Host,
    /// The host's own memory, at its own address.
    Mapped,
    Module,
    Heap,
    /// Parameter buffers and the like.
    Runtime,
}

pub(crate) struct Region {
    pub allocation: Allocation,
    pub owner: Owner,
    /// `None` until a region of a copy is first touched.
    pub storage: Option<Rc<Storage>>,
}

#[derive(Clone)]
pub(crate) struct Freed {
    pub allocation: Allocation,
    pub owner: Owner,
    /// The line that called `free`.
    pub by: Option<SourceLine>,
}

#[derive(Default)]
pub(crate) struct Memory {
    regions: BTreeMap<u64, Region>,
    /// Shared with the copies that rehearsals make.
    freed: Rc<(BTreeMap<u64, Freed>, VecDeque<u64>)>,
    placed: u64,
    heap_placed: u64,
    /// Bytes that the host and modules have allocated.
    pub used: u64,
    pub heap_used: u64,
    /// How often `malloc` has returned null.
    pub heap_refusals: u64,
}

/// What a block takes from the heap. An H100's 8 MiB held 3,777 blocks of 2 KiB; by this rule it holds 3,771.
fn heap_cost(bytes: u64) -> u64 {
    bytes.saturating_add(bytes / 16 + 63) & !15
}

impl Memory {
    /// The same regions with none of their contents, which are fetched when they are touched.
    pub fn lazy_copy(&self) -> Self {
        let lazy = |region: &Region| Region {
            allocation: region.allocation.clone(),
            owner: region.owner,
            storage: None,
        };
        let regions = self.regions.iter().map(|(&address, region)| (address, lazy(region))).collect();
        Self { regions, freed: self.freed.clone(), ..*self }
    }

    pub fn regions(&self) -> impl ExactSizeIterator<Item = &Region> {
        self.regions.values()
    }

    pub fn region(&self, address: u64) -> Option<&Region> {
        let (_, region) = self.regions.range(..=address).next_back()?;
        region.allocation.holds(address).then_some(region)
    }

    /// The contents of the region that holds `address`.
    pub fn storage(&self, address: u64) -> Option<&Storage> {
        self.region(address)?.storage.as_deref()
    }

    pub fn region_mut(&mut self, address: u64) -> Option<&mut Region> {
        let (_, region) = self.regions.range_mut(..=address).next_back()?;
        region.allocation.holds(address).then_some(region)
    }

    pub fn nearest(&self, address: u64) -> Option<&Region> {
        let around = self
            .regions
            .range(..=address)
            .next_back()
            .into_iter()
            .chain(self.regions.range(address..).next());
        around.map(|(_, region)| region).min_by_key(|region| region.allocation.distance(address))
    }

    pub fn nearest_freed(&self, address: u64) -> Option<&Freed> {
        let freed = &self.freed.0;
        let around = freed.range(..=address).next_back().into_iter().chain(freed.range(address..).next());
        around.map(|(_, freed)| freed).min_by_key(|freed| freed.allocation.distance(address))
    }

    pub fn has_freed(&self, address: u64) -> bool {
        self.freed.0.contains_key(&address)
    }

    pub fn is_vacant(&self, address: u64, bytes: u64) -> bool {
        let before = self.regions.range(..address.saturating_add(bytes)).next_back();
        before.is_none_or(|(start, region)| start.saturating_add(region.allocation.bytes) <= address)
    }

    /// An address that has not been used before. Taking slots in bit-reversed order keeps regions as far apart as
    /// their number allows: the first thousand are some 64 GiB from each other.
    fn place(&mut self, bytes: u64, owner: Owner) -> u64 {
        loop {
            let address = if matches!(owner, Owner::Heap | Owner::Runtime) {
                let address = address::HEAP + self.heap_placed % (address::HEAP / 2);
                self.heap_placed += (bytes + GUARD).next_multiple_of(GUARD);
                address
            } else {
                self.placed += 1;
                let slot = (self.placed.reverse_bits() >> (64 - address::GLOBAL_BITS)) / GUARD * GUARD;
                // An uneven start in the slot keeps a round stride from leading to another region.
                let skew = (self.placed.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32)
                    >> self.placed.ilog2().saturating_sub(10);
                address::GLOBAL + slot + skew / 512 * 512
            };
            if self.is_vacant(address - GUARD / 2, bytes + GUARD) {
                return address;
            }
        }
    }

    pub fn insert(&mut self, allocation: Allocation, owner: Owner, storage: Option<Storage>) {
        match owner {
            Owner::Host | Owner::Module => self.used += allocation.bytes,
            Owner::Heap => self.heap_used += heap_cost(allocation.bytes),
            Owner::Mapped | Owner::Runtime => {}
        }
        self.regions
            .insert(allocation.address.0, Region { allocation, owner, storage: storage.map(Rc::new) });
    }

    pub fn add(
        &mut self,
        storage: Storage,
        owner: Owner,
        element: DataType,
        name: Option<String>,
    ) -> DeviceAddress {
        let bytes = storage.bytes.len() as u64;
        let address = DeviceAddress(self.place(bytes, owner));
        self.insert(Allocation { address, bytes, element, name }, owner, Some(storage));
        address
    }

    pub fn malloc(&mut self, bytes: u64, heap_size: u64) -> Option<DeviceAddress> {
        let fits = heap_cost(bytes) <= heap_size.saturating_sub(self.heap_used);
        self.heap_refusals += u64::from(!fits);
        let storage = fits.then(|| Storage::garbage(bytes))??;
        Some(self.add(storage, Owner::Heap, DataType::Void, None))
    }

    /// The owner of the region that starts at `address`, which may be empty.
    pub fn owner_at(&self, address: u64) -> Option<Owner> {
        self.regions.get(&address).map(|region| region.owner)
    }

    pub fn remove(&mut self, address: u64, by: Option<SourceLine>) {
        let Some(Region { allocation, owner, .. }) = self.regions.remove(&address) else { return };
        match owner {
            Owner::Host | Owner::Module => self.used -= allocation.bytes,
            Owner::Heap => self.heap_used -= heap_cost(allocation.bytes),
            Owner::Mapped => {}
            Owner::Runtime => return,
        }
        self.remember(Freed { allocation, owner, by });
    }

    pub fn remember(&mut self, region: Freed) {
        let (address, (freed, order)) = (region.allocation.address.0, Rc::make_mut(&mut self.freed));
        freed.insert(address, region);
        order.push_back(address);
        if order.len() > REMEMBERED {
            order.pop_front().and_then(|oldest| freed.remove(&oldest));
        }
    }
}
