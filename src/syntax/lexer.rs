//! Just enough of Rust's lexical grammar to tell code from strings and comments. It accepts any text.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Word,
    /// A number, string, character or lifetime.
    Literal,
    Open(char),
    Close(char),
    Punct(char),
    /// A no-break or zero-width space, as web pages leave in pasted code. rustc refuses them.
    OddSpace,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token {
    pub kind: Kind,
    pub at: Range<usize>,
}

impl Token {
    pub fn is(&self, punct: char) -> bool {
        self.kind == Kind::Punct(punct)
    }

    pub fn text<'t>(&self, source: &'t str) -> &'t str {
        &source[self.at.clone()]
    }
}

pub fn is_odd_space(c: char) -> bool {
    !c.is_ascii() && (c.is_whitespace() || warpbook_compiler::is_zero_width(c))
}

pub fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn word_length(text: &str) -> usize {
    text.find(|c| !is_word(c)).unwrap_or(text.len())
}

/// `text` starts with the opening quote.
fn quoted_length(text: &str, quote: char) -> usize {
    let mut characters = text.char_indices().skip(1);
    while let Some((index, c)) = characters.next() {
        if c == quote {
            return index + 1;
        } else if c == '\\' {
            characters.next();
        }
    }
    text.len()
}

/// `text` starts after the `r`.
fn raw_string_length(text: &str) -> Option<usize> {
    let hashes = text.len() - text.trim_start_matches('#').len();
    let body = text[hashes..].strip_prefix('"')?;
    let end = body.find(&format!("\"{}", &text[..hashes]));
    Some(end.map_or(text.len(), |end| 2 * (hashes + 1) + end))
}

/// Block comments nest.
fn block_comment_length(text: &str) -> usize {
    let (bytes, mut depth, mut index) = (text.as_bytes(), 0, 0);
    while index < bytes.len() {
        match &bytes[index..] {
            [b'/', b'*', ..] => (depth, index) = (depth + 1, index + 2),
            [b'*', b'/', ..] if depth == 1 => return index + 2,
            [b'*', b'/', ..] => (depth, index) = (depth - 1, index + 2),
            _ => index += 1,
        }
    }
    text.len()
}

/// A character such as `'x'` or `'\''`, or else a lifetime or label.
fn apostrophe_length(text: &str) -> usize {
    let mut after = text[1..].chars();
    match (after.next(), after.next()) {
        (Some('\\'), _) => quoted_length(text, '\''),
        (Some(c), Some('\'')) => c.len_utf8() + 2,
        _ => 1 + word_length(&text[1..]),
    }
}

/// The first token at or after byte `from`.
pub fn next_token(text: &str, mut from: usize) -> Option<Token> {
    loop {
        let rest = &text[from..];
        let first = rest.chars().next()?;
        let (kind, length) = match first {
            _ if is_odd_space(first) => (Some(Kind::OddSpace), first.len_utf8()),
            _ if first.is_whitespace() => (None, 1),
            '/' if rest.starts_with("//") => (None, rest.find('\n').unwrap_or(rest.len())),
            '/' if rest.starts_with("/*") => (None, block_comment_length(rest)),
            '"' => (Some(Kind::Literal), quoted_length(rest, '"')),
            '\'' => (Some(Kind::Literal), apostrophe_length(rest)),
            '(' | '[' | '{' => (Some(Kind::Open(first)), 1),
            ')' | ']' | '}' => (Some(Kind::Close(first)), 1),
            _ if first.is_ascii_digit() => (Some(Kind::Literal), word_length(rest)),
            _ if is_word(first) => {
                let (word, after) = rest.split_at(word_length(rest));
                match raw_string_length(after).filter(|_| matches!(word, "r" | "br" | "cr")) {
                    Some(length) => (Some(Kind::Literal), word.len() + length),
                    None => (Some(Kind::Word), word.len()),
                }
            }
            _ => (Some(Kind::Punct(first)), first.len_utf8()),
        };
        if let Some(kind) = kind {
            return Some(Token { kind, at: from..from + length });
        }
        from += length;
    }
}

pub fn tokens(text: &str) -> Vec<Token> {
    std::iter::successors(next_token(text, 0), |token| next_token(text, token.at.end)).collect()
}

/// The index of the bracket that closes the one at `open`.
pub fn closer(tokens: &[Token], open: usize) -> Option<usize> {
    balance(tokens, open..tokens.len())
}

/// The index of the bracket that opens the one at `close`.
pub fn opener(tokens: &[Token], close: usize) -> Option<usize> {
    balance(tokens, (0..=close).rev())
}

/// The index after the token at `index`, or after its closing bracket.
pub fn after_group(tokens: &[Token], index: usize) -> usize {
    1 + if matches!(tokens[index].kind, Kind::Open(_)) {
        closer(tokens, index).unwrap_or(index)
    } else {
        index
    }
}

/// The indices of the tokens that are in no bracket, and of the outermost opening brackets.
pub fn outermost(tokens: &[Token]) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(0), |&index| (index < tokens.len()).then(|| after_group(tokens, index)))
        .filter(|&index| index < tokens.len())
}

fn balance(tokens: &[Token], mut walk: impl Iterator<Item = usize>) -> Option<usize> {
    let mut depth = 0;
    walk.find(|&index| {
        match tokens[index].kind {
            Kind::Open(_) => depth += 1,
            Kind::Close(_) => depth -= 1,
            _ => {}
        }
        depth == 0
    })
}
