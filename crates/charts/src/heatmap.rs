//! A grid of values as colours, with a colour bar.

use crate::font::SMALL;
use crate::frame::{Edge, Frame};
use crate::scale::{Scale, Tick};
use crate::scene::{Anchor, Area, Raster, Scene, Shape, Text};
use crate::survey::{Extent, Omissions, flaw};
use crate::wording::{self, count, counted};
use crate::{Drawing, Note, palette};
use image::{Rgb, RgbImage};
use plotters::style::RGBAColor;
use warpbook_model::plot::{Figure, Grid};

const LARGEST: (f64, f64) = (540.0, 400.0);
const LARGEST_CELL: f64 = 56.0;
const BAR_GAP: f64 = 16.0;
const BAR_WIDTH: f64 = 14.0;
const SHADES: usize = 256;

/// Refuses a length that is not `width` × `height`.
pub fn check_size(length: usize, width: usize, height: usize, noun: &str) -> Result<(), String> {
    let needed = match width.checked_mul(height) {
        Some(needed) if needed == length => return Ok(()),
        Some(needed) => count(needed),
        None => "more".to_owned(),
    };
    let (have, width, height) = (counted(length, noun), count(width), count(height));
    Err(format!("cannot draw {have} as {width} wide and {height} high: that takes {needed}"))
}

pub fn lay_out(figure: &Figure, grid: &Grid, log: bool) -> Result<Drawing, String> {
    check_size(grid.values.len(), grid.width, grid.height, "value")?;
    if figure.x.log || figure.y.log {
        return Err(
            "a heatmap's rows and columns have no log scale: use `.log_values()` for its colours".to_owned()
        );
    }
    let (mut extent, mut omissions) = (Extent::default(), Omissions::default());
    omissions.survey(grid.values.iter(), log, &mut extent);
    let summary =
        format!("heatmap of {} × {} values{}", count(grid.width), count(grid.height), extent.describe(", "));
    let mut notes = Vec::from_iter(omissions.in_pink(grid.width));
    if grid.values.is_empty() {
        return Ok(Drawing { scene: Frame::empty(&figure.title), summary, notes });
    }

    let (width, height) = size(grid);
    if let Some([low, high]) = figure.colour_range {
        if !(low < high && flaw(low, log).is_none() && flaw(high, log).is_none()) {
            return Err(format!("the colours cannot range from {low} to {high}"));
        }
        if extent.low < low || extent.high > high {
            notes.push(Note::Remark("Values beyond the range have the colour of its end.".into()));
        }
        let whole_numbers =
            extent.whole_numbers && low.fract() == 0.0 && high.fract() == 0.0 && high - low > 4.0;
        extent = Extent { low, high, whole_numbers, powers_of_two: false, ..extent };
    }
    let scale = Scale::of(&extent, log);
    let bar_ticks = if extent.count > 0 { scale.ticks_up(height) } else { Vec::new() };
    let widest = bar_ticks.iter().map(|tick| SMALL.width(&tick.label)).fold(0.0, f64::max);
    let rows = index_ticks(grid.height, height, Scale::ticks_up);
    let frame = Frame {
        title: &figure.title,
        legend: Vec::new(),
        bottom: Edge {
            label: &figure.x.label,
            ticks: index_ticks(grid.width, width, Scale::ticks_across),
            grid: false,
        },
        left: Edge {
            label: &figure.y.label,
            ticks: rows.into_iter().map(|tick| Tick { at: 1.0 - tick.at, ..tick }).collect(),
            grid: false,
        },
        width,
        height,
        aside: BAR_GAP + BAR_WIDTH + 8.0 + widest,
    };
    let (mut scene, area) = frame.draw();

    let (columns, rows) = (grid.width.min(width as usize), grid.height.min(height as usize));
    if columns * rows < grid.values.len() {
        let (across, down) = (grid.width.div_ceil(columns), grid.height.div_ceil(rows));
        notes.push(Note::Remark(format!(
            "Each pixel shows the most extreme of up to {} × {} values.",
            count(across),
            count(down)
        )));
    }
    let shades: Vec<_> = (0..SHADES).map(|shade| palette::heat(shade as f64 / (SHADES - 1) as f64)).collect();
    let cells = pool(grid, &scale, log, columns, rows);
    let pixels = RgbImage::from_fn(columns as u32, rows as u32, |x, y| {
        Rgb(match cells[y as usize * columns + x as usize] {
            fraction if fraction.is_nan() => palette::PINK,
            fraction => shades[((fraction * SHADES as f32) as usize).min(SHADES - 1)],
        })
    });
    write_values(&mut scene, area, grid, &pixels);
    if width / (columns as f64) < 3.0 && ring_lone_cells(&mut scene, area, &cells, &pixels) {
        notes.push(Note::Remark("A ring marks a value that is unlike all its neighbours.".to_owned()));
    }
    scene.rasters.push(Raster::new(area, pixels.into())?);
    if extent.count > 0 {
        let bar = Area { left: area.right() + BAR_GAP, top: area.top, width: BAR_WIDTH, height };
        colour_bar(&mut scene, bar, &bar_ticks);
    }
    Ok(Drawing { scene, summary, notes })
}

/// Square cells, unless that would leave a sliver.
fn size(grid: &Grid) -> (f64, f64) {
    let (columns, rows) = (grid.width as f64, grid.height as f64);
    let cell = (LARGEST.0 / columns).min(LARGEST.1 / rows).min(LARGEST_CELL);
    let cell = if cell >= 4.0 { cell.floor() } else { cell };
    ((columns * cell).max(112.0).round(), (rows * cell).max(112.0).round())
}

fn index_ticks(count: usize, length: f64, spaced: fn(&Scale, f64) -> Vec<Tick>) -> Vec<Tick> {
    let scale = Scale::new(-0.5, count as f64 - 0.5, false, Scale::index_steps(count));
    scale.every_index(count, length).unwrap_or_else(|| spaced(&scale, length))
}

/// Each cell's fraction of the scale, or NaN. Where several values share a cell, one that cannot be
/// drawn wins, and then the one furthest from the mean, so that neither a spike nor a dip is lost.
fn pool(grid: &Grid, scale: &Scale, log: bool, columns: usize, rows: usize) -> Vec<f32> {
    let fraction = |value| {
        if flaw(value, log).is_some() { f32::NAN } else { scale.fraction(value).clamp(0.0, 1.0) as f32 }
    };
    let mut fractions = grid.values.iter().map(fraction);
    let sound = fractions.clone().filter(|fraction| !fraction.is_nan());
    let (sum, number) = sound.fold((0.0, 0.0), |(sum, number), each| (sum + f64::from(each), number + 1.0));
    let mean = (sum / f64::max(number, 1.0)) as f32;
    let column_of: Vec<_> = (0..grid.width).map(|x| x * columns / grid.width).collect();
    let mut cells = vec![mean; columns * rows];
    for y in 0..grid.height {
        let cells = &mut cells[y * rows / grid.height * columns..];
        for (column, fraction) in column_of.iter().zip(&mut fractions) {
            if fraction.is_nan() || (fraction - mean).abs() > (cells[*column] - mean).abs() {
                cells[*column] = fraction;
            }
        }
    }
    cells
}

/// A cell too small to notice gets a ring if it stands out from those around it, unless many do.
fn ring_lone_cells(scene: &mut Scene, area: Area, cells: &[f32], pixels: &RgbImage) -> bool {
    const MOST: usize = 12;
    const CONTRAST: f32 = 0.4;
    let (columns, rows) = (pixels.width() as usize, pixels.height() as usize);
    let around = |at: usize, count: usize| at.saturating_sub(1)..(at + 2).min(count);
    let is_lone = |index: &usize| {
        let (own, x, y) = (cells[*index], index % columns, index / columns);
        let unlike = |other: f32| own.is_nan() != other.is_nan() || (own - other).abs() > CONTRAST;
        let mut near = around(y, rows).flat_map(|y| around(x, columns).map(move |x| y * columns + x));
        near.all(|other| other == *index || unlike(cells[other]))
    };
    let lone: Vec<_> = (0..cells.len()).filter(is_lone).take(MOST + 1).collect();
    if lone.len() > MOST {
        return false;
    }
    for index in &lone {
        let (column, row) = (index % columns, index / columns);
        let (x, y) = area.at((column as f64 + 0.5) / columns as f64, 1.0 - (row as f64 + 0.5) / rows as f64);
        let angles = (0..=24).map(|step| f64::from(step) / 24.0 * std::f64::consts::TAU);
        let points = angles.map(|angle| (x + 6.0 * angle.cos(), y + 6.0 * angle.sin())).collect();
        let [red, green, blue] = pixels[(column as u32, row as u32)].0;
        scene.add(Shape::Line { points, width: 1.5 }, RGBAColor(red, green, blue, 1.0));
    }
    !lone.is_empty()
}

/// Writes each value in its cell, if they all fit.
fn write_values(scene: &mut Scene, area: Area, grid: &Grid, pixels: &RgbImage) {
    let (width, height) = (area.width / grid.width as f64, area.height / grid.height as f64);
    if width.min(height) < 22.0 {
        return;
    }
    let written = |digits| grid.values.iter().map(|value| wording::number(value, digits)).collect::<Vec<_>>();
    let fit = |labels: &Vec<String>| labels.iter().all(|label| SMALL.width(label) + 1.0 <= width);
    let Some(labels) = [3, 2].into_iter().map(written).find(fit) else { return };
    for (label, (x, y, pixel)) in labels.into_iter().zip(pixels.enumerate_pixels()) {
        let at = (area.left + (f64::from(x) + 0.5) * width, area.top + (f64::from(y) + 0.5) * height + 1.0);
        scene.write(Text { colour: palette::ink_on(pixel.0), ..Text::new(label, at, Anchor::Middle, SMALL) });
    }
}

fn colour_bar(scene: &mut Scene, bar: Area, ticks: &[Tick]) {
    // Each strip lies under the next, so that no seam shows at any zoom.
    for top in (0..bar.height as usize).step_by(2).map(|top| top as f64) {
        let [red, green, blue] = palette::heat(1.0 - (top + 1.0) / bar.height);
        let strip = Area { top: bar.top + top, height: (bar.height - top).min(4.0), ..bar };
        scene.add(Shape::Rectangle(strip), RGBAColor(red, green, blue, 1.0));
    }
    for tick in ticks {
        let (x, y) = bar.at(1.0, tick.at);
        scene.rule((x, y), (x + 3.0, y), palette::AXIS);
        scene.write(Text::new(&tick.label, (x + 8.0, y + 1.0), Anchor::Start, SMALL));
    }
}
