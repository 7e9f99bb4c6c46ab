//! The cells that this kernel has run, for consoles that ask.

use crate::content::HistoryQuery;
use regex::Regex;
use serde_json::{Value, json};

/// There is only this session, as history is not kept on disk.
const SESSION: i64 = 1;

struct Entry {
    count: u32,
    code: String,
    value: Option<String>,
}

#[derive(Default)]
pub struct History(Vec<Entry>);

fn glob(pattern: &str) -> Option<Regex> {
    Regex::new(&format!("(?s)^{}$", regex::escape(pattern).replace(r"\*", ".*").replace(r"\?", "."))).ok()
}

impl History {
    pub fn add(&mut self, count: u32, code: String, value: Option<String>) {
        self.0.push(Entry { count, code, value });
    }

    pub fn answer(&self, query: &HistoryQuery) -> Vec<Value> {
        let mut entries: Vec<&Entry> = self.0.iter().collect();
        match query.hist_access_type.as_deref() {
            Some("range") => {
                let counts =
                    query.start.unwrap_or(0)..query.stop.filter(|&stop| stop > 0).unwrap_or(i64::MAX);
                let is_ours = matches!(query.session, None | Some(0 | SESSION));
                entries.retain(|entry| is_ours && counts.contains(&entry.count.into()));
            }
            Some("search") => {
                let pattern = glob(query.pattern.as_deref().unwrap_or("*"));
                entries.retain(|entry| pattern.as_ref().is_some_and(|pattern| pattern.is_match(&entry.code)));
            }
            _ => {}
        }
        if query.unique == Some(true) {
            entries.retain(|entry| {
                !self.0.iter().any(|later| later.count > entry.count && later.code == entry.code)
            });
        }
        let skipped = query.n.map_or(0, |n| entries.len().saturating_sub(n));
        let row = |entry: &&Entry| match query.output == Some(true) {
            true => json!([SESSION, entry.count, [entry.code, entry.value]]),
            false => json!([SESSION, entry.count, entry.code]),
        };
        entries[skipped..].iter().map(row).collect()
    }
}
