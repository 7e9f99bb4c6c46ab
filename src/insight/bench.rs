//! What a `bench` shows.

use super::estimate;
use super::inspection::{caveats, sampling, totals};
use super::page::{Entry, Page, Tone};
use super::peak::Peak;
use crate::explain::Sources;
use crate::output::Bundle;
use warpbook_charts::wording::{counted, duration, number, rounded};
use warpbook_model::profile::SECTOR_BYTES;
use warpbook_model::trial::{Labelled, Timing};

pub const NO_GPU_TIME: &str =
    "There is no GPU time: the times are estimates, and the counts are the simulator's.";

pub fn time(milliseconds: f64) -> String {
    duration(1e3 * milliseconds, 3)
}

pub fn percent(part: f64, whole: f64) -> String {
    format!("{}%", number(100.0 * part / whole, 2))
}

pub fn bench_bundle(result: &Labelled, sources: &Sources) -> Bundle {
    let (mut page, measurement) = (Page::default(), &result.measurement);
    match &measurement.timing {
        Some(timing) => timed(&mut page, result, timing),
        None => page.heading(&result.name()),
    }
    estimate::total(&mut page, measurement);
    if let Some(slowest) = measurement.slowest() {
        if measurement.kernels.len() > 1 && !measurement.is_led_by_library() {
            page.paragraph(Tone::Plain, &format!("`{}` takes longest.", slowest.profile.kernel));
        }
        estimate::headline(&mut page, slowest, measurement.timing.as_ref().map(|_| "What limits it"));
        estimate::units(&mut page, &slowest.estimate);
        estimate::costliest_lines(&mut page, &slowest.estimate, sources);
    }
    if measurement.timing.is_none() {
        counted_work(&mut page, result);
    }
    caveats(measurement).iter().for_each(|caveat| page.paragraph(Tone::Bad, caveat));
    page.into_bundle()
}

/// Billions in a second, by the estimate.
pub fn estimated_rate(result: &Labelled, amount: Option<f64>) -> Option<f64> {
    Some(amount? / result.measurement.estimated_microseconds? / 1e3)
}

fn counted_work(page: &mut Page, result: &Labelled) {
    let counts = result.measurement.counts();
    let moved = ((counts.global_load_sectors + counts.global_store_sectors) * SECTOR_BYTES) as f64;
    let needed =
        |bytes| format!("{} requested in sectors, for the {} needed", number(moved, 4), number(bytes, 4));
    let rate = |amount, unit| {
        Some(format!("about {} {unit} (estimated)", rounded(estimated_rate(result, amount)?, 2)))
    };
    let intensity = result.operations.zip(result.bytes.filter(|&bytes| bytes >= 1.0));
    let rows = [
        ("bytes", result.bytes.filter(|_| result.measurement.library_microseconds == 0.0).map(needed)),
        ("operations a byte", intensity.map(|(operations, bytes)| number(operations / bytes, 3))),
        ("memory", rate(result.bytes, "GB/s")),
        ("arithmetic", rate(result.operations, "GFLOP/s")),
    ];
    page.table(&["", ""], &totals(&result.measurement).into_iter().chain(named(rows)).collect::<Vec<_>>());
    sampling(page, &result.measurement);
    page.paragraph(Tone::Quiet, NO_GPU_TIME);
}

/// The rows that have a text.
fn named<const N: usize>(rows: [(&str, Option<String>); N]) -> impl Iterator<Item = Vec<Entry>> {
    rows.into_iter().filter_map(|(name, text)| Some(vec![Entry::prose(name), Entry::prose(text?)]))
}

fn timed(page: &mut Page, result: &Labelled, timing: &Timing) {
    let (device, peak) = (&result.measurement.device, Peak::of(&result.measurement.device));
    page.heading(&format!("{}: {}", result.name(), time(timing.median)));
    let rate = |rate: f64, unit, peak: Option<f64>| {
        let share = peak.map(|peak| format!(", {} of the peak of {}", percent(rate, peak), number(peak, 3)));
        format!("{} {unit}{}", number(rate, 3), share.unwrap_or_default())
    };
    let (samples, runs) =
        (counted(timing.samples as usize, "sample"), counted(timing.runs_in_sample as usize, "run"));
    let rows = [
        ("median", Some(format!("{}, from {samples} of {runs}", time(timing.median)))),
        ("spread", Some(format!("{} to {} (the middle half)", time(timing.spread.0), time(timing.spread.1)))),
        ("memory", result.gb_per_s().map(|value| rate(value, "GB/s", peak.map(|peak| peak.gb_per_s)))),
        (
            "arithmetic",
            result.gflop_per_s().map(|value| rate(value, "GFLOP/s", peak.map(|peak| peak.gflop_per_s))),
        ),
        ("device", Some(device.name.clone())),
    ];
    page.table(&["", ""], &named(rows).collect::<Vec<_>>());
    if result.bytes.is_some_and(|bytes| bytes <= device.l2_cache.into()) {
        let size = device.l2_cache >> 20;
        let note = format!(
            "The data fits in the card's L2 cache ({size} MiB), so this is not the speed of its memory."
        );
        page.paragraph(Tone::Quiet, &note);
    }
}
