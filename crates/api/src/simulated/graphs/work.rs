//! The work that a stream or a graph's node can be given: reading it, checking it, running it and describing it.

use crate::calls::*;
use crate::channel::{Result, Stop, invalid};
use crate::copies::{Fill, Transfer};
use crate::simulated::Runtime;
use crate::simulated::pools::Reservation;
use bytemuck::{Zeroable, bytes_of};
use std::mem::offset_of;
use std::rc::Rc;
use warpbook_model::command::{Command, StreamId, Wait};

/// The values of `cudaGraphNodeType`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NodeKind {
    Kernel,
    Copy,
    Fill,
    Host,
    Child,
    Empty,
    Await,
    Record,
    Allocate = 10,
    Free,
}

impl NodeKind {
    const NAMED: [(Self, &str); 10] = [
        (Self::Kernel, "kernel"),
        (Self::Copy, "memcpy"),
        (Self::Fill, "memset"),
        (Self::Host, "host"),
        (Self::Child, "child graph"),
        (Self::Empty, "empty"),
        (Self::Await, "event wait"),
        (Self::Record, "event record"),
        (Self::Allocate, "allocation"),
        (Self::Free, "free"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMED.iter().find(|(kind, _)| *kind == self).map_or("", |(_, name)| name)
    }
}

#[derive(Clone)]
pub enum NodeWork {
    Kernel(LaunchCall),
    /// A library's, which a GPU would run as kernels.
    Routine(Rc<warpbook_model::routine::Routine>),
    Copy(Transfer),
    Fill(Fill),
    Host(HostFunction),
    Child(Graph),
    Empty,
    Await(Event),
    Record(Event),
    Allocate(Rc<Reservation>),
    Free(Rc<Reservation>),
}

impl NodeWork {
    pub fn kind(&self) -> NodeKind {
        match self {
            Self::Kernel(_) | Self::Routine(_) => NodeKind::Kernel,
            Self::Copy(_) => NodeKind::Copy,
            Self::Fill(_) => NodeKind::Fill,
            Self::Host(_) => NodeKind::Host,
            Self::Child(_) => NodeKind::Child,
            Self::Empty => NodeKind::Empty,
            Self::Await(_) => NodeKind::Await,
            Self::Record(_) => NodeKind::Record,
            Self::Allocate(_) => NodeKind::Allocate,
            Self::Free(_) => NodeKind::Free,
        }
    }
}

impl Runtime {
    pub fn kernel_work(&mut self, kernel: KernelParameters) -> Result<NodeWork> {
        let KernelParameters { function, grid, block, shared_bytes, arguments, extra, .. } = kernel;
        if extra != 0 {
            return Err(Stop::Unsupported("a kernel node with its arguments in `extra`".into()));
        }
        let (channel, sizes) = (self.channel(), self.program.code.parameter_sizes(function)?);
        let addresses = channel.take_all(Pointer::<Address>::new(arguments), sizes.len() as u64)?;
        let arguments = addresses.into_iter().zip(sizes).map(|(at, bytes)| channel.read(at, bytes.into()));
        let arguments = arguments.collect::<Result<Vec<_>>>()?.concat().into();
        Ok(NodeWork::Kernel(LaunchCall {
            function,
            shape: shape(grid, block, shared_bytes.into()),
            arguments,
            is_cooperative: false,
        }))
    }

    pub fn allocation_work(&mut self, parameters: Pointer<AllocationParameters>) -> Result<NodeWork> {
        let bytes = self.channel().take(parameters)?.bytes;
        self.reserve(parameters.field(offset_of!(AllocationParameters, address)), bytes)
            .map(NodeWork::Allocate)
    }

    /// Reads a `cudaGraphNodeParams`: a node's type, and after 16 bytes its parameters.
    pub fn any_work(&mut self, node: Pointer<u32>) -> Result<NodeWork> {
        let (channel, number) = (self.channel(), self.channel().take(node)?);
        let kind = NodeKind::NAMED.iter().map(|(kind, _)| *kind).find(|&kind| kind as u32 == number);
        Ok(match kind.ok_or_else(|| Stop::Unsupported("a conditional or semaphore node".into()))? {
            NodeKind::Kernel => self.kernel_work(channel.take(node.field(16))?)?,
            NodeKind::Copy => NodeWork::Copy(self.box_transfer(channel.take(node.field(32))?)?),
            NodeKind::Fill => NodeWork::Fill(channel.take::<FillParameters>(node.field(16))?.try_into()?),
            NodeKind::Host => NodeWork::Host(channel.take(node.field(16))?),
            NodeKind::Child => NodeWork::Child(channel.take(node.field(16))?),
            NodeKind::Empty => NodeWork::Empty,
            NodeKind::Await => NodeWork::Await(channel.take(node.field(16))?),
            NodeKind::Record => NodeWork::Record(channel.take(node.field(16))?),
            NodeKind::Allocate => self.allocation_work(node.field(16))?,
            NodeKind::Free => NodeWork::Free(self.reservation(channel.take(node.field(16))?)?),
        })
    }

    /// Refuses now what could never run.
    pub(super) fn check_work(&mut self, work: &NodeWork) -> Result<()> {
        // A graph's own memory is there only while the graph runs.
        let is_reserved = |address| self.pools.reservation_at(address).is_some();
        match work {
            NodeWork::Kernel(launch) => self.check_launch(launch),
            NodeWork::Copy(copy) if !is_reserved(copy.to.start) && !is_reserved(copy.from.start) => {
                self.check_transfer(copy)
            }
            NodeWork::Fill(fill) if !is_reserved(fill.to.start) => self.check_fill(fill),
            NodeWork::Host(HostFunction { function: 0, .. }) => invalid("the host function is null"),
            NodeWork::Await(event) | NodeWork::Record(event) => {
                Ok(self.context.streams().is_recorded(event.id()).map(drop)?)
            }
            _ => Ok(()),
        }
    }

    pub(in crate::simulated) fn run_or_capture(&mut self, stream: Stream, work: NodeWork) -> Result<()> {
        let stream = self.stream(stream)?;
        if self.capture(stream, work.clone())? { Ok(()) } else { self.run_work(stream, &work) }
    }

    pub(super) fn run_work(&mut self, stream: StreamId, work: &NodeWork) -> Result<()> {
        match work {
            NodeWork::Kernel(launch) => self.run_launch(stream, launch),
            NodeWork::Routine(routine) => self.run_routine(stream, routine),
            NodeWork::Copy(copy) => {
                self.track_transfer(stream, copy).and_then(|()| self.run_transfer(stream, copy))
            }
            NodeWork::Fill(fill) => self.run_fill(stream, fill),
            NodeWork::Host(function) => {
                self.check_work(work).and_then(|()| self.wait(Wait::Stream(stream)))?;
                self.due.insert(self.program.caller.thread, *function);
                Ok(())
            }
            NodeWork::Record(event) => {
                self.captures.forget_event(event.id());
                self.submit(stream, Command::Record(event.id()))
            }
            NodeWork::Await(event) => self.submit(stream, Command::Await(event.id())),
            NodeWork::Allocate(memory) => {
                self.occupy(memory);
                Ok(())
            }
            NodeWork::Free(memory) => self.free_in_order(memory.start, stream),
            NodeWork::Empty | NodeWork::Child(_) => Ok(()),
        }
    }

    /// Gives the parameters of a node that the program takes to be of this `kind`.
    pub fn describe_node(&mut self, node: Node, kind: NodeKind, result: Address) -> Result<()> {
        let (work, give) = (self.graphs.node(node)?.work.clone(), |bytes: &[u8], to: &Self| {
            to.channel().give_all(Pointer::new(result), bytes)
        });
        match work {
            _ if work.kind() != kind => invalid(format!("the node's type is {}", work.kind().name())),
            NodeWork::Kernel(launch) => give(bytes_of(&self.kernel_parameters(node, &launch)?), self),
            NodeWork::Routine(routine) => {
                Err(Stop::Unsupported(format!("asking for the kernel of `{}`", routine.name)))
            }
            NodeWork::Copy(copy) => give(bytes_of(&copy.parameters()), self),
            NodeWork::Fill(fill) => give(bytes_of(&fill.parameters()), self),
            NodeWork::Host(function) => give(bytes_of(&function), self),
            NodeWork::Child(handle)
            | NodeWork::Await(Event { handle })
            | NodeWork::Record(Event { handle }) => give(bytes_of(&handle), self),
            NodeWork::Allocate(memory) => {
                let mut parameters =
                    AllocationParameters { address: memory.start, bytes: memory.bytes, ..Zeroable::zeroed() };
                // Pinned, and on the device.
                (parameters.pool.allocation, parameters.pool.location.kind) = (1, 1);
                give(bytes_of(&parameters), self)
            }
            NodeWork::Free(memory) => give(bytes_of(&memory.start), self),
            NodeWork::Empty => Ok(()),
        }
    }

    fn kernel_parameters(&mut self, node: Node, call: &LaunchCall) -> Result<KernelParameters> {
        // An array of pointers, and then what they point to, each aligned for any type.
        const ALIGNMENT: usize = 64;
        let values = self.program.launch(call)?.arguments;
        let arguments = self.show(node, |start| {
            let mut data = vec![0; 8 * values.len()];
            for (index, value) in values.iter().enumerate() {
                data.resize(data.len().next_multiple_of(ALIGNMENT), 0);
                let address = start + data.len() as u64;
                data[8 * index..][..8].copy_from_slice(bytes_of(&address));
                data.extend_from_slice(value);
            }
            data
        })?;
        let (grid, block, shared_bytes) =
            (call.shape.grid.into(), call.shape.block.into(), call.shape.shared_bytes);
        Ok(KernelParameters {
            function: call.function,
            grid,
            block,
            shared_bytes,
            arguments,
            ..Zeroable::zeroed()
        })
    }
}
