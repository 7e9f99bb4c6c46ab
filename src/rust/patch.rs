//! Edits to the code that evcxr generates, so that it reports to the prelude and not through standard output.
//!
//! Only evcxr's own lines change, and additions go at the end, so the learner's code keeps its positions. evcxr
//! generates some parts only for some cells. Where a part is there and its edit does not apply, the build fails.

use super::prelude;
use super::variables::{self, handled};
use crate::syntax::{MARKER, is_word};
use anyhow::{Context, Result, ensure};
use std::collections::BTreeSet;

/// evcxr numbers the function that runs a cell. With one name for all, equal cells are equal builds.
const ENTRY: &str = "run_user_code";

fn missed(theirs: &str) -> String {
    format!("this is a bug in warpbook: evcxr's generated code cannot be patched at `{theirs}`")
}

/// Replaces the last `theirs`, in which `…` stands for any text. Blank lines make up for any that `ours` lacks.
fn replace(code: &mut String, theirs: &str, ours: &str) -> Result<()> {
    let (first, last) = theirs.split_once('…').unwrap_or((theirs, ""));
    let start = code.rfind(first).with_context(|| missed(theirs))?;
    let between = code[start + first.len()..].find(last).with_context(|| missed(theirs))?;
    let found = start..start + first.len() + between + last.len();
    let blank =
        "\n".repeat(code[found.clone()].matches('\n').count().saturating_sub(ours.matches('\n').count()));
    code.replace_range(found, &(blank + ours));
    Ok(())
}

/// The edits to the function that runs a cell, and to what it needs. Code that is only checked has none.
fn patch_entry(code: &mut String) -> Result<()> {
    // What evcxr builds as it starts has none of the learner's code, and is not run: nobody is there to serve it.
    let entry = if code.contains(MARKER) { ENTRY } else { "never_run" };
    replace(code, &format!("extern \"C\" fn {ENTRY}_…("), &format!("extern \"C\" fn {entry}("))?;
    let has_store = code.contains("evcxr_internal_runtime");
    if has_store {
        // evcxr's store is a hash map that would be compiled anew for every cell. The prelude has one ready.
        let prebuilt = "use warpbook::__internal::variables as evcxr_internal_runtime;\n#[unsafe(no_mangle)]";
        replace(code, "mod evcxr_internal_runtime {…}\n#[unsafe(no_mangle)]", prebuilt)?;
        *code = without_idle_variables(code)?;
    }
    let after_the_cell = code.rsplit(MARKER).next().unwrap_or_default();
    if after_the_cell.contains("EVCXR_PANIC") {
        replace(code, r#"println!("EVCXR_PANIC_NOTIFICATION");"#, "warpbook::__internal::unwound();")?;
        if has_store {
            let theirs = "match std::panic::catch_unwind(\n  std::panic::AssertUnwindSafe(||{\n";
            replace(code, theirs, "match warpbook::__internal::catch_unwind(\n  (||{\n")?;
        }
    }
    variables::keep_if_failed(code);
    Ok(())
}

/// evcxr takes every variable out of the store and puts it back, so each would make every later cell slower to
/// build. One that the cell does not mention can stay where it is.
fn without_idle_variables(code: &str) -> Result<String> {
    let Some(body) = code.find(&format!("fn {ENTRY}(")).filter(|_| !code.contains("include!")) else {
        return Ok(code.into());
    };
    let mut mentioned = BTreeSet::new();
    for line in code[body..].lines().filter(|line| handled(line).is_none()) {
        ensure!(!(line.contains("evcxr_variable_store.") && line.contains("::<")), missed(line));
        mentioned.extend(line.split(|c| !is_word(c)));
    }
    let is_idle =
        |line: &str| handled(line).is_some_and(|name| !mentioned.contains(name.trim_start_matches("r#")));
    Ok(code.split_inclusive('\n').map(|line| if is_idle(line) { "\n" } else { line }).collect())
}

/// A launched name need not be in scope in Rust. Anything that is, even a function, hides these.
fn launched_names(code: &str) -> String {
    let probes =
        code.split("::Probe(&").skip(1).filter_map(|rest| Some(rest.split_once(").launch_target")?.0));
    let names: BTreeSet<&str> = probes.filter(|name| !name.is_empty() && name.chars().all(is_word)).collect();
    let unknown = names.iter().filter(|name| !prelude::has_function(name));
    let stand_ins: String = unknown.map(|name| format!("pub fn {name}() {{}} ")).collect();
    format!("mod warpbook_launched {{ {stand_ins}}} use warpbook_launched::*;\n")
}

/// `plain_values` leaves a cell's value to evcxr, for `:fmt` and `:types`.
pub fn apply(generated: &str, check_only: bool, plain_values: bool) -> Result<String> {
    // A notebook is full of unused things, and evcxr would take a warning for the cause of a failed build.
    let theirs = "#![allow(unused_imports, unused_mut, dead_code)]";
    let rest = generated.strip_prefix(theirs).with_context(|| missed(theirs))?;
    let mut code = format!("#![allow(warnings)]{}", crate::syntax::reveal_long_lists(rest));
    if code.contains("EvcxrUserCodeError") {
        let theirs = "for EvcxrUserCodeError {\n                fn from(error: T) -> Self {…eprintln!(";
        let ours = "for EvcxrUserCodeError {\n#[track_caller] fn from(error: T) -> Self {\n\
                    warpbook::__internal::failed(format_args!(";
        replace(&mut code, theirs, ours)?;
        let notice =
            if check_only { "" } else { r#"println!("{}", evcxr_internal_runtime::USER_ERROR_OCCURRED);"# };
        let theirs = format!(", error);\n{0:20}{notice}\n{0:20}EvcxrUserCodeError {{}}", "");
        replace(&mut code, &theirs, ", error));\n\nEvcxrUserCodeError {}")?;
    }
    if !check_only {
        patch_entry(&mut code)?;
    }
    if !plain_values {
        // evcxr falls back to this after any error that touches the last expression, as when that moves a variable.
        if code.contains("evcxr_send_text") && !code.contains("evcxr_get_type_name") {
            replace(
                &mut code,
                r#"evcxr_send_text_plain(&format!("…",&("#,
                "(warpbook::__internal::show_last(&(",
            )?;
        }
        code += "use warpbook::__internal::ShowValue as _;\n";
    }
    Ok(code + &launched_names(generated))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What evcxr generates for the cell `used`, abridged.
    const GENERATED: &str = include_str!("generated_by_evcxr.txt");

    #[test]
    fn the_learners_code_keeps_its_line_and_evcxr_prints_nothing() {
        let patched = apply(GENERATED, false, false).unwrap();
        let cell = |code: &str| code.lines().position(|line| line.contains(MARKER));
        assert_eq!(cell(&patched), cell(GENERATED));
        assert!(patched.contains("stringify!(used)"));
        for gone in ["println!", "stringify!(idle)", "HashMap", "AssertUnwindSafe", "run_user_code_"] {
            assert!(!patched.contains(gone), "{gone} is in {patched}");
        }
    }

    #[test]
    fn an_edit_that_does_not_apply_is_an_error() {
        for (now, changed) in [
            ("unused_mut, ", ""),
            ("from(error: T)", "from(cause: T)"),
            (", error);", ", &error);"),
            ("fn run_user_code_", "fn run_cell_"),
            ("mod evcxr_internal_runtime {", "mod evcxr_internal_runtime\n{"),
            ("stringify!(idle)", "\"idle\""),
            ("PANIC_NOTIFICATION", "PANICKED"),
            ("  std::panic::AssertUnwindSafe", "AssertUnwindSafe"),
            ("(&format!(", "(format!("),
        ] {
            let error = apply(&GENERATED.replace(now, changed), false, false).expect_err(changed);
            assert!(error.to_string().contains("cannot be patched"), "{error}");
        }
    }
}
