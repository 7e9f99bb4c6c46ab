//! Puts an address in the learner's terms: the array's name, and the element's index and field.

use super::counted;
use crate::code::{Access, Constant, Function, Symbol};
use crate::execute::{Executor, Running};
use crate::memory::address::{self, LocalAddress, Window};
use crate::memory::{Allocation, Owner};
use warpbook_model::{DataType, Scalar};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Global,
    Heap,
    Shared,
    DynamicShared,
    Local,
}

/// An array, and a byte in it or beyond it.
#[derive(Clone, Debug)]
pub struct Object {
    pub name: Option<String>,
    pub space: Space,
    /// An array of no stated length if it is reached through a pointer.
    pub data_type: DataType,
    pub bytes: u64,
    pub offset: i64,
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

/// The indices and fields that lead to the `size` bytes at `offset` in a value of the type.
fn path(data_type: &DataType, offset: i64, size: u64, is_outermost: bool) -> String {
    match data_type {
        DataType::Array { of, .. }
            if of.size() > 0 && (is_outermost || size < data_type.size() || size <= of.size()) =>
        {
            let each = of.size().min(i64::MAX as u64) as i64;
            format!("[{}]{}", offset.div_euclid(each), path(of, offset.rem_euclid(each), size, false))
        }
        DataType::Struct { fields, size: whole, .. } if size < *whole => fields
            .iter()
            .find(|field| {
                (offset as u64).wrapping_sub(field.offset) < field.data_type.size()
                    && size <= field.data_type.size()
            })
            .map(|field| {
                format!(
                    ".{}{}",
                    field.name,
                    path(&field.data_type, offset - field.offset as i64, size, false)
                )
            })
            .unwrap_or_default(),
        _ => String::new(),
    }
}

impl Object {
    /// The size of what the outermost index counts.
    pub fn stride(&self) -> Option<u64> {
        if let DataType::Array { of, .. } = &self.data_type {
            Some(of.size()).filter(|&size| size > 0)
        } else {
            None
        }
    }

    /// `y`, in backticks, or a description.
    pub fn title(&self) -> String {
        match (&self.name, self.space) {
            (Some(name), _) => format!("`{name}`"),
            (None, Space::Heap) => "a block from `malloc` or `new`".into(),
            (None, Space::Local) => "its local arrays".into(),
            (None, _) => "a device allocation".into(),
        }
    }

    /// `y[1000]`, in backticks, for an access of `size` bytes.
    pub fn element(&self, size: u64) -> String {
        let is_inside = (self.offset as u64) < self.bytes;
        match (&self.name, self.stride()) {
            (Some(name), stride)
                if stride.is_some() || is_inside && self.data_type.element() != &DataType::Void =>
            {
                format!("`{name}{}`", path(&self.data_type, self.offset, size, true))
            }
            (Some(_), _) if self.offset == 0 && size == self.bytes => self.title(),
            (None, Some(stride)) => {
                format!("element {} of {}", self.offset.div_euclid(stride as i64), self.title())
            }
            _ => format!("byte {} of {}", self.offset, self.title()),
        }
    }

    /// `has 1000 floats`.
    pub fn extent(&self) -> String {
        match (&self.data_type, self.stride()) {
            (DataType::Array { of, .. }, Some(stride)) => match &**of {
                DataType::Array { .. } => {
                    format!("is a `{}`", DataType::Array { of: of.clone(), len: self.bytes / stride })
                }
                DataType::Scalar(scalar) if !scalar.c_name().starts_with('_') => {
                    format!("has {}", counted(self.bytes / stride, scalar.c_name()))
                }
                other => format!("has {} of type `{other}`", counted(self.bytes / stride, "element")),
            },
            (DataType::Scalar(_) | DataType::Struct { .. } | DataType::Pointer { .. }, _) => {
                format!("is a single `{}`", self.data_type)
            }
            _ if self.name.is_none() && self.space == Space::Local => {
                format!("have {} in all", counted(self.bytes, "byte"))
            }
            _ => format!("has {}", counted(self.bytes, "byte")),
        }
    }
}

impl Executor<'_, '_, '_> {
    /// Names a byte by a variable or a parameter that points into `allocation`.
    pub(super) fn name_in(
        &self,
        allocation: &Allocation,
        owner: Owner,
        address: u64,
        root: Option<u64>,
    ) -> Object {
        let (grid, start) = (self.grid, allocation.address.0);
        let space = if owner == Owner::Heap { Space::Heap } else { Space::Global };
        let object = |name, data_type, from: u64| Object {
            name,
            space,
            data_type,
            bytes: start + allocation.bytes - from,
            offset: address.wrapping_sub(from) as i64,
        };
        if let Some(index) = grid.module.addresses.iter().position(|variable| variable.0 == start) {
            let (name, data_type) = grid.module.program.variable_names[index].clone();
            let is_literal = name.starts_with("$str");
            return object(Some(name).filter(|_| !is_literal), data_type, start);
        }
        let pointers = pointer_parameters(grid.function, &grid.request.parameters);
        let inside = pointers.into_iter().filter(|&(_, _, value)| allocation.holds(value));
        match inside.min_by_key(|&(_, _, value)| (Some(value) != root, address.wrapping_sub(value), value)) {
            Some((name, DataType::Void, value)) => {
                object(Some(name), through_pointer(allocation.element.clone()), value)
            }
            Some((name, element, value)) => object(Some(name), through_pointer(element), value),
            None => object(allocation.name.clone(), through_pointer(allocation.element.clone()), start),
        }
    }

    pub fn object(&self, subject: Subject) -> Option<Object> {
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
                Some(self.name_in(allocation, owner, address, root))
            }
            Subject::Shared(address) => {
                let distance = |start: u32| (address as u32).wrapping_sub(start).cast_signed().unsigned_abs();
                let slot = grid.shared[1..].iter().min_by_key(|slot| distance(slot.address))?;
                let declared = &grid.module.program.code.shared[slot.array as usize];
                Some(Object {
                    name: declared.array.name.clone(),
                    space: if declared.is_dynamic { Space::DynamicShared } else { Space::Shared },
                    data_type: declared.array.data_type.clone(),
                    bytes: slot.bytes.into(),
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
                let (name, data_type) = (array.name.clone(), array.data_type.clone());
                Some(Object {
                    name,
                    space: Space::Local,
                    data_type,
                    bytes: array.bytes.into(),
                    offset: offset - i64::from(array.offset),
                })
            }
            Subject::Variable | Subject::AbsentLane(_) | Subject::Unknown => None,
        }
    }

    /// Whether `size` bytes that are copied from one to the other are a whole number, and not a part of a struct.
    pub fn is_number_copy(&self, from: Subject, to: Subject, size: u32) -> bool {
        let element = |subject| self.object(subject).map(|object| object.data_type.element().clone());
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
        let roots: Vec<u64> = grid
            .roots(self.module, self.function, access.roots)
            .filter(is_parameter)
            .map(|(_, value)| value)
            .collect();
        let is_possible =
            |value: u64| roots.contains(&value) || access.roots & Access::UNKNOWN_ROOT != 0 && value != 0;
        let pointers = pointer_parameters(grid.function, &grid.request.parameters).into_iter();
        let near = pointers.filter(|&(_, _, value)| {
            is_possible(value) && (address.wrapping_sub(value) as i64).unsigned_abs() < reach
        });
        near.min_by_key(|&(_, _, value)| address.wrapping_sub(value)).map(|(name, _, value)| (name, value))
    }
}
