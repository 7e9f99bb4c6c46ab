//! Reads the logs of NVRTC, nvcc and the host's preprocessor into diagnostics.

use regex::Regex;
use std::fmt;
use std::sync::LazyLock;
use warpbook_model::SourceLine;
use warpbook_model::UNLINKED_CODE;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub is_error: bool,
    pub message: String,
    /// Columns count characters. For a fault inside a header, this is the learner's line that led there.
    pub at: Option<SourceLine>,
    pub notes: Vec<(String, Option<SourceLine>)>,
}

impl Diagnostic {
    /// An error that belongs to no line.
    pub fn unplaced(message: impl Into<String>) -> Self {
        Self { is_error: true, message: message.into(), at: None, notes: Vec::new() }
    }

    pub fn error(message: impl Into<String>, at: SourceLine) -> Self {
        Self { at: Some(at), ..Self::unplaced(message) }
    }

    pub fn warning(message: impl Into<String>, at: SourceLine) -> Self {
        Self { is_error: false, ..Self::error(message, at) }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = |at: &Option<SourceLine>| {
            at.as_ref().map_or(String::new(), |at| format!("{}:{}:{}: ", at.file, at.line, at.column))
        };
        let severity = if self.is_error { "error" } else { "warning" };
        write!(f, "{}{severity}: {}", place(&self.at), self.message)?;
        self.notes.iter().try_for_each(|(note, at)| write!(f, "\n  {}{note}", place(at)))
    }
}

/// What to say when [`needs_newer_dialect`] has been acted on.
pub const DIALECT_NOTE: &str =
    "The toolkit's C++ libraries need C++17, so the code is built with `-std=c++17`.\n";
/// What the compilers put before a line of source that they quote.
const QUOTE_INDENT: usize = 2;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static HEADING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(?:(?<file>\S.*?)(?:\((?<line>\d+)\)|:(?<gcc_line>\d+)(?::(?<column>\d+))?): |At end of source: |\S+: )?",
        r"(?:catastrophic |fatal |internal )?(?<severity>[Ee]rror|[Ww]arning|[Nn]ote)(?: #\d+(?:-D)?)?: (?<message>.*)"
    ))
});
static TOOL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?m)^(?:(?:nvcc|ptxas|nvlink) +(?:fatal|error) *: |\S*ld\S*: (?<ld>cannot find))(?<message>.*?)(?: in '/[^']*\.o')?$",
    )
});
static ORIGIN: LazyLock<Regex> = LazyLock::new(|| pattern(r" at line (\d+)(?: of (.+?))?\s*$"));

pub fn needs_relocatable_code(log: &str) -> bool {
    log.contains("requires separate compilation")
        || log.contains(UNLINKED_CODE)
        || log.lines().any(|line| line.contains("calling a __host__ function") && line.contains("::Device"))
}

/// Older courses ask for C++11 or 14, which cooperative groups, Thrust and cub have since dropped.
pub fn needs_newer_dialect(log: &str) -> bool {
    log.lines().any(|line| line.contains("error") && line.replace(' ', "").contains("requiresatleastC++17"))
}

/// What flags such as `-Xptxas -v` asked the tools to print.
pub fn remarks(log: &str) -> String {
    let is_remark = |line: &&str| {
        ["ptxas info", "ptxas warning", "nvcc warning", "nvlink "].iter().any(|start| line.starts_with(start))
            || line.contains("bytes stack frame")
    };
    log.split_inclusive('\n').filter(is_remark).collect()
}

/// The errors of nvcc itself, of ptxas and of the linkers, which name no line.
pub fn tool_errors(log: &str) -> Vec<Diagnostic> {
    let message = |found: regex::Captures| {
        format!("{}{}", found.name("ld").map_or("", |it| it.as_str()), &found["message"])
    };
    TOOL.captures_iter(log).map(message).map(Diagnostic::unplaced).collect()
}

pub(crate) fn has_errors(log: &str) -> bool {
    log.lines().filter_map(|line| HEADING.captures(line)).any(|heading| heading["severity"].ends_with("rror"))
}

/// Positions are as the compiler gave them, in whatever file. `lines_at` gives the text of a position's line,
/// in which columns are counted. `#line` can give several lines one position.
pub fn read(log: &str, lines_at: impl Fn(&SourceLine) -> Vec<String>) -> Vec<Diagnostic> {
    let lines: Vec<_> = log.lines().collect();
    let is_caret = |index: usize| lines.get(index).is_some_and(|line| line.trim() == "^");
    let mut diagnostics: Vec<Diagnostic> = Vec::new();
    let mut in_note = false;
    for (index, line) in lines.iter().enumerate().filter(|(index, _)| !is_caret(*index)) {
        if is_caret(index + 1) {
            let last = diagnostics.last_mut();
            let at = last
                .and_then(|last| if in_note { last.notes.last_mut()?.1.as_mut() } else { last.at.as_mut() });
            if let Some(at) = at {
                at.column = column(line, lines[index + 1], &lines_at(at)).unwrap_or(0);
            }
        } else if let Some(heading) = HEADING.captures(line) {
            let number = |name| heading.name(name).and_then(|digits| digits.as_str().parse().ok());
            let at = heading.name("file").zip(number("line").or(number("gcc_line")));
            let at = at.map(|(file, line)| SourceLine {
                file: file.as_str().into(),
                line,
                column: number("column").unwrap_or(0),
            });
            let (severity, message) = (&heading["severity"], heading["message"].trim().replace("    ::", ""));
            in_note = severity.ends_with("ote");
            match diagnostics.last_mut() {
                Some(last) if in_note => last.notes.push((message, at)),
                _ => diagnostics.push(Diagnostic {
                    is_error: severity.ends_with("rror"),
                    message,
                    at,
                    notes: Vec::new(),
                }),
            }
        } else if let Some(last) = diagnostics
            .last_mut()
            .filter(|_| line.starts_with("      ") && !line.trim_start().starts_with('|'))
        {
            last.notes.extend(detail(line.trim(), last.at.as_ref()));
        }
    }
    diagnostics
}

/// An indented line, such as a step in a chain of instantiations.
fn detail(text: &str, at: Option<&SourceLine>) -> Option<(String, Option<SourceLine>)> {
    let origin = ORIGIN.captures(text);
    let place = origin.as_ref().and_then(|origin| {
        let file = origin.get(2).map(|file| file.as_str()).or(at.map(|at| at.file.as_str()))?;
        Some(SourceLine { file: file.into(), line: origin[1].parse().ok()?, column: 0 })
    });
    let text = &text[..origin.map_or(text.len(), |origin| origin.get_match().start())];
    let text = text.strip_prefix("detected during").unwrap_or(text).trim_start_matches([':', ' ']);
    let lead = if text.starts_with("instantiation") || text.starts_with("implicit") { "in the " } else { "" };
    (!text.is_empty()).then(|| (format!("{lead}{text}"), place))
}

/// The caret counts bytes of the quoted line, which nvcc has respaced and which may hold marks of ours. So the
/// character under it is found again in the source, by counting those that are not blank.
fn column(quoted: &str, caret: &str, lines: &[String]) -> Option<u32> {
    let offset = caret.find('^').filter(|offset| *offset >= QUOTE_INDENT)?;
    let (before, after) = (quoted.get(..offset)?, quoted.get(offset..)?);
    let solid = |text: &str| text.chars().filter(|c| !c.is_whitespace()).collect::<String>();
    let in_characters = |line: &str, offset: usize| line[..offset].chars().count() as u32 + 1;
    let before = solid(before);
    let same_start = lines.iter().filter(|line| solid(line).starts_with(&before)).filter_map(|line| {
        let mut characters = line.char_indices().filter(|(_, c)| !c.is_whitespace());
        let found = characters.nth(before.chars().count()).filter(|(_, c)| after.starts_with(*c))?;
        Some((solid(line) != solid(quoted), in_characters(line, found.0)))
    });
    same_start.min_by_key(|(differs, _)| *differs).map(|(_, column)| column).or_else(|| {
        let word =
            after.split(|c: char| !c.is_alphanumeric() && c != '_').next().filter(|word| !word.is_empty())?;
        let line = lines.iter().find(|line| line.matches(word).count() == 1)?;
        Some(in_characters(line, line.find(word)?))
    })
}
