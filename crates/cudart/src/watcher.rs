//! Follows a program that runs on a GPU. It hears of each allocation and each failed call, after the fact.

use crate::Backend;
use crate::host::{Call, Host, Result};
use crate::narrator::{Narrator, is_sticky};
use crate::pointers::{Memory, Mistake, Pointers, Use};
use std::cell::RefCell;
use std::rc::Rc;
use warpbook_model::device::Report;
use warpbook_model::{ErrorCode, Failure};

/// The calls that it must hear of even when they succeed.
pub const OF_INTEREST: [&str; 11] = [
    "cudaMalloc",
    "cudaMallocAsync",
    "cudaMallocFromPoolAsync",
    "cudaMallocPitch",
    "cudaMallocManaged",
    "cudaMallocHost",
    "cudaHostAlloc",
    "cudaFree",
    "cudaFreeAsync",
    "cudaFreeHost",
    "cudaDeviceReset",
];

pub struct Watcher {
    host: Rc<Host>,
    narrator: Rc<RefCell<Narrator>>,
    pointers: Pointers,
    has_faulted: bool,
    memory_limit: Option<u64>,
}

impl Watcher {
    pub fn new(host: Rc<Host>, narrator: Rc<RefCell<Narrator>>) -> Result<Self> {
        let memory_limit = warpbook_worker::Settings::from_environment()?.memory_limit;
        Ok(Self { host, narrator, pointers: Pointers::default(), has_faulted: false, memory_limit })
    }

    fn follow(&mut self, call: &Call) -> Result<()> {
        let [first, second, _, fourth, ..] = call.words;
        let (bytes, memory) = match call.name.as_str() {
            "cudaMalloc" | "cudaMallocAsync" | "cudaMallocFromPoolAsync" => (second, Memory::Device),
            "cudaMallocPitch" => (self.host.peek_words(second, 1)?[0] * fourth, Memory::Device),
            "cudaMallocManaged" => (second, Memory::Managed),
            "cudaMallocHost" | "cudaHostAlloc" => (second, Memory::Pinned),
            "cudaFree" | "cudaFreeAsync" | "cudaFreeHost" => {
                self.pointers.free(first, &call.frames);
                return Ok(());
            }
            "cudaDeviceReset" => {
                self.pointers = Pointers::default();
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.pointers.insert(self.host.peek_words(first, 1)?[0], bytes, memory, call.frames.clone());
        match self.memory_limit.filter(|&limit| self.pointers.device_bytes() > limit) {
            Some(limit) => {
                let message = format!(
                    "the program was ended, as it holds more than the {limit} bytes of device memory that WARPBOOK_MEMORY_LIMIT allows"
                );
                Err(Failure::new(ErrorCode::MEMORY_ALLOCATION, message).into())
            }
            None => Ok(()),
        }
    }

    fn diagnose(&self, call: &Call) -> Option<Mistake> {
        let [first, second, bytes, direction, ..] = call.words;
        let range = |role, start| Use { at: &call.frames, role, start, bytes };
        match call.name.as_str() {
            "cudaMemcpy" | "cudaMemcpyAsync" => {
                let (to, from) = (range("the destination", first), range("the source", second));
                self.pointers.check_copy(to, from, direction as u32).err()
            }
            "cudaMemset" | "cudaMemsetAsync" => self.pointers.check(range("the memory", first), true).err(),
            "cudaFree" | "cudaFreeHost" => {
                self.pointers.check_free(&call.frames, first, call.name == "cudaFreeHost").err()
            }
            _ => None,
        }
    }

    fn failed(&mut self, call: &Call, code: ErrorCode) {
        let mut narrator = self.narrator.borrow_mut();
        if is_sticky(code) && !std::mem::replace(&mut self.has_faulted, true) {
            narrator.report(Report::Note(format!(
                "A kernel faulted on the GPU with {}, and a GPU does not say where. After `:device sim` (or with \
                 WARPBOOK_DEVICE=sim), build and run the program again: the simulator checks it, and shows the line \
                 and the thread.",
                code.name()
            )));
        }
        let is_launch = call.name == "__cudaLaunchKernel";
        let message = match self.diagnose(call).filter(|_| code == ErrorCode::INVALID_VALUE) {
            Some(mistake) => {
                let message = mistake.message.clone();
                narrator.mistake(&call.name, mistake);
                message
            }
            None if is_sticky(code) => "a kernel faulted. `:device sim` shows where".into(),
            None if is_launch => format!(
                "a kernel was not launched, with a grid of {}, a block of {} and {} bytes of dynamic shared memory. \
                 `:device sim` says why",
                call.dim3(1),
                call.dim3(3),
                call.words[6]
            ),
            None if call.name == "last wait" => "the device could not be waited for".into(),
            None => format!("`{}` failed", call.name),
        };
        match call.name.as_str() {
            "cudaGetLastError" | "cudaPeekAtLastError" => narrator.read(code),
            "__cudaLaunchKernel" | "last wait" => {
                narrator.failed(None, &call.frames, Failure::new(code, message))
            }
            function => narrator.failed(Some(function), &call.frames, Failure::new(code, message)),
        }
    }
}

impl Backend for Watcher {
    fn answer(&mut self, call: &Call) -> Result<u64> {
        if call.name == "last wait" && call.words[1] > 0 {
            let mut narrator = self.narrator.borrow_mut();
            narrator.launch = call.frames.clone();
            narrator.print(&self.host.peek(call.words[0], call.words[1])?);
            narrator.tell_lost_output();
        }
        match call.result {
            0 => self.follow(call)?,
            code => self.failed(call, ErrorCode(code)),
        }
        Ok(0)
    }

    fn pointers(&self) -> &Pointers {
        &self.pointers
    }

    fn finish(&mut self) {}
}
