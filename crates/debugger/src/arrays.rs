//! The arrays that a launch touches, each as a row of cells. A cell holds one number or pointer.

use crate::value::{Part, parts};
use std::ops::Range;
use warpbook_model::finding::MemoryKind;
use warpbook_model::{DataType, Scalar};
use warpbook_simulator::follow::{ActiveLanes, Region};

/// Fields of a struct past this many have no cell.
const MOST_FIELDS: usize = 4096;

pub struct Array {
    pub name: String,
    pub memory: MemoryKind,
    pub element: DataType,
    /// None for a single variable.
    pub dimensions: Vec<u64>,
    /// The cells of one element.
    pub fields: Vec<Part>,
    pub addresses: Range<u64>,
    /// For a local array, whose addresses mean something else in another function.
    owner: usize,
}

impl Array {
    fn new(lanes: &dyn ActiveLanes, address: u64, bytes: u32, owner: usize) -> Option<Self> {
        let found = lanes.element(address, bytes)?;
        let name = match (found.name, found.memory) {
            (Some(name), _) => name,
            (None, MemoryKind::Local) => return None,
            (None, MemoryKind::Heap) => "(heap block)".into(),
            (None, _) => "(unnamed buffer)".into(),
        };
        let (mut dimensions, mut element) = (Vec::new(), found.array_type);
        while let DataType::Array { of, len } = element {
            dimensions.push(len);
            element = *of;
        }
        if parts(&element, 1).is_empty() {
            let unsigned =
                [Scalar::U8, Scalar::U16, Scalar::U64].into_iter().find(|it| it.size() == bytes.into());
            (dimensions, element) = (vec![0], DataType::Scalar(unsigned.unwrap_or(Scalar::U32)));
        }
        if let [outermost, inner @ ..] = &mut dimensions[..] {
            *outermost = found.array_bytes / (element.size() * inner.iter().product::<u64>()).max(1);
        }
        let start = address.wrapping_sub(found.offset as u64);
        let addresses = start..start.saturating_add(found.array_bytes);
        let fields = parts(&element, MOST_FIELDS);
        addresses.contains(&address).then_some(Self {
            name,
            memory: found.memory,
            element,
            dimensions,
            fields,
            addresses,
            owner,
        })
    }

    /// The cells that some bytes overlap.
    pub fn cells(&self, address: u64, bytes: u32) -> Range<u64> {
        let (size, start) = (self.element.size(), address - self.addresses.start);
        let count = |offset: u64, is_before: &dyn Fn(&Part, u64) -> bool| {
            let inside = self.fields.partition_point(|field| is_before(field, offset % size));
            offset / size * self.fields.len() as u64 + inside as u64
        };
        count(start, &|field, at| field.offset + field.data_type.size() <= at)
            ..count(start + u64::from(bytes), &|field, at| field.offset < at)
    }

    pub fn field(&self, cell: u64) -> &Part {
        &self.fields[(cell % self.fields.len() as u64) as usize]
    }

    pub fn bytes_of(&self, cell: u64) -> Range<u64> {
        let field = self.field(cell);
        let start =
            self.addresses.start + cell / self.fields.len() as u64 * self.element.size() + field.offset;
        start..start + field.data_type.size()
    }

    /// Such as `tile[2][5].x`.
    pub fn label(&self, cell: u64) -> String {
        self.element_label(cell / self.fields.len() as u64) + &self.field(cell).path
    }

    pub fn element_label(&self, mut index: u64) -> String {
        let mut indices = String::new();
        for (place, &length) in self.dimensions.iter().enumerate().rev() {
            indices.insert_str(0, &format!("[{}]", if place == 0 { index } else { index % length.max(1) }));
            index /= length.max(1);
        }
        format!("{}{indices}", self.name)
    }
}

#[derive(Default)]
pub struct Arrays {
    pub all: Vec<Array>,
    /// Those before this index have the names that earlier launches gave them.
    first_current: usize,
}

impl Arrays {
    pub fn begin_launch(&mut self) {
        self.first_current = self.all.len();
    }

    /// The index of the array that holds an address. Of local arrays, only the running function's are found.
    pub fn find(&mut self, lanes: &dyn ActiveLanes, address: u64, bytes: u32) -> Option<usize> {
        let owner = match Region::of(address) {
            Region::Global => 0,
            // Each kernel of a launch lays out shared memory for itself.
            Region::Shared => lanes.block_id().grid as usize,
            Region::Local { depth, .. } if depth == lanes.depth() => {
                std::sync::Arc::as_ptr(lanes.source_function()?).addr()
            }
            _ => return None,
        };
        // Two parameters may point into one allocation, and the nearer names an address.
        let holders = self.all.iter().enumerate().skip(self.first_current);
        let holders = holders.filter(|(_, array)| array.owner == owner && array.addresses.contains(&address));
        if let Some((index, _)) = holders.max_by_key(|(_, array)| array.addresses.start) {
            return Some(index);
        }
        self.all.push(Array::new(lanes, address, bytes, owner)?);
        Some(self.all.len() - 1)
    }
}
