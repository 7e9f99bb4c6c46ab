//! What an `inspect` shows: for each kernel its estimated time, its verdicts and the cost of each line, and then its pictures.

use super::estimate::{self, LEAST_SHARE, is_fault, whole_percent};
use super::page::{Entry, Page, Tone};
use super::verdicts::{Verdict, is_divergent, is_wasteful, per_request, verdicts};
use crate::explain::{Sources, Span};
use crate::output::Bundle;
use std::collections::BTreeMap;
use warpbook_charts::wording::{count, counted, number};
use warpbook_model::Dim3;
use warpbook_model::profile::{Action, Line, Profile, Space, Traffic, WarpRequest};
use warpbook_model::trial::{Labelled, Launches, Measurement};

const MOST_VERDICTS: usize = 8;
const MOST_REQUESTS: usize = 3;
/// The kernels after these get no pictures.
const MOST_DRAWN: usize = 4;
/// Lines that did nothing are shown between those that did, unless there are more of them than this.
const LONGEST_GAP: usize = 6;

/// The report comes first. The error is a sentence for the learner.
pub fn inspection_bundles(result: &Labelled, sources: &Sources) -> Result<Vec<Bundle>, String> {
    let label = result.label.as_ref().map(|label| format!("{label}: ")).unwrap_or_default();
    report(&result.measurement, &label, &|_| None, sources)
}

/// `measured` gives the sentence with a kernel's time on a GPU, if it has one.
pub fn report(
    measurement: &Measurement,
    label: &str,
    measured: &dyn Fn(&Launches) -> Option<String>,
    sources: &Sources,
) -> Result<Vec<Bundle>, String> {
    let (mut page, mut pictures) = (Page::default(), Vec::new());
    estimate::total(&mut page, measurement);
    for (index, launches) in measurement.kernels.iter().enumerate() {
        let (profile, verdicts) = (&launches.profile, verdicts(launches));
        let (grid, block) = (extent(profile.shape.grid), extent(profile.shape.block));
        let more = match launches.count {
            1 => String::new(),
            all => format!(" and {} more of it (the maps are of the first)", count(all as usize - 1)),
        };
        page.heading(&format!("{label}`{}<<<{grid}, {block}>>>`{more}", profile.kernel));
        estimate::headline(&mut page, launches, measured(launches).as_deref());
        estimate::units(&mut page, &launches.estimate);
        if verdicts.is_empty() && !is_fault(&launches.estimate) {
            page.paragraph(Tone::Good, "Nothing stands out in its sectors, banks or branches.");
        }
        judge(&mut page, &verdicts);
        let head = [
            "cost",
            "line",
            "source",
            "active\nlanes",
            "splits",
            "global: sectors\nper request",
            "shared: passes\nper request",
            "constant: passes\nper request",
            "atomics",
        ];
        page.table(&head, &listing(launches, sources));
        if index < MOST_DRAWN {
            pictures.extend(warpbook_charts::draw_accesses(profile)?);
            let requests = examples(profile, &verdicts);
            if !requests.is_empty() {
                pictures.push(warpbook_charts::draw_requests(profile, &requests)?);
            }
        }
    }
    page.table(&["in all", ""], &totals(measurement));
    sampling(&mut page, measurement);
    caveats(measurement).iter().for_each(|caveat| page.paragraph(Tone::Bad, caveat));
    if measurement.kernels.len() > MOST_DRAWN {
        page.paragraph(Tone::Quiet, &format!("Only the first {MOST_DRAWN} kernels are drawn."));
    }
    Ok(std::iter::once(page.into_bundle()).chain(pictures.into_iter().map(Bundle::from)).collect())
}

fn extent(sides: Dim3) -> String {
    match sides {
        Dim3 { x, y: 1, z: 1 } => x.to_string(),
        Dim3 { x, y, z: 1 } => format!("({x}, {y})"),
        _ => sides.to_string(),
    }
}

fn judge(page: &mut Page, verdicts: &[Verdict]) {
    for (index, verdict) in verdicts.iter().take(MOST_VERDICTS).enumerate() {
        let is_new = verdicts[..index].iter().all(|earlier| earlier.advice != verdict.advice);
        page.callout(
            Tone::Bad,
            &verdict.statement,
            if is_new { &verdict.advice } else { "The cure is the same." },
        );
    }
    if let Some(rest @ 1..) = verdicts.len().checked_sub(MOST_VERDICTS) {
        page.paragraph(Tone::Quiet, &format!("Not listed: {}.", counted(rest, "smaller problem")));
    }
}

/// The requests behind the verdicts. With none, a good one of each kind, for a launch that fills a warp.
fn examples<'a>(profile: &'a Profile, verdicts: &[Verdict<'a>]) -> Vec<&'a WarpRequest> {
    let bad: Vec<_> = verdicts.iter().filter_map(|verdict| verdict.example).take(MOST_REQUESTS).collect();
    let good = |space| {
        let requests = profile.lines.iter().flat_map(|line| &line.traffic).map(|traffic| &traffic.worst);
        let full = requests.filter(|r| profile.arrays[r.array].space == space && r.lanes.len() == 32);
        full.filter(|request| request.action != Action::Atomic).min_by_key(|request| request.action)
    };
    if bad.is_empty() { [Space::Global, Space::Shared].into_iter().filter_map(good).collect() } else { bad }
}

fn listing(launches: &Launches, sources: &Sources) -> Vec<Vec<Entry>> {
    let mut texts: Vec<(Span, BTreeMap<usize, &Line>)> = Vec::new();
    let mut unplaced = Vec::new();
    for line in &launches.profile.lines {
        let Some(span) = line.at.as_ref().and_then(|at| sources.cuda(at)) else {
            unplaced
                .extend((!line.traffic.is_empty()).then(|| row(launches, String::new(), "…", Some(line))));
            continue;
        };
        let is_same = |known: &Span| {
            (&known.source.origin, &known.source.text) == (&span.source.origin, &span.source.text)
        };
        match texts.iter_mut().find(|(known, _)| is_same(known)) {
            Some((_, lines)) => _ = lines.insert(span.line(), line),
            None => texts.push((span.clone(), BTreeMap::from([(span.line(), line)]))),
        }
    }
    let mut rows = Vec::new();
    for (span, lines) in &texts {
        if texts.len() > 1 {
            rows.push(vec![
                Entry::default(),
                Entry::default(),
                Entry::code(format!("// {}", span.source.origin)).toned(Tone::Quiet),
            ]);
        }
        let text: Vec<_> = span.source.text.split('\n').map(|line| line.replace('\t', "    ")).collect();
        let mut numbers: Vec<usize> = Vec::new();
        for &number in lines.keys() {
            let after = numbers.last().map_or(number, |last| last + 1);
            numbers.extend(if number - after <= LONGEST_GAP { after..=number } else { number..=number });
        }
        numbers.retain(|number| !text[number - 1].trim().is_empty());
        numbers.pop_if(|last| {
            text[*last - 1].trim() == "}" && lines.get(last).is_none_or(|line| line.traffic.is_empty())
        });
        let indent =
            numbers.iter().map(|n| text[n - 1].bytes().take_while(|&c| c == b' ').count()).min().unwrap_or(0);
        rows.extend(
            numbers
                .iter()
                .map(|n| row(launches, n.to_string(), &text[n - 1][indent..], lines.get(n).copied())),
        );
    }
    rows.extend(unplaced);
    rows
}

fn row(launches: &Launches, number_text: String, source: &str, line: Option<&Line>) -> Vec<Entry> {
    let share =
        launches.estimate.lines.iter().find(|(at, _)| line.is_some_and(|line| line.at.as_ref() == Some(at)));
    let cost = share.filter(|(_, share)| *share >= LEAST_SHARE).map(|(_, share)| whole_percent(*share));
    let mut row = vec![
        Entry::number(cost.unwrap_or_default()),
        Entry::number(number_text).toned(Tone::Quiet),
        Entry::code(source),
    ];
    let Some(line) = line.filter(|line| line.counts.instructions > 0) else { return row };
    let tone = |is_bad| if is_bad { Tone::Bad } else { Tone::Plain };
    let lanes = line.counts.active_lanes as f64 / line.counts.instructions as f64;
    let if_any = |total: u64| Entry::number(if total > 0 { count(total as usize) } else { String::new() });
    row.push(Entry::number(number((10.0 * lanes).round() / 10.0, 3)));
    row.push(if_any(line.counts.divergent_branches).toned(tone(is_divergent(launches, line))));
    for space in [Space::Global, Space::Shared, Space::Constant] {
        let array = |traffic: &Traffic| &launches.profile.arrays[traffic.worst.array];
        let all =
            || line.traffic.iter().filter(|t| array(t).space == space && t.worst.action != Action::Atomic);
        let describe = |traffic: &Traffic| {
            let verb = if traffic.worst.action == Action::Read { "read" } else { "write" };
            let cost = format!("{verb} {}: {}", array(traffic).name, per_request(traffic.cost, traffic));
            match (is_wasteful(traffic, space), space) {
                (true, Space::Shared) => {
                    format!("{cost} ({})", counted((traffic.cost - traffic.least) as usize, "conflict"))
                }
                (true, _) => format!("{cost} (best {})", per_request(traffic.least, traffic)),
                _ => cost,
            }
        };
        row.push(
            Entry::number(all().map(describe).collect::<Vec<_>>().join("\n"))
                .toned(tone(all().any(|traffic| is_wasteful(traffic, space)))),
        );
    }
    row.push(if_any(line.counts.atomics));
    row
}

/// The requests to constant memory, and the passes that they take: one for each address in a request.
pub fn constant_loads(measurement: &Measurement) -> (u64, u64) {
    let all = measurement.kernels.iter().flat_map(|Launches { profile, .. }| {
        let traffic = profile.lines.iter().flat_map(|line| &line.traffic);
        traffic.filter(move |traffic| profile.arrays[traffic.worst.array].space == Space::Constant)
    });
    all.fold((0, 0), |(requests, passes), traffic| {
        (traffic.requests.saturating_add(requests), traffic.cost.saturating_add(passes))
    })
}

/// Rows of two entries, less those that would say zero.
pub fn totals(measurement: &Measurement) -> Vec<Vec<Entry>> {
    let (counts, (constant_requests, passes)) = (measurement.counts(), constant_loads(measurement));
    let of = |number: u64, noun| counted(number as usize, noun);
    let traffic =
        |requests, cost, noun| (requests, format!("{}, {}", of(requests, "request"), of(cost, noun)));
    let plain = |number: u64| (number, count(number as usize));
    let lanes = counts.active_lanes as f64 / counts.instructions.max(1) as f64;
    let instructions =
        format!("{}, with {} of 32 lanes active", count(counts.instructions as usize), number(lanes, 3));
    let passes = format!("{} {}", count(passes as usize), if passes == 1 { "pass" } else { "passes" });
    let rows = [
        ("global loads", traffic(counts.global_load_requests, counts.global_load_sectors, "sector")),
        ("global stores", traffic(counts.global_store_requests, counts.global_store_sectors, "sector")),
        ("shared loads", traffic(counts.shared_load_requests, counts.shared_load_conflicts, "bank conflict")),
        (
            "shared stores",
            traffic(counts.shared_store_requests, counts.shared_store_conflicts, "bank conflict"),
        ),
        ("constant loads", (constant_requests, format!("{}, {passes}", of(constant_requests, "request")))),
        ("warp instructions", (counts.instructions, instructions)),
        ("divergent branches", plain(counts.divergent_branches)),
        ("barriers", plain(counts.barriers)),
        ("atomics", plain(counts.atomics)),
    ];
    let used = rows.into_iter().filter(|(_, (number, _))| *number > 0);
    used.map(|(name, (_, text))| vec![Entry::prose(name), Entry::prose(text)]).collect()
}

/// Says of each kernel that did not run whole how its counts were made.
pub fn sampling(page: &mut Page, measurement: &Measurement) {
    for launches in &measurement.kernels {
        let (tone, how) = match launches.cut_short {
            true => (Tone::Bad, "a block was stopped part of the way, so the counts are too low".into()),
            false if launches.blocks_run == launches.blocks => continue,
            false => {
                let [run, all] = [launches.blocks_run, launches.blocks].map(|blocks| count(blocks as usize));
                (
                    Tone::Quiet,
                    format!("{run} of its {all} blocks ran, and the counts are scaled up from those"),
                )
            }
        };
        let kernel = &launches.profile.kernel;
        page.paragraph(tone, &format!("`{kernel}` is too large to simulate whole, and was sampled: {how}."));
    }
}

/// As [`sampling`], in one sentence for all that were only scaled up.
pub fn sampling_of_all<'a>(page: &mut Page, measurements: impl Iterator<Item = &'a Measurement>) {
    let mut is_scaled = false;
    for measurement in measurements {
        match measurement.kernels.iter().any(|launches| launches.cut_short) {
            true => sampling(page, measurement),
            false => is_scaled |= measurement.kernels.iter().any(|it| it.blocks_run != it.blocks),
        }
    }
    if is_scaled {
        page.paragraph(
            Tone::Quiet,
            "Large launches were sampled: some of their blocks ran, and the counts are scaled up from those.",
        );
    }
}

pub fn caveats(measurement: &Measurement) -> Vec<String> {
    let unmodelled = measurement
        .names
        .iter()
        .filter(|_| measurement.estimated_microseconds.is_none())
        .filter(|name| measurement.kernels.iter().all(|it| it.profile.kernel != **name));
    let unmodelled =
        unmodelled.map(|name| format!("The simulator could not run `{name}`, so it has no estimate."));
    let shared = measurement.timing.as_ref().filter(|timing| timing.was_shared).map(|_| {
        "Another process was using the card, so this time may be too long. `!nvidia-smi` shows which.".into()
    });
    unmodelled
        .chain(shared)
        .chain(
            measurement
                .caveats
                .iter()
                .map(|it| warpbook_explain::remark(it, warpbook_explain::Language::Rust)),
        )
        .collect()
}
