//! Macros, and an expansion of them that is good enough to see what a block declares.
//!
//! The compiler is given the directives themselves, and has the last word.

use super::conditions::Condition;
use super::lexer::{self, Kind, Token, text_at};
use super::source::Snippet;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use warpbook_model::SourceLine;

const MOST_TOKENS: usize = 4_000_000;
const DEEPEST: usize = 200;
/// The file that macros from `-D` flags are said to come from.
pub const FLAGS_FILE: &str = "warpbook-flags";

/// One `#define` or `#undef`.
#[derive(Debug)]
pub struct Macro {
    pub name: Arc<str>,
    pub directive: Snippet,
    pub guard: Option<Arc<Condition>>,
    /// It stands directly under `#ifndef` of its own name, as a default or an include guard does.
    pub is_default: bool,
    parameters: Option<Vec<Arc<str>>>,
    is_variadic: bool,
    /// `None` for `#undef`.
    body: Option<Vec<Token>>,
}

impl Macro {
    /// `tokens` start at the `#`. `None` if the directive is malformed.
    pub fn parse(tokens: &[Token], directive: Snippet, guard: Option<Arc<Condition>>) -> Option<Self> {
        let name = tokens.get(2).filter(|name| name.is_word())?;
        let (mut parameters, mut is_variadic, mut body) = (None, false, &tokens[3..]);
        if body.first().is_some_and(|open| open.is("(") && open.start == name.end) {
            let close = body.iter().position(|token| token.is(")"))?;
            let list = body[1..close].split(|token| token.is(",")).filter(|_| close > 1);
            let names = list.map(|parameter| match parameter {
                [dots] if dots.is("...") => Some("__VA_ARGS__".into()),
                [name] | [name, _] if name.is_word() => Some(name.text.clone()),
                _ => None,
            });
            parameters = Some(names.collect::<Option<_>>()?);
            is_variadic = body[close - 1].is("...");
            body = &body[close + 1..];
        }
        let body = tokens[1].is("define").then(|| body.to_vec());
        let is_default = guard.as_ref().is_some_and(|guard| guard.lacks.as_ref() == Some(&name.text));
        Some(Self { name: name.text.clone(), directive, guard, is_default, parameters, is_variadic, body })
    }

    /// A directive that a flag stands for.
    pub fn from_flag(directive: &str) -> Option<Self> {
        let at = SourceLine { file: FLAGS_FILE.into(), line: 1, column: 1 };
        Self::parse(&lexer::tokens(directive), Snippet { at, text: directive.into() }, None)
    }

    pub fn is_from_flag(&self) -> bool {
        self.directive.at.file == FLAGS_FILE
    }

    /// The body, less the parameters.
    pub fn free_tokens(&self) -> impl Iterator<Item = &Token> {
        self.body.iter().flatten().filter(|token| self.parameter(token).is_none())
    }

    fn parameter(&self, token: &Token) -> Option<usize> {
        self.parameters.as_ref()?.iter().position(|name| *name == token.text)
    }
}

/// For each name, the directives that may decide its meaning, oldest first.
#[derive(Clone, Debug, Default)]
pub struct Macros(BTreeMap<Arc<str>, Vec<Arc<Macro>>>);

impl Macros {
    pub fn from_flags<'a>(directives: impl IntoIterator<Item = &'a String>) -> Self {
        let mut macros = Self::default();
        directives.into_iter().filter_map(|text| Macro::from_flag(text)).for_each(|new| macros.add(new));
        macros
    }

    /// Forgets what `new` makes irrelevant, so that running a cell again adds nothing.
    pub fn add(&mut self, new: Macro) {
        let history = self.0.entry(new.name.clone()).or_default();
        let is_overridden = |old: &Macro| {
            let mut guards = std::iter::successors(old.guard.as_ref(), |guard| guard.parent.as_ref());
            new.guard.as_ref().is_none_or(|new| guards.any(|guard| guard.id == new.id))
        };
        history.retain(|old| !is_overridden(old));
        history.push(Arc::new(new));
    }

    pub fn forget_default(&mut self, name: &str) {
        if let Some(history) = self.0.get_mut(name) {
            history.retain(|old| !old.is_default);
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &Arc<str>> {
        self.0.keys()
    }

    pub fn history(&self, name: &str) -> &[Arc<Macro>] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }
}

/// Tables in order of precedence: the first that knows a name decides it.
#[derive(Clone, Copy)]
pub struct Layers<'a>(pub &'a [&'a Macros]);

impl<'a> Layers<'a> {
    fn history(self, name: &str) -> &'a [Arc<Macro>] {
        self.0.iter().map(|table| table.history(name)).find(|history| !history.is_empty()).unwrap_or_default()
    }

    pub fn definition(self, name: &str) -> Option<&'a Macro> {
        let is_taken =
            |directive: &&Arc<Macro>| directive.guard.as_ref().is_none_or(|guard| guard.seems_taken);
        self.history(name).iter().rfind(is_taken).map(|found| &**found).filter(|found| found.body.is_some())
    }

    /// The directives that text with these words depends on.
    pub fn closure(self, words: impl IntoIterator<Item = Arc<str>>) -> Vec<Arc<Macro>> {
        let mut pending: Vec<_> = words.into_iter().collect();
        let mut found = BTreeSet::new();
        while let Some(word) = pending.pop() {
            let history = self.history(&word);
            if !history.is_empty() && found.insert(word) {
                pending
                    .extend(history.iter().flat_map(|old| old.free_tokens()).map(|token| token.text.clone()));
            }
        }
        found.iter().flat_map(|name| self.history(name)).cloned().collect()
    }
}

/// The macros whose expansion a token came from. They are not expanded in it again.
struct Ancestor {
    name: Arc<str>,
    parent: Option<Rc<Ancestor>>,
}

type Pending = (Token, Option<Rc<Ancestor>>);

/// An expansion grew past all reason at this offset.
pub struct Runaway(pub usize);

#[derive(Default)]
pub struct Expander {
    produced: usize,
    /// Each macro that was expanded, by the offset of the outermost call. Pasting can call one that no text names.
    pub calls: Vec<(usize, Arc<str>)>,
}

impl Expander {
    pub fn expand(&mut self, tokens: Vec<Token>, macros: Layers<'_>) -> Result<Vec<Token>, Runaway> {
        let expanded = self.rescan(tokens.into_iter().map(|token| (token, None)).collect(), macros, 0)?;
        Ok(expanded.into_iter().map(|(token, _)| token).collect())
    }

    fn rescan(
        &mut self,
        mut input: Vec<Pending>,
        macros: Layers<'_>,
        depth: usize,
    ) -> Result<Vec<Pending>, Runaway> {
        let mut output = Vec::with_capacity(input.len());
        input.reverse();
        while let Some((token, ancestors)) = input.pop() {
            let lineage =
                || std::iter::successors(ancestors.as_deref(), |ancestor| ancestor.parent.as_deref());
            let definition = token.is_word().then(|| macros.definition(&token.text)).flatten();
            let call = definition.filter(|_| lineage().all(|ancestor| ancestor.name != token.text)).and_then(
                |found| {
                    Some((
                        found,
                        if found.parameters.is_some() {
                            take_arguments(&mut input, found)?
                        } else {
                            (Vec::new(), token.end)
                        },
                    ))
                },
            );
            let Some((definition, (arguments, end))) = call else {
                output.push((token, ancestors));
                continue;
            };
            if depth.max(lineage().count()) > DEEPEST || self.produced > MOST_TOKENS {
                return Err(Runaway(token.start));
            }
            self.calls.push((token.start, token.text.clone()));
            let ancestors = Some(Rc::new(Ancestor { name: token.text.clone(), parent: ancestors }));
            let replacement = self.substitute(definition, &arguments, macros, depth)?;
            let placed =
                |part| (Token { start: token.start, end: end.max(token.end), ..part }, ancestors.clone());
            input.extend(replacement.into_iter().rev().map(placed));
        }
        Ok(output)
    }

    fn substitute(
        &mut self,
        definition: &Macro,
        arguments: &[Vec<Pending>],
        macros: Layers<'_>,
        depth: usize,
    ) -> Result<Vec<Token>, Runaway> {
        let body = definition.body.as_deref().unwrap_or_default();
        let mut output: Vec<Token> = Vec::new();
        let mut left_is_empty = true;
        for (index, token) in body.iter().enumerate().filter(|(_, token)| !token.is_any(&["#", "##"])) {
            let before = text_at(body, index.wrapping_sub(1));
            let argument =
                definition.parameter(token).map(|nth| arguments.get(nth).cloned().unwrap_or_default());
            let part = match argument {
                None => vec![(token.clone(), None)],
                Some(argument) if before == "#" => {
                    let inside =
                        lexer::spell(&argument.into_iter().map(|(token, _)| token).collect::<Vec<_>>());
                    self.produced += inside.len();
                    vec![(Token { kind: Kind::Quoted, text: format!("{inside:?}").into(), ..*token }, None)]
                }
                Some(argument) if before == "##" || text_at(body, index + 1) == "##" => argument,
                Some(argument) => self.rescan(argument, macros, depth + 1)?,
            };
            let length = part.len();
            self.produced += length + 1;
            let mut part = part.into_iter().map(|(token, _)| token);
            if let Some(left) =
                output.last_mut().filter(|left| before == "##" && !left_is_empty && !left.is(","))
                && let Some(right) = part.next()
            {
                left.text = format!("{}{}", left.text, right.text).into();
                self.produced += left.text.len();
            }
            left_is_empty = length == 0 && (before != "##" || left_is_empty);
            output.extend(part);
            if self.produced > MOST_TOKENS {
                return Err(Runaway(self.calls.last().map_or(0, |(offset, _)| *offset)));
            }
        }
        Ok(output)
    }
}

/// Takes a call's arguments off the end of the reversed `input`, and says where the call ends.
fn take_arguments(input: &mut Vec<Pending>, definition: &Macro) -> Option<(Vec<Vec<Pending>>, usize)> {
    input.last().filter(|(token, _)| token.is("("))?;
    let most = definition.parameters.as_ref().filter(|_| definition.is_variadic).map_or(usize::MAX, Vec::len);
    let (mut arguments, mut depth) = (vec![Vec::new()], 0);
    for index in (0..input.len() - 1).rev() {
        let token = &input[index].0;
        if depth == 0 && token.is(")") {
            let end = token.end;
            input.truncate(index);
            return Some((arguments, end));
        } else if depth == 0 && token.is(",") && arguments.len() < most {
            arguments.push(Vec::new());
        } else {
            depth += i32::from(token.is("(")) - i32::from(token.is(")"));
            arguments.last_mut()?.push(input[index].clone());
        }
    }
    None
}
