//! Reads a command line in nvcc's spellings. Cells, `:flags` and `!nvcc` all come through here.

mod architecture;
mod table;

pub use architecture::{Architecture, Choice, Replacement};
pub use table::Scope;

use table::{JOINED, Takes};

/// What NVRTC always allows, and nvcc only when asked.
pub const EXTENSIONS: [&str; 2] = ["--extended-lambda", "--expt-relaxed-constexpr"];
/// An options file can name another, or itself.
const MOST_NESTED_FILES: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Flag {
    /// The short name with no dash, whichever was typed. It is empty for an unknown flag.
    pub name: &'static str,
    /// A list gives one flag for each of its values.
    pub value: Option<String>,
    pub scope: Scope,
    /// The word that it was read from.
    pub typed: String,
}

impl Flag {
    pub fn value(&self) -> &str {
        self.value.as_deref().unwrap_or_default()
    }

    /// As nvcc takes it.
    pub fn words(&self) -> Vec<String> {
        match (self.name, &self.value) {
            // These are g++'s and NVRTC's, and nvcc would refuse them.
            ("Wall", _) => vec!["-Xcompiler=-Wall".into()],
            ("device-int128", _) => Vec::new(),
            ("D", Some(definition)) => vec!["-D".into(), definition.replace(',', "\\,")],
            (name, Some(value)) => vec![format!("-{name}"), value.clone()],
            ("" | "no-align-double", None) => vec![self.typed.clone()],
            (name, None) => vec![format!("-{name}")],
        }
    }
}

/// Every name of every option, with no dash.
pub fn names() -> impl Iterator<Item = &'static str> {
    table::rows().flat_map(|row| [row.short, row.long])
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CommandLine {
    pub flags: Vec<Flag>,
    /// The words that are neither flags nor their values.
    pub files: Vec<String>,
}

impl CommandLine {
    pub fn parse(words: &[String]) -> Result<Self, String> {
        let mut line = Self::default();
        line.read(words, 0).map(|()| line)
    }

    fn read(&mut self, words: &[String], depth: usize) -> Result<(), String> {
        let mut words = words.iter();
        while let Some(word) = words.next() {
            if word.starts_with(['–', '—']) {
                return Err(format!("`{word}` starts with a dash from a web page. Type a plain `-`"));
            }
            if !word.starts_with('-') {
                self.files.push(word.clone());
                continue;
            }
            let Some((row, attached)) = recognise(word) else {
                self.flags.push(Flag { name: "", value: None, scope: Scope::Unknown, typed: word.clone() });
                continue;
            };
            let flag = |value| Flag { name: row.short, value, scope: row.scope, typed: word.clone() };
            let mut value = || {
                attached.or_else(|| words.next().map(String::as_str)).ok_or(format!("`{word}` needs a value"))
            };
            match (row.takes, row.short) {
                (Takes::Nothing, _) if attached.is_some() => {
                    return Err(format!("`{word}`: it takes no value"));
                }
                (Takes::Nothing, _) => self.flags.push(flag(None)),
                (_, "optf") => value()?.split(',').try_for_each(|path| self.read_file(path, depth))?,
                (_, "D") => self.flags.extend(definitions(value()?).into_iter().map(Some).map(flag)),
                (Takes::Value, _) => self.flags.push(flag(Some(value()?.into()))),
                (Takes::List, _) => self.flags.extend(value()?.split(',').map(|one| flag(Some(one.into())))),
            }
        }
        Ok(())
    }

    fn read_file(&mut self, path: &str, depth: usize) -> Result<(), String> {
        if depth == MOST_NESTED_FILES {
            return Err(format!("the options file `{path}` is nested too deeply. Does it name itself?"));
        }
        let bytes = std::fs::read(path)
            .map_err(|error| format!("the options file `{path}` cannot be read: {error}"))?;
        let words = shlex::split(&String::from_utf8_lossy(&bytes).replace('\r', ""));
        self.read(&words.ok_or(format!("a quote in the options file `{path}` is never closed"))?, depth + 1)
    }

    pub fn has(&self, names: &[&str]) -> bool {
        self.flags.iter().any(|flag| names.contains(&flag.name))
    }

    pub fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.flags.iter().filter(move |flag| flag.name == name).map(Flag::value)
    }

    /// Whether the flags ask for relocatable device code, or forbid it.
    pub fn relocatable(&self) -> Result<Option<bool>, String> {
        let Some(flag) = self.flags.iter().rfind(|flag| ["rdc", "dc", "dw"].contains(&flag.name)) else {
            return Ok(None);
        };
        match (flag.name, flag.value()) {
            ("dc", _) | (_, "true") => Ok(Some(true)),
            ("dw", _) | (_, "false") => Ok(Some(false)),
            _ => Err(format!("`{}`: its value must be one of true, false", flag.typed)),
        }
    }
}

/// The option that a word names, and its value if that is in the same word.
fn recognise(word: &str) -> Option<(table::Row, Option<&str>)> {
    let bare = word.trim_start_matches('-');
    let (name, value) = bare.split_once('=').map_or((bare, None), |(name, value)| (name, Some(value)));
    let named = table::rows().find(|row| name == row.short || name == row.long).map(|row| (row, value));
    let mut joined = table::rows().filter(|row| JOINED.contains(&row.short) && !word.starts_with("--"));
    named.or_else(|| joined.find_map(|row| Some((row, Some(bare.strip_prefix(row.short)?)))))
}

/// `A=1,B=2` defines two macros. A comma stays in a macro where it is written `\,`, where it is inside parentheses
/// or quotes, and where no name follows it.
fn definitions(list: &str) -> Vec<String> {
    let (mut found, mut start, mut depth, mut is_quoted) = (Vec::new(), 0, 0, false);
    for (at, c) in list.char_indices() {
        match c {
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            '(' | '{' => depth += 1,
            ')' | '}' => depth -= 1,
            ',' if depth == 0 && !list[..at].ends_with('\\') && starts_with_a_macro(&list[at + 1..]) => {
                found.push(&list[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    found.push(&list[start..]);
    found.into_iter().map(|one| one.replace("\\,", ",").replace("\\\"", "\"")).collect()
}

fn starts_with_a_macro(text: &str) -> bool {
    let name = text.split(['=', ',', '(']).next().unwrap_or_default();
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_alphanumeric() || c == '_')
}
