//! Allocations that pile up from one line.

use crate::device::DeviceView;
use crate::{Context, TrackedAllocation};
use std::collections::BTreeMap;
use warpbook_model::{Finding, HostBug, Site};

/// Fewer are not worth a note.
const LEAST_LEAKED: usize = 4;

/// Whether each was given to a launch or to nothing, and never used again once the next had been made. The buffers of an array are
/// made together and used later, and so are left out.
fn is_left_behind(allocations: &mut [&TrackedAllocation]) -> bool {
    allocations.sort_by_key(|it| it.usage.allocated_at);
    allocations.windows(2).all(|pair| {
        let (old, new) = (&pair[0].usage, &pair[1].usage);
        (old.latest_launch.is_some() || old.used_at == 0) && old.used_at <= new.allocated_at
    })
}

impl<D: DeviceView + ?Sized> Context<D> {
    /// This is for programs. A cell's buffers are freed when they are dropped, and its variables may keep any number.
    pub fn review_leaks(&mut self) {
        let mut by_site = BTreeMap::<Site, Vec<_>>::new();
        self.allocations.live().for_each(|it| by_site.entry(it.allocated).or_default().push(it));
        by_site.remove(&Site::default());
        by_site.retain(|_, all| all.len() >= LEAST_LEAKED && is_left_behind(all));
        let leak = |(site, all): (Site, Vec<&TrackedAllocation>)| {
            let (count, bytes) = (all.len() as u64, all.iter().map(|it| it.bytes).sum());
            Finding::on_host(HostBug::Leak { count, bytes }, "", site)
        };
        let leaks: Vec<_> = by_site.into_iter().map(leak).collect();
        self.reporter.hold(leaks);
        self.report_findings();
    }
}
