//! Loads and stores whose [addresses](super::addresses) are regular, for one warp or for several at once.

use super::addresses::{Addresses, Array, Places, WarpMask};
use super::{Action, Backing, BlockState, Executor, GlobalAccess, Line, OpenRegion, Step};
use crate::code::Access;
use crate::lanes::{Registers, lanes};
use crate::memory::address::SHARED_SLOT_BITS;
use crate::speculate::Touch;
use std::sync::atomic::Ordering::Relaxed;

/// A [plain](Access::is_plain) load or store by up to `N` warps of one block.
pub struct Request<'a, L, const N: usize> {
    pub block: &'a BlockState,
    pub access: &'a Access,
    pub warps: &'a mut [Registers],
    pub addresses: &'a Addresses<N>,
    pub line: L,
}

impl Executor<'_, '_, '_> {
    /// The array that the regular warps reach, if they all reach the same one and it is at hand.
    #[inline(always)]
    fn places<'a, const N: usize>(
        &mut self,
        addresses: &'a Addresses<N>,
        access: &Access,
    ) -> Option<(Backing, Places<'a, N>)> {
        let address = addresses.first(access)?;
        let (backing, array) = if access.is_shared {
            let slot = self.grid.shared.get((address >> SHARED_SLOT_BITS) as usize)?;
            let (address, bytes) = (slot.address.into(), slot.bytes.into());
            (Backing::Shared, Array { address, bytes, origin: slot.place as usize })
        } else {
            let index = self.regions.guess(access, address)?;
            let region = Some(&self.regions[index]).filter(|region| region.storage.fetched.is_none())?;
            (Backing::Global(index), Array { address: region.address, bytes: region.bytes, origin: 0 })
        };
        let places = addresses.within(array, access)?;
        if let Backing::Global(index) = backing
            && N > 1
            && !access.memo.is_known
        {
            // The next block, or the next trip round a loop, most likely moves on by as much as this one has.
            let step = self.regions.step_since_last(access, address);
            places.prefetch(&self.regions[index].storage.bytes, step);
        }
        Some((backing, places))
    }

    /// The word at an address of global memory, if reading it needs no check beyond those that are made here.
    #[inline(always)]
    pub(super) fn load_unchanging(&mut self, access: &Access, address: u64) -> Option<u32> {
        let address = address.wrapping_add_signed(access.offset);
        let index = self.regions.guess(access, address)?;
        let OpenRegion { storage, is_read_only, bytes, address: start, .. } = &self.regions[index];
        let place = (address - start) as usize;
        let is_valid = access.bytes == 4 && address.is_multiple_of(4) && place as u64 + 4 <= *bytes;
        let is_unseen = *is_read_only && !self.announces_accesses && storage.fetched.is_none();
        let is_set = || storage.written.marks().is_none_or(|marks| marks[place / 4].load(Relaxed) == 0xF);
        (is_valid && is_unseen && (!self.keeps_marks() || is_set())).then(|| storage.bytes.get(place))
    }

    /// Returns the warps whose access it has done.
    #[inline(always)]
    pub(super) fn transfer_regular<const N: usize>(
        &mut self,
        request: Request<impl Fn() -> Line, N>,
        action: Action,
    ) -> Step<WarpMask> {
        if action == Action::Read { self.load_regular(request) } else { self.store_regular(request) }
    }

    #[inline(always)]
    fn load_regular<const N: usize>(&mut self, request: Request<impl Fn() -> Line, N>) -> Step<WarpMask> {
        let Request { block, access, addresses, .. } = request;
        let Some((backing, mut places)) = self.places(addresses, access) else { return Ok(0) };
        let bytes = match backing {
            Backing::Global(index) => {
                let region = &self.regions[index];
                if let Some(marks) = region.storage.written.marks().filter(|_| self.keeps_marks()) {
                    places.keep_written(marks, access.words());
                }
                if self.speculation.is_some() && !region.is_read_only || self.announces_accesses {
                    self.vectors.run(
                        #[inline(always)]
                        || self.note_global(&request, (index, &places), Action::Read),
                    )?;
                }
                &self.regions[index].storage.bytes
            }
            _ => &block.shared,
        };
        places.load(bytes, request.warps, access);
        if backing == Backing::Shared
            && let Some(mut screen) = Self::screen_for_shared(&mut self.speculation, block, Action::Read)?
        {
            screen.loaded_by_warps(request.warps, access, &places)?;
        }
        Ok(places.warps())
    }

    #[inline(always)]
    fn store_regular<const N: usize>(&mut self, request: Request<impl Fn() -> Line, N>) -> Step<WarpMask> {
        let Request { block, access, addresses, .. } = request;
        let Some((backing, places)) = self.places(addresses, access) else { return Ok(0) };
        let places = places.for_storing(backing == Backing::Shared);
        let bytes = match backing {
            Backing::Global(index) if self.regions[index].is_changed && places.warps() != 0 => {
                self.note_global(&request, (index, &places), Action::Write)?;
                let storage = &self.regions[index].storage;
                if let Some(marks) = storage.written.marks().filter(|_| self.keeps_marks()) {
                    places.mark_written(marks, access.words());
                }
                &storage.bytes
            }
            Backing::Shared => {
                if let Some(mut screen) =
                    Self::screen_for_shared(&mut self.speculation, block, Action::Write)?
                {
                    let latest_first =
                        (0..request.warps.len()).rev().filter(|it| places.warps() >> it & 1 == 1);
                    for index in latest_first {
                        screen.forget_read(
                            places.regular(index, request.warps[index].mask),
                            access.bytes,
                            request.warps[index].warp,
                        );
                    }
                    for index in lanes(places.warps()) {
                        let registers = &request.warps[index];
                        screen.enter(&places.regular(index, registers.mask), access.bytes, registers.warp)?;
                    }
                }
                &block.shared
            }
            _ => return Ok(0),
        };
        places.store(bytes, request.warps, access);
        self.changes += 1;
        Ok(places.warps())
    }

    /// Tells the speculation and the observers of an access to an open region, before it happens.
    #[inline(always)]
    fn note_global<const N: usize>(
        &mut self,
        request: &Request<impl Fn() -> Line, N>,
        (index, places): (u32, &Places<N>),
        action: Action,
    ) -> Step {
        let (region, access, warps) = (&self.regions[index], request.access, &*request.warps);
        if let Some(speculation) = self.speculation.as_deref_mut().filter(|_| !region.is_read_only) {
            let touch = if action == Action::Read { Touch::Read } else { Touch::Write };
            let mut touching =
                speculation.touching((index, region), (touch, access.bytes), request.block, || {
                    places.adjacent | places.strided == 0
                })?;
            for index in lanes(places.warps()) {
                touching.enter(&places.regular(index, warps[index].mask), warps[index].warp)?;
            }
        }
        if self.announces_accesses {
            let has_changed =
                action == Action::Write && places.would_change(&region.storage.bytes, warps, access);
            let (mut observers, line) = (self.launch.observers.borrow_mut(), (request.line)());
            for number in lanes(places.warps()) {
                let places = &places.regular(number, warps[number].mask);
                let event = GlobalAccess { access, index, region, places, action, has_changed, line };
                observers.regular_access(self.grid, &event);
            }
        }
        Ok(())
    }
}
