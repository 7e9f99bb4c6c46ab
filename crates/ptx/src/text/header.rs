//! The directives at the top of a module.

use super::{ItemKind, items};
use crate::lexer::Lexer;

/// Whether the text starts with `.version`, which only comments may precede.
pub fn is_ptx(text: &str) -> bool {
    Lexer::new(text).lexeme().is_some_and(|first| first.text == ".version")
}

/// What `.target` says.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Header {
    /// Such as `sm_90a`. It is empty if the module names none.
    pub target: String,
    /// Whether it was built with `-G`.
    pub is_debug: bool,
}

impl Header {
    pub fn of(ptx: &str) -> Self {
        let Some(item) = items(ptx).find(|item| item.kind == ItemKind::Target) else {
            return Self::default();
        };
        let target =
            item.head.iter().find(|word| word.text.starts_with("sm_") || word.text.starts_with("compute_"));
        Self { target: target.map_or("", |target| target.text).into(), is_debug: item.has("debug") }
    }

    /// 90 for `sm_90a`, and 0 with no target.
    pub fn target_number(&self) -> u32 {
        self.target.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap_or(0)
    }
}
