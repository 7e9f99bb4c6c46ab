//! Reading and writing `__device__` and `__constant__` variables by name.

use crate::argument::{conversion_advice, convert, mistake};
use crate::buffer::{download, upload};
use crate::connection::{self, Connection};
use crate::device_copy::encode;
use crate::error::attempt;
use crate::layout::may_point_to;
use crate::number::Value;
use crate::{CudaError, DeviceCopy, notebook};
use std::any::Any;
use warpbook_ipc::cell;
use warpbook_ipc::device::{Reply, Request};
use warpbook_model::command::StreamId;
use warpbook_model::{DataType, DeviceAddress, Failure, Symbol};

/// One value, or a slice or vector of them.
#[diagnostic::on_unimplemented(
    message = "a symbol is set from a value, an array, a slice or a vector, not `{Self}`"
)]
pub trait SymbolData {
    type Element: DeviceCopy;

    fn elements(&self) -> &[Self::Element];
}

impl<T: DeviceCopy> SymbolData for T {
    type Element = T;

    fn elements(&self) -> &[T] {
        std::slice::from_ref(self)
    }
}

impl<T: DeviceCopy> SymbolData for [T] {
    type Element = T;

    fn elements(&self) -> &[T] {
        self
    }
}

impl<T: DeviceCopy> SymbolData for Vec<T> {
    type Element = T;

    fn elements(&self) -> &[T] {
        self
    }
}

fn find(name: &str) -> Result<Symbol, Failure> {
    match notebook::ask(&cell::Request::Symbol(name.into()))? {
        cell::Reply::Symbol(symbol) => Ok(symbol),
        other => Err(notebook::unexpected(&other)),
    }
}

fn locate(device: &mut Connection, symbol: Symbol) -> Result<DeviceAddress, Failure> {
    match device.ask(&Request::Locate(symbol))? {
        Reply::Address(address) => Ok(address),
        other => Err(notebook::unexpected(&other)),
    }
}

fn check_type(name: &str, given: &DataType, declared: &DataType) -> Result<(), Failure> {
    if may_point_to(given, declared) || may_point_to(given.element(), declared) {
        return Ok(());
    }
    let fix = conversion_advice(given.element(), declared.element(), "");
    Err(Failure::invalid_value(format!("`{name}` is `{declared}`, not `{}`. {fix}.", given.rust_name()))
        .caused_by(mistake(given.element(), declared.element())))
}

/// The types that Rust gives to bare literals and to lengths, which are converted as for a launch.
fn loose_number(value: &dyn Any) -> Option<Value> {
    (value.downcast_ref::<f64>().map(|&value| Value::Float(value)))
        .or_else(|| value.downcast_ref::<i32>().map(|&value| Value::Integer(value.into())))
        .or_else(|| value.downcast_ref::<usize>().map(|&value| Value::Integer(value as i128)))
}

/// Writes a `__device__` or `__constant__` variable, or the first elements of such an array.
#[track_caller]
pub fn set_symbol<D: SymbolData + ?Sized>(name: &str, data: &D) -> Result<(), CudaError> {
    set_elements(name, data.elements())
}

#[inline(never)]
#[track_caller]
pub(crate) fn set_elements<T: DeviceCopy>(name: &str, elements: &[T]) -> Result<(), CudaError> {
    attempt(|| {
        let symbol = find(name)?;
        let declared = &symbol.variable.data_type;
        let bytes = match (elements, declared) {
            ([one], DataType::Scalar(target)) if let Some(value) = loose_number(one) => {
                convert(value, *target)
                    .map_err(|why| Failure::invalid_value(format!("`{name}` is `{declared}`. {why}.")))?
                    .into()
            }
            (elements, _) => check_type(name, &T::data_type(), declared).map(|()| encode(elements))?,
        };
        if bytes.len() as u64 > declared.size() {
            let size = declared.element().size().max(1);
            let (room, given) = (declared.size() / size, bytes.len() as u64 / size);
            let message =
                format!("`{name}` is `{declared}`, with room for {room}, but {given} values were given.");
            return Err(Failure::invalid_value(message));
        }
        connection::with(|device| {
            let address = locate(device, symbol)?;
            upload(device, StreamId::DEFAULT, address, &bytes)
        })
    })
}

/// Reads a `__device__` or `__constant__` variable. One that is not an array gives one element.
#[inline(never)]
#[track_caller]
pub fn get_symbol<T: DeviceCopy>(name: &str) -> Result<Vec<T>, CudaError> {
    attempt(|| {
        let symbol = find(name)?;
        let declared = &symbol.variable.data_type;
        check_type(name, &T::data_type(), declared)?;
        let (size, each) = (declared.size() as usize, T::SIZE.max(1));
        if !size.is_multiple_of(each) {
            let given = T::data_type().rust_name();
            return Err(Failure::invalid_value(format!(
                "`{name}` is `{declared}`, not a whole number of `{given}`."
            )));
        }
        connection::with(|device| {
            let address = locate(device, symbol)?;
            download(device, StreamId::DEFAULT, address, size / each)
        })
    })
}
