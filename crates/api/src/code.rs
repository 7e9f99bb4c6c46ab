//! A program's device code, and the kernels and variables that its host code names by address.
//!
//! Each unit becomes a module of the context's when it is first used. Modules share a variable by its name, so
//! relocatable units that are linked into several modules still have one copy of each.

use crate::calls::Address;
use crate::channel::{Result, fail};
use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::Arc;
use warpbook_model::{
    CompiledKernel, CompiledModule, DataType, ErrorCode, KernelId, ModuleId, Scalar, Symbol, Variable,
};
use warpbook_ptx::debug::{DebugInfo, kernel_name, source_name};
use warpbook_ptx::{Outline, VariableOutline};

/// The device code of one source file.
struct Unit {
    ptx: String,
    debug_ptx: String,
    is_relocatable: bool,
    outline: OnceCell<Outline>,
    names: OnceCell<Names>,
    module: OnceCell<Arc<CompiledModule>>,
}

/// What a unit's `-G` build adds.
struct Names {
    outline: Outline,
    /// By the name in the source, since a private name may differ between the two builds.
    symbols: HashMap<String, String>,
    /// Without it, findings show addresses.
    info: DebugInfo,
}

impl Unit {
    fn outline(&self) -> &Outline {
        self.outline.get_or_init(|| Outline::of(&self.ptx))
    }

    fn names(&self) -> &Names {
        self.names.get_or_init(|| {
            let outline = Outline::of(&self.debug_ptx);
            let symbols = outline
                .kernels
                .iter()
                .map(|it| &it.entry)
                .chain(outline.variables.iter().map(|it| &it.symbol));
            let symbols = symbols.map(|it| (source_name(it), it.clone())).collect();
            Names { outline, symbols, info: DebugInfo::read(&self.debug_ptx).unwrap_or_default() }
        })
    }

    /// Those of the source, each with its size. The compiler's own strings and tables are left out.
    fn variables(&self, index: usize) -> impl Iterator<Item = (Variable, u64)> {
        let is_named = |it: &&VariableOutline| !it.symbol.starts_with('$') && !it.symbol.starts_with("_ZT");
        self.outline().variables.iter().filter(is_named).map(move |declared| {
            let (name, symbol, names) =
                (source_name(&declared.symbol), declared.symbol.clone(), self.names());
            let debug_symbol = names.symbols.get(&name).unwrap_or(&symbol).clone();
            let bytes = || DataType::Array { of: DataType::Scalar(Scalar::U8).into(), len: declared.bytes };
            let data_type =
                names.info.variables.get(&debug_symbol).map_or_else(bytes, |known| known.data_type.clone());
            let definition = if self.is_relocatable && declared.is_visible { 0 } else { index as u64 + 1 };
            (Variable { name, definition, symbol, debug_symbol, data_type }, declared.bytes)
        })
    }
}

#[derive(Default)]
pub struct DeviceCode {
    units: Vec<Unit>,
    /// The latest unit that each of the stub's handles stood for. On a GPU, all the relocatable ones share a handle.
    handles: HashMap<u64, usize>,
    /// By the address that stands for it on the host: its unit, and its name in the PTX.
    symbols: HashMap<Address, (usize, String)>,
    /// The host code's pointer to each `__managed__` variable.
    pub managed: Vec<Address>,
}

impl DeviceCode {
    pub fn add_unit(&mut self, handle: u64, ptx: String, debug_ptx: String, is_relocatable: bool) {
        self.handles.insert(handle, self.units.len());
        let (outline, names, module) = Default::default();
        self.units.push(Unit { ptx, debug_ptx, is_relocatable, outline, names, module });
    }

    /// A unit registers its kernels and variables right after itself.
    pub fn add_symbol(&mut self, handle: u64, address: Address, name: String, is_managed: bool) {
        if let Some(&unit) = self.handles.get(&handle) {
            self.symbols.entry(address).or_insert((unit, name));
            self.managed.extend(is_managed.then_some(address));
        }
    }

    pub fn outline(&self, handle: u64) -> Option<&Outline> {
        Some(self.units[*self.handles.get(&handle)?].outline())
    }

    /// The address that stands for a kernel or a variable, which is `fresh` unless it has one already.
    pub fn address_of(&mut self, handle: u64, name: &str, fresh: Address) -> Address {
        let is_it =
            |(unit, symbol): &(usize, String)| Some(unit) == self.handles.get(&handle) && symbol == name;
        let address =
            self.symbols.iter().find(|(_, known)| is_it(known)).map_or(fresh, |(&address, _)| address);
        self.add_symbol(handle, address, name.into(), false);
        address
    }

    /// The unit, and then those that it takes definitions from, directly or not.
    fn members(&self, unit: usize) -> Vec<usize> {
        // The `-G` build has everything that the other has.
        let (mut members, outline) = (vec![unit], |unit: usize| &self.units[unit].names().outline);
        while let Some(next) = (0..self.units.len()).find(|other| {
            let can_link = self.units[unit].is_relocatable
                && self.units[*other].is_relocatable
                && !members.contains(other);
            can_link
                && members.iter().any(|&member| !outline(member).needs.is_disjoint(&outline(*other).offers))
        }) {
            members.push(next);
        }
        members
    }

    fn module(&self, unit: usize) -> Arc<CompiledModule> {
        let build = || {
            let (members, mut variables) = (self.members(unit), Vec::<Variable>::new());
            for (variable, _) in members.iter().flat_map(|&member| self.units[member].variables(member)) {
                if variables.iter().all(|known| known.symbol != variable.symbol) {
                    variables.push(variable);
                }
            }
            let join = |text: fn(&Unit) -> &str| match members[..] {
                [only] => text(&self.units[only]).to_owned(),
                _ => warpbook_ptx::link(
                    &members.iter().map(|&member| text(&self.units[member])).collect::<Vec<_>>(),
                ),
            };
            let (ptx, debug_ptx) =
                (join(|unit| &unit.ptx), Some(join(|unit| &unit.debug_ptx)).filter(|it| !it.is_empty()));
            let relocatable = self.units[unit].is_relocatable;
            Arc::new(CompiledModule {
                id: ModuleId(unit as u64),
                ptx,
                debug_ptx,
                variables,
                relocatable,
                max_registers: None,
            })
        };
        self.units[unit].module.get_or_init(build).clone()
    }

    /// The index of the kernel's unit, and its outline there.
    fn find_kernel(&self, function: Address) -> Result<(usize, &warpbook_ptx::KernelOutline)> {
        let found = self.symbols.get(&function).and_then(|(unit, entry)| {
            Some((*unit, self.units[*unit].outline().kernels.iter().find(|kernel| kernel.entry == *entry)?))
        });
        found.map_or_else(
            || fail(ErrorCode::INVALID_RESOURCE_HANDLE, "the function is not a `__global__` one"),
            Ok,
        )
    }

    pub fn parameter_sizes(&self, function: Address) -> Result<Vec<u32>> {
        Ok(self.find_kernel(function)?.1.parameters.iter().map(|parameter| parameter.size() as u32).collect())
    }

    pub fn kernel_name(&self, function: Address) -> Option<String> {
        self.symbols.get(&function).map(|(_, entry)| kernel_name(entry))
    }

    pub fn kernel(&self, function: Address) -> Result<CompiledKernel> {
        let (unit, entry) = self.find_kernel(function).map(|(unit, kernel)| (unit, kernel.entry.clone()))?;
        let Names { symbols, info, .. } = self.units[unit].names();
        let renamed = symbols.get(&source_name(&entry)).filter(|_| !info.functions.contains_key(&entry));
        let debug_entry = renamed.unwrap_or(&entry).clone();
        let parameters = info.functions.get(&debug_entry).map(|it| it.parameters.clone()).unwrap_or_default();
        Ok(CompiledKernel {
            id: KernelId(function),
            name: kernel_name(&entry),
            entry,
            debug_entry,
            parameters,
            module: self.module(unit),
        })
    }

    /// The variable and its size, if the address stands for one.
    pub fn variable(&self, address: Address) -> Option<(Symbol, u64)> {
        let (own, name) = self.symbols.get(&address)?;
        let others = (0..self.units.len()).filter(|&other| self.units[other].is_relocatable);
        std::iter::once(*own).chain(others).find_map(|unit| {
            let (variable, bytes) = self.units[unit].variables(unit).find(|(it, _)| it.symbol == *name)?;
            Some((Symbol { variable, module: self.module(unit) }, bytes))
        })
    }
}
