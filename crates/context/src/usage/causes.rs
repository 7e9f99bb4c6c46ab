//! Adds to a kernel's finding what the host did that led to it.

use super::copies::short_size;
use super::{Copies, POINTER_BYTES};
use crate::{AllocationKind, Allocations, TrackedAllocation};
use warpbook_model::finding::{ArrayElement, GarbageSource, MemoryKind};
use warpbook_model::host_bug::{HostCause, HostLabel, ShortSize};
use warpbook_model::{Bug, DataType, Finding, Label, Location, Site};

impl Allocations {
    /// `launch` is the site of the launch that the finding is of.
    pub(crate) fn add_cause(&self, finding: &mut Finding, launch: Site) {
        let allocation = |element: &ArrayElement| {
            self.near(element.start?, 0)
                .filter(|it| element.memory == MemoryKind::Global && it.allocated != Site::default())
        };
        let (cause, location) = match &finding.bug {
            Bug::Overrun { element, .. } if let Some(allocation) = allocation(element) => {
                let Some(cause) = overrun_cause(allocation, element) else { return };
                (Some(cause), Location::host(allocation.allocated, HostLabel::Allocated(allocation.bytes)))
            }
            Bug::Uninitialized { source: GarbageSource::Memory(element), .. }
                if let Some(allocation) = allocation(element)
                    && let Copies::Alike(site, bytes) = allocation.usage.uploads
                    && let Some(size) = untyped(allocation, element)
                        .and_then(|it| short_size(bytes, allocation.bytes, it)) =>
            {
                (Some(HostCause::ShortUpload(size)), Location::host(site, HostLabel::Copied(bytes)))
            }
            Bug::UseAfterFree { element, .. }
                if let Some(site) =
                    allocation(element).and_then(|it| it.freed).filter(|&it| it != Site::default())
                    && finding.locations.iter().all(|location| location.label != Label::Freed) =>
            {
                (None, Location::host(site, HostLabel::Freed))
            }
            Bug::PartialSumDropped { .. } => {
                (None, Location::host(launch, HostLabel::Launched(finding.kernel.clone())))
            }
            _ => return,
        };
        if !finding.locations.contains(&location) {
            finding.host_cause = cause;
            finding.locations.push(location);
        }
    }
}

/// The kernel's type for the elements, if the host gave the allocation's size in bytes.
fn untyped<'a>(allocation: &TrackedAllocation, element: &'a ArrayElement) -> Option<&'a DataType> {
    let DataType::Array { of, .. } = &element.array_type else { return None };
    (allocation.element == DataType::Void && allocation.kind != AllocationKind::Variable).then_some(of)
}

fn overrun_cause(allocation: &TrackedAllocation, element: &ArrayElement) -> Option<HostCause> {
    let (of, offset) = (untyped(allocation, element)?, u64::try_from(element.offset).ok()?);
    let (size, bytes) = (Some(of.size()).filter(|&size| size > 1)?, allocation.bytes);
    if let Some((width, pitch)) = allocation.usage.rows {
        let is_in_a_row = offset % (pitch * size) < width && offset / (pitch * size) < bytes / pitch;
        return (is_in_a_row && allocation.usage.latest_launch?.was_told(pitch))
            .then_some(HostCause::PitchInElements);
    }
    // A launch that is told how many elements there really are has some other mistake.
    let launch =
        allocation.usage.latest_launch.filter(|it| bytes % size != 0 || !it.was_told(bytes / size))?;
    let needed = bytes.saturating_mul(size);
    let element = if bytes != size && (launch.was_told(bytes) || launch.threads() == bytes) {
        Some(of.to_string())
    } else if bytes == POINTER_BYTES && size < POINTER_BYTES && launch.threads() > POINTER_BYTES {
        None
    } else {
        return None;
    };
    Some(HostCause::ShortAllocation(ShortSize { bytes, needed, element }))
}
