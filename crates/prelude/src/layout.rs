//! Whether a Rust type and a C type are the same bytes.

use warpbook_model::{DataType, Scalar};

/// A number, pointer or union somewhere inside a type.
struct Leaf<'a> {
    path: String,
    offset: u64,
    data_type: &'a DataType,
}

fn flatten<'a>(data_type: &'a DataType, path: &str, offset: u64, leaves: &mut Vec<Leaf<'a>>) {
    match data_type {
        DataType::Struct { fields, .. } => {
            for field in fields {
                let path =
                    if path.is_empty() { field.name.clone() } else { format!("{path}.{}", field.name) };
                flatten(&field.data_type, &path, offset + field.offset, leaves);
            }
        }
        DataType::Array { of, len } => {
            for index in 0..*len {
                flatten(of, &format!("{path}[{index}]"), offset + index * of.size(), leaves);
            }
        }
        _ => leaves.push(Leaf { path: path.into(), offset, data_type }),
    }
}

/// Whether a pointer to `rust` may stand for a pointer to `c`.
pub(crate) fn may_point_to(rust: &DataType, c: &DataType) -> bool {
    match c {
        DataType::Void => true,
        // `float (*)[3]` takes flat floats too.
        DataType::Array { of, .. } => agree(rust, c) || may_point_to(rust, of),
        _ => agree(rust, c),
    }
}

pub(crate) fn agree(rust: &DataType, c: &DataType) -> bool {
    use DataType::{Array, Opaque, Pointer, Struct};
    match (rust, c) {
        // Rust spells text as `u8`, and C as `char`.
        (DataType::Scalar(rust), DataType::Scalar(c)) => rust == c || (*rust, *c) == (Scalar::U8, Scalar::I8),
        (Pointer { to: rust, .. }, Pointer { to: c, .. }) => may_point_to(rust, c),
        (Array { of: rust, len }, Array { of: c, len: c_len }) if len == c_len => agree(rust, c),
        // A type that C has only declared has no size.
        (_, Opaque { size, .. }) => *size == 0 || *size == rust.size(),
        (Opaque { size, .. }, Struct { .. }) => *size == c.size(),
        (Struct { fields, size, .. }, Struct { fields: c_fields, size: c_size, .. })
            if size == c_size
                && fields.len() == c_fields.len()
                && std::iter::zip(fields, c_fields)
                    .all(|(rust, c)| rust.offset == c.offset && agree(&rust.data_type, &c.data_type)) =>
        {
            true
        }
        (Struct { .. } | Array { .. }, Struct { .. } | Array { .. }) => {
            rust.size() == c.size() && difference(rust, c).is_none()
        }
        _ => false,
    }
}

/// The first way in which two structs differ, in words. How their fields are nested or named does not matter.
pub(crate) fn difference(rust: &DataType, c: &DataType) -> Option<String> {
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    flatten(rust, "", 0, &mut ours);
    flatten(c, "", 0, &mut theirs);
    ours.sort_by_key(|leaf| leaf.offset);
    theirs.sort_by_key(|leaf| leaf.offset);
    let in_rust =
        |leaf: &Leaf| format!("`{}: {}` at byte {}", leaf.path, leaf.data_type.rust_name(), leaf.offset);
    let in_c = |leaf: &Leaf| format!("`{} {}` at byte {}", leaf.data_type, leaf.path, leaf.offset);
    let mut ours = ours.iter().peekable();
    for theirs in &theirs {
        if let DataType::Opaque { size, .. } = theirs.data_type {
            while ours.next_if(|ours| (theirs.offset..theirs.offset + size).contains(&ours.offset)).is_some()
            {
            }
            continue;
        }
        match ours.next() {
            None => return Some(format!("CUDA has {}, and Rust has no such field", in_c(theirs))),
            Some(ours) if ours.offset != theirs.offset || !agree(ours.data_type, theirs.data_type) => {
                return Some(format!("CUDA has {} where Rust has {}", in_c(theirs), in_rust(ours)));
            }
            Some(_) => {}
        }
    }
    if let Some(extra) = ours.next() {
        return Some(format!("Rust has {}, and CUDA has no such field", in_rust(extra)));
    }
    (rust.size() != c.size()).then(|| {
        format!(
            "it takes {} bytes in CUDA and {} in Rust (`__align__(N)` needs `#[repr(align(N))]`)",
            c.size(),
            rust.size()
        )
    })
}
