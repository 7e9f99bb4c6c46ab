//! Copies to the host that bring back what nothing wrote, or only a part of a result.

use super::{Copies, GivenTo, POINTER_BYTES};
use crate::device::{DeviceView, MemoryAccess};
use crate::{AllocationKind, Context, Movement, TrackedAllocation};
use std::ops::Range;
use warpbook_model::footprint::Ranges;
use warpbook_model::host_bug::{HostLabel, ShortSize, UnwrittenCause, User};
use warpbook_model::{DataType, DeviceAddress, Finding, HostBug, Location, Site};
use warpbook_simulator::{MemoryView, Written};

/// A smaller copy from a partly written allocation may be of a field that is not always set.
const LEAST_PART: u64 = 256;

impl<D: DeviceView + ?Sized> Context<D> {
    /// The live allocation that the ranges are in, and their offsets in it from the first to the last.
    fn span_in_allocation(&self, ranges: &Ranges) -> Option<(&TrackedAllocation, Range<u64>)> {
        let span = ranges.span(0..u64::MAX)?;
        let allocation = self.allocations.holding(DeviceAddress(span.start))?;
        Some((allocation, span.start - allocation.address.0..span.end - allocation.address.0))
    }

    pub(crate) fn review_movement(&mut self, site: Site, Movement { user, from, to, .. }: &Movement) {
        let [source, target] = [from, to].map(|ranges| self.span_in_allocation(ranges));
        let is_to_host =
            *user == User::Copy && target.as_ref().is_none_or(|(it, _)| it.kind == AllocationKind::Pinned);
        let unwritten = (source.clone().filter(|_| is_to_host && from.iter().len() == 1))
            .and_then(|(allocation, range)| self.unwritten_copy(site, allocation, range));
        let [source, target] = [source, target].map(|side| side.map(|(it, range)| (it.address, range)));
        self.reporter.hold(unwritten);

        let now = self.order.tick();
        for (is_source, side) in
            [(true, source), (false, target.filter(|_| matches!(user, User::Copy | User::Fill)))]
        {
            if let Some((address, range)) = side
                && let Some(usage) = self.allocations.usage(address)
            {
                let copies = if is_source { &mut usage.downloads } else { &mut usage.uploads };
                copies.add(site, range.start, range.end - range.start);
                usage.used_at = now;
                usage.generators_read_by.take_if(|_| !is_source);
            }
        }
    }

    /// What has been written of an allocation, unless that is all of it or is not known.
    pub(crate) fn written(&self, allocation: &TrackedAllocation) -> Option<&Written> {
        match self.device.memory() {
            _ if allocation.kind != AllocationKind::Device => None,
            MemoryAccess::Simulator(simulator) => simulator.written(allocation.address),
            MemoryAccess::Gpu(_) => self.initialised.written(allocation.address),
        }
    }

    fn unwritten_copy(
        &self,
        site: Site,
        allocation: &TrackedAllocation,
        range: Range<u64>,
    ) -> Option<Finding> {
        // A command that failed has been told of already, and explains it.
        let written = self.written(allocation).filter(|_| !self.has_had_failure.get())?;
        written.gaps(range.end - 1..range.end).first()?;
        let count = |range| written.gaps(range).iter().map(|gap| gap.end - gap.start).sum::<u64>();
        let (bytes, unwritten) = (range.end - range.start, count(range.clone()));
        let launch = allocation.usage.latest_launch;
        let kernel = launch.and_then(|it| Some(self.loaded_kernel(it.kernel)?.source.name.clone()));
        let cause = if unwritten < bytes {
            let threads = launch?.threads();
            let elements =
                elements_past_grid(&launch?, bytes, bytes - unwritten).filter(|_| range.start == 0)?;
            UnwrittenCause::GridTooSmall { kernel: kernel.clone()?, threads, elements }
        } else if bytes > LEAST_PART
            || (allocation.bytes <= LEAST_PART * LEAST_PART && count(0..allocation.bytes) == allocation.bytes)
        {
            kernel.clone().map_or(UnwrittenCause::NoLaunch, UnwrittenCause::NothingWritten)
        } else {
            return None;
        };
        let bug = HostBug::UnwrittenCopy { bytes, unwritten, cause };
        let mut finding = Finding::on_host(bug, kernel.clone().unwrap_or_default(), site);
        finding.locations.push(match launch.zip(kernel) {
            Some((launch, kernel)) => Location::host(launch.site, HostLabel::Launched(kernel)),
            None => Location::host(allocation.allocated, HostLabel::Allocated(allocation.bytes)),
        });
        Some(finding)
    }

    /// The note, if all that was read of a kernel's result has a size that was most likely meant for the whole.
    pub(crate) fn short_download(&self, allocation: &TrackedAllocation) -> Option<Finding> {
        let (Copies::Alike(site, bytes), Some(launch)) =
            (allocation.usage.downloads, allocation.usage.latest_launch)
        else {
            return None;
        };
        let (kernel, needed) = (self.loaded_kernel(launch.kernel)?, allocation.bytes);
        let is_full =
            self.written(allocation).is_none_or(|written| written.gaps(needed - 1..needed).is_empty());
        let element = launch.element(&kernel.source)?;
        let size =
            short_size(bytes, needed, element).filter(|_| is_full && allocation.element == DataType::Void)?;
        let mut finding = Finding::on_host(HostBug::ShortDownload(size), "", site);
        finding.locations.push(Location::host(allocation.allocated, HostLabel::Allocated(needed)));
        Some(finding)
    }
}

/// How many elements a copy of `bytes` has, if the launch wrote one for each thread and was meant to write them all.
fn elements_past_grid(launch: &GivenTo, bytes: u64, written: u64) -> Option<u64> {
    let threads = launch.threads();
    let each = written.checked_div(threads).filter(|&each| each > 0 && each * threads == written)?;
    let elements = bytes.is_multiple_of(each).then_some(bytes / each)?;
    let lacks_a_part_of_a_block =
        launch.shape.grid.volume() > 1 && elements - threads < launch.shape.block.volume();
    (launch.was_told(elements) || lacks_a_part_of_a_block).then_some(elements)
}

/// Whether `bytes` is the number of elements in `needed` bytes, or the size of a pointer to them.
pub(super) fn short_size(bytes: u64, needed: u64, element: &DataType) -> Option<ShortSize> {
    // One element is often all that is wanted.
    let size = Some(element.size()).filter(|&size| size > 1 && size != bytes && bytes < needed)?;
    match bytes {
        _ if bytes.checked_mul(size) == Some(needed) => {
            Some(ShortSize { bytes, needed, element: Some(element.to_string()) })
        }
        POINTER_BYTES => Some(ShortSize { bytes, needed, element: None }),
        _ => None,
    }
}
