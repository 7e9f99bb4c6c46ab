//! Help while typing: completion, and the documentation behind Shift-Tab.

use super::Session;
use super::commands::HELP;
use crate::explain::html::{escape, prose};
use crate::output::Bundle;
use crate::syntax::{Draft, is_word};
use evcxr::CommandContext;
use regex::Regex;
use std::ops::Range;
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

/// One of CUDA's own names to a line: the name, its declaration and what it does, parted by `|`.
fn cuda_names() -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    include_str!("cuda_names.txt").lines().filter_map(|line| {
        let (name, rest) = line.split_once('|')?;
        rest.split_once('|').map(|(declaration, does)| (name, declaration, does))
    })
}

fn word_start(code: &str, cursor: usize) -> usize {
    code[..cursor].trim_end_matches(is_word).len()
}

fn line_before(code: &str, cursor: usize) -> &str {
    code[..cursor].rsplit('\n').next().unwrap_or_default().trim_start()
}

/// The form of each command in `:help`, such as `:check [auto|on|off]`, offers its name and its words.
fn complete_command(line: &str) -> Option<Vec<String>> {
    if !line.starts_with([':', '%']) || line.starts_with("::") {
        return None;
    }
    let forms = HELP.iter().map(|(form, _)| form.split_once(' ').unwrap_or((form, "")));
    Some(match line.split_once(' ') {
        None => forms.map(|(name, _)| name.to_owned()).collect(),
        Some((command, _)) => forms
            .filter(|(name, _)| *name == command)
            .flat_map(|(_, words)| words.trim_matches(['[', ']']).split('|'))
            .filter(|word| word.chars().all(|c| c.is_ascii_lowercase()))
            .map(str::to_owned)
            .collect(),
    })
}

/// The end of the word under the cursor, or else of the name of the call or launch that the cursor is in.
fn subject_end(rust: &str, cursor: usize) -> Option<usize> {
    let end = rust.len() - rust[cursor..].trim_start_matches(is_word).len();
    if word_start(rust, cursor) < end
        && !rust[word_start(rust, cursor)..].starts_with(|c: char| c.is_ascii_digit())
    {
        return Some(end);
    }
    let opener = |from: usize| {
        let mut depth = 0;
        rust[..from].rfind(|c| {
            depth += i32::from(c == ')') - i32::from(c == '(');
            depth < 0
        })
    };
    let open = opener(cursor)?;
    // A launch reads as `name(grid, block)(arguments)` here.
    if rust[..open].ends_with(')') { opener(open - 1) } else { Some(open) }
}

/// `before`, which ends in a `.` or a `::`, with a use of each name in the place of its last expression.
fn trial_of_names(before: &str, names: &[String]) -> String {
    let (mut depth, mut open) = (0, Vec::new());
    let start = before.rfind(|c| {
        depth += i32::from(")]>".contains(c)) - i32::from("([<".contains(c));
        depth < 0 || depth == 0 && !is_word(c) && !".:?([<".contains(c)
    });
    let (lead, owner) = before.split_at(start.map_or(0, |at| before.ceil_char_boundary(at + 1)));
    for c in lead.chars() {
        match "([{".find(c) {
            Some(kind) => open.push([')', ']', '}'][kind]),
            None if open.last() == Some(&c) => _ = open.pop(),
            None => {}
        }
    }
    let try_name = |name: &String| match name.split_once('(') {
        Some((name, _)) => format!("{owner}{name}();"),
        None if owner.ends_with('.') => format!("{owner}{name};"),
        None => format!("use {owner}{} as _;", name.trim_end_matches(':')),
    };
    format!(
        "{lead}{{{}}}{};",
        String::from_iter(names.iter().map(try_name)),
        String::from_iter(open.iter().rev())
    )
}

fn documented(declaration: &str, text: &str) -> Bundle {
    let html = format!("<pre>{}</pre><p>{}</p>", escape(declaration), prose(text));
    Bundle::text(format!("{declaration}\n\n{text}")).with("text/html", html)
}

impl Session {
    fn kernel_names(&self, draft: &Draft, code: &str) -> Vec<String> {
        let typed = Regex::new(r"__global__\s+void\s+(\w+)").expect("a valid pattern");
        let in_cell = draft.cuda.iter().flat_map(|range| typed.captures_iter(&code[range.clone()]));
        let mut names = self.compiler.as_ref().map(|compiler| compiler.kernel_names()).unwrap_or_default();
        names.extend(in_cell.map(|found| found[1].to_owned()));
        names
    }

    /// What could replace which bytes of `code`, with the cursor at byte `cursor`.
    pub fn complete(&mut self, code: &str, cursor: usize) -> (Vec<String>, Range<usize>) {
        let (draft, line) = (Draft::new(code), line_before(code, cursor));
        let mut start = word_start(code, cursor);
        let after = |ending: &str| code[..word_start(code, cursor)].ends_with(ending);
        let mut matches = if let Some(mut words) = complete_command(line) {
            start = cursor - line.rsplit(' ').next().unwrap_or(line).len();
            words.extend(
                [":ptx ", ":sass "]
                    .iter()
                    .filter(|it| line.starts_with(*it))
                    .flat_map(|_| self.kernel_names(&draft, code)),
            );
            words
        } else if draft.is_in_cuda(cursor) && ["Idx.", "Dim."].into_iter().any(after) {
            ["x", "y", "z"].map(String::from).into()
        } else if draft.is_in_cuda(cursor) {
            let in_cell = draft.cuda.iter().flat_map(|range| code[range.clone()].split(|c| !is_word(c)));
            let in_cell = in_cell.filter(|word| {
                *word != &code[start..cursor] && !word.starts_with(|c: char| c.is_ascii_digit())
            });
            let words = cuda_names().map(|(name, ..)| name).chain(in_cell).map(str::to_owned);
            words.chain(self.kernel_names(&draft, code)).collect()
        } else {
            let rust = draft.rust.clone();
            let found = self.ask_evcxr(move |evcxr| evcxr.completions(&rust, cursor).ok());
            let found = found.filter(|found| found.start_offset == start);
            let mut words: Vec<_> =
                found.into_iter().flat_map(|found| found.completions).map(|it| it.code).collect();
            words.retain(|word| !word.starts_with("__") && !word.to_lowercase().starts_with("evcxr"));
            if after(".") || after("::") {
                let private = self.private_among(&words, &draft.rust[..start]);
                words.retain(|word| {
                    let name = word.split(['(', ':']).next().unwrap_or(word);
                    !private.contains(&(name.into(), after(".") && name == word))
                });
            } else {
                words.extend(self.kernel_names(&draft, code).into_iter().chain(["cuda! {".into()]));
            }
            words
        };
        matches.retain(|word| word.starts_with(&code[start..cursor]) && !word.is_empty());
        matches.sort();
        matches.dedup();
        (matches, start..cursor)
    }

    /// evcxr offers private names too, so the compiler is asked which those are. Each comes with whether it is a field.
    fn private_among(&self, names: &[String], before: &str) -> Vec<(String, bool)> {
        let trial = trial_of_names(before, names);
        let errors = self.ask_evcxr(move |evcxr| evcxr.check(&trial).ok()).unwrap_or_default();
        let private = errors.iter().filter(|error| matches!(error.code(), Some("E0603" | "E0616" | "E0624")));
        let named = |error: &evcxr::CompilationError| {
            Some((error.message().split('`').nth(1)?.to_owned(), error.code() == Some("E0616")))
        };
        private.filter_map(named).collect()
    }

    /// Gives up at an interrupt, since evcxr may still be starting.
    fn ask_evcxr<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut CommandContext) -> Option<T> + Send + 'static,
    ) -> Option<T> {
        self.interrupt.clear();
        let answer = self.engine.submit(question);
        while !self.interrupt.is_raised() {
            match answer.recv_timeout(Duration::from_millis(25)) {
                Err(RecvTimeoutError::Timeout) => {}
                answer => return answer.ok()?.ok()?,
            }
        }
        None
    }

    /// The kernel's declaration as it was typed, in this cell or in the latest that defined it.
    fn describe_kernel(&self, name: &str, draft: &Draft, code: &str) -> Option<Bundle> {
        self.kernel_names(draft, code).iter().find(|known| known.rsplit("::").next() == Some(name))?;
        let pattern = format!(
            r"(template\s*<[^;{{}}]*>\s*)?__global__[^;{{}}]*?\b{}\s*\([^;{{}}]*\)",
            regex::escape(name)
        );
        let pattern = Regex::new(&pattern).ok()?;
        let declarations =
            |text: &str| pattern.find_iter(text).map(|found| found.as_str()).collect::<Vec<_>>().join("\n");
        let earlier = self
            .sources
            .cuda_cells()
            .into_iter()
            .map(|cell| (cell.origin.to_string(), declarations(&cell.text)));
        let (place, found) = [("this cell".into(), declarations(code))]
            .into_iter()
            .chain(earlier)
            .find(|(_, found)| !found.is_empty())?;
        Some(documented(
            &found,
            &format!("A kernel, defined in {place}. Launch it with `{name}<<<grid, block>>>(…)?`."),
        ))
    }

    /// The documentation of what is at byte `cursor` of `code`.
    pub fn describe(&mut self, code: &str, cursor: usize) -> Option<Bundle> {
        let draft = Draft::new(code);
        let command = line_before(code, code[cursor..].find('\n').map_or(code.len(), |index| cursor + index))
            .split(' ')
            .next();
        if let Some((form, does)) =
            HELP.iter().find(|(form, _)| form.starts_with([':', '%']) && form.split(' ').next() == command)
        {
            return Some(documented(form, does));
        }
        let text = if draft.is_in_cuda(cursor) { code } else { &draft.rust };
        let end = subject_end(text, cursor)?;
        let name = &text[word_start(text, end)..end];
        let built_in = || {
            cuda_names()
                .find(|entry| entry.0 == name)
                .map(|(_, declaration, does)| documented(declaration, does))
        };
        let kernel = self.describe_kernel(name, &draft, code);
        if draft.is_in_cuda(cursor) || (kernel.is_some() && code[end..].starts_with('<')) {
            return kernel.or_else(built_in);
        }
        // evcxr finds a method only if it is called.
        let rust = format!(
            "{}{}",
            &text[..end],
            if text[..word_start(text, end)].ends_with('.') { "(" } else { "" }
        );
        let found = self.ask_evcxr(move |evcxr| evcxr.hover_at(&rust, rust.len()).ok());
        let found = found.filter(|(text, _)| text != "No documentation found" && !text.contains("{unknown}"));
        // evcxr's HTML lets the tags in a comment through, and so loses the `<T>` of `Vec<T>`.
        found.map(|(text, _)| Bundle::text(text)).or(kernel).or_else(built_in)
    }
}
