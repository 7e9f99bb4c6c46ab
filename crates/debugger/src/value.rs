//! Values as C would write them, and the numbers that arrays and structs are made of.

use warpbook_model::{DataType, Scalar};
use warpbook_simulator::follow::{ActiveLanes, Region};

/// A number or a pointer inside a value, which may be the whole of it.
#[derive(Clone, Debug)]
pub struct Part {
    /// Such as `[2].x`.
    pub path: String,
    pub offset: u64,
    pub data_type: DataType,
}

impl Part {
    pub fn overlaps(&self, bytes: &std::ops::Range<u64>) -> bool {
        self.offset < bytes.end && bytes.start < self.offset + self.data_type.size()
    }
}

/// The first `limit` parts of a value, in order.
pub fn parts(data_type: &DataType, limit: usize) -> Vec<Part> {
    fn add(part: Part, limit: usize, found: &mut Vec<Part>) {
        let inner = |path: String, offset: u64, data_type: &DataType| Part {
            path: part.path.clone() + &path,
            offset: part.offset + offset,
            data_type: data_type.clone(),
        };
        match &part.data_type {
            _ if found.len() >= limit => {}
            DataType::Array { of, len } => (0..(*len).min(limit as u64))
                .for_each(|index| add(inner(format!("[{index}]"), index * of.size(), of), limit, found)),
            DataType::Struct { fields, .. } => fields.iter().for_each(|field| {
                add(inner(format!(".{}", field.name), field.offset, &field.data_type), limit, found)
            }),
            other if (1..=16).contains(&other.size()) => found.push(part),
            _ => {}
        }
    }
    let mut found = Vec::new();
    add(Part { path: String::new(), offset: 0, data_type: data_type.clone() }, limit, &mut found);
    found
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    /// A pointer counts as its address, and a union as an unsigned integer.
    pub fn of(bits: u128, data_type: &DataType) -> Self {
        let unused = 128 - 8 * data_type.size().clamp(1, 16) as u32;
        match data_type {
            DataType::Scalar(Scalar::F16) => Self::Float(half::f16::from_bits(bits as u16).into()),
            DataType::Scalar(Scalar::Bf16) => Self::Float(half::bf16::from_bits(bits as u16).into()),
            DataType::Scalar(Scalar::F32) => Self::Float(f32::from_bits(bits as u32).into()),
            DataType::Scalar(Scalar::F64) => Self::Float(f64::from_bits(bits as u64)),
            DataType::Scalar(scalar) if scalar.is_signed_integer() => {
                Self::Integer((bits << unused) as i128 >> unused)
            }
            _ => Self::Integer((bits << unused >> unused) as i128),
        }
    }

    pub fn to_f64(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Float(float) => float,
        }
    }
}

/// The shortest text that tells the value from all others of its type. A pointer is an address.
pub fn text(bits: u128, data_type: &DataType) -> String {
    match (Number::of(bits, data_type), data_type) {
        (Number::Integer(integer), DataType::Scalar(Scalar::Bool)) => (integer != 0).to_string(),
        (Number::Integer(integer), DataType::Scalar(Scalar::U128)) => (integer as u128).to_string(),
        (Number::Integer(integer), DataType::Scalar(_)) => integer.to_string(),
        (Number::Integer(0), DataType::Pointer { .. }) => "nullptr".into(),
        (Number::Integer(integer), _) => format!("{integer:#x}"),
        (Number::Float(float), DataType::Scalar(Scalar::F64)) => format!("{float:?}"),
        (Number::Float(float), _) => format!("{:?}", float as f32),
    }
}

/// As [`text`], with a pointer as the array that it points into, such as `in + 3`.
pub fn text_in(lanes: &dyn ActiveLanes, bits: u128, data_type: &DataType) -> String {
    /// How far outside its array a pointer is still named by it.
    const REACH: i64 = 1 << 20;
    let named = |to: &DataType| {
        let element = lanes.element(bits as u64, 1).filter(|_| Region::of(bits as u64) != Region::Other)?;
        let (name, offset, size) = (element.name?, element.offset, to.size().max(1) as i64);
        let is_near = (-REACH..element.array_bytes as i64 + REACH).contains(&offset);
        let start =
            if matches!(element.array_type, DataType::Array { .. }) { name } else { format!("&{name}") };
        (is_near && offset % size == 0).then(|| match offset / size {
            0 => start,
            index @ ..0 => format!("{start} - {}", -index),
            index => format!("{start} + {index}"),
        })
    };
    let name = if let DataType::Pointer { to, .. } = data_type { named(to) } else { None };
    name.unwrap_or_else(|| text(bits, data_type))
}

/// What a lane would load from up to 16 bytes.
pub fn load(lanes: &dyn ActiveLanes, lane: usize, address: u64, bytes: u64) -> Option<u128> {
    let mut bits = [0; 16];
    lanes.read(lane, address, bits.get_mut(..bytes as usize)?).then(|| u128::from_le_bytes(bits))
}
