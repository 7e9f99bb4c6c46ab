//! The part of a report that gives a kernel's estimated time, what limits it, and how busy each unit is.

use super::page::{Entry, Page, Tone};
use crate::explain::Sources;
use warpbook_charts::wording::{counted, duration, number};
use warpbook_explain::estimate::{bottleneck, card_name, gap, unit_name};
use warpbook_model::estimate::{Bottleneck, Estimate, Placement};
use warpbook_model::trial::{Launches, Measurement};

const MOST_UNITS: usize = 5;
const MOST_LINES: usize = 3;
/// A unit or a line with a smaller share than this is not shown.
pub const LEAST_SHARE: f64 = 0.02;

/// "about 410 µs on an H100 (estimated)"
pub fn about(microseconds: f64, card: &str) -> String {
    format!("about {} on {} (estimated)", duration(microseconds, 2), card_name(card))
}

pub fn whole_percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// Whether the bottleneck is a fault of the kernel or of its launch, and not just where its work goes.
pub fn is_fault(estimate: &Estimate) -> bool {
    use Bottleneck::*;
    !matches!(estimate.bottleneck, Launch | Busy(_) | Latency(_) | SharedMemory)
}

/// The estimate of all the work, if that is more than one kernel's launches one after another.
pub fn total(page: &mut Page, measurement: &Measurement) {
    let Some(microseconds) = measurement.estimated_microseconds else { return };
    if measurement
        .slowest()
        .is_none_or(|slowest| (microseconds / slowest.estimated_microseconds - 1.0).abs() > 1e-3)
    {
        page.paragraph(
            Tone::Plain,
            &format!("All the work takes {}.", about(microseconds, &measurement.card)),
        );
    }
    if measurement.library_microseconds > 0.0 {
        let time = duration(measurement.library_microseconds, 2);
        let note = format!(
            "NVIDIA's libraries take about {time} of that, going by recordings of them. They have no counts."
        );
        page.paragraph(Tone::Quiet, &note);
    }
}

/// `measured` is a sentence that takes the estimate's place as the headline.
pub fn headline(page: &mut Page, launches: &Launches, measured: Option<&str>) {
    let estimate = &launches.estimate;
    let (statement, advice) = bottleneck(estimate);
    let all = if launches.count > 1 {
        format!(" for {} launches", number(launches.count as f64, 9))
    } else {
        String::new()
    };
    let time = format!("{}{all}", about(launches.estimated_microseconds, &estimate.card));
    let tone = if is_fault(estimate) { Tone::Bad } else { Tone::Neutral };
    match measured {
        Some(measured) => {
            page.callout(tone, measured, &format!("The model gives {time}: {statement}. {advice}"))
        }
        None => page.callout(tone, &format!("{time}: {statement}"), &advice),
    }
    estimate.gaps.iter().for_each(|&it| page.paragraph(Tone::Quiet, gap(it)));
}

fn placement(placement: &Placement) -> String {
    let Placement { fitting_blocks, limit, resident_warps, most_warps, .. } = placement;
    let registers =
        placement.registers.map(|count| format!("{count} registers a thread. ")).unwrap_or_default();
    let room = counted(*fitting_blocks as usize, "such block");
    let limit = match &**limit {
        "blocks" => "the most that it can hold".into(),
        resource => format!("limited by its {resource}"),
    };
    let waves = match placement.waves() {
        ..=1.0 => "All blocks run at once".into(),
        waves => format!("The grid takes {} waves", number(waves, 2)),
    };
    format!(
        "{registers}A multiprocessor has room for {room} ({limit}). {waves}, and the fullest multiprocessor has \
         {resident_warps} of its {most_warps} warps."
    )
}

pub fn units(page: &mut Page, estimate: &Estimate) {
    let row = |name, share| vec![Entry::prose(name), Entry::bar(share), Entry::number(whole_percent(share))];
    let used = estimate.placement.blocks as f64 / f64::from(estimate.placement.multiprocessors);
    let shown = estimate.busy.iter().take(MOST_UNITS).filter(|(_, share)| *share >= LEAST_SHARE);
    let rows = shown.map(|&(unit, share)| row(unit_name(unit), share));
    let rows = (used < 1.0).then(|| row("multiprocessors with a block", used)).into_iter().chain(rows);
    page.table(&["unit", "busy (estimated)", ""], &rows.collect::<Vec<_>>());
    page.paragraph(Tone::Quiet, &placement(&estimate.placement));
}

pub fn costliest_lines(page: &mut Page, estimate: &Estimate, sources: &Sources) {
    let row = |(line, share): &(_, f64)| {
        let span = sources.cuda(line).filter(|_| *share >= LEAST_SHARE)?;
        let text = span.source.text.split('\n').nth(span.line() - 1)?.trim();
        Some(vec![
            Entry::number(whole_percent(*share)),
            Entry::number(span.line()).toned(Tone::Quiet),
            Entry::code(text),
        ])
    };
    page.table(
        &["cost", "line", "source"],
        &estimate.lines.iter().take(MOST_LINES).filter_map(row).collect::<Vec<_>>(),
    );
}
