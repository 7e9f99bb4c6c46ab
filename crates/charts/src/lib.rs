//! Draws plots, pictures, and maps of what a launch touched.
//!
//! Each kind of figure is laid out as a `Scene` of shapes and text, which plotters then paints as
//! SVG or as a bitmap. Scales and ticks are our own, because they must hold for every `f64`.

mod access;
mod animation;
mod bars;
mod bitmap;
mod chart;
mod files;
mod font;
mod frame;
mod heatmap;
mod histogram;
mod paint;
mod palette;
mod race;
mod scale;
mod scene;
mod survey;
#[cfg(test)]
mod tests;
mod thinning;
mod timeline;
pub mod wording;

pub use access::{draw_accesses, draw_requests};
pub use files::serve_file;
pub use race::{RacePair, draw_race};
pub use timeline::draw_timeline;

use scene::Scene;
use warpbook_model::plot::{Body, Figure};

/// A drawn figure: one line of text, and the picture in at least one format.
pub struct Picture {
    pub text: String,
    pub svg: Option<String>,
    pub png: Option<Vec<u8>>,
}

impl Picture {
    fn of(scene: &Scene, text: String) -> Result<Self, String> {
        Ok(Self { text, svg: Some(paint::svg(scene)?), png: None })
    }
}

/// A figure laid out, before a format is chosen.
struct Drawing {
    scene: Scene,
    /// What the figure is of, without its title.
    summary: String,
    notes: Vec<Note>,
}

/// A sentence beneath the picture, and after the summary.
enum Note {
    /// Something was left out, or is not as it was asked for.
    Warning(String),
    /// How to read the picture.
    Remark(String),
}

/// The error is a sentence for the learner.
pub fn draw(figure: &Figure) -> Result<Picture, String> {
    if let Body::Animation { frames, milliseconds } = &figure.body {
        return animation::draw(figure, frames, *milliseconds);
    }
    let Drawing { scene, summary, notes } = lay_out(figure)?;
    let mut text = match font::clean(&figure.title) {
        title if title.is_empty() => format!("{summary}."),
        title => format!("{title}: {summary}."),
    };
    for Note::Warning(note) | Note::Remark(note) in &notes {
        text = format!("{text} {note}");
    }
    Ok(match &scene.rasters[..] {
        [raster] if scene.is_bare_raster() => Picture { text, svg: None, png: Some(raster.png.clone()) },
        _ => Picture { text, svg: Some(paint::svg(&scene)?), png: None },
    })
}

fn lay_out(figure: &Figure) -> Result<Drawing, String> {
    let mut drawing = match &figure.body {
        Body::Animation { .. } => Err("an animation is saved only as .png, and cannot be a frame".into()),
        Body::Heatmap { grid, log } => heatmap::lay_out(figure, grid, *log),
        _ if figure.colour_range.is_some() => Err("`.range(…)` is for a heatmap".into()),
        Body::Chart(series) => chart::lay_out(figure, series),
        Body::Bars { labels, samples } => bars::lay_out(figure, labels, samples),
        Body::Histogram { samples, bins } => histogram::lay_out(figure, samples, *bins),
        Body::Shades(grid) => bitmap::lay_out(figure, bitmap::shade(grid)?),
        Body::Image(pixels) => bitmap::lay_out(figure, bitmap::adopt(pixels)?),
        Body::Failed(reason) => Err(reason.clone()),
    }?;
    frame::append_notes(&mut drawing.scene, &drawing.notes);
    Ok(drawing)
}
