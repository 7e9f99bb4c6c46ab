//! Reads from the source whether a program looks at what a call returns. When in doubt, it does.

use crate::explain::Sources;
use regex::Regex;
use std::sync::LazyLock;
use warpbook_api::FailedCall;

/// A call that spans several lines may be traced to any of them.
const LONGEST_CALL: usize = 6;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static CALL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b(cu(?:da|blas|fft|rand)?[A-Z]\w*)\s*(?:<[^;()]*>\s*)?\("));
static ASSIGNED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:[;{}]\s*|\b(?:cudaError_t|cudaError|CUresult|cublasStatus_t|cufftResult|curandStatus_t|auto|int)\s+)(\w+)\s*=$",
    )
});

pub fn is_ignored(call: &FailedCall, sources: &Sources) -> bool {
    let Some(function) = &call.function else { return !call.is_in_library };
    let Some(span) = call.at.as_ref().and_then(|at| sources.cuda(at)) else { return false };
    // In Rust, a result that goes nowhere is the compiler's to warn of.
    let is_rust = call.at.as_ref().is_some_and(|at| at.file.ends_with(".rs"));
    !call.is_in_library && !is_rust && is_ignored_in(&span.source.text, span.line(), function)
}

fn is_ignored_in(text: &str, line: usize, function: &str) -> bool {
    let blank_directive = |line| if str::trim_start(line).starts_with('#') { "" } else { line };
    let text = warpbook_compiler::clean(text).lines().map(blank_directive).collect::<Vec<_>>().join("\n");
    let calls = CALL.captures_iter(&text).map(|call| {
        let start = call.get_match().start();
        (text[..start].matches('\n').count() + 1, call[1] == *function, start)
    });
    let calls: Vec<_> =
        calls.filter(|(at, ..)| (line.saturating_sub(LONGEST_CALL)..=line).contains(at)).collect();
    // The toolkit's C++ overloads call functions of other names, as `cudaMallocHost` does `cudaHostAlloc`.
    let call = (calls.iter().find(|(at, is_named, _)| *at == line && *is_named))
        .or_else(|| calls.iter().find(|(at, ..)| *at == line))
        .or_else(|| {
            calls.last().filter(|(at, is_named, start)| *is_named && !ends_before(&text[*start..], line - at))
        });
    call.is_some_and(|&(.., start)| is_discarded(&text, text[..start].trim_end()))
}

/// Whether the statement ends before this many lines further on.
fn ends_before(statement: &str, lines: usize) -> bool {
    statement.split(';').next().unwrap_or_default().matches('\n').count() < lines
}

fn is_discarded(text: &str, before: &str) -> bool {
    if let Some(assigned) = ASSIGNED.captures(before) {
        let name = &assigned[1];
        let count = |form: String| pattern(&form).find_iter(text).count();
        return count(format!(r"\b{name}\b"))
            == count(format!(r"\b{name}\s*=[^=]|\bcudaError(_t)?\s+{name}\s*;"));
    }
    if before.ends_with(')') {
        let mut depth = 0;
        let open = before.rfind(|c| {
            depth += i32::from(c == ')') - i32::from(c == '(');
            depth == 0
        });
        return open.is_some_and(|open| {
            ["if", "for", "while"].iter().any(|word| before[..open].trim_end().ends_with(word))
        });
    }
    before.ends_with([';', '{', '}']) || before.ends_with("else")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ignores(statements: &str) -> bool {
        let text = format!("int main() {{\n{statements}\n}}");
        let line = text.lines().position(|line| line.contains("&p")).unwrap() + 1;
        is_ignored_in(&text, line, "cudaMalloc")
    }

    #[test]
    fn a_result_that_goes_nowhere_is_ignored() {
        for statements in [
            "cudaMalloc(&p, n);",
            "f(); // check (it\n cudaMalloc(\n&p,\nn);",
            "if (n > 0) cudaMalloc(&p, n);",
            "#ifdef A\ncudaMalloc<int>(&p, n);\n#endif",
            "cudaError_t e = cudaMalloc(&p, n); e = cudaFree(p);",
            "cudaError_t e;\ne = cudaMalloc(&p, n);",
        ] {
            assert!(ignores(statements), "{statements}");
        }
    }

    #[test]
    fn a_result_that_may_be_read_is_not() {
        for statements in [
            "CHECK(cudaMalloc(&p, n));",
            "if (cudaMalloc(&p, n) != cudaSuccess) return 1;",
            "cudaError_t e = cudaMalloc(&p, n); if (e == 0) f();",
            "(void)cudaMalloc(&p, n);",
            "return cudaMalloc(&p, n);",
            "cudaMalloc(&q, n);\nALLOCATE(&p);",
            "state->e = cudaMalloc(&p, n);",
        ] {
            assert!(!ignores(statements), "{statements}");
        }
    }
}
