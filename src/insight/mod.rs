//! Showing what the compiler made of a kernel, what its launches did, and how long they took.

mod bench;
mod comparison;
mod estimate;
mod inspection;
pub mod listing;
mod padding;
mod page;
mod peak;
#[cfg(test)]
mod tests;
mod timeline;
mod verdicts;

pub use bench::bench_bundle;
pub use comparison::comparison_bundles;
pub use inspection::inspection_bundles;
pub use timeline::{profile_bundles, timeline_bundles};

use crate::explain::Sources;
use crate::output::Bundle;
use warpbook_model::{Bug, Finding};

/// The picture that follows a race's finding.
pub fn race_bundle(finding: &Finding, sources: &Sources) -> Option<Bundle> {
    let line = |side: usize| Some(sources.place(&finding.locations.get(side)?.place)?.line());
    let Bug::Race { accesses, element, .. } = &finding.bug else { return None };
    let pair = warpbook_charts::RacePair {
        threads: accesses.map(|(thread, _)| warpbook_explain::thread_name(thread, finding.shape)),
        writes: accesses.map(|(_, action)| action != warpbook_model::profile::Action::Read),
        element: element.as_ref().map_or("the same memory".into(), warpbook_explain::element_name),
    };
    warpbook_charts::draw_race(&pair, [line(0), line(1)]).ok().map(Bundle::from)
}
