//! Takes a cell apart into steps, which run first and in order, and the Rust, which runs last.

use super::lexer::{Kind, Token, is_odd_space, next_token, outermost};
use super::rewrite::{Edit, Rewritten};
use super::{SyntaxError, launch};
use std::ops::Range;

const MOST_BYTES: usize = 4 << 20;
/// rust-analyzer and rustc recurse over nested brackets, the former inside this process.
const MOST_NESTING: usize = 200;

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    /// A line such as `:device sim`, `%load_ext x` or `!ls`, with its first character.
    Line(Range<usize>),
    /// A line such as `%%cuda -G`, and the rest of the cell.
    Magic { line: Range<usize>, body: Range<usize> },
    /// The inside of a `cuda! { }`.
    Cuda(Range<usize>),
}

#[derive(Debug)]
pub struct Cell {
    pub steps: Vec<Step>,
    pub rust: Option<Rewritten>,
}

/// Drops what editors add and no compiler needs. Lines and columns stay as the learner sees them.
pub fn normalise(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// The end of the line at `start`. As in a shell, a backslash continues it.
fn line_end(text: &str, start: usize) -> usize {
    let mut ends = text[start..].match_indices('\n').map(|(index, _)| start + index);
    ends.find(|&end| !text[..end].ends_with('\\')).unwrap_or(text.len())
}

fn starts_line(text: &str, offset: usize) -> bool {
    text[..offset].chars().rev().take_while(|&c| c != '\n').all(|c| c.is_whitespace() || is_odd_space(c))
}

fn next_visible(text: &str, from: usize) -> Option<Token> {
    std::iter::successors(next_token(text, from), |token| next_token(text, token.at.end))
        .find(|token| token.kind != Kind::OddSpace)
}

struct Splitter<'t> {
    text: &'t str,
    steps: Vec<Step>,
    tokens: Vec<Token>,
    edits: Vec<Edit>,
    depth: usize,
}

impl Splitter<'_> {
    fn take_out(&mut self, at: Range<usize>, step: Step) -> usize {
        self.steps.push(step);
        self.edits.push(Edit::replace(at.clone(), ""));
        at.end
    }

    /// If `word` begins a `cuda! { }`, takes the block out and returns its end.
    fn cuda_block(&mut self, word: &Token) -> Result<Option<usize>, SyntaxError> {
        let text = self.text;
        let Some(bang) = next_visible(text, word.at.end).filter(|token| token.is('!')) else {
            return Ok(None);
        };
        let Some(open @ Token { kind: Kind::Open(bracket), .. }) = next_visible(text, bang.at.end) else {
            return Ok(None);
        };
        let head = word.at.start..open.at.end;
        if bracket != '{' {
            return Err(SyntaxError::new(head, "a `cuda!` block needs braces", "Write `cuda! { … }`."));
        }
        let Some(length) = warpbook_compiler::closing_brace(&text[open.at.end..]) else {
            let hint =
                "Look for a `{` with no `}` in the CUDA. The block needs one more `}` of its own at its end.";
            return Err(SyntaxError::never_closed(head, "cuda! {", hint));
        };
        let close = open.at.end + length;
        let end = next_visible(text, close + 1)
            .filter(|token| token.is(';'))
            .map_or(close + 1, |token| token.at.end);
        Ok(Some(self.take_out(word.at.start..end, Step::Cuda(open.at.end..close))))
    }

    /// If `token` begins a command, a magic or a shell line, takes that out and returns its end.
    fn line(&mut self, token: &Token) -> Result<Option<usize>, SyntaxError> {
        let (text, start) = (self.text, token.at.start);
        // Colab's cells have Python's comments above their commands.
        let is_comment =
            text[start..].starts_with("# ") && self.tokens.is_empty() && starts_line(text, start);
        if is_comment && text[start..].lines().any(|line| line.starts_with(['!', '%'])) {
            let end = line_end(text, start);
            self.edits.push(Edit::replace(start..end, ""));
            return Ok(Some(end));
        }
        let Kind::Punct(sign @ (':' | '%' | '!')) = token.kind else { return Ok(None) };
        if self.depth > 0 || !starts_line(text, start) || text[start..].starts_with("::") {
            return Ok(None);
        }
        let line = start..line_end(text, start);
        if let Some(last) = self.tokens.last() {
            if sign != '!' && last.is(';') {
                let hint = "Move it above the Rust, or to a cell of its own.";
                return Err(SyntaxError::new(line, "a command cannot follow Rust code", hint));
            }
            return Ok(None);
        }
        Ok(Some(if text[start..].starts_with("%%") {
            let body = (line.end + 1).min(text.len())..text.len();
            self.take_out(start..text.len(), Step::Magic { line, body })
        } else {
            self.take_out(line.clone(), Step::Line(line))
        }))
    }

    fn refuse_bare_cuda(&self, token: &Token) -> Result<(), SyntaxError> {
        let Some(next) = next_visible(self.text, token.at.end).filter(|next| next.kind == Kind::Word) else {
            return Ok(());
        };
        let is_cuda = match token.text(self.text) {
            "__global__" | "__device__" | "__constant__" | "__shared__" | "__host__" | "_global_" => true,
            "#" => matches!(next.text(self.text), "include" | "define" | "pragma" | "ifndef" | "ifdef"),
            _ => false,
        };
        if !is_cuda {
            return Ok(());
        }
        Err(SyntaxError::new(
            token.at.start..next.at.end,
            "this is CUDA C, but a cell is Rust unless it says otherwise",
            "Put the CUDA inside `cuda! { … }`, or make `%%cuda` the cell's first line.",
        ))
    }

    fn rust_token(&mut self, token: Token) -> Result<(), SyntaxError> {
        match token.kind {
            Kind::Open(_) if self.depth == MOST_NESTING => {
                let message = format!("brackets nest more than {MOST_NESTING} deep here");
                return Err(SyntaxError::new(token.at, message, "Give the inner parts names with `let`."));
            }
            Kind::Open(_) => self.depth += 1,
            Kind::Close(_) => self.depth = self.depth.saturating_sub(1),
            _ if self.depth == 0 => self.refuse_bare_cuda(&token)?,
            _ => {}
        }
        if self.depth == 0 && matches!(token.kind, Kind::Punct(';') | Kind::Close('}')) {
            self.edits.push(Edit::marker(token.at.start));
        }
        self.tokens.push(token);
        Ok(())
    }

    fn run(text: &str) -> Result<Splitter<'_>, SyntaxError> {
        let mut splitter =
            Splitter { text, steps: Vec::new(), tokens: Vec::new(), edits: Vec::new(), depth: 0 };
        let mut from = 0;
        while let Some(token) = next_token(text, from) {
            from = token.at.end;
            if token.kind == Kind::OddSpace {
                let is_visible = token.text(text).chars().all(char::is_whitespace);
                splitter.edits.push(Edit::replace(token.at, if is_visible { " " } else { "" }));
            } else if let Some(end) = match token.text(text) {
                "cuda" => splitter.cuda_block(&token)?,
                _ => splitter.line(&token)?,
            } {
                from = end;
            } else {
                splitter.rust_token(token)?;
            }
        }
        Ok(splitter)
    }
}

/// `text` has been through [`normalise`]. `variables` are the Rust variables that earlier cells left.
pub fn split(text: &str, variables: &[String]) -> Result<Cell, SyntaxError> {
    split_with_locals(text, variables, &[])
}

/// Each top-level `let`, from that word to its `;`.
fn top_level_lets<'t>(text: &str, tokens: &'t [Token]) -> Vec<&'t [Token]> {
    let top: Vec<usize> = outermost(tokens).collect();
    let statement = |(position, &start): (usize, &usize)| {
        let starts_statement =
            start == 0 || matches!(tokens[start - 1].kind, Kind::Punct(';') | Kind::Close('}'));
        (starts_statement && tokens[start].text(text) == "let").then_some(())?;
        top[position..].iter().find(|&&index| tokens[index].is(';')).map(|&end| &tokens[start..=end])
    };
    top.iter().enumerate().filter_map(statement).collect()
}

/// Corrects how evcxr sees each top-level `let`.
fn edit_lets(text: &str, tokens: &[Token], variables: &[String], locals: &[String], edits: &mut Vec<Edit>) {
    for statement in top_level_lets(text, tokens) {
        let (start, end) = (statement[0].at.start, statement[statement.len() - 1].at.start);
        let ends_pattern = |&index: &usize| {
            let is_colon = |index: usize| statement.get(index).is_some_and(|token| token.is(':'));
            statement[index].is('=') || is_colon(index) && !is_colon(index - 1) && !is_colon(index + 1)
        };
        let pattern = &statement[..outermost(statement).find(ends_pattern).unwrap_or(statement.len())];
        let is_among = |names: &[String], token: &Token| names.iter().any(|name| name == token.text(text));
        let is_closure =
            matches!(&statement[pattern.len()..], [equals, bar, ..] if equals.is('=') && bar.is('|'));
        if is_closure || pattern.iter().any(|token| is_among(locals, token)) {
            // Hidden from evcxr, the variables end with the cell.
            edits.extend([Edit::replace(start..start, "warpbook::__local!("), Edit::replace(end..end, ")")]);
        } else if pattern.iter().any(|token| matches!(token.kind, Kind::Open('[') | Kind::Punct('&' | '|'))) {
            // evcxr does not look into such a pattern, and would keep the earlier value of a name in it.
            for (index, name) in pattern.iter().enumerate().filter(|(_, token)| is_among(variables, token)) {
                if !statement[index + 1].is(':') || index + 1 == pattern.len() {
                    let mutable = if pattern[index - 1].text(text) == "mut" { "mut " } else { "" };
                    let name = name.text(text);
                    edits.extend([
                        Edit::marker(end),
                        Edit::replace(end..end, format!("; let {mutable}{name} = {name}")),
                    ]);
                }
            }
        }
    }
}

pub fn split_with_locals(text: &str, variables: &[String], locals: &[String]) -> Result<Cell, SyntaxError> {
    split_with(text, variables, locals, Vec::new())
}

/// As [`split`], with the Rust in a block that starts with `opening`, so that nothing it declares outlives it.
pub fn split_in_block(text: &str, variables: &[String], opening: &str) -> Result<Cell, SyntaxError> {
    let end = text.len()..text.len();
    let around = vec![
        Edit::replace(0..0, format!("{{ {opening}")),
        Edit::replace(end.clone(), "\n;}"),
        Edit::marker(end.start),
        Edit::replace(end, ";"),
    ];
    split_with(text, variables, &[], around)
}

fn split_with(
    text: &str,
    variables: &[String],
    locals: &[String],
    around: Vec<Edit>,
) -> Result<Cell, SyntaxError> {
    if text.len() > MOST_BYTES {
        let message =
            format!("this cell has {} bytes, and the limit is {} MiB", text.len(), MOST_BYTES >> 20);
        return Err(SyntaxError::new(0..0, message, "Keep the data in a file, and read it from there."));
    }
    let Splitter { steps, tokens, mut edits, .. } = Splitter::run(text)?;
    refuse_unbalanced(&tokens)?;
    let Some(last) = tokens.last() else { return Ok(Cell { steps, rust: None }) };
    // A launch's last edit comes before a marker at the same place, which a stable sort keeps.
    let mut launch_edits = Vec::new();
    launch::rewrite(text, &tokens, variables, &mut launch_edits)?;
    edit_lets(text, &tokens, variables, locals, &mut launch_edits);
    super::long_lists::hide(text, &tokens, &mut launch_edits);
    launch_edits.append(&mut edits);
    if !last.is(';') {
        launch_edits.push(Edit::marker(last.at.end));
    }
    launch_edits.extend(around);
    Ok(Cell { steps, rust: Some(Rewritten::new(text, launch_edits)) })
}

/// A stray bracket would pair with one in evcxr's own code, and the error would be reported there.
fn refuse_unbalanced(tokens: &[Token]) -> Result<(), SyntaxError> {
    let hint = "Every `(`, `[` and `{` needs its partner. An unclosed string or comment can hide one.";
    let mut open: Vec<(char, &Token)> = Vec::new();
    for token in tokens {
        match token.kind {
            Kind::Open(bracket) => open.push((bracket, token)),
            Kind::Close(bracket) => match open.pop() {
                Some((first, _)) if matches!((first, bracket), ('(', ')') | ('[', ']') | ('{', '}')) => {}
                Some((first, opening)) => {
                    let message = format!("this `{first}` is not closed before the next `{bracket}`");
                    return Err(SyntaxError::new(opening.at.clone(), message, hint));
                }
                None => {
                    return Err(SyntaxError::new(
                        token.at.clone(),
                        format!("this `{bracket}` closes nothing"),
                        hint,
                    ));
                }
            },
            _ => {}
        }
    }
    match open.pop() {
        Some((bracket, token)) => Err(SyntaxError::never_closed(token.at.clone(), bracket, hint)),
        None => Ok(()),
    }
}

/// Whether a console should run the text, or wait for more: `None` if no more text could fix it.
pub fn is_complete(text: &str) -> Option<bool> {
    match split(text, &[]) {
        Ok(cell) => Some(!matches!(cell.steps.last(), Some(Step::Magic { .. })) || text.ends_with("\n\n")),
        Err(error) => error.is_unfinished.then_some(false),
    }
}
