//! Picks a kernel and the functions that it calls out of a module's PTX, keeping the compiler's own spelling.

use super::{Function, Line};
use regex::Regex;
use std::collections::HashMap;
use std::sync::LazyLock;
use warpbook_model::SourceLine;

static FILE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?m)^\s*\.file\s+(\d+)\s+"([^"]*)""#).expect("a valid pattern"));
static HEAD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:\.\w+\s+)*\.(?:entry|func)\s*(?:\([^)]*\)\s*)?([\w$]+)").expect("a valid pattern")
});
static LOC: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\.loc\s+(\d+\s+\d+\s+\d+)(?:.*inlined_at\s+(\d+\s+\d+\s+\d+))?").expect("a valid pattern")
});

/// Follows `.loc` directives.
struct Locations<'a> {
    files: HashMap<&'a str, &'a str>,
    /// The latest chain of inlined calls for each position, which is all that `inlined_at` names.
    chains: HashMap<SourceLine, Vec<SourceLine>>,
    current: Vec<SourceLine>,
}

impl Locations<'_> {
    fn position(&self, text: &str) -> Option<SourceLine> {
        let mut words = text.split_whitespace();
        let file = (*self.files.get(words.next()?)?).to_owned();
        Some(SourceLine { file, line: words.next()?.parse().ok()?, column: words.next()?.parse().ok()? })
    }

    fn follow(&mut self, directive: &str) -> Option<()> {
        let found = LOC.captures(directive)?;
        // Line 0 marks code that the optimiser merged from several lines.
        let at = self.position(&found[1]).filter(|at| at.line > 0)?;
        self.current = vec![at.clone()];
        if let Some(call) = found.get(2).and_then(|call| self.position(call.as_str())) {
            self.current.extend(self.chains.get(&call).cloned().unwrap_or(vec![call]));
        }
        self.chains.insert(at, self.current.clone());
        Some(())
    }
}

fn functions(ptx: &str) -> Vec<Function> {
    let files = FILE.captures_iter(ptx).map(|found| found.extract().1).map(|[n, path]| (n, path)).collect();
    let mut locations = Locations { files, chains: HashMap::new(), current: Vec::new() };
    let (mut functions, mut symbol, mut depth) = (Vec::<Function>::new(), None, 0);
    // A call is spread over several lines.
    let mut is_continued = false;
    for line in ptx.lines() {
        let code =
            line.split("//").next().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ");
        let was_inside = depth > 0;
        if let Some(head) = HEAD.captures(&code).filter(|_| !was_inside) {
            symbol = Some(head[1].to_owned());
        } else if code == "{" && !was_inside {
            functions.push(Function { symbol: symbol.take().unwrap_or_default(), lines: Vec::new() });
            locations.current.clear();
        }
        depth += code.matches('{').count() as i64 - code.matches('}').count() as i64;
        let Some(Function { lines, .. }) = functions.last_mut().filter(|_| was_inside) else { continue };
        let is_noise = [".reg", ".param", "$L__tmp", "$L__func_"].iter().any(|start| code.starts_with(start));
        match lines.last_mut() {
            _ if code.starts_with(".loc ") => _ = locations.follow(&code),
            _ if is_noise || matches!(&*code, "" | "{" | "}") => {}
            Some(last) if is_continued => {
                is_continued = !code.contains(';');
                let is_tight = last.text.ends_with('(') || code.starts_with(')');
                last.text += &format!("{}{code}", if is_tight { "" } else { " " });
            }
            _ => {
                let is_label = code.ends_with(':');
                is_continued = !is_label && !code.contains(';');
                let is_instruction = !is_label && !code.starts_with('.');
                let text = if is_label { code } else { format!("  {code}") };
                lines.push(Line { text, is_instruction, origins: locations.current.clone() });
            }
        }
    }
    functions
}

/// The kernel, then whatever it names, directly or not.
pub fn from_ptx(ptx: &str, entry: &str) -> Vec<Function> {
    let (mut reached, mut others): (Vec<_>, Vec<_>) =
        functions(ptx).into_iter().filter(|f| !f.symbol.is_empty()).partition(|f| f.symbol == entry);
    let mut next = 0;
    while let Some(caller) = reached.get(next) {
        let words = || caller.lines.iter().flat_map(|line| line.text.split([' ', ',', ';', '(', ')']));
        let called: Vec<_> =
            others.extract_if(.., |other| words().any(|word| word == other.symbol)).collect();
        reached.extend(called);
        next += 1;
    }
    reached
}
