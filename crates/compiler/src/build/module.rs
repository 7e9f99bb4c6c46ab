//! Makes a module of a slice's two builds.

use crate::cache::Key;
use crate::store::Definition;
use crate::store::slice::Slice;
use crate::syntax::entities::{Role, simple_name};
use crate::syntax::source::Source;
use crate::{CompileError, Diagnostic};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use warpbook_model::{CompiledKernel, CompiledModule, DataType, KernelId, ModuleId, Scalar, Variable};
use warpbook_ptx::debug::{DebugInfo, source_name};

/// A variable that holds the address of a template's instance, which makes the compiler emit it and name it.
pub(crate) const PROBE: &str = "__warpbook_probe";

/// The compilers put their working folder before the names that `#line` gave.
pub(super) fn restore_file_names(ptx: &str, unit: &Source) -> String {
    let mut names: Vec<_> = unit.files().collect::<HashSet<_>>().into_iter().collect();
    names.sort_by_key(|name| std::cmp::Reverse(name.len()));
    let mut restored = String::with_capacity(ptx.len());
    for line in ptx.split_inclusive('\n') {
        let path = line.trim_start().starts_with(".file").then(|| line.split('"').nth(1)).flatten();
        let ends_in =
            |path: &str, name: &str| path.strip_suffix(name).is_some_and(|folder| folder.ends_with('/'));
        match path.and_then(|path| Some((path, names.iter().find(|name| ends_in(path, name))?))) {
            Some((path, name)) => restored.push_str(&line.replacen(path, name, 1)),
            None => restored.push_str(line),
        }
    }
    restored
}

/// The top-level names of a PTX text.
#[derive(Default)]
struct Outline<'a> {
    entries: Vec<&'a str>,
    functions: HashSet<&'a str>,
    external: Vec<&'a str>,
    /// Each global or constant variable's symbol, its declaration, and its initialiser.
    variables: Vec<(&'a str, &'a str, &'a str)>,
}

impl<'a> Outline<'a> {
    fn of(ptx: &'a str) -> Self {
        let mut outline = Self::default();
        for line in ptx.lines().filter(|line| line.starts_with('.') && !line.starts_with(".b")) {
            let (declared, value) = line.split_once('=').unwrap_or((line, ""));
            let has = |directive| declared.split_whitespace().any(|word| word == directive);
            let last = declared
                .trim_end_matches(['(', ')', ';', ' '])
                .rsplit([' ', '\t'])
                .next()
                .unwrap_or_default();
            let symbol = last.split('[').next().unwrap_or_default();
            if has(".entry") || has(".func") {
                let is_new = outline.functions.insert(symbol);
                outline.entries.extend((is_new && has(".entry") && !has(".extern")).then_some(symbol));
                outline.external.extend(has(".extern").then_some(symbol));
            } else if has(".global") || has(".const") {
                outline.variables.push((symbol, declared, value));
            }
        }
        outline
    }

    fn probed(&self) -> Option<&'a str> {
        let (.., value) = self.variables.iter().find(|(symbol, ..)| *symbol == PROBE)?;
        words(value).find(|word| self.functions.contains(word))
    }

    /// Variables by their names in the source, numbered where a function has several of one name. Those that hold
    /// the addresses of functions mean nothing in another module.
    fn shareable(&self) -> Vec<(String, &'a str, &'a str)> {
        let mut counts = HashMap::new();
        let mut found = Vec::new();
        for (symbol, declared, value) in &self.variables {
            if !words(value).any(|word| self.functions.contains(word) || word.starts_with("_ZTV")) {
                let name = source_name(symbol);
                let count: &mut u32 = counts.entry(name.clone()).or_default();
                *count += 1;
                found.push((if *count == 1 { name } else { format!("{name}#{count}") }, *symbol, *declared));
            }
        }
        found
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '$')
}

/// A name without its return type, template arguments and parameters: `ns::f` for `void ns::f<int>(int)::n`.
pub(crate) fn bare_name(name: &str) -> String {
    let mut depth = 0;
    let outside_brackets = name.chars().filter(|c| {
        let was = depth;
        depth += i32::from(*c == '<') - i32::from(*c == '>');
        was == 0 && depth == 0
    });
    let head: String = outside_brackets.take_while(|c| *c != '(').collect();
    head.rsplit(' ').next().unwrap_or_default().into()
}

fn owner<'a>(name: &str, slice: &Slice<'a>) -> Option<&'a Definition> {
    let bare = bare_name(name);
    let local = simple_name(name).split('#').next().unwrap_or_default();
    slice.members.iter().rev().copied().find(|member| {
        let mut entities = member.entities().filter(|entity| !entity.is_prototype);
        if bare != name && member.declaration.statics.iter().any(|known| known == local) {
            let function = name.rsplit_once("::").map_or(String::new(), |(function, _)| bare_name(function));
            entities
                .map(|entity| bare_name(&entity.name))
                .any(|own| function == own || function.starts_with(&format!("{own}::")))
        } else if member.declaration.statics.iter().any(|known| known == local) && name != local {
            // An `extern "C"` function's name has no parameters.
            entities.any(|entity| name == format!("{}::{local}", entity.name))
        } else {
            entities.any(|entity| entity.role == Role::DeviceVariable && entity.name == bare)
        }
    })
}

/// The bytes that a declaration such as `.global .align 4 .b8 x[12]`  takes.
pub(super) fn size_of_declared(declared: &str) -> u64 {
    let bits = declared
        .split_whitespace()
        .filter_map(|word| word.strip_prefix('.')?.get(1..)?.parse::<u64>().ok())
        .next_back();
    let count = declared.split(['[', ']']).nth(1).and_then(|count| count.parse().ok()).unwrap_or(1);
    (bits.unwrap_or(8) / 8).saturating_mul(count)
}

/// The type of a variable that the DWARF does not know.
fn raw_bytes(declared: &str) -> DataType {
    DataType::Array { of: Box::new(DataType::Scalar(Scalar::U8)), len: size_of_declared(declared) }
}

pub(crate) struct Assembled {
    pub module: Arc<CompiledModule>,
    /// Every kernel, named as the demangler has it.
    pub kernels: Vec<CompiledKernel>,
    /// The entry that the probe points to.
    pub probed: Option<String>,
}

pub(crate) fn assemble(ptx: &str, debug_ptx: &str, slice: &Slice<'_>) -> Result<Assembled, CompileError> {
    let (outline, debug_outline) = (Outline::of(ptx), Outline::of(debug_ptx));
    require_definitions(&debug_outline, slice)?;
    let info = DebugInfo::read(debug_ptx).map_err(|error| CompileError::Tool(error.to_string()))?;
    let debug_symbols: HashMap<_, _> =
        debug_outline.shareable().into_iter().map(|(name, symbol, _)| (name, symbol)).collect();
    let mut variables = Vec::new();
    for (name, symbol, declared) in outline.shareable() {
        let (Some(owner), Some(debug_symbol)) = (owner(&name, slice), debug_symbols.get(&name)) else {
            continue;
        };
        let data_type = info
            .variables
            .get(*debug_symbol)
            .map_or_else(|| raw_bytes(declared), |known| known.data_type.clone());
        // A flag or a new struct can change a variable's layout, and the old storage would not fit.
        let definition = Key::default().with(format!("{} {data_type:?}", owner.order)).number();
        variables.push(Variable {
            name,
            definition,
            symbol: symbol.into(),
            debug_symbol: (*debug_symbol).into(),
            data_type,
        });
    }
    let max_registers = slice.flags.max_registers;
    let key = Key::default().with(ptx).with(debug_ptx).with(format!("{variables:?} {max_registers:?}"));
    let module = Arc::new(CompiledModule {
        id: ModuleId(key.number()),
        ptx: without_probe(ptx),
        debug_ptx: Some(without_probe(debug_ptx)),
        variables,
        relocatable: slice.flags.relocatable == Some(true),
        max_registers,
    });
    let debug_entries: HashMap<_, _> =
        debug_outline.entries.iter().map(|entry| (source_name(entry), *entry)).collect();
    let kernel = |entry: &&str| {
        let name = source_name(entry);
        let debug_entry = *debug_entries.get(&name)?;
        let parameters = info.functions.get(debug_entry)?.parameters.clone();
        let (id, module) = (KernelId(key.with(entry).number()), module.clone());
        Some(CompiledKernel {
            id,
            name,
            entry: (*entry).into(),
            debug_entry: debug_entry.into(),
            parameters,
            module,
        })
    };
    let kernels = outline.entries.iter().filter_map(kernel).collect();
    Ok(Assembled { kernels, probed: outline.probed().map(String::from), module })
}

/// The DWARF refers to the probe, so it stays, but as a variable that points nowhere.
fn without_probe(ptx: &str) -> String {
    let mut ptx = ptx.to_owned();
    if let Some(name) = ptx.find(&format!("{PROBE} = ")) {
        let start = name + PROBE.len();
        let length = ptx[start..].find(';').unwrap_or(0);
        ptx.replace_range(start..start + length, "");
    }
    ptx
}

/// The compilers leave a missing definition to the linker, whose error would name no line.
fn require_definitions(outline: &Outline<'_>, slice: &Slice<'_>) -> Result<(), CompileError> {
    for symbol in &outline.external {
        let name = source_name(symbol);
        let bare = bare_name(&name);
        let declares = |member: &&&Definition| {
            member.entities().any(|own| {
                (own.is_prototype && own.name == bare)
                    || (own.role == Role::Type && bare.starts_with(&format!("{}::", own.name)))
            })
        };
        let is_provided = ["malloc", "free", "vprintf"].contains(symbol);
        if let Some(member) = slice.members.iter().find(declares).filter(|_| !is_provided) {
            let message = format!("`{name}` is declared and called, but has no definition");
            return Err(Diagnostic::error(message, member.declaration.snippet.at.clone()).into());
        }
    }
    Ok(())
}
