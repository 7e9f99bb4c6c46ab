//! Figures as the frames of an animated PNG, which plays in any browser with no script.

use crate::survey::{Extent, Omissions};
use crate::wording::counted;
use crate::{Picture, lay_out, paint};
use image::{Rgb, RgbImage, imageops};
use warpbook_model::plot::{Body, Figure};

const MOST_FRAMES: usize = 300;

/// Heatmaps share one range of colours, so that a colour means the same in every frame.
fn range_of_all(frames: &[Figure]) -> Option<[f64; 2]> {
    let mut extent = Extent::default();
    for frame in frames {
        if let Body::Heatmap { grid, log } = &frame.body {
            Omissions::default().survey(grid.values.iter(), *log, &mut extent);
        }
    }
    (extent.low < extent.high).then_some([extent.low, extent.high])
}

/// The title and the range of `whole` serve for frames that have none.
pub fn draw(whole: &Figure, frames: &[Figure], milliseconds: usize) -> Result<Picture, String> {
    if !(1..=MOST_FRAMES).contains(&frames.len()) {
        return Err(format!(
            "an animation has from 1 to {MOST_FRAMES} frames, and this has {}",
            frames.len()
        ));
    }
    let range = whole.colour_range.or_else(|| range_of_all(frames));
    let paint_one = |(index, frame): (usize, &Figure)| {
        let title = if frame.title.is_empty() { &whole.title } else { &frame.title }.clone();
        let colour_range =
            frame.colour_range.or(range.filter(|_| matches!(frame.body, Body::Heatmap { .. })));
        let drawing = lay_out(&Figure { title, colour_range, ..frame.clone() })
            .map_err(|why| format!("frame {index}: {why}"))?;
        Ok((paint::bitmap(&drawing.scene)?.into_rgb8(), drawing.summary))
    };
    let painted = frames.iter().enumerate().map(paint_one).collect::<Result<Vec<_>, String>>()?;
    let (width, height) = painted
        .iter()
        .fold((1, 1), |(width, height), (it, _)| (it.width().max(width), it.height().max(height)));
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, width, height);
    encoder.set_color(png::ColorType::Rgb);
    let encode = || {
        encoder.set_animated(frames.len() as u32, 0)?;
        encoder.set_frame_delay(milliseconds.min(u16::MAX.into()) as u16, 1000)?;
        let mut writer = encoder.write_header()?;
        for (image, _) in &painted {
            let mut sheet = RgbImage::from_pixel(width, height, Rgb([255; 3]));
            imageops::replace(&mut sheet, image, 0, 0);
            writer.write_image_data(&sheet)?;
        }
        writer.finish()
    };
    encode().map_err(|error| error.to_string())?;
    let text = format!(
        "animation of {}. The last: {}.",
        counted(frames.len(), "frame"),
        painted[painted.len() - 1].1
    );
    Ok(Picture { text, svg: None, png: Some(bytes) })
}
