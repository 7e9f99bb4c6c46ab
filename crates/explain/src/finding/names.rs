//! Names threads, arrays and their elements as the learner would.

use warpbook_model::finding::{ArrayElement, MemoryKind};
use warpbook_model::profile::Action;
use warpbook_model::wording::counted;
use warpbook_model::{DataType, Dim3, Shape, ThreadId};

pub fn verb(action: Action) -> &'static str {
    match action {
        Action::Read => "reads",
        Action::Write => "writes",
        Action::Atomic => "atomically updates",
    }
}

/// An index with only as many dimensions as the size has.
pub fn index_text(index: Dim3, size: Option<Dim3>) -> String {
    match size.map(|size| (size.y, size.z)) {
        Some((1, 1)) => index.x.to_string(),
        Some((_, 1)) => format!("({}, {})", index.x, index.y),
        _ => index.to_string(),
    }
}

/// `block 1`, unless the grid has only one.
pub fn block_name(block: Dim3, shape: Option<Shape>) -> Option<String> {
    let grid = shape.map(|shape| shape.grid);
    grid.is_none_or(|grid| grid.volume() > 1).then(|| format!("block {}", index_text(block, grid)))
}

/// `thread 3 of block 1`, without the block if there is only one.
pub fn thread_name(id: ThreadId, shape: Option<Shape>) -> String {
    let block = block_name(id.block, shape).map_or(String::new(), |block| format!(" of {block}"));
    format!("thread {}{block}", index_text(id.thread, shape.map(|shape| shape.block)))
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
        DataType::Struct { fields, size: whole, .. } if size < *whole => {
            let field = fields.iter().find(|field| {
                let bytes = field.data_type.size();
                (offset as u64).wrapping_sub(field.offset) < bytes && size <= bytes
            });
            field.map_or(String::new(), |field| {
                format!(
                    ".{}{}",
                    field.name,
                    path(&field.data_type, offset - field.offset as i64, size, false)
                )
            })
        }
        _ => String::new(),
    }
}

/// `y`, in backticks, or a description.
pub fn array_name(element: &ArrayElement) -> String {
    match (&element.name, element.memory) {
        (Some(name), _) => format!("`{name}`"),
        (None, MemoryKind::Heap) => "a block from `malloc` or `new`".into(),
        (None, MemoryKind::Local) => "its local arrays".into(),
        (None, _) => "a device allocation".into(),
    }
}

/// `y[1000]`, in backticks, or a description.
pub fn element_name(element: &ArrayElement) -> String {
    let ArrayElement { name, array_type, offset, bytes, .. } = element;
    let has_path =
        element.stride().is_some() || element.starts_inside() && array_type.element() != &DataType::Void;
    match (name, element.stride()) {
        (Some(name), _) if has_path => format!("`{name}{}`", path(array_type, *offset, *bytes, true)),
        (Some(_), _) if *offset == 0 && *bytes == element.array_bytes => array_name(element),
        (None, Some(_)) => format!("element {} of {}", element.index_and_length().0, array_name(element)),
        _ => format!("byte {offset} of {}", array_name(element)),
    }
}

/// "`y` has 1000 floats", or the like with "it" if the array has no name.
pub fn array_extent(element: &ArrayElement) -> String {
    let ((_, len), bytes) = (element.index_and_length(), counted(element.array_bytes, "byte"));
    let is_unnamed_local = element.name.is_none() && element.memory == MemoryKind::Local;
    let extent = match &element.array_type {
        DataType::Array { of, .. } if element.stride().is_some() => match &**of {
            DataType::Array { .. } => format!("is a `{}`", DataType::Array { of: of.clone(), len }),
            DataType::Scalar(scalar) if !scalar.c_name().starts_with('_') => {
                format!("has {}", counted(len, scalar.c_name()))
            }
            other => format!("has {} of type `{other}`", counted(len, "element")),
        },
        single @ (DataType::Scalar(_) | DataType::Struct { .. } | DataType::Pointer { .. }) => {
            format!("is a single `{single}`")
        }
        _ if is_unnamed_local => format!("have {bytes} in all"),
        _ => format!("has {bytes}"),
    };
    match &element.name {
        Some(name) => format!("`{name}` {extent}"),
        None if is_unnamed_local => format!("they {extent}"),
        None => format!("it {extent}"),
    }
}
