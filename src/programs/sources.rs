//! Makes sure that what nvcc is given means to it what it meant to the learner.

use super::Invocation;
use crate::syntax::is_odd_space;
use std::path::Path;
use warpbook_toolkit::ToolError;

/// nvcc runs its steps through a shell, with paths and flags in double quotes.
pub fn refuse_what_a_shell_acts_on(invocation: &Invocation) -> Result<(), ToolError> {
    let paths =
        invocation.inputs.iter().map(|input| (input.path().to_string_lossy().into_owned(), "$`\n\"\\"));
    let values = invocation.line.flags.iter().filter_map(|flag| Some((flag.value.clone()?, "$`\n")));
    for (text, active) in paths.chain(values) {
        if let Some(found) = text.chars().find(|&c| active.contains(c)) {
            return Err(ToolError::Rejected(format!(
                "nvcc would hand {text:?} to a shell, which acts on its {found:?}. Leave that out"
            )));
        }
    }
    Ok(())
}

/// The text to build in place of a file that is in UTF-16, or has a web page's spaces.
pub fn cleaned(path: &Path) -> Option<String> {
    let text = crate::notebook::read_text(path).ok()?;
    let is_wide = std::fs::read(path).ok()?.contains(&0);
    (is_wide || text.contains(is_odd_space)).then(|| {
        let name = path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\"");
        format!("#line 1 \"{name}\"\n{}", warpbook_compiler::clean(&text))
    })
}
