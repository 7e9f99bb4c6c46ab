//! What only the learner's text shows about a finding: that the code was meant as it is, or that a cell times a launch.

use super::finding::bundle_at;
use super::{Source, Sources, Span};
use crate::output::Bundle;
use regex::Regex;
use std::rc::Rc;
use std::sync::LazyLock;
use warpbook_explain::Language;
use warpbook_model::host_bug::{HostCause, HostLabel, Role, ShortSize};
use warpbook_model::{Bug, Finding, HostBug, Label, Location, Site};

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// PTX has the same instructions for signed and unsigned arithmetic.
static UNSIGNED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b(unsigned|uint\w*|u32|size_t)\b|\b(\d+|0[xX][\da-fA-F]+)[lL]*[uU]"));
/// The `sizeof` of a name, which nothing multiplies.
static BARE_SIZEOF: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[,(=]\s*sizeof\s*(?:\(\s*(\w+)\s*\)|\s(\w+))\s*[,);]"));
static TYPE_NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(double|long|\w+_t|(float|u?int)2|[A-Z]\w*)$"));
/// The first two arguments of a copy.
static SIDES: LazyLock<Regex> = LazyLock::new(|| pattern(r"cudaMemcpy(?:Async)?\s*\(([^,]*),([^,]*),"));
/// A launch, and then at once the end of a time on the host's clock.
static TIMED_LAUNCH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?x) (?<kernel>\w+) \s* (<[^<>;]*>\s*)? <<<[^;]*>>>[^;]*; (\s|\}|//.*)*
            (let\s[^=;]+= | \w+\s*\+?= | println!\s*\(\s*"[^"]*"\s*,)? \s* (?<clock>\w+\.elapsed\(\))"#,
    )
});

/// Whether the line that gave a size can have the mistake that the size suggests.
fn explains(size: &ShortSize, line: &str) -> bool {
    match size.element {
        Some(_) => !line.contains("sizeof"),
        None => BARE_SIZEOF
            .captures(line)
            .is_some_and(|found| !found.get(1).is_some_and(|name| TYPE_NAME.is_match(name.as_str()))),
    }
}

/// A row or a field may be given as the start of the larger whole that it is in.
fn names_a_part(role: Role, line: &str) -> bool {
    let side = if role == Role::Destination { 1 } else { 2 };
    SIDES.captures(line).is_none_or(|sides| sides[side].contains(['[', '.', '>', '*']))
}

/// The finding, less any guess that its lines rule out. Nothing is left of one that is only such a guess.
pub fn confirmed(mut finding: Finding, sources: &Sources) -> Option<Finding> {
    let line = |at: Option<&Location>| {
        at.and_then(|at| sources.place(&at.place)).map(|span| span.line_text()).unwrap_or_default()
    };
    if let Some(HostCause::ShortAllocation(size) | HostCause::ShortUpload(size)) = &finding.host_cause
        && !explains(size, &line(finding.locations.last()))
    {
        finding.host_cause = None;
        finding.locations.pop_if(|last| matches!(last.label, Label::Host(_)));
    }
    let is_ruled_out = match &finding.bug {
        Bug::SignedOverflow { .. } => UNSIGNED.is_match(&line(finding.locations.first())),
        Bug::Host(HostBug::ShortDownload(size)) => !explains(size, &line(finding.locations.first())),
        &Bug::Host(HostBug::PastHostAllocation { role, is_array: true, .. }) => {
            names_a_part(role, &line(finding.locations.first()))
        }
        _ => false,
    };
    (!is_ruled_out).then_some(finding)
}

/// The note, if a cell's Rust reads the host's clock right after a launch.
pub fn early_clock(cell: &Rc<Source>) -> Option<Bundle> {
    let found = TIMED_LAUNCH.captures_at(&cell.text, cell.text.find("Instant::now()")?)?;
    let spans = ["clock", "kernel"].map(|name| Some(Span::new(cell, found.name(name)?.range())));
    if spans.iter().flatten().any(|span| span.parts()[0].contains("//")) {
        return None;
    }
    let mut finding = Finding::on_host(HostBug::EarlyClock, &found["kernel"], Site::default());
    finding.locations.push(Location::host(Site::default(), HostLabel::LaunchReturns));
    Some(bundle_at(&finding, spans, Language::Rust))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explain::Origin;

    #[test]
    fn only_the_size_of_a_variable_can_be_that_of_a_pointer() {
        let size = ShortSize { bytes: 8, needed: 400, element: None };
        assert!(explains(&size, "cudaMemcpy(h, d, sizeof(h), cudaMemcpyDeviceToHost);"));
        assert!(explains(&size, "cudaMalloc(&d, sizeof d);"));
        for line in
            ["f(h, d, 2 * sizeof(float), k);", "f(h, d, sizeof(double), k);", "f(h, d, sizeof(x) * 2, k);"]
        {
            assert!(!explains(&size, line), "{line}");
        }
    }

    #[test]
    fn a_wait_between_a_launch_and_the_clock_is_seen() {
        let is_noted = |rest: &str| {
            let text = format!("let t = Instant::now();\n{rest}");
            early_clock(&Rc::new(Source { origin: Origin::Cell(1), text })).is_some()
        };
        assert!(is_noted("k<<<1, 1>>>(&mut y)?;\nt.elapsed()"));
        assert!(is_noted("for _ in 0..9 { k<f32><<<1, 1>>>()?; } // go\nlet ms = t.elapsed();"));
        assert!(!is_noted("k<<<1, 1>>>()?;\nsynchronize()?;\nt.elapsed()"));
        assert!(!is_noted("k<<<1, 1>>>()?;\nlet all = (y.to_vec()?, t.elapsed());"));
        assert!(!is_noted("// k<<<1, 1>>>()?;\nt.elapsed()"));
    }
}
