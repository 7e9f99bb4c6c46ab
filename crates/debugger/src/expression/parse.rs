//! Reads a C expression, by precedence climbing.

use super::{Node, Result};
use warpbook_model::{DataType, Scalar};

/// This bounds the depth of the tree too.
const MOST_TOKENS: usize = 200;

/// From the loosest to the tightest.
const BINARY: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<=", ">=", "<", ">"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];
const UNARY: [&str; 6] = ["-", "+", "!", "~", "*", "&"];
const PAIRS: [&str; 11] = ["||", "&&", "==", "!=", "<=", ">=", "<<", ">>", "->", "++", "--"];

const CASTS: [Scalar; 11] = {
    use Scalar::{Bool, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
    [Bool, I8, U8, I16, U16, I32, U32, I64, U64, F32, F64]
};

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn is_number(token: &str) -> bool {
    token.strip_prefix('.').unwrap_or(token).starts_with(|c: char| c.is_ascii_digit())
}

fn tokens(text: &str) -> Vec<&str> {
    let (mut tokens, mut rest) = (Vec::new(), text.trim());
    while let Some(first) = rest.chars().next() {
        let continues_number = |(index, c): &(usize, char)| {
            is_word(*c)
                || *c == '.'
                || "+-".contains(*c) && rest[..*index].ends_with(['e', 'E']) && !rest.starts_with("0x")
        };
        let length = match first {
            _ if is_number(rest) => {
                rest.char_indices().find(|it| !continues_number(it)).map_or(rest.len(), |it| it.0)
            }
            _ if is_word(first) => rest.find(|c| !is_word(c)).unwrap_or(rest.len()),
            _ if PAIRS.iter().any(|pair| rest.starts_with(pair)) => 2,
            _ => first.len_utf8(),
        };
        tokens.push(&rest[..length]);
        rest = rest[length..].trim_start();
    }
    tokens
}

fn number(token: &str) -> Option<Node> {
    let literal = |bits, scalar| Some(Node::Literal(bits, DataType::Scalar(scalar)));
    let token = token.to_ascii_lowercase();
    if !token.starts_with("0x") && token.contains(['.', 'e']) {
        return match token.strip_suffix('f') {
            Some(digits) => literal(digits.parse::<f32>().ok()?.to_bits().into(), Scalar::F32),
            None => literal(token.parse::<f64>().ok()?.to_bits().into(), Scalar::F64),
        };
    }
    let digits = token.trim_end_matches(['u', 'l']);
    let (radix, body) = match digits.as_bytes() {
        [b'0', b'x', ..] => (16, &digits[2..]),
        [b'0', b'b', ..] => (2, &digits[2..]),
        [b'0', _, ..] => (8, digits),
        _ => (10, digits),
    };
    let (value, suffix) = (u64::from_str_radix(body, radix).ok()?, &token[digits.len()..]);
    let (is_unsigned, is_long) = (suffix.contains('u'), suffix.contains('l'));
    let scalar = match () {
        () if !is_long && !is_unsigned && i32::try_from(value).is_ok() => Scalar::I32,
        () if !is_long && (is_unsigned || radix != 10) && u32::try_from(value).is_ok() => Scalar::U32,
        () if !is_unsigned && i64::try_from(value).is_ok() => Scalar::I64,
        () => Scalar::U64,
    };
    literal(value.into(), scalar)
}

struct Parser<'a>(&'a [&'a str]);

pub fn parse(text: &str) -> Result<Node> {
    let tokens = tokens(text.trim().trim_end_matches(';'));
    if tokens.len() > MOST_TOKENS {
        return Err("the expression is too long".into());
    }
    let mut parser = Parser(&tokens);
    let node = parser.choice()?;
    if parser.0.is_empty() { Ok(node) } else { parser.unexpected("the end") }
}

impl Parser<'_> {
    fn take(&mut self, wanted: &[&'static str]) -> Option<&'static str> {
        let found = wanted.iter().find(|&token| self.0.first() == Some(token))?;
        self.0 = &self.0[1..];
        Some(found)
    }

    fn unexpected<T>(&self, wanted: &str) -> Result<T> {
        Err(match self.0.first().copied() {
            Some("=" | "++" | "--") => {
                "the debugger cannot change a value. To compare two, write `==`".into()
            }
            Some("(") => "the debugger cannot call a function".into(),
            Some(token) => format!("expected {wanted}, but found `{token}`"),
            None => format!("expected {wanted}, but the expression ends"),
        })
    }

    fn expect(&mut self, token: &'static str) -> Result<()> {
        self.take(&[token]).map_or_else(|| self.unexpected(&format!("`{token}`")), |_| Ok(()))
    }

    fn choice(&mut self) -> Result<Node> {
        let condition = self.binary(0)?;
        if self.take(&["?"]).is_none() {
            return Ok(condition);
        }
        let first = self.choice()?;
        self.expect(":")?;
        Ok(Node::Choice([condition, first, self.choice()?].into()))
    }

    fn binary(&mut self, level: usize) -> Result<Node> {
        let Some(operators) = BINARY.get(level) else { return self.unary() };
        let mut left = self.binary(level + 1)?;
        while let Some(operator) = self.take(operators) {
            left = Node::Binary(operator, [left, self.binary(level + 1)?].into());
        }
        Ok(left)
    }

    /// Takes a type in parentheses, if that comes next.
    fn cast(&mut self) -> Option<DataType> {
        let inside = self.0.strip_prefix(&["("])?.split(|&token| token == ")").next()?;
        let stars = inside.iter().rev().take_while(|&&token| token == "*").count();
        let name = inside[..inside.len() - stars].join(" ");
        let name = match name.trim_start_matches("const ") {
            "unsigned" => "unsigned int",
            "long" => "long long",
            "size_t" | "unsigned long" => "unsigned long long",
            name => name,
        };
        let scalar = DataType::Scalar(CASTS.into_iter().find(|scalar| scalar.c_name() == name)?);
        self.0 = self.0.get(inside.len() + 2..)?;
        Some((0..stars).fold(scalar, |to, _| DataType::Pointer { to: to.into(), constant: false }))
    }

    fn unary(&mut self) -> Result<Node> {
        if let Some(operator) = self.take(&UNARY) {
            return Ok(Node::Unary(operator, self.unary()?.into()));
        }
        if let Some(data_type) = self.cast() {
            return Ok(Node::Cast(data_type, self.unary()?.into()));
        }
        let mut node = self.primary()?;
        while let Some(operator) = self.take(&["[", ".", "->"]) {
            node = match operator {
                "[" => {
                    let sum = Node::Binary("+", [node, self.choice()?].into());
                    self.expect("]").map(|()| Node::Unary("*", sum.into()))?
                }
                // A reference is a pointer in the debug information, so both go through one.
                _ => Node::Member(node.into(), self.name()?),
            };
        }
        Ok(node)
    }

    fn name(&mut self) -> Result<String> {
        match self.0 {
            [name, rest @ ..] if name.starts_with(is_word) && !is_number(name) => {
                self.0 = rest;
                Ok((*name).into())
            }
            _ => self.unexpected("a name or a number"),
        }
    }

    fn primary(&mut self) -> Result<Node> {
        if self.take(&["("]).is_some() {
            let inner = self.choice()?;
            return self.expect(")").map(|()| inner);
        }
        if let Some(word) = self.take(&["true", "false", "nullptr", "NULL"]) {
            return Ok(Node::Literal((word == "true").into(), DataType::Scalar(Scalar::Bool)));
        }
        match self.0.split_first().filter(|(token, _)| is_number(token)) {
            Some((token, rest)) => {
                self.0 = rest;
                number(token).ok_or(format!("`{token}` is not a number"))
            }
            None => self.name().map(Node::Name),
        }
    }
}
