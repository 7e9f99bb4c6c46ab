//! `:ptx` and `:sass`: a kernel's instructions in order, each run of them beside the source line it came from.

mod sass;

use super::page::{Entry, Page, Tone};
use crate::explain::{Origin, Sources, Span};
use crate::output::Bundle;
use std::collections::HashSet;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use warpbook_charts::wording::{count, counted};
use warpbook_model::{CompiledKernel, SourceLine};
use warpbook_ptx::{ListedFunction, ListedLine, Outline};
use warpbook_toolkit::ptxas::Resources;
use warpbook_toolkit::{ToolError, Toolkit};

/// A browser struggles with more, and nobody reads them.
const MOST_LINES: usize = 4000;

pub struct Listing<'a> {
    kernel: &'a CompiledKernel,
    language: &'a str,
    /// The kernel comes first.
    functions: Vec<ListedFunction>,
    /// Or why there are none.
    resources: Result<Resources, ToolError>,
}

impl<'a> Listing<'a> {
    /// PTX can be listed even if ptxas fails.
    pub fn of_ptx(
        kernel: &'a CompiledKernel,
        toolkit: &Toolkit,
        cancel: &AtomicBool,
    ) -> Result<Self, ToolError> {
        let resources = toolkit.assemble_kernel(kernel, cancel).map(|(_, resources)| resources);
        if resources == Err(ToolError::Cancelled) {
            return Err(ToolError::Cancelled);
        }
        let functions = warpbook_ptx::list_kernel(&kernel.module.ptx, &kernel.entry);
        Ok(Self { kernel, language: "PTX", functions, resources })
    }

    pub fn of_sass(
        kernel: &'a CompiledKernel,
        toolkit: &Toolkit,
        cancel: &AtomicBool,
    ) -> Result<Self, ToolError> {
        let (cubin, resources) = toolkit.assemble_kernel(kernel, cancel)?;
        let functions = sass::read(&toolkit.disassemble(&cubin, cancel)?, &kernel.entry);
        Ok(Self { kernel, language: "SASS", functions, resources: Ok(resources) })
    }

    /// Lines from the headers under `toolkit` are put down to the learner's line that called them.
    pub fn to_bundle(&self, sources: &Sources, toolkit: &Path) -> Bundle {
        let mut page = Page::default();
        let lines = || self.functions.iter().flat_map(|function| &function.lines);
        let instructions = counted(lines().filter(|line| line.is_instruction).count(), "instruction");
        page.heading(&format!("The {} of `{}`: {instructions}", self.language, self.kernel.name));
        match &self.resources {
            Ok(resources) => describe(&mut page, self.kernel, resources),
            Err(why) => page.paragraph(Tone::Bad, &format!("Registers and occupancy are unknown: {why}")),
        }
        let mut room = MOST_LINES;
        for (index, function) in self.functions.iter().enumerate() {
            let shown = &function.lines[..function.lines.len().min(room)];
            room -= shown.len();
            if index > 0 && !shown.is_empty() {
                page.heading(&format!("`{}`, which it calls", readable(&function.symbol)));
            }
            if !shown.is_empty() {
                page.table(&["line", "source", self.language], &rows(shown, sources, toolkit));
            }
        }
        if let Some(left_out @ 1..) = lines().count().checked_sub(MOST_LINES) {
            page.paragraph(Tone::Quiet, &format!("{} more lines are not shown.", count(left_out)));
        }
        page.into_bundle()
    }
}

fn readable(symbol: &str) -> String {
    let symbol = symbol.rsplit('$').next().unwrap_or(symbol);
    warpbook_ptx::debug::source_name(symbol)
}

fn describe(page: &mut Page, kernel: &CompiledKernel, resources: &Resources) {
    let Resources { registers, shared_bytes, stack_bytes, spill_stores, spill_loads } = resources;
    let outline = Outline::of(&kernel.module.ptx);
    let target = &outline.header.target;
    let bound = outline
        .kernel(&kernel.entry)
        .and_then(|it| it.max_threads.or(it.required_block.map(|block| block.volume())));
    let most_threads = bound.map_or(1024, |bound| bound.clamp(1, 1024) as u32);
    let spills = match spill_stores + spill_loads {
        0 => "no spills".into(),
        _ => format!("spills of {spill_stores} bytes stored and {spill_loads} loaded"),
    };
    page.paragraph(
        if spill_stores + spill_loads > 0 { Tone::Bad } else { Tone::Plain },
        &format!(
            "On {target}: {registers} registers a thread, {} bytes of static shared memory a block, {} bytes of \
             stack (local memory), {spills}.",
            count(*shared_bytes as usize),
            count(*stack_bytes as usize),
        ),
    );
    let Some(multiprocessor) = warpbook_model::occupancy::Multiprocessor::of(target) else {
        return page.paragraph(Tone::Quiet, &format!("The occupancy on {target} is unknown to warpbook."));
    };
    let mut sizes: Vec<_> = (5..=10).map(|power| 1 << power).filter(|&n| n < most_threads).collect();
    sizes.push(most_threads);
    let mut rows = ["threads a block", "blocks a multiprocessor", "occupancy", "limited by"]
        .map(|title| vec![Entry::prose(title)]);
    for threads in sizes {
        let fit = multiprocessor.fit(threads, *registers, *shared_bytes);
        let share = format!("{:.0}%", 100.0 * fit.occupancy);
        let entries = [threads.to_string(), fit.blocks.to_string(), share, fit.limit.into()];
        rows.iter_mut().zip(entries).for_each(|(row, entry)| row.push(Entry::number(entry)));
    }
    page.table(&vec![""; rows[0].len()], &rows);
}

fn rows(lines: &[ListedLine], sources: &Sources, toolkit: &Path) -> Vec<Vec<Entry>> {
    let learners = |at: &SourceLine| {
        let is_header = Path::new(&at.file).starts_with(toolkit) || at.file.starts_with("/usr/include");
        sources.cuda(&SourceLine { column: 0, ..at.clone() }).filter(|_| !is_header)
    };
    let place = |span: &Span| (span.source.origin.to_string(), span.line());
    let mut runs: Vec<(Option<Span>, Vec<&str>)> = Vec::new();
    for same in lines.chunk_by(|a, b| a.origins == b.origins) {
        let (span, texts) = (same[0].origins.iter().find_map(learners), same.iter().map(|line| &*line.text));
        match runs.last_mut() {
            Some((last, run)) if span.is_none() || last.as_ref().map(place) == span.as_ref().map(place) => {
                run.extend(texts)
            }
            _ => runs.push((span, texts.collect())),
        }
    }
    let first_origin: Option<Origin> =
        runs.iter().find_map(|(span, _)| Some(span.as_ref()?.source.origin.clone()));
    let mut seen = HashSet::new();
    let row = |(span, run): &(Option<Span>, Vec<&str>)| {
        let instructions = Entry::code(run.join("\n"));
        let Some(span) = span else { return vec![Entry::default(), Entry::default(), instructions] };
        let number = match &span.source.origin {
            origin if Some(origin) == first_origin.as_ref() => span.line().to_string(),
            origin => format!("{origin}, {}", span.line()),
        };
        // The compiler spreads a line's instructions out, and the eye needs only its first appearance.
        let tone = if seen.insert(place(span)) { Tone::Plain } else { Tone::Quiet };
        vec![
            Entry::number(number).toned(tone),
            Entry::code(span.line_text().trim()).toned(tone),
            instructions,
        ]
    };
    runs.iter().map(row).collect()
}
