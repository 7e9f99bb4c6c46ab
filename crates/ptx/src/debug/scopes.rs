//! A function's scopes, its variables, and where each variable is kept.

use super::entries::{Entries, Entry, Location};
use super::{TYPE_MARKER, types};
use warpbook_model::DataType;

/// A function's body, a block in braces, or the body of an inlined callee.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    /// The index of the scope around it. Only the first, which is the function's own, has none.
    pub parent: Option<usize>,
    /// The labels that its code starts and ends at.
    pub labels: Option<(String, String)>,
    pub inlined: Option<InlinedCall>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InlinedCall {
    pub callee: String,
    /// The number of the `.file` that the call is in.
    pub file: u32,
    pub line: u32,
}

/// A parameter or a local variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScopedVariable {
    pub name: String,
    pub data_type: DataType,
    pub scope: usize,
    pub is_parameter: bool,
    /// The number of the `.file` that declares it, or 0 for `this`.
    pub file: u32,
    pub line: u32,
    pub storage: Storage,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Storage {
    /// Each register that holds it at some time, such as `%r5`. One that joins two paths may hold another variable
    /// on the other path.
    Registers(Vec<String>),
    /// Bytes from the start of the function's depot.
    Depot(u64),
    /// The index of one of the function's parameters, which is read in place.
    Parameter(usize),
    /// The bits of a value that the compiler has worked out.
    Constant(u64),
    /// The compiler does not say, as for a `bool` that is never tested.
    Unknown,
}

fn storage(entry: &Entry<'_>) -> Option<Storage> {
    Some(match (entry.location, entry.constant) {
        _ if !entry.registers.is_empty() => Storage::Registers(entry.registers.clone()),
        (Some(Location::Depot(offset)), _) => Storage::Depot(offset),
        // Any other symbol is a static or shared variable, which belongs to the module.
        (Some(Location::Symbol(symbol)), _) => {
            Storage::Parameter(symbol.rsplit_once("_param_")?.1.parse().ok()?)
        }
        (_, Some(bits)) => Storage::Constant(bits),
        _ => Storage::Unknown,
    })
}

/// Each scope comes after its parent. The variables are in the order of their declarations.
pub(super) fn of(entries: &Entries<'_>, function: &Entry<'_>) -> (Vec<Scope>, Vec<ScopedVariable>) {
    let (mut scopes, mut variables, mut pending) = (vec![Scope::default()], Vec::new(), vec![(0, function)]);
    while let Some((scope, parent)) = pending.pop() {
        for entry in entries.children(parent) {
            let name = entries.name(entry).unwrap_or_default();
            match entry.tag {
                gimli::DW_TAG_lexical_block | gimli::DW_TAG_inlined_subroutine => {
                    let inlined =
                        entry.call.map(|(file, line)| InlinedCall { callee: name.into(), file, line });
                    let labels = entry.labels.map(|(start, end)| (start.into(), end.into()));
                    pending.push((scopes.len(), entry));
                    scopes.push(Scope { parent: Some(scope), labels, inlined });
                }
                gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter
                    if !name.is_empty() && !name.starts_with(TYPE_MARKER) =>
                {
                    let place = |entry: &Entry<'_>| Some((entry.file?, entry.line as u32));
                    let (file, line) = entries.inherited(entry, place).unwrap_or_default();
                    variables.extend(storage(entry).map(|storage| ScopedVariable {
                        name: name.into(),
                        data_type: types::of(entries, entry),
                        scope,
                        is_parameter: entry.tag == gimli::DW_TAG_formal_parameter,
                        file,
                        line,
                        storage,
                    }));
                }
                _ => {}
            }
        }
    }
    variables.sort_by_key(|variable| (!variable.is_parameter, variable.line));
    (scopes, variables)
}
