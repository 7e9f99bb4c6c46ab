//! What a node does, and how the stub describes that: its `cudaGraphNodeType`, and then its parameters as words.

use crate::host::{Call, MOST_WORDS, Result, Stop};
use crate::runtime::Runtime;
use crate::runtime::copies::{Fill, Transfer};
use crate::runtime::launch::KernelCall;
use crate::runtime::pools::Reservation;
use std::rc::Rc;
use warpbook_model::{Dim3, Failure};

const KERNEL: u64 = 0;
const COPY: u64 = 1;
const FILL: u64 = 2;
const HOST: u64 = 3;
const CHILD: u64 = 4;
const EMPTY: u64 = 5;
const WAIT: u64 = 6;
const RECORD: u64 = 7;
const ALLOCATE: u64 = 10;
const FREE: u64 = 11;

#[derive(Clone)]
pub enum Work {
    Kernel(KernelCall),
    Copy(Transfer),
    Fill(Fill),
    Host { function: u64, data: u64 },
    Child(u64),
    Empty,
    Wait(u64),
    Record(u64),
    Allocate(Rc<Reservation>),
    Free(Rc<Reservation>),
}

impl Work {
    fn identity(&self) -> (u64, &'static str) {
        match self {
            Self::Kernel(_) => (KERNEL, "kernel"),
            Self::Copy(_) => (COPY, "memcpy"),
            Self::Fill(_) => (FILL, "memset"),
            Self::Host { .. } => (HOST, "host"),
            Self::Child(_) => (CHILD, "child graph"),
            Self::Empty => (EMPTY, "empty"),
            Self::Wait(_) => (WAIT, "event wait"),
            Self::Record(_) => (RECORD, "event record"),
            Self::Allocate(_) => (ALLOCATE, "allocation"),
            Self::Free(_) => (FREE, "free"),
        }
    }

    pub fn kind(&self) -> u64 {
        self.identity().0
    }

    pub fn name(&self) -> &'static str {
        self.identity().1
    }
}

impl Runtime {
    /// Reads a description, and refuses now what could never run.
    pub(super) fn read_work(&mut self, call: &Call, description: u64) -> Result<Work> {
        if description == 0 {
            return Err(Failure::invalid_value("the pointer to the node's parameters is null").into());
        }
        let words = self.host.peek_words(description, MOST_WORDS)?;
        let (kind, w) = (words[0], &words[1..]);
        let work = match kind {
            KERNEL if w[7] != 0 => {
                return Err(Stop::Unsupported(
                    "a kernel node with its arguments in `extra` is not supported on the simulator".into(),
                ));
            }
            KERNEL => Work::Kernel(self.read_kernel(w, false)?),
            COPY => Work::Copy(Transfer::from_words(w)),
            FILL => Work::Fill(Fill::from_words(w)?),
            HOST => Work::Host { function: w[0], data: w[1] },
            CHILD => Work::Child(w[0]),
            EMPTY => Work::Empty,
            WAIT => Work::Wait(w[0]),
            RECORD => Work::Record(w[0]),
            ALLOCATE => Work::Allocate(self.reserve(w[1], w[0])?),
            FREE => Work::Free(self.reservation(w[0])?),
            _ => {
                let message = "a conditional or semaphore node is not supported on the simulator";
                return Err(Stop::Unsupported(message.into()));
            }
        };
        self.check_work(call, &work).map(|()| work)
    }

    pub(in crate::runtime) fn check_work(&mut self, call: &Call, work: &Work) -> Result<()> {
        // A graph's own memory is there only while the graph runs.
        let is_reserved = |address| self.pools.reservation_at(address).is_some();
        match work {
            Work::Kernel(kernel) => self.check_kernel(call, kernel),
            Work::Copy(copy) if !copy.starts().into_iter().any(is_reserved) => {
                self.check_transfer(call, copy)
            }
            Work::Fill(fill) if !is_reserved(fill.start()) => self.check_fill(call, fill),
            Work::Host { function: 0, .. } => Err(Failure::invalid_value("the host function is null").into()),
            Work::Wait(event) | Work::Record(event) => self.streams.event(*event).map(drop),
            _ => Ok(()),
        }
    }

    /// The node's parameters, which the program takes to be of this `kind`.
    pub(super) fn describe_work(&mut self, node: u64, kind: u64) -> Result<Vec<u64>> {
        let work = self.graphs.node(node)?.work.clone();
        if work.kind() != kind {
            return Err(Failure::invalid_value(format!("the node's type is {}", work.name())).into());
        }
        Ok(match work {
            Work::Kernel(KernelCall { function, shape, arguments, .. }) => {
                // An array of pointers, and then what they point to, each aligned for any type.
                let room = |bytes: usize| bytes.next_multiple_of(64) as u64;
                let table = room(8 * arguments.len());
                let start =
                    self.show(node, table + arguments.iter().map(|it| room(it.len())).sum::<u64>())?;
                let mut at = start + table;
                for (index, argument) in arguments.iter().enumerate() {
                    self.give_words(start + 8 * index as u64, &[at])?;
                    self.give_bytes(at, argument)?;
                    at += room(argument.len());
                }
                let sides = |Dim3 { x, y, z }| [x, y, z].map(u64::from);
                [[function, start, shape.shared_bytes.into()], sides(shape.grid), sides(shape.block)].concat()
            }
            Work::Copy(copy) => copy.words().into(),
            Work::Fill(fill) => fill.words().into(),
            Work::Host { function, data } => vec![function, data],
            Work::Child(handle) | Work::Wait(handle) | Work::Record(handle) => vec![handle],
            Work::Allocate(memory) | Work::Free(memory) => vec![memory.start, memory.bytes],
            Work::Empty => Vec::new(),
        })
    }
}
