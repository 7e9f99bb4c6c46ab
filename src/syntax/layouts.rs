//! Finds which edits to Rust's items change how the values of a type lie in memory.
//!
//! A value that an earlier cell made would be misread after such an edit. The search goes by names, from the type
//! to its fields' types, to aliases, constants and macros, and to the traits of trait objects. Where two items
//! share a name it follows both, so it may name an edit that did no harm. Comments, derives, visibility and the
//! bodies of methods are left out, since no layout depends on them.

use super::lexer::{Kind, Token, after_group, outermost, tokens};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

const KEYWORDS: [&str; 12] = [
    "struct",
    "enum",
    "union",
    "type",
    "const",
    "static",
    "trait",
    "fn",
    "impl",
    "mod",
    "use",
    "macro_rules",
];

/// A name as a definition uses it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Mention {
    name: String,
    /// Whether it follows a path, as in `a::B`, and so cannot mean an item at the top level.
    is_qualified: bool,
    /// A trait that is only a bound has no part in a layout.
    may_be_trait_object: bool,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Definition {
    /// The modules, or the `impl`, that it is in.
    scope: String,
    keyword: String,
    text: String,
    mentions: BTreeSet<Mention>,
}

/// The items of a file that a layout can depend on, by name.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layouts(BTreeMap<String, Vec<Definition>>);

/// The length of the first item. A brace ends it, unless that is a part of its value or of an import.
fn item_length(code: &str, tokens: &[Token]) -> usize {
    let (mut has_body, mut needs_semicolon) = (false, false);
    for index in outermost(tokens) {
        let text = tokens[index].text(code);
        has_body |= matches!(text, "struct" | "enum" | "union" | "trait" | "fn" | "impl") && !needs_semicolon;
        needs_semicolon |= matches!(text, "=" | "use") && !has_body;
        if text == ";" || text == "{" && !needs_semicolon {
            return after_group(tokens, index);
        }
    }
    tokens.len()
}

/// The item's words, less those that no layout depends on.
fn essentials<'c>(code: &'c str, tokens: &[Token], is_trait: bool) -> Vec<&'c str> {
    let text = |index: usize| tokens.get(index).map_or("", |token| token.text(code));
    let (mut kept, mut index, mut braces) = (Vec::new(), 0, 0);
    while index < tokens.len() {
        match (text(index), text(index + 1), text(index + 2)) {
            ("#", "[", name) if !matches!(name, "repr" | "cfg" | "cfg_attr") => {
                index = after_group(tokens, index + 1)
            }
            // The file's own attributes stand before whichever item comes first.
            ("#", "!", "[") => index = after_group(tokens, index + 2),
            ("pub", "(", "crate" | "super" | "self" | "in") => index = after_group(tokens, index + 1),
            ("pub", ..) | (",", "}", _) => index += 1,
            ("{", ..) if is_trait && braces > 0 => {
                kept.push(";");
                index = after_group(tokens, index);
            }
            (word, ..) => {
                braces += usize::from(word == "{");
                kept.push(word);
                index += 1;
            }
        }
    }
    kept
}

fn mentions(words: &[&str], keyword: &str) -> BTreeSet<Mention> {
    let word = |index: usize| words.get(index).copied().unwrap_or_default();
    let may_be_trait_object = matches!(keyword, "trait" | "use") || words.contains(&"dyn");
    let (mut found, mut depth) = (BTreeSet::new(), 0);
    for (index, &name) in words.iter().enumerate() {
        let [third, second, before] = [3, 2, 1].map(|back| word(index.wrapping_sub(back)));
        depth += i32::from(matches!(name, "{" | "(" | "[")) - i32::from(matches!(name, "}" | ")" | "]"));
        let is_field = word(index + 1) == ":" && word(index + 2) != ":";
        let is_variant = keyword == "enum" && depth == 1 && matches!(before, "{" | ",");
        if name.starts_with(|c: char| c.is_alphabetic() || c == '_') && !is_field && !is_variant {
            let is_qualified = [second, before] == [":", ":"] && !matches!(third, "crate" | "super" | "self");
            found.insert(Mention { name: name.into(), is_qualified, may_be_trait_object });
        }
    }
    found
}

impl Layouts {
    pub fn of(code: &str) -> Self {
        let mut layouts = Self::default();
        layouts.add_items(code, &tokens(code), "");
        layouts
    }

    /// Enters a crate that cells depend on, with its version and features.
    pub fn add_crate(&mut self, name: &str, settings: &str) {
        self.add(&name.replace('-', "_"), "", "crate", &[settings]);
    }

    fn add(&mut self, name: &str, scope: &str, keyword: &str, words: &[&str]) {
        let (text, mentions) = (words.join(" "), mentions(words, keyword));
        let definition = Definition { scope: scope.into(), keyword: keyword.into(), text, mentions };
        self.0.entry(name.into()).or_default().push(definition);
    }

    fn add_items(&mut self, code: &str, mut tokens: &[Token], scope: &str) {
        while !tokens.is_empty() {
            let (item, rest) = tokens.split_at(item_length(code, tokens));
            self.add_item(code, item, scope);
            tokens = rest;
        }
    }

    fn add_item(&mut self, code: &str, item: &[Token], scope: &str) {
        let outer: Vec<&str> = outermost(item).map(|index| item[index].text(code)).collect();
        let position = outer.iter().position(|word| KEYWORDS.contains(word));
        let rest = &outer[position.unwrap_or(outer.len())..];
        let words = || essentials(code, item, rest.first() == Some(&"trait"));
        let body = outermost(item).last().filter(|&open| item[open].kind == Kind::Open('{'));
        let inside = body.and_then(|open| item.get(open + 1..item.len() - 1)).unwrap_or_default();
        match *rest {
            ["fn" | "static", ..] => {}
            ["mod", name, ..] => self.add_items(code, inside, &format!("{scope} {name}")),
            ["impl", ..] => self.add_items(code, inside, &format!("{scope} {}", rest.join(" "))),
            ["use", ..] => {
                let words = words();
                let imported = words.windows(2).filter(|pair| matches!(pair[1], ";" | "," | "}"));
                imported.for_each(|pair| self.add(pair[0], scope, "use", &words));
            }
            ["const", "fn", name, ..]
            | ["const", "unsafe", "fn", name, ..]
            | ["macro_rules", "!", name, ..] => {
                self.add(name, scope, rest[0], &words());
            }
            [keyword, name, ..] => {
                self.add(name, scope, keyword, &words());
                if keyword == "trait" {
                    self.add_items(code, inside, &format!("{scope} {name}"));
                }
            }
            // What a macro in a module defines is not known, so all that is in the module depends on the call.
            _ if outer.contains(&"!") => {
                self.add(scope.rsplit(' ').next().unwrap_or(scope), scope, "!", &words())
            }
            _ => {}
        }
    }

    fn meant_by<'s>(&'s self, mention: &Mention) -> impl Iterator<Item = &'s Definition> {
        self.0.get(&mention.name).into_iter().flatten().filter(|definition| {
            (!mention.is_qualified || !definition.scope.is_empty())
                && (mention.may_be_trait_object || definition.keyword != "trait")
        })
    }

    /// The names of the items whose edits, from these to `later`, may change the layout of `type_name`.
    pub fn edits_under(&self, type_name: &str, later: &Self) -> BTreeSet<String> {
        let mut seen = mentions(&essentials(type_name, &tokens(type_name), false), "");
        // A name in the type itself that gets another meaning gives another `TypeId`, which the prelude notices.
        let mut unvisited: Vec<_> = seen.iter().map(|mention| (mention.clone(), false)).collect();
        let mut edited = BTreeSet::new();
        while let Some((mention, is_inner)) = unvisited.pop() {
            let (was, is): (Vec<_>, Vec<_>) =
                (self.meant_by(&mention).collect(), later.meant_by(&mention).collect());
            let is_at_top = |all: &[&Definition]| all.iter().any(|definition| definition.scope.is_empty());
            let now_hides_another = is_inner && was.is_empty() && is_at_top(&is);
            if now_hides_another || was.iter().any(|definition| !is.contains(definition)) {
                edited.insert(mention.name.clone());
            }
            let mut next: Vec<Mention> =
                was.iter().flat_map(|definition| definition.mentions.clone()).collect();
            if mention.name == "Any" && mention.may_be_trait_object {
                // It may hold a value of any type, and give it back as that type is now.
                let is_type = |it: &Definition| matches!(it.keyword.as_str(), "struct" | "enum" | "union");
                let types = self.0.iter().filter(|(_, all)| all.iter().any(is_type));
                next.extend(types.map(|(name, _)| Mention {
                    name: name.clone(),
                    is_qualified: false,
                    ..mention
                }));
            }
            unvisited.extend(next.into_iter().filter(|it| seen.insert(it.clone())).map(|it| (it, true)));
        }
        edited
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ITEMS: &str = "use std::collections::HashMap; const N: usize = twice(1); type Real = f32;
        const fn twice(n: usize) -> usize { 2 * n } fn helper() -> u8 { 1 } macro_rules! word { () => { u32 } }
        #[derive(Debug)] struct Inner { x: Real, helper: [word!(); N] } struct Outer<T: Bound>(Inner, T, Image);
        trait Bound { fn a(&self); } trait Base { fn id(&self) -> Real; } enum Kind { Round, Flat(u8) }
        trait Shape: Base { fn area(&self) -> i32 { 1 } fn sides(&self) -> i32; }
        mod space { pub struct Point { pub x: i8 } pub fn zero() -> u8 { 0 } } use space::Point as Spot;
        trait Has { type Item; } impl Has for Kind { type Item = u16; } struct Holder { it: <Kind as Has>::Item, at: Spot }
        impl Inner { fn norm(&self) -> u8 { 3 } }";

    #[test]
    fn an_edit_reaches_the_types_that_depend_on_it_and_no_others() {
        let types =
            ["Vec<Outer<u8>>", "Box<dyn Shape>", "Kind", "Holder", "std::collections::HashMap<u8, Image>"];
        let [outer, shape, kind, holder, _] = types;
        for (old, new, edited, affected) in [
            ("x: Real,", "x: Real, y: Real,", "Inner", &[outer][..]),
            ("= f32", "= f64", "Real", &[outer, shape]),
            ("2 * n", "3 * n", "twice", &[outer]),
            ("{ u32 }", "{ u64 }", "word", &[outer]),
            ("#[derive(Debug)]", "#[repr(C)]", "Inner", &[outer]),
            ("fn sides", "fn corners(&self); fn sides", "Shape", &[shape]),
            ("fn id", "fn key(&self); fn id", "Base", &[shape]),
            ("Round,", "Round, Oval,", "Kind", &[kind, holder]),
            ("x: i8", "x: i64", "Point", &[holder]),
            ("Item = u16", "Item = u64", "Item", &[holder]),
            ("fn helper", "struct Image(u8); fn helper", "Image", &[outer]),
            ("#[derive(Debug)]", "/// Text.\n#[derive(Debug, Clone)] pub", "", &[]),
            ("#[derive(Debug)]", "#![allow(warnings)] #[derive(Debug)]", "", &[]),
            ("N] }", "N], /*@1:2*/ }", "", &[]),
            ("{ 1 }", "{ 2 }", "", &[]),
            ("{ 0 }", "{ 2 }", "", &[]),
            ("{ 3 }", "{ 4 }", "", &[]),
            ("fn a(", "fn b(", "", &[]),
            ("use std::collections::HashMap;", "struct Round;", "", &[]),
            ("impl Inner", "impl Has for u8 { type Item = u8; } impl Inner", "", &[]),
        ] {
            assert!(ITEMS.contains(old), "{old}");
            let (before, after) = (Layouts::of(ITEMS), Layouts::of(&ITEMS.replace(old, new)));
            for name in types {
                let expected = affected.contains(&name).then(|| edited.to_owned());
                assert_eq!(
                    before.edits_under(name, &after),
                    expected.into_iter().collect(),
                    "{name} after `{new}`"
                );
            }
        }
    }

    #[test]
    fn a_dyn_any_depends_on_every_type() {
        let edits =
            Layouts::of(ITEMS).edits_under("Box<dyn Any>", &Layouts::of(&ITEMS.replace("f32", "f64")));
        assert_eq!(edits, ["Real".to_owned()].into());
    }
}
