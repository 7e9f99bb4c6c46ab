//! A notebook's CUDA: blocks go in, and kernels come out.

use crate::build::module::PROBE;
use crate::flags::Flags;
use crate::lookup::{self, Name, no_kernel, no_symbol};
use crate::slice_builder::{Remark, SliceBuilder};
use crate::store::slice::{Request, Widening};
use crate::store::{Definition, Store};
use crate::syntax::directives::Imposed;
use crate::syntax::entities::{Entity, Role};
use crate::syntax::macros::{Layers, Macros};
use crate::syntax::source::Source;
use crate::{CompileError, Diagnostic, Toolkit};
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use warpbook_model::{CompiledKernel, DataType, Failure, Symbol};
use warpbook_toolkit::cache::Cache;

/// The file that a launch's template arguments are said to come from.
const LAUNCH_FILE: &str = "warpbook-launch";

/// CUDA text as it was typed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Block {
    /// With `line` and `column`, which count from 1: where `text` starts. Diagnostics and the PTX's `.file` and
    /// `.loc` come back in these terms.
    pub file: String,
    pub line: u32,
    pub column: u32,
    pub text: String,
    /// They stay with the block's definitions, and win over those of [`Compiler::set_flags`].
    pub flags: Vec<String>,
}

/// Tells one definition of a name from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Defined {
    pub is_kernel: bool,
    order: u64,
}

pub struct Compiler {
    builder: SliceBuilder,
    store: Store,
    /// Answers that hold until the definitions, the flags or the architecture change.
    kernels: HashMap<(String, Vec<DataType>), Vec<CompiledKernel>>,
    symbols: HashMap<String, Symbol>,
}

impl Compiler {
    /// Slow builds are kept in the folder `cache`. While `cancel` is set, whatever must wait for a build gives
    /// [`CompileError::Cancelled`] and changes nothing; the caller clears it.
    pub fn new(toolkit: Toolkit, cache: Option<PathBuf>, cancel: Arc<AtomicBool>) -> Self {
        let builder = SliceBuilder::new(toolkit, cache.map(Cache::new), cancel);
        Self { builder, store: Store::default(), kernels: HashMap::new(), symbols: HashMap::new() }
    }

    pub fn toolkit(&self) -> &Toolkit {
        &self.builder.toolkit
    }

    /// The device's compute capability. Code is compiled for the newest that the toolkit knows and it can run.
    pub fn set_architecture(&mut self, capability: (u32, u32)) {
        if std::mem::replace(&mut self.builder.architecture, capability) != capability {
            self.forget_answers();
        }
    }

    /// The simulator has no instructions for textures, so code for it reads them as ordinary memory.
    pub fn emulate_textures(&mut self, is_on: bool) {
        if std::mem::replace(&mut self.builder.emulates_textures, is_on) != is_on {
            self.forget_answers();
        }
    }

    /// Sets the flags for every definition and launch from now on. A bad flag changes nothing.
    pub fn set_flags(&mut self, flags: Vec<String>) -> Result<(), Failure> {
        let flags = Flags::parse(&flags, self.toolkit())?;
        self.builder.remark_on_architecture(&flags);
        self.builder.flags = flags;
        self.builder.reported.clear();
        self.forget_answers();
        Ok(())
    }

    /// What there has been to tell since the last call.
    pub fn take_remarks(&mut self) -> Vec<Remark> {
        std::mem::take(&mut self.builder.remarks)
    }

    /// Forgets every definition, macro and flag, and keeps the builds.
    pub fn clear(&mut self) {
        (self.store, self.builder.flags) = Default::default();
        self.forget_answers();
    }

    /// The latest definition of each name.
    pub fn definitions(&self) -> BTreeMap<String, Defined> {
        let defined = self.store.entities().filter(|(definition, entity)| {
            entity.role != Role::Namespace && !entity.is_prototype && definition.declaration.seems_taken()
        });
        let describe = |(definition, entity): (&Definition, &Entity)| {
            (entity.name.clone(), Defined { is_kernel: entity.role == Role::Kernel, order: definition.order })
        };
        defined.map(describe).collect()
    }

    fn forget_answers(&mut self) {
        self.kernels.clear();
        self.symbols.clear();
    }

    /// Compiles the block and, if that succeeds, puts its definitions in force. Returns its warnings.
    pub fn define(&mut self, block: Block) -> Result<Vec<Diagnostic>, CompileError> {
        let flags = Flags::parse(&block.flags, self.toolkit()).map_err(CompileError::Lookup)?;
        self.builder.remark_on_architecture(&flags);
        let (store, mut warnings) = self.store_with(&block, &flags)?;
        let request =
            Request { store: &store, roots: store.newest(), block: store.block, new_flags: Some(&flags) };
        let built = self.builder.build(&request, Widening::default(), false)?;
        let lines = block.line..=block.line.saturating_add(block.text.matches('\n').count() as u32);
        let is_here = |warning: &Diagnostic| {
            warning.at.as_ref().is_some_and(|at| at.file == block.file && lines.contains(&at.line))
        };
        warnings.extend(built.warnings.into_iter().filter(is_here));
        warnings.sort_by(|a, b| a.at.cmp(&b.at));
        self.builder.speculate(&store)?;
        self.store = store;
        self.forget_answers();
        Ok(warnings)
    }

    fn store_with(&self, block: &Block, flags: &Flags) -> Result<(Store, Vec<Diagnostic>), CompileError> {
        let all = self.builder.flags.under(flags);
        let source = Source::read(block, &all.include_folders)?;
        let imposed = Imposed {
            own: Macros::from_flags(flags.macros.values()),
            passing: self.builder.predefined(&all),
        };
        self.store.with(&source, flags.clone(), &imposed).map_err(CompileError::Diagnostics)
    }

    /// Every overload of `name`, which may have namespaces, template arguments and macros. Template arguments
    /// that it leaves out are deduced from the types of the launch's `arguments`.
    pub fn kernel(
        &mut self,
        name: &str,
        arguments: &[DataType],
    ) -> Result<Vec<CompiledKernel>, CompileError> {
        let question = (name.to_owned(), arguments.to_vec());
        if let Some(known) = self.kernels.get(&question) {
            return Ok(known.clone());
        }
        let parsed = self
            .parse_name(name)
            .ok_or_else(|| no_kernel(format!("`{name}` is not the name of a kernel")))?;
        let store = self.store.clone();
        let overloads = lookup::find(&store, &parsed.path, Role::Kernel).map_err(no_kernel)?;
        let (templates, plain): (Vec<_>, Vec<_>) =
            overloads.iter().partition(|(_, entity)| entity.template.is_some());
        let mut kernels = Vec::new();
        if let Some((_, entity)) = plain.first().filter(|_| parsed.arguments.is_none()) {
            let built = self
                .builder
                .kernels_module(&store, plain.iter().map(|(definition, _)| *definition).collect())?;
            let is_named = |kernel: &CompiledKernel| {
                kernel.name.split('(').next() == Some(&entity.name) || kernel.name == entity.simple_name()
            };
            kernels.extend(
                built
                    .kernels
                    .into_iter()
                    .filter(is_named)
                    .map(|kernel| CompiledKernel { name: entity.name.clone(), ..kernel }),
            );
        }
        let mut failure = None;
        for &(definition, template) in &templates {
            let others =
                overloads.iter().map(|(other, _)| other.order).filter(|other| *other != definition.order);
            match self.instantiate(definition, template, others.collect(), &parsed, arguments) {
                // As in C++, a plain function hides a template's instance of the same types.
                Ok(new) if kernels.iter().any(|old| types(old).eq(types(&new))) => {}
                Ok(new) => kernels.push(new),
                Err(error @ (CompileError::Cancelled | CompileError::Tool(_))) => return Err(error),
                Err(error) => {
                    failure =
                        failure.filter(|first| matches!(first, CompileError::Diagnostics(_))).or(Some(error))
                }
            }
        }
        if kernels.is_empty() {
            let reason = if parsed.arguments.is_some() {
                "is not a template"
            } else {
                "is defined only under an `#if` that is false"
            };
            return Err(failure.unwrap_or_else(|| no_kernel(format!("`{}` {reason}", parsed.path))));
        }
        self.kernels.insert(question, kernels.clone());
        Ok(kernels)
    }

    fn parse_name(&self, name: &str) -> Option<Name> {
        let predefined = self.builder.predefined(&self.builder.flags);
        Name::parse(name, Layers(&[&predefined, &self.store.environment.macros]), &self.store)
    }

    /// Builds one template's instance, with the other overloads of its name out of the way.
    fn instantiate(
        &mut self,
        definition: &Definition,
        template: &Entity,
        others: Vec<u64>,
        name: &Name,
        arguments: &[DataType],
    ) -> Result<CompiledKernel, CompileError> {
        let given = name.arguments.as_deref().unwrap_or_default();
        let name = lookup::instance(template, given, arguments).map_err(no_kernel)?;
        let text = format!("__device__ auto {PROBE} = &::{name};");
        let probe = Block { file: LAUNCH_FILE.into(), line: 1, column: 1, text, flags: Vec::new() };
        let blame = |error| blame_launch(error, &name, template);
        let (store, _) = self.store_with(&probe, &Flags::default()).map_err(blame)?;
        let roots = [vec![definition.order], store.newest()].concat();
        let request = Request { store: &store, roots, block: definition.block, new_flags: None };
        let built = self
            .builder
            .module(&request, Widening { without: others, ..Widening::default() })
            .map_err(blame)?;
        let kernel = built.kernels.into_iter().find(|kernel| Some(&kernel.entry) == built.probed.as_ref());
        kernel
            .map(|kernel| CompiledKernel { name: name.clone(), ..kernel })
            .ok_or_else(|| no_kernel(format!("`{name}` is not a kernel")))
    }

    /// A `__device__`, `__constant__` or `__managed__` variable.
    pub fn symbol(&mut self, name: &str) -> Result<Symbol, CompileError> {
        if let Some(known) = self.symbols.get(name) {
            return Ok(known.clone());
        }
        let parsed = self
            .parse_name(name)
            .ok_or_else(|| no_symbol(format!("`{name}` is not the name of a variable")))?;
        let found = lookup::find(&self.store, &parsed.path, Role::DeviceVariable).map_err(no_symbol)?;
        let roots = found.iter().map(|(definition, _)| definition.order).collect();
        let request = Request { store: &self.store, roots, block: 0, new_flags: None };
        let module = self.builder.module(&request, Widening::default())?.module;
        let variable = module.variables.iter().find(|variable| variable.name == found[0].1.name).cloned().ok_or_else(|| {
            no_symbol(format!("`{name}` is out of the host's reach: it holds the address of a function, is a template, or is under an `#if` that is false"))
        })?;
        Ok(self.symbols.entry(name.into()).insert_entry(Symbol { variable, module }).get().clone())
    }

    /// The kernels that are defined, with their namespaces, sorted.
    pub fn kernel_names(&self) -> Vec<String> {
        lookup::names(&self.store, Role::Kernel)
    }
}

fn types(kernel: &CompiledKernel) -> impl Iterator<Item = &DataType> {
    kernel.parameters.iter().map(|parameter| &parameter.data_type)
}

/// An error in the probe is an error in the name that the launch gave.
fn blame_launch(error: CompileError, name: &str, template: &Entity) -> CompileError {
    let CompileError::Diagnostics(mut all) = error else { return error };
    all.iter_mut()
        .flat_map(|one| &mut one.notes)
        .for_each(|(_, at)| drop(at.take_if(|at| at.file == LAUNCH_FILE)));
    let in_launch: Vec<_> =
        all.extract_if(.., |one| one.at.as_ref().is_some_and(|at| at.file == LAUNCH_FILE)).collect();
    let Some(first) =
        in_launch.iter().find(|one| one.is_error).filter(|_| !all.iter().any(|one| one.is_error))
    else {
        return CompileError::Diagnostics(all);
    };
    let parameters: Vec<_> =
        template.template.iter().flatten().map(|tokens| crate::syntax::lexer::spell(tokens)).collect();
    let detail =
        if first.message.contains("\"auto\"") { String::new() } else { format!(": {}", first.message) };
    no_kernel(format!(
        "`{name}` does not fit `template <{}> {}`{detail}",
        parameters.join(", "),
        template.name
    ))
}
