//! What the worker reads from, and changes in, the text of a module.
//!
//! This works on tokens, not on a parse, so that a GPU runs any PTX that its driver accepts.

use std::collections::HashMap;
use warpbook_model::{DeviceAddress, Dim3};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Scope {
    Module,
    Initializer,
    /// A function's body, with its braces.
    Body,
    /// Debug information.
    Section,
}

#[derive(Clone, Copy, Debug)]
struct Token<'a> {
    text: &'a str,
    start: usize,
    scope: Scope,
}

/// Words (with their dots), strings and single marks, without comments.
fn tokens(ptx: &str) -> impl Iterator<Item = Token<'_>> {
    let is_word = |c: char| c.is_alphanumeric() || "_$%.".contains(c);
    let (mut at, mut scope, mut depth) = (0, Scope::Module, 0u32);
    std::iter::from_fn(move || {
        loop {
            let rest = ptx[at..].trim_start();
            let start = ptx.len() - rest.len();
            let through =
                |from: usize, end: &str| rest[from..].find(end).map_or(rest.len(), |i| from + i + end.len());
            let length = match rest.chars().next()? {
                '/' if rest.starts_with("//") => through(2, "\n"),
                '/' if rest.starts_with("/*") => through(2, "*/"),
                '"' => through(1, "\""),
                first if is_word(first) => rest.find(|c| !is_word(c)).unwrap_or(rest.len()),
                mark => mark.len_utf8(),
            };
            at = start + length;
            let text = &rest[..length];
            if text.starts_with('/') && length > 1 {
                continue;
            }
            scope = match (scope, text) {
                (Scope::Module, "=") => Scope::Initializer,
                (Scope::Module, "{") => Scope::Body,
                (Scope::Module, ".section") => Scope::Section,
                (Scope::Initializer, ";") => Scope::Module,
                _ => scope,
            };
            let token = Token { text, start, scope };
            match text {
                "{" => depth += 1,
                "}" => depth = depth.saturating_sub(1),
                _ => {}
            }
            if text == "}" && depth == 0 && scope != Scope::Initializer {
                scope = Scope::Module;
            }
            return Some(token);
        }
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Declaration {
    pub bytes: u64,
    pub constant: bool,
    /// Without one, the variable starts as zeros.
    pub has_initializer: bool,
}

/// What `__launch_bounds__` and its relatives ask of a block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    pub max_threads: Option<u64>,
    pub required_block: Option<Dim3>,
}

#[derive(Debug, Default)]
pub struct Outline {
    /// The global and constant variables that the module defines.
    pub variables: HashMap<String, Declaration>,
    /// By the name of the entry.
    pub bounds: HashMap<String, Bounds>,
    pub uses_heap: bool,
    /// Whether its kernels ask the device runtime for the device's attributes or occupancy.
    pub asks_about_device: bool,
    /// Whether it takes a function's address, or calls through one.
    pub has_function_pointers: bool,
}

impl Outline {
    pub fn of(ptx: &str) -> Self {
        let mut outline = Self::default();
        let (mut statement, mut functions, mut in_move) = (Vec::new(), Vec::new(), false);
        for Token { text, scope, .. } in tokens(ptx) {
            match scope {
                Scope::Module if text != ";" => statement.push(text),
                _ if !statement.is_empty() => {
                    functions.extend(outline.declare(&statement, scope == Scope::Initializer));
                    statement.clear();
                }
                _ => {}
            }
            let is_value = scope == Scope::Initializer || (scope == Scope::Body && in_move);
            outline.has_function_pointers |=
                text == ".callprototype" || (is_value && functions.contains(&text));
            in_move = text.starts_with("mov.") || (in_move && text != ";");
        }
        outline
    }

    /// Takes note of a statement outside functions, and returns its name if it declares a device function.
    fn declare<'a>(&mut self, words: &[&'a str], has_initializer: bool) -> Option<&'a str> {
        let after = |word: &str| Some(&words[words.iter().position(|&w| w == word)? + 1..]);
        if let Some([name, rest @ ..]) = after(".entry") {
            let dim = |directive: &str| {
                let values = &rest[rest.iter().position(|&word| word == directive)? + 1..];
                let mut values =
                    values.iter().filter(|&&word| word != ",").map_while(|word| word.parse().ok());
                let mut next = || values.next().unwrap_or(1);
                Some(Dim3::new(next(), next(), next()))
            };
            let bounds =
                Bounds { max_threads: dim(".maxntid").map(Dim3::volume), required_block: dim(".reqntid") };
            self.bounds.insert(name.to_string(), bounds);
        } else if let Some(rest) = after(".func") {
            let name = *if rest.first() == Some(&"(") { after(")")? } else { rest }.first()?;
            self.asks_about_device |= name.contains("DeviceGetAttribute") || name.contains("OccupancyMax");
            self.uses_heap |=
                ["malloc", "free", "__cudaCDP2Malloc", "__nv_aligned_device_malloc"].contains(&name);
            return Some(name);
        } else if after(".extern").is_none() {
            let rest = after(".global").or_else(|| after(".const"))?;
            let type_at = rest.iter().position(|word| type_size(word).is_some())?;
            let lanes =
                rest[..type_at].iter().filter_map(|word| word.strip_prefix(".v")?.parse::<u64>().ok());
            let lengths = rest[type_at..].iter().filter_map(|word| word.parse().ok());
            let bytes = lanes.chain(lengths).fold(type_size(rest[type_at])?, u64::saturating_mul);
            let constant = after(".const").is_some();
            self.variables
                .insert(rest.get(type_at + 1)?.to_string(), Declaration { bytes, constant, has_initializer });
        }
        None
    }
}

fn type_size(word: &str) -> Option<u64> {
    Some(word.strip_prefix('.')?.strip_prefix(['b', 'u', 's', 'f'])?.parse::<u64>().ok()? / 8)
}

/// Where a variable of a module really lives.
#[derive(Clone, Copy)]
pub struct Home {
    pub address: DeviceAddress,
    pub declaration: Declaration,
}

/// Makes the code use each global variable at its home, and initialisers point there.
///
/// Declarations stay, so that the driver still works out first values. Code keeps reading the module's own copy
/// of a constant, which is what makes constant memory fast.
pub fn rehome(ptx: &str, homes: &HashMap<&str, Home>) -> String {
    let (mut patched, mut copied) = (String::with_capacity(ptx.len()), 0);
    // PTX allows no number as a global address, so each function gets a register for each one that it needs.
    let (mut body_start, mut registers) = (0, Vec::new());
    let mut before = [Token { text: "", start: 0, scope: Scope::Module }; 2];
    let is_global_zeros = |home: &Home| !home.declaration.constant && !home.declaration.has_initializer;
    let mut tokens = tokens(ptx);
    while let Some(token) = tokens.next() {
        let mut replace = |from: usize, to: usize, text: &str| {
            patched.extend([&ptx[copied..from], text]);
            copied = to;
        };
        let end = token.start + token.text.len();
        match (token.scope, before[1].text, homes.get(token.text)) {
            (Scope::Body, ..) if before[1].scope == Scope::Module => {
                replace(end, end, "");
                body_start = patched.len();
            }
            (Scope::Body, "[", Some(&Home { address, declaration })) if !declaration.constant => {
                replace(token.start, end, &format!("%home_{:x}_", address.0));
                if !registers.contains(&address) {
                    registers.push(address);
                    let set_up = format!(" .reg .b64 %home_{0:x}_; mov.u64 %home_{0:x}_, {0};", address.0);
                    patched.insert_str(body_start, &set_up);
                }
            }
            (Scope::Initializer, "(", Some(home)) if before[0].text == "generic" => {
                let close = tokens.next().map_or(end, |close| close.start + close.text.len());
                replace(before[0].start, close, &home.address.0.to_string());
            }
            (Scope::Body, ",", Some(home)) | (Scope::Initializer, _, Some(home))
                if !home.declaration.constant =>
            {
                replace(token.start, end, &home.address.0.to_string());
            }
            // The module's own copy of an array of zeros is never read, and may be huge.
            (Scope::Module, "[", _) if homes.get(before[0].text).is_some_and(is_global_zeros) => {
                replace(token.start, end, "1");
            }
            (Scope::Module, ..) => registers.clear(),
            _ => {}
        }
        before = [before[1], token];
    }
    patched + &ptx[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODULE: &str = "\
.extern .func (.param .b64 r) malloc (.param .b64 n);
.visible .global .align 4 .u32 ret = 7; // ret
.const .align 4 .b8 w[12] = {0, 0, 128, 63};
.global .attribute(.managed) .align 8 .u64 p[2] = {generic(ret)+4, generic(w)};
.global .align 4 .b8 big[4096];
.extern .global .u32 elsewhere;
.visible .entry k(.param .u64 k_param_0) .maxntid 64, 2, 1 {
ld.global.u32 %r1, [ret+4]; @%p1 st.global.v2.u32 [ret], {%r1, %r1};
mov.u64 %rd1, ret; mov.u64 %rd2, w; ret; }
.section .debug_info { .b64 ret }
";

    #[test]
    fn an_outline_has_sizes_bounds_and_services() {
        let outline = Outline::of(MODULE);
        let declared = |name: &str| outline.variables.get(name).map(|found| (found.bytes, found.constant));
        assert_eq!(
            ["ret", "w", "p", "elsewhere"].map(declared),
            [Some((4, false)), Some((12, true)), Some((16, false)), None]
        );
        assert_eq!(outline.bounds["k"], Bounds { max_threads: Some(128), required_block: None });
        assert!(outline.uses_heap && !outline.has_function_pointers && !outline.asks_about_device);
        assert!(
            Outline::of(".extern .func (.param .b32 r) __cudaCDP2DeviceGetAttribute();").asks_about_device
        );
        assert!(Outline::of(".func f(); .global .u64 table[1] = {f};").has_function_pointers);
        assert!(Outline::of(".func f(); .entry k() { mov.u64 %rd1, f; }").has_function_pointers);
        assert!(!Outline::of(".func f(); .entry k() { mov.u32 %r1, 1; call f; }").has_function_pointers);
    }

    #[test]
    fn only_uses_of_a_variable_are_patched() {
        let declared = Outline::of(MODULE).variables;
        let home =
            |name, address| (name, Home { address: DeviceAddress(address), declaration: declared[name] });
        let patched = rehome(MODULE, &HashMap::from([home("ret", 256), home("w", 512), home("big", 1024)]));
        let changed: Vec<_> =
            patched.lines().filter(|line| !MODULE.lines().any(|old| old == *line)).collect();
        assert_eq!(
            changed,
            [
                ".global .attribute(.managed) .align 8 .u64 p[2] = {256+4, 512};",
                ".global .align 4 .b8 big[1];",
                ".visible .entry k(.param .u64 k_param_0) .maxntid 64, 2, 1 { .reg .b64 %home_100_; mov.u64 %home_100_, 256;",
                "ld.global.u32 %r1, [%home_100_+4]; @%p1 st.global.v2.u32 [%home_100_], {%r1, %r1};",
                "mov.u64 %rd1, 256; mov.u64 %rd2, w; ret; }",
            ]
        );
    }
}
