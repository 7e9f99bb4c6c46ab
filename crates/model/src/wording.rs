//! Phrases that every process words alike.

/// `3 threads`, or `1 thread`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
