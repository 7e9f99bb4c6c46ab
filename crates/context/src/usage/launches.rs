//! The mistakes that a launch's footprint shows, given how its memory was allocated and used before.

use crate::device::DeviceView;
use crate::order::RunningLaunch;
use crate::{Context, TrackedAllocation};
use warpbook_model::footprint::Footprint;
use warpbook_model::host_bug::HostLabel;
use warpbook_model::{Bug, DataType, Finding, HostBug, Label, Location, Parameter, Place};

fn holds_generators(parameter: &Parameter) -> bool {
    let DataType::Pointer { to, .. } = &parameter.data_type else { return false };
    matches!(&**to, DataType::Struct { name, .. } if name.starts_with("curandState"))
}

/// The width and the pitch, if the footprint is that of rows with no padding between them.
fn ignored_pitch(allocation: &TrackedAllocation, footprint: &Footprint) -> Option<(u64, u64)> {
    let (width, pitch) = allocation.usage.rows.filter(|(width, pitch)| width < pitch)?;
    let (start, rows) = (allocation.address.0, allocation.bytes / pitch);
    let spans = footprint.by_action().map(|(_, ranges)| ranges.span(start..allocation.end().0));
    let end = spans.into_iter().flatten().map(|span| span.end - start).max()?;
    // A stencil leaves out the last row.
    let ends_with_packed_rows =
        end >= 2 * width && end > width * rows.saturating_sub(2) && end <= width * rows;
    (ends_with_packed_rows && footprint.touches(start + width..start + pitch)).then_some((width, pitch))
}

impl<D: DeviceView + ?Sized> Context<D> {
    pub(crate) fn review_footprint(&mut self, running: &RunningLaunch, footprint: &Footprint) {
        let (kernel, site) = (&running.kernel.source, running.site);
        let note = |bug, allocation: &TrackedAllocation, other: Location| {
            let line = footprint.lines.iter().find(|(start, _)| *start == allocation.address);
            let place = line.map_or(Place::Host(site), |(_, line)| Place::Cuda(line.clone()));
            Finding::new(Bug::Host(bug), &kernel.name, vec![Location { place, label: Label::Bug }, other])
        };
        for (address, parameter) in kernel.pointers(&running.launch) {
            let Some(allocation) = self.allocations.holding(address) else { continue };
            let pitch = ignored_pitch(allocation, footprint).map(|(width, pitch)| {
                let allocated = Location::host(allocation.allocated, HostLabel::Allocated(allocation.bytes));
                note(HostBug::PitchIgnored { width, pitch }, allocation, allocated)
            });
            let has = |ranges: &warpbook_model::footprint::Ranges| {
                ranges.span(allocation.address.0..allocation.end().0).is_some()
            };
            let only_reads = holds_generators(parameter) && has(&footprint.reads) && !has(&footprint.writes);
            let generators =
                (only_reads && allocation.usage.generators_read_by == Some(kernel.id)).then(|| {
                    let launched = Location::host(site, HostLabel::Launched(kernel.name.clone()));
                    note(HostBug::GeneratorNotStored(parameter.name.clone()), allocation, launched)
                });
            self.reporter.hold(pitch.into_iter().chain(generators));
            let reader = only_reads.then_some(kernel.id);
            self.allocations.usage(address).into_iter().for_each(|usage| usage.generators_read_by = reader);
        }
    }
}
