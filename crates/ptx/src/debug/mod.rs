//! The learner's names and types, from the DWARF sections of a `-G` build.

mod bools;
mod entries;
mod marks;
mod scopes;
mod sections;
mod types;

pub use marks::{Mark, marks};
pub use scopes::{InlinedCall, Scope, ScopedVariable, Storage};

use crate::Position;
use entries::{Entries, Entry, Location};
use gimli::{DW_TAG_formal_parameter, DW_TAG_subprogram};
use sections::Sections;
use std::collections::HashMap;
use std::fmt;
use warpbook_model::{DataType, Parameter};

/// NVRTC leaves a function's `static` and `__shared__` variables out of the DWARF. A local pointer to such a
/// variable's type, named by this prefix and the variable's name, stands in for it and costs no instruction.
pub const TYPE_MARKER: &str = "__warpbook_type_of_";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DebugInfo {
    /// Kernels and device functions, by their names in the PTX.
    pub functions: HashMap<String, Function>,
    /// Global, constant and shared variables, by their names in the PTX.
    pub variables: HashMap<String, Variable>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Function {
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// What lives in the function's local depot, inlined callees and inner scopes included, by offset.
    pub locals: Vec<Local>,
    pub scopes: Vec<Scope>,
    /// Its parameters and local variables, with the registers or the memory that hold them.
    pub variables: Vec<ScopedVariable>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Local {
    pub name: String,
    /// Bytes from the start of the depot.
    pub offset: u64,
    pub data_type: DataType,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    pub name: String,
    pub data_type: DataType,
    pub declared: Option<Position>,
}

/// The DWARF is malformed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DebugError(String);

impl fmt::Display for DebugError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the debug information cannot be read: {}", self.0)
    }
}

impl std::error::Error for DebugError {}

impl From<gimli::Error> for DebugError {
    fn from(error: gimli::Error) -> Self {
        Self(error.to_string())
    }
}

impl DebugInfo {
    /// PTX that was not built with `-G` gives an empty result.
    pub fn read(ptx: &str) -> Result<Self, DebugError> {
        let sections = Sections::assemble(ptx);
        let entries = Entries::parse(&sections)?;
        let mut info = Self::default();
        for entry in entries.all() {
            if entry.tag == DW_TAG_subprogram {
                info.add_function(&entries, entry);
            } else if let (gimli::DW_TAG_variable, Some(Location::Symbol(symbol))) =
                (entry.tag, entry.location)
            {
                let name = source_name(entries.name(entry).unwrap_or(symbol));
                let data_type = types::of(&entries, entry);
                let declared = entry.file.map(|file| Position { file, line: entry.line as u32, column: 0 });
                info.variables.insert(symbol.into(), Variable { name, data_type, declared });
            }
        }
        Ok(info)
    }

    fn add_function(&mut self, entries: &Entries<'_>, entry: &Entry<'_>) {
        let Some(symbol) = entries.inherited(entry, |entry| entry.linkage_name) else { return };
        let scope = entries.scope(entry);
        self.add_marked_variables(entries, symbol, &scope);
        if !entry.has_code {
            return;
        }
        let name = |entry| entries.name(entry).unwrap_or_default().to_owned();
        // A function that is also inlined may list only the parameters that it uses; its origin lists all.
        let origin = entries.origin(entry).filter(|origin| origin.is_inlined).unwrap_or(entry);
        let parameters = entries
            .children(origin)
            .filter(|child| child.tag == DW_TAG_formal_parameter)
            .map(|child| Parameter { name: name(child), data_type: types::of(entries, child) })
            .collect();
        let mut locals = Vec::new();
        for local in scope {
            if let Some(Location::Depot(offset)) = local.location
                && !entries.name(local).is_some_and(|name| name.starts_with(TYPE_MARKER))
            {
                locals.push(Local { name: name(local), offset, data_type: types::of(entries, local) });
            }
        }
        locals.sort_by_key(|local| local.offset);
        let (scopes, variables) = scopes::of(entries, entry);
        self.functions
            .insert(symbol.into(), Function { name: name(entry), parameters, locals, scopes, variables });
    }

    fn add_marked_variables(&mut self, entries: &Entries<'_>, function: &str, scope: &[&Entry<'_>]) {
        let mut markers: Vec<_> =
            scope.iter().filter_map(|entry| Some((entry.name?.strip_prefix(TYPE_MARKER)?, *entry))).collect();
        markers.sort_by_key(|(name, entry)| (*name, entry.line));
        for namesakes in markers.chunk_by(|a, b| a.0 == b.0) {
            for (ordinal, (name, marker)) in namesakes.iter().enumerate() {
                if let DataType::Pointer { to, .. } = types::of(entries, marker) {
                    let variable = Variable { name: (*name).into(), data_type: *to, declared: None };
                    self.variables.entry(local_symbol(function, name, ordinal)).or_insert(variable);
                }
            }
        }
    }
}

/// The Itanium ABI's name for a static variable of a function, the `ordinal`th there to be called `name`.
fn local_symbol(function: &str, name: &str, ordinal: usize) -> String {
    let function = function.strip_prefix("_Z").map_or(format!("{}{function}", function.len()), str::to_owned);
    let discriminator = match ordinal {
        0 => String::new(),
        1..=10 => format!("_{}", ordinal - 1),
        _ => format!("__{}_", ordinal - 1),
    };
    format!("_ZZ{function}E{}{name}{discriminator}", name.len())
}

/// A name in the PTX as the source has it, without the namespaces that hide what is private to a unit.
pub fn source_name(symbol: &str) -> String {
    let symbol = without_unit_prefix(symbol).unwrap_or(symbol);
    let parsed = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten();
    let Some(mut name) = parsed.and_then(|parsed| parsed.demangle().ok()) else { return symbol.into() };
    for hidden in ["_INTERNAL_", "_GLOBAL__N_", "(anonymous namespace)"] {
        while let Some((start, length)) = name.find(hidden).and_then(|at| Some((at, name[at..].find("::")?)))
        {
            name.replace_range(start..start + length + 2, "");
        }
    }
    name
}

/// A kernel's name as a launch has it: `reduce<float>` for the entry of `void reduce<float>(float*)`.
pub fn kernel_name(entry: &str) -> String {
    let name = source_name(entry);
    let mut depth = 0;
    let parameters = name.char_indices().rev().find(|&(_, c)| {
        depth += i32::from(c == ')') - i32::from(c == '(');
        depth == 0
    });
    let end = parameters.filter(|_| name.ends_with(')')).map_or(name.len(), |(index, _)| index);
    name[..end].trim_start_matches("void ").into()
}

/// In relocatable code, a `static` name follows `__nv_static_`, a length and that many characters.
fn without_unit_prefix(symbol: &str) -> Option<&str> {
    let (length, rest) = symbol.strip_prefix("__nv_static_")?.split_once('_')?;
    rest.get(length.parse::<usize>().ok()?..)?.strip_prefix('_')
}
