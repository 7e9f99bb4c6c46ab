//! Pixels shown as they are: a learner's image, or numbers as shades of grey.

use crate::frame::{self, Frame, MARGIN, NARROWEST};
use crate::heatmap::check_size;
use crate::scene::{Area, Raster, Scene};
use crate::survey::{Extent, Omissions};
use crate::wording::{count, number};
use crate::{Drawing, Note, palette};
use image::imageops::FilterType;
use image::{DynamicImage, GrayImage, RgbImage, RgbaImage};
use warpbook_model::plot::{Bitmap, Channels, Figure, Grid};

/// A larger image is shown reduced, and one of half the smallest or less is enlarged.
const LARGEST_SIDE: u32 = 1024;
const SMALLEST_SIDE: u32 = 256;
/// Base64 makes this a little under a megabyte.
const MOST_BYTES: usize = 700_000;
const STRIPS: u32 = 16;

/// An image at its full size, with what there is to say about it.
pub struct Pixels {
    pub image: DynamicImage,
    summary: String,
    notes: Vec<Note>,
}

fn sides(width: usize, height: usize) -> Result<(u32, u32), String> {
    let side = |length| {
        u32::try_from(length).map_err(|_| format!("an image cannot be {} pixels long", count(length)))
    };
    Ok((side(width)?, side(height)?))
}

pub fn adopt(bitmap: &Bitmap) -> Result<Pixels, String> {
    check_size(bitmap.bytes.len() / bitmap.channels.count(), bitmap.width, bitmap.height, "pixel")?;
    let ((width, height), bytes) = (sides(bitmap.width, bitmap.height)?, bitmap.bytes.clone());
    let (kind, image) = match bitmap.channels {
        Channels::Grey => ("grey", GrayImage::from_raw(width, height, bytes).map(DynamicImage::from)),
        Channels::Rgba => ("colour", RgbaImage::from_raw(width, height, bytes).map(DynamicImage::from)),
    };
    let (mut image, mut notes) = (image.ok_or("the image is too large")?, Vec::new());
    if let Some(rgba) = image.as_rgba8().filter(|rgba| !rgba.is_empty()) {
        let all_have = |alpha| rgba.pixels().all(|pixel| pixel[3] == alpha);
        if all_have(0) {
            notes.push(Note::Warning(
                "Every pixel's alpha (w) is 0, which is invisible. Shown as if it were 255.".to_owned(),
            ));
        }
        if all_have(0) || all_have(255) {
            image = image.into_rgb8().into();
        }
    }
    let summary = format!("{kind} image of {} × {} pixels", count(bitmap.width), count(bitmap.height));
    Ok(Pixels { image, summary, notes })
}

/// Black and white are 0 and 1, or 0 and 255, if the values lie within those. Otherwise they are the
/// least and the greatest value.
pub fn shade(grid: &Grid) -> Result<Pixels, String> {
    check_size(grid.values.len(), grid.width, grid.height, "pixel")?;
    let (width, height) = sides(grid.width, grid.height)?;
    let (mut extent, mut omissions) = (Extent::default(), Omissions::default());
    omissions.survey(grid.values.iter(), false, &mut extent);
    // Rounding can carry a sum of weights a little past an end of the range.
    let within = |white: &f64| extent.low >= -1e-3 * white && extent.high <= 1.001 * white;
    let usual = [1.0, 255.0].into_iter().find(within);
    let (black, white) = match usual {
        Some(white) => (0.0, white),
        None if extent.low == extent.high => (extent.low.min(0.0), extent.high.max(0.0)),
        None => (extent.low, extent.high),
    };
    let grey = |value: f64| ((value / 2.0 - black / 2.0) / (white / 2.0 - black / 2.0) * 255.0 + 0.5) as u8;
    let image = if extent.count == grid.values.len() {
        GrayImage::from_raw(width, height, grid.values.iter().map(grey).collect()).map(DynamicImage::from)
    } else {
        let colour = |value: f64| if value.is_finite() { [grey(value); 3] } else { palette::PINK };
        RgbImage::from_raw(width, height, grid.values.iter().flat_map(colour).collect())
            .map(DynamicImage::from)
    };
    let key = format!("lack is {} and white is {}", number(black, 4), number(white, 4));
    let mut summary = format!(
        "grey image of {} × {} pixels{}",
        count(grid.width),
        count(grid.height),
        extent.describe(", ")
    );
    let mut notes = Vec::from_iter(omissions.in_pink(grid.width));
    match usual {
        Some(_) => summary += &format!("; b{key}"),
        None => notes.push(Note::Remark(format!("B{key}."))),
    }
    Ok(Pixels { image: image.ok_or("the image is too large")?, summary, notes })
}

pub fn lay_out(figure: &Figure, Pixels { image, mut summary, notes }: Pixels) -> Result<Drawing, String> {
    if image.as_bytes().is_empty() {
        return Ok(Drawing { scene: Frame::empty(&figure.title), summary, notes });
    }
    let mut raster = for_screen(&image)?;
    if raster.pixels.width() < image.width() || raster.pixels.height() < image.height() {
        summary += &format!(
            "; shown reduced to {} × {}",
            count(raster.area.width as usize),
            count(raster.area.height as usize)
        );
    }
    let mut scene = Scene::default();
    if !figure.title.is_empty() || !notes.is_empty() {
        scene = frame::headed(&figure.title, (raster.area.width + 2.0 * MARGIN).max(NARROWEST));
        (raster.area.left, raster.area.top) = (MARGIN, scene.height + 4.0);
    }
    scene.width = scene.width.max(raster.area.right());
    scene.height = raster.area.bottom() + raster.area.left;
    scene.rasters.push(raster);
    Ok(Drawing { scene, summary, notes })
}

fn for_screen(image: &DynamicImage) -> Result<Raster, String> {
    let longest = image.width().max(image.height());
    let mut side = if longest <= SMALLEST_SIDE / 2 {
        SMALLEST_SIDE / longest * longest
    } else {
        longest.min(LARGEST_SIDE)
    };
    loop {
        let scaled = |length: u32| ((u64::from(length) * u64::from(side) / u64::from(longest)) as u32).max(1);
        let (width, height) = (scaled(image.width()), scaled(image.height()));
        let pixels = match side.cmp(&longest) {
            std::cmp::Ordering::Greater => image.resize_exact(width, height, FilterType::Nearest),
            std::cmp::Ordering::Equal => image.clone(),
            std::cmp::Ordering::Less => image.thumbnail_exact(width, height),
        };
        let area = Area::between((0.0, 0.0), (width.into(), height.into()));
        if pixels.as_bytes().len() > MOST_BYTES {
            // Encoding is the slow part, so a strip is tried before the whole.
            let strip = pixels.crop_imm(0, height / 2, width, height / STRIPS);
            let estimate = Raster::new(area, strip)?.png.len() * STRIPS as usize;
            if estimate > MOST_BYTES {
                side = reduced(side, estimate);
                continue;
            }
        }
        let raster = Raster::new(area, pixels)?;
        if raster.png.len() <= MOST_BYTES {
            return Ok(raster);
        }
        side = reduced(side, raster.png.len());
    }
}

/// The side at which an image of this many bytes should fit.
fn reduced(side: u32, bytes: usize) -> u32 {
    (f64::from(side) * 0.95 * (MOST_BYTES as f64 / bytes as f64).sqrt()) as u32
}
