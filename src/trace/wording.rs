//! The words that a trace's viewer, its summary and a cause have in common.

use crate::explain::{Origin, Sources};
use warpbook_debugger::view::{LaunchView, LeftOut, TraceView};
use warpbook_explain::{Language, index_text};
use warpbook_model::wording::counted;
use warpbook_model::{Dim3, Finding, Place, Shape, SourceLine};

/// `cell 2, line 5`.
pub fn place(line: &SourceLine, sources: &Sources) -> String {
    let origin =
        sources.cuda(line).map_or_else(|| Origin::File(line.file.clone()), |span| span.source.origin.clone());
    format!("{origin}, line {}", line.line)
}

pub fn code(line: &SourceLine, sources: &Sources) -> String {
    sources.cuda(line).map(|span| span.line_text().trim().to_owned()).unwrap_or_default()
}

/// `4 blocks of 16 × 16 threads`.
pub fn shape(Shape { grid, block, .. }: Shape) -> String {
    let size = |size: Dim3, what: &str| match (size.y, size.z) {
        (1, 1) => counted(size.x.into(), what),
        (y, 1) => format!("{} × {y} {what}s", size.x),
        (y, z) => format!("{} × {y} × {z} {what}s", size.x),
    };
    format!("{} of {}", size(grid, "block"), size(block, "thread"))
}

pub fn title(launch: &LaunchView, view: &TraceView) -> String {
    let number = if view.launch_count > 1 { format!("Launch {}: ", launch.number) } else { String::new() };
    let block = index_text(launch.block, Some(launch.shape.grid));
    format!("{number}`{}`, block {block} ({})", launch.kernel, shape(launch.shape))
}

/// The index of each of a block's threads, in order.
pub fn thread_names(block: Dim3) -> Vec<String> {
    let indices = (0..block.z)
        .flat_map(|z| (0..block.y).flat_map(move |y| (0..block.x).map(move |x| Dim3::new(x, y, z))));
    indices.map(|index| index_text(index, Some(block))).collect()
}

fn how_to_open(block: &str, language: Language) -> String {
    language.choose(
        format!("`.block({block})`"),
        format!("`--trace-block {}`", block.replace(['(', ')', ' '], "")),
    )
}

pub fn finding(finding: &Finding, launch: &LaunchView, sources: &Sources, language: Language) -> String {
    let at = match finding.blamed().next() {
        Some(Place::Cuda(line)) => format!(" ({})", place(line, sources)),
        _ => String::new(),
    };
    let elsewhere = finding.thread.filter(|thread| thread.block != launch.block).map(|thread| {
        format!(
            " {} opens that block.",
            how_to_open(&index_text(thread.block, Some(launch.shape.grid)), language)
        )
    });
    let (kind, message) = (finding.kind().name(), warpbook_explain::finding(finding, language).message);
    format!("{kind} {}{at}: {message}{}", finding.severity().name(), elsewhere.unwrap_or_default())
}

/// What the learner must know of a launch's view.
pub fn notes(launch: &LaunchView, view: &TraceView) -> Vec<String> {
    let note = |left_out: &LeftOut| match left_out {
        LeftOut::OtherBlocks => {
            "The launch is too large to run whole, so the other blocks are left out. This block does \
                                 not see what they would have written."
                .into()
        }
        LeftOut::LaterSteps => {
            "The block runs on after the last step here. Its later steps do not fit, and are left out.".into()
        }
        LeftOut::Parts { variable, shown } => {
            format!("`{variable}` is left out after its first {shown} values.")
        }
        LeftOut::Variable(name) => {
            format!("`{name}` is left out, as the compiler does not say where it keeps it.")
        }
        LeftOut::ChildLaunches => "The kernels that this one launches are left out.".into(),
        LeftOut::Block => "The launch ended at a fault before this block began.".into(),
    };
    let (shown, count) = (view.launches.len(), view.launch_count);
    let launches = (shown < count)
        .then(|| format!("Of the {count} launches, the {} in the middle are left out.", count - shown));
    launch.left_out.iter().map(note).chain(launches).collect()
}
