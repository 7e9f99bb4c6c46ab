//! Turns DWARF's types into layouts.

use super::entries::{Entries, Entry, Location};
use super::source_name;
use warpbook_model::{DataType, Field, Scalar};

// DWARF's types form a graph and a layout is a tree, which could be exponentially larger. A struct beyond one of
// these limits is opaque.
const MOST_POINTERS: u32 = 3;
const MOST_FIELDS: usize = 2000;
const DEEPEST: u32 = 100;

/// The type of a variable or a parameter.
pub(super) fn of<'a>(entries: &Entries<'a>, variable: &Entry<'a>) -> DataType {
    Walk { entries, open_structs: Vec::new(), pointers: 0, fields: 0, depth: 0 }.target(variable)
}

struct Walk<'e, 'a> {
    entries: &'e Entries<'a>,
    open_structs: Vec<usize>,
    pointers: u32,
    fields: usize,
    depth: u32,
}

impl<'a> Walk<'_, 'a> {
    /// The type that `entry` has, points to or is an array of.
    fn target(&mut self, entry: &Entry<'a>) -> DataType {
        let Some(target) = self.entries.data_type(entry) else { return DataType::Void };
        if self.depth == DEEPEST {
            return opaque(target);
        }
        self.depth += 1;
        let layout = self.layout(target);
        self.depth -= 1;
        layout
    }

    fn layout(&mut self, entry: &Entry<'a>) -> DataType {
        match entry.tag {
            gimli::DW_TAG_base_type => scalar(entry).map_or_else(|| opaque(entry), DataType::Scalar),
            gimli::DW_TAG_unspecified_type if entry.name == Some("void") => DataType::Void,
            gimli::DW_TAG_pointer_type
            | gimli::DW_TAG_reference_type
            | gimli::DW_TAG_rvalue_reference_type => {
                self.pointers += 1;
                let to = Box::new(self.target(entry));
                self.pointers -= 1;
                DataType::Pointer { to, constant: self.points_to_constant(entry) }
            }
            gimli::DW_TAG_array_type => {
                let lengths: Vec<_> = self.entries.children(entry).map(|range| range.count).collect();
                let array =
                    |of, len: Option<u64>| DataType::Array { of: Box::new(of), len: len.unwrap_or(0) };
                lengths.into_iter().rfold(self.target(entry), array)
            }
            gimli::DW_TAG_enumeration_type => self.enumeration(entry),
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type => self.structure(entry),
            gimli::DW_TAG_subroutine_type => DataType::Opaque { name: "function".into(), size: 0 },
            _ if is_alias(entry) => self.target(entry),
            _ => opaque(entry),
        }
    }

    fn points_to_constant(&self, pointer: &Entry<'a>) -> bool {
        std::iter::successors(self.entries.data_type(pointer), |entry| self.entries.data_type(entry))
            .take(DEEPEST as usize)
            .take_while(|entry| is_alias(entry) || entry.tag == gimli::DW_TAG_array_type)
            .any(|entry| entry.tag == gimli::DW_TAG_const_type)
    }

    /// The compiler gives only the size, so the sign is that of the usual choice: `int`, or `uint8_t` and
    /// the like unless an enumerator is negative.
    fn enumeration(&mut self, entry: &Entry<'a>) -> DataType {
        if self.entries.data_type(entry).is_some() {
            return self.target(entry);
        }
        let signed = entry.size == Some(4) || self.entries.children(entry).any(|value| value.is_negative);
        entry.size.and_then(|size| integer(size, signed)).map_or_else(|| opaque(entry), DataType::Scalar)
    }

    fn structure(&mut self, entry: &Entry<'a>) -> DataType {
        match entry.name {
            Some("__half") => return DataType::Scalar(Scalar::F16),
            Some("__nv_bfloat16") => return DataType::Scalar(Scalar::Bf16),
            _ => {}
        }
        let too_far = self.pointers > MOST_POINTERS || self.fields > MOST_FIELDS;
        let Some(size) = entry.size.filter(|_| !too_far && !self.open_structs.contains(&entry.offset)) else {
            return opaque(entry);
        };
        self.open_structs.push(entry.offset);
        let mut fields = Vec::new();
        for member in self.entries.children(entry) {
            let Some(Location::Member(offset)) = member.location else { continue };
            let name = member.name.unwrap_or_default();
            let is_base = member.tag == gimli::DW_TAG_inheritance || name.starts_with("__b_");
            self.fields += 1;
            match self.target(member) {
                DataType::Struct { fields: inner, .. } if is_base || name.is_empty() => {
                    let moved = |field: Field| Field { offset: field.offset.saturating_add(offset), ..field };
                    fields.extend(inner.into_iter().map(moved));
                }
                storage if member.is_bit_field => {
                    let data_type = DataType::Opaque { name: "bit-field".into(), size: storage.size() };
                    fields.push(Field { name: name.into(), offset, data_type });
                }
                data_type => fields.push(Field { name: name.into(), offset, data_type }),
            }
        }
        self.open_structs.pop();
        fields.sort_by_key(|field| field.offset);
        DataType::Struct { name: name_of(entry), size, fields }
    }
}

fn is_alias(entry: &Entry<'_>) -> bool {
    matches!(
        entry.tag,
        gimli::DW_TAG_typedef
            | gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type
    )
}

fn name_of(entry: &Entry<'_>) -> String {
    source_name(entry.name.unwrap_or("unnamed"))
}

fn opaque(entry: &Entry<'_>) -> DataType {
    DataType::Opaque { name: name_of(entry), size: entry.size.unwrap_or(0) }
}

fn scalar(entry: &Entry<'_>) -> Option<Scalar> {
    match (entry.encoding?, entry.size?) {
        (gimli::DW_ATE_boolean, 1) => Some(Scalar::Bool),
        (gimli::DW_ATE_float, 2) => Some(Scalar::F16),
        (gimli::DW_ATE_float, 4) => Some(Scalar::F32),
        (gimli::DW_ATE_float, 8) => Some(Scalar::F64),
        (gimli::DW_ATE_signed | gimli::DW_ATE_signed_char, size) => integer(size, true),
        (gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char | gimli::DW_ATE_UTF, size) => {
            integer(size, false)
        }
        _ => None,
    }
}

fn integer(size: u64, signed: bool) -> Option<Scalar> {
    use Scalar::{I8, I16, I32, I64, I128, U8, U16, U32, U64, U128};
    let candidates = if signed { [I8, I16, I32, I64, I128] } else { [U8, U16, U32, U64, U128] };
    candidates.into_iter().find(|scalar| scalar.size() == size)
}
