//! Reads and writes CSV and `.npy` files for the prelude, which stays free of those crates.

use anyhow::{Context, Result, bail, ensure};
use npyz::{DType, NpyFile, Order, TypeChar, WriterBuilder, half::f16};
use std::io::{BufReader, BufWriter, Read};
use std::path::Path;
use warpbook_ipc::cell::{Array, DataRequest, Reply};
use warpbook_model::{Failure, Scalar};

/// Spreadsheets part fields with whichever of these their language has no other use for. NumPy uses a space.
const DELIMITERS: [char; 4] = ['\t', ';', ',', ' '];

fn read_csv(path: &Path) -> Result<Vec<(u64, Vec<String>)>> {
    let text = crate::notebook::read_text(path)?;
    let last = text.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
    let unquoted: String = last.trim_matches(' ').split('"').step_by(2).collect();
    let delimiter = DELIMITERS.into_iter().find(|&delimiter| unquoted.contains(delimiter)).unwrap_or(',');
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter as u8).has_headers(false).flexible(true).trim(csv::Trim::All);
    let mut rows = Vec::new();
    for record in builder.from_reader(text.as_bytes()).records() {
        let record = record?;
        let fields: Vec<_> =
            record.iter().filter(|field| delimiter != ' ' || !field.is_empty()).map(String::from).collect();
        if fields.iter().any(|field| !field.is_empty()) {
            rows.push((record.position().map_or(0, csv::Position::line), fields));
        }
    }
    Ok(rows)
}

/// Evaluates `body` with `$T` as the Rust type of a scalar that `.npy` has.
macro_rules! with_type {
    ($scalar:expr, $T:ident => $body:expr) => {
        with_type!($scalar, $T => $body; I8 i8, U8 u8, I16 i16, U16 u16, I32 i32, U32 u32, I64 i64, U64 u64, F16 f16, F32 f32, F64 f64)
    };
    ($scalar:expr, $T:ident => $body:expr; $($name:ident $type:ty),*) => {
        match $scalar {
            $(Scalar::$name => { type $T = $type; $body })*
            other => bail!("the format has no `{}`", other.rust_name()),
        }
    };
}

/// For each element in row-major order, its place in a file that has the first axis running fastest.
fn column_major_places(shape: &[u64]) -> impl Iterator<Item = usize> {
    (0..shape.iter().product()).map(|index: u64| {
        let (mut rest, mut place) = (index, 0);
        for &side in shape.iter().rev() {
            (rest, place) = (rest / side, place * side + rest % side);
        }
        place as usize
    })
}

fn elements<T: npyz::Deserialize + Copy>(file: NpyFile<impl Read>) -> Result<Vec<T>> {
    let (shape, order) = (file.shape().to_vec(), file.order());
    let mut values = Vec::new();
    for value in file.data::<T>()? {
        values.push(value.context("it is cut short")?);
    }
    Ok(match order {
        Order::C => values,
        Order::Fortran => column_major_places(&shape).map(|place| values[place]).collect(),
    })
}

fn read_npy(path: &Path) -> Result<Array> {
    let file = NpyFile::new(BufReader::new(std::fs::File::open(path)?)).context("it is not a `.npy` file")?;
    let (shape, dtype) = (file.shape().to_vec(), file.dtype());
    let scalar = match &dtype {
        DType::Plain(of) => match (of.type_char(), of.size_field()) {
            (TypeChar::Bool, _) => {
                let bytes = elements::<bool>(file)?.into_iter().map(u8::from).collect();
                return Ok(Array { scalar: Scalar::U8, shape, bytes });
            }
            (TypeChar::Int, size) => {
                [Scalar::I8, Scalar::I16, Scalar::I32, Scalar::I64].into_iter().find(|it| it.size() == size)
            }
            (TypeChar::Uint, size) => {
                [Scalar::U8, Scalar::U16, Scalar::U32, Scalar::U64].into_iter().find(|it| it.size() == size)
            }
            (TypeChar::Float, size) => {
                [Scalar::F16, Scalar::F32, Scalar::F64].into_iter().find(|it| it.size() == size)
            }
            _ => None,
        },
        _ => None,
    };
    let scalar =
        scalar.with_context(|| format!("its elements are {}, and not plain numbers", dtype.descr()))?;
    let bytes = with_type!(scalar, T => elements::<T>(file)?.into_iter().flat_map(T::to_ne_bytes).collect());
    Ok(Array { scalar, shape, bytes })
}

fn write_npy<T: npyz::AutoSerialize>(
    path: &Path,
    shape: &[u64],
    values: impl Iterator<Item = T>,
) -> Result<()> {
    let file = BufWriter::new(std::fs::File::create(path)?);
    let mut writer = npyz::WriteOptions::new().default_dtype().shape(shape).writer(file).begin_nd()?;
    writer.extend(values)?;
    Ok(writer.finish()?)
}

fn answer(path: &Path, request: DataRequest) -> Result<Reply> {
    // Reading a pipe or a device might never end.
    let is_read = matches!(request, DataRequest::ReadCsv | DataRequest::ReadNpy);
    ensure!(
        !is_read || path.is_file(),
        if path.exists() { "it is not a file" } else { "there is no such file" }
    );
    match request {
        DataRequest::ReadCsv => return read_csv(path).map(Reply::Rows),
        DataRequest::ReadNpy => return read_npy(path).map(Reply::Array),
        DataRequest::WriteNpy(Array { scalar, shape, bytes }) => {
            with_type!(scalar, T => write_npy(path, &shape, bytes.as_chunks().0.iter().copied().map(T::from_ne_bytes))?)
        }
        DataRequest::WriteCsv(rows) => {
            let mut writer = csv::Writer::from_path(path)?;
            rows.iter().try_for_each(|row| writer.write_record(row))?;
            writer.flush()?;
        }
    }
    Ok(Reply::Done)
}

pub fn serve(path: &Path, request: DataRequest) -> Result<Reply, Failure> {
    answer(path, request).map_err(|error| Failure::invalid_value(format!("{}: {error:#}", path.display())))
}
