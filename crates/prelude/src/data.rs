//! Numbers in CSV and `.npy` files.

use crate::error::attempt;
use crate::number::{Integer, Number, Numbers, Value};
use crate::plot::input::{invalid, side};
use crate::{CudaError, DeviceCopy, bf16, f16, notebook};
use std::fmt;
use std::path::Path;
use warpbook_ipc::cell::{Array, DataRequest, Reply, Request};
use warpbook_model::{Failure, Scalar};

#[track_caller]
fn ask(path: &Path, request: DataRequest) -> Result<Reply, CudaError> {
    let path = std::path::absolute(path).map_err(|error| Failure::invalid_value(error.to_string()));
    attempt(|| notebook::ask(&Request::Data(path?, request)))
}

/// An empty field, or `NA`, is NaN. A decimal comma is read as a point.
fn parse(field: &str) -> Option<Value> {
    match field {
        "" | "NA" | "N/A" | "#N/A" | "null" => Some(Value::Float(f64::NAN)),
        _ if let Ok(whole) = field.parse() => Some(Value::Integer(whole)),
        _ => field.replacen(',', ".", 1).parse().ok().map(Value::Float),
    }
}

/// The fields of a CSV file.
#[derive(Clone)]
pub struct Table {
    /// From the first line. They are empty if that holds only numbers.
    pub names: Vec<String>,
    pub width: usize,
    pub height: usize,
    /// Each with its line in the file.
    rows: Vec<(u64, Vec<String>)>,
}

/// Reads a table whose fields are parted by commas, semicolons, tabs or spaces.
#[track_caller]
pub fn read_csv(path: impl AsRef<Path>) -> Result<Table, CudaError> {
    match ask(path.as_ref(), DataRequest::ReadCsv)? {
        Reply::Rows(rows) => Table::of(rows).map_err(|why| format!("{}: {why}", path.as_ref().display())),
        other => Err(notebook::unexpected(&other).message),
    }
    .map_err(invalid)
}

impl Table {
    fn of(mut rows: Vec<(u64, Vec<String>)>) -> Result<Self, String> {
        // NumPy writes its heading as a comment.
        let comments = rows.iter().take_while(|(_, fields)| fields[0].starts_with('#')).count();
        let mut names = rows.drain(..comments).next_back().map_or(Vec::new(), |(_, fields)| fields);
        if let Some(first) = names.first_mut() {
            *first = first.trim_start_matches(['#', ' ']).into();
        }
        let width = rows.first().map_or(0, |(_, fields)| fields.len());
        names.drain(..usize::from(names.len() == width + 1 && names[0].is_empty()));
        if rows.first().is_some_and(|(_, fields)| fields.iter().any(|field| parse(field).is_none())) {
            names = rows.remove(0).1;
        }
        if let Some((line, fields)) = rows.iter().find(|(_, fields)| fields.len() != width) {
            return Err(format!("line {line} has {} fields, and the first has {width}", fields.len()));
        }
        names.truncate(if names.len() == width { width } else { 0 });
        Ok(Self { names, width, height: rows.len(), rows })
    }

    fn index(&self, name: &str) -> Result<usize, String> {
        let found = self.names.iter().position(|known| known == name);
        found.ok_or_else(|| format!("the table has no column `{name}`. Its names are {:?}", self.names))
    }

    fn numbers<T: Number>(&self, columns: std::ops::Range<usize>) -> Result<Vec<T>, String> {
        let fields = self
            .rows
            .iter()
            .flat_map(|(line, fields)| columns.clone().map(move |index| (line, index, &fields[index])));
        let number = |(line, index, field): (&u64, usize, &String)| {
            let wrong = || {
                format!(
                    "line {line}, field {}: {field:?} is not a number of type `{}`",
                    index + 1,
                    T::SCALAR.rust_name()
                )
            };
            parse(field).and_then(T::from_value).ok_or_else(wrong)
        };
        fields.map(number).collect()
    }

    /// Every field as a number, row by row.
    #[track_caller]
    pub fn values<T: Number>(&self) -> Result<Vec<T>, CudaError> {
        self.numbers(0..self.width).map_err(invalid)
    }

    #[track_caller]
    pub fn column<T: Number>(&self, name: &str) -> Result<Vec<T>, CudaError> {
        self.index(name).and_then(|index| self.numbers(index..index + 1)).map_err(invalid)
    }

    /// A column as it is written.
    #[track_caller]
    pub fn text(&self, name: &str) -> Result<Vec<String>, CudaError> {
        self.index(name)
            .map(|index| self.rows.iter().map(|(_, fields)| fields[index].clone()).collect())
            .map_err(invalid)
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Table of {} rows and {} columns {:?}", self.height, self.width, self.names)
    }
}

/// Writes the values in rows of `width`, under a line of `names` unless there are none.
#[track_caller]
pub fn write_csv(
    path: impl AsRef<Path>,
    values: impl Numbers,
    width: impl Integer,
    names: &[&str],
) -> Result<(), CudaError> {
    let (values, width) = (values.on_host()?, side(width, "width")?);
    if width == 0 || !values.len().is_multiple_of(width) || ![0, width].contains(&names.len()) {
        return Err(invalid(format!(
            "{} values and {} names do not make rows of {width}",
            values.len(),
            names.len()
        )));
    }
    let heading = (!names.is_empty()).then(|| names.iter().map(|name| name.to_string()).collect());
    let rows = values.chunks(width).map(|row| row.iter().map(|value| format!("{value:?}")).collect());
    ask(path.as_ref(), DataRequest::WriteCsv(heading.into_iter().chain(rows).collect())).map(drop)
}

fn values_of(array: &Array) -> Box<dyn Iterator<Item = Value> + '_> {
    macro_rules! read {
        ($($name:ident $type:ty),*) => {
            match array.scalar {
                $(Scalar::$name => Box::new(array.bytes.chunks(<$type>::SIZE).map(|bytes| <$type>::from_device_bytes(bytes).value())),)*
                _ => Box::new(std::iter::empty()),
            }
        };
    }
    read!(I8 i8, U8 u8, I16 i16, U16 u16, I32 i32, U32 u32, I64 i64, U64 u64, F16 f16, Bf16 bf16, F32 f32, F64 f64)
}

/// The elements of a NumPy file in row-major order, converted to `T`, and its shape.
#[track_caller]
pub fn read_npy<T: Number>(path: impl AsRef<Path>) -> Result<(Vec<T>, Vec<usize>), CudaError> {
    let array = match ask(path.as_ref(), DataRequest::ReadNpy)? {
        Reply::Array(array) => array,
        other => return Err(CudaError::new(notebook::unexpected(&other))),
    };
    let convert = |(index, value)| {
        T::from_value(value).ok_or_else(|| {
            format!("element {index} is {value}, which `{}` cannot hold", T::SCALAR.rust_name())
        })
    };
    let values = values_of(&array).enumerate().map(convert).collect::<Result<_, _>>().map_err(invalid)?;
    Ok((values, array.shape.iter().map(|&side| side as usize).collect()))
}

#[track_caller]
pub fn write_npy<N: Numbers>(path: impl AsRef<Path>, values: N, shape: &[usize]) -> Result<(), CudaError> {
    let values = values.on_host()?;
    if shape.iter().try_fold(1usize, |all, &side| all.checked_mul(side)) != Some(values.len()) {
        return Err(invalid(format!("{} values do not have the shape {shape:?}", values.len())));
    }
    let (shape, bytes) =
        (shape.iter().map(|&side| side as u64).collect(), crate::device_copy::encode(&values).into());
    ask(path.as_ref(), DataRequest::WriteNpy(Array { scalar: N::Element::SCALAR, shape, bytes })).map(drop)
}
