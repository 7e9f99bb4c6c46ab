//! What a `compare` shows: bars or a roofline, and then a table. Times are compared where there are any.

use super::bench::{NO_GPU_TIME, percent, time, unit};
use super::inspection::{caveats, constant_loads};
use super::page::{Entry, Page, Tone};
use super::peak::Peak;
use crate::output::Bundle;
use warpbook_charts::wording::{count, number};
use warpbook_model::plot::{Axis, Body, Figure, Sample, Series, Style};
use warpbook_model::trial::{Comparison, Labelled, Measurement};

type Cost = (&'static str, fn(&Measurement) -> u64);

/// The counts that stand in for time.
const COSTS: [Cost; 5] = [
    ("global sectors", |run| run.counts().global_load_sectors + run.counts().global_store_sectors),
    ("shared passes", |run| run.counts().shared_load_wavefronts + run.counts().shared_store_wavefronts),
    ("constant passes", |run| constant_loads(run).1),
    ("instructions", |run| run.counts().instructions),
    ("atomics", |run| run.counts().atomics),
];
const CAUSES: [Cost; 3] = [
    ("bank conflicts", |run| run.counts().shared_load_conflicts + run.counts().shared_store_conflicts),
    ("divergent branches", |run| run.counts().divergent_branches),
    ("barriers", |run| run.counts().barriers),
];

/// The error is a sentence for the learner.
pub fn comparison_bundles(comparison: &Comparison) -> Result<Vec<Bundle>, String> {
    let results = &comparison.results[..];
    let times: Vec<_> = results.iter().filter_map(Labelled::median_ms).collect();
    if results.is_empty() {
        return Err("`compare` was given no results".into());
    }
    if ![0, results.len()].contains(&times.len()) {
        return Err(
            "`compare` cannot set GPU times beside the simulator's counts. Run them on one device".into()
        );
    }
    let mut figure = match (comparison.as_roofline, times.is_empty()) {
        (true, _) => roofline(results)?,
        (false, true) => count_bars(results),
        (false, false) => time_bars(results, &times),
    };
    if let Some(title) = &comparison.title {
        figure.title = title.clone();
    }

    let mut page = Page::default();
    if times.is_empty() {
        page.paragraph(Tone::Plain, NO_GPU_TIME);
        count_table(&mut page, results);
    } else {
        time_table(&mut page, results, &times);
    }
    for result in results {
        for caveat in caveats(&result.measurement) {
            page.paragraph(Tone::Bad, &format!("{}: {caveat}", result.name()));
        }
    }
    Ok(vec![warpbook_charts::draw(&figure)?.into(), page.into_bundle()])
}

fn bars(results: &[Labelled], title: String, label: &str, samples: Vec<Sample>) -> Figure {
    let body = Body::Bars { labels: results.iter().map(Labelled::name).collect(), samples };
    Figure { title, y: Axis { label: label.into(), log: false }, ..Figure::new(body) }
}

fn time_bars(results: &[Labelled], times: &[f64]) -> Figure {
    let (name, scale) = unit(times.iter().copied().fold(0.0, f64::max));
    let sample = Sample { name: String::new(), values: times.iter().map(|time| time * scale).collect() };
    let title = format!("Time on the {}", results[0].measurement.device.name);
    bars(results, title, &format!("median time ({name})"), vec![sample])
}

fn count_bars(results: &[Labelled]) -> Figure {
    let of = |(name, cost): &Cost| (*name, results.iter().map(|r| cost(&r.measurement)).collect::<Vec<_>>());
    let mut differing: Vec<_> =
        COSTS.iter().map(of).filter(|(_, all)| all.iter().any(|one| *one != all[0])).collect();
    if differing.is_empty() {
        differing.push(of(&COSTS[0]));
    }
    let title = "Counts from the simulator (no GPU time)".to_owned();
    if let [(name, all)] = &differing[..] {
        let sample = Sample { name: String::new(), values: all.iter().map(|&one| one as f64).collect() };
        return bars(results, title, name, vec![sample]);
    }
    let share = |(name, all): &(&str, Vec<u64>)| {
        let most = all.iter().copied().max().unwrap_or(1) as f64;
        Sample {
            name: (*name).into(),
            values: all.iter().map(|&one| (1e3 * one as f64 / most).round() / 10.0).collect(),
        }
    };
    bars(results, title, "% of the largest", differing.iter().map(share).collect())
}

/// With no time, each point is put on the roof: the most that its intensity allows.
fn roofline(results: &[Labelled]) -> Result<Figure, String> {
    let (device, is_timed) = (&results[0].measurement.device, results[0].median_ms().is_some());
    let peak = if is_timed { Peak::of(device) } else { Some(Peak::H100) };
    let peak =
        peak.ok_or_else(|| format!("the {} does not tell its clocks, so it has no roof", device.name))?;
    let intensity = |result: &Labelled| match (result.operations, result.bytes) {
        (Some(operations @ 1.0..), Some(bytes @ 1.0..)) => Ok(operations / bytes),
        _ => Err(format!(
            "a roofline needs the work of each result. Give `{}` its `.bytes(…)` and `.operations(…)` after `bench`",
            result.name()
        )),
    };
    let across = results.iter().map(intensity).collect::<Result<Vec<_>, _>>()?;
    let (title, label, scale) = match is_timed {
        true => (format!("Roofline of the {}", device.name), "GFLOP/s", 1.0),
        false => (
            "The most that each could reach on an H100 (no GPU time)".into(),
            "% of peak arithmetic",
            100.0 / peak.gflop_per_s,
        ),
    };
    let up =
        results.iter().zip(&across).map(|(result, &x)| result.gflop_per_s().unwrap_or(peak.roof(x)) * scale);
    let mut points = Series::new(Style::Points, Some(across.iter().copied().collect()), up.collect());
    points.labels = results.iter().map(Labelled::name).collect();

    let (least, most) = across.iter().fold((peak.ridge(), peak.ridge()), |(a, b), &x| (x.min(a), x.max(b)));
    let corners = [least / 4.0, peak.ridge(), most * 8.0];
    let heights = corners.iter().map(|&x| peak.roof(x) * scale).collect();
    let mut roof = Series::new(Style::Reference, Some(corners.into_iter().collect()), heights);
    roof.name = format!("{} GB/s, then {} GFLOP/s", number(peak.gb_per_s, 3), number(peak.gflop_per_s, 3));
    let axis = |label: &str| Axis { label: label.into(), log: true };
    Ok(Figure { title, x: axis("operations a byte"), y: axis(label), body: Body::Chart(vec![roof, points]) })
}

fn time_table(page: &mut Page, results: &[Labelled], times: &[f64]) {
    let row = |(result, median): (&Labelled, &f64)| {
        let peak = Peak::of(&result.measurement.device);
        let (low, high) = result.measurement.timing.as_ref().map_or((0.0, 0.0), |timing| timing.spread);
        let mut texts = vec![
            Some(time(*median)),
            Some(format!("±{:.1}%", 50.0 * (high - low) / median)),
            Some(format!("{}×", number(times[0] / median, 3))),
        ];
        for (rate, most) in [
            (result.gb_per_s(), peak.map(|p| p.gb_per_s)),
            (result.gflop_per_s(), peak.map(|p| p.gflop_per_s)),
        ] {
            texts.extend([
                rate.map(|rate| number(rate, 3)),
                rate.zip(most).map(|(rate, most)| percent(rate, most)),
            ]);
        }
        let numbers = texts.into_iter().map(|text| Entry::number(text.unwrap_or_default()));
        std::iter::once(Entry::prose(result.name())).chain(numbers).collect()
    };
    let head = ["", "median", "spread", "speed-up", "GB/s", "of peak", "GFLOP/s", "of peak"];
    page.table(&head, &results.iter().zip(times).map(row).collect::<Vec<_>>());
}

fn count_table(page: &mut Page, results: &[Labelled]) {
    let is_used = |(_, cost): &&Cost| results.iter().any(|result| cost(&result.measurement) > 0);
    let columns: Vec<_> = COSTS.iter().chain(&CAUSES).filter(is_used).collect();
    let row = |result: &Labelled| {
        let numbers =
            columns.iter().map(|(_, cost)| Entry::number(count(cost(&result.measurement) as usize)));
        std::iter::once(Entry::prose(result.name())).chain(numbers).collect()
    };
    let head: Vec<_> = std::iter::once("").chain(columns.iter().map(|(name, _)| *name)).collect();
    page.table(&head, &results.iter().map(row).collect::<Vec<_>>());
}
