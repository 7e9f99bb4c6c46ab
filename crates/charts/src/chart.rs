//! Lines and points on shared axes.

use crate::font::SMALL;
use crate::frame::{Edge, Frame, HEIGHT, Key, Swatch, WIDTH};
use crate::scale::Scale;
use crate::scene::{Anchor, Area, Point, Scene, Shape, Text};
use crate::survey::{Extent, Omissions, flaw};
use crate::thinning::{self, Cloud};
use crate::wording::{self, counted};
use crate::{Drawing, Note, palette};
use plotters::style::{Color, RGBAColor};
use warpbook_model::plot::{Figure, Series, Style};

/// These two keep the SVG under a megabyte. Each is shared among the series.
const MOST_MARKERS: usize = 2_500;
const MOST_VERTICES: usize = 30_000;
/// A line of no more points than this has a marker on each.
const FEW_POINTS: usize = 32;
const MOST_LABELS: usize = 200;

pub fn lay_out(figure: &Figure, all: &[Series]) -> Result<Drawing, String> {
    let (mut across, mut up, mut omissions) = (Extent::default(), Extent::default(), Omissions::default());
    for series in all {
        check_lengths(series)?;
        for (index, (x, y)) in pairs(series).enumerate() {
            match flaw(y, figure.y.log).or(flaw(x, figure.x.log)) {
                Some(flaw) => omissions.record(flaw, index),
                None => {
                    across.include(x);
                    up.include(y);
                }
            }
        }
    }
    let summary = summary(all, &across, &up);
    let mut notes = Vec::from_iter(omissions.left_out());
    if up.count == 0 {
        return Ok(Drawing { scene: Frame::empty(&figure.title), summary, notes });
    }

    let longest = all.iter().map(|series| series.y.len()).max().unwrap_or(0);
    let x = match all.iter().all(|series| series.x.is_none()) && !figure.x.log {
        true => Scale::new(0.0, (longest - 1) as f64, false, Scale::index_steps(longest)),
        false => Scale::of(&across, figure.x.log),
    };
    let (x, y) = (x.padded(0.02, 0.02), Scale::of(&up, figure.y.log).padded(0.06, 0.06));
    let coloured = all.iter().filter(|series| series.style != Style::Reference).count();
    let key = |(index, series): (usize, &Series)| Key::new(&series.name, index, coloured, swatch(series));
    let frame = Frame {
        title: &figure.title,
        legend: numbered(all).filter_map(key).collect(),
        bottom: Edge { label: &figure.x.label, ticks: x.ticks_across(WIDTH), grid: true },
        left: Edge { label: &figure.y.label, ticks: y.ticks_up(HEIGHT), grid: true },
        width: WIDTH,
        height: HEIGHT,
        aside: 0.0,
    };
    let (mut scene, area) = frame.draw();
    let plane = Plane { figure, x, y, area };
    notes.extend(plane.draw_series(&mut scene, all)?.map(Note::Warning));
    notes.extend(plane.draw_labels(&mut scene, all).map(Note::Warning));
    Ok(Drawing { scene, summary, notes })
}

fn check_lengths(series: &Series) -> Result<(), String> {
    let ys = counted(series.y.len(), "y value");
    let other = match &series.x {
        Some(x) if x.len() != series.y.len() => counted(x.len(), "x value"),
        _ if ![0, series.y.len()].contains(&series.labels.len()) => counted(series.labels.len(), "label"),
        _ => return Ok(()),
    };
    let name = wording::names([&series.name].into_iter());
    Err(format!("cannot plot {other} with {ys}{name}: each point needs one of each"))
}

fn pairs(series: &Series) -> impl Iterator<Item = (f64, f64)> {
    let x = |index| series.x.as_ref().and_then(|x| x.get(index)).unwrap_or(index as f64);
    series.y.iter().enumerate().map(move |(index, y)| (x(index), y))
}

/// Each series with the number of its colour. A reference line uses none up.
fn numbered(all: &[Series]) -> impl Iterator<Item = (usize, &Series)> {
    all.iter().scan(0, |next, series| {
        let index = *next;
        *next += usize::from(series.style != Style::Reference);
        Some((index, series))
    })
}

fn swatch(series: &Series) -> Swatch {
    match series.style {
        Style::Line => Swatch::Line { marked: series.y.len() <= FEW_POINTS },
        Style::Points => Swatch::Marker,
        Style::Reference => Swatch::Reference,
    }
}

fn summary(all: &[Series], across: &Extent, up: &Extent) -> String {
    let has = |style| all.iter().any(|series| series.style == style);
    let kind = match (has(Style::Line), has(Style::Points)) {
        (true, false) => "line plot",
        (false, true) => "scatter plot",
        _ => "plot",
    };
    let points = counted(all.iter().map(|series| series.y.len()).sum(), "point");
    let several = if all.len() > 1 { format!(" in {} series", all.len()) } else { String::new() };
    let names = wording::names(all.iter().map(|series| &series.name));
    let x = if all.iter().any(|series| series.x.is_some()) { across.describe(", x ") } else { String::new() };
    format!("{kind} of {points}{several}{names}{x}{}", up.describe(", y "))
}

/// Where data lands in the picture.
struct Plane<'a> {
    figure: &'a Figure,
    x: Scale,
    y: Scale,
    area: Area,
}

impl Plane<'_> {
    fn points(&self, series: &Series) -> impl Iterator<Item = Option<Point>> {
        pairs(series).map(|(x, y)| {
            let sound = flaw(x, self.figure.x.log).or(flaw(y, self.figure.y.log)).is_none();
            sound.then(|| self.area.at(self.x.fraction(x), self.y.fraction(y)))
        })
    }

    /// Gives a note if a line could not be drawn as one.
    fn draw_series(&self, scene: &mut Scene, all: &[Series]) -> Result<Option<String>, String> {
        let is_marked =
            |series: &Series| matches!(swatch(series), Swatch::Marker | Swatch::Line { marked: true });
        let markers: usize = all.iter().filter(|series| is_marked(series)).map(|series| series.y.len()).sum();
        let lines = all.iter().filter(|series| series.style != Style::Points).count();
        let (mut cloud, mut note) = (None, None);
        for (index, series) in numbered(all) {
            let colour =
                if series.style == Style::Reference { palette::REFERENCE } else { palette::series(index) };
            let length = series.y.len();
            let has_markers =
                is_marked(series) && (markers <= MOST_MARKERS || length <= MOST_MARKERS / all.len());
            let joined =
                series.style != Style::Points && self.join(scene, series, colour, MOST_VERTICES / lines);
            if has_markers {
                let (radius, opacity) = match length {
                    _ if joined => (3.25, 1.0),
                    0..=50 => (4.5, 1.0),
                    51..=500 => (3.25, 0.8),
                    _ => (2.25, 0.65),
                };
                for point in self.points(series).flatten() {
                    scene.add(Shape::marker(index, point, radius), colour.mix(opacity));
                }
            } else if !joined {
                cloud.get_or_insert_with(|| Cloud::new(self.area)).add(self.points(series).flatten(), colour);
            }
            if series.style != Style::Points && !joined {
                note =
                    Some("There are too many strokes to draw, so a line is shown as its points.".to_owned());
            }
        }
        scene.rasters.extend(cloud.map(Cloud::finish).transpose()?);
        Ok(note)
    }

    /// Draws a line, unless it is too tangled for the budget.
    fn join(&self, scene: &mut Scene, series: &Series, colour: RGBAColor, budget: usize) -> bool {
        let thinned = |column_width| thinning::line(self.points(series), column_width, budget);
        let Some(pieces) = [1.0, 3.0].into_iter().find_map(thinned) else { return false };
        let steps = pieces.iter().flat_map(|piece| piece.windows(2));
        let ink: f64 = steps.map(|ends| (ends[1].0 - ends[0].0).hypot(ends[1].1 - ends[0].1)).sum();
        let width = if ink > 12.0 * WIDTH { 1.25 } else { 2.0 };
        for points in pieces {
            match points[..] {
                [centre] => scene.add(Shape::Disc { centre, radius: 2.0 }, colour),
                _ => scene.add(Shape::Line { points, width }, colour),
            }
        }
        true
    }

    /// Puts each label on the side of its point where it hides least. Gives a note if some had no room.
    fn draw_labels(&self, scene: &mut Scene, all: &[Series]) -> Option<String> {
        const SIDES: [(f64, f64, Anchor); 8] = [
            (9.0, 1.0, Anchor::Start),
            (-9.0, 1.0, Anchor::End),
            (0.0, 15.0, Anchor::Middle),
            (0.0, -14.0, Anchor::Middle),
            (5.0, 14.0, Anchor::Start),
            (-5.0, -13.0, Anchor::End),
            (5.0, -13.0, Anchor::Start),
            (-5.0, 14.0, Anchor::End),
        ];
        let mut labels = (all.iter().flat_map(|series| series.labels.iter().zip(self.points(series))))
            .filter_map(|(label, point)| point.filter(|_| !label.is_empty()).map(|point| (label, point)))
            .peekable();
        labels.peek()?;
        let (ink, mut taken, mut dropped) = (inked_points(scene), Vec::<Area>::new(), 0);
        for (label, (x, y)) in labels.by_ref().take(MOST_LABELS) {
            let label = SMALL.fit(label, 220.0);
            let best = (SIDES.iter())
                .map(|&(dx, dy, anchor)| Text::new(&label, (x + dx, y + dy), anchor, SMALL))
                .map(|text| (text.bounds().grown(2.0), text))
                .filter(|(bounds, _)| self.area.grown(5.0).encloses(bounds))
                .filter(|(bounds, _)| !taken.iter().any(|other| other.overlaps(bounds)))
                .min_by_key(|(bounds, _)| ink.iter().filter(|point| bounds.holds(**point)).count());
            match best {
                Some((bounds, text)) => {
                    taken.push(bounds);
                    scene.write(text);
                }
                None => dropped += 1,
            }
        }
        dropped += labels.count();
        (dropped > 0).then(|| format!("Left out for lack of room: {}.", counted(dropped, "label")))
    }
}

/// Places that a label had better not cover: the markers, and points along the lines.
fn inked_points(scene: &Scene) -> Vec<Point> {
    let corners = |area: Area| [(0.0, 0.0), (0.0, 1.0), (1.0, 0.0), (1.0, 1.0)].map(|(x, y)| area.at(x, y));
    let mut ink = Vec::new();
    for (shape, _) in
        scene.shapes.iter().filter(|(_, colour)| ![palette::GRID, palette::AXIS].contains(colour))
    {
        match shape {
            Shape::Disc { centre, radius } => {
                ink.extend(corners(Area::between(*centre, *centre).grown(*radius)))
            }
            Shape::Rectangle(area) => ink.extend(corners(*area)),
            Shape::Polygon(points) => ink.extend(points),
            Shape::Line { points, .. } => {
                let steps = (200 / points.len()).max(1);
                for ends in points.windows(2) {
                    let ((x0, y0), (x1, y1)) = (ends[0], ends[1]);
                    let along = (0..steps).map(|step| step as f64 / steps as f64);
                    ink.extend(along.map(|t| (x0 + (x1 - x0) * t, y0 + (y1 - y0) * t)));
                }
            }
        }
    }
    ink
}
