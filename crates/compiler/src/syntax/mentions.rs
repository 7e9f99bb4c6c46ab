//! The names that a declaration uses, and how it uses them.

use super::brackets::after_group;
use super::entities::BUILT_IN_TYPES;
use super::lexer::{Token, text_at};
use std::collections::BTreeMap;
use std::sync::Arc;

const BEFORE_EXPRESSIONS: [&str; 8] = ["return", "else", "do", "case", "new", "delete", "sizeof", "define"];

#[derive(Clone, Copy, Debug, Default)]
pub struct Mention {
    pub is_called: bool,
    /// It follows a type somewhere, so it is likely a local variable.
    pub is_declared: bool,
    /// It follows `::` somewhere, which reaches past any local variable.
    pub is_qualified: bool,
    /// Somewhere it is more than the target of a pointer or a reference.
    pub is_used_whole: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Mentions {
    /// What follows `.` or `->` is a member, and is left out.
    pub names: BTreeMap<Arc<str>, Mention>,
    pub launches: bool,
}

/// What the compiler looks up for the construct at `index`, though the text does not name it.
fn unnamed_uses(tokens: &[Token], index: usize) -> &'static [&'static str] {
    let rest = &tokens[index + 1..];
    match &*tokens[index].text {
        "for" if text_at(rest, 0) == "(" => {
            let is_over_range =
                rest[..after_group(rest, 0).min(rest.len())].iter().any(|token| token.is(":"));
            if is_over_range { &["begin", "end"] } else { &[] }
        }
        "auto" if rest.iter().find(|it| !it.is_any(&["&", "&&", "const"])).is_some_and(|it| it.is("[")) => {
            &["get", "tuple_size", "tuple_element"]
        }
        _ => &[],
    }
}

impl Mentions {
    pub fn read(&mut self, tokens: &[Token]) {
        self.launches |= tokens.windows(4).any(|w| !w[0].is("operator") && w[1..].iter().all(|t| t.is("<")));
        for (index, token) in tokens.iter().enumerate().filter(|(_, token)| token.is_word()) {
            let before = |distance| tokens.get(index.wrapping_sub(distance));
            let follows =
                |distance, texts: &[&str]| before(distance).is_some_and(|token| token.is_any(texts));
            // After `)`, an arrow may bring a return type.
            if follows(1, &["."]) || (follows(1, &["->"]) && !follows(2, &[")"])) {
                continue;
            }
            let mention = self.names.entry(token.text.clone()).or_default();
            mention.is_called |= matches!(text_at(tokens, index + 1), "(" | "<");
            mention.is_used_whole |= !matches!(text_at(tokens, index + 1), "*" | "&");
            mention.is_qualified |= follows(1, &["::"]);
            mention.is_declared |= (before(1).is_some_and(Token::is_word)
                && !follows(1, &BEFORE_EXPRESSIONS))
                || (follows(1, &["*", "&"]) && follows(2, &BUILT_IN_TYPES));
        }
        for &name in (0..tokens.len()).flat_map(|index| unnamed_uses(tokens, index)) {
            let mention = self.names.entry(name.into()).or_default();
            (mention.is_called, mention.is_used_whole) = (true, true);
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.contains_key(name)
    }
}
