//! Moves diagnostics onto the learner's own lines, and adds what the compiler does not say.

use crate::Diagnostic;
use crate::store::slice::Slice;
use crate::store::unit::GLUE_FILE;
use crate::syntax::macros::FLAGS_FILE;
use warpbook_model::SourceLine;

const MOST_NOTES: usize = 8;
const DYNAMIC_PARALLELISM: &str = "launching a kernel from a kernel, as device-wide cub also does, is dynamic \
    parallelism and needs relocatable device code. `-rdc=false` forbids that: without the flag it is turned on for you";

/// Part of a compiler's message, and what to add to it.
const ADVICE: [(&str, &str); 4] = [
    (
        "cudaDeviceSynchronize",
        "a kernel can no longer wait for the kernels that it launches: CUDA 12 removed that. Put the work that needs \
         their results in another kernel, and launch it into `cudaStreamTailLaunch`",
    ),
    ("requires separate compilation mode", DYNAMIC_PARALLELISM),
    ("calling a __host__ function", "a function runs on the device only if it is marked `__device__`"),
    ("a host variable", "a kernel can use a variable only if it is marked `__device__` or `__constant__`"),
];

pub(crate) fn adapt(diagnostics: Vec<Diagnostic>, slice: &Slice<'_>) -> Vec<Diagnostic> {
    let mut adapted = Vec::new();
    let has_errors = diagnostics.iter().any(|diagnostic| diagnostic.is_error);
    for mut diagnostic in diagnostics {
        if is_moot(&diagnostic, slice, has_errors) || !(place(&mut diagnostic, slice) || diagnostic.is_error)
        {
            continue;
        }
        diagnostic.notes.truncate(MOST_NOTES);
        advise(&mut diagnostic, slice);
        if !adapted.contains(&diagnostic) {
            adapted.push(diagnostic);
        }
    }
    adapted
}

/// A later cell may use what this one does not, and may define a macro again. An error hides uses.
fn is_moot(warning: &Diagnostic, slice: &Slice<'_>, has_errors: bool) -> bool {
    let message = &warning.message;
    let name = message.split('"').nth(1).unwrap_or_default().rsplit("::").next().unwrap_or_default();
    let is_unused = message.ends_with("but never referenced") || message.ends_with("but never used");
    let here = slice
        .members
        .iter()
        .filter(|member| warning.at.as_ref().is_some_and(|at| member.declaration.contains(at)));
    let is_top_level = here.flat_map(|member| member.entities()).any(|entity| entity.simple_name() == name);
    let is_redefinition = message.contains("redefinition of macro") || message.ends_with(" redefined");
    !warning.is_error && ((is_unused && (is_top_level || has_errors)) || is_redefinition)
}

/// The line of a block that `at` is, or that included the learner's header where it is.
fn in_a_block(at: &SourceLine, slice: &Slice<'_>) -> Option<SourceLine> {
    let declarations = || slice.members.iter().map(|member| &member.declaration);
    if let Some(declaration) = declarations().find(|declaration| declaration.snippet.at.file == at.file) {
        return Some(declaration.included_at.clone().unwrap_or(at.clone()));
    }
    let macros = declarations().flat_map(|declaration| &declaration.macros).map(|used| &used.directive);
    let tests = declarations().flat_map(|declaration| &declaration.guard).map(|guard| &guard.test);
    let mut directives = slice.includes.iter().map(|include| &include.directive).chain(macros).chain(tests);
    directives.any(|directive| directive.at.file == at.file && at.file != FLAGS_FILE).then(|| at.clone())
}

/// Returns whether the learner's text is known to have led there.
fn place(diagnostic: &mut Diagnostic, slice: &Slice<'_>) -> bool {
    let is_ours = |at: &SourceLine| [GLUE_FILE, FLAGS_FILE, super::UNIT_FILE].contains(&at.file.as_str());
    let was_glue = diagnostic.at.take_if(|at| is_ours(at)).is_some();
    diagnostic.notes.iter_mut().for_each(|(_, at)| drop(at.take_if(|at| is_ours(at))));
    let trail = diagnostic.at.iter().chain(diagnostic.notes.iter().flat_map(|(_, at)| at));
    let led_by = trail.filter(|_| !was_glue).find_map(|at| in_a_block(at, slice));
    let is_known = led_by.is_some();
    let guess = || match &diagnostic.at {
        // Only text that is cut short runs into the lines after it.
        None => slice.members.last().map(|last| &last.declaration).map(|last| SourceLine {
            line: last.last_line,
            column: 0,
            ..last.snippet.at.clone()
        }),
        Some(at) => {
            let including = slice.includes.iter().rfind(|include| at.file.ends_with(&include.header));
            including.or(slice.includes.last()).map(|include| include.directive.at.clone())
        }
    };
    let is_syntax = was_glue || diagnostic.message.starts_with("expected");
    let at = led_by.or_else(|| (diagnostic.at.is_some() || is_syntax).then(guess).flatten());
    if at != diagnostic.at
        && let Some(header) = std::mem::replace(&mut diagnostic.at, at)
    {
        diagnostic.notes.insert(0, ("in this header".into(), Some(header)));
    }
    is_known
}

fn advise(diagnostic: &mut Diagnostic, slice: &Slice<'_>) {
    let message = &diagnostic.message;
    let needs_runtime =
        message.contains("cub::") && message.contains("::Device") || message.contains("\"cuda");
    let is_forbidden =
        slice.flags.relocatable == Some(false) && needs_runtime && !message.contains("cudaDeviceSynchronize");
    let advice = ADVICE.iter().find(|(part, _)| message.contains(part)).map(|(_, advice)| *advice);
    let advice = if is_forbidden { Some(DYNAMIC_PARALLELISM) } else { advice };
    diagnostic.notes.extend(advice.map(|advice| (advice.to_owned(), None)));
    let Some(at) = diagnostic.at.as_ref().filter(|at| diagnostic.is_error && at.column > 0) else { return };
    let Some(member) = slice.members.iter().find(|member| member.declaration.contains(at)) else { return };
    let snippet = &member.declaration.snippet;
    // Marks that add lines put the text out of step with the cell.
    let Some(line) = snippet
        .text
        .lines()
        .nth((at.line - snippet.at.line) as usize)
        .filter(|_| !snippet.text.contains("#line"))
    else {
        return;
    };
    let skipped = at.column.saturating_sub(if at.line == snippet.at.line { snippet.at.column } else { 1 });
    if diagnostic.message == "expected a \";\""
        && at.line > snippet.at.line
        && line.chars().take(skipped as usize).all(char::is_whitespace)
    {
        let before: Vec<_> = snippet.text.lines().take((at.line - snippet.at.line) as usize).collect();
        if let Some(index) = before.iter().rposition(|line| !line.trim().is_empty()) {
            let indent = if index == 0 { snippet.at.column } else { 1 };
            let column = indent + before[index].trim_end().chars().count() as u32;
            let end = SourceLine { file: at.file.clone(), line: snippet.at.line + index as u32, column };
            diagnostic.notes.push(("it is likely missing here".into(), Some(end)));
        }
    }
    let word: String =
        line.chars().skip(skipped as usize).take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    if let Some(used) = member
        .declaration
        .macros
        .iter()
        .rfind(|used| *used.name == word && used.directive.text.contains("define"))
    {
        let place = (!used.is_from_flag()).then(|| used.directive.at.clone());
        diagnostic.notes.push((format!("`{word}` is a macro"), place));
    }
}
