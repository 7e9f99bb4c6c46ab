//! Quantities and lists as a learner reads them.

use warpbook_model::wording::counted;

/// Exact below 1 MiB, where a single byte can be the point.
pub fn size(bytes: u64) -> String {
    let (shift, unit) = match bytes.checked_ilog2().unwrap_or(0) {
        0..20 => return counted(bytes, "byte"),
        20..30 => (20, "MiB"),
        30..40 => (30, "GiB"),
        _ => (40, "TiB"),
    };
    let number = format!("{:.1}", bytes as f64 / (1u64 << shift) as f64);
    format!("{} {unit}", number.trim_end_matches(".0"))
}

/// "`a`, `b` or `c`"
pub fn one_of(names: &[&str]) -> String {
    let quoted: Vec<_> = names.iter().map(|name| format!("`{name}`")).collect();
    match quoted.as_slice() {
        [] => "a kernel".into(),
        [only] => only.clone(),
        [most @ .., last] => format!("{} or {last}", most.join(", ")),
    }
}
