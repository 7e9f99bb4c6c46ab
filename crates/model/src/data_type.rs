//! The layout of a value on the device, as Rust and CUDA C can both describe it.

use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Scalar {
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    I128,
    U128,
    F16,
    Bf16,
    F32,
    F64,
}

impl Scalar {
    /// Bytes, the name in C and the name in Rust.
    fn row(self) -> (u64, &'static str, &'static str) {
        match self {
            Self::Bool => (1, "bool", "bool"),
            Self::I8 => (1, "char", "i8"),
            Self::U8 => (1, "unsigned char", "u8"),
            Self::I16 => (2, "short", "i16"),
            Self::U16 => (2, "unsigned short", "u16"),
            Self::I32 => (4, "int", "i32"),
            Self::U32 => (4, "unsigned int", "u32"),
            Self::I64 => (8, "long long", "i64"),
            Self::U64 => (8, "unsigned long long", "u64"),
            Self::I128 => (16, "__int128", "i128"),
            Self::U128 => (16, "unsigned __int128", "u128"),
            Self::F16 => (2, "__half", "f16"),
            Self::Bf16 => (2, "__nv_bfloat16", "bf16"),
            Self::F32 => (4, "float", "f32"),
            Self::F64 => (8, "double", "f64"),
        }
    }

    pub fn size(self) -> u64 {
        self.row().0
    }

    pub fn c_name(self) -> &'static str {
        self.row().1
    }

    pub fn rust_name(self) -> &'static str {
        self.row().2
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    pub fn is_signed_integer(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64 | Self::I128)
    }
}

/// Typedefs are resolved, and an enum is its underlying integer.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DataType {
    Void,
    Scalar(Scalar),
    /// `constant` is true for `const T*`.
    Pointer {
        to: Box<DataType>,
        constant: bool,
    },
    /// `len` is 0 where the size is not declared, as in `extern __shared__ float s[]`.
    Array {
        of: Box<DataType>,
        len: u64,
    },
    /// The fields of base classes are listed with the struct's own.
    Struct {
        name: String,
        size: u64,
        fields: Vec<Field>,
    },
    /// Known by name and size only: a union, a function, or a struct met again inside itself.
    Opaque {
        name: String,
        size: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub offset: u64,
    pub data_type: DataType,
}

impl DataType {
    pub fn size(&self) -> u64 {
        match self {
            Self::Void => 0,
            Self::Scalar(scalar) => scalar.size(),
            Self::Pointer { .. } => 8,
            Self::Array { of, len } => of.size().saturating_mul(*len),
            Self::Struct { size, .. } | Self::Opaque { size, .. } => *size,
        }
    }

    /// The type with every array dimension taken off.
    pub fn element(&self) -> &DataType {
        match self {
            Self::Array { of, .. } => of.element(),
            other => other,
        }
    }

    /// The number that lies at `offset` in a value of the type, or in an array of such values.
    pub fn scalar_at(&self, offset: u64) -> Option<Scalar> {
        let offset = offset.checked_rem(self.element().size())?;
        match self.element() {
            Self::Scalar(scalar) => Some(*scalar),
            Self::Struct { fields, .. } => {
                let holds = |field: &&Field| offset.wrapping_sub(field.offset) < field.data_type.size();
                fields.iter().find(holds).and_then(|field| field.data_type.scalar_at(offset - field.offset))
            }
            _ => None,
        }
    }

    /// How a cell would spell the type.
    pub fn rust_name(&self) -> String {
        match self {
            Self::Void => "u8".into(),
            Self::Scalar(scalar) => scalar.rust_name().into(),
            Self::Pointer { to, .. } => format!("DevicePtr<{}>", to.rust_name()),
            Self::Array { of, len } => format!("[{}; {len}]", of.rust_name()),
            Self::Struct { name, .. } | Self::Opaque { name, .. } => name.clone(),
        }
    }
}

/// The C spelling.
impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Void => f.write_str("void"),
            Self::Scalar(scalar) => f.write_str(scalar.c_name()),
            Self::Pointer { to, constant } if matches!(**to, Self::Array { .. }) => {
                let (array, constant) = (to.to_string(), if *constant { "const " } else { "" });
                write!(f, "{constant}{}", array.replacen('[', " (*)[", 1))
            }
            Self::Pointer { to, constant: false } => write!(f, "{to}*"),
            Self::Pointer { to, .. } if matches!(**to, Self::Pointer { .. }) => write!(f, "{to} const*"),
            Self::Pointer { to, .. } => write!(f, "const {to}*"),
            Self::Array { .. } => {
                write!(f, "{}", self.element())?;
                let mut rest = self;
                while let Self::Array { of, len } = rest {
                    write!(f, "[{len}]")?;
                    rest = of;
                }
                Ok(())
            }
            Self::Struct { name, .. } | Self::Opaque { name, .. } => f.write_str(name),
        }
    }
}
