//! Takes out of a CUDA compiler's errors what a learner did not write, and the errors that only follow from another.

use regex::Regex;
use std::sync::LazyLock;
use warpbook_compiler::Diagnostic;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Each with what takes its place.
static CLUTTER: LazyLock<[(Regex, &str); 5]> = LazyLock::new(|| {
    [
        (pattern(r"\b(thrust|cub)::(THRUST|CUB)_\w+_NS::"), "$1::"),
        (pattern(r"([(<]|, ) ?::(std|thrust|cub)::"), "$1$2::"),
        (pattern(r",\s*(std::|thrust::device_)allocator<[^<>]*>\s*"), ""),
        (pattern(r"> (::|,|>)"), ">$1"),
        (pattern(r"(line \d+ of )/[^()\n]*/include/"), "$1"),
    ]
});
static HOST_CONTAINER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"calling a (constexpr )?__host__ function\("(std|thrust)::"#));

fn plain(text: &str) -> String {
    CLUTTER.iter().fold(text.into(), |text, (clutter, with)| clutter.replace_all(&text, *with).into())
}

pub fn in_plain_names(diagnostics: impl IntoIterator<Item = Diagnostic>) -> Vec<Diagnostic> {
    let mut kept: Vec<Diagnostic> = Vec::new();
    // The compiler says twice that device code cannot call a host function.
    let mut latest_call = None;
    for mut diagnostic in diagnostics {
        diagnostic.message = plain(&diagnostic.message);
        diagnostic.notes.iter_mut().for_each(|(note, _)| *note = plain(note));
        let (message, line) =
            (&diagnostic.message, diagnostic.at.as_ref().map(|at| (at.file.clone(), at.line)));
        let is_echo = message.ends_with("is undefined in device code") && latest_call == Some(line.clone());
        // Each use of a library's container fails, and so does all that the container calls.
        let is_repeat = HOST_CONTAINER.is_match(message)
            && kept.iter().any(|earlier| earlier.is_error && HOST_CONTAINER.is_match(&earlier.message));
        if message.contains("calling a ") {
            latest_call = Some(line);
        }
        if !is_echo && !is_repeat {
            kept.push(diagnostic);
        }
    }
    kept
}
