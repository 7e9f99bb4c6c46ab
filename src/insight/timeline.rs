//! What a `timeline` shows, and a profiled program.

use super::inspection::report;
use super::page::{Page, Tone};
use crate::explain::Sources;
use crate::output::Bundle;
use warpbook_charts::wording::duration;
use warpbook_explain::estimate::card_name;
use warpbook_model::timeline::{Activity, Timeline};
use warpbook_model::trial::{Launches, Measurement};

/// An overlap that saves less than this share of the time is none to speak of.
const LEAST_OVERLAP: f64 = 0.02;

fn verdict(timeline: &Timeline) -> (String, &'static str) {
    let digits = if timeline.estimated_for.is_some() { 2 } else { 3 };
    let busy: f64 = timeline.busy_stretches().iter().map(|(start, end)| end - start).sum();
    let (overlap, spans) = (timeline.overlap(), &timeline.spans);
    let is_pageable = spans.iter().any(|span| span.activity.is_pageable());
    let pageable = "The host waits for each copy of pageable memory, and such a copy is several times slower than one of \
                    pinned memory.";
    if overlap > LEAST_OVERLAP * busy {
        let [alone, together] = [busy + overlap, busy].map(|time| duration(time, digits));
        let statement = format!(
            "Commands overlap: the device is busy for {together}, and for {alone} with one at a time."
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
    let reports =
        if measurement.names.is_empty() { Vec::new() } else { report(measurement, "", &measured, sources)? };
    Ok(reports.into_iter().chain(timeline_bundles(timeline)?).collect())
}
