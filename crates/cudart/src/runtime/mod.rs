//! The CUDA runtime on the simulator: which call does what, and how errors come back.
//!
//! Every call is carried out at once, in the order that it is made, unless its stream is being captured.
//! What a program can see of a GPU's asynchrony is kept: a kernel's fault and its output come only when the host next
//! waits.

mod copies;
mod device;
mod early_reads;
mod graphs;
mod hints;
mod launch;
mod memory;
mod pools;
mod streams;
mod textures;

pub use device::MOST_ATTRIBUTES;

use crate::Backend;
use crate::arena::Arena;
use crate::host::{Call, Frames, Host, Result, Stop};
use crate::image::Image;
use crate::narrator::Narrator;
use crate::pointers::{Mistake, Pointers};
use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::rc::Rc;
use warpbook_model::device::{Check, Report};
use warpbook_model::{ErrorCode, Failure};
use warpbook_worker::{Audience, Embedded};

/// The calls that still work after a fault.
const UNAFFECTED: [&str; 6] = [
    "cudaGetDevice",
    "cudaGetDeviceCount",
    "cudaGetDeviceProperties",
    "cudaDeviceGetAttribute",
    "version",
    "touch",
];

/// How the message starts when it is CUDA that lacks something, and not the simulator.
const IN_CUDA: &str = "in CUDA";

struct Fault {
    failure: Failure,
    launch: Frames,
    /// Whether a wait has met it. Until then, calls that do not wait succeed.
    has_surfaced: bool,
}

pub struct Runtime {
    host: Rc<Host>,
    narrator: Rc<RefCell<Narrator>>,
    check: Check,
    device: Embedded,
    image: Image,
    kernels: HashMap<u64, Rc<launch::Loaded>>,
    pointers: Pointers,
    arena: Arena,
    managed_variables: Vec<memory::ManagedVariable>,
    /// Host memory from `cudaHostRegister`, by its address.
    registered: std::collections::BTreeMap<u64, memory::Registered>,
    guarded: Vec<early_reads::Guarded>,
    streams: streams::Streams,
    pools: pools::Pools,
    textures: textures::Textures,
    graphs: graphs::Graphs,
    instances: graphs::Instances,
    captures: graphs::Captures,
    /// The address and size of what has been mapped for a handle's results.
    shown: HashMap<u64, (u64, u64)>,
    /// What the program has set and can ask for again, and that changes nothing here.
    preferences: HashMap<&'static str, u32>,
    /// By thread.
    last_errors: HashMap<u64, ErrorCode>,
    fault: Option<Fault>,
}

struct Spectator(Rc<RefCell<Narrator>>);

impl Audience for Spectator {
    fn report(&mut self, report: &Report) {
        self.0.borrow_mut().report(report.clone());
    }

    fn print(&mut self, text: &[u8]) {
        self.0.borrow_mut().print(text);
    }
}

impl Runtime {
    pub fn new(host: Rc<Host>, narrator: Rc<RefCell<Narrator>>, arena: File, check: Check) -> Result<Self> {
        Ok(Self {
            device: Embedded::new(Box::new(Spectator(narrator.clone())), check)?,
            host,
            narrator,
            check,
            image: Image::default(),
            kernels: HashMap::new(),
            pointers: Pointers::default(),
            arena: Arena::new(arena),
            managed_variables: Vec::new(),
            registered: Default::default(),
            guarded: Vec::new(),
            streams: streams::Streams::default(),
            pools: Default::default(),
            textures: Default::default(),
            graphs: Default::default(),
            instances: Default::default(),
            captures: Default::default(),
            shown: HashMap::new(),
            preferences: HashMap::new(),
            last_errors: HashMap::new(),
            fault: None,
        })
    }

    /// Gives a result to the program through one of its pointers.
    fn give<const N: usize>(&self, to: u64, bytes: [u8; N]) -> Result<()> {
        self.give_bytes(to, &bytes)
    }

    fn give_bytes(&self, to: u64, bytes: &[u8]) -> Result<()> {
        if to == 0 {
            let message = "the pointer for the result is null. Pass the address of a variable, with `&`";
            return Err(Failure::invalid_value(message).into());
        }
        self.host.poke(to, bytes)
    }

    fn give_int(&self, to: u64, value: u32) -> Result<()> {
        self.give(to, value.to_ne_bytes())
    }

    fn give_words(&self, to: u64, words: &[u64]) -> Result<()> {
        self.give_bytes(to, &words.iter().flat_map(|word| word.to_ne_bytes()).collect::<Vec<_>>())
    }

    /// Reads a value that the program passes by its address.
    fn take<const N: usize>(&self, from: u64) -> Result<[u8; N]> {
        if from == 0 {
            return Err(Failure::invalid_value("the pointer to the value is null").into());
        }
        let bytes = self.host.peek(from, N as u64)?;
        Ok(std::array::from_fn(|index| bytes[index]))
    }

    fn take_int(&self, from: u64) -> Result<u32> {
        self.take(from).map(u32::from_ne_bytes)
    }

    fn take_word(&self, from: u64) -> Result<u64> {
        self.take(from).map(u64::from_ne_bytes)
    }

    /// Explains the mistake at once, whether or not the program looks at the error.
    fn refuse(&self, call: &Call, mistake: Mistake) -> Stop {
        let failure = Failure::invalid_value(&mistake.message);
        self.narrator.borrow_mut().mistake(&call.name, mistake);
        failure.into()
    }

    /// What happens when the host waits for the device.
    fn wait(&mut self) -> Result<()> {
        self.narrator.borrow_mut().waited();
        self.unguard()?;
        self.pools.waited();
        let Some(fault) = &mut self.fault else { return Ok(()) };
        fault.has_surfaced = true;
        Err(fault.failure.clone().into())
    }

    fn carry_out(&mut self, call: &Call) -> Result<()> {
        if let Some(Fault { failure, has_surfaced: true, .. }) = &self.fault
            && !UNAFFECTED.contains(&call.name.as_str())
            && call.name != "cudaDeviceReset"
        {
            return Err(failure.clone().into());
        }
        let areas = [
            Self::capture_call,
            Self::launch_call,
            Self::copy_call,
            Self::memory_call,
            Self::pool_call,
            Self::stream_call,
            Self::device_call,
            Self::hint_call,
            Self::texture_call,
            Self::instance_call,
            Self::graph_call,
        ];
        for area in areas {
            if area(self, call)? {
                return Ok(());
            }
        }
        Err(Stop::Unsupported(format!("`{}` is not supported on the simulator", call.name)))
    }

    fn register(&mut self, call: &Call) -> Result<u64> {
        let [unit, address, name, length, bytes, ..] = call.words;
        if call.name == "register unit" {
            let (ptx, debug_ptx) = (self.host.peek_text(unit, address)?, self.host.peek_text(name, length)?);
            return Ok(self.image.add_unit(ptx, debug_ptx, bytes != 0));
        }
        self.image.register(unit, address, self.host.peek_text(name, length)?);
        if call.name == "register managed" {
            self.managed_variables.push(memory::ManagedVariable { pointer: address, home: None });
        }
        Ok(0)
    }

    fn last_error(&mut self, call: &Call) -> u64 {
        let own = match call.name.as_str() {
            "cudaGetLastError" => self.last_errors.remove(&call.thread),
            _ => self.last_errors.get(&call.thread).copied(),
        };
        let code = own.inspect(|&code| self.narrator.borrow_mut().read(code));
        code.map_or(0, |code| code.0.into())
    }
}

impl Backend for Runtime {
    fn answer(&mut self, call: &Call) -> Result<u64> {
        match call.name.as_str() {
            "cudaGetLastError" | "cudaPeekAtLastError" => return Ok(self.last_error(call)),
            name if name.starts_with("register ") => return self.register(call),
            // The program is about to use the variables, and has no way to take an error.
            "place managed" => return self.place_managed_variables().map(|()| 0),
            _ => {}
        }
        match self.carry_out(call) {
            Ok(()) => Ok(0),
            // A GPU has this code too, for what CUDA itself does not allow.
            Err(Stop::Failed(failure))
                if failure.code == ErrorCode::NOT_SUPPORTED && !failure.message.starts_with(IN_CUDA) =>
            {
                Err(Stop::Unsupported(failure.message))
            }
            Err(Stop::Failed(failure)) => {
                let code = failure.code;
                let function = match call.name.as_str() {
                    "__cudaLaunchKernel" => None,
                    "rest of graph" => Some("cudaGraphLaunch"),
                    "unwritten file" => Some("cudaGraphDebugDotPrint"),
                    name => Some(name),
                };
                self.narrator.borrow_mut().failed(function, &call.frames, failure);
                self.last_errors.insert(call.thread, code);
                Ok(code.0.into())
            }
            Err(stop) => Err(stop),
        }
    }

    fn pointers(&self) -> &Pointers {
        &self.pointers
    }

    fn finish(&mut self) {
        self.warn_of_open_captures();
        let mut narrator = self.narrator.borrow_mut();
        narrator.tell_lost_output();
        if let Some(Fault { failure, launch, has_surfaced: false }) = self.fault.take() {
            narrator.failed(None, &launch, failure);
        }
    }
}
