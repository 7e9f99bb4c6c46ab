//! Access maps: which thread touched which element.
//!
//! `steps` sorts a launch's requests into what the threads did together, which `strips` and `matrices` draw.
//! `request` draws a single warp's request against sectors or banks. A thread is a colour throughout.

mod canvas;
mod matrices;
mod request;
mod steps;
mod strips;

pub use request::draw_requests;

use crate::Picture;
use crate::scene::Scene;
use crate::wording::{count, counted};
use canvas::{Canvas, Cells, STRIP_WIDTH, Touch};
use matrices::{DETAILS, Detail, Grid};
use steps::{Cast, Step};
use warpbook_model::profile::{Array, Profile, Space};

const MOST_ARRAYS: usize = 8;
/// Matrices are drawn in less detail until the map is no taller than this.
const SCREEN_HEIGHT: f64 = 800.0;

struct Touched<'a> {
    array: &'a Array,
    steps: Vec<Step>,
    /// Its width, if it is a matrix.
    pitch: Option<u64>,
}

fn space_name(array: &Array) -> &'static str {
    match array.space {
        Space::Global => "global",
        Space::Shared => "shared",
        Space::Constant => "constant",
    }
}

/// "x: 1,024 floats in global memory"
fn describe(array: &Array) -> String {
    let space = space_name(array);
    let length = match array.declared_columns() {
        Some(columns) => format!("{} × {columns}", array.length() / columns),
        None => count(array.length() as usize),
    };
    format!("{}: {length} {} in {space} memory", array.name, array.unit(array.length()))
}

/// There is no picture of a launch that touched no memory.
pub fn draw_accesses(profile: &Profile) -> Result<Option<Picture>, String> {
    if profile.arrays.is_empty() {
        return Ok(None);
    }
    let cast = Cast::of(profile);
    let mut arrays: Vec<_> = profile.arrays.iter().enumerate().collect();
    // In the order that data flows: as they are first touched.
    arrays
        .sort_by_key(|(index, _)| profile.trace.iter().position(|r| r.array == *index).unwrap_or(usize::MAX));
    let left_out = arrays.split_off(arrays.len().min(MOST_ARRAYS)).len();
    let touched = |(index, array)| {
        let steps = steps::of(profile, &cast, index);
        Touched { array, pitch: matrices::pitch(profile, array, &steps), steps }
    };
    let arrays: Vec<_> = arrays.into_iter().map(touched).collect();
    let mut scene = Scene::default();
    for detail in DETAILS {
        scene = lay_out(profile, &cast, &arrays, left_out, detail)?;
        if scene.height <= SCREEN_HEIGHT {
            break;
        }
    }
    let names: Vec<_> = arrays.iter().map(|touched| describe(touched.array)).collect();
    Picture::of(&scene, format!("Access map of {} ({}).", profile.kernel, names.join("; "))).map(Some)
}

fn lay_out(
    profile: &Profile,
    cast: &Cast,
    arrays: &[Touched],
    left_out: usize,
    detail: Detail,
) -> Result<Scene, String> {
    let mut canvas = Canvas::titled(&format!("Who touches what in {}", profile.kernel));
    canvas.key(&cast.title, "thread", cast.threads)?;
    let mut grids = Vec::new();
    for Touched { array, steps, pitch } in arrays {
        if let Some(pitch) = *pitch {
            grids.extend(matrices::grids(array, steps, pitch, detail));
        } else if !steps.is_empty() {
            matrices::draw(&mut canvas, &std::mem::take(&mut grids), cast.threads)?;
            strips::draw(&mut canvas, cast, array, steps)?;
        }
    }
    matrices::draw(&mut canvas, &grids, cast.threads)?;
    if cast.is_unfinished {
        canvas.remark("There are too many requests to draw: these are the first.");
    }
    if !cast.is_everyone {
        whole_launch(&mut canvas, profile, arrays, detail)?;
    }
    canvas.explain_marks();
    if left_out > 0 {
        canvas.remark(&format!("Left out: {}.", counted(left_out, "more array")));
    }
    Ok(canvas.finish())
}

fn whole_launch(
    canvas: &mut Canvas,
    profile: &Profile,
    arrays: &[Touched],
    detail: Detail,
) -> Result<(), String> {
    let maps: Vec<_> = (arrays.iter())
        .flat_map(|&Touched { array, pitch, .. }| {
            [(array, pitch, "reads", &array.readers), (array, pitch, "writes", &array.writers)]
        })
        .filter(|(.., stretches)| stretches.iter().any(Option::is_some))
        .collect();
    if maps.is_empty() {
        return Ok(());
    }
    let blocks = profile.shape.grid.volume();
    let (threads, sampled) = (profile.shape.block.volume().max(1), profile.blocks_run < blocks);
    let title = match sampled {
        true => format!(
            "The {} that ran, of {}",
            counted(profile.blocks_run as usize, "block"),
            count(blocks as usize)
        ),
        false => format!("All {} blocks", count(blocks as usize)),
    };
    canvas.space(14.0);
    canvas.key(&title, "block", blocks)?;
    let mut grids = Vec::new();
    for (array, pitch, verb, stretches) in maps {
        let touch =
            |(index, thread): (usize, &Option<u64>)| Some((index as u64, Touch::by((*thread)? / threads)));
        let touches = stretches.iter().enumerate().filter_map(touch).collect();
        let length = stretches.len() as u64;
        if let Some(pitch) = pitch.filter(|_| length == array.length()) {
            let (heading, label, footnote) = (matrices::heading(array, pitch), verb.into(), String::new());
            let (rows, columns) = (0..length.div_ceil(pitch), 0..pitch);
            grids.push(Grid {
                heading,
                label,
                footnote,
                phase: 0,
                touches,
                pitch,
                rows,
                columns,
                is_numbered: false,
                side: detail.side,
            });
            continue;
        }
        let cells =
            Cells { touches: &touches, pitch: u64::MAX, rows: 0..1, columns: 0..length, threads: blocks };
        canvas.space(6.0);
        let area = canvas.strip(&format!("{verb} {}", array.name), STRIP_WIDTH.min(length as f64 * 40.0));
        canvas.paint(&cells, area, false)?;
        canvas.ends(area, 0, array.length().saturating_sub(1));
    }
    matrices::draw(canvas, &grids, blocks)
}
