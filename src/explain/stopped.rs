//! What a cell says of the device's memory after a launch was interrupted, or the GPU was restarted.

use super::Sources;
use regex::Regex;
use std::sync::LazyLock;
use warpbook_model::Site;
use warpbook_model::device::{PartlyWritten, RestartLosses};
use warpbook_model::wording::listed;

const MOST_NAMED: usize = 8;

/// By the variable that its line declares, if the allocation is all that the `let` does.
fn buffer_name(site: Site, sources: &Sources) -> String {
    static DECLARATION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\blet\s+(?:mut\s+)?(\w+)\s*(?::[^=;]+)?=\s*$").expect("it is valid"));
    let Some(span) = sources.site(site) else { return "a buffer".into() };
    let place = format!("{}, line {}", span.source.origin, span.line());
    match DECLARATION.captures(span.parts()[0]) {
        Some(found) => format!("`{}` (from {place})", &found[1]),
        None => format!("the buffer from {place}"),
    }
}

pub fn partly_written_text(
    PartlyWritten { buffers, variables }: &PartlyWritten,
    sources: &Sources,
) -> Option<String> {
    let buffers = buffers.iter().map(|&site| buffer_name(site, sources));
    let mut names: Vec<_> =
        buffers.chain(variables.iter().map(|name| format!("the variable `{name}`"))).collect();
    let count = names.len();
    names.dedup();
    names.truncate(MOST_NAMED);
    if count > names.len() {
        names.push(format!("{} more", count - names.len()));
    }
    (count > 0).then(|| format!("The work did not finish, so {} may be partly written.", listed(names)))
}

pub fn restart_text(RestartLosses { heap, function_pointers, variables }: &RestartLosses) -> String {
    let mut text =
        String::from("The GPU was restarted. Buffers and device variables were kept, at the same addresses.");
    if *heap {
        text += " What kernels had from `malloc` or `new` was lost, so do not use pointers to it.";
    }
    if *function_pointers {
        text +=
            " Function pointers, and objects with virtual functions, that kernels stored must be made again.";
    }
    if !variables.is_empty() {
        let names = listed(variables.iter().map(|name| format!("`{name}`")));
        text += &format!(
            " These variables are tied to a kernel's code, and have their first values again: {names}."
        );
    }
    text
}
