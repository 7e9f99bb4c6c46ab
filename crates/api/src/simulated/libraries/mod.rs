//! cuBLAS, cuFFT and cuRAND on the simulator: their handles, and giving their routines to a stream.

mod blas;
mod fft;
mod random;

pub use blas::BlasMode;
pub use fft::Layout;

use super::{NodeWork, Runtime};
use crate::calls::Stream;
use crate::channel::Result;
use std::collections::HashMap;
use warpbook_model::command::{Command, StreamId};
use warpbook_model::routine::Routine;

#[derive(Default)]
pub struct Libraries {
    blas: HashMap<u64, blas::Handle>,
    plans: HashMap<i32, fft::Plan>,
    last_plan: i32,
    generators: HashMap<u64, random::Generator>,
}

/// What a function of a library returns when a call of the runtime has failed inside it. Any other has no such status.
pub fn status_of_failure(function: &str) -> Option<u32> {
    let statuses = [
        ("cublasSet", crate::blas::MAPPING_ERROR),
        ("cublasGet", crate::blas::MAPPING_ERROR),
        ("cublas", crate::blas::EXECUTION_FAILED),
        ("cufft", fft::EXEC_FAILED),
        ("curand", random::PREEXISTING_FAILURE),
    ];
    statuses.into_iter().find(|(start, _)| function.starts_with(start)).map(|(_, status)| status)
}

impl Runtime {
    fn give_routine(&mut self, stream: Stream, routine: Routine) -> Result<()> {
        self.run_or_capture(stream, NodeWork::Routine(routine.into()))
    }

    /// As with a kernel, a bad address is returned by the next call that waits.
    pub(super) fn run_routine(&mut self, stream: StreamId, routine: &Routine) -> Result<()> {
        if self.program.has_fault() {
            return Ok(());
        }
        let outcome =
            self.context.submit(&self.program.submission(stream, Command::Routine(routine.clone().into())));
        outcome.or_else(|error| self.program.launch_failed(error))
    }
}
