//! The regions of global memory that an executor has touched, kept where an access finds them quickly.

use super::{Grid, Running, Step};
use crate::code::Access;
use crate::memory::Storage;
use rustc_hash::FxHashMap;
use std::rc::Rc;
use warpbook_model::DeviceAddress;

/// What an executor knows of a region of global memory that it has touched.
pub struct OpenRegion {
    pub address: u64,
    /// 0 once it has been freed.
    pub bytes: u64,
    pub storage: Rc<Storage>,
    /// The kernel is known not to write it, so its reads cannot race.
    pub is_read_only: bool,
    pub is_changed: bool,
}

pub struct OpenRegions {
    list: Vec<OpenRegion>,
    by_address: FxHashMap<u64, u32>,
    vacant: Vec<u32>,
    /// For each access of the launched module, the region that it reached last.
    hints: Vec<u32>,
    /// Likewise, the lowest address that it reached last in lockstep.
    last_addresses: Vec<u64>,
}

impl OpenRegions {
    pub fn new(grid: &Grid) -> Self {
        let hints = vec![u32::MAX; (grid.module.program.code.accesses as usize).next_power_of_two()];
        let last_addresses = vec![0; hints.len()];
        Self { list: Vec::new(), by_address: FxHashMap::default(), vacant: Vec::new(), hints, last_addresses }
    }

    pub fn all(&self) -> impl Iterator<Item = &OpenRegion> {
        self.list.iter().filter(|region| region.bytes > 0)
    }

    pub fn forget(&mut self, address: u64) {
        if let Some(index) = self.by_address.remove(&address) {
            self[index].bytes = 0;
            self.vacant.push(index);
        }
    }

    /// The region that `access` reached last, if that holds `address`.
    #[inline(always)]
    pub(super) fn guess(&mut self, access: &Access, address: u64) -> Option<u32> {
        let hint = *self.hint(access);
        let holds = |region: &OpenRegion| address.wrapping_sub(region.address) < region.bytes;
        self.list.get(hint as usize).is_some_and(holds).then_some(hint)
    }

    /// How far an access has moved since it was last made. It wraps round if that is backwards.
    #[inline(always)]
    pub(super) fn step_since_last(&mut self, access: &Access, address: u64) -> usize {
        let index = access.id as usize & (self.last_addresses.len() - 1);
        address.wrapping_sub(std::mem::replace(&mut self.last_addresses[index], address)) as usize
    }

    #[inline(always)]
    fn hint(&mut self, access: &Access) -> &mut u32 {
        let index = access.id as usize & (self.hints.len() - 1);
        &mut self.hints[index]
    }
}

impl std::ops::Index<u32> for OpenRegions {
    type Output = OpenRegion;

    #[inline(always)]
    fn index(&self, index: u32) -> &OpenRegion {
        &self.list[index as usize]
    }
}

impl std::ops::IndexMut<u32> for OpenRegions {
    #[inline(always)]
    fn index_mut(&mut self, index: u32) -> &mut OpenRegion {
        &mut self.list[index as usize]
    }
}

impl Running<'_, '_, '_, '_> {
    /// The index of the region that holds `address`, if that is one which the access may reach.
    #[inline(never)]
    pub(super) fn open_region(&mut self, access: &Access, address: u64) -> Step<Option<u32>> {
        let grid = self.executor.grid;
        let root = if grid.environment.is_strict { self.sole_root(access) } else { None };
        let Some((storage, DeviceAddress(start))) =
            self.executor.launch.storage(&mut grid.memory(), address)?
        else {
            return Ok(None);
        };
        let bytes = storage.bytes.len() as u64;
        if root.is_some_and(|root| root.wrapping_sub(start) > bytes) {
            return Ok(None);
        }
        let regions = &mut self.executor.regions;
        let index = *regions.by_address.entry(start).or_insert_with(|| {
            let is_read_only = grid.is_read_only(start);
            let region = OpenRegion { address: start, bytes, storage, is_read_only, is_changed: false };
            let index = regions.vacant.pop().unwrap_or(regions.list.len() as u32);
            match regions.list.get_mut(index as usize) {
                Some(place) => *place = region,
                None => regions.list.push(region),
            }
            index
        });
        // A GPU's allocations are adjacent, and the next call of a function may be given the one before this.
        if Access::parameters_among(access.roots) == 0 || self.executor.launch.view.is_none() {
            *regions.hint(access) = index;
        }
        Ok(Some(index))
    }
}
