//! Asks ptxas about the two mistakes that the compilers let through, bad inline PTX and too much shared memory, and
//! for the report that `-Xptxas -v` wants.
//!
//! A GPU would refuse such a module without naming a line. ptxas is run only where there is a reason to.

use super::advice;
use super::module::bare_name;
use crate::store::slice::Slice;
use crate::{CompileError, Diagnostic};
use std::sync::atomic::AtomicBool;
use warpbook_ptx::Outline;
use warpbook_ptx::debug::source_name;
use warpbook_toolkit::ptxas::{Complaint, STATIC_SHARED_LIMIT};
use warpbook_toolkit::{ToolError, Toolkit};

/// Returns the report, which is empty unless the flags ask for one.
pub(crate) fn check(
    toolkit: &Toolkit,
    ptx: &str,
    slice: &Slice<'_>,
    cancel: &AtomicBool,
) -> Result<String, CompileError> {
    let (outline, flags) = (Outline::of(ptx), &slice.flags);
    let has_asm = (slice.members.iter())
        .any(|member| ["asm", "__asm__"].iter().any(|word| member.declaration.mentions.has(word)));
    let is_doubtful = (has_asm || outline.shared_bytes > STATIC_SHARED_LIMIT) && toolkit.ptxas().is_some();
    let wants_report = !flags.ptxas.is_empty();
    if !is_doubtful && !wants_report {
        return Ok(String::new());
    }
    let mut options: Vec<_> =
        if wants_report { flags.ptxas.iter().cloned().collect() } else { vec!["-O0".into()] };
    options.extend(flags.max_registers.map(|most| format!("-maxrregcount={most}")));
    options.extend((wants_report && outline.header.is_debug).then(|| "-g".into()));
    // A function that is only declared may be defined by a later cell.
    let is_from_driver =
        |name: &String| ["vprintf", "malloc", "free", "__assertfail"].contains(&name.as_str());
    let is_whole = outline.needs.intersection(&outline.functions).all(is_from_driver);
    options.extend((!is_whole || flags.relocatable == Some(true)).then(|| "-c".into()));
    let log = match toolkit.assemble(ptx, &outline.header.target, &options, cancel) {
        Ok(cubin) => return Ok(if wants_report { cubin.log } else { String::new() }),
        Err(ToolError::Rejected(log)) => log,
        Err(other) => return Err(other.into()),
    };
    let mut errors: Vec<_> = Complaint::all_in(&log).filter_map(|it| diagnose(&it, ptx, slice)).collect();
    errors.dedup_by(|next, first| next.at == first.at);
    match errors[..] {
        [] if wants_report => Err(ToolError::Rejected(log).into()),
        // Any other complaint is left to the device, which assembles the code with its own options.
        [] => Ok(String::new()),
        _ => Err(CompileError::Diagnostics(advice::adapt(errors, slice))),
    }
}

fn diagnose(complaint: &Complaint<'_>, ptx: &str, slice: &Slice<'_>) -> Option<Diagnostic> {
    if let Some(line) = complaint.line {
        let at = warpbook_ptx::source_of_line(ptx, line);
        return Some(Diagnostic {
            at,
            ..Diagnostic::unplaced(format!("ptxas refuses this: {}", complaint.message))
        });
    }
    let (entry, error) = complaint.excess_shared_memory()?;
    let name = bare_name(&source_name(entry));
    let kernel = slice.members.iter().rfind(|member| member.entities().any(|entity| entity.name == name));
    Some(Diagnostic { at: kernel.map(|kernel| kernel.declaration.snippet.at.clone()), ..error })
}
