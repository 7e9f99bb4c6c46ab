//! The tolerant reader: it divides a module into items, and a function into statements, and refuses nothing.

pub mod header;
pub mod link;
pub mod listing;
pub mod outline;
pub mod rewrite;

use crate::lexer::{Lexeme, Lexer, Token};
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ItemKind {
    Target,
    File,
    Alias,
    /// Debug information. Only the tokens before its brace are read.
    Section,
    Kernel,
    Function,
    Variable,
    Other,
}

/// A directive outside functions, or a whole function or section.
pub struct Item<'a> {
    pub kind: ItemKind,
    pub span: Range<usize>,
    /// Everything but a function's body.
    pub head: Vec<Lexeme<'a>>,
    /// A function's body with its braces, or nothing.
    pub body: Vec<Lexeme<'a>>,
}

pub fn items(ptx: &str) -> impl Iterator<Item = Item<'_>> {
    let mut lexer = Lexer::new(ptx);
    std::iter::from_fn(move || {
        let first = lexer.lexeme()?;
        let mut item =
            Item { kind: ItemKind::Other, span: first.span(), head: vec![first], body: Vec::new() };
        match first.text {
            ".version" | ".address_size" => item.read_until_directive(ItemKind::Other, &mut lexer),
            ".target" => item.read_until_directive(ItemKind::Target, &mut lexer),
            ".file" => item.read_until_directive(ItemKind::File, &mut lexer),
            ".section" => {
                item.kind = ItemKind::Section;
                item.head.extend(lexer.lexeme());
                // One that is never closed takes the rest of the text.
                let _ = lexer.skip_section();
            }
            _ => item.read_declaration(&mut lexer),
        }
        item.span.end = lexer.position;
        Some(item)
    })
}

impl<'a> Item<'a> {
    /// Reads a directive that has no semicolon.
    fn read_until_directive(&mut self, kind: ItemKind, lexer: &mut Lexer<'a>) {
        self.kind = kind;
        while lexer.clone().lexeme().is_some_and(|next| !next.is_directive()) {
            self.head.extend(lexer.lexeme());
        }
    }

    fn read_declaration(&mut self, lexer: &mut Lexer<'a>) {
        let mut latest = self.head[0];
        let mut is_in_pragma = false;
        loop {
            match (self.kind, latest.text) {
                (ItemKind::Other, ".alias") => self.kind = ItemKind::Alias,
                (ItemKind::Other, ".entry") => self.kind = ItemKind::Kernel,
                (ItemKind::Other, ".func") => self.kind = ItemKind::Function,
                (ItemKind::Other, ".global" | ".const" | ".shared") => self.kind = ItemKind::Variable,
                (ItemKind::Kernel | ItemKind::Function, ".pragma") => is_in_pragma = true,
                (ItemKind::Kernel | ItemKind::Function, "{") => return self.read_body(lexer),
                (_, ";") if is_in_pragma => is_in_pragma = false,
                (_, ";") => return,
                _ => {}
            }
            let Some(next) = lexer.lexeme() else { return };
            self.head.push(next);
            latest = next;
        }
    }

    fn read_body(&mut self, lexer: &mut Lexer<'a>) {
        self.body.extend(self.head.pop());
        let mut depth = 1;
        while depth > 0
            && let Some(next) = lexer.lexeme()
        {
            depth += i64::from(next.text == "{") - i64::from(next.text == "}");
            self.body.push(next);
        }
    }

    pub fn has(&self, directive: &str) -> bool {
        self.head.iter().any(|lexeme| lexeme.text == directive)
    }

    /// The place in `head` of the name that it declares. A function's results come before that, in parentheses.
    pub fn name_index(&self) -> Option<usize> {
        let mut depth = 0;
        let is_name = |lexeme: &Lexeme<'_>| {
            depth += i64::from(lexeme.text == "(") - i64::from(lexeme.text == ")");
            depth == 0 && lexeme.is_name()
        };
        let has_name = matches!(self.kind, ItemKind::Kernel | ItemKind::Function | ItemKind::Variable);
        self.head.iter().position(is_name).filter(|_| has_name)
    }

    pub fn name(&self) -> Option<&'a str> {
        Some(self.head[self.name_index()?].text)
    }

    pub fn is_definition(&self) -> bool {
        !self.body.is_empty() || (self.kind == ItemKind::Variable && !self.has(".extern"))
    }

    /// Whether other modules can link to it.
    pub fn is_visible(&self) -> bool {
        matches!(self.head[0].text, ".visible" | ".weak" | ".common")
    }

    /// The labels, directives and instructions of a function, without the braces of its scopes.
    pub fn statements(&self) -> impl Iterator<Item = &[Lexeme<'a>]> {
        let mut rest = &self.body[..];
        std::iter::from_fn(move || {
            rest = &rest[rest.iter().position(|lexeme| !matches!(lexeme.text, "{" | "}" | ";"))?..];
            let length = match rest {
                [first, ..] if first.text == ".loc" => location_length(rest),
                [_, second, ..] if second.text == ":" => 2,
                _ => rest.iter().position(|lexeme| lexeme.text == ";").map_or(rest.len(), |end| end + 1),
            };
            let statement;
            (statement, rest) = rest.split_at(length);
            Some(statement)
        })
    }
}

/// `.loc 1 2 3, function_name $L__f+4, inlined_at 1 9 1` has no semicolon to end it.
fn location_length(lexemes: &[Lexeme<'_>]) -> usize {
    let continues = |pair: &&[Lexeme<'_>]| {
        matches!(pair[1].token, Token::Integer(_) | Token::Mark(b',' | b'+'))
            || matches!(pair[0].text, "," | "function_name")
    };
    1 + lexemes.windows(2).take_while(continues).count()
}

/// Copies a part of the text, with replacements that do not overlap and are in any order.
fn edited(ptx: &str, span: Range<usize>, mut edits: Vec<(Range<usize>, String)>) -> String {
    edits.sort_by_key(|(replaced, _)| (replaced.start, replaced.end));
    let (mut text, mut copied) = (String::with_capacity(span.len()), span.start);
    for (replaced, replacement) in edits {
        text.extend([&ptx[copied..replaced.start.max(copied)], &replacement]);
        copied = replaced.end.max(copied);
    }
    text + &ptx[copied..span.end]
}
