//! Traces a program's finding back to an earlier call that caused it.

use crate::calls::Address;
use crate::channel::Frames;
use crate::lines::Lines;
use std::collections::HashSet;
use warpbook_model::finding::NullCause;
use warpbook_model::host_bug::{HostCause, HostLabel};
use warpbook_model::{Bug, Finding, FindingKind, HostBug, Label, Location, Place, Site};

struct FailedAllocation {
    /// The address of the pointer that it has left null.
    result: Address,
    bytes: u64,
    site: Site,
    function: String,
}

#[derive(Default)]
pub struct Causes {
    failed: Option<FailedAllocation>,
    launches: HashSet<Site>,
    /// The frees that an argument's destructor has made, and that have been told of.
    told_frees: HashSet<Site>,
}

impl Causes {
    pub fn launched(&mut self, site: Site) {
        self.launches.insert(site);
    }

    pub fn allocation_failed(&mut self, function: &str, site: Site, result: Address, bytes: u64) {
        self.failed.get_or_insert(FailedAllocation { result, bytes, site, function: function.into() });
    }

    /// A program that tries again for the same pointer has seen to its failure.
    pub fn allocated(&mut self, result: Address) {
        self.failed.take_if(|failed| failed.result == result);
    }

    /// The finding to tell in place of this one. There is none if its cause has been told already.
    pub fn trace(&mut self, finding: Finding, lines: &Lines, sites: &[Frames]) -> Option<Finding> {
        match (finding.kind(), &self.failed) {
            _ if matches!(
                finding.bug,
                Bug::NullPointer { cause: Some(NullCause::HeapFull { .. }), .. } | Bug::NullCall
            ) =>
            {
                Some(finding)
            }
            (FindingKind::NullPointer, Some(failed)) => failed.in_place_of(finding),
            (FindingKind::UseAfterFree | FindingKind::InvalidFree, _) => {
                self.with_destructor(finding, lines, sites)
            }
            _ => Some(finding),
        }
    }

    fn with_destructor(&mut self, mut finding: Finding, lines: &Lines, sites: &[Frames]) -> Option<Finding> {
        let frames = |site: Site| &sites[site.build as usize];
        let freed = finding.locations.iter().find_map(|location| match location {
            &Location { place: Place::Host(site), label: Label::Host(HostLabel::Freed) } => Some(site),
            _ => None,
        });
        let destroyed = freed.and_then(|site| Some((site, lines.caller_of_destructor(frames(site))?)));
        let Some((freed, line)) = destroyed else { return Some(finding) };
        let Some(&launch) =
            self.launches.iter().find(|&&it| lines.trace(frames(it)).line.as_ref() == Some(&line))
        else {
            return Some(finding);
        };
        finding.host_cause = Some(HostCause::ArgumentDestroyed);
        finding.locations.insert(0, Location::host(launch, HostLabel::ArgumentCopied));
        self.told_frees.insert(freed).then_some(finding)
    }
}

impl FailedAllocation {
    fn in_place_of(&self, null_use: Finding) -> Option<Finding> {
        let mut finding =
            Finding::on_host(HostBug::FailedAllocation { bytes: self.bytes }, &self.function, self.site);
        let used = null_use.locations.into_iter().take(1);
        finding.locations.extend(used.map(|it| Location { label: Label::Host(HostLabel::NullUsed), ..it }));
        // A negative size has a finding of its own.
        warpbook_context::check_size(self.site, self.bytes, true).is_ok().then_some(finding)
    }
}
