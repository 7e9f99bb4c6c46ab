//! What a `bench` shows.

use super::inspection::{caveats, totals};
use super::page::{Entry, Page, Tone};
use super::peak::Peak;
use crate::output::Bundle;
use warpbook_charts::wording::{counted, number};
use warpbook_model::profile::SECTOR_BYTES;
use warpbook_model::trial::{Labelled, Timing};

pub const NO_GPU_TIME: &str = "There is no GPU time: these are counts from the simulator.";

/// The unit that suits a time, and how many of it make a millisecond.
pub fn unit(milliseconds: f64) -> (&'static str, f64) {
    match milliseconds {
        ..1.0 => ("µs", 1e3),
        ..1000.0 => ("ms", 1.0),
        _ => ("s", 1e-3),
    }
}

pub fn time(milliseconds: f64) -> String {
    let (name, scale) = unit(milliseconds);
    format!("{} {name}", number(milliseconds * scale, 3))
}

pub fn percent(part: f64, whole: f64) -> String {
    format!("{}%", number(100.0 * part / whole, 2))
}

pub fn bench_bundle(result: &Labelled) -> Bundle {
    let mut page = Page::default();
    match &result.measurement.timing {
        Some(timing) => timed(&mut page, result, timing),
        None => {
            page.heading(&result.name());
            page.paragraph(Tone::Plain, NO_GPU_TIME);
            let counts = result.measurement.counts();
            let mut rows = totals(&result.measurement);
            let moved = ((counts.global_load_sectors + counts.global_store_sectors) * SECTOR_BYTES) as f64;
            if let Some(bytes) = result.bytes {
                let text =
                    format!("{} requested in sectors, for the {} needed", number(moved, 4), number(bytes, 4));
                rows.push(vec![Entry::prose("bytes"), Entry::prose(text)]);
            }
            if let (Some(operations), Some(bytes @ 1.0..)) = (result.operations, result.bytes) {
                rows.push(vec![
                    Entry::prose("operations a byte"),
                    Entry::prose(number(operations / bytes, 3)),
                ]);
            }
            page.table(&["", ""], &rows);
        }
    }
    caveats(&result.measurement).iter().for_each(|caveat| page.paragraph(Tone::Bad, caveat));
    page.into_bundle()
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
    let row = |(name, text): (&str, Option<String>)| Some(vec![Entry::prose(name), Entry::prose(text?)]);
    page.table(&["", ""], &rows.into_iter().filter_map(row).collect::<Vec<_>>());
    if result.bytes.is_some_and(|bytes| bytes <= device.l2_cache.into()) {
        let size = device.l2_cache >> 20;
        let note = format!(
            "The data fits in the card's L2 cache ({size} MiB), so this is not the speed of its memory."
        );
        page.paragraph(Tone::Quiet, &note);
    }
}
