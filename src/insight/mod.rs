//! Showing what the compiler made of a kernel, what its launches did, and how long they took.

mod bench;
mod comparison;
mod inspection;
pub mod listing;
mod page;
mod peak;
#[cfg(test)]
mod tests;
mod verdicts;

pub use bench::bench_bundle;
pub use comparison::comparison_bundles;
pub use inspection::inspection_bundles;

use crate::explain::Sources;
use crate::output::Bundle;
use warpbook_model::Finding;

/// The picture that follows a race's finding.
pub fn race_bundle(finding: &Finding, sources: &Sources) -> Option<Bundle> {
    let line = |side: usize| Some(sources.place(&finding.locations.get(side)?.place)?.line());
    warpbook_charts::draw_race(finding.race.as_ref()?, [line(0), line(1)]).ok().map(Bundle::from)
}
