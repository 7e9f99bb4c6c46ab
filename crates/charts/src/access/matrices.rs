//! The steps on matrices as small grids, set out in rows.

use super::canvas::{Canvas, Cells, Touches, WIDTH, bounds, span};
use super::space_name;
use super::steps::{Step, first_phases};
use crate::font::{SMALL, STRONG};
use crate::frame::MARGIN;
use crate::palette;
use crate::scene::{Anchor, Area, Text};
use crate::wording::count;
use std::ops::Range;
use warpbook_model::profile::{Array, Profile};

const SIDE: f64 = 192.0;
const GAP: f64 = 28.0;
/// A grid of no more rows and columns than this has cells large enough for numbers.
const NUMBERED_SIDE: u64 = 16;
const NUMBERED_CELL: f64 = 24.0;
/// A long loop's summary is cropped to this, so that its single turns can still be seen.
const CROPPED_SIDE: u64 = 48;

/// How much room each matrix is given.
#[derive(Clone, Copy)]
pub struct Detail {
    /// Whether a grid may be wider than `SIDE`, so that its cells can be numbered.
    may_be_large: bool,
    /// Whether a loop's later rounds may take a row of their own.
    has_repeats: bool,
    /// The longer side of a grid that is not numbered.
    pub side: f64,
}

/// From the most room to the least.
pub const DETAILS: [Detail; 6] = [
    Detail { may_be_large: true, has_repeats: true, side: SIDE },
    Detail { may_be_large: false, has_repeats: true, side: SIDE },
    Detail { may_be_large: false, has_repeats: false, side: SIDE },
    Detail { may_be_large: false, has_repeats: false, side: 128.0 },
    Detail { may_be_large: false, has_repeats: false, side: 96.0 },
    Detail { may_be_large: false, has_repeats: false, side: 80.0 },
];

pub struct Grid {
    /// Set on an array's first grid.
    pub heading: String,
    pub label: String,
    pub footnote: String,
    pub phase: u32,
    pub touches: Touches,
    pub pitch: u64,
    pub rows: Range<u64>,
    pub columns: Range<u64>,
    /// Whether its cells are to be large, and numbered.
    pub is_numbered: bool,
    pub side: f64,
}

impl Grid {
    fn size(&self) -> [f64; 2] {
        let longest = span(&self.rows).max(span(&self.columns)) as f64;
        let cell = if self.is_numbered { NUMBERED_CELL } else { self.side / longest };
        let cell = if cell > 1.0 { (cell + 0.2).floor() } else { cell };
        [&self.columns, &self.rows].map(|side| (cell * span(side) as f64).max(NUMBERED_CELL))
    }

    fn slot(&self) -> f64 {
        self.size()[0].max(SIDE) + GAP
    }
}

/// The width of the matrix that an array holds: as declared, or as a 2D block's accesses give it away.
pub fn pitch(profile: &Profile, array: &Array, steps: &[Step]) -> Option<u64> {
    let block = profile.shape.block;
    if array.declared_columns().is_some() || block.x == 1 || block.y == 1 {
        return array.declared_columns();
    }
    let turns = || steps.iter().filter(|step| !step.is_summary);
    let first = |step: &Step, thread| {
        step.touches.iter().find(|(_, touch)| touch.thread == thread).map(|(at, _)| *at)
    };
    let neighbours =
        turns().flat_map(|step| [1, block.x.into()].map(|next| (first(step, 0), first(step, next))));
    let in_time = turns().zip(turns().skip(1)).map(|(a, b)| (first(a, 0), first(b, 0)));
    let is_plausible =
        |&pitch: &u64| pitch >= block.x.min(block.y).into() && array.length().is_multiple_of(pitch);
    neighbours.chain(in_time).filter_map(|(a, b)| Some(a?.abs_diff(b?))).find(is_plausible)
}

/// "tile: 32 × 33, shared"
pub fn heading(array: &Array, pitch: u64) -> String {
    let [rows, columns] = [array.length().div_ceil(pitch), pitch].map(|side| count(side as usize));
    format!("{}: {rows} × {columns}, {}", array.name, space_name(array))
}

pub fn grids(array: &Array, steps: &[Step], pitch: u64, detail: Detail) -> Vec<Grid> {
    let whole = [0..array.length().div_ceil(pitch), 0..pitch];
    let reach = |with_summaries: bool| {
        let steps = steps.iter().take(8).filter(move |step| with_summaries || !step.is_summary);
        let elements = steps.flat_map(|step| step.touches.keys().copied());
        [bounds(elements.clone().map(|at| at / pitch)), bounds(elements.map(|at| at % pitch))]
    };
    let (all, turns) = (reach(true), reach(false));
    let crop = |side: usize| {
        let (all, turns) = (&all[side], &turns[side]);
        let start = all.start.max(turns.end.saturating_sub(CROPPED_SIDE).min(turns.start));
        start..all.end.min(turns.end.max(start + CROPPED_SIDE))
    };
    let most = if array.declared_columns().is_some() { 64 } else { NUMBERED_SIDE };
    let is_whole = whole.iter().all(|side| span(side) <= most + 1);
    let [rows, columns] = if is_whole { whole } else { [crop(0), crop(1)] };
    let longest = span(&rows).max(span(&columns));
    let is_numbered =
        longest <= NUMBERED_SIDE + 1 && (detail.may_be_large || longest as f64 * NUMBERED_CELL <= SIDE);
    let is_large = is_numbered && span(&columns) as f64 * NUMBERED_CELL > SIDE;
    let is_repeat = |step: &Step| steps.iter().take(4).any(|earlier| earlier.label == step.label);
    let is_brief = is_large || !detail.has_repeats && steps.iter().take(8).all(is_repeat);
    let (steps, rest) = first_phases(steps, if is_brief { 4 } else { 8 });

    let grid = |step: &Step| Grid {
        heading: String::new(),
        label: step.label.clone(),
        footnote: String::new(),
        phase: step.phase,
        touches: step.touches.clone(),
        pitch,
        rows: rows.clone(),
        columns: columns.clone(),
        is_numbered,
        side: detail.side,
    };
    let mut grids: Vec<_> = steps.iter().map(grid).collect();
    if let Some(first) = grids.first_mut() {
        let between = |range: &Range<u64>| format!("{}–{}", range.start, range.end - 1);
        first.heading = heading(array, pitch);
        if !is_whole {
            first.footnote = format!("rows {}, columns {}", between(&rows), between(&columns));
        }
    }
    if let Some((last, rest)) = grids.last_mut().zip(rest) {
        last.footnote = rest;
    }
    grids
}

/// How many of `grids` make the next row. Arrays share a row only if each is whole in it.
fn row_length(grids: &[Grid]) -> usize {
    let ends = grids.iter().scan(0.0, |end, grid| {
        *end += grid.slot();
        Some(*end)
    });
    let fitting = ends.take_while(|&end| end <= WIDTH + 12.0).count().max(1);
    let is_boundary = |index: usize| grids.get(index).is_none_or(|grid| !grid.heading.is_empty());
    let mut boundaries = (1..=fitting).filter(|&index| is_boundary(index));
    if is_boundary(0) { boundaries.next_back() } else { boundaries.next() }.unwrap_or(fitting)
}

pub fn draw(canvas: &mut Canvas, mut grids: &[Grid], threads: u64) -> Result<(), String> {
    let mut phase = 0;
    while !grids.is_empty() {
        let row;
        (row, grids) = grids.split_at(row_length(grids));
        let tallest = row.iter().map(|grid| grid.size()[1]).fold(0.0, f64::max);
        let has_footnote = row.iter().any(|grid| !grid.footnote.is_empty());
        let (mut left, top) =
            (MARGIN + 8.0, canvas.space(tallest + if has_footnote { 70.0 } else { 54.0 }) + 50.0);
        for grid in row {
            let [width, height] = grid.size();
            let area = Area { left, top, width, height };
            let is_later = grid.phase > std::mem::replace(&mut phase, grid.phase);
            if is_later && grid.heading.is_empty() {
                let x = (left - GAP / 2.0 + 1.0).max(7.0);
                let text = Text::new("barrier", (x, top + 18.0), Anchor::Upright, SMALL);
                canvas.scene.write(Text { colour: palette::WARNING, ..text });
                canvas.scene.rule((x, top + 42.0), (x, area.bottom().max(top + 42.0)), palette::WARNING);
            }
            let room = grid.slot() + 16.0;
            canvas.scene.write(Text::new(
                STRONG.fit(&grid.heading, room),
                (left, top - 28.0),
                Anchor::Start,
                STRONG,
            ));
            canvas.write(SMALL.fit(&grid.label, room), (left, top - 10.0), Anchor::Start);
            canvas.write(SMALL.fit(&grid.footnote, room), (left, area.bottom() + 11.0), Anchor::Start);
            let (rows, columns) = (grid.rows.clone(), grid.columns.clone());
            canvas.paint(
                &Cells { touches: &grid.touches, pitch: grid.pitch, rows, columns, threads },
                area,
                grid.is_numbered,
            )?;
            left += grid.slot();
        }
    }
    Ok(())
}
