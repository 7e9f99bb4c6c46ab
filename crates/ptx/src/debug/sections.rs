//! Assembles the data directives of the DWARF sections into bytes.

use crate::lexer::{Lexer, Token};
use crate::text::{ItemKind, items};

/// The address of the nth symbol is n shifted by this much, plus any offset into it.
const SYMBOL_SHIFT: u32 = 32;

#[derive(Default)]
pub(super) struct Sections<'a> {
    pub abbreviations: Vec<u8>,
    pub info: Vec<u8>,
    pub locations: Vec<u8>,
    symbols: Vec<&'a str>,
}

impl<'a> Sections<'a> {
    pub fn assemble(ptx: &'a str) -> Self {
        let mut sections = Self::default();
        for item in items(ptx).filter(|item| item.kind == ItemKind::Section) {
            if item.has(".debug_abbrev") {
                let bytes = sections.data(&ptx[item.span]);
                sections.abbreviations.extend(bytes);
            } else if item.has(".debug_info") {
                let bytes = sections.data(&ptx[item.span]);
                sections.info.extend(bytes);
            } else if item.has(".debug_loc") {
                let bytes = sections.data(&ptx[item.span]);
                sections.locations.extend(bytes);
            }
        }
        sections
    }

    /// The symbol that an address in the sections stands for, and the offset into it.
    pub fn symbol(&self, address: u64) -> Option<(&'a str, u64)> {
        let index = ((address >> SYMBOL_SHIFT) as usize).checked_sub(1)?;
        Some((self.symbols.get(index)?, address & ((1 << SYMBOL_SHIFT) - 1)))
    }

    /// Reads directives such as `.b8 1, -2` and `.b64 symbol+8`.
    fn data(&mut self, section: &'a str) -> Vec<u8> {
        let (mut lexer, mut bytes) = (Lexer::new(section), Vec::with_capacity(section.len() / 4));
        // The value being read: its width in bytes, and the sum of its terms so far.
        let (mut width, mut value, mut is_negated) = (0, 0u64, false);
        while let Some(lexeme) = lexer.lexeme() {
            let next_width = match lexeme.token {
                Token::Word(".b8") => 1,
                Token::Word(".b16") => 2,
                Token::Word(".b32") => 4,
                Token::Word(".b64") => 8,
                Token::Mark(b',' | b'}') => width,
                token => {
                    let term = self.term(token);
                    value = if is_negated { value.wrapping_sub(term) } else { value.wrapping_add(term) };
                    is_negated = token == Token::Mark(b'-');
                    continue;
                }
            };
            bytes.extend_from_slice(&value.to_le_bytes()[..width]);
            (width, value) = (next_width, 0);
        }
        bytes
    }

    fn term(&mut self, token: Token<'a>) -> u64 {
        match token {
            Token::Integer(number) => number,
            // Sections start at 0, and the compiler's strings are of no use here.
            Token::Word(symbol) if !symbol.starts_with(['.', '$']) || symbol.starts_with("$L") => {
                self.symbols.push(symbol);
                (self.symbols.len() as u64) << SYMBOL_SHIFT
            }
            _ => 0,
        }
    }
}
