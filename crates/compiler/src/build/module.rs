//! Makes a module of a slice's two builds.

use crate::store::Definition;
use crate::store::slice::Slice;
use crate::syntax::entities::{Role, simple_name};
use crate::syntax::source::Source;
use crate::{CompileError, Diagnostic};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use warpbook_model::{CompiledKernel, CompiledModule, DataType, KernelId, ModuleId, Scalar, Variable};
use warpbook_ptx::debug::{DebugInfo, source_name};
use warpbook_ptx::{Outline, VariableOutline};
use warpbook_toolkit::cache::Key;

/// A variable that holds the address of a template's instance, which makes the compiler emit it and name it.
pub(crate) const PROBE: &str = "__warpbook_probe";

/// The compilers put their working folder before the names that `#line` gave.
pub(super) fn restore_file_names(ptx: &str, unit: &Source) -> String {
    let mut names: Vec<_> = unit.files().collect::<HashSet<_>>().into_iter().collect();
    names.sort_by_key(|name| std::cmp::Reverse(name.len()));
    warpbook_ptx::rename_files(ptx, |path| {
        names.iter().copied().find(|name| path.strip_suffix(name).is_some_and(|folder| folder.ends_with('/')))
    })
}

/// Variables by their names in the source, numbered where a function has several of one name. Those that hold the
/// addresses of functions mean nothing in another module.
fn shareable(outline: &Outline) -> Vec<(String, &VariableOutline)> {
    let is_code = |symbol: &String| outline.functions.contains(symbol) || symbol.starts_with("_ZTV");
    let mut counts = HashMap::new();
    let name = |variable: &VariableOutline| {
        let name = source_name(&variable.symbol);
        let count: &mut u32 = counts.entry(name.clone()).or_default();
        *count += 1;
        if *count == 1 { name } else { format!("{name}#{count}") }
    };
    let variables = outline.variables.iter().filter(|variable| !variable.points_to.iter().any(is_code));
    variables.clone().map(name).zip(variables).collect()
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

/// The type of a variable that the DWARF does not know.
fn raw_bytes(len: u64) -> DataType {
    DataType::Array { of: Box::new(DataType::Scalar(Scalar::U8)), len }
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
        shareable(&debug_outline).into_iter().map(|(name, variable)| (name, &variable.symbol)).collect();
    let mut variables = Vec::new();
    for (name, declared) in shareable(&outline) {
        let (Some(owner), Some(debug_symbol)) = (owner(&name, slice), debug_symbols.get(&name)) else {
            continue;
        };
        let data_type = info
            .variables
            .get(*debug_symbol)
            .map_or_else(|| raw_bytes(declared.bytes), |known| known.data_type.clone());
        // A flag or a new struct can change a variable's layout, and the old storage would not fit.
        let definition = Key::default().with(format!("{} {data_type:?}", owner.order)).number();
        variables.push(Variable {
            name,
            definition,
            symbol: declared.symbol.clone(),
            debug_symbol: (*debug_symbol).into(),
            data_type,
        });
    }
    let max_registers = slice.flags.max_registers;
    let key = Key::default().with(ptx).with(debug_ptx).with(format!("{variables:?} {max_registers:?}"));
    let probe = outline.variable(PROBE);
    // The DWARF refers to the probe, so it stays, but as a variable that points nowhere.
    let without_probe =
        |ptx| probe.map_or_else(|| String::from(ptx), |_| warpbook_ptx::without_initializer(ptx, PROBE));
    let module = Arc::new(CompiledModule {
        id: ModuleId(key.number()),
        ptx: without_probe(ptx),
        debug_ptx: Some(without_probe(debug_ptx)),
        variables,
        relocatable: slice.flags.relocatable == Some(true),
        max_registers,
    });
    let debug_entries: HashMap<_, _> =
        debug_outline.kernels.iter().map(|kernel| (source_name(&kernel.entry), &kernel.entry)).collect();
    let kernel = |entry: &String| {
        let name = source_name(entry);
        let debug_entry = *debug_entries.get(&name)?;
        let parameters = info.functions.get(debug_entry)?.parameters.clone();
        let (id, module) = (KernelId(key.with(entry).number()), module.clone());
        Some(CompiledKernel {
            id,
            name,
            entry: entry.clone(),
            debug_entry: debug_entry.into(),
            parameters,
            module,
        })
    };
    let kernels = outline.kernels.iter().filter_map(|it| kernel(&it.entry)).collect();
    Ok(Assembled { kernels, probed: probe.and_then(|probe| probe.points_to.first().cloned()), module })
}

/// The compilers leave a missing definition to the linker, whose error would name no line.
fn require_definitions(outline: &Outline, slice: &Slice<'_>) -> Result<(), CompileError> {
    for symbol in outline.needs.intersection(&outline.functions) {
        let name = source_name(symbol);
        let bare = bare_name(&name);
        let declares = |member: &&&Definition| {
            member.entities().any(|own| {
                (own.is_prototype && own.name == bare)
                    || (own.role == Role::Type && bare.starts_with(&format!("{}::", own.name)))
            })
        };
        let is_provided = ["malloc", "free", "vprintf"].contains(&symbol.as_str());
        if let Some(member) = slice.members.iter().find(declares).filter(|_| !is_provided) {
            let message = format!("`{name}` is declared and called, but has no definition");
            return Err(Diagnostic::error(message, member.declaration.snippet.at.clone()).into());
        }
    }
    Ok(())
}
