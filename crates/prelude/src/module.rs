//! PTX and cubins in the learner's hands: loading one, and getting a kernel's.

use crate::connection::{self, Connection};
use crate::error::attempt;
use crate::{CudaError, Kernel, notebook};
use std::fmt;
use std::sync::Arc;
use warpbook_ipc::cell::{Reply, Request};
use warpbook_model::image::{Entry, Image};
use warpbook_model::{ErrorCode, Failure, Mistake};

/// PTX or a cubin that the device has accepted. It outlives a reset of the device.
#[derive(Clone)]
pub struct Module {
    image: Arc<Image>,
    entries: Vec<Entry>,
}

/// A kernel of a [`Module`].
#[derive(PartialEq, Eq)]
pub(crate) struct Loaded {
    pub entry: Entry,
    image: Arc<Image>,
}

impl Loaded {
    /// The device may be another than the one that `Module::load` met.
    pub fn send_image(&self, device: &mut Connection) -> Result<(), Failure> {
        send(&self.image, device)
    }
}

fn send(image: &Image, device: &mut Connection) -> Result<(), Failure> {
    device.ask(&warpbook_ipc::device::Request::LoadImage(image.clone())).map(drop)
}

impl Module {
    /// Loads the text of PTX or the bytes of a cubin, as `cuModuleLoadData` does.
    #[track_caller]
    pub fn load(image: impl AsRef<[u8]>) -> Result<Self, CudaError> {
        attempt(|| match notebook::ask(&Request::ReadImage(image.as_ref().to_vec().into()))? {
            Reply::Image(image, entries) => {
                connection::with(|device| send(&image, device))?;
                Ok(Self { image: Arc::new(image), entries })
            }
            other => Err(notebook::unexpected(&other)),
        })
    }

    /// Finds a kernel by the name of its entry, which is mangled unless the kernel is `extern "C"`.
    #[track_caller]
    pub fn kernel(&self, name: &str) -> Result<Kernel, CudaError> {
        attempt(|| {
            let entry = self.entries.iter().find(|entry| entry.kernel.entry == name);
            let entry = entry.ok_or_else(|| self.no_such_entry(name))?.clone();
            let loaded = Some(Arc::new(Loaded { entry, image: self.image.clone() }));
            Ok(Kernel { name: name.into(), loaded })
        })
    }

    /// The names that [`kernel`](Self::kernel) takes.
    pub fn kernel_names(&self) -> Vec<String> {
        self.entries.iter().map(|entry| entry.kernel.entry.clone()).collect()
    }

    fn no_such_entry(&self, name: &str) -> Failure {
        let all = || self.entries.iter().map(|entry| &entry.kernel);
        let list = |kernels: Vec<&warpbook_model::CompiledKernel>| {
            kernels.iter().map(|kernel| format!("`{}`", kernel.entry)).collect::<Vec<_>>().join(", ")
        };
        let is_meant = |kernel: &&warpbook_model::CompiledKernel| {
            kernel.name == name || kernel.name.split('<').next() == Some(name)
        };
        let meant: Vec<_> = all().filter(is_meant).collect();
        let why = if self.entries.is_empty() {
            "It has no `.entry` at all. A `__device__` function makes none, and nor does a template that \
             nothing uses"
                .into()
        } else if meant.is_empty() {
            format!("It has {}", list(all().collect()))
        } else {
            format!("C++ has mangled that name to {}: ask for that, or use `extern \"C\"`", list(meant))
        };
        Failure::new(ErrorCode::SYMBOL_NOT_FOUND, format!("the module has no kernel named `{name}`. {why}."))
            .caused_by(Mistake::WrongImage)
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module").field("kernels", &self.kernel_names()).finish()
    }
}

impl Kernel {
    /// The PTX of the kernel and of what it calls, as the present `:flags` build it.
    #[track_caller]
    pub fn ptx(&self) -> Result<String, CudaError> {
        attempt(|| match self.image()? {
            Image { cubin: Some(_), .. } => Err(Failure::invalid_value(format!(
                "`{}` was loaded from a cubin, and machine code cannot be turned back into PTX.",
                self.name
            ))),
            Image { module, .. } => Ok(module.ptx.clone()),
        })
    }

    /// The machine code that ptxas makes of [`ptx`](Self::ptx), for the architecture that it targets.
    #[track_caller]
    pub fn cubin(&self) -> Result<Vec<u8>, CudaError> {
        attempt(|| match self.image()? {
            Image { cubin: Some(cubin), .. } => Ok(cubin.into_vec()),
            Image { module, .. } => match notebook::ask(&Request::Assemble(module))? {
                Reply::Cubin(cubin) => Ok(cubin.into_vec()),
                other => Err(notebook::unexpected(&other)),
            },
        })
    }

    fn image(&self) -> Result<Image, Failure> {
        if let Some(loaded) = &self.loaded {
            return Ok(Image::clone(&loaded.image));
        }
        let overloads =
            match notebook::ask(&Request::Kernel { name: self.name.clone(), arguments: Vec::new() })? {
                Reply::Kernels(overloads) => overloads,
                other => return Err(notebook::unexpected(&other)),
            };
        match overloads.split_first() {
            Some((first, rest)) if rest.iter().all(|other| other.module.id == first.module.id) => {
                Ok(Image { module: first.module.clone(), cubin: None })
            }
            _ => Err(Failure::invalid_value(format!(
                "the overloads of `{}` are compiled apart: give the one that you mean a name of its own.",
                self.name
            ))),
        }
    }
}
