//! `Plot`: a figure being put together, and then shown or saved.

use super::input::{Elements, invalid, side, strings};
use crate::number::{Integer, Number};
use crate::prebuilt::Sealed;
use crate::show::{self, Shown};
use crate::{CudaError, image};
use std::fmt::{self, Display};
use std::path::Path;
use warpbook_model::plot::{Axis, Body, Figure};

/// A plot, with its own copy of the data. Anything wrong with it is reported when it is shown or saved.
#[derive(Clone)]
#[must_use = "a plot shows only as a cell's last expression: leave out the `;`, or call `.show()`"]
pub struct Plot(Sealed<Box<Result<Figure, CudaError>>>);

impl Plot {
    pub(super) fn new(body: Result<Body, CudaError>) -> Self {
        Self::of(body.map(Figure::new))
    }

    fn of(figure: Result<Figure, CudaError>) -> Self {
        Self(Sealed::new(Box::new(figure)))
    }

    pub(super) fn figure(self) -> Result<Figure, CudaError> {
        *self.0.into_inner()
    }

    fn with(mut self, change: impl FnOnce(&mut Figure)) -> Self {
        if let Ok(figure) = &mut **self.0 {
            change(figure);
        }
        self
    }

    /// Makes a change that only some kinds of plot allow.
    #[track_caller]
    fn with_body<T>(
        self,
        argument: Result<T, CudaError>,
        change: impl FnOnce(&mut Body, T) -> Result<(), &'static str>,
    ) -> Self {
        match (self.figure(), argument) {
            (Ok(mut figure), Ok(argument)) => match change(&mut figure.body, argument) {
                Ok(()) => Self::of(Ok(figure)),
                Err(reason) => Self::of(Err(invalid(reason))),
            },
            (Err(error), _) | (_, Err(error)) => Self::of(Err(error)),
        }
    }

    /// Sets the heading.
    pub fn title(self, title: impl Display) -> Self {
        self.with(|figure| figure.title = title.to_string())
    }

    /// Says what x is. In a bar chart, x is the labels.
    pub fn x_label(self, label: impl Display) -> Self {
        self.with(|figure| figure.x.label = label.to_string())
    }

    /// Says what y is. In a bar chart, y is the values.
    pub fn y_label(self, label: impl Display) -> Self {
        self.with(|figure| figure.y.label = label.to_string())
    }

    /// Puts x on a log scale.
    pub fn log_x(self) -> Self {
        self.with(|figure| figure.x.log = true)
    }

    /// Puts y on a log scale.
    pub fn log_y(self) -> Self {
        self.with(|figure| figure.y.log = true)
    }

    /// Puts a heatmap's colours on a log scale.
    #[track_caller]
    pub fn log_values(self) -> Self {
        self.with_body(Ok(()), |body, ()| {
            let Body::Heatmap { log, .. } = body else {
                return Err("`.log_values()` is for a heatmap: use `.log_x()` or `.log_y()`");
            };
            *log = true;
            Ok(())
        })
    }

    /// Fixes the values at the two ends of a heatmap's colours, or of those of every frame of an animation.
    pub fn range(self, low: impl Number, high: impl Number) -> Self {
        self.with(|figure| figure.colour_range = Some([low.to_f64(), high.to_f64()]))
    }

    /// Shows each frame of an animation for so many milliseconds, and not for 100.
    #[track_caller]
    pub fn frame_ms(self, milliseconds: impl Integer) -> Self {
        self.with_body(side(milliseconds, "time of a frame"), |body, given| {
            let Body::Animation { milliseconds, .. } = body else {
                return Err("`.frame_ms(…)` is for an animation");
            };
            *milliseconds = given;
            Ok(())
        })
    }

    /// Gives a histogram this many bins, from its least value to its greatest.
    #[track_caller]
    pub fn bins(self, count: impl Integer) -> Self {
        self.with_body(side(count, "number of bins"), |body, count| {
            let Body::Histogram { bins, .. } = body else { return Err("`.bins(…)` is for a histogram") };
            *bins = Some(count);
            Ok(())
        })
    }

    /// Names the latest series in the legend.
    #[track_caller]
    pub fn name(self, name: impl Display) -> Self {
        self.named(&name)
    }

    #[track_caller]
    fn named(self, name: &dyn Display) -> Self {
        self.with_body(Ok(name), |body, name| {
            let latest = match body {
                Body::Chart(series) => series.last_mut().map(|series| &mut series.name),
                Body::Bars { samples, .. } | Body::Histogram { samples, .. } => {
                    samples.last_mut().map(|sample| &mut sample.name)
                }
                _ => None,
            };
            *latest.ok_or("a heatmap or an image has no legend to name it in: use `.title(…)`")? =
                name.to_string();
            Ok(())
        })
    }

    /// Writes a label beside each point of the latest series.
    #[track_caller]
    pub fn point_labels(self, labels: impl Elements<Element: Display>) -> Self {
        self.with_body(strings(&labels), |body, labels| {
            let latest = if let Body::Chart(series) = body { series.last_mut() } else { None };
            latest.ok_or("`.point_labels(…)` is for a line or a scatter plot")?.labels = labels;
            Ok(())
        })
    }

    /// Adds the series of another plot: lines and points to each other, bars to bars with the same
    /// labels, or a histogram to a histogram. Its title and axes fill in what this plot has not set.
    #[track_caller]
    pub fn and(self, other: Plot) -> Self {
        let Figure { title, x, y, body, .. } = match other.figure() {
            Ok(figure) => figure,
            Err(error) => return Self::of(self.figure().and(Err(error))),
        };
        let fill = |own: &mut String, other| {
            if own.is_empty() {
                *own = other;
            }
        };
        self.with_body(Ok(body), merge).with(|figure| {
            fill(&mut figure.title, title);
            for (own, Axis { label, log }) in [(&mut figure.x, x), (&mut figure.y, y)] {
                fill(&mut own.label, label);
                own.log |= log;
            }
        })
    }

    /// Shows the plot now, from anywhere in a cell.
    pub fn show(&self) {
        show::show(self.shown());
    }

    /// Writes the plot to a file whose name ends in `.svg`, `.png` or `.jpg`.
    #[track_caller]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), CudaError> {
        image::save(path.as_ref(), self.clone().figure()?)
    }

    fn shown(&self) -> Shown {
        Shown::Figure(
            self.clone()
                .figure()
                .unwrap_or_else(|error| Figure::new(Body::Failed(error.message().to_owned()))),
        )
    }
}

fn merge(own: &mut Body, other: Body) -> Result<(), &'static str> {
    match (own, other) {
        (Body::Chart(own), Body::Chart(series)) => own.extend(series),
        (Body::Bars { labels: own_labels, samples: own }, Body::Bars { labels, samples }) => {
            if *own_labels != labels {
                return Err("`.and(…)` needs both bar charts to have the same labels, in the same order");
            }
            own.extend(samples);
        }
        (Body::Histogram { samples: own, bins: own_bins }, Body::Histogram { samples, bins }) => {
            own.extend(samples);
            *own_bins = own_bins.or(bins);
        }
        _ => return Err("`.and(…)` joins lines and scatter plots, or two bar charts, or two histograms"),
    }
    Ok(())
}

impl fmt::Debug for Plot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        show::offer(|| self.shown());
        match &**self.0 {
            Ok(figure) if figure.title.is_empty() => f.write_str("Plot"),
            Ok(figure) => write!(f, "Plot({:?})", figure.title),
            Err(error) => write!(f, "Plot(failed: {})", error.message()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{f16, plot, uchar4};
    use warpbook_model::plot::Style;

    fn reason(plot: Plot) -> String {
        plot.figure().unwrap_err().message().to_owned()
    }

    #[test]
    fn series_of_any_number_type_join_and_keep_their_names() {
        let halves = vec![f16::from_f32(0.5), f16::from_f32(1.5)];
        let points = plot::scatter([1u8, 2], &halves[..]).point_labels(["p", "q"]).title("theirs").log_x();
        let figure = plot::line(&halves).name("a").and(points).name(2).figure().unwrap();
        let Body::Chart(series) = &figure.body else { panic!("{figure:?}") };
        assert_eq!((&*figure.title, figure.x.log, figure.y.log), ("theirs", true, false));
        assert_eq!((&*series[0].name, &*series[1].name, series[1].style), ("a", "2", Style::Points));
        assert_eq!(Vec::from_iter(series[1].y.iter()), [0.5, 1.5]);
        assert_eq!(series[1].labels, ["p", "q"]);
    }

    #[test]
    fn labels_are_anything_displayable() {
        let figure = plot::bar(1..=2, [5, 6]).and(plot::bar(vec!["1", "2"], [7.0, 8.0])).figure().unwrap();
        assert!(
            matches!(figure.body, Body::Bars { labels, samples } if labels == ["1", "2"] && samples.len() == 2)
        );
    }

    #[test]
    fn pixels_are_numbers_or_uchar4() {
        let colour = plot::image([uchar4::new(1, 2, 3, 4)], 1u8, 1i64).figure().unwrap();
        assert!(matches!(colour.body, Body::Image(bitmap) if bitmap.bytes == [1, 2, 3, 4]));
        let grey = plot::image([0.25f32, 0.5], 2, 1).figure().unwrap();
        assert!(matches!(grey.body, Body::Shades(grid) if grid.values.get(1) == Some(0.5)));
    }

    #[test]
    fn the_first_mistake_is_the_one_reported() {
        assert_eq!(reason(plot::heatmap([1], -1, 1).bins(3).title("t")), "the width cannot be -1");
        assert_eq!(reason(plot::line([1]).bins(3)), "`.bins(…)` is for a histogram");
        assert!(reason(plot::bar(["a"], [1]).and(plot::bar(["b"], [1]))).contains("same labels"));
        assert!(reason(plot::line([1]).and(plot::histogram([1]))).contains("two histograms"));
    }
}
