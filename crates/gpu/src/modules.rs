//! Modules on the GPU, patched so that they share their variables.
//!
//! Constant memory belongs to a module and cannot be shared. A constant's storage is a master copy, which the host
//! reads and writes, and a module's copy is refreshed before a launch if the master has changed.

use crate::driver::{FunctionAttribute, FunctionHandle, ModuleHandle, StreamHandle};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::path::PathBuf;
use warpbook_context::{Binding, LoadedModule, Result};
use warpbook_model::validation::{KernelNeeds, Registers};
use warpbook_model::{CompiledKernel, DeviceAddress, DeviceError, KernelId, ModuleId};
use warpbook_ptx::KernelOutline;

#[derive(Default)]
struct Master {
    bytes: u64,
    version: u64,
}

struct ConstantCopy {
    address: DeviceAddress,
    master: DeviceAddress,
    version: Option<u64>,
}

struct GpuModule {
    handle: ModuleHandle,
    constants: Vec<ConstantCopy>,
    /// A cubin has none.
    kernels: Vec<KernelOutline>,
}

pub struct Modules {
    device_runtime: Option<PathBuf>,
    loaded: FxHashMap<ModuleId, GpuModule>,
    functions: FxHashMap<KernelId, FunctionHandle>,
    masters: BTreeMap<DeviceAddress, Master>,
}

impl Modules {
    pub fn new(device_runtime: Option<PathBuf>) -> Self {
        Self {
            device_runtime,
            loaded: FxHashMap::default(),
            functions: FxHashMap::default(),
            masters: BTreeMap::new(),
        }
    }

    pub fn load(&mut self, module: &LoadedModule, cubin: Option<&[u8]>, fresh: &[Binding]) -> Result<()> {
        let handle = cubin.map_or_else(|| self.assemble(module), ModuleHandle::load_cubin)?;
        for Binding { declared, address, .. } in fresh {
            if declared.has_initializer {
                StreamHandle::DEFAULT.copy(*address, handle.variable(&declared.symbol)?, declared.bytes)?;
            } else {
                StreamHandle::DEFAULT.set_bytes(*address, 0, declared.bytes)?;
            }
        }
        for Binding { declared, address, .. } in
            module.bindings.iter().filter(|bound| bound.declared.constant)
        {
            self.masters.entry(*address).or_default().bytes = declared.bytes;
        }
        let constants = module.bindings.iter().filter(|bound| bound.declared.constant).map(|bound| {
            Ok(ConstantCopy {
                address: handle.variable(&bound.declared.symbol)?,
                master: bound.address,
                version: None,
            })
        });
        let (constants, kernels) = (constants.collect::<Result<_>>()?, module.outline.kernels.clone());
        self.loaded.insert(module.source.id, GpuModule { handle, constants, kernels });
        Ok(())
    }

    fn assemble(&self, module: &LoadedModule) -> Result<ModuleHandle> {
        let source = &module.source;
        let ptx = warpbook_ptx::relocate_variables(&source.ptx, &module.addresses().into_iter().collect());
        if source.relocatable {
            ModuleHandle::link(&ptx, source.max_registers, Some(&self.read_device_runtime()?))
        } else if module.outline.has_function_pointers {
            // Only in relocatable code is a function's address one that another module can call.
            ModuleHandle::link(&ptx, source.max_registers, None)
        } else {
            ModuleHandle::load(&ptx, source.max_registers)
        }
    }

    fn read_device_runtime(&self) -> Result<Vec<u8>> {
        let path = self.device_runtime.as_ref().ok_or(DeviceError::NoDeviceRuntime(None))?;
        std::fs::read(path).map_err(|error| {
            DeviceError::NoDeviceRuntime(Some((path.display().to_string(), error.to_string())))
        })
    }

    pub fn prepare(&mut self, kernel: &CompiledKernel) -> Result<KernelNeeds> {
        let module = self.loaded.get(&kernel.module.id).ok_or(DeviceError::UnknownKernel)?;
        let sizes = match module.kernels.iter().find(|outline| outline.entry == kernel.entry) {
            Some(outline) => outline.parameters.iter().map(|slot| slot.size() as usize).collect(),
            None => kernel.parameters.iter().map(|parameter| parameter.data_type.size() as usize).collect(),
        };
        let function = module.handle.function(&kernel.entry, sizes)?;
        let static_shared_bytes =
            function.attribute(FunctionAttribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)?.into();
        let registers = Registers {
            per_thread: function.attribute(FunctionAttribute::CU_FUNC_ATTRIBUTE_NUM_REGS)?,
            max_threads: function.attribute(FunctionAttribute::CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
        };
        self.functions.insert(kernel.id, function);
        Ok(KernelNeeds { static_shared_bytes, registers: Some(registers), ..KernelNeeds::default() })
    }

    /// Takes note of a write by the host, in case it is to a constant.
    pub fn wrote(&mut self, address: DeviceAddress) {
        if let Some((start, master)) = self.masters.range_mut(..=address).next_back()
            && address < start.offset(master.bytes)
        {
            master.version += 1;
        }
    }

    /// The kernel, ready to launch.
    pub fn refresh(&mut self, kernel: &CompiledKernel) -> Result<&FunctionHandle> {
        let module = self.loaded.get_mut(&kernel.module.id).ok_or(DeviceError::UnknownKernel)?;
        for copy in &mut module.constants {
            if let Some(master) = self.masters.get(&copy.master)
                && copy.version != Some(master.version)
            {
                StreamHandle::DEFAULT.copy(copy.address, copy.master, master.bytes)?;
                copy.version = Some(master.version);
            }
        }
        self.functions.get(&kernel.id).ok_or(DeviceError::UnknownKernel)
    }
}
