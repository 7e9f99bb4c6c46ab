//! The modules, kernels and variables that the device knows.
//!
//! A variable's storage is an ordinary allocation, made when the first module that defines it is loaded. Every
//! module is bound to that one address, so values, and pointers between variables, outlast any module.

use crate::device::{Device, Result};
use crate::validation::Needs;
use std::cell::{Cell, OnceCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use warpbook_model::{DeviceAddress, Dim3, ErrorCode, Failure, KernelId, ModuleId, Variable};
use warpbook_ptx::Outline;
use warpbook_ptx::debug::DebugInfo;
use warpbook_simulator::Program;

/// A variable this large is freed when it is defined again. Smaller ones stay, for whatever points at them.
const LARGE_VARIABLE: u64 = 1 << 20;

#[derive(Clone, Copy)]
pub struct Declaration {
    pub bytes: u64,
    pub constant: bool,
    pub has_initializer: bool,
}

/// Where a variable of a module really lives.
#[derive(Clone, Copy)]
pub struct Home {
    pub address: DeviceAddress,
    pub declaration: Declaration,
}

/// What `__launch_bounds__` and its relatives ask of a block.
#[derive(Clone, Copy, Default)]
pub struct Bounds {
    pub max_threads: Option<u64>,
    pub required_block: Option<Dim3>,
}

#[derive(Clone)]
pub struct Binding {
    pub variable: Variable,
    pub home: Home,
}

pub struct Module {
    pub source: Arc<warpbook_model::CompiledModule>,
    pub outline: Outline,
    pub bindings: Vec<Binding>,
    /// Set when a variable that it is bound to has been freed. It must then be loaded again.
    evicted: Cell<bool>,
    names: OnceCell<Option<DebugInfo>>,
    program: OnceCell<Result<Arc<Program>>>,
    debug_program: OnceCell<Result<Arc<Program>>>,
}

impl Module {
    /// The learner's names, from the `-G` build. A kernel runs without them, and its findings show addresses.
    pub fn names(&self) -> Option<&DebugInfo> {
        self.names.get_or_init(|| DebugInfo::read(self.source.debug_ptx.as_ref()?).ok()).as_ref()
    }

    /// Whether it has strings, private variables or copies of constants, whose addresses only the device knows.
    pub fn has_memory_of_its_own(&self) -> bool {
        self.outline.variables.len()
            > self.bindings.iter().filter(|bound| !bound.home.declaration.constant).count()
    }

    /// How much PTX the next call of `debug_program` has to decode.
    pub fn undecoded_bytes(&self) -> usize {
        self.source.debug_ptx.as_ref().filter(|_| self.debug_program.get().is_none()).map_or(0, String::len)
    }

    /// Each variable's symbol in the optimised build, and its address.
    pub fn addresses(&self) -> Vec<(&str, DeviceAddress)> {
        self.bindings.iter().map(|bound| (bound.variable.symbol.as_str(), bound.home.address)).collect()
    }

    pub fn program(&self) -> Result<Arc<Program>> {
        self.program
            .get_or_init(|| {
                Program::new(&self.source.ptx, self.names()).map(Arc::new).map_err(crate::device::worded)
            })
            .clone()
    }

    pub fn debug_program(&self) -> Result<Arc<Program>> {
        let decode = || {
            let missing = || Failure::new(ErrorCode::NOT_SUPPORTED, "it has no `-G` build");
            Program::new(self.source.debug_ptx.as_ref().ok_or_else(missing)?, self.names())
                .map(Arc::new)
                .map_err(crate::device::worded)
        };
        self.debug_program.get_or_init(decode).clone()
    }
}

/// What a whole program asks of a launch by a call. For a cell it is worked out from the kernel.
#[derive(Clone, Copy, Debug, Default)]
pub struct Manner {
    pub is_cooperative: bool,
    /// In place of the device's limit on a block's shared memory.
    pub most_shared_bytes: Option<u32>,
}

pub struct Kernel {
    pub source: warpbook_model::CompiledKernel,
    pub module: Rc<Module>,
    pub bounds: Bounds,
    pub needs: Needs,
    /// Of its next launch.
    pub manner: Cell<Manner>,
}

/// What the library needs of the session: a device, and memory that is counted like any other.
pub trait Host {
    fn device(&mut self) -> &mut dyn Device;
    fn allocate_variable(&mut self, variable: &Variable, bytes: u64) -> Result<DeviceAddress>;
    fn free_variable(&mut self, address: DeviceAddress) -> Result<()>;
}

#[derive(Default)]
pub struct Library {
    modules: HashMap<ModuleId, Rc<Module>>,
    kernels: HashMap<KernelId, Rc<Kernel>>,
    /// By name, every definition that still has storage.
    variables: HashMap<String, Vec<Binding>>,
}

impl Library {
    pub fn load_kernel(
        &mut self,
        source: warpbook_model::CompiledKernel,
        host: &mut impl Host,
    ) -> Result<Rc<Kernel>> {
        let explain = |failure: Failure| {
            Failure::new(failure.code, format!("cannot load `{}`: {}", source.name, failure.message))
        };
        let module = self.load_module(&source.module, None, host).map_err(explain)?;
        let needs = host.device().prepare(&source).map_err(explain)?;
        let outline = module.outline.kernel(&source.entry);
        let bounds = outline.map_or(Bounds::default(), |it| Bounds {
            max_threads: it.max_threads,
            required_block: it.required_block,
        });
        // The kernels of a module each arrive with a copy of its text.
        let source = warpbook_model::CompiledKernel { module: module.source.clone(), ..source };
        let is_cooperative = outline.is_some_and(|it| it.synchronises_grid);
        let manner = Cell::new(Manner { is_cooperative, most_shared_bytes: None });
        let kernel = Rc::new(Kernel { source, module, bounds, needs, manner });
        self.kernels.insert(kernel.source.id, kernel.clone());
        Ok(kernel)
    }

    pub fn load_image(&mut self, image: &warpbook_model::image::Image, host: &mut impl Host) -> Result<()> {
        self.load_module(&image.module, image.cubin.as_ref().map(AsRef::as_ref), host).map(drop)
    }

    pub fn kernel(&mut self, id: KernelId, host: &mut impl Host) -> Result<Rc<Kernel>> {
        match self.kernels.get(&id) {
            Some(kernel) if kernel.module.evicted.get() => self.load_kernel(kernel.source.clone(), host),
            Some(kernel) => Ok(kernel.clone()),
            None => Err(Failure::new(
                ErrorCode::INVALID_DEVICE_FUNCTION,
                "the kernel is not loaded on this device",
            )),
        }
    }

    pub fn locate(&mut self, symbol: &warpbook_model::Symbol, host: &mut impl Host) -> Result<DeviceAddress> {
        let variable = &symbol.variable;
        let binding = match self.storage(variable) {
            Some(binding) => Some(binding.home),
            None => {
                self.load_module(&symbol.module, None, host)?;
                self.storage(variable).map(|binding| binding.home)
            }
        };
        binding.map(|home| home.address).ok_or_else(|| {
            let message =
                format!("`{}` has no storage on the device: the compiler left it out", variable.name);
            Failure::new(ErrorCode::INVALID_SYMBOL, message)
        })
    }

    fn storage(&self, variable: &Variable) -> Option<&Binding> {
        self.variables
            .get(&variable.name)?
            .iter()
            .find(|known| known.variable.definition == variable.definition)
    }

    /// A `cubin` takes the place of the PTX.
    fn load_module(
        &mut self,
        source: &Arc<warpbook_model::CompiledModule>,
        cubin: Option<&[u8]>,
        host: &mut impl Host,
    ) -> Result<Rc<Module>> {
        if let Some(module) = self.modules.get(&source.id) {
            return Ok(module.clone());
        }
        let mut module = Module {
            source: source.clone(),
            outline: Outline::of(&source.ptx),
            bindings: Vec::new(),
            evicted: Cell::new(false),
            names: OnceCell::new(),
            program: OnceCell::new(),
            debug_program: OnceCell::new(),
        };
        let mut fresh = Vec::new();
        let loaded = self.bind(&mut module, &mut fresh, host).and_then(|()| match cubin {
            Some(cubin) => host.device().load_cubin(source.id, cubin),
            None => host.device().load(&module, &fresh),
        });
        if let Err(failure) = loaded {
            fresh.iter().try_for_each(|binding| host.free_variable(binding.home.address))?;
            return Err(failure);
        }
        for binding in fresh {
            self.variables.entry(binding.variable.name.clone()).or_default().push(binding);
        }
        let module = Rc::new(module);
        self.modules.insert(source.id, module.clone());
        Ok(module)
    }

    /// Gives each of the module's variables a home, and lists in `fresh` those that had none.
    fn bind(&mut self, module: &mut Module, fresh: &mut Vec<Binding>, host: &mut impl Host) -> Result<()> {
        for variable in &module.source.variables {
            let Some(it) = module.outline.variable(&variable.symbol) else { continue };
            let declaration =
                Declaration { bytes: it.bytes, constant: it.constant, has_initializer: it.has_initializer };
            let known = self.storage(variable).map(|known| known.home);
            if known.is_some_and(|home| home.declaration.bytes != declaration.bytes) {
                let message = format!("`{}` has changed its size without being defined again", variable.name);
                return Err(Failure::new(ErrorCode::INVALID_SYMBOL, message));
            }
            let address = match known {
                Some(home) => home.address,
                None => {
                    self.free_superseded(variable, host)?;
                    host.allocate_variable(variable, declaration.bytes)?
                }
            };
            let binding = Binding { variable: variable.clone(), home: Home { address, declaration } };
            if known.is_none() {
                fresh.push(binding.clone());
            }
            module.bindings.push(binding);
        }
        Ok(())
    }

    fn free_superseded(&mut self, variable: &Variable, host: &mut impl Host) -> Result<()> {
        let Some(known) = self.variables.get_mut(&variable.name) else { return Ok(()) };
        let superseded = |old: &mut Binding| {
            old.variable.definition != variable.definition && old.home.declaration.bytes >= LARGE_VARIABLE
        };
        for Binding { home, .. } in known.extract_if(.., superseded) {
            self.modules.retain(|_, module| {
                module.evicted.set(module.bindings.iter().any(|bound| bound.home.address == home.address));
                !module.evicted.get()
            });
            host.free_variable(home.address)?;
        }
        Ok(())
    }
}
