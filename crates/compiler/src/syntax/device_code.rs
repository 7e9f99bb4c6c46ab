//! Tells which parts of a text may be code that runs on the device, without compiling it.

use super::lexer::{Token, tokens};
use std::ops::Range;

/// Whether the line at `offset`, with those that it continues, is a directive.
fn is_in_directive(text: &str, offset: usize) -> bool {
    let start = text[..offset].rmatch_indices('\n').map(|(at, _)| at).find(|&at| !text[..at].ends_with('\\'));
    text[start.unwrap_or(0)..].trim_start().starts_with('#')
}

/// A word in capitals before the body may be a macro for `__device__`.
fn may_run_on_device(declaration: &[Token]) -> bool {
    let is_macro =
        |token: &Token| token.is_word() && token.text.len() > 1 && !token.text.contains(char::is_lowercase);
    declaration.iter().any(|token| token.is_any(&["__global__", "__device__"]))
        || declaration.iter().take_while(|token| !token.is("(")).any(is_macro)
}

/// The outermost declarations that have a body, less those that are surely the host's alone.
pub fn device_code(text: &str) -> Vec<Range<usize>> {
    let (mut all, mut depth) = (tokens(text), 0);
    all.retain(|token| !is_in_directive(text, token.start));
    let declarations = all.split_inclusive(|token| {
        depth = (depth + token.nesting()).max(0);
        depth == 0 && token.is_any(&["}", ";"])
    });
    let with_code = declarations.filter(|it| it.iter().any(|token| token.is("{")) && may_run_on_device(it));
    with_code.map(|it| it[0].start..it[it.len() - 1].end).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn host_functions_are_left_out() {
        let text = "#define HD __host__ \\\n __device__\nint one() { return 1; }\nHD int two() { return 2; }\n\
                    __device__ int count;\n__global__ void k() { /* } */ }\nint main() { k<<<N, 1>>>(); }";
        let found: Vec<_> = device_code(text).into_iter().map(|at| &text[at]).collect();
        assert_eq!(found, ["HD int two() { return 2; }", "__global__ void k() { /* } */ }"]);
    }
}
