//! The problems that a kernel's counts show, each as one plain sentence and its usual cure.

use super::padding::better_columns;
use std::collections::HashMap;
use warpbook_charts::wording::{count, counted, number};
use warpbook_model::profile::{Action, Array, Line, Profile, SECTOR_BYTES, Space, Traffic, WarpRequest};
use warpbook_model::trial::Launches;
use warpbook_model::{DataType, Dim3};

const LANES: u64 = 32;

pub struct Verdict<'a> {
    pub statement: String,
    pub advice: String,
    /// The request that shows it, if it is about sectors or banks.
    pub example: Option<&'a WarpRequest>,
    /// The sectors or passes wasted.
    waste: u64,
}

/// A ragged edge wastes a little, and so do two rows of a block that each share a value. Neither is a problem.
pub fn is_wasteful(traffic: &Traffic, space: Space) -> bool {
    let is_shared_value =
        space == Space::Global && stride(&traffic.worst) == Some(0) && traffic.cost <= 2 * traffic.requests;
    traffic.cost as f64 >= 1.15 * traffic.least as f64 && traffic.cost > traffic.least && !is_shared_value
}

/// A warp at the end of the data parts from the others once. A problem parts nearly every warp.
pub fn is_divergent(launches: &Launches, line: &Line) -> bool {
    let lines = &launches.profile.lines;
    let sum = |field: fn(&Line) -> u64| lines.iter().map(|line| field(line) as f64).sum::<f64>();
    let threads = launches.profile.shape.block.volume();
    let lanes = threads as f64 / threads.div_ceil(LANES).max(1) as f64;
    let is_idle = sum(|line| line.counts.active_lanes) < 0.95 * lanes * sum(|line| line.counts.instructions);
    // Threads that drop out from the end, as in a good reduction, cannot be better arranged.
    let trace = &launches.profile.trace;
    let is_prefix = |request: &WarpRequest| {
        request.lanes.last().is_some_and(|(last, _)| usize::from(*last) + 1 == request.lanes.len())
    };
    let is_packed =
        trace.iter().all(is_prefix) && trace.iter().any(|request| (request.lanes.len() as f64) < lanes);
    is_idle && !is_packed && line.counts.divergent_branches as f64 >= 0.9 * launches.warps as f64
}

/// The most wasteful come first.
pub fn verdicts(launches: &Launches) -> Vec<Verdict<'_>> {
    let (profile, mut all) = (&launches.profile, Vec::new());
    let mut plain = Vec::new();
    for line in &profile.lines {
        for traffic in &line.traffic {
            let (request, array) = (&traffic.worst, &profile.arrays[traffic.worst.array]);
            let subject = format!("{} `{}`", line.does(request.action), array.name);
            match (array.space, request.action) {
                (_, Action::Atomic) => plain.extend(contended(&subject, traffic)),
                (Space::Constant, _) => plain.extend(not_uniform(&subject, request)),
                (Space::Global, _) if is_wasteful(traffic, array.space) => {
                    all.push(uncoalesced(&subject, array, traffic, profile.shape.block))
                }
                (Space::Shared, _) if is_wasteful(traffic, array.space) => {
                    all.push(conflicted(&subject, profile, traffic))
                }
                _ => {}
            }
        }
        if let Some(at) = line.at.as_ref().filter(|_| is_divergent(launches, line)) {
            let [splits, warps] = [(line.counts.divergent_branches, "split"), (launches.warps, "warp")]
                .map(|(n, noun)| counted(n as usize, noun));
            plain.push((
                format!("line {} makes warps diverge: {splits} in {warps}", at.line),
                "A warp runs each side of a branch in turn, while its other lanes wait. Give the threads that take \
                 the same side neighbouring indices.",
            ));
        }
    }
    let threads = profile.shape.block.volume();
    let idle = threads.next_multiple_of(LANES) - threads;
    if 8 * idle > threads && launches.blocks * threads > LANES * launches.count {
        plain.push((
            format!("a block of {} leaves {idle} lanes of a warp idle", counted(threads as usize, "thread")),
            "A warp is always 32 lanes, so make the block a multiple of 32 threads.",
        ));
    }
    all.sort_by_key(|verdict| std::cmp::Reverse(verdict.waste));
    let verdict = |(statement, advice): (String, &str)| Verdict {
        statement,
        advice: advice.into(),
        example: None,
        waste: 0,
    };
    all.extend(plain.into_iter().map(verdict));
    all
}

/// The bytes from one lane's address to the next one's, if most neighbours agree on it.
fn stride(request: &WarpRequest) -> Option<u64> {
    let mut seen: HashMap<u64, usize> = HashMap::new();
    for pair in request.lanes.windows(2) {
        *seen.entry(pair[0].1.abs_diff(pair[1].1)).or_default() += 1;
    }
    seen.into_iter().find(|(_, times)| 2 * times >= request.lanes.len()).map(|(bytes, _)| bytes)
}

fn with_stride(array: &Array, bytes: u64) -> String {
    match bytes / array.element_bytes() {
        elements if bytes.is_multiple_of(array.element_bytes()) => {
            format!("with a stride of {} {}", count(elements as usize), array.unit(elements))
        }
        _ => format!("with a stride of {}", counted(bytes as usize, "byte")),
    }
}

pub fn per_request(total: u64, traffic: &Traffic) -> String {
    number((10.0 * total as f64 / traffic.requests.max(1) as f64).round() / 10.0, 4)
}

fn wasteful<'a>(what: String, unit: &str, advice: String, traffic: &'a Traffic) -> Verdict<'a> {
    let [cost, least] = [traffic.cost, traffic.least].map(|total| per_request(total, traffic));
    let statement = format!("{what} {cost} {unit} per request where {least} would do");
    Verdict { statement, advice, example: Some(&traffic.worst), waste: traffic.cost - traffic.least }
}

fn uncoalesced<'a>(subject: &str, array: &Array, traffic: &'a Traffic, block: Dim3) -> Verdict<'a> {
    let (request, element) = (&traffic.worst, array.data_type.element());
    let width = u64::from(request.width);
    let first = request.lanes.iter().map(|(_, offset)| array.address.0 + offset).min().unwrap_or(0);
    let is_one_run = request.lanes.windows(2).all(|pair| pair[0].1.abs_diff(pair[1].1) <= width);
    let spans_rows = !u64::from(block.x).is_multiple_of(LANES) && block.volume() > block.x.into();
    let (how, advice) = match stride(request) {
        _ if is_one_run => (
            format!("starting {} into a sector", counted((first % SECTOR_BYTES) as usize, "byte")),
            "Memory moves in aligned sectors of 32 bytes, so a run that straddles them takes one more. The cache \
             usually hides this; start each warp's run on a multiple of 32 bytes to avoid it.",
        ),
        Some(bytes) if bytes <= width && spans_rows => (
            "in short runs".into(),
            "A warp spans several rows of the block, and its run in each is short or unaligned. Where you can, make the \
             block 32 threads wide.",
        ),
        Some(bytes) if bytes <= width => (
            "in short runs".into(),
            "The index jumps within a warp, as at the end of a tile's row, and each run takes whole sectors of 32 bytes. \
             Longer runs waste less, and so do runs that start on a multiple of 32 bytes.",
        ),
        Some(bytes) if bytes == element.size() && matches!(element, DataType::Struct { .. }) => (
            format!("{width} bytes at a time from each {bytes}-byte `{element}`"),
            "The rest of each struct is moved too. Keep each field in an array of its own: a struct of arrays.",
        ),
        Some(bytes) => (
            with_stride(array, bytes),
            "Memory moves in sectors of 32 bytes, however few of them are used. Have neighbouring threads \
             (`threadIdx.x`) take neighbouring elements, if need be by way of a tile in shared memory.",
        ),
        None => (
            "at scattered places".into(),
            "Memory moves in sectors of 32 bytes, however few of them are used. Order the work so that \
             neighbouring threads take neighbouring elements.",
        ),
    };
    wasteful(format!("{subject} {how}:"), "sectors", advice.into(), traffic)
}

fn conflicted<'a>(subject: &str, profile: &Profile, traffic: &'a Traffic) -> Verdict<'a> {
    let array = &profile.arrays[traffic.worst.array];
    let stride = stride(&traffic.worst).filter(|&bytes| bytes > traffic.worst.width.into());
    let cure = match (array.declared_columns(), better_columns(profile, &traffic.worst)) {
        (Some(columns), Some(better)) => {
            format!(
                "Pad each row from {columns} to {better} elements, so that the lanes spread over the banks."
            )
        }
        (Some(_), None) => {
            "No padding of the rows removes these conflicts without adding others. Have neighbouring threads take \
             neighbouring words."
                .into()
        }
        (None, _) => {
            "Have neighbouring threads take neighbouring words, or make the stride odd by padding.".into()
        }
    };
    let how = stride.map(|bytes| format!(" {}", with_stride(array, bytes))).unwrap_or_default();
    let advice = format!("Shared memory has 32 banks, and each serves one word in a pass. {cure}");
    wasteful(format!("{subject}{how}: bank conflicts take"), "passes", advice, traffic)
}

/// How many lanes want each address.
fn crowds(request: &WarpRequest) -> HashMap<u64, usize> {
    let mut crowds = HashMap::new();
    request.lanes.iter().for_each(|(_, offset)| *crowds.entry(*offset).or_default() += 1);
    crowds
}

fn contended(subject: &str, traffic: &Traffic) -> Option<(String, &'static str)> {
    let most =
        crowds(&traffic.worst).into_values().max().filter(|&most| most >= 8 && traffic.requests > 1)?;
    Some((
        format!("{subject} atomically, with {most} lanes of a warp at one element"),
        "Atomics on one address take turns. Combine the values within the warp or the block first.",
    ))
}

fn not_uniform(subject: &str, request: &WarpRequest) -> Option<(String, &'static str)> {
    let addresses = Some(crowds(request).len()).filter(|&addresses| addresses > 1)?;
    Some((
        format!("{subject} at {addresses} addresses in one warp"),
        "Constant memory serves a warp one address at a time. It suits values that every lane reads together.",
    ))
}
