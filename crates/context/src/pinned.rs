//! The pinned memory of cells. It is in the device's process, so a cell reads and writes it through commands.

use crate::device::{Device, Result};
use crate::{AllocationKind, Context};
use warpbook_model::command::Submission;
use warpbook_model::host_bug::Role;
use warpbook_model::{Allocation, DataType, DeviceAddress, Site};

impl<D: Device + ?Sized> Context<D> {
    /// Zero bytes give the null address.
    pub fn allocate_pinned(&mut self, bytes: u64, element: DataType, site: Site) -> Result<DeviceAddress> {
        if bytes == 0 {
            return Ok(DeviceAddress(0));
        }
        self.check_room(bytes)?;
        let address = self.device.allocate_pinned(bytes, &element)?;
        self.track_allocation(
            Allocation { address, bytes, element, name: None },
            AllocationKind::Pinned,
            site,
        );
        Ok(address)
    }

    /// Checks an upload or a download that stands for the host's own write or read. It waits for nothing.
    pub(crate) fn start_host_access(
        &mut self,
        &Submission { site, ref command, .. }: &Submission,
    ) -> Result<()> {
        for (role, range) in [(Role::Source, command.source()), (Role::Destination, command.target())] {
            if let Some(range) = range {
                self.allocations.check_range(site, role, range, true)?;
                self.check_host_access(site, range, role == Role::Destination);
            }
        }
        Ok(())
    }
}
