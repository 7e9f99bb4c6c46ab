//! Splits PTX text into tokens.

use crate::ParseError;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    /// A name, a directive, or an opcode with its modifiers: `%tid.x`, `.reg`, `ld.shared::cta.u32`.
    Word(&'a str),
    Integer(u64),
    /// The bits of a `0f` literal.
    Single(u32),
    /// The bits of a `0d` or decimal literal.
    Double(u64),
    Text(&'a str),
    Mark(u8),
    /// Text that is no token. Only [`Lexer::lexeme`] gives it.
    Invalid,
    End,
}

/// A token, with its spelling and its place.
#[derive(Clone, Copy, Debug)]
pub struct Lexeme<'a> {
    pub token: Token<'a>,
    pub text: &'a str,
    pub start: usize,
    pub line: u32,
}

impl Lexeme<'_> {
    pub fn span(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    pub fn is_directive(&self) -> bool {
        self.text.starts_with('.')
    }

    pub fn is_name(&self) -> bool {
        matches!(self.token, Token::Word(_)) && !self.is_directive()
    }

    pub fn number<T: TryFrom<u64>>(&self) -> Option<T> {
        if let Token::Integer(value) = self.token { value.try_into().ok() } else { None }
    }
}

#[derive(Clone)]
pub struct Lexer<'a> {
    text: &'a str,
    /// Where the latest token ends.
    pub position: usize,
    /// Where the latest token starts.
    pub start: usize,
    /// Where the token before it ends.
    pub previous_end: usize,
    pub line: u32,
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'.')
}

/// Undoes the C escapes in a file name.
pub fn unescape(text: &str) -> String {
    let mut bytes = Vec::new();
    let mut rest = text.as_bytes();
    loop {
        let (byte, used) = match *rest {
            [] => return String::from_utf8_lossy(&bytes).into_owned(),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                ((a & 7) << 6 | (b & 7) << 3 | c & 7, 4)
            }
            [b'\\', byte, ..] => (byte, 2),
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[used..];
    }
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, position: 0, start: 0, previous_end: 0, line: 1 }
    }

    pub fn error(&self, message: impl Into<String>) -> ParseError {
        ParseError { line: self.line, message: message.into() }
    }

    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.position..]
    }

    fn skip(&mut self, bytes: usize) {
        let newlines = self.rest()[..bytes].iter().filter(|&&byte| byte == b'\n').count();
        self.line = self.line.saturating_add(newlines as u32);
        self.position += bytes;
    }

    /// Moves past the next `end`, or else to the end of the text.
    fn skip_past(&mut self, end: &str) -> Result<(), ParseError> {
        let found =
            self.text[self.position..].find(end).ok_or_else(|| self.error(format!("`{end}` is missing")));
        self.skip(found.as_ref().map_or(self.rest().len(), |found| found + end.len()));
        found.map(drop)
    }

    /// Moves past the brace that ends a debug section, which is too bulky to split into tokens for nothing.
    pub fn skip_section(&mut self) -> Result<(), ParseError> {
        loop {
            self.skip_past("}")?;
            if !self.text[..self.position].rsplit('\n').next().is_some_and(|line| line.contains("//")) {
                return Ok(());
            }
        }
    }

    /// The next token, for readers that refuse nothing.
    pub fn lexeme(&mut self) -> Option<Lexeme<'a>> {
        let token = self.next().unwrap_or_else(|_| {
            self.position = self.text.ceil_char_boundary(self.position.max(self.start + 1));
            Token::Invalid
        });
        let text = &self.text[self.start..self.position];
        (token != Token::End).then_some(Lexeme { token, text, start: self.start, line: self.line })
    }

    pub fn next(&mut self) -> Result<Token<'a>, ParseError> {
        self.previous_end = self.position;
        loop {
            self.start = self.position;
            match self.rest() {
                [] | [0] => return Ok(Token::End),
                [b'\n', ..] => self.skip(1),
                [byte, ..] if byte.is_ascii_whitespace() => self.position += 1,
                rest @ [b'/', b'/', ..] => self.position += rest.iter().take_while(|&&b| b != b'\n').count(),
                [b'/', b'*', ..] => {
                    self.position += 2;
                    self.skip_past("*/")?;
                }
                [b'"', ..] => return self.string(),
                [b'0'..=b'9', ..] => return self.number(),
                [byte, ..] if is_word_byte(*byte) || *byte == b'%' => return Ok(self.word()),
                [byte, ..] if byte.is_ascii_punctuation() => {
                    self.position += 1;
                    return Ok(Token::Mark(*byte));
                }
                [byte, ..] => return Err(self.error(format!("unexpected byte {byte:#04x}"))),
            }
        }
    }

    fn word(&mut self) -> Token<'a> {
        let is_directive = self.rest()[0] == b'.';
        self.position += 1;
        loop {
            match self.rest() {
                // Inline assembly often runs directives together, as in `.reg.b32`.
                [b'.', ..] if is_directive => break,
                [byte, ..] if is_word_byte(*byte) => self.position += 1,
                [b':', b':', ..] => self.position += 2,
                _ => break,
            }
        }
        Token::Word(&self.text[self.start..self.position])
    }

    fn string(&mut self) -> Result<Token<'a>, ParseError> {
        self.position += 1;
        loop {
            match self.rest() {
                [] | [b'\n', ..] => return Err(self.error("a string is not closed")),
                [b'\\', b'"' | b'\\', ..] => self.position += 2,
                [b'"', ..] => break,
                _ => self.position += 1,
            }
        }
        self.position += 1;
        Ok(Token::Text(&self.text[self.start + 1..self.position - 1]))
    }

    fn number(&mut self) -> Result<Token<'a>, ParseError> {
        // Tables and debug sections are mostly small decimal numbers, which are worth a short cut.
        let digits =
            &self.rest()[..self.rest().iter().take(10).take_while(|byte| byte.is_ascii_digit()).count()];
        let is_octal = digits.len() > 1 && digits[0] == b'0';
        if !is_octal && !self.rest().get(digits.len()).is_some_and(|&byte| is_word_byte(byte)) {
            self.position += digits.len();
            return Ok(Token::Integer(
                digits.iter().fold(0, |value, digit| 10 * value + u64::from(digit - b'0')),
            ));
        }
        let is_decimal = !self.rest().get(1).is_some_and(|byte| b"xXfFdDbB".contains(byte));
        loop {
            match self.rest() {
                [b'e' | b'E', b'+' | b'-', ..] if is_decimal => self.position += 2,
                [byte, ..] if is_word_byte(*byte) => self.position += 1,
                _ => break,
            }
        }
        let text = &self.text[self.start..self.position];
        let digits = text.trim_end_matches(['U', 'u']);
        let integer = |digits, radix| u64::from_str_radix(digits, radix).ok().map(Token::Integer);
        let token = match digits.split_at_checked(2) {
            Some(("0x" | "0X", rest)) => integer(rest, 16),
            Some(("0b" | "0B", rest)) => integer(rest, 2),
            Some(("0f" | "0F", rest)) => u32::from_str_radix(rest, 16).ok().map(Token::Single),
            Some(("0d" | "0D", rest)) => u64::from_str_radix(rest, 16).ok().map(Token::Double),
            _ if digits.contains(['.', 'e', 'E']) => {
                digits.parse().ok().map(|value: f64| Token::Double(value.to_bits()))
            }
            _ => integer(digits, if digits.starts_with('0') { 8 } else { 10 }),
        };
        token.ok_or_else(|| self.error(format!("`{text}` is not a number")))
    }
}
