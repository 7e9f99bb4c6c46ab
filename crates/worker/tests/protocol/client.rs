//! Stands in for the cell process and the kernel process, and compiles kernels for them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::panic::Location;
use std::process::{Child, Stdio};
use std::sync::{Arc, LazyLock};
use tempfile::NamedTempFile;
use warpbook_compiler::Toolkit;
use warpbook_ipc::device::{Reply, Request};
use warpbook_ipc::link::{Link, Owner, Side};
use warpbook_ipc::wire;
use warpbook_model::device::{Check, Choice, Report};
use warpbook_model::*;

pub use warpbook_model::command::*;

pub static TOOLKIT: LazyLock<Toolkit> = LazyLock::new(|| Toolkit::find(None).unwrap());
pub const INT: DataType = DataType::Scalar(Scalar::I32);

pub fn on_gpu() -> bool {
    std::env::var("WARPBOOK_DEVICE").is_ok_and(|device| device == "gpu")
}

#[test]
#[ignore = "the process that `Client` starts"]
fn worker_process() {
    let choice = match std::env::var("WARPBOOK_DEVICE").as_deref() {
        Ok("gpu") => Choice::Gpu,
        Ok("auto") => Choice::Automatic,
        _ => Choice::Simulator,
    };
    // The test harness has had standard output so far.
    rustix::stdio::dup2_stdout(std::io::stderr()).unwrap();
    let options = warpbook_worker::Options {
        choice,
        link: std::env::var_os("TEST_LINK").unwrap().into(),
        reports: std::io::stdin().as_fd().try_clone_to_owned().unwrap().into(),
        device_runtime: std::env::var_os("TEST_DEVICE_RUNTIME").map(Into::into),
        toolkit_version: Some((13, 0)),
        assembler: Box::new(|_| None),
    };
    warpbook_worker::serve(options).unwrap();
    std::process::exit(0);
}

/// The first definition of a variable whose name is its symbol.
pub fn variable(name: &str, data_type: DataType) -> Variable {
    Variable { name: name.into(), definition: 1, symbol: name.into(), debug_symbol: name.into(), data_type }
}

pub fn module(source: &str, variables: &[Variable], flags: &[&str]) -> CompiledModule {
    let build = |extra| {
        let flags = [&["-arch=compute_90", "-std=c++17", extra], flags].concat();
        warpbook_compiler::compile_text(&TOOLKIT, source, "cell.cu", &flags)
            .unwrap_or_else(|log| panic!("{log}"))
            .ptx
    };
    let mut hasher = DefaultHasher::new();
    (source, flags, variables.iter().map(|variable| variable.definition).sum::<u64>()).hash(&mut hasher);
    CompiledModule {
        id: ModuleId(hasher.finish()),
        ptx: build("-lineinfo"),
        debug_ptx: Some(build("-G")),
        variables: variables.to_vec(),
        relocatable: flags.contains(&"-rdc=true"),
        max_registers: None,
    }
}

/// The module's kernel `test`, which must be `extern "C"`.
pub fn kernel(module: CompiledModule) -> CompiledKernel {
    let name = || "test".to_string();
    let (id, module) = (KernelId(module.id.0), Arc::new(module));
    CompiledKernel { id, name: name(), entry: name(), debug_entry: name(), parameters: Vec::new(), module }
}

pub fn shape(blocks: u32, threads: u32) -> Shape {
    Shape { grid: Dim3::new(blocks, 1, 1), block: Dim3::new(threads, 1, 1), shared_bytes: 0 }
}

/// Every argument is eight bytes, and the site is the caller's line.
#[track_caller]
pub fn launch(kernel: KernelId, shape: Shape, arguments: &[DeviceAddress]) -> Submission {
    let arguments = arguments.iter().map(|argument| argument.0.to_le_bytes().to_vec().into()).collect();
    in_stream(StreamId::DEFAULT, Command::Launch(Launch { kernel, shape, arguments, cooperative: None }))
}

#[track_caller]
pub fn in_stream(stream: StreamId, command: Command) -> Submission {
    Submission { stream, site: Site { line: Location::caller().line(), ..Site::default() }, command }
}

pub fn submit(command: Command) -> Request {
    Request::Submit(in_stream(StreamId::DEFAULT, command))
}

pub fn worded(finding: &Finding) -> warpbook_explain::FindingText {
    warpbook_explain::finding(finding, warpbook_explain::Language::Rust)
}

pub fn failed(reply: Reply) -> Failure {
    let Reply::Failed(failure) = reply else { panic!("expected a failure, but got {reply:?}") };
    failure
}

/// What a fault in the real run gives: a GPU is restarted, and the simulator is not.
pub fn faulted(reply: Reply) -> Failure {
    match (reply, on_gpu()) {
        (Reply::Restarting(failure), true) | (Reply::Failed(failure), false) => failure,
        (reply, _) => panic!("expected a fault, but got {reply:?}"),
    }
}

pub struct Client {
    pub link: Link,
    pub owner: Option<Owner>,
    pub process: Child,
    pub first_report: Report,
    reports: UnixStream,
    output: NamedTempFile,
}

impl Client {
    pub fn new(check: Check) -> Self {
        let mut client = Self::with_environment(&[]);
        assert!(matches!(client.first_report, Report::Ready { .. }), "{:?}", client.first_report);
        client.post(Request::BeginCell(check));
        client
    }

    pub fn with_environment(environment: &[(&str, &str)]) -> Self {
        let (owner, output) = (Owner::create().unwrap(), NamedTempFile::new().unwrap());
        let (mut reports, theirs) = UnixStream::pair().unwrap();
        let process = std::process::Command::new(std::env::current_exe().unwrap())
            .args(["--ignored", "--exact", "--nocapture", "client::worker_process"])
            .env("TEST_LINK", owner.path())
            .env("TEST_DEVICE_RUNTIME", TOOLKIT.device_runtime().unwrap())
            .envs(environment.iter().copied())
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(output.reopen().unwrap())
            .spawn()
            .unwrap();
        let mut link = Link::open(&owner.path(), Side::Cell).unwrap();
        link.give_up_when(|waited| waited.as_secs() > 30);
        let first_report = wire::receive(&mut reports).unwrap();
        reports.set_nonblocking(true).unwrap();
        Self { link, owner: Some(owner), process, first_report, reports, output }
    }

    pub fn post(&mut self, request: Request) {
        wire::send(&mut self.link, &request).unwrap();
    }

    pub fn reply(&mut self) -> Reply {
        wire::receive(&mut self.link).unwrap_or_else(|error| panic!("{error}: {}", self.output()))
    }

    pub fn ask(&mut self, request: Request) -> Reply {
        self.post(request);
        self.reply()
    }

    #[track_caller]
    pub fn done(&mut self, request: Request) {
        assert_eq!(self.ask(request), Reply::Done);
    }

    #[track_caller]
    pub fn address(&mut self, request: Request) -> DeviceAddress {
        match self.ask(request) {
            Reply::Address(address) => address,
            other => panic!("expected an address, but got {other:?}"),
        }
    }

    #[track_caller]
    pub fn number(&mut self, request: Request) -> u64 {
        match self.ask(request) {
            Reply::Number(number) => number,
            other => panic!("expected a number, but got {other:?}"),
        }
    }

    pub fn uninit(&mut self, len: usize) -> DeviceAddress {
        self.address(Request::Allocate { bytes: 4 * len as u64, element: INT, site: Default::default() })
    }

    pub fn buffer(&mut self, values: &[i32]) -> DeviceAddress {
        let address = self.uninit(values.len());
        assert_eq!(self.write(address, values), Reply::Done);
        address
    }

    pub fn write(&mut self, to: DeviceAddress, values: &[i32]) -> Reply {
        let bytes: Vec<u8> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        self.post(submit(Command::Upload { to, bytes: bytes.len() as u64 }));
        self.link.write_all(&bytes).unwrap();
        self.reply()
    }

    #[track_caller]
    pub fn read(&mut self, from: DeviceAddress, len: usize) -> Vec<i32> {
        let mut bytes = vec![0; 4 * len];
        self.done(submit(Command::Download { from, bytes: bytes.len() as u64 }));
        self.link.read_exact(&mut bytes).unwrap();
        assert_eq!(self.reply(), Reply::Done);
        bytes.as_chunks().0.iter().map(|&word| i32::from_le_bytes(word)).collect()
    }

    #[track_caller]
    pub fn load(&mut self, module: CompiledModule) -> KernelId {
        let kernel = kernel(module);
        let id = kernel.id;
        self.done(Request::Load(kernel));
        id
    }

    /// Loads `test(parameters) { body }`, whose body is on line 2.
    #[track_caller]
    pub fn define(&mut self, parameters: &str, body: &str) -> KernelId {
        self.load(module(
            &format!("extern \"C\" __global__ void test({parameters}) {{\n{body}\n}}"),
            &[],
            &[],
        ))
    }

    /// Launches and waits.
    #[track_caller]
    pub fn run(&mut self, kernel: KernelId, shape: Shape, arguments: &[DeviceAddress]) -> Reply {
        self.post(Request::Post(launch(kernel, shape, arguments)));
        self.ask(Request::Wait(Wait::Device))
    }

    /// Those that have arrived since the last call.
    pub fn reports(&mut self) -> Vec<Report> {
        let mut bytes = Vec::new();
        let _would_block = self.reports.read_to_end(&mut bytes);
        std::iter::from_fn(|| wire::take(&mut bytes).unwrap()).collect()
    }

    pub fn findings(&mut self) -> Vec<Finding> {
        let finding = |report| if let Report::Finding(finding) = report { Some(*finding) } else { None };
        self.reports().into_iter().filter_map(finding).collect()
    }

    /// Each finding's kind, and the line that it blames.
    pub fn blamed(&mut self) -> Vec<(FindingKind, u32)> {
        self.findings().iter().map(|finding| (finding.kind(), lines(finding)[0])).collect()
    }

    pub fn output(&self) -> String {
        std::fs::read_to_string(self.output.path()).unwrap()
    }
}

pub fn lines(finding: &Finding) -> Vec<u32> {
    let line = |location: &warpbook_model::Location| match &location.place {
        Place::Cuda(source) => source.line,
        Place::Host(site) => site.line,
    };
    finding.locations.iter().map(line).collect()
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
