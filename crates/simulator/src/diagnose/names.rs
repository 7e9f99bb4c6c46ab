//! Puts an address in the learner's terms: the array's name, and the element's index and field.

use crate::code::{Access, Constant, Function, Symbol};
use crate::execute::{Executor, Running};
use crate::memory::Owner;
use crate::memory::address::{self, LocalAddress, Window};
use warpbook_model::finding::{ArrayElement, MemoryKind};
use warpbook_model::{Allocation, DataType, DeviceAddress, Scalar};

/// Something that a finding can be about, small enough to keep until one is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    /// With the parameter or variable that the address was computed from, if that is known.
    Global {
        address: u64,
        root: Option<u64>,
    },
    Shared(u64),
    Local {
        module: u32,
        function: u32,
        array: u32,
        offset: i64,
    },
    /// A variable that lives in a register.
    Variable,
    AbsentLane(u32),
    Unknown,
}

fn flatten(
    path: String,
    data_type: &DataType,
    offset: u64,
    bytes: &[u8],
    found: &mut Vec<(String, DataType, u64)>,
) {
    match data_type {
        DataType::Pointer { to, .. } => {
            let value = bytes
                .get(offset as usize..)
                .and_then(<[u8]>::first_chunk)
                .map(|value| u64::from_le_bytes(*value));
            found.extend(value.map(|value| (path, (**to).clone(), value)));
        }
        DataType::Struct { fields, .. } => {
            for field in fields {
                flatten(
                    format!("{path}.{}", field.name),
                    &field.data_type,
                    offset + field.offset,
                    bytes,
                    found,
                );
            }
        }
        DataType::Array { of, len } if !matches!(of.element(), DataType::Scalar(_)) => {
            (0..(*len).min(256)).for_each(|index| {
                flatten(format!("{path}[{index}]"), of, offset + index * of.size(), bytes, found)
            });
        }
        _ => {}
    }
}

/// The name, the type pointed to and the value of each pointer among a kernel's arguments, in structs too.
pub fn pointer_parameters(kernel: &Function, arguments: &[u8]) -> Vec<(String, DataType, u64)> {
    let mut found = Vec::new();
    for (index, (parameter, &(offset, _))) in kernel.signature.iter().zip(&kernel.layout).enumerate() {
        let name = if parameter.name.is_empty() {
            format!("parameter{}", index + 1)
        } else {
            parameter.name.clone()
        };
        flatten(name, &parameter.data_type, offset.into(), arguments, &mut found);
    }
    found
}

fn through_pointer(element: DataType) -> DataType {
    DataType::Array { of: Box::new(element), len: 0 }
}

impl Executor<'_, '_, '_> {
    /// Names some bytes by a variable or a parameter that points into `allocation`.
    pub(super) fn name_in(
        &self,
        allocation: &Allocation,
        owner: Owner,
        address: u64,
        root: Option<u64>,
        bytes: u32,
    ) -> ArrayElement {
        let (grid, start) = (self.grid, allocation.address.0);
        let memory = if owner == Owner::Heap { MemoryKind::Heap } else { MemoryKind::Global };
        let element = |name, array_type, from: u64| ArrayElement {
            name,
            memory,
            start: Some(DeviceAddress(from)),
            array_type,
            bytes: bytes.into(),
            array_bytes: start + allocation.bytes - from,
            offset: address.wrapping_sub(from) as i64,
        };
        if let Some(index) = grid.module.addresses.iter().position(|variable| variable.0 == start) {
            let (name, data_type) = grid.module.program.variable_names[index].clone();
            let is_literal = name.starts_with("$str");
            return element(Some(name).filter(|_| !is_literal), data_type, start);
        }
        let pointers = pointer_parameters(grid.function, &grid.request.parameters);
        let inside = pointers.into_iter().filter(|&(_, _, value)| allocation.holds(value));
        match inside.min_by_key(|&(_, _, value)| (Some(value) != root, address.wrapping_sub(value), value)) {
            Some((name, DataType::Void, value)) => {
                element(Some(name), through_pointer(allocation.element.clone()), value)
            }
            Some((name, pointee, value)) => element(Some(name), through_pointer(pointee), value),
            None => element(allocation.name.clone(), through_pointer(allocation.element.clone()), start),
        }
    }

    pub fn element(&self, subject: Subject, bytes: u32) -> Option<ArrayElement> {
        let grid = self.grid;
        match subject {
            Subject::Global { address, root } => {
                let memory = grid.memory();
                let freed = memory.nearest_freed(address).filter(|freed| freed.allocation.holds(address));
                let live = root
                    .and_then(|root| memory.region(root))
                    .or_else(|| memory.nearest(address).filter(|_| freed.is_none()));
                let (allocation, owner) =
                    live.map(|r| (&r.allocation, r.owner)).or(freed.map(|f| (&f.allocation, f.owner)))?;
                Some(self.name_in(allocation, owner, address, root, bytes))
            }
            Subject::Shared(address) => {
                let distance = |start: u32| (address as u32).wrapping_sub(start).cast_signed().unsigned_abs();
                let slot = grid.shared[1..].iter().min_by_key(|slot| distance(slot.address))?;
                let declared = &grid.module.program.code.shared[slot.array as usize];
                Some(ArrayElement {
                    name: declared.array.name.clone(),
                    memory: if declared.is_dynamic { MemoryKind::DynamicShared } else { MemoryKind::Shared },
                    start: None,
                    array_type: declared.array.data_type.clone(),
                    bytes: bytes.into(),
                    array_bytes: slot.bytes.into(),
                    offset: address.wrapping_sub(address::SHARED + u64::from(slot.address)) as i64,
                })
            }
            Subject::Local { module, function, array, offset } => {
                let arrays = &grid.module_at(module).program.code.functions[function as usize].locals;
                let holds = |array: &&crate::code::Array| {
                    (offset - i64::from(array.offset)).cast_unsigned() < array.bytes.into()
                };
                let array =
                    arrays[1..].iter().find(holds).filter(|_| array == 0).unwrap_or(&arrays[array as usize]);
                Some(ArrayElement {
                    name: array.name.clone(),
                    memory: MemoryKind::Local,
                    start: None,
                    array_type: array.data_type.clone(),
                    bytes: bytes.into(),
                    array_bytes: array.bytes.into(),
                    offset: offset - i64::from(array.offset),
                })
            }
            Subject::Variable | Subject::AbsentLane(_) | Subject::Unknown => None,
        }
    }

    /// Whether `size` bytes that are copied from one to the other are a whole number, and not a part of a struct.
    pub fn is_number_copy(&self, from: Subject, to: Subject, size: u32) -> bool {
        let element =
            |subject| self.element(subject, size).map(|element| element.array_type.element().clone());
        let (from, to) = (element(from), element(to));
        let is_number = |element: &Option<DataType>| match element {
            // Arrays of bytes are also used as raw storage.
            Some(DataType::Scalar(Scalar::U8 | Scalar::I8)) => size == 1 && from == to,
            element => matches!(element, Some(DataType::Scalar(_))),
        };
        is_number(&to) && (is_number(&from) || matches!(from, None | Some(DataType::Void)))
    }
}

impl Running<'_, '_, '_, '_> {
    pub fn subject(&self, access: &Access, address: u64) -> Subject {
        match address::window(address) {
            Window::Global => Subject::Global { address, root: self.sole_root(access) },
            Window::Shared => Subject::Shared(address),
            Window::Local => {
                let local = LocalAddress::decode(address);
                self.local_array(local).map_or(Subject::Unknown, |(frame, _)| Subject::Local {
                    module: frame.module,
                    function: frame.function,
                    array: local.array,
                    offset: local.offset,
                })
            }
            Window::Parameters | Window::Functions => Subject::Unknown,
        }
    }

    /// What a lane accesses.
    pub fn element(&self, access: &Access, lane: usize) -> Option<ArrayElement> {
        self.executor.element(self.subject(access, self.address(access, lane)), access.bytes)
    }

    /// The name and value of the pointer parameter that an address was most likely computed from.
    pub(super) fn parameter_behind(
        &self,
        access: &Access,
        address: u64,
        reach: u64,
    ) -> Option<(String, u64)> {
        let grid = self.executor.grid;
        let is_parameter =
            |(root, _): &(Constant, u64)| !matches!(root, Constant::Address(Symbol::Variable(_), _));
        let (roots, others) = self.roots_of(access);
        let roots: Vec<u64> = roots.into_iter().filter(is_parameter).map(|(_, value)| value).collect();
        let is_possible =
            |value: u64| roots.contains(&value) || others & Access::UNKNOWN_ROOT != 0 && value != 0;
        let pointers = pointer_parameters(grid.function, &grid.request.parameters).into_iter();
        let near = pointers.filter(|&(_, _, value)| {
            is_possible(value) && (address.wrapping_sub(value) as i64).unsigned_abs() < reach
        });
        near.min_by_key(|&(_, _, value)| address.wrapping_sub(value)).map(|(name, _, value)| (name, value))
    }
}
