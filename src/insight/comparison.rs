//! What a `compare` shows: bars or a roofline, and then a table. Where nothing was measured, estimates are compared.

use super::bench::{NO_GPU_TIME, estimated_rate, percent, time};
use super::inspection::{caveats, constant_loads, sampling_of_all};
use super::page::{Entry, Page, Tone};
use super::peak::Peak;
use crate::output::Bundle;
use warpbook_charts::wording::{count, duration, number, rounded, significant, time_unit};
use warpbook_explain::estimate::{card_name, gap};
use warpbook_model::plot::{Axis, Body, Figure, Sample, Series, Style};
use warpbook_model::trial::{Comparison, Labelled, Measurement};

type Cost = (&'static str, fn(&Measurement) -> u64);

const COUNTS: [Cost; 8] = [
    ("global sectors", |run| run.counts().global_load_sectors + run.counts().global_store_sectors),
    ("shared passes", |run| run.counts().shared_load_wavefronts + run.counts().shared_store_wavefronts),
    ("constant passes", |run| constant_loads(run).1),
    ("instructions", |run| run.counts().instructions),
    ("atomics", |run| run.counts().atomics),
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
            "`compare` cannot set measured times beside estimates. Use `bench` for all, or `inspect` for all"
                .into(),
        );
    }
    let estimated_for = times.is_empty().then_some(&*results[0].measurement.card);
    let mut figure =
        if comparison.as_roofline { roofline(results, estimated_for)? } else { bars(results, estimated_for) };
    if let Some(title) = &comparison.title {
        figure.title = title.clone();
    }

    let mut page = Page::default();
    if times.is_empty() {
        estimate_table(&mut page, results);
        count_table(
            &mut page,
            &Vec::from_iter(results.iter().filter(|it| !it.measurement.kernels.is_empty()).cloned()),
        );
        sampling_of_all(&mut page, results.iter().map(|result| &*result.measurement));
        page.paragraph(Tone::Quiet, NO_GPU_TIME);
    } else {
        time_table(&mut page, results, &times);
    }
    for result in results {
        let estimated = result.measurement.kernels.iter().filter(|_| times.is_empty());
        let gaps = estimated.flat_map(|launches| &launches.estimate.gaps).map(|&it| gap(it).to_owned());
        for caveat in caveats(&result.measurement).into_iter().chain(gaps) {
            page.paragraph(Tone::Bad, &format!("{}: {caveat}", result.name()));
        }
    }
    Ok(vec![warpbook_charts::draw(&figure)?.into(), page.into_bundle()])
}

/// Measured, or else estimated.
fn microseconds(result: &Labelled) -> f64 {
    result
        .median_ms()
        .map(|time| 1e3 * time)
        .or(result.measurement.estimated_microseconds)
        .unwrap_or(f64::NAN)
}

fn bars(results: &[Labelled], estimated_for: Option<&str>) -> Figure {
    let (unit, scale) = time_unit(results.iter().map(microseconds).fold(0.0, f64::max));
    let (title, label, digits) = match estimated_for {
        Some(card) => (format!("Estimated time on {}", card_name(card)), "estimated time", 2),
        None => (format!("Time on the {}", results[0].measurement.device.name), "median time", 6),
    };
    let value = |result| significant(microseconds(result) * scale, digits);
    let samples = vec![Sample { name: String::new(), values: results.iter().map(value).collect() }];
    let body = Body::Bars { labels: results.iter().map(Labelled::name).collect(), samples };
    Figure { title, y: Axis { label: format!("{label} ({unit})"), log: false }, ..Figure::new(body) }
}

fn roofline(results: &[Labelled], estimated_for: Option<&str>) -> Result<Figure, String> {
    let device = &results[0].measurement.device;
    let peak = estimated_for.map_or(Peak::of(device), Peak::of_card);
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
    let (title, label) = match estimated_for {
        Some(card) => (format!("Roofline of {}, with estimated times", card_name(card)), "estimated GFLOP/s"),
        None => (format!("Roofline of the {}", device.name), "GFLOP/s"),
    };
    let up = results.iter().map(|result| result.operations.unwrap_or(f64::NAN) / microseconds(result) / 1e3);
    let mut points = Series::new(Style::Points, Some(across.iter().copied().collect()), up.collect());
    points.labels = results.iter().map(Labelled::name).collect();

    let (least, most) = across.iter().fold((peak.ridge(), peak.ridge()), |(a, b), &x| (x.min(a), x.max(b)));
    let corners = [least / 4.0, peak.ridge(), most * 8.0];
    let heights = corners.iter().map(|&x| peak.roof(x)).collect();
    let mut roof = Series::new(Style::Reference, Some(corners.into_iter().collect()), heights);
    roof.name = format!("{} GB/s, then {} GFLOP/s", number(peak.gb_per_s, 3), number(peak.gflop_per_s, 3));
    let axis = |label: &str| Axis { label: label.into(), log: true };
    Ok(Figure {
        colour_range: None,
        title,
        x: axis("operations a byte"),
        y: axis(label),
        body: Body::Chart(vec![roof, points]),
    })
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
        let limit =
            result.measurement.estimated_microseconds.map(|_| Entry::prose(&result.measurement.bottleneck));
        std::iter::once(Entry::prose(result.name())).chain(numbers).chain(limit).collect()
    };
    let head = [
        "",
        "median",
        "spread",
        "speed-up",
        "GB/s",
        "of peak",
        "GFLOP/s",
        "of peak",
        "what limits it (estimated)",
    ];
    page.table(&head, &results.iter().zip(times).map(row).collect::<Vec<_>>());
}

fn estimate_table(page: &mut Page, results: &[Labelled]) {
    let row = |result: &Labelled| {
        let rate = |amount| {
            Entry::number(estimated_rate(result, amount).map(|it| rounded(it, 2)).unwrap_or_default())
        };
        vec![
            Entry::prose(result.name()),
            Entry::number(duration(microseconds(result), 2)),
            Entry::number(format!("{}×", rounded(microseconds(&results[0]) / microseconds(result), 2))),
            rate(result.bytes),
            rate(result.operations),
            Entry::prose(&result.measurement.bottleneck),
        ]
    };
    let head = ["", "estimated\ntime", "speed-up", "estimated\nGB/s", "estimated\nGFLOP/s", "what limits it"];
    page.table(&head, &results.iter().map(row).collect::<Vec<_>>());
}

fn count_table(page: &mut Page, results: &[Labelled]) {
    let is_used = |(_, cost): &&Cost| results.iter().any(|result| cost(&result.measurement) > 0);
    let columns: Vec<_> = COUNTS.iter().filter(is_used).collect();
    let row = |result: &Labelled| {
        let numbers =
            columns.iter().map(|(_, cost)| Entry::number(count(cost(&result.measurement) as usize)));
        std::iter::once(Entry::prose(result.name())).chain(numbers).collect()
    };
    let head: Vec<_> = std::iter::once("").chain(columns.iter().map(|(name, _)| *name)).collect();
    page.table(&head, &results.iter().map(row).collect::<Vec<_>>());
}
