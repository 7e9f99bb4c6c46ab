//! Counts values into bins of equal width, and draws the counts.

use crate::frame::{Edge, Frame, HEIGHT, WIDTH};
use crate::scale::{Scale, Steps, round_step};
use crate::scene::{Area, Shape};
use crate::survey::{Extent, Omissions, flaw};
use crate::wording::{self, counted};
use crate::{Drawing, Note, bars, palette};
use plotters::style::Color;
use warpbook_model::plot::{Figure, Sample};

/// Whole numbers in a range no wider than a byte's get a bin each.
const WIDEST_EXACT: f64 = 255.0;
/// Over all the samples. It keeps the SVG under a megabyte.
const MOST_BARS: usize = 6_000;

/// `count` equal parts of `span`.
pub struct Bins {
    span: Scale,
    count: usize,
}

impl Bins {
    pub fn choose(extent: &Extent, log: bool, asked: Option<usize>, most: usize) -> Self {
        let Extent { low, high, .. } = *extent;
        let whole = extent.whole_numbers && low.abs().max(high.abs()) < 1e12;
        let count =
            asked.unwrap_or((2.0 * (extent.count as f64).cbrt()).clamp(8.0, 100.0) as usize).min(most);
        let width = high - low + 1.0;
        let one_each = asked.map_or(high - low <= WIDEST_EXACT, |asked| asked as f64 == width);
        if whole && !log && one_each && width <= most as f64 {
            let steps = if low == 0.0 { Scale::index_steps(width as usize) } else { Steps::Whole };
            return Self { span: Scale::new(low - 0.5, high + 0.5, false, steps), count: width as usize };
        }
        let span = Scale::of(extent, log);
        if asked.is_some() || log {
            return Self { span, count };
        }
        if low == high {
            return Self { span, count: 9.min(most) };
        }
        // Edges at round numbers.
        let (low, high) = (span.value(0.0), span.value(1.0));
        let step =
            round_step((high / 2.0 - low / 2.0) / count as f64 * 1.4).max(if whole { 1.0 } else { 0.0 });
        let (first, last) =
            ((low / step).floor(), if whole { (high / step).floor() + 1.0 } else { (high / step).ceil() });
        match (first * step, last * step) {
            (low, high) if low.is_finite() && high.is_finite() && last - first <= most as f64 => Self {
                span: Scale::new(low, high, false, Steps::Any),
                count: ((last - first) as usize).max(1),
            },
            _ => Self { span, count },
        }
    }

    /// A value on an edge belongs to the bin above it, however the division rounds.
    pub fn tally(&self, values: impl Iterator<Item = f64>) -> Vec<usize> {
        let mut counts = vec![0; self.count];
        for value in values {
            counts[((self.span.fraction(value) * self.count as f64 + 1e-9) as usize).min(self.count - 1)] +=
                1;
        }
        counts
    }
}

pub fn lay_out(figure: &Figure, samples: &[Sample], asked: Option<usize>) -> Result<Drawing, String> {
    if asked == Some(0) {
        return Err("a histogram needs at least 1 bin".to_owned());
    }
    let (mut extent, mut omissions) = (Extent::default(), Omissions::default());
    for sample in samples {
        omissions.survey(sample.values.iter(), figure.x.log, &mut extent);
    }
    let mut notes = Vec::from_iter(omissions.left_out());
    let mut summary = format!(
        "histogram of {}{}{}",
        counted(samples.iter().map(|sample| sample.values.len()).sum(), "value"),
        wording::names(samples.iter().map(|sample| &sample.name)),
        extent.describe(", "),
    );
    if extent.count == 0 {
        return Ok(Drawing { scene: Frame::empty(&figure.title), summary, notes });
    }

    let bins = Bins::choose(&extent, figure.x.log, asked, (MOST_BARS / samples.len()).clamp(1, 1024));
    if let Some(asked) = asked.filter(|asked| *asked > bins.count) {
        notes.push(Note::Warning(format!(
            "There is room for {}, not {}.",
            counted(bins.count, "bin"),
            wording::count(asked)
        )));
    }
    let tally = |sample: &Sample| {
        bins.tally(sample.values.iter().filter(|value| flaw(*value, figure.x.log).is_none()))
    };
    let counts: Vec<_> = samples.iter().map(tally).collect();
    let mut heights = Extent::default();
    counts.iter().flatten().filter(|count| **count > 0).for_each(|count| heights.include(*count as f64));
    summary += &format!(
        ", in {}, the fullest holding {}",
        counted(bins.count, "bin"),
        wording::number(heights.high, 4)
    );

    let (x, y) = (bins.span.padded(0.02, 0.02), bars::length_scale(&heights, figure.y.log).padded(0.0, 0.06));
    let y_label = if figure.y.label.is_empty() { "count" } else { &figure.y.label };
    let frame = Frame {
        title: &figure.title,
        legend: bars::legend(samples),
        bottom: Edge { label: &figure.x.label, ticks: x.ticks_across(WIDTH), grid: false },
        left: Edge { label: y_label, ticks: y.ticks_up(HEIGHT), grid: true },
        width: WIDTH,
        height: HEIGHT,
        aside: 0.0,
    };
    let (mut scene, area) = frame.draw();
    let [start, end] =
        [0.0, 1.0].map(|edge| area.at(x.fraction(bins.span.value(edge)).clamp(0.0, 1.0), 0.0).0);
    let pitch = (end - start) / bins.count as f64;
    // On whole pixels, so that neighbours meet without a seam.
    let edge = |bin: usize| (start + bin as f64 * pitch).round();
    let gap = if pitch >= 5.0 { 1.0 } else { 0.0 };
    for (series, counts) in counts.iter().enumerate() {
        let colour = palette::series(series).mix(if samples.len() == 1 { 1.0 } else { 0.65 });
        for (bin, count) in counts.iter().enumerate().filter(|(_, count)| **count > 0) {
            let top = area.at(0.0, y.fraction(*count as f64)).1.min(area.bottom() - 2.0 * bars::SHORTEST);
            let right = (edge(bin + 1) - gap).max(edge(bin) + 1.0);
            scene.add(Shape::Rectangle(Area::between((edge(bin), top), (right, area.bottom()))), colour);
        }
    }
    Ok(Drawing { scene, summary, notes })
}
