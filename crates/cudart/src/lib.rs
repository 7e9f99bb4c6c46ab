//! The CUDA runtime that whole programs use on the simulator, and their watcher on a GPU.
//!
//! A program is linked with a thin C++ [`Stub`], which starts a server process and sends it each call of the
//! runtime. On the simulator, `runtime` carries the calls out on the worker's device, so a program is checked as a
//! cell is. On a GPU they go to NVIDIA's runtime, and `watcher` only hears of them. Both tell the learner through
//! the `narrator`. As the simulator is in another process, a wild write by the program cannot reach it.

mod arena;
mod codes;
mod crash;
mod host;
mod image;
mod lines;
mod narrator;
mod notice;
mod pointers;
mod runtime;
mod stub;
#[cfg(test)]
mod tests;
mod watcher;

pub use codes::error_name;
pub use narrator::is_sticky;
pub use notice::{FailedCall, Listener, Notice, Problem};
pub use stub::{INPUT_VARIABLE, PROTOCOL, SAMPLING, Stub, companion};

use host::{Call, Host, Stop};
use narrator::Narrator;
use pointers::Pointers;
use std::cell::RefCell;
use std::fs::File;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::rc::Rc;
use warpbook_model::device::Check;

pub struct Options {
    pub channel: UnixStream,
    /// The file that managed and pinned memory are mapped from. There is none on a GPU.
    pub arena: Option<File>,
    pub check: Check,
    pub executable: PathBuf,
    /// Source under this folder is not the learner's.
    pub toolkit: PathBuf,
    pub listener: Box<dyn Listener>,
}

/// What answers a program's calls.
trait Backend {
    fn answer(&mut self, call: &Call) -> host::Result<u64>;
    fn pointers(&self) -> &Pointers;
    /// The program is about to end of its own accord.
    fn finish(&mut self);
}

/// Serves one program until it ends.
pub fn serve(options: Options) {
    let host = Rc::new(Host::new(options.channel));
    let lines = lines::Lines::new(options.executable, options.toolkit);
    let narrator = Rc::new(RefCell::new(Narrator::new(host.clone(), lines, options.listener)));
    let backend: host::Result<Box<dyn Backend>> = match options.arena {
        Some(file) => runtime::Runtime::new(host.clone(), narrator.clone(), file, options.check)
            .map(|runtime| Box::new(runtime) as _),
        None => watcher::Watcher::new(host.clone(), narrator.clone()).map(|watcher| Box::new(watcher) as _),
    };
    let mut backend = match backend {
        Ok(backend) => backend,
        Err(stop) => return narrator.borrow_mut().stop(stop, None, &Pointers::default()),
    };
    let mut call = None;
    let stop = loop {
        let served = host.next_call().and_then(|next| {
            let call = call.insert(next);
            let result = match call.name.as_str() {
                "begin" => 0,
                "input" => narrator.borrow_mut().input(call.words[0], call.words[1])?,
                "end" => {
                    backend.finish();
                    narrator.borrow_mut().tell_failures();
                    0
                }
                _ => backend.answer(call)?,
            };
            host.give_result(result)
        });
        if let Err(stop) = served {
            break stop;
        }
    };
    let is_ours = matches!(stop, Stop::Unsupported(_) | Stop::Failed(_));
    narrator.borrow_mut().stop(stop, call.as_ref().filter(|_| is_ours), backend.pointers());
}
