//! One array's steps as strips, one below another, with the barriers between them.

use super::canvas::{Canvas, Cells, GUTTER, STRIP_WIDTH, bounds, span};
use super::describe;
use super::steps::{Cast, Step, first_phases};
use crate::font::SMALL;
use crate::frame::MARGIN;
use crate::palette;
use crate::scene::{Anchor, Text};
use crate::wording::count;
use std::ops::Range;
use warpbook_model::profile::Array;

const MOST_STRIPS: usize = 24;
/// An array of no more elements than this is drawn whole, touched or not.
const SHORT: u64 = 64;

/// There is at least one step.
pub fn draw(canvas: &mut Canvas, cast: &Cast, array: &Array, steps: &[Step]) -> Result<(), String> {
    canvas.heading(&describe(array));
    let (steps, rest) = first_phases(steps, MOST_STRIPS);
    let reach = |step: &Step| bounds(step.touches.keys().copied());
    let touched = bounds(steps.iter().flat_map(|step| step.touches.keys().copied()));
    let widest =
        steps.iter().filter(|step| !step.is_summary).map(|step| span(&reach(step))).max().unwrap_or(1);
    // Steps that lie far apart, as in a grid-stride loop, would each be a sliver of one shared window.
    let is_scattered = span(&touched) > STRIP_WIDTH as u64 && span(&touched) > 8 * widest;
    let shared = if array.length() <= SHORT { 0..array.length().max(touched.end) } else { touched };
    let width = |window: &Range<u64>| STRIP_WIDTH.min(span(window) as f64 * 44.0);
    if !is_scattered {
        ruler(canvas, &shared, width(&shared));
    }
    let mut phase = steps[0].phase;
    for step in steps {
        if step.phase != std::mem::replace(&mut phase, step.phase) {
            let y = canvas.space(13.0) + 4.0;
            canvas.scene.rule((GUTTER, y), (GUTTER + width(&shared), y), palette::WARNING);
            let text = Text::new(format!("barrier {phase}"), (MARGIN, y + 1.0), Anchor::Start, SMALL);
            canvas.scene.write(Text { colour: palette::WARNING, ..text });
        }
        let columns = if is_scattered { reach(step) } else { shared.clone() };
        let area = canvas.strip(&step.label, width(&columns));
        if is_scattered {
            canvas.ends(area, columns.start, columns.end - 1);
        }
        let cells =
            Cells { touches: &step.touches, pitch: u64::MAX, rows: 0..1, columns, threads: cast.threads };
        canvas.paint(&cells, area, true)?;
    }
    rest.iter().for_each(|rest| canvas.remark(rest));
    Ok(())
}

/// Numbers the elements at powers of two, as warps and sectors are counted.
fn ruler(canvas: &mut Canvas, window: &Range<u64>, width: f64) {
    let (y, cell) = (canvas.space(17.0) + 7.0, width / span(window) as f64);
    let room = SMALL.width(&count(window.end as usize)) + 5.0;
    let every = ((room / cell).ceil() as u64).next_power_of_two();
    canvas.write("element", (GUTTER - 8.0, y), Anchor::End);
    for element in (window.start.next_multiple_of(every)..window.end).step_by(every as usize) {
        let x = GUTTER + ((element - window.start) as f64 + 0.5) * cell;
        canvas.write(count(element as usize), (x, y), Anchor::Middle);
        if every > 1 {
            canvas.scene.rule((x, y + 6.0), (x, y + 9.0), palette::AXIS);
        }
    }
}
