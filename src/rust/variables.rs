//! Edits to how evcxr's generated code hands variables from one cell to the next.
//!
//! evcxr takes every variable out of a store before a cell, and puts back those that are left. It does not notice
//! an edit deep inside a variable's type, and a cell that fails loses each variable that it declares again.

use super::shim::Folders;
use crate::syntax::{Layouts, is_word};
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::{fs, io};

/// The last lines of the function that runs a cell.
const END: &str = "evcxr_variable_store\n}";
const PUT_IF_FAILED: &str = "evcxr_variable_store.put_if_failed(\"";

/// The variables in the store, and the items that they were made with. The kernel process writes it for the shim.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    /// Each variable's type.
    pub types: BTreeMap<String, String>,
    pub layouts: Layouts,
}

impl Stored {
    pub fn read(folders: &Folders) -> io::Result<Self> {
        match fs::read(folders.stored()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            file => Ok(serde_json::from_slice(&file?)?),
        }
    }

    pub fn write(&self, folders: &Folders) -> io::Result<()> {
        super::shim::update(&folders.stored(), &serde_json::to_vec(self)?)
    }

    /// The variables that code with these items would misread, each with the items whose edits are the cause.
    pub fn outdated(&self, later: &Layouts) -> BTreeMap<String, BTreeSet<String>> {
        let edits = self.types.iter().map(|(name, it)| (name.clone(), self.layouts.edits_under(it, later)));
        edits.filter(|(_, edits)| !edits.is_empty()).collect()
    }
}

/// The items of the code that evcxr generated, and the crates of its manifest.
pub fn layouts(generated: &str, manifest: &str) -> Layouts {
    let (mut layouts, manifest) =
        (Layouts::of(generated), manifest.parse::<toml::Table>().unwrap_or_default());
    for (name, settings) in manifest.get("dependencies").and_then(toml::Value::as_table).into_iter().flatten()
    {
        layouts.add_crate(name, &settings.to_string());
    }
    layouts
}

/// The variable that a line of evcxr's checks, takes or puts.
pub fn handled(line: &str) -> Option<&str> {
    line.split_once("evcxr_variable_store.")?.1.rsplit_once(">(stringify!(")?.1.split(')').next()
}

/// The variables that the code takes from the store, each with the start of its `let`.
pub fn taken(code: &str) -> BTreeMap<&str, &str> {
    let taking =
        code.lines().filter_map(|line| Some((line, line.split_once(" = evcxr_variable_store.take_")?.0)));
    taking.filter_map(|(line, start)| Some((handled(line)?, start))).collect()
}

/// Where the lines start that put the earlier cells' variables back, and where they end.
fn putting_back(code: &str) -> Option<std::ops::Range<usize>> {
    let end = code.rfind(END)?;
    let lines = code[..end].split_inclusive('\n').rev().take_while(|line| handled(line).is_some());
    Some(end - lines.map(str::len).sum::<usize>()..end)
}

/// Drops the variables that the code would misread, or that the store lacks, and keeps the cell from naming them.
///
/// evcxr forgets a variable when a name is unknown on the line that puts it back, and then builds the cell again.
pub fn drop_unusable(code: &str, manifest: &str, stored: &Stored) -> String {
    let outdated =
        if stored.types.is_empty() { BTreeMap::new() } else { stored.outdated(&layouts(code, manifest)) };
    let taken = taken(code);
    let is_usable = |name: &str| {
        !taken.contains_key(name) || stored.types.contains_key(name) && !outdated.contains_key(name)
    };
    let (putting_back, mut offset) = (putting_back(code).unwrap_or_default(), 0);
    let edit = |line: &str| {
        let is_put_back = putting_back.contains(&offset);
        offset += line.len();
        match handled(line).filter(|name| !is_usable(name)) {
            Some(_) if is_put_back => "warpbook_dropped_variable;\n".into(),
            Some(name) if line.contains(".take_variable") => {
                format!("evcxr_variable_store.discard({name:?});\n")
            }
            Some(_) if line.contains(".check_variable") => "\n".into(),
            _ => line.to_owned(),
        }
    };
    code.split_inclusive('\n').map(edit).collect()
}

/// Puts back, if the cell fails, the earlier value of each variable that it declares again.
pub fn keep_if_failed(code: &mut String) {
    let Some(putting_back) = putting_back(code) else { return };
    let patterns = Regex::new(r"\blet\b[^=]*").expect("a valid pattern");
    let cell = &code[code.rfind("if !vars_ok").unwrap_or(0)..];
    let cell: String = cell.split_inclusive('\n').filter(|line| handled(line).is_none()).collect();
    let declared: BTreeSet<&str> =
        patterns.find_iter(&cell).flat_map(|pattern| pattern.as_str().split(|c| !is_word(c))).collect();
    let put_back: BTreeSet<&str> = code[putting_back.clone()].lines().filter_map(handled).collect();
    let at_risk = taken(code)
        .into_keys()
        .filter(|name| declared.contains(name.trim_start_matches("r#")) && !put_back.contains(name));
    let lines: String = at_risk.map(|name| format!("{PUT_IF_FAILED}{name}\", {name});\n")).collect();
    code.insert_str(putting_back.end, &lines);
}

/// The code without the lines of [`keep_if_failed`] that rustc's `errors` are about, as when the cell moves that
/// earlier value. `None` if they are about none.
pub fn without_moved(code: &str, errors: &str) -> Option<String> {
    let errors: Vec<Value> = errors.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let spans = errors.iter().filter_map(|error| error["spans"].as_array()).flatten();
    let blamed: Vec<&str> = spans.filter_map(|span| span["text"][0]["text"].as_str()).collect();
    let is_refused = |line: &&str| line.starts_with(PUT_IF_FAILED) && blamed.contains(&line.trim_end());
    let kept: String = code.split_inclusive('\n').filter(|line| !is_refused(line)).collect();
    (kept.len() < code.len()).then_some(kept)
}
