//! Modules on the GPU, patched so that they share their variables.
//!
//! Constant memory belongs to a module and cannot be shared. A constant's home is its master copy, which the host
//! reads and writes, and a module's copy is refreshed before a launch if the master has changed.

use super::driver::{self, Function, FunctionAttribute};
use crate::device::{Result, unknown_handle};
use crate::library::{Binding, Home, Module};
use crate::validation::{Needs, Registers};
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use warpbook_model::{CompiledKernel, DeviceAddress, ErrorCode, Failure, KernelId, ModuleId};

struct Master {
    bytes: u64,
    version: u64,
}

struct ConstantCopy {
    address: DeviceAddress,
    master: DeviceAddress,
    version: Option<u64>,
}

struct Loaded {
    handle: driver::Module,
    constants: Vec<ConstantCopy>,
}

pub struct Modules {
    device_runtime: Option<PathBuf>,
    loaded: HashMap<ModuleId, Loaded>,
    functions: HashMap<KernelId, Function>,
    masters: BTreeMap<DeviceAddress, Master>,
}

impl Modules {
    pub fn new(device_runtime: Option<PathBuf>) -> Self {
        Self { device_runtime, loaded: HashMap::new(), functions: HashMap::new(), masters: BTreeMap::new() }
    }

    pub fn load(&mut self, module: &Module, fresh: &[Binding]) -> Result<()> {
        let handle = self.assemble(module)?;
        for Binding { variable, home: Home { address, declaration } } in fresh {
            if declaration.has_initializer {
                driver::copy(*address, handle.variable(&variable.symbol)?, declaration.bytes)?;
            } else {
                driver::set_bytes(*address, 0, declaration.bytes)?;
            }
            if declaration.constant {
                self.masters.insert(*address, Master { bytes: declaration.bytes, version: 0 });
            }
        }
        let constants = module.bindings.iter().filter(|bound| bound.home.declaration.constant).map(|bound| {
            let address = handle.variable(&bound.variable.symbol)?;
            Ok(ConstantCopy { address, master: bound.home.address, version: None })
        });
        self.loaded.insert(module.source.id, Loaded { handle, constants: constants.collect::<Result<_>>()? });
        Ok(())
    }

    pub fn load_cubin(&mut self, module: ModuleId, cubin: &[u8]) -> Result<()> {
        self.loaded
            .insert(module, Loaded { handle: driver::Module::load_cubin(cubin)?, constants: Vec::new() });
        Ok(())
    }

    fn assemble(&self, module: &Module) -> Result<driver::Module> {
        let source = &module.source;
        let ptx = warpbook_ptx::relocate_variables(&source.ptx, &module.addresses().into_iter().collect());
        if source.relocatable {
            driver::Module::link(&ptx, source.max_registers, Some(&self.read_device_runtime()?))
        } else if module.outline.has_function_pointers {
            // Only in relocatable code is a function's address one that another module can call.
            driver::Module::link(&ptx, source.max_registers, None)
        } else {
            driver::Module::load(&ptx, source.max_registers)
        }
    }

    fn read_device_runtime(&self) -> Result<Vec<u8>> {
        let problem = match self.device_runtime.as_ref().map(|path| (path, std::fs::read(path))) {
            Some((_, Ok(archive))) => return Ok(archive),
            Some((path, Err(error))) => format!("{} cannot be read: {error}", path.display()),
            None => "the toolkit has no libcudadevrt.a".into(),
        };
        let message = format!("it needs the device runtime, but {problem}. `warpbook doctor` can tell more");
        Err(Failure::new(ErrorCode::FILE_NOT_FOUND, message))
    }

    pub fn prepare(&mut self, kernel: &CompiledKernel) -> Result<Needs> {
        let module = self.loaded.get(&kernel.module.id).ok_or_else(|| unknown_handle("module"))?;
        let function = module.handle.function(&kernel.entry)?;
        let static_shared_bytes =
            function.attribute(FunctionAttribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?.into();
        let registers = Registers {
            per_thread: function.attribute(FunctionAttribute::CU_FUNC_ATTRIBUTE_NUM_REGS)?,
            max_threads: function.attribute(FunctionAttribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        };
        self.functions.insert(kernel.id, function);
        Ok(Needs { static_shared_bytes, registers: Some(registers) })
    }

    /// Takes note of a write by the host, in case it is to a constant.
    pub fn touch(&mut self, address: DeviceAddress) {
        if let Some((start, master)) = self.masters.range_mut(..=address).next_back()
            && address < start.offset(master.bytes)
        {
            master.version += 1;
        }
    }

    /// The kernel, ready to launch.
    pub fn refresh(&mut self, kernel: &CompiledKernel) -> Result<&Function> {
        let module = self.loaded.get_mut(&kernel.module.id).ok_or_else(|| unknown_handle("module"))?;
        for copy in &mut module.constants {
            if let Some(master) = self.masters.get(&copy.master)
                && copy.version != Some(master.version)
            {
                driver::copy(copy.address, copy.master, master.bytes)?;
                copy.version = Some(master.version);
            }
        }
        self.functions.get(&kernel.id).ok_or_else(|| unknown_handle("kernel"))
    }
}
