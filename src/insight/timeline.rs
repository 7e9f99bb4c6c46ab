//! What a `timeline` shows, and a profiled program.

use super::inspection::report;
use super::page::{Entry, Page, Tone};
use crate::explain::Sources;
use crate::output::Bundle;
use std::collections::BTreeMap;
use warpbook_charts::wording::{count, duration, rounded};
use warpbook_explain::estimate::card_name;
use warpbook_model::timeline::{Activity, Timeline};
use warpbook_model::trial::{Launches, Measurement};

/// An overlap that saves less than this share of the time is none to speak of.
const LEAST_OVERLAP: f64 = 0.02;
/// The table leaves out the kinds of command after these.
const MOST_ROWS: usize = 12;

/// An estimate claims fewer digits than a measurement.
fn digits(timeline: &Timeline) -> usize {
    if timeline.estimated_for.is_some() { 2 } else { 3 }
}

fn name(activity: &Activity) -> String {
    let memory = if activity.is_pageable() { "pageable" } else { "pinned" };
    match activity {
        Activity::Kernel(name) => format!("`{name}`"),
        Activity::Upload { .. } => format!("copy to the device, from {memory} memory"),
        Activity::Download { .. } => format!("copy to the host, into {memory} memory"),
        Activity::Copy { .. } => "copy on the device".into(),
        Activity::Fill { .. } => "fill".into(),
    }
}

#[derive(Default)]
struct Total {
    commands: usize,
    microseconds: f64,
    bytes: u64,
}

/// Each kernel and each kind of copy. The one that takes longest is first.
fn totals(page: &mut Page, timeline: &Timeline) {
    let mut totals: BTreeMap<String, Total> = BTreeMap::new();
    for span in &timeline.spans {
        let total = totals.entry(name(&span.activity)).or_default();
        total.commands += 1;
        total.microseconds += span.end - span.start;
        total.bytes += span.activity.clone().bytes_mut().map_or(0, |bytes| *bytes);
    }
    let mut totals = Vec::from_iter(totals);
    totals.sort_by(|a, b| b.1.microseconds.total_cmp(&a.1.microseconds));
    let row = |(name, Total { commands, microseconds, bytes }): (String, Total)| {
        let rate = (bytes > 0).then(|| rounded(bytes as f64 / microseconds / 1e3, digits(timeline)));
        let numbers = [count(commands), duration(microseconds, digits(timeline)), rate.unwrap_or_default()];
        std::iter::once(Entry::prose(name)).chain(numbers.map(Entry::number)).collect()
    };
    let time = if timeline.estimated_for.is_some() { "estimated time" } else { "measured time" };
    page.table(&["", "how many", time, "GB/s"], &Vec::from_iter(totals.into_iter().take(MOST_ROWS).map(row)));
}

fn verdict(timeline: &Timeline) -> (String, &'static str) {
    let busy: f64 = timeline.busy_stretches().iter().map(|(start, end)| end - start).sum();
    let (overlap, spans) = (timeline.overlap(), &timeline.spans);
    let is_pageable = spans.iter().any(|span| span.activity.is_pageable());
    let pageable = "The host waits for each copy of pageable memory, and such a copy is several times slower than one of \
                    pinned memory.";
    if overlap > LEAST_OVERLAP * busy {
        let [alone, together] = [busy + overlap, busy].map(|time| duration(time, digits(timeline)));
        let statement = format!(
            "Commands overlap: the device is busy for {together}. One at a time, they would take {alone}."
        );
        return (statement, if is_pageable { pageable } else { "" });
    }
    let has_one_stream = spans.iter().all(|span| span.stream == spans[0].stream);
    let has_default = spans.iter().any(|span| span.stream == warpbook_model::command::StreamId::DEFAULT);
    let reason = match () {
        () if spans.len() == 1 => "",
        () if is_pageable => pageable,
        () if has_one_stream => "The commands of one stream run one after another.",
        () if has_default => "The default stream waits for the other streams, and they wait for it.",
        () => "Commands overlap only if nothing waits between them and the card has room for both.",
    };
    ("Nothing overlaps.".into(), reason)
}

pub fn timeline_bundles(timeline: &Timeline) -> Result<Vec<Bundle>, String> {
    if timeline.spans.is_empty() {
        return Ok(vec![Bundle::text("There was no launch and no copy to draw.")]);
    }
    let title = match &timeline.estimated_for {
        Some(card) => {
            format!("About {} on {} (estimated)", duration(timeline.microseconds(), 2), card_name(card))
        }
        None => format!("{} on the GPU (measured)", duration(timeline.microseconds(), 3)),
    };
    let (mut page, (statement, reason)) = (Page::default(), verdict(timeline));
    page.callout(Tone::Neutral, &statement, reason);
    totals(&mut page, timeline);
    Ok(vec![warpbook_charts::draw_timeline(timeline, &title)?.into(), page.into_bundle()])
}

/// The report on each kernel of a program, and then its timeline.
pub fn profile_bundles(
    measurement: &Measurement,
    timeline: &Timeline,
    sources: &Sources,
) -> Result<Vec<Bundle>, String> {
    let measured = |launches: &Launches| {
        let is_own = |activity: &Activity| matches!(activity, Activity::Kernel(name) if *name == launches.profile.kernel);
        let times: Vec<_> =
            timeline.spans.iter().filter(|it| is_own(&it.activity)).map(|it| it.end - it.start).collect();
        let mean = duration(times.iter().sum::<f64>() / times.len().max(1) as f64, 3);
        let each = if launches.count > 1 { " for the average launch" } else { "" };
        (timeline.estimated_for.is_none() && !times.is_empty())
            .then(|| format!("{mean} on the GPU (measured){each}"))
    };
    let reports = if measurement.kernels.is_empty() {
        Vec::new()
    } else {
        report(measurement, "", &measured, sources)?
    };
    Ok(reports.into_iter().chain(timeline_bundles(timeline)?).collect())
}
