//! One warp's request, lane by lane: against the sectors that it moves, or the banks that it queues at.

use super::canvas::{Canvas, GUTTER, STRIP_WIDTH, Touch};
use crate::scene::{Anchor, Area, Shape};
use crate::wording::{count, counted};
use crate::{Picture, palette};
use plotters::style::Color;
use std::collections::{BTreeMap, BTreeSet};
use warpbook_model::profile::{Action, Array, Profile, SECTOR_BYTES, Space, WarpRequest};

const LANES: u64 = 32;
const BANKS: u64 = 32;
const BANK_BYTES: u64 = 4;
const LANE_WIDTH: f64 = STRIP_WIDTH / LANES as f64;
/// In a narrower cell of memory, a lane's number would run into its neighbours'.
const NUMBERED_WIDTH: f64 = 17.0;

/// The requests are on global or shared memory.
pub fn draw_requests(profile: &Profile, requests: &[&WarpRequest]) -> Result<Picture, String> {
    let mut canvas = Canvas::titled("One warp's request, lane by lane");
    let mut summaries = Vec::new();
    for request in requests {
        let array = &profile.arrays[request.array];
        let what = format!("{} {}", profile.lines[request.line].does(request.action), array.name);
        let draw = if array.space == Space::Shared { banks } else { sectors };
        summaries.push(draw(&mut canvas, &what, array, request));
    }
    Picture::of(&canvas.finish(), format!("One warp's request, lane by lane ({}).", summaries.join("; ")))
}

fn addresses<'a>(array: &'a Array, request: &'a WarpRequest) -> impl Iterator<Item = (u64, u64)> + 'a {
    request.lanes.iter().map(|&(lane, offset)| (lane.into(), array.address.0 + offset))
}

fn sectors(canvas: &mut Canvas, what: &str, array: &Array, request: &WarpRequest) -> String {
    let width = u64::from(request.width);
    let used: BTreeSet<_> = addresses(array, request).flat_map(|(_, at)| at..at + width).collect();
    let moved: Vec<_> =
        used.iter().map(|at| at / SECTOR_BYTES).collect::<BTreeSet<_>>().into_iter().collect();
    let (bytes, total) = (moved.len() * SECTOR_BYTES as usize, counted(moved.len(), "sector"));
    let summary =
        format!("{what}: {total}, so {} bytes move and {} are used", count(bytes), count(used.len()));
    canvas.heading(&summary);

    let lanes = canvas.strip("lane", STRIP_WIDTH);
    canvas.space(40.0);
    let memory = canvas.strip("32-byte sectors", STRIP_WIDTH);
    let pitch = STRIP_WIDTH / moved.len().max(4) as f64;
    let mut lefts = BTreeMap::new();
    let gap = (pitch / 5.0).min(3.0);
    let byte = (pitch - gap) / SECTOR_BYTES as f64;
    for (place, sector) in moved.iter().enumerate() {
        let left = GUTTER + place as f64 * pitch;
        canvas.scene.add(Shape::Rectangle(Area { left, width: pitch - gap, ..memory }), palette::WASTE);
        lefts.insert(*sector, left);
    }
    let place = |at: u64| lefts[&(at / SECTOR_BYTES)] + (at % SECTOR_BYTES) as f64 * byte;
    for lane in (0..LANES).rev() {
        let from = Area { left: GUTTER + lane as f64 * LANE_WIDTH, width: LANE_WIDTH - 1.0, ..lanes };
        let Some((_, at)) = addresses(array, request).find(|(active, _)| *active == lane) else {
            canvas.scene.add(Shape::Rectangle(from), palette::GRID);
            continue;
        };
        let to = Area { left: place(at), width: (width.min(SECTOR_BYTES) as f64 * byte).max(1.0), ..memory };
        let colour = palette::opaque(palette::thread(lane, LANES));
        canvas.scene.add(
            Shape::Line { points: vec![from.at(0.5, 0.0), to.at(0.5, 1.0)], width: 1.5 },
            colour.mix(0.9),
        );
        canvas.cell(from, Touch::by(lane), LANES, true);
        let sharers: Vec<_> = addresses(array, request).filter(|(_, other)| *other == at).collect();
        if sharers[0].0 == lane {
            let touch = Touch { is_crowded: sharers.len() > 1, ..Touch::by(lane) };
            canvas.cell(to, touch, LANES, to.width >= NUMBERED_WIDTH);
        }
    }
    if let Some((&first, &last)) = used.first().zip(used.last()) {
        let element = |at: u64| (at - array.address.0) / array.element_bytes();
        let reach = Area { left: place(first), width: place(last) + byte - place(first), ..memory };
        canvas.ends(reach, element(first), element(last));
    }
    summary
}

fn banks(canvas: &mut Canvas, what: &str, array: &Array, request: &WarpRequest) -> String {
    let mut queues: BTreeMap<u64, BTreeMap<u64, Touch>> = BTreeMap::new();
    for (lane, at) in addresses(array, request) {
        for word in at / BANK_BYTES..(at + u64::from(request.width)).div_ceil(BANK_BYTES) {
            let first = Touch { writes: request.action != Action::Read, ..Touch::by(lane) };
            let queue = queues.entry(word % BANKS).or_default();
            queue.entry(word).and_modify(|touch| touch.is_crowded = true).or_insert(first);
        }
    }
    let deepest = queues.values().map(BTreeMap::len).max().unwrap_or(1);
    let summary = match deepest {
        1 => format!("{what}: no bank is asked for more than one word"),
        _ => format!("{what}: a bank is asked for {deepest} words, and serves one at a time"),
    };
    canvas.heading(&summary);

    let y = canvas.space(18.0) + 8.0;
    let height = (200.0 / deepest as f64).floor().clamp(6.0, 20.0);
    let top = canvas.space(height * deepest as f64 + 4.0);
    canvas.write("bank", (GUTTER - 8.0, y), Anchor::End);
    canvas.write("lanes in its queue", (GUTTER - 8.0, top + 10.0), Anchor::End);
    for bank in 0..BANKS {
        let left = GUTTER + bank as f64 * LANE_WIDTH;
        let column = Area { left, top, width: LANE_WIDTH - 1.0, height: height * deepest as f64 - 1.0 };
        canvas.write(bank.to_string(), (column.at(0.5, 0.0).0, y), Anchor::Middle);
        canvas.scene.add(Shape::Rectangle(column), palette::GRID);
        for (depth, touch) in queues.get(&bank).into_iter().flat_map(BTreeMap::values).enumerate() {
            canvas.cell(
                Area { top: top + depth as f64 * height, height: height - 1.0, ..column },
                *touch,
                LANES,
                true,
            );
        }
    }
    summary
}
