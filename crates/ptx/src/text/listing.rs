//! A kernel's instructions in the compiler's own spelling, each with the source line that it came from.

use super::{Item, ItemKind, items};
use crate::lexer::{Lexeme, Token, unescape};
use std::collections::HashMap;
use warpbook_model::SourceLine;

/// Declarations, and labels that only the debug information uses.
const UNLISTED: [&str; 4] = [".reg", ".param", "$L__tmp", "$L__func_"];

/// A kernel, or a function that was not inlined into it.
#[derive(Debug, Default)]
pub struct ListedFunction {
    pub symbol: String,
    pub lines: Vec<ListedLine>,
}

#[derive(Debug)]
pub struct ListedLine {
    pub text: String,
    pub is_instruction: bool,
    /// Where it came from, and then each call that was inlined to bring it here.
    pub origins: Vec<SourceLine>,
}

/// Follows `.loc` directives.
struct Locations {
    files: HashMap<u32, String>,
    /// The latest chain of inlined calls for each position, which is all that `inlined_at` names.
    chains: HashMap<SourceLine, Vec<SourceLine>>,
}

impl Locations {
    fn of(ptx: &str) -> Self {
        let files =
            items(ptx).filter(|item| item.kind == ItemKind::File).filter_map(|item| match item.head[..] {
                [_, number, Lexeme { token: Token::Text(path), .. }, ..] => {
                    Some((number.number()?, unescape(path)))
                }
                _ => None,
            });
        Self { files: files.collect(), chains: HashMap::new() }
    }

    /// The position after the word `after` in a `.loc`.
    fn position(&self, directive: &[Lexeme<'_>], after: &str) -> Option<SourceLine> {
        let [_, file, line, column] = directive.windows(4).find(|four| four[0].text == after)? else {
            return None;
        };
        let file = self.files.get(&file.number()?)?.clone();
        Some(SourceLine { file, line: line.number()?, column: column.number()? })
    }

    fn follow(&mut self, directive: &[Lexeme<'_>]) -> Option<Vec<SourceLine>> {
        // Line 0 marks code that the optimiser merged from several lines.
        let at = self.position(directive, ".loc").filter(|at| at.line > 0)?;
        let mut chain = vec![at.clone()];
        if let Some(call) = self.position(directive, "inlined_at") {
            chain.extend(self.chains.get(&call).cloned().unwrap_or(vec![call]));
        }
        self.chains.insert(at, chain.clone());
        Some(chain)
    }

    fn lines(&mut self, function: &Item<'_>) -> Vec<ListedLine> {
        let (mut lines, mut origins) = (Vec::new(), Vec::new());
        for statement in function.statements() {
            if statement[0].text == ".loc" {
                origins = self.follow(statement).unwrap_or(origins);
            } else if !UNLISTED.iter().any(|start| statement[0].text.starts_with(start)) {
                let is_label = statement.get(1).is_some_and(|second| second.text == ":");
                lines.push(ListedLine {
                    text: format!("{}{}", if is_label { "" } else { "  " }, on_one_line(statement)),
                    is_instruction: !is_label && !statement[0].is_directive(),
                    origins: origins.clone(),
                });
            }
        }
        lines
    }
}

fn on_one_line(statement: &[Lexeme<'_>]) -> String {
    let mut text = statement[0].text.to_owned();
    for pair in statement.windows(2) {
        let is_tight =
            pair[0].span().end == pair[1].start || pair[0].text == "(" || matches!(pair[1].text, ")" | ";");
        text.extend([if is_tight { "" } else { " " }, pair[1].text]);
    }
    text
}

/// The kernel, then whatever it names, directly or not.
pub fn list_kernel(ptx: &str, entry: &str) -> Vec<ListedFunction> {
    let (mut reached, mut others): (Vec<_>, Vec<_>) =
        items(ptx).filter(|item| !item.body.is_empty()).partition(|item| item.name() == Some(entry));
    let mut next = 0;
    while let Some(caller) = reached.get(next) {
        let is_named = |other: &mut Item<'_>| {
            other.name().is_some_and(|name| caller.body.iter().any(|lexeme| lexeme.text == name))
        };
        let called: Vec<_> = others.extract_if(.., is_named).collect();
        reached.extend(called);
        next += 1;
    }
    let mut locations = Locations::of(ptx);
    let list = |item: &Item<'_>| ListedFunction {
        symbol: item.name().unwrap_or_default().into(),
        lines: locations.lines(item),
    };
    reached.iter().map(list).collect()
}

/// Where the largest `static` or `__shared__` variable of a kernel is declared, as nvcc's `-G` build tells.
pub fn largest_variable_of(debug_ptx: &str, entry: &str) -> Option<SourceLine> {
    let variables = crate::debug::DebugInfo::read(debug_ptx).ok()?.variables;
    // Its symbol holds that of its function.
    let own = variables.iter().filter(|(symbol, _)| symbol.contains(entry.trim_start_matches("_Z")));
    let declared = own.max_by_key(|(symbol, variable)| (variable.data_type.size(), *symbol))?.1.declared?;
    Some(SourceLine {
        file: Locations::of(debug_ptx).files.remove(&declared.file)?,
        line: declared.line,
        column: 0,
    })
}

/// The source of a line of PTX, counted from 1, by the last `.loc` before it.
pub fn source_of_line(ptx: &str, line: u32) -> Option<SourceLine> {
    let function = items(ptx).find(|item| item.body.last().is_some_and(|last| last.line >= line))?;
    let before = function.statements().take_while(|statement| statement[0].line <= line);
    Locations::of(ptx).position(before.filter(|statement| statement[0].text == ".loc").last()?, ".loc")
}
