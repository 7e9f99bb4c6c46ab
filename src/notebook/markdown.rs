//! jupytext's Markdown: a fenced `rust` block is a code cell, with its metadata as `key=JSON` after the language.
//!
//! Two blank lines part one text cell from the next. In a MyST file, only `{code-cell}` fences are code cells.

use super::{Cell, Kind, Notebook};
use anyhow::{Context, Result, bail};
use serde_json::{Map, Value};

fn parse_metadata(mut rest: &str) -> Result<Map<String, Value>> {
    let mut metadata = Map::new();
    if rest.trim_start().starts_with('{') {
        return Ok(serde_json::from_str(rest)?);
    }
    while !rest.trim().is_empty() {
        rest = rest.trim_start();
        let (key, after) = rest.split_at(rest.find(['=', ' ']).unwrap_or(rest.len()));
        let mut values =
            serde_json::Deserializer::from_str(after.strip_prefix('=').unwrap_or("null")).into_iter();
        let value: Option<Value> = values.next().transpose().ok().flatten();
        metadata.insert(key.into(), value.with_context(|| format!("the value of `{key}` is not JSON"))?);
        rest = after.strip_prefix('=').map_or(after, |after| &after[values.byte_offset()..]);
    }
    Ok(metadata)
}

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    /// Written by hand, where a fence of another language only shows code.
    Plain,
    /// Written by jupytext, which turns a cell's magic, such as `%%bash`, into the fence's language.
    Jupytext,
    Myst,
}

const CODE_CELL: &str = "{code-cell}";
/// The magics that jupytext writes as a language, and that a notebook of Rust may well hold.
const MAGICS: [&str; 11] =
    ["bash", "sh", "script", "python", "python3", "html", "javascript", "js", "latex", "markdown", "svg"];

impl Dialect {
    fn of(header: &[&str], lines: &[&str]) -> Self {
        let says = |words| header.iter().any(|line| line.trim().starts_with(words));
        let has_code_cell = lines.iter().any(|line| line.trim_start_matches('`').starts_with(CODE_CELL));
        match says("format_name: myst") || has_code_cell && !says("jupyter:") {
            true => Self::Myst,
            false if says("jupytext:") => Self::Jupytext,
            false => Self::Plain,
        }
    }
}

/// A MyST cell opens with its options, as `:name: value` lines or as YAML between two `---`. Only tags are kept.
fn myst_cell(lines: &[&str]) -> Cell {
    let yaml_end = lines.iter().skip(1).position(|line| line.trim_end() == "---");
    let is_option = |line: &&&str| {
        line.strip_prefix(':').and_then(|rest| rest.split(' ').next()).is_some_and(|name| name.ends_with(':'))
    };
    let (options, code) = lines.split_at(match yaml_end {
        Some(end) if lines[0].trim_end() == "---" => end + 2,
        _ => lines.iter().take_while(is_option).count(),
    });
    let mut options = options.iter().map(|line| line.trim_start_matches(':'));
    let tags = options.find_map(|line| line.strip_prefix("tags:")).map(|inline| {
        let listed = options.map_while(|line| line.trim_start().strip_prefix("- "));
        let names = inline.split(',').chain(listed).map(|tag| tag.trim_matches([' ', '[', ']', '"', '\'']));
        ("tags".to_owned(), names.filter(|name| !name.is_empty()).collect())
    });
    Cell::new(Kind::Code, code.join("\n").trim_start_matches('\n').into(), tags.into_iter().collect())
}

/// `None` for a fence that only shows code.
fn code_cell(dialect: Dialect, info: &str, lines: &[&str]) -> Result<Option<Cell>> {
    let (language, rest) = info.split_once(' ').unwrap_or((info, ""));
    let is_magic = dialect == Dialect::Jupytext && MAGICS.contains(&language);
    if language == CODE_CELL {
        return Ok(Some(myst_cell(lines)));
    } else if dialect == Dialect::Myst || language != "rust" && !is_magic {
        return Ok(None);
    }
    let (mut metadata, mut source) = (parse_metadata(rest)?, lines.join("\n"));
    if is_magic {
        let arguments = metadata.remove("magic_args").unwrap_or_default();
        let magic = format!("%%{language} {}", arguments.as_str().unwrap_or_default());
        source = format!("{}\n{source}", magic.trim_end());
    }
    Ok((!metadata.contains_key(".noeval")).then(|| Cell::new(Kind::Code, source, metadata)))
}

fn end_text(text: &mut Vec<&str>, metadata: Map<String, Value>, cells: &mut Vec<Cell>) {
    let source = std::mem::take(text).join("\n");
    if !source.trim().is_empty() {
        cells.push(Cell::new(Kind::Markdown, source.trim_matches('\n').into(), metadata));
    }
}

impl Notebook {
    pub fn from_markdown(text: &str) -> Result<Self> {
        let lines: Vec<&str> = text.lines().collect();
        let find = |from: usize, wanted: &dyn Fn(&str) -> bool| {
            (from..lines.len()).find(|&index| wanted(lines[index].trim_end()))
        };
        let header_end = find(1, &|line| line == "---").filter(|_| lines[0] == "---");
        let (mut cells, mut prose, mut index) = (Vec::new(), Vec::new(), header_end.map_or(0, |end| end + 1));
        let dialect = Dialect::of(&lines[..index], &lines);
        while let Some(line) = lines.get(index) {
            let here = || format!("line {}", index + 1);
            let mut end = index;
            if let Some(options) =
                line.strip_prefix("<!-- #region").and_then(|rest| rest.trim_end().strip_suffix("-->"))
            {
                end = find(index, &|line| line == "<!-- #endregion -->")
                    .with_context(|| format!("the region on {} never ends", here()))?;
                end_text(&mut prose, Map::new(), &mut cells);
                end_text(
                    &mut lines[index + 1..end].to_vec(),
                    parse_metadata(options).with_context(here)?,
                    &mut cells,
                );
            } else if line.starts_with("```") {
                let (fence, info) = line.split_at(line.len() - line.trim_start_matches('`').len());
                let closes = |line: &str| line.starts_with(fence) && line.trim_start_matches('`').is_empty();
                let Some(close) = find(index + 1, &closes) else {
                    bail!("the fence on {} is never closed", here())
                };
                end = close;
                match code_cell(dialect, info.trim(), &lines[index + 1..end]).with_context(here)? {
                    Some(cell) => {
                        end_text(&mut prose, Map::new(), &mut cells);
                        cells.push(cell);
                    }
                    None => prose.extend(&lines[index..=end]),
                }
            } else if line.is_empty() && prose.last() == Some(&"")
                || dialect == Dialect::Myst && line.starts_with("+++")
            {
                end_text(&mut prose, Map::new(), &mut cells);
            } else {
                prose.push(line);
            }
            index = end + 1;
        }
        end_text(&mut prose, Map::new(), &mut cells);
        Ok(Self { cells, metadata: Map::new() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rust_fences_are_code() {
        let text = "---\njupyter: {}\n---\n# Title\n\n````text\n```rust\n```\n````\n\n\nMore\n\
                    ```rust tags=[\"raises-exception\", \"a b\"] n=1\nx\n\ny\n```\n```{code-cell} rust\n:tags: [t]\nz\n```\n";
        let cells = Notebook::from_markdown(text).unwrap().cells;
        let sources: Vec<_> =
            cells.iter().map(|cell| (cell.kind == Kind::Code, cell.source.as_str())).collect();
        let title = "# Title\n\n````text\n```rust\n```\n````";
        assert_eq!(sources, [(false, title), (false, "More"), (true, "x\n\ny"), (true, "z")]);
        assert!(cells[2].has_tag("a b") && cells[3].has_tag("t") && !cells[3].has_tag("a b"));
    }

    #[test]
    fn damage_is_placed() {
        let error = |text| format!("{:#}", Notebook::from_markdown(text).unwrap_err());
        assert_eq!(error("a\n```rust\nx"), "the fence on line 2 is never closed");
        assert_eq!(error("```rust tags=[oops\n```"), "line 1: the value of `tags` is not JSON");
    }
}
