//! Gathers a plot's numbers, at their own width. Many go to a file in memory that the kernel process can read.

use crate::number::Number;
use std::fs::File;
use std::io::{self, Write};
use warpbook_ipc::shared_file;
use warpbook_model::Scalar;
use warpbook_model::plot::{Format, Values};

const MOST_SENT: usize = 4 << 20;

pub(crate) struct Store {
    format: Format,
    /// What has not been written to the file.
    bytes: Vec<u8>,
    file: io::Result<Option<File>>,
}

impl Store {
    pub fn new(scalar: Scalar) -> Self {
        let format = match scalar {
            Scalar::I8 => Format::I8,
            Scalar::U8 | Scalar::Bool => Format::U8,
            Scalar::I16 => Format::I16,
            Scalar::U16 => Format::U16,
            Scalar::I32 => Format::I32,
            Scalar::U32 => Format::U32,
            Scalar::F16 | Scalar::Bf16 | Scalar::F32 => Format::F32,
            Scalar::I64 | Scalar::U64 | Scalar::I128 | Scalar::U128 | Scalar::F64 => Format::F64,
        };
        Self { format, bytes: Vec::new(), file: Ok(None) }
    }

    #[inline(never)]
    pub fn extend<T: Number>(&mut self, numbers: &[T]) {
        for piece in numbers.chunks(1 << 16) {
            piece.iter().for_each(|number| self.format.push(number.to_f64(), &mut self.bytes));
            if self.bytes.len() > MOST_SENT {
                self.write();
            }
        }
    }

    fn write(&mut self) {
        self.file = std::mem::replace(&mut self.file, Ok(None)).and_then(|file| {
            let mut file = file.map_or_else(shared_file::create, Ok)?;
            file.write_all(&self.bytes).map(|()| Some(file))
        });
        self.bytes.clear();
    }

    #[inline(never)]
    pub fn finish(self) -> Result<Values, String> {
        let values = self.file.and_then(|file| {
            let Some(mut file) = file else { return Ok(Values::new(self.format, self.bytes)) };
            file.write_all(&self.bytes)?;
            shared_file::finish(file).map(|(path, contents)| Values::in_file(self.format, path, contents))
        });
        values.map_err(|error| format!("the plot's data cannot be stored: {error}"))
    }
}
