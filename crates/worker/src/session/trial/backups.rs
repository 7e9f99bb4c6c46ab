//! Copies, on the device, of the allocations that a trial may change.

use crate::allocations::{Allocations, may_hold_pointers};
use crate::device::Result;
use crate::library::Kernel;
use crate::session::memory::Memory;
use std::collections::{BTreeMap, BTreeSet};
use warpbook_model::device::Launch;
use warpbook_model::profile::{Profile, Space};
use warpbook_model::{DataType, DeviceAddress, Failure};

/// A copy within the device.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub to: DeviceAddress,
    pub from: DeviceAddress,
    pub bytes: u64,
}

pub struct Backups {
    /// What the closure allocates has no earlier state to go back to.
    existing: BTreeSet<DeviceAddress>,
    /// By allocation, the transfer that puts it back.
    saved: BTreeMap<DeviceAddress, Transfer>,
    copies: Vec<DeviceAddress>,
}

impl Backups {
    pub fn new(memory: &Memory) -> Self {
        let existing = memory.allocations.live().map(|allocation| allocation.address).collect();
        Self { existing, saved: BTreeMap::new(), copies: Vec::new() }
    }

    /// Copies a range, and returns the transfer that puts it back.
    pub fn keep(&mut self, memory: &mut Memory, address: DeviceAddress, bytes: u64) -> Result<Transfer> {
        let copy = memory.allocate(bytes, DataType::Void, None).map_err(|Failure { code, message }| {
            Failure::new(code, format!("to leave memory as it was, each buffer that may change is copied first, but warpbook {message}"))
        })?;
        self.copies.push(copy);
        memory.copy(copy, address, bytes)?;
        Ok(Transfer { to: address, from: copy, bytes })
    }

    /// Backs up the allocation around an address, the first time. A bad address is its request's to report.
    pub fn save(&mut self, memory: &mut Memory, within: DeviceAddress) -> Result<()> {
        let Some((address, bytes)) = memory.allocations.around(within).map(|it| (it.address, it.bytes))
        else {
            return Ok(());
        };
        if !self.saved.contains_key(&address) && !self.copies.contains(&address) {
            let transfer = self.keep(memory, address, bytes)?;
            self.saved.insert(address, transfer);
        }
        Ok(())
    }

    pub fn of(&self, allocation: DeviceAddress) -> Option<Transfer> {
        self.saved.get(&allocation).copied()
    }

    pub fn restore(&self, memory: &mut Memory) -> Result<()> {
        for &Transfer { to, from, bytes } in self.saved.values() {
            // A variable gets its storage when it is first used, and loses it when it is defined again.
            let allocation = memory.allocations.around(to).filter(|it| (it.address, it.bytes) == (to, bytes));
            if allocation.is_some_and(|allocation| allocation.name.is_some() || self.existing.contains(&to)) {
                memory.copy(to, from, bytes)?;
            }
        }
        self.copies.iter().try_for_each(|&copy| memory.free(copy))
    }
}

/// The allocations that a launch may write. A `const` parameter is believed, unless the profile shows otherwise.
pub fn writable(
    kernel: &Kernel,
    launch: &Launch,
    profile: Option<&Profile>,
    allocations: &Allocations,
) -> Vec<DeviceAddress> {
    let mut reached = Vec::new();
    for (argument, parameter) in launch.arguments.iter().zip(&kernel.source.parameters) {
        let is_constant = matches!(parameter.data_type, DataType::Pointer { constant: true, .. });
        let words = argument.as_chunks().0.iter().map(|&word| DeviceAddress(u64::from_le_bytes(word)));
        reached.extend(words.filter_map(|word| Some((allocations.around(word)?, is_constant))));
    }
    let homes = kernel.module.bindings.iter().map(|bound| bound.home);
    reached.extend(
        homes.filter_map(|home| Some((allocations.around(home.address)?, home.declaration.constant))),
    );
    if reached.iter().any(|(allocation, _)| may_hold_pointers(&allocation.element)) {
        return allocations.live().map(|allocation| allocation.address).collect();
    }
    let seen = profile.iter().flat_map(|profile| &profile.arrays);
    let seen = seen.filter(|array| array.space == Space::Global && array.writers.iter().any(Option::is_some));
    let declared = reached.iter().filter(|(_, is_constant)| !is_constant).map(|(allocation, _)| *allocation);
    declared.chain(seen.filter_map(|array| allocations.around(array.address))).map(|it| it.address).collect()
}
