//! Bar charts. Bars stand where their labels fit beneath them, and otherwise lie beside them.

use crate::font::{self, SMALL};
use crate::frame::{Edge, Frame, HEIGHT, Key, Swatch, WIDTH};
use crate::scale::{Scale, Steps, Tick};
use crate::scene::{Anchor, Area, Scene, Shape, Text};
use crate::survey::{Extent, Omissions, flaw};
use crate::wording::{self, counted};
use crate::{Drawing, Note, palette};
use warpbook_model::plot::{Figure, Sample};

const MOST_LYING: usize = 64;
const LONGEST_LABEL: f64 = 240.0;
/// The share of its slot that a group of bars fills.
const FILL: f64 = 0.72;
/// A bar of a value other than zero is at least this long, to be seen.
pub const SHORTEST: f64 = 1.0;

/// A scale for lengths. It starts from zero, or on a log scale from well below the least.
pub fn length_scale(extent: &Extent, log: bool) -> Scale {
    let steps = if extent.whole_numbers { Steps::Whole } else { Steps::Any };
    match (extent.low.min(0.0), extent.high.max(0.0)) {
        _ if log => Scale::new((extent.low / 3.0).max(f64::from_bits(1)), extent.high, true, steps),
        (0.0, 0.0) => Scale::new(0.0, 1.0, false, steps),
        (low, high) => Scale::new(low, high, false, steps),
    }
}

pub fn legend(samples: &[Sample]) -> Vec<Key> {
    let key = |(index, sample): (usize, &Sample)| Key::new(&sample.name, index, samples.len(), Swatch::Block);
    samples.iter().enumerate().filter_map(key).collect()
}

pub fn lay_out(figure: &Figure, labels: &[String], samples: &[Sample]) -> Result<Drawing, String> {
    // The labels' axis has no scale, so asking for a log scale on either can only mean the values'.
    let log = figure.x.log || figure.y.log;
    let (mut extent, mut omissions) = (Extent::default(), Omissions::default());
    for sample in samples {
        if sample.values.len() != labels.len() {
            return Err(format!(
                "cannot draw bars for {} with {}{}: each bar needs one of each",
                counted(labels.len(), "label"),
                counted(sample.values.len(), "value"),
                wording::names([&sample.name].into_iter()),
            ));
        }
        omissions.survey(sample.values.iter(), log, &mut extent);
    }
    let (summary, mut notes) = (summary(labels, samples, &extent), Vec::from_iter(omissions.left_out()));
    if extent.count == 0 {
        return Ok(Drawing { scene: Frame::empty(&figure.title), summary, notes });
    }

    let bar_count = labels.len() * samples.len();
    let too_wide = |label: &String| SMALL.width(&font::clean(label)) + 6.0 > WIDTH / labels.len() as f64;
    let is_word = |label: &String| label.parse::<f64>().is_err();
    let lying = bar_count <= MOST_LYING && labels.iter().any(too_wide) && labels.iter().any(is_word);
    // The ends keep room for the values written there.
    let room = if lying { 0.2 } else { 0.09 };
    let below = if extent.low < 0.0 { room } else { 0.0 };
    let above = if extent.high > 0.0 || extent.low == 0.0 { room } else { 0.0 };
    let scale = length_scale(&extent, log).padded(below, above);
    let frame = if lying {
        lying_frame(figure, labels, samples, &scale)
    } else {
        standing_frame(figure, labels, samples, &scale)
    };
    let (mut scene, area) = frame.draw();

    if !lying && frame.bottom.ticks.len() < labels.len() && labels.iter().any(is_word) {
        notes.push(Note::Remark("There is room for only some of the labels.".to_owned()));
    }
    let slots = labels.len().min((WIDTH as usize / samples.len()).max(1));
    if slots < labels.len() {
        let each = labels.len().div_ceil(slots);
        notes.push(Note::Remark(format!(
            "Each bar spans the lowest and highest of up to {}.",
            counted(each, "value")
        )));
    }
    Bars { area, scale, log, lying, slots }.draw(&mut scene, samples);
    Ok(Drawing { scene, summary, notes })
}

fn summary(labels: &[String], samples: &[Sample], extent: &Extent) -> String {
    let names = wording::names(samples.iter().map(|sample| &sample.name));
    let start = format!("bar chart of {}{names}", counted(labels.len() * samples.len(), "value"));
    match samples {
        [sample] if (1..=8).contains(&labels.len()) => {
            let bar = |(label, value): (&String, f64)| {
                format!("{} = {}", font::clean(label), wording::number(value, 4))
            };
            format!(
                "{start}, {}",
                labels.iter().zip(sample.values.iter()).map(bar).collect::<Vec<_>>().join(", ")
            )
        }
        _ => start + &extent.describe(", "),
    }
}

fn standing_frame<'a>(figure: &'a Figure, labels: &[String], samples: &[Sample], scale: &Scale) -> Frame<'a> {
    let widest =
        labels.iter().take(MOST_LYING).map(|label| SMALL.width(&font::clean(label))).fold(0.0, f64::max);
    let wanted = ((samples.len() + 2) as f64 * 60.0).max(widest + 12.0);
    let width = (labels.len() as f64 * wanted).ceil().clamp(360.0, WIDTH);
    let (count, slot) = (labels.len(), width / labels.len() as f64);
    let every = |stride: usize| {
        let label = move |index: usize| SMALL.fit(&labels[index], slot.max(LONGEST_LABEL / 2.0) - 6.0);
        (0..count)
            .step_by(stride)
            .map(move |index| Tick { at: (index as f64 + 0.5) / count as f64, label: label(index) })
    };
    let fits =
        |stride: &usize| every(*stride).all(|tick| SMALL.width(&tick.label) + 6.0 <= slot * *stride as f64);
    let strides = std::iter::successors(Some(1usize), |stride| stride.checked_mul(2));
    let stride = strides.filter(|stride| slot * *stride as f64 >= 16.0).find(fits).unwrap_or(count);
    Frame {
        title: &figure.title,
        legend: legend(samples),
        bottom: Edge { label: &figure.x.label, ticks: every(stride).collect(), grid: false },
        left: Edge { label: &figure.y.label, ticks: scale.ticks_up(HEIGHT), grid: true },
        width,
        height: HEIGHT,
        aside: 0.0,
    }
}

fn lying_frame<'a>(figure: &'a Figure, labels: &[String], samples: &[Sample], scale: &Scale) -> Frame<'a> {
    let tick = |(index, label): (usize, &String)| Tick {
        at: 1.0 - (index as f64 + 0.5) / labels.len() as f64,
        label: SMALL.fit(label, LONGEST_LABEL),
    };
    let ticks: Vec<_> = labels.iter().enumerate().map(tick).collect();
    let widest = ticks.iter().map(|tick| SMALL.width(&tick.label)).fold(0.0, f64::max);
    let width = (WIDTH + 40.0 - widest).min(WIDTH).floor();
    let pitch = if labels.len() * samples.len() > 12 { 20.0 } else { 32.0 };
    Frame {
        title: &figure.title,
        legend: legend(samples),
        bottom: Edge { label: &figure.y.label, ticks: scale.ticks_across(width), grid: true },
        left: Edge { label: &figure.x.label, ticks, grid: false },
        width,
        height: (labels.len() * samples.len()) as f64 * pitch,
        aside: 0.0,
    }
}

struct Bars {
    area: Area,
    scale: Scale,
    log: bool,
    lying: bool,
    /// Fewer than the labels, if there are more bars than pixels.
    slots: usize,
}

impl Bars {
    /// `along` runs from the first label to the last.
    fn point(&self, along: f64, length: f64) -> (f64, f64) {
        if self.lying { self.area.at(length, 1.0 - along) } else { self.area.at(along, length) }
    }

    fn draw(&self, scene: &mut Scene, samples: &[Sample]) {
        let base = if self.log { 0.0 } else { self.scale.fraction(0.0) };
        let shortest = SHORTEST / if self.lying { self.area.width } else { self.area.height };
        let fill = if self.slots * samples.len() > WIDTH as usize / 4 { 1.0 } else { FILL };
        let thickness = fill / (self.slots * samples.len()) as f64;
        let mut captions = Vec::new();
        for (series, sample) in samples.iter().enumerate() {
            let mut extents = vec![Extent::default(); self.slots];
            for (index, value) in
                sample.values.iter().enumerate().filter(|(_, value)| flaw(*value, self.log).is_none())
            {
                extents[index * self.slots / sample.values.len()].include(value);
            }
            for (slot, extent) in extents.iter().enumerate().filter(|(_, extent)| extent.count > 0) {
                let start =
                    (slot as f64 + (1.0 - fill) / 2.0) / self.slots as f64 + series as f64 * thickness;
                let low = if extent.low < 0.0 {
                    self.scale.fraction(extent.low).min(base - shortest)
                } else {
                    base
                };
                let high = if extent.high > 0.0 {
                    self.scale.fraction(extent.high).max(base + shortest)
                } else {
                    base
                };
                let bar = Area::between(self.point(start, low), self.point(start + thickness, high));
                scene.add(Shape::Rectangle(bar), palette::series(series));
                captions.push(self.caption(extent.high, bar));
            }
        }
        scene.rule(self.point(0.0, base), self.point(1.0, base), palette::AXIS);

        // Either every bar has its value written on it, or none has.
        let room = thickness * self.area.width / if samples.len() == 1 { fill } else { 1.0 };
        let fits = |text: &Text| {
            let bounds = text.bounds();
            self.area.grown(4.0).encloses(&bounds) && (self.lying || bounds.width + 1.0 <= room)
        };
        if captions.iter().all(fits) {
            scene.texts.extend(captions);
        }
    }

    fn caption(&self, value: f64, bar: Area) -> Text {
        let (x, y) = bar.at(0.5, 0.5);
        let (at, anchor) = match (self.lying, value < 0.0) {
            (true, false) => ((bar.right() + 6.0, y + 1.0), Anchor::Start),
            (true, true) => ((bar.left - 6.0, y + 1.0), Anchor::End),
            (false, false) => ((x, bar.top - 9.0), Anchor::Middle),
            (false, true) => ((x, bar.bottom() + 11.0), Anchor::Middle),
        };
        Text::new(wording::number(value, 3), at, anchor, SMALL)
    }
}
