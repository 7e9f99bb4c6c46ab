//! The functions that the driver and the device runtime provide: the heap, assertions and child launches.

use super::launch::{PendingGrid, Work};
use super::{Action, ArrayAccess, Executor, Located, Running, Step, WarpEvent, fail};
use crate::code::{Access, Call, Order, Scope, Service};
use crate::lanes::{Reg, Value, lanes};
use crate::memory::address::{self, Window};
use crate::memory::{Bytes, Owner, Storage};
use crate::{diagnose, hardware};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use warpbook_model::device::Limit;
use warpbook_model::finding::ChildRefusal;
use warpbook_model::{Bug, DataType, Dim3, ErrorCode, Finding, Shape, SimulatorError};

const TAIL_LAUNCH_STREAM: u64 = 3;
/// What a call costs for each lane, in instructions.
const CALL_COST: u64 = 100;

#[derive(Default)]
pub struct Runtime {
    /// The kernel and shape that each parameter buffer was asked for with.
    prepared: FxHashMap<u64, (u64, Shape)>,
    /// By block and thread, an error that `cudaGetLastError` would give, and its finding until the thread looks.
    errors: BTreeMap<(u64, u32), (ErrorCode, Option<Finding>)>,
}

impl Executor<'_, '_, '_> {
    /// A child launch that failed is the launch's error unless its thread asked how it went.
    pub(super) fn report_unread_errors(&mut self) -> Step {
        let unread = std::mem::take(&mut self.runtime.errors)
            .into_values()
            .filter_map(|(code, finding)| Some((code, finding?)));
        for (code, finding) in unread.filter(|_| self.grid.environment.is_strict) {
            self.launch.findings.borrow_mut().error(finding, code);
        }
        Ok(())
    }
}

impl Running<'_, '_, '_, '_> {
    /// An access by one lane that the runtime makes for it. The scratch rows are free during a call.
    fn runtime_access(&mut self, lane: usize, address: u64, bytes: u32) -> Step<Access> {
        let (pointer, data) = (
            Value { reg: Reg::common(0), words: 2 },
            std::array::from_fn(|word| Reg::common(2 + word as u32)),
        );
        self.registers.set_lane(pointer, lane, address);
        self.announce(WarpEvent::Overwritten(Value { words: 4, ..pointer }))?;
        let (order, scope, roots) = (Order::Weak, Scope::Device, Access::UNKNOWN_ROOT);
        Ok(Access {
            address: pointer,
            offset: 0,
            is_shared: false,
            is_constant: true,
            is_asynchronous: false,
            bytes,
            data,
            order,
            scope,
            id: u32::MAX,
            roots,
            memo: Default::default(),
        })
    }

    /// Reads a value that is to be printed. `None` if the address is bad.
    pub(super) fn peek(&mut self, lane: usize, address: u64, bytes: u32) -> Step<Option<u64>> {
        let access = self.runtime_access(lane, address, bytes)?;
        let mut located = Located::NOWHERE;
        if !self.locate(&access, 1 << lane, Action::Read, &mut located)? {
            return Ok(None);
        }
        self.announce(WarpEvent::Printing(&ArrayAccess::read(&access, &located)))?;
        Ok(Some(self.read_located(&located, lane, bytes)))
    }

    fn read_located(&self, located: &Located, lane: usize, size: u32) -> u64 {
        let (bytes, mut value) = (located.backing.open(self.executor, self.block, self.warp), [0; 8]);
        for (word, part) in value[..size as usize].chunks_mut(4).enumerate() {
            bytes.read(located.offset(lane) + word * located.word_stride(), part);
        }
        u64::from_le_bytes(value)
    }

    pub fn read_text(&mut self, lane: usize, address: u64, most: usize) -> Step<Vec<u8>> {
        let mut text = Vec::new();
        while text.len() < most {
            let at = address.wrapping_add(text.len() as u64);
            match self.peek(lane, at, 1)? {
                Some(0) => break,
                Some(byte) => text.push(byte as u8),
                None => {
                    let access = self.runtime_access(lane, at, 1)?;
                    return self.report_bad_address(&access, Action::Read, 1 << lane);
                }
            }
        }
        self.executor.launch.charge(4 * text.len() as u64);
        Ok(text)
    }

    /// Stores a result through a pointer that a lane passed, and returns success.
    fn give(&mut self, lane: usize, address: u64, bytes: u32, value: u64) -> Step<u64> {
        let access = self.runtime_access(lane, address, bytes)?;
        self.registers.set_lane(Value { reg: access.data[0], words: 2 }, lane, value);
        let mask = std::mem::replace(&mut self.path.mask, 1 << lane);
        let stored = self.store_any(&access);
        self.path.mask = mask;
        stored.map(|()| 0)
    }

    pub(super) fn serve(&mut self, service: Service, call: &Call) -> Step {
        if service == Service::Assert {
            return self.report_assert(call.arguments[0]);
        }
        for lane in lanes(self.path.mask) {
            let result = self.serve_lane(service, &call.arguments, lane)?;
            call.results.iter().for_each(|&to| self.registers.set_lane(to, lane, result));
        }
        self.executor.changes += 1;
        self.executor.spend(CALL_COST * u64::from(self.path.mask.count_ones()))
    }

    fn malloc(&mut self, bytes: u64) -> u64 {
        let grid = self.executor.grid;
        self.executor.launch.charge(bytes.min(1 << 24) / 256);
        grid.memory()
            .malloc(bytes, grid.environment.limits[Limit::MallocHeapSize])
            .map_or(0, |address| address.0)
    }

    fn free(&mut self, lane: usize, address: u64, after_children: bool) -> Step<u64> {
        let (grid, line) = (self.executor.grid, self.executor.grid.source_line(self.line()));
        let owner = grid.memory().owner_at(address);
        match owner {
            _ if address == 0 => {}
            Some(Owner::Heap) if after_children => {
                self.executor.launch.children.push(Work::Free(address, line))
            }
            Some(Owner::Heap) => {
                grid.memory().remove(address, line);
                self.executor.regions.forget(address);
            }
            _ => return self.report_invalid_free(lane, address),
        }
        Ok(0)
    }

    fn runtime_buffer(&mut self, contents: &[u8], size: u64) -> u64 {
        let Some(bytes) = Bytes::zeroed(size.clamp(1, 1 << 16) as usize) else { return 0 };
        bytes.write(0, contents);
        self.executor.grid.memory().add(Storage::initialised(bytes), Owner::Runtime, DataType::Void, None).0
    }

    fn shape(&self, arguments: &[Value], lane: usize) -> Shape {
        let word = |value: Value, word: u32| {
            if word < value.words { self.registers.lane(value.word(word), lane) as u32 } else { 1 }
        };
        let size = |value| Dim3::new(word(value, 0), word(value, 1), word(value, 2));
        Shape { grid: size(arguments[0]), block: size(arguments[1]), shared_bytes: word(arguments[2], 0) }
    }

    fn serve_lane(&mut self, service: Service, arguments: &[Value], lane: usize) -> Step<u64> {
        let [a, b, c, d, _, f] = std::array::from_fn(|index| {
            arguments.get(index).map_or(0, |&value| self.registers.lane(value, lane))
        });
        let thread = (self.block.index, self.rank(lane));
        Ok(match service {
            Service::Printf => self.printf(lane, a, b)?,
            Service::Malloc => self.malloc(a),
            Service::Free => self.free(lane, a, false)?,
            Service::CudaMalloc => match self.malloc(b) {
                0 => self.give(lane, a, 8, 0).map(|_| ErrorCode::MEMORY_ALLOCATION.0.into())?,
                address => self.give(lane, a, 8, address)?,
            },
            Service::CudaFree => self.free(lane, a, !self.executor.launch.children.is_empty())?,
            Service::ParameterBuffer => self.runtime_buffer(&[], b),
            Service::ParameterBufferFor => {
                let size = self.kernel_at(a).map_or(0, |request| request.parameters.len() as u64);
                let (buffer, shape) = (self.runtime_buffer(&[], size), self.shape(&arguments[1..], lane));
                self.executor.runtime.prepared.insert(buffer, (a, shape));
                buffer
            }
            Service::Launch => self.launch(lane, a, b, self.shape(&arguments[2..], lane), f)?,
            Service::LaunchPrepared => match self.executor.runtime.prepared.remove(&a) {
                Some((kernel, shape)) => self.launch(lane, kernel, a, shape, b)?,
                None => ErrorCode::INVALID_VALUE.0.into(),
            },
            Service::GetLastError => {
                self.executor.runtime.errors.remove(&thread).map_or(0, |(code, _)| code.0.into())
            }
            Service::PeekAtLastError => {
                self.executor.runtime.errors.get_mut(&thread).map_or(0, |(code, finding)| {
                    *finding = None;
                    code.0.into()
                })
            }
            Service::ErrorName => {
                let name = if a == 0 { "cudaSuccess" } else { ErrorCode(a as u32).name() };
                self.runtime_buffer(name.as_bytes(), name.len() as u64 + 1)
            }
            Service::GetDevice => self.give(lane, a, 4, 0)?,
            Service::GetDeviceCount => self.give(lane, a, 4, 1)?,
            Service::GetAttribute => match hardware::attribute(b as u32) {
                Some(value) => self.give(lane, a, 4, value.into())?,
                None => {
                    return fail(SimulatorError::Unsupported(format!("device attribute {b} in device code")));
                }
            },
            Service::Occupancy => {
                let shared = self
                    .kernel_at(b)
                    .map_or(0, |request| self.kernel_info(&request).needs.static_shared_bytes);
                self.give(
                    lane,
                    a,
                    4,
                    hardware::blocks_per_multiprocessor(c, d.saturating_add(shared)).into(),
                )?
            }
            Service::CreateHandle => self.give(lane, a, 8, 0x100)?,
            Service::Memcpy | Service::Memset if c > 0 => {
                let work = if service == Service::Memcpy {
                    Work::Copy { to: a, from: b, bytes: c }
                } else {
                    Work::Fill { to: a, byte: b as u8, bytes: c }
                };
                self.executor.launch.children.push(work);
                0
            }
            Service::Assert | Service::Succeed | Service::Memcpy | Service::Memset => 0,
        })
    }

    /// A request for the kernel at `address`, with room for its parameters and the shape of this grid.
    fn kernel_at(&self, address: u64) -> Option<PendingGrid> {
        let (grid, (module, function)) = (self.executor.grid, address::as_function(address)?);
        let kernel =
            grid.environment.modules.get(module as usize)?.program.code.functions.get(function as usize)?;
        let parameters = vec![0; kernel.layout.last().map_or(0, |(offset, size)| offset + size) as usize];
        let name = kernel.name.clone();
        kernel.is_kernel.then_some(PendingGrid {
            module,
            function,
            name,
            shape: grid.shape,
            parameters,
            cooperative: false,
            child_number: None,
        })
    }

    fn kernel_info(&self, request: &PendingGrid) -> &crate::KernelInfo {
        &self.executor.grid.module_at(request.module).program.kernels[&request.function].info
    }

    fn launch(&mut self, lane: usize, kernel: u64, buffer: u64, shape: Shape, stream: u64) -> Step<u64> {
        let Some(request) = self.kernel_at(kernel) else { return self.report_bad_call(kernel) };
        let (grid, mut request) = (self.executor.grid, PendingGrid { shape, ..request });
        let mut memory = grid.memory();
        if memory.owner_at(buffer) == Some(Owner::Runtime) {
            if let Some(storage) = memory.region(buffer).and_then(|region| region.storage.as_ref()) {
                let len = request.parameters.len().min(storage.bytes.len());
                storage.bytes.read(0, &mut request.parameters[..len]);
            }
            memory.remove(buffer, None);
            self.executor.regions.forget(buffer);
        }
        drop(memory);
        let child = &grid.module_at(request.module).program.code.functions[request.function as usize];
        let is_private = |&(_, _, value): &(String, DataType, u64)| {
            matches!(address::window(value), Window::Local | Window::Shared)
        };
        if let Some((name, _, value)) =
            diagnose::pointer_parameters(child, &request.parameters).into_iter().find(is_private)
        {
            return self.report_private_argument(lane, request.name, name, value);
        }
        let launch = &self.executor.launch;
        let limit = grid.environment.limits[Limit::DevRuntimePendingLaunchCount];
        let is_queue_full =
            (launch.outstanding + launch.children.len() + launch.tail_children.len()) as u64 >= limit;
        let refused = match self.kernel_info(&request).needs.validate(shape, false, &hardware::PROPERTIES) {
            Err(refusal) => Some((ChildRefusal::Shape(refusal), ErrorCode::INVALID_CONFIGURATION)),
            Ok(()) => is_queue_full.then_some((
                ChildRefusal::TooManyPending { limit },
                ErrorCode::LAUNCH_PENDING_COUNT_EXCEEDED,
            )),
        };
        if let Some((refusal, code)) = refused {
            let finding = self.finding(Bug::ChildNotLaunched { child: request.name, refusal }, 1 << lane);
            self.executor.runtime.errors.insert((self.block.index, self.rank(lane)), (code, Some(finding)));
            return Ok(code.0.into());
        }
        if stream != TAIL_LAUNCH_STREAM {
            let number = self.executor.launch.children_launched;
            (request.child_number, self.executor.launch.children_launched) = (Some(number), number + 1);
            self.announce(WarpEvent::Launching { number, lane })?;
        }
        let launch = &mut self.executor.launch;
        launch.progress.blocks = launch.progress.blocks.saturating_add(shape.grid.volume());
        if stream == TAIL_LAUNCH_STREAM { &mut launch.tail_children } else { &mut launch.children }
            .push(Work::Grid(request));
        Ok(0)
    }
}
