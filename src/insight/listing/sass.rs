//! Reads nvdisasm's listing of a cubin.

use regex::Regex;
use std::sync::LazyLock;
use warpbook_model::SourceLine;
use warpbook_ptx::{ListedFunction, ListedLine};

static ORIGIN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"^//## File "([^"]*)", line (\d+)"#).expect("a valid pattern"));
static INSTRUCTION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^/\*[0-9a-f]+\*/\s+(.*?)\s*;").expect("a valid pattern"));

/// The kernel, then the other functions in the cubin.
pub fn read(listing: &str, entry: &str) -> Vec<ListedFunction> {
    let (mut functions, mut origins, mut is_fresh) = (Vec::<ListedFunction>::new(), Vec::new(), false);
    for line in listing.lines().map(str::trim) {
        if let Some(found) = ORIGIN.captures(line) {
            if !std::mem::replace(&mut is_fresh, true) {
                origins.clear();
            }
            let line = found[2].parse().unwrap_or(0);
            origins.push(SourceLine { file: found[1].into(), line, column: 0 });
            continue;
        }
        let (text, is_instruction) = match (INSTRUCTION.captures(line), line.strip_suffix(':')) {
            (Some(found), _) => (format!("  {}", &found[1]), true),
            (_, Some(label)) if label.starts_with(".L") => (line.to_owned(), false),
            (_, Some(symbol)) if !symbol.starts_with('.') => {
                functions.push(ListedFunction { symbol: symbol.into(), lines: Vec::new() });
                origins.clear();
                continue;
            }
            _ => continue,
        };
        is_fresh = false;
        if let Some(function) = functions.last_mut() {
            function.lines.push(ListedLine { text, is_instruction, origins: origins.clone() });
        }
    }
    functions.iter_mut().for_each(|function| trim_padding(&mut function.lines));
    functions.sort_by_key(|function| function.symbol != entry);
    functions
}

/// Code ends with a branch to itself and a run of `NOP`s, none of which is ever reached.
fn trim_padding(lines: &mut Vec<ListedLine>) {
    while lines.pop_if(|last| !last.is_instruction || last.text.trim() == "NOP").is_some() {}
    if let [.., label, branch] = &lines[..]
        && branch.text.trim() == format!("BRA `({})", label.text.trim_end_matches(':'))
    {
        lines.truncate(lines.len() - 2);
    }
}
