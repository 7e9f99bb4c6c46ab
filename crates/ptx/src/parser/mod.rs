//! Reads a module's directives, functions and statements.

mod operand;
mod variable;

use crate::ParseError;
use crate::lexer::{Lexer, Token, unescape};
use crate::syntax::{Function, Instruction, Position, Statement, SyntaxTree, Variable};
use std::collections::HashMap;

type Parsed<T> = Result<T, ParseError>;

/// Bounds the parser's recursion.
const MAX_NESTING: u32 = 32;

struct Parser<'a> {
    lexer: Lexer<'a>,
    token: Token<'a>,
    nesting: u32,
}

/// Parses a whole module. The debug sections are left to [`crate::debug`].
pub fn parse(text: &str) -> Result<SyntaxTree, ParseError> {
    let mut lexer = Lexer::new(text);
    let token = lexer.next()?;
    Parser { lexer, token, nesting: 0 }.module()
}

impl<'a> Parser<'a> {
    fn advance(&mut self) -> Parsed<Token<'a>> {
        Ok(std::mem::replace(&mut self.token, self.lexer.next()?))
    }

    fn expected<T>(&self, what: &str) -> Parsed<T> {
        let found = match self.token {
            Token::Word(word) => format!("`{word}`"),
            Token::Mark(mark) => format!("`{}`", mark as char),
            Token::Text(_) => "a string".into(),
            Token::End => "the end of the text".into(),
            _ => "a number".into(),
        };
        Err(self.lexer.error(format!("expected {what}, found {found}")))
    }

    fn eat(&mut self, mark: u8) -> Parsed<bool> {
        Ok(self.token == Token::Mark(mark) && self.advance().map(|_| true)?)
    }

    fn eat_word(&mut self, word: &str) -> Parsed<bool> {
        Ok(self.token == Token::Word(word) && self.advance().map(|_| true)?)
    }

    fn expect(&mut self, mark: u8) -> Parsed<()> {
        if self.eat(mark)? { Ok(()) } else { self.expected(&format!("`{}`", mark as char)) }
    }

    fn name(&mut self) -> Parsed<&'a str> {
        match self.token {
            Token::Word(word) if !word.starts_with('.') => self.advance().map(|_| word),
            _ => self.expected("a name"),
        }
    }

    fn number(&mut self) -> Parsed<u32> {
        match self.token {
            Token::Integer(value) if value <= u32::MAX.into() => self.advance().map(|_| value as u32),
            _ => self.expected("a 32-bit number"),
        }
    }

    fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.nesting == MAX_NESTING {
            return Err(self.lexer.error("brackets are nested too deeply"));
        }
        self.nesting += 1;
        let parsed = inner(self);
        self.nesting -= 1;
        parsed
    }

    /// Items between commas, up to and including `close`.
    fn list<T>(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close)? {
            if !items.is_empty() && !self.eat(b',')? {
                return self.expected(&format!("`,` or `{}`", close as char));
            }
            items.push(self.nested(&mut item)?);
        }
        Ok(items)
    }

    fn skip_statement(&mut self) -> Parsed<()> {
        while !self.eat(b';')? {
            if self.advance()? == Token::End {
                return self.expected("`;`");
            }
        }
        Ok(())
    }

    fn header(&mut self, module: &mut SyntaxTree) -> Parsed<()> {
        if !self.eat_word(".version")? || !matches!(self.token, Token::Double(_)) {
            return self.expected("`.version` and its number");
        }
        self.advance()?;
        if !self.eat_word(".target")? {
            return self.expected("`.target`");
        }
        loop {
            module.debug |= self.name()? == "debug";
            if !self.eat(b',')? {
                break;
            }
        }
        if self.eat_word(".address_size")? && self.number()? != 64 {
            return Err(self.lexer.error("addresses must have 64 bits"));
        }
        Ok(())
    }

    fn module(mut self) -> Parsed<SyntaxTree> {
        let mut module = SyntaxTree::default();
        let mut functions = HashMap::new();
        self.header(&mut module)?;
        while self.token != Token::End {
            let start = self.lexer.start;
            let external = self.eat_word(".extern")?;
            while self.eat_word(".visible")? || self.eat_word(".weak")? || self.eat_word(".common")? {}
            match self.token {
                Token::Word(".file") => self.file(&mut module)?,
                Token::Word(".pragma") => self.skip_statement()?,
                Token::Word(".section") => {
                    self.lexer.skip_section()?;
                    self.advance()?;
                }
                Token::Word(".alias") => {
                    self.advance()?;
                    let [alias, function] = self.list(b';', Self::name)?[..] else {
                        return Err(self.lexer.error("`.alias` takes two names"));
                    };
                    module.aliases.push((alias.into(), function.into()));
                }
                Token::Word(".entry" | ".func") => {
                    let function = self.function()?;
                    let index = *functions.entry(function.name.clone()).or_insert(module.functions.len());
                    match module.functions.get_mut(index) {
                        None => module.functions.push(function),
                        Some(earlier) if earlier.body.is_none() => *earlier = function,
                        Some(_) if function.body.is_none() => {}
                        Some(_) => {
                            return Err(self.lexer.error(format!("`{}` is defined twice", function.name)));
                        }
                    }
                }
                _ => module.variables.extend(self.declaration(start, external)?),
            }
        }
        for address in module.variables.iter_mut().flat_map(|variable| &mut variable.addresses) {
            address.is_function = functions.contains_key(&address.symbol);
        }
        Ok(module)
    }

    fn file(&mut self, module: &mut SyntaxTree) -> Parsed<()> {
        self.advance()?;
        let index = self.number()?;
        let Token::Text(name) = self.token else { return self.expected("a file name") };
        module.files.insert(index, unescape(name));
        self.advance()?;
        // A time stamp and a size may follow.
        while self.eat(b',')? {
            self.advance()?;
        }
        Ok(())
    }

    fn parameters(&mut self) -> Parsed<Vec<Variable>> {
        if self.eat(b'(')? { self.list(b')', Self::parameter) } else { Ok(Vec::new()) }
    }

    fn function(&mut self) -> Parsed<Function> {
        let is_kernel = self.advance()? == Token::Word(".entry");
        let results = self.parameters()?;
        let name = self.name()?.into();
        let mut function =
            Function { name, is_kernel, results, parameters: self.parameters()?, ..Function::default() };
        while let Token::Word(directive) = self.token
            && directive.starts_with('.')
        {
            if directive == ".pragma" {
                self.skip_statement()?;
                continue;
            }
            self.advance()?;
            let mut sizes = [1; 3];
            for size in &mut sizes {
                if matches!(self.token, Token::Integer(_)) {
                    *size = self.number()?;
                    self.eat(b',')?;
                }
            }
            match directive {
                ".maxntid" => {
                    function.max_threads = Some(sizes.iter().fold(1u64, |n, &s| n.saturating_mul(s.into())));
                }
                ".reqntid" => function.required_block = Some(sizes),
                ".reqnctapercluster" | ".explicitcluster" => function.clustered = true,
                ".minnctapersm" | ".maxnctapersm" | ".maxnreg" | ".noreturn" | ".maxclusterrank" => {}
                _ => return Err(self.lexer.error(format!("`{directive}` does not apply to a function"))),
            }
        }
        if !self.eat(b';')? {
            self.expect(b'{')?;
            function.body = Some(self.body()?);
        }
        Ok(function)
    }

    fn position(&mut self) -> Parsed<Position> {
        Ok(Position { file: self.number()?, line: self.number()?, column: self.number()? })
    }

    fn source(&mut self) -> Parsed<Statement> {
        self.advance()?;
        let position = self.position()?;
        let mut inlined_at = None;
        while self.eat(b',')? {
            match self.name()? {
                "inlined_at" => inlined_at = Some(self.position()?),
                _ => drop(self.operand()?),
            }
        }
        Ok(Statement::Source(position, inlined_at))
    }

    fn body(&mut self) -> Parsed<Vec<Statement>> {
        let mut body = Vec::new();
        let mut depth = 0usize;
        loop {
            match self.token {
                Token::Mark(b'{') => {
                    self.advance()?;
                    depth += 1;
                    body.push(Statement::Open);
                }
                Token::Mark(b'}') => {
                    self.advance()?;
                    let Some(outer) = depth.checked_sub(1) else { return Ok(body) };
                    depth = outer;
                    body.push(Statement::Close);
                }
                Token::Mark(b';') => self.skip_statement()?,
                Token::Word(".pragma") => {
                    self.advance()?;
                    body.extend((self.token == Token::Text("nounroll")).then_some(Statement::NoUnroll));
                    self.skip_statement()?;
                }
                Token::Word(".loc") => body.push(self.source()?),
                Token::Word(word) if word.starts_with('.') => {
                    let start = self.lexer.start;
                    let external = self.eat_word(".extern")?;
                    body.extend(self.declaration(start, external)?.into_iter().map(Statement::Declare));
                }
                _ => body.extend(self.label_or_instruction()?),
            }
        }
    }

    fn label_or_instruction(&mut self) -> Parsed<Option<Statement>> {
        let line = self.lexer.line;
        let guard = if self.eat(b'@')? { Some(self.predicate()?) } else { None };
        let mut name = self.name()?.to_owned();
        if guard.is_none() && self.eat(b':')? {
            return Ok(match self.token {
                Token::Word(".callprototype" | ".calltargets") => self.skip_statement().map(|()| None)?,
                Token::Word(".branchtargets") => {
                    self.advance()?;
                    Some(Statement::BranchTargets(name, self.list(b';', |p| p.name().map(String::from))?))
                }
                _ => Some(Statement::Label(name)),
            });
        }
        while let Token::Word(modifier) = self.token
            && modifier.starts_with('.')
        {
            name.push_str(modifier);
            self.advance()?;
        }
        let operands = self.list(b';', Self::operand)?;
        Ok(Some(Statement::Instruction(Instruction { guard, name, operands, line })))
    }
}
