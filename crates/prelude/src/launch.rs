//! What `name<<<grid, block>>>(arguments)` is rewritten to call.

use crate::argument::{Argument, KernelArgument, mistake};
use crate::connection::{self, Connection};
use crate::error::attempt;
use crate::module::Loaded;
use crate::number::Integer;
use crate::prebuilt::Sealed;
use crate::{CudaError, Stream, notebook, runtime};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use warpbook_ipc::cell::{self, Epoch};
use warpbook_ipc::device::Request;
use warpbook_model::command::{self, Command, StreamId, Submission};
use warpbook_model::device::Check;
use warpbook_model::host_bug::LaunchQuantity;
use warpbook_model::{CompiledKernel, DataType, Dim3, Failure, Finding, HostBug, Parameter, Shape, Site};

/// The overloads of a name for some argument types. Emptied whenever definitions may have changed.
type Resolved = BTreeMap<(String, Vec<usize>), Arc<[CompiledKernel]>>;

fn resolved() -> MutexGuard<'static, Resolved> {
    static RESOLVED: Mutex<Resolved> = Mutex::new(BTreeMap::new());
    RESOLVED.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn forget_kernels() {
    resolved().clear();
}

/// A kernel that was found at run time. Launch it as any other: `k<<<grid, block>>>(…)`.
#[derive(Clone, PartialEq, Eq)]
pub struct Kernel {
    pub(crate) name: String,
    /// Set if it comes from a `Module`, and not from the notebook's definitions.
    pub(crate) loaded: Option<Arc<Loaded>>,
}

impl std::fmt::Debug for Kernel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Kernel").field("name", &self.name).finish()
    }
}

impl Kernel {
    /// The name, with its template arguments.
    pub fn name(&self) -> &str {
        &self.name
    }
}

/// Finds a kernel by a name such as `"reduce<float, 256>"`. A launch runs its latest definition.
#[track_caller]
pub fn kernel(name: &str) -> Result<Kernel, CudaError> {
    attempt(|| notebook::ask(&cell::Request::HasKernel(name.into())))?;
    Ok(Kernel { name: name.into(), loaded: None })
}

/// Defines CUDA from a string, as a `cuda! { }` block would.
#[track_caller]
pub fn compile(source: &str) -> Result<(), CudaError> {
    attempt(|| notebook::ask(&cell::Request::Compile(source.into())))?;
    forget_kernels();
    Ok(())
}

/// The kernel to launch.
pub struct Target<'a>(&'a str, Option<&'a Arc<Loaded>>);

impl<'a> Target<'a> {
    pub fn named(name: &'a str) -> Self {
        Self(name, None)
    }
}

/// Whatever Rust has under a launched name. Method lookup tries [`ByVariable`] first, then [`ByName`].
pub struct Probe<'a, T: ?Sized>(pub &'a T);

pub trait HoldsKernel {
    fn held(&self) -> &Kernel;
}

impl HoldsKernel for Kernel {
    fn held(&self) -> &Kernel {
        self
    }
}

impl<T: HoldsKernel> HoldsKernel for &T {
    fn held(&self) -> &Kernel {
        (**self).held()
    }
}

pub trait ByVariable<'a> {
    fn launch_target(self, name: &str) -> Target<'a>;
}

impl<'a, T: HoldsKernel> ByVariable<'a> for Probe<'a, T> {
    fn launch_target(self, _: &str) -> Target<'a> {
        Target(&self.0.held().name, self.0.held().loaded.as_ref())
    }
}

pub trait ByName {
    fn launch_target(self, name: &str) -> Target<'_>;
}

impl<T: ?Sized> ByName for &Probe<'_, T> {
    fn launch_target(self, name: &str) -> Target<'_> {
        Target::named(name)
    }
}

#[diagnostic::on_unimplemented(
    message = "a grid or a block is an integer or a tuple of two or three, not `{Self}`",
    note = "for CUDA's `dim3(x, y)`, write `(x, y)`"
)]
pub trait Extent {
    /// `missing` stands for the dimensions that are left out.
    fn padded_with(&self, missing: i128) -> [i128; 3];
}

impl<X: Integer> Extent for X {
    fn padded_with(&self, missing: i128) -> [i128; 3] {
        [self.to_i128(), missing, missing]
    }
}

impl<X: Integer, Y: Integer> Extent for (X, Y) {
    fn padded_with(&self, missing: i128) -> [i128; 3] {
        [self.0.to_i128(), self.1.to_i128(), missing]
    }
}

impl<X: Integer, Y: Integer, Z: Integer> Extent for (X, Y, Z) {
    fn padded_with(&self, _: i128) -> [i128; 3] {
        [self.0.to_i128(), self.1.to_i128(), self.2.to_i128()]
    }
}

pub struct Launch(Sealed<Box<Call>>);

struct Call {
    name: String,
    loaded: Option<Arc<Loaded>>,
    site: Site,
    grid: [i128; 3],
    block: [i128; 3],
    shared_bytes: i128,
    stream: Option<(StreamId, Epoch)>,
    arguments: Vec<Argument>,
}

impl Launch {
    #[track_caller]
    pub fn new(Target(name, loaded): Target<'_>) -> Self {
        let site = runtime::site(std::panic::Location::caller()).unwrap_or_default();
        let (name, arguments) = (name.into(), Vec::with_capacity(8));
        Self(Sealed::new(Box::new(Call {
            name,
            loaded: loaded.cloned(),
            site,
            grid: [1; 3],
            block: [1; 3],
            shared_bytes: 0,
            stream: None,
            arguments,
        })))
    }

    pub fn grid(mut self, grid: impl Extent) -> Self {
        self.0.grid = grid.padded_with(1);
        self
    }

    pub fn block(mut self, block: impl Extent) -> Self {
        self.0.block = block.padded_with(1);
        self
    }

    pub fn shared_bytes(mut self, bytes: impl Integer) -> Self {
        self.0.shared_bytes = bytes.to_i128();
        self
    }

    pub fn stream(mut self, stream: &Stream) -> Self {
        self.0.stream = Some(stream.identity());
        self
    }

    /// Takes a reference so that a launch never moves a variable.
    pub fn argument<A: KernelArgument + ?Sized>(self, argument: &A) -> Self {
        self.push(argument.to_argument())
    }

    #[inline(never)]
    fn push(mut self, argument: Argument) -> Self {
        self.0.arguments.push(argument);
        self
    }

    #[track_caller]
    pub fn run(self) -> Result<(), CudaError> {
        attempt(|| self.0.run())
    }
}

impl Call {
    fn run(&self) -> Result<(), Failure> {
        if let Some(Argument::Failed(failure)) =
            self.arguments.iter().find(|it| matches!(it, Argument::Failed(_)))
        {
            return Err(failure.clone());
        }
        let overloads = self.resolve()?;
        let (kernel, arguments) = self.choose(&overloads)?;
        let shape = self.shape()?;
        connection::with(|device| self.send(device, kernel, shape, arguments))
    }

    fn resolve(&self) -> Result<Arc<[CompiledKernel]>, Failure> {
        if let Some(loaded) = &self.loaded {
            return Ok([loaded.entry.kernel.clone()].into());
        }
        let key = (self.name.clone(), self.arguments.iter().map(Argument::type_key).collect());
        if let Some(overloads) = resolved().get(&key) {
            return Ok(overloads.clone());
        }
        let arguments = self.arguments.iter().map(Argument::data_type).collect();
        match notebook::ask(&cell::Request::Kernel { name: self.name.clone(), arguments })? {
            cell::Reply::Kernels(overloads) => Ok(resolved().entry(key).or_insert(overloads.into()).clone()),
            other => Err(notebook::unexpected(&other)),
        }
    }

    fn bind(&self, kernel: &CompiledKernel) -> Result<Vec<Vec<u8>>, Failure> {
        let (wanted, given) = (kernel.parameters.len(), self.arguments.len());
        if wanted != given {
            let wanted = warpbook_model::wording::counted(wanted as u64, "argument");
            return Err(Failure::invalid_value(format!(
                "`{}` takes {wanted}, but the launch gives {given}.",
                signature(kernel)
            )));
        }
        let bind = |(index, (argument, parameter)): (usize, (&Argument, &Parameter))| {
            let bound = match &self.loaded {
                Some(loaded) => argument.fill(loaded.entry.slots[index]),
                None => argument.bind(&parameter.data_type),
            };
            bound.map_err(|fix| {
                let name = if parameter.name.is_empty() {
                    String::new()
                } else {
                    format!(", `{}`,", parameter.name)
                };
                let (wanted, given) = (&parameter.data_type, argument.rust_type());
                Failure::invalid_value(format!(
                    "parameter {} of `{}`{name} is `{wanted}`, but was given `{given}`. {fix}.",
                    index + 1,
                    kernel.name
                ))
                .caused_by(mistake(&argument.data_type(), wanted))
            })
        };
        self.arguments.iter().zip(&kernel.parameters).enumerate().map(bind).collect()
    }

    /// How well the arguments fit an overload that accepts them.
    fn fit(&self, kernel: &CompiledKernel) -> usize {
        let score = |(argument, parameter): (&Argument, &Parameter)| match (
            &argument.data_type(),
            &parameter.data_type,
        ) {
            (given, wanted) if given == wanted => 3,
            (DataType::Scalar(given), DataType::Scalar(wanted)) if given.is_float() != wanted.is_float() => 0,
            (_, DataType::Pointer { to, .. }) if **to == DataType::Void => 0,
            (DataType::Struct { name, .. }, DataType::Struct { name: wanted, .. }) if name == wanted => 3,
            _ => 2,
        };
        self.arguments.iter().zip(&kernel.parameters).map(score).sum()
    }

    fn choose<'k>(
        &self,
        overloads: &'k [CompiledKernel],
    ) -> Result<(&'k CompiledKernel, Vec<Vec<u8>>), Failure> {
        if let [only] = overloads {
            return Ok((only, self.bind(only)?));
        }
        let (mut accepting, mut refusals) = (Vec::new(), String::new());
        for kernel in overloads {
            match self.bind(kernel) {
                Ok(arguments) => accepting.push((self.fit(kernel), kernel, arguments)),
                Err(refusal) => refusals += &format!("\n  `{}`: {}", signature(kernel), refusal.message),
            }
        }
        accepting.sort_by_key(|(fit, ..)| *fit);
        match (accepting.pop(), accepting.pop()) {
            (Some((best, first, _)), Some((next, second, _))) if best == next => {
                Err(Failure::invalid_value(format!(
                    "the arguments fit `{}` and `{}` equally well: convert them with `as` to choose one.",
                    signature(second),
                    signature(first)
                )))
            }
            (Some((_, kernel, arguments)), _) => Ok((kernel, arguments)),
            (None, _) => Err(Failure::invalid_value(format!(
                "no overload of `{}` takes these arguments.{refusals}",
                self.name
            ))),
        }
    }

    /// The device checks the shape against its limits. Here are the numbers that could not even be sent to it.
    fn shape(&self) -> Result<Shape, Failure> {
        let narrow = |quantity, value: i128| {
            u32::try_from(value).map_err(|_| {
                let finding =
                    Finding::on_host(HostBug::ImpossibleLaunch { quantity, value }, &self.name, self.site);
                notebook::ask(&cell::Request::Refuse(finding.into()))
                    .map_or_else(|failure| failure, |reply| notebook::unexpected(&reply))
            })
        };
        let dim3 = |quantity, [x, y, z]: [i128; 3]| {
            Ok(Dim3::new(narrow(quantity, x)?, narrow(quantity, y)?, narrow(quantity, z)?))
        };
        Ok(Shape {
            grid: dim3(LaunchQuantity::Blocks, self.grid)?,
            block: dim3(LaunchQuantity::Threads, self.block)?,
            shared_bytes: narrow(LaunchQuantity::SharedBytes, self.shared_bytes)?,
        })
    }

    fn send(
        &self,
        device: &mut Connection,
        kernel: &CompiledKernel,
        shape: Shape,
        arguments: Vec<Vec<u8>>,
    ) -> Result<(), Failure> {
        for (argument, parameter) in self.arguments.iter().zip(&kernel.parameters) {
            if let Argument::Buffer { epoch, .. } = argument
                && *epoch != device.epoch
            {
                device.owns(*epoch, &format!("the buffer given for `{}`", parameter.name))?;
            }
        }
        let (stream, epoch) = self.stream.unwrap_or((StreamId::DEFAULT, device.epoch));
        device.owns(epoch, "this stream")?;
        if !device.loaded.contains(&kernel.id) {
            self.loaded.iter().try_for_each(|loaded| loaded.send_image(device))?;
            device.ask(&Request::Load(kernel.clone()))?;
            device.loaded.insert(kernel.id);
        }
        let acknowledge = device.check == Check::On
            || crate::insight::trial::is_open()
            || device.has_failure_waiting()
            || !device.accepted.contains(&(kernel.id, shape));
        let arguments = arguments.into_iter().map(Into::into).collect();
        let launch =
            Command::Launch(command::Launch { kernel: kernel.id, shape, arguments, cooperative: None });
        let submission = Submission { stream, site: self.site, command: launch };
        if !acknowledge {
            return device.post(&Request::Post(submission));
        }
        device.ask(&Request::Submit(submission))?;
        device.accepted.insert((kernel.id, shape));
        Ok(())
    }
}

fn signature(kernel: &CompiledKernel) -> String {
    let parameter = |parameter: &Parameter| format!("{} {}", parameter.data_type, parameter.name);
    let parameters: Vec<_> =
        kernel.parameters.iter().map(parameter).map(|text| text.trim_end().to_owned()).collect();
    format!("{}({})", kernel.name, parameters.join(", "))
}
