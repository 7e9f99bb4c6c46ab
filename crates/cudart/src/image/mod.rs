//! A program's device code, and the kernels and variables that its host code names by address.
//!
//! Each unit becomes a module of the worker's when it is first used. Modules share a variable by its name, so
//! relocatable units that are linked into several modules still have one copy of each.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::Arc;
use warpbook_model::{
    CompiledKernel, CompiledModule, DataType, ErrorCode, Failure, KernelId, ModuleId, Scalar, Symbol,
    Variable,
};
use warpbook_ptx::debug::{DebugInfo, kernel_name, source_name};
use warpbook_ptx::{Outline, VariableOutline};

type Result<T> = std::result::Result<T, Failure>;

struct Unit {
    ptx: String,
    debug_ptx: String,
    is_relocatable: bool,
    contents: OnceCell<Result<Contents>>,
    module: OnceCell<Result<Arc<CompiledModule>>>,
}

/// What a unit itself defines.
struct Contents {
    /// The size of each parameter, by the kernel's entry.
    kernels: HashMap<String, Vec<u64>>,
    /// By the name in the source, since a private name may differ between the two builds.
    debug_entries: HashMap<String, String>,
    names: DebugInfo,
    /// With its size.
    variables: Vec<(Variable, u64)>,
    constant_bytes: u64,
    architecture: u32,
}

/// A kernel that the host code can launch.
pub struct Launchable {
    pub kernel: CompiledKernel,
    pub parameter_bytes: Vec<u64>,
    pub constant_bytes: u64,
    /// Such as 90.
    pub architecture: u32,
}

#[derive(Default)]
pub struct Image {
    units: Vec<Unit>,
    /// By the address that stands for it on the host: its unit, and its name in the PTX.
    registered: HashMap<u64, (usize, String)>,
}

impl Unit {
    fn read(&self, index: usize) -> Result<Contents> {
        let (outline, debug_outline) = (Outline::of(&self.ptx), Outline::of(&self.debug_ptx));
        // Without names, findings show addresses.
        let names = DebugInfo::read(&self.debug_ptx).unwrap_or_default();
        let debug_symbols: HashMap<_, _> = (debug_outline.kernels.iter().map(|it| &it.entry))
            .chain(debug_outline.variables.iter().map(|it| &it.symbol))
            .map(|it| (source_name(it), it.clone()))
            .collect();
        let is_named = |it: &&VariableOutline| !it.symbol.starts_with('$') && !it.symbol.starts_with("_ZT");
        let variable = |declared: &VariableOutline| {
            let (name, symbol) = (source_name(&declared.symbol), declared.symbol.clone());
            let debug_symbol = debug_symbols.get(&name).unwrap_or(&symbol).clone();
            let bytes = || DataType::Array { of: DataType::Scalar(Scalar::U8).into(), len: declared.bytes };
            let data_type =
                names.variables.get(&debug_symbol).map_or_else(bytes, |known| known.data_type.clone());
            let is_shared = self.is_relocatable && declared.is_visible;
            let definition = if is_shared { 0 } else { index as u64 + 1 };
            (Variable { name, definition, symbol, debug_symbol, data_type }, declared.bytes)
        };
        Ok(Contents {
            kernels: (outline.kernels.iter())
                .map(|it| (it.entry.clone(), it.parameters.iter().map(|it| it.size()).collect()))
                .collect(),
            variables: outline.variables.iter().filter(is_named).map(variable).collect(),
            constant_bytes: outline.constant_bytes(),
            architecture: outline.header.target_number(),
            debug_entries: debug_symbols,
            names,
        })
    }
}

impl Image {
    /// Returns the unit's handle.
    pub fn add_unit(&mut self, ptx: String, debug_ptx: String, is_relocatable: bool) -> u64 {
        self.units.push(Unit {
            ptx,
            debug_ptx,
            is_relocatable,
            contents: OnceCell::new(),
            module: OnceCell::new(),
        });
        self.units.len() as u64
    }

    pub fn register(&mut self, unit: u64, address: u64, name: String) {
        if (1..=self.units.len() as u64).contains(&unit) {
            self.registered.entry(address).or_insert((unit as usize - 1, name));
        }
    }

    fn contents(&self, unit: usize) -> Result<&Contents> {
        self.units[unit].contents.get_or_init(|| self.units[unit].read(unit)).as_ref().map_err(Clone::clone)
    }

    /// The unit, and then those that it takes definitions from, directly or not.
    fn members(&self, unit: usize) -> Vec<usize> {
        let mut members = vec![unit];
        if self.units[unit].is_relocatable && self.units.len() > 1 {
            // The `-G` build has everything that the other has.
            let names: Vec<_> = self.units.iter().map(|unit| Outline::of(&unit.debug_ptx)).collect();
            while let Some(next) = (0..self.units.len()).find(|other| {
                let is_needed =
                    members.iter().any(|&member| !names[member].needs.is_disjoint(&names[*other].offers));
                is_needed && self.units[*other].is_relocatable && !members.contains(other)
            }) {
                members.push(next);
            }
        }
        members
    }

    fn module(&self, unit: usize) -> Result<Arc<CompiledModule>> {
        let build = || {
            let members = self.members(unit);
            let mut variables: Vec<Variable> = Vec::new();
            for &member in &members {
                for (variable, _) in &self.contents(member)?.variables {
                    if variables.iter().all(|known| known.symbol != variable.symbol) {
                        variables.push(variable.clone());
                    }
                }
            }
            let join = |text: fn(&Unit) -> &str| match members[..] {
                [only] => text(&self.units[only]).to_owned(),
                _ => warpbook_ptx::link(
                    &members.iter().map(|&member| text(&self.units[member])).collect::<Vec<_>>(),
                ),
            };
            Ok(Arc::new(CompiledModule {
                id: ModuleId(unit as u64),
                ptx: join(|unit| &unit.ptx),
                debug_ptx: Some(join(|unit| &unit.debug_ptx)),
                variables,
                relocatable: self.units[unit].is_relocatable,
                max_registers: None,
            }))
        };
        self.units[unit].module.get_or_init(build).clone()
    }

    pub fn kernel(&self, address: u64) -> Result<Launchable> {
        let unknown =
            || Failure::new(ErrorCode::INVALID_RESOURCE_HANDLE, "the function is not a `__global__` one");
        let (unit, entry) = self.registered.get(&address).ok_or_else(unknown)?;
        let contents = self.contents(*unit)?;
        let parameter_bytes = contents.kernels.get(entry).ok_or_else(unknown)?.clone();
        let debug_entry = match contents.names.functions.contains_key(entry) {
            true => entry.clone(),
            false => contents.debug_entries.get(&source_name(entry)).unwrap_or(entry).clone(),
        };
        let kernel = CompiledKernel {
            id: KernelId(address),
            name: kernel_name(entry),
            entry: entry.clone(),
            parameters: contents
                .names
                .functions
                .get(&debug_entry)
                .map(|it| it.parameters.clone())
                .unwrap_or_default(),
            debug_entry,
            module: self.module(*unit)?,
        };
        let Contents { constant_bytes, architecture, .. } = *contents;
        Ok(Launchable { kernel, parameter_bytes, constant_bytes, architecture })
    }

    /// The variable and its size, if the address stands for one.
    pub fn symbol(&self, address: u64) -> Result<Option<(Symbol, u64)>> {
        let Some((unit, name)) = self.registered.get(&address) else { return Ok(None) };
        let others = (0..self.units.len()).filter(|&other| self.units[other].is_relocatable);
        for unit in std::iter::once(*unit).chain(others) {
            if let Some((variable, bytes)) =
                self.contents(unit)?.variables.iter().find(|(it, _)| it.symbol == *name)
            {
                return Ok(Some((Symbol { variable: variable.clone(), module: self.module(unit)? }, *bytes)));
            }
        }
        Ok(None)
    }
}
