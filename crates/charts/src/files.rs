//! Saves figures and opens images.

use crate::{bitmap, lay_out, paint};
use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, Limits};
use std::io::Cursor;
use std::path::Path;
use warpbook_model::plot::{Bitmap, Body, Channels, Figure, FileReply, FileRequest};

const JPEG_QUALITY: u8 = 92;

/// The error is a sentence for the learner.
pub fn serve_file(request: &FileRequest) -> Result<FileReply, String> {
    match request {
        FileRequest::Save { path, figure } => match save(path, figure) {
            Ok(()) => Ok(FileReply::Saved),
            Err(reason) => Err(format!("cannot save {}: {reason}", path.display())),
        },
        FileRequest::OpenImage { path } => match open(path) {
            Ok(bitmap) => Ok(FileReply::Image(bitmap)),
            Err(reason) => Err(format!("cannot open {}: {reason}", path.display())),
        },
    }
}

/// Encodes first, so that a figure that cannot be drawn leaves an existing file alone.
fn save(path: &Path, figure: &Figure) -> Result<(), String> {
    let mut bytes = Vec::new();
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    match extension.as_str() {
        "svg" => bytes = paint::svg(&lay_out(figure)?.scene)?.into_bytes(),
        "png" if matches!(figure.body, Body::Animation { .. }) => {
            bytes.extend(crate::draw(figure)?.png.unwrap_or_default())
        }
        "png" => pixels(figure)?.write_to(Cursor::new(&mut bytes), ImageFormat::Png).map_err(explain)?,
        "jpg" | "jpeg" => {
            let image = pixels(figure)?;
            let opaque = if image.color().has_alpha() { image.into_rgb8().into() } else { image };
            opaque
                .write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY))
                .map_err(explain)?
        }
        _ => return Err("the name must end in .svg, .png or .jpg".to_owned()),
    }
    std::fs::write(path, bytes).map_err(|error| match path.parent() {
        Some(folder) if !folder.exists() => format!("there is no folder {}", folder.display()),
        _ => error.to_string(),
    })
}

/// An image with no title is saved pixel for pixel.
fn pixels(figure: &Figure) -> Result<DynamicImage, String> {
    let image = match &figure.body {
        Body::Image(pixels) if figure.title.is_empty() => bitmap::adopt(pixels)?.image,
        Body::Shades(grid) if figure.title.is_empty() => bitmap::shade(grid)?.image,
        _ => paint::bitmap(&lay_out(figure)?.scene)?,
    };
    if image.as_bytes().is_empty() { Err("the image has no pixels".to_owned()) } else { Ok(image) }
}

fn open(path: &Path) -> Result<Bitmap, String> {
    // Reading a pipe or a device might never end.
    if !path.is_file() {
        return Err(if path.exists() { "it is not a file" } else { "there is no such file" }.to_owned());
    }
    let reader = ImageReader::open(path)
        .and_then(ImageReader::with_guessed_format)
        .map_err(|error| error.to_string())?;
    if !matches!(reader.format(), Some(ImageFormat::Png | ImageFormat::Jpeg)) {
        return Err("it is not a PNG or a JPEG".to_owned());
    }
    let mut decoder = reader.into_decoder().map_err(explain)?;
    Limits::default().reserve(decoder.total_bytes()).map_err(explain)?;
    let orientation = decoder.orientation().map_err(explain)?;
    let mut image = DynamicImage::from_decoder(decoder).map_err(explain)?;
    image.apply_orientation(orientation);
    let (width, height) = (image.width() as usize, image.height() as usize);
    let (channels, bytes) = match image.color().channel_count() {
        1 => (Channels::Grey, image.into_luma8().into_raw()),
        _ => (Channels::Rgba, image.into_rgba8().into_raw()),
    };
    Ok(Bitmap { width, height, channels, bytes })
}

fn explain(error: ImageError) -> String {
    match error {
        ImageError::Limits(_) => "the image is too large".to_owned(),
        ImageError::Decoding(_) | ImageError::IoError(_) => {
            format!("it is damaged, or not an image ({error})")
        }
        _ => error.to_string(),
    }
}
