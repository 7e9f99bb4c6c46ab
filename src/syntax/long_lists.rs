//! Keeps a pasted list of thousands of numbers quick to build.
//!
//! evcxr's analysis takes far more than linear time over such a list, so it is shown `[first; count]`, with the rest
//! in a comment that [`reveal`] opens for the compiler. The list is also borrowed, which makes it constant data.

use super::lexer::{Kind, Token, closer};
use super::rewrite::Edit;
use regex::{Captures, Regex};
use std::borrow::Cow;
use std::sync::LazyLock;

const LONG: usize = 200;

pub fn hide(text: &str, tokens: &[Token], edits: &mut Vec<Edit>) {
    let is_digits = |token: &Token| token.text(text).starts_with(|c: char| c.is_ascii_digit());
    let has_type =
        |token: &Token| !token.text(text).starts_with("0x") && token.text(text).contains(['f', 'i', 'u']);
    for open in (0..tokens.len()).filter(|&index| tokens[index].kind == Kind::Open('[')) {
        let is_numeric = |token: &&Token| is_digits(token) || ",.-+".chars().any(|punct| token.is(punct));
        let items = &tokens[open + 1..][..tokens[open + 1..].iter().take_while(is_numeric).count()];
        let close = open + 1 + items.len();
        let count = items.split(|token| token.is(',')).filter(|item| !item.is_empty()).count();
        let Some(comma) = items.iter().position(|token| token.is(',')).filter(|_| count >= LONG) else {
            continue;
        };
        let rest = items[comma].at.start..tokens[close - 1].at.end;
        let first_tells_type = items[..comma].iter().any(has_type) || !items.iter().any(has_type);
        if closer(tokens, open) != Some(close) || !first_tells_type || text[rest.clone()].contains('*') {
            continue;
        }
        edits.push(Edit::replace(rest.start..rest.start, format!("/*list*/; {count}/*")));
        edits.push(Edit::replace(rest.end..rest.end, "list*/"));
        let before = |back: usize| open.checked_sub(back).map_or("", |index| tokens[index].text(text));
        let (start, end) = (tokens[open].at.start, tokens[close].at.end);
        if [before(2), before(1)] == ["vec", "!"] && before(3) != ":" {
            edits.extend([
                Edit::replace(tokens[open - 2].at.start..start, "<[_]>::to_vec(&"),
                Edit::replace(end..end, ")"),
            ]);
        } else if before(1) == "=" && tokens.get(close + 1).is_some_and(|next| next.is(';')) {
            edits.push(Edit::replace(start..start, " *&"));
        }
    }
}

/// The code with each list in full. Every character keeps its place.
pub fn reveal(code: &str) -> Cow<'_, str> {
    static HIDDEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(/\*list\*/; \d+/\*)([^*]*)(list\*/)").expect("a valid pattern"));
    HIDDEN.replace_all(code, |found: &Captures| {
        format!("{}{}{}", " ".repeat(found[1].len()), &found[2], " ".repeat(found[3].len()))
    })
}
