//! Reads a block into declarations, each with the macros and includes in force where it stands.

mod braces;
pub(crate) mod brackets;
pub(crate) mod conditions;
mod device_code;
pub(crate) mod directives;
pub(crate) mod entities;
mod formats;
pub(crate) mod lexer;
pub(crate) mod macros;
pub(crate) mod mentions;
pub(crate) mod pasted;
pub(crate) mod source;
mod split;
mod statics;
#[cfg(test)]
mod tests;

pub use braces::{closing_brace, has_main};
pub use device_code::device_code;

use crate::Diagnostic;
use directives::{Context, Environment, Imposed, Include, Preprocessed};
use entities::{Entity, Role};
use macros::{Layers, Macro};
use mentions::Mentions;
use source::{Snippet, Source};
use split::Piece;
use std::sync::Arc;
use warpbook_model::SourceLine;

/// The compilers recurse on brackets, and NVRTC's stack is this process's.
const DEEPEST: i32 = 256;

/// The least text that can be compiled apart from its block.
#[derive(Debug)]
pub(crate) struct Declaration {
    pub snippet: Snippet,
    pub last_line: u32,
    /// What opens each namespace or `extern "C"` block around it.
    pub openers: Vec<String>,
    /// Empty for what is only checked, such as a `static_assert`.
    pub entities: Vec<Entity>,
    /// A function's text up to its body.
    pub prototype: Option<String>,
    /// If one call of a macro made several declarations: each one's name and expanded text, for when some of them
    /// have been replaced.
    pub parts: Vec<(Option<String>, String)>,
    pub mentions: Mentions,
    /// The variables in its functions that keep a value between launches.
    pub statics: Vec<String>,
    /// The macros that it may expand.
    pub macros: Vec<Arc<Macro>>,
    /// The macros that its own text defines.
    pub inner_macros: Vec<Arc<str>>,
    pub guard: Option<Arc<conditions::Condition>>,
    pub includes: Arc<Vec<Arc<Include>>>,
    pub pragmas: Arc<Vec<Snippet>>,
    /// If it stands in one of the learner's headers, the block's line that included it.
    pub included_at: Option<SourceLine>,
}

impl Declaration {
    pub fn seems_taken(&self) -> bool {
        self.guard.as_ref().is_none_or(|guard| guard.seems_taken)
    }

    pub fn contains(&self, at: &SourceLine) -> bool {
        let start = &self.snippet.at;
        at.file == start.file && (start.line..=self.last_line).contains(&at.line)
    }
}

pub(crate) struct ReadBlock {
    pub declarations: Vec<Declaration>,
    pub environment: Environment,
    pub warnings: Vec<Diagnostic>,
}

pub(crate) fn read(
    source: &Source,
    environment: Environment,
    block: u64,
    imposed: &Imposed,
    is_namespace: &dyn Fn(&str) -> bool,
) -> Result<ReadBlock, Vec<Diagnostic>> {
    let error = |offset, message: String| Diagnostic::error(message, source.position(offset));
    let mut foreign: Vec<_> =
        pasted::foreign_characters(&source.text).into_iter().map(|(at, m)| error(at, m)).collect();
    foreign.dedup_by_key(|error| error.at.as_ref().map(|at| at.line));
    if !foreign.is_empty() {
        return Err(foreign);
    }
    if let Some(offset) = unclosed_comment(&source.text) {
        return Err(vec![error(offset, "this comment has no `*/`".into())]);
    }
    let mut text =
        directives::preprocess(source, environment, block, imposed).map_err(|error| vec![error])?;
    let mut depth = 0;
    for token in &text.tokens {
        depth = (depth + token.nesting()).max(0);
        if depth > DEEPEST {
            return Err(vec![error(token.start, format!("brackets are limited to a depth of {DEEPEST}"))]);
        }
    }
    let mut warnings = std::mem::take(&mut text.warnings);
    let split::Split { mut pieces, namespaces, unclosed } = split::split(&text, is_namespace);
    if let Some(offset) = unclosed {
        return Err(vec![error(offset, "the `{` on this line is never closed".into())]);
    }
    let bare = |span, scopes, entities| Piece {
        span,
        tokens: 0..0,
        parts: Vec::new(),
        scopes,
        entities,
        body: None,
    };
    let remarks: Vec<_> = text
        .remarks
        .iter()
        .filter(|remark| !pieces.iter().any(|piece| piece.span.contains(&remark.start)))
        .collect();
    pieces.extend(remarks.into_iter().map(|remark| bare(remark.clone(), Vec::new(), Vec::new())));
    for scopes in namespaces {
        let scope = &scopes[scopes.len() - 1];
        let names = scope.prefix.match_indices("::").map(|(end, _)| scope.prefix[..end].to_owned());
        let entities = names.map(|name| Entity::new(name, Role::Namespace)).collect();
        pieces.push(bare(scope.span.start..scope.span.start, scopes, entities));
    }
    pieces.sort_by_key(|piece| (piece.span.start, piece.span.end));
    for piece in &pieces {
        let tokens = &text.tokens[piece.tokens.clone()];
        if tokens.iter().any(|token| token.is_any(&["__global__", "__device__"])) {
            let formats = formats::host_only_formats(tokens).into_iter();
            warnings.extend(formats.map(|(at, message)| Diagnostic::warning(message, source.position(at))));
        }
    }
    let declarations = pieces.into_iter().map(|piece| declare(piece, source, &text, imposed)).collect();
    Ok(ReadBlock { declarations, environment: text.context(usize::MAX).environment.clone(), warnings })
}

fn unclosed_comment(cleaned: &str) -> Option<usize> {
    let after_code = lexer::tokens(cleaned).last().map_or(0, |token| token.end);
    let start = after_code + cleaned[after_code..].rfind("/*")?;
    (!cleaned[start..].contains("*/")).then_some(start)
}

fn declare(piece: Piece, source: &Source, text: &Preprocessed, imposed: &Imposed) -> Declaration {
    let Piece { span, tokens, parts, scopes, entities, body } = piece;
    let Context { environment, guard, pragmas } = text.context(span.start).clone();
    let (written, expanded) = (lexer::tokens(&source.text[span.clone()]), &text.tokens[tokens]);
    let calls = text.calls.iter().filter(|(offset, _)| span.contains(offset)).map(|(_, name)| name);
    let words = written.iter().filter(|token| token.is_word()).map(|token| &token.text).chain(calls);
    let macros = Layers(&[&imposed.own, &environment.macros]).closure(words.cloned());
    // The expansion shows pasted names, and the text and the macros show the branches that were not followed.
    let mut mentions = Mentions::default();
    mentions.read(expanded);
    mentions.read(&written);
    macros.iter().for_each(|used| mentions.read(&used.free_tokens().cloned().collect::<Vec<_>>()));
    let inner_macros =
        written.windows(3).filter(|w| w[0].is("#") && w[1].is("define")).map(|w| w[2].text.clone());
    let statics = statics::find(expanded).into_iter().filter(|found| found.keyword.is_some());
    let is_one_call =
        parts.len() > 1 && expanded.iter().all(|token| token.start == span.start || token.is(";"));
    let parts = parts.into_iter().filter(|_| is_one_call);
    let at = source.position(span.start);
    Declaration {
        included_at: source.headers.iter().find(|(file, _)| *file == at.file).map(|(_, line)| line.clone()),
        parts: parts.map(|(range, name)| (name, lexer::spell(&text.tokens[range]))).collect(),
        last_line: source.position(span.end).line,
        openers: scopes.into_iter().map(|scope| scope.opener).collect(),
        prototype: body
            .map(|body| source.text[span.start..body].to_owned())
            .filter(|head| !head.contains('#')),
        statics: statics.flat_map(|found| found.names).collect(),
        inner_macros: inner_macros.collect(),
        snippet: Snippet { at, text: statics::mark(source, span) },
        includes: environment.includes,
        entities,
        mentions,
        macros,
        guard,
        pragmas,
    }
}

/// The source with its functions' `static` and `__shared__` variables marked, for builds outside any notebook.
pub(crate) fn with_marks(text: &str, file_name: &str) -> String {
    let top = source::relocate(&SourceLine { file: file_name.into(), line: 1, column: 1 });
    let source = Source::of(format!("{top}{text}"));
    statics::mark(&source, top.len()..source.text.len())
}
