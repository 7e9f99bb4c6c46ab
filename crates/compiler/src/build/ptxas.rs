//! Asks ptxas about the two mistakes that the compilers let through: bad inline PTX, and too much shared memory.
//!
//! A GPU would refuse such a module without naming a line. ptxas is run only where one of them is possible.

use super::module::bare_name;
use super::process;
use crate::store::slice::Slice;
use crate::{CompileError, Diagnostic, Toolkit};
use std::process::Command;
use std::sync::atomic::AtomicBool;
use warpbook_ptx::Outline;
use warpbook_ptx::debug::source_name;

const STATIC_SHARED_LIMIT: u64 = 48 << 10;

pub(super) fn errors(
    toolkit: &Toolkit,
    ptx: &str,
    slice: &Slice<'_>,
    cancel: &AtomicBool,
) -> Result<Vec<Diagnostic>, CompileError> {
    let outline = Outline::of(ptx);
    let is_crowded = outline.shared_bytes > STATIC_SHARED_LIMIT;
    let has_asm = slice
        .members
        .iter()
        .any(|member| ["asm", "__asm__"].iter().any(|word| member.declaration.mentions.has(word)));
    let (Some(ptxas), Some(architecture), true) =
        (toolkit.ptxas(), &slice.flags.architecture, is_crowded || has_asm)
    else {
        return Ok(Vec::new());
    };
    let run = || {
        let folder = tempfile::Builder::new().prefix("warpbook-ptxas").tempdir()?;
        std::fs::write(folder.path().join("in.ptx"), ptx)?;
        let mut command = Command::new(ptxas);
        command.args(["-O0", "in.ptx", &format!("-arch=sm_{architecture}")]);
        // A function that is only declared may be defined by a later cell.
        command.args(
            outline.needs.intersection(&outline.functions).any(|name| name != "vprintf").then_some("-c"),
        );
        process::run(&mut command, folder.path(), cancel)
    };
    let outcome = run().map_err(|error| CompileError::Tool(format!("ptxas could not be run: {error}")))?;
    let (_, log) = outcome.ok_or(CompileError::Cancelled)?;
    let mut found: Vec<_> = log.lines().filter_map(|line| read(line, ptx, slice)).collect();
    found.dedup_by(|next, first| next.at == first.at);
    Ok(found)
}

fn read(line: &str, ptx: &str, slice: &Slice<'_>) -> Option<Diagnostic> {
    let (head, message) = line.split_once(" : ")?;
    let ptx_line = head.split_once(", line ").and_then(|(_, rest)| rest.split(';').next()?.parse().ok());
    let mut diagnostic = Diagnostic { is_error: true, message: message.into(), at: None, notes: Vec::new() };
    if let Some(ptx_line) = ptx_line.filter(|_| !head.contains("warning")) {
        diagnostic.message = format!("ptxas refuses this: {message}");
        diagnostic.at = warpbook_ptx::source_of_line(ptx, ptx_line);
    } else {
        let (entry, rest) =
            message.strip_prefix("Entry function '")?.split_once("' uses too much shared data (0x")?;
        let (name, bytes) =
            (bare_name(&source_name(entry)), u64::from_str_radix(rest.split(' ').next()?, 16).ok()?);
        let kernel = slice.members.iter().rfind(|member| member.entities().any(|entity| entity.name == name));
        diagnostic.message = format!(
            "`{name}` declares {bytes} bytes of shared memory, and the limit is {STATIC_SHARED_LIMIT}"
        );
        diagnostic.at = kernel.map(|kernel| kernel.declaration.snippet.at.clone());
    }
    Some(diagnostic)
}
