//! The modules, kernels and variables that the device knows.
//!
//! A variable's storage is an ordinary allocation, made when the first module that defines it is loaded. Every
//! module is bound to that one address, so values, and pointers between variables, outlast any module.

use crate::device::{Device, DeviceView, Result};
use crate::{AllocationKind, Context};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::sync::Arc;
use warpbook_estimate::Code;
use warpbook_model::command::Launch;
use warpbook_model::device::RestartLosses;
use warpbook_model::image::Image;
use warpbook_model::validation::{KernelNeeds, Resources};
use warpbook_model::{
    Allocation, CompiledKernel, CompiledModule, DeviceAddress, DeviceError, KernelId, ModuleId,
    SimulatorError, Site, Symbol, Variable,
};
use warpbook_ptx::debug::DebugInfo;
use warpbook_ptx::{Outline, VariableOutline};
use warpbook_simulator::{LaunchRequest, Program};

/// A variable this large is freed when it is defined again. Smaller ones stay, for whatever points at them.
const LARGE_VARIABLE: u64 = 1 << 20;

type Decoded = std::result::Result<Arc<Program>, SimulatorError>;

/// A variable of a module, and where it really is.
#[derive(Clone)]
pub struct Binding {
    pub variable: Variable,
    pub declared: VariableOutline,
    pub address: DeviceAddress,
}

pub struct LoadedModule {
    pub source: Arc<CompiledModule>,
    pub outline: Outline,
    pub bindings: Vec<Binding>,
    /// Set when a variable that it is bound to has been freed. It must then be loaded again.
    is_stale: Cell<bool>,
    names: OnceCell<Option<DebugInfo>>,
    program: OnceCell<Decoded>,
    debug_program: OnceCell<Decoded>,
    code: OnceCell<std::result::Result<Code, SimulatorError>>,
    annotated_program: OnceCell<Decoded>,
}

impl LoadedModule {
    fn new(source: &Arc<CompiledModule>) -> Self {
        let (bindings, is_stale, names, program, debug_program) = Default::default();
        Self {
            source: source.clone(),
            outline: Outline::of(&source.ptx),
            bindings,
            is_stale,
            names,
            program,
            debug_program,
            code: OnceCell::new(),
            annotated_program: OnceCell::new(),
        }
    }

    /// The variables that it shares with other modules, each with its declaration.
    fn variables(&self) -> Vec<(Variable, VariableOutline)> {
        let declared =
            |it: &Variable| self.outline.variables.iter().find(|declared| declared.symbol == it.symbol);
        self.source.variables.iter().filter_map(|it| Some((it.clone(), declared(it)?.clone()))).collect()
    }

    /// The learner's names, from the `-G` build. A kernel runs without them, and its findings show addresses.
    fn names(&self) -> Option<&DebugInfo> {
        self.names.get_or_init(|| DebugInfo::read(self.source.debug_ptx.as_ref()?).ok()).as_ref()
    }

    /// Whether it has strings, private variables or copies of constants, whose addresses only the device knows.
    pub(crate) fn has_memory_of_its_own(&self) -> bool {
        self.outline.variables.len() > self.bindings.iter().filter(|bound| !bound.declared.constant).count()
    }

    /// The names of the learner's variables that it does not share. The headers' own take one byte, or are tables.
    fn private_variables(&self) -> impl Iterator<Item = String> {
        const NOT_THE_LEARNERS: [&str; 5] = ["$", "__", "_ZT", "precalc_", "mrg32k3a"];
        let is_private = |it: &&VariableOutline| {
            let is_learners =
                it.bytes > 1 && !NOT_THE_LEARNERS.iter().any(|start| it.symbol.starts_with(start));
            is_learners
                && !it.constant
                && self.bindings.iter().all(|bound| bound.declared.symbol != it.symbol)
        };
        self.outline
            .variables
            .iter()
            .filter(is_private)
            .map(|it| warpbook_ptx::debug::kernel_name(&it.symbol))
    }

    /// How much PTX the next call of `debug_program` has to decode.
    pub(crate) fn undecoded_bytes(&self) -> usize {
        self.source.debug_ptx.as_ref().filter(|_| self.debug_program.get().is_none()).map_or(0, String::len)
    }

    /// Each variable's symbol in the optimised build, and its address.
    pub fn addresses(&self) -> Vec<(&str, DeviceAddress)> {
        self.bindings.iter().map(|bound| (bound.variable.symbol.as_str(), bound.address)).collect()
    }

    /// As [`Self::addresses`], for the variables that a `-G` build has.
    pub(crate) fn debug_addresses(&self, program: &Program) -> Vec<(&str, DeviceAddress)> {
        (self.bindings.iter())
            .map(|bound| (bound.variable.debug_symbol.as_str(), bound.address))
            .filter(|(symbol, _)| program.variables().iter().any(|variable| variable.name == *symbol))
            .collect()
    }

    /// The `-G` build as the debugger runs it.
    pub(crate) fn annotated_program(&self) -> Option<Decoded> {
        let (ptx, names) = (self.source.debug_ptx.as_ref()?, self.names()?);
        Some(self.annotated_program.get_or_init(|| Program::annotated(ptx, names).map(Arc::new)).clone())
    }

    pub(crate) fn program(&self) -> Decoded {
        self.program.get_or_init(|| Program::new(&self.source.ptx, self.names()).map(Arc::new)).clone()
    }

    /// The optimised build as an estimate needs it.
    pub(crate) fn code(&self) -> std::result::Result<&Code, SimulatorError> {
        self.code
            .get_or_init(|| Code::new(&self.source.ptx, &*self.program()?))
            .as_ref()
            .map_err(Clone::clone)
    }

    pub(crate) fn debug_program(&self) -> Option<Decoded> {
        let ptx = self.source.debug_ptx.as_ref()?;
        Some(self.debug_program.get_or_init(|| Program::new(ptx, self.names()).map(Arc::new)).clone())
    }
}

pub struct LoadedKernel {
    pub source: CompiledKernel,
    pub module: Rc<LoadedModule>,
    /// A program can raise its limit on shared memory.
    pub needs: Cell<KernelNeeds>,
    pub(crate) resources: OnceCell<Option<Resources>>,
    synchronises_grid: bool,
}

impl LoadedKernel {
    pub fn is_cooperative(&self, launch: &Launch) -> bool {
        launch.cooperative.unwrap_or(self.synchronises_grid)
    }

    /// Calls `run` with this launch of `entry`, as the simulator takes it.
    pub(crate) fn simulate<T>(
        &self,
        entry: &str,
        launch: &Launch,
        run: impl FnOnce(&LaunchRequest) -> T,
    ) -> T {
        let arguments: Vec<&[u8]> = launch.arguments.iter().map(AsRef::as_ref).collect();
        let (name, cooperative) = (&self.source.name, self.is_cooperative(launch));
        run(&LaunchRequest { entry, name, shape: launch.shape, arguments: &arguments, cooperative })
    }
}

/// The allocation that holds one definition of a variable.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Storage {
    definition: u64,
    address: DeviceAddress,
    bytes: u64,
    /// Whether its first value has the address of a function, a string or a constant.
    points_into_module: bool,
}

/// Where the variables are. It outlasts the modules.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct VariableTable {
    /// By name, every definition that has storage and a value.
    stored: FxHashMap<String, Vec<Storage>>,
    /// Storage that variables were given beforehand, by their names and definitions.
    placed: FxHashMap<(String, u64), DeviceAddress>,
}

#[derive(Default)]
pub struct Modules {
    modules: FxHashMap<ModuleId, Rc<LoadedModule>>,
    kernels: FxHashMap<KernelId, Rc<LoadedKernel>>,
    pub(crate) variables: VariableTable,
}

impl Modules {
    fn storage(&self, variable: &Variable) -> Option<&Storage> {
        self.variables
            .stored
            .get(&variable.name)?
            .iter()
            .find(|known| known.definition == variable.definition)
    }

    /// Forgets the code, and the values that point into it. Those variables keep their addresses.
    pub(crate) fn unload(self) -> (VariableTable, RestartLosses) {
        let any = |has: fn(&Outline) -> bool| self.modules.values().any(|module| has(&module.outline));
        let (heap, function_pointers) = (any(|it| it.uses_heap), any(|it| it.has_function_pointers));
        let mut variables: Vec<_> =
            self.modules.values().flat_map(|module| module.private_variables()).collect();
        let mut table = self.variables;
        for (name, definitions) in &mut table.stored {
            for storage in definitions.extract_if(.., |storage| storage.points_into_module) {
                table.placed.insert((name.clone(), storage.definition), storage.address);
                variables.push(name.clone());
            }
        }
        variables.sort();
        variables.dedup();
        (table, RestartLosses { heap, function_pointers, variables })
    }

    fn add_kernel(
        &mut self,
        source: CompiledKernel,
        module: Rc<LoadedModule>,
        needs: KernelNeeds,
    ) -> Rc<LoadedKernel> {
        let outline = module.outline.kernels.iter().find(|kernel| kernel.entry == source.entry);
        let needs = KernelNeeds {
            max_threads: outline.and_then(|it| it.max_threads),
            required_block: outline.and_then(|it| it.required_block),
            ..needs
        };
        let synchronises_grid = outline.is_some_and(|it| it.synchronises_grid);
        // The kernels of a module each arrive with a copy of its text.
        let source = CompiledKernel { module: module.source.clone(), ..source };
        let kernel = Rc::new(LoadedKernel {
            source,
            module,
            needs: needs.into(),
            resources: OnceCell::new(),
            synchronises_grid,
        });
        self.kernels.insert(kernel.source.id, kernel.clone());
        kernel
    }
}

impl<D: DeviceView + ?Sized> Context<D> {
    pub fn loaded_kernel(&self, id: KernelId) -> Option<Rc<LoadedKernel>> {
        self.modules.kernels.get(&id).cloned()
    }

    /// Enters a kernel that has been loaded. `locate` gives the address of a variable of its module.
    pub fn track_kernel(
        &mut self,
        source: CompiledKernel,
        needs: KernelNeeds,
        locate: impl Fn(&D, &Variable) -> Option<DeviceAddress>,
    ) -> Rc<LoadedKernel> {
        let module = self.modules.modules.get(&source.module.id).cloned().unwrap_or_else(|| {
            let mut module = LoadedModule::new(&source.module);
            for (variable, declared) in module.variables() {
                let Some(address) = locate(&self.device, &variable) else { continue };
                let (element, name) = (variable.data_type.element().clone(), Some(variable.name.clone()));
                self.track_allocation(
                    Allocation { address, bytes: declared.bytes, element, name },
                    AllocationKind::Variable,
                    Site::default(),
                );
                module.bindings.push(Binding { variable, declared, address });
            }
            self.initialised.loaded(&module, &module.bindings);
            Rc::new(module)
        });
        self.modules.modules.insert(source.module.id, module.clone());
        self.modules.add_kernel(source, module, needs)
    }
}

impl<D: Device + ?Sized> Context<D> {
    pub fn load_kernel(&mut self, source: CompiledKernel) -> Result<Rc<LoadedKernel>> {
        let loaded = self
            .load_module(&source.module, None)
            .and_then(|module| Ok((module, self.device.prepare(&source)?)));
        match loaded {
            Ok((module, needs)) => Ok(self.modules.add_kernel(source, module, needs)),
            Err(lost @ DeviceError::Lost { .. }) => Err(lost),
            Err(cause) => Err(DeviceError::NotLoaded { kernel: source.name, cause: cause.into() }),
        }
    }

    pub fn load_image(&mut self, image: &Image) -> Result<()> {
        self.load_module(&image.module, image.cubin.as_ref().map(AsRef::as_ref)).map(drop)
    }

    /// The kernel, ready to be launched.
    pub(crate) fn kernel(&mut self, id: KernelId) -> Result<Rc<LoadedKernel>> {
        let kernel = self.loaded_kernel(id).ok_or(DeviceError::UnknownKernel)?;
        if kernel.module.is_stale.get() { self.load_kernel(kernel.source.clone()) } else { Ok(kernel) }
    }

    /// The address of a variable's storage.
    pub fn locate(&mut self, Symbol { variable, module }: &Symbol) -> Result<DeviceAddress> {
        if self.modules.storage(variable).is_none() {
            self.load_module(module, None)?;
        }
        let storage = self.modules.storage(variable);
        storage.map(|storage| storage.address).ok_or_else(|| DeviceError::NoStorage(variable.name.clone()))
    }

    /// Gives a variable an allocation to be in, before any module that has it is loaded.
    pub fn place_variable(&mut self, variable: &Variable, address: DeviceAddress) {
        self.modules.variables.placed.insert((variable.name.clone(), variable.definition), address);
    }

    pub fn placed_variable(&self, variable: &Variable) -> Option<DeviceAddress> {
        self.modules.variables.placed.get(&(variable.name.clone(), variable.definition)).copied()
    }

    fn load_module(
        &mut self,
        source: &Arc<CompiledModule>,
        cubin: Option<&[u8]>,
    ) -> Result<Rc<LoadedModule>> {
        if let Some(module) = self.modules.modules.get(&source.id) {
            return Ok(module.clone());
        }
        let (mut module, mut fresh) = (LoadedModule::new(source), Vec::new());
        if let Err(error) =
            self.bind(&mut module, &mut fresh).and_then(|()| self.device.load(&module, cubin, &fresh))
        {
            fresh.retain(|binding| self.placed_variable(&binding.variable).is_none());
            fresh.iter().try_for_each(|binding| self.release(binding.address, Site::default()))?;
            return Err(error);
        }
        self.initialised.loaded(&module, &fresh);
        let is_shared = |symbol: &String| {
            module.bindings.iter().any(|bound| bound.declared.symbol == *symbol && !bound.declared.constant)
        };
        for Binding { variable, declared, address } in fresh {
            let (definition, points_into_module) =
                (variable.definition, !declared.points_to.iter().all(is_shared));
            let storage = Storage { definition, address, bytes: declared.bytes, points_into_module };
            self.modules.variables.stored.entry(variable.name).or_default().push(storage);
        }
        let module = Rc::new(module);
        self.modules.modules.insert(source.id, module.clone());
        Ok(module)
    }

    /// Gives each of the module's variables an address, and lists in `fresh` those that had none.
    fn bind(&mut self, module: &mut LoadedModule, fresh: &mut Vec<Binding>) -> Result<()> {
        for (variable, declared) in module.variables() {
            let known = self.modules.storage(&variable).map(|known| (known.address, known.bytes));
            let address = match (known, self.placed_variable(&variable)) {
                (Some((_, bytes)), _) if bytes != declared.bytes => {
                    return Err(DeviceError::VariableResized(variable.name));
                }
                (Some((address, _)), _) | (None, Some(address)) => address,
                (None, None) => {
                    self.free_superseded(&variable)?;
                    let (element, name) = (variable.data_type.element().clone(), variable.name.clone());
                    self.allocate_named(declared.bytes, element, Some(name), Site::default())?
                }
            };
            let binding = Binding { variable, declared, address };
            fresh.extend(known.is_none().then(|| binding.clone()));
            module.bindings.push(binding);
        }
        Ok(())
    }

    fn free_superseded(&mut self, variable: &Variable) -> Result<()> {
        let Some(known) = self.modules.variables.stored.get_mut(&variable.name) else { return Ok(()) };
        let is_superseded =
            |old: &mut Storage| old.definition != variable.definition && old.bytes >= LARGE_VARIABLE;
        for Storage { address, .. } in known.extract_if(.., is_superseded).collect::<Vec<_>>() {
            self.modules.modules.retain(|_, module| {
                module.is_stale.set(module.bindings.iter().any(|bound| bound.address == address));
                !module.is_stale.get()
            });
            self.modules.variables.placed.retain(|_, placed| *placed != address);
            self.release(address, Site::default())?;
        }
        Ok(())
    }
}
