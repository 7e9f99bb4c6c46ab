//! The tree of DWARF entries, with only the attributes that names and layouts need.

use super::DebugError;
use super::sections::Sections;
use gimli::{AttributeValue, DwAte, DwTag, EndianSlice, LittleEndian, Operation, Reader};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// A chain of origins is two long at most; a longer one is a cycle.
const LONGEST_CHAIN: usize = 4;

#[derive(Clone, Copy)]
pub(super) enum Location<'a> {
    Symbol(&'a str),
    /// Bytes into the function's local depot.
    Depot(u64),
    /// Bytes into the enclosing struct.
    Member(u64),
}

pub(super) struct Entry<'a> {
    pub tag: DwTag,
    /// Its place in the section, by which others refer to it.
    pub offset: usize,
    pub name: Option<&'a str>,
    pub linkage_name: Option<&'a str>,
    pub file: Option<u32>,
    pub line: u64,
    pub location: Option<Location<'a>>,
    /// The names of the registers that hold it at one time or another.
    pub registers: Vec<String>,
    pub constant: Option<u64>,
    /// Where its code starts and ends.
    pub labels: Option<(&'a str, &'a str)>,
    /// The file and line that it was inlined at.
    pub call: Option<(u32, u32)>,
    pub size: Option<u64>,
    /// The length of an array's dimension.
    pub count: Option<u64>,
    pub encoding: Option<DwAte>,
    pub has_code: bool,
    pub is_inlined: bool,
    pub is_bit_field: bool,
    pub is_negative: bool,
    data_type: Option<usize>,
    /// The abstract instance or the declaration that holds its other attributes.
    origin: Option<usize>,
    children: Vec<usize>,
}

/// In the order of their offsets.
pub(super) struct Entries<'a>(Vec<Entry<'a>>);

impl<'a> Entries<'a> {
    pub fn parse(sections: &'a Sections<'a>) -> Result<Self, DebugError> {
        let abbreviations = gimli::DebugAbbrev::new(&sections.abbreviations, LittleEndian);
        let mut units = gimli::DebugInfo::new(&sections.info, LittleEndian).units();
        let mut entries: Vec<Entry<'a>> = Vec::new();
        while let Some(unit) = units.next()? {
            let abbreviations = unit.abbreviations(&abbreviations)?;
            let mut cursor = unit.entries(&abbreviations);
            let mut ancestors: Vec<usize> = Vec::new();
            while let Some(raw) = cursor.next_dfs()? {
                let index = entries.len();
                ancestors.truncate(raw.depth().max(0) as usize);
                if let Some(&parent) = ancestors.last() {
                    entries[parent].children.push(index);
                }
                ancestors.push(index);
                entries.push(Entry::read(raw, &unit, sections));
            }
        }
        Ok(Self(entries))
    }

    pub fn all(&self) -> &[Entry<'a>] {
        &self.0
    }

    fn at(&self, offset: usize) -> Option<&Entry<'a>> {
        self.0.binary_search_by_key(&offset, |entry| entry.offset).ok().map(|index| &self.0[index])
    }

    pub fn origin(&self, entry: &Entry<'a>) -> Option<&Entry<'a>> {
        self.at(entry.origin?)
    }

    /// An attribute of the entry or, failing that, of its origins.
    pub fn inherited<T>(&self, entry: &Entry<'a>, attribute: impl Fn(&Entry<'a>) -> Option<T>) -> Option<T> {
        let origins = std::iter::successors(self.origin(entry), |entry| self.origin(entry));
        attribute(entry).or_else(|| origins.take(LONGEST_CHAIN).find_map(attribute))
    }

    pub fn name(&self, entry: &Entry<'a>) -> Option<&'a str> {
        self.inherited(entry, |entry| entry.name)
    }

    /// `None` is `void`.
    pub fn data_type(&self, entry: &Entry<'a>) -> Option<&Entry<'a>> {
        self.at(self.inherited(entry, |entry| entry.data_type)?)
    }

    pub fn children<'s>(&'s self, entry: &'s Entry<'a>) -> impl Iterator<Item = &'s Entry<'a>> {
        entry.children.iter().map(|&index| &self.0[index])
    }

    /// What a function declares, in its inner scopes and inlined callees too.
    pub fn scope<'s>(&'s self, function: &'s Entry<'a>) -> Vec<&'s Entry<'a>> {
        let mut found: Vec<_> = self.children(function).collect();
        let mut next = 0;
        while let Some(&entry) = found.get(next) {
            if matches!(entry.tag, gimli::DW_TAG_lexical_block | gimli::DW_TAG_inlined_subroutine) {
                found.extend(self.children(entry));
            }
            next += 1;
        }
        found
    }
}

impl<'a> Entry<'a> {
    fn read(
        raw: &gimli::DebuggingInformationEntry<Bytes<'a>>,
        unit: &gimli::UnitHeader<Bytes<'a>>,
        sections: &Sections<'a>,
    ) -> Self {
        let text = |name| match raw.attr_value(name)? {
            AttributeValue::String(bytes) => bytes.to_string().ok(),
            _ => None,
        };
        let number = |name| raw.attr(name)?.udata_value();
        let reference = |name| match raw.attr_value(name)? {
            AttributeValue::UnitRef(offset) => unit.offset().0.checked_add(offset.0),
            AttributeValue::DebugInfoRef(offset) => Some(offset.0),
            _ => None,
        };
        let expression = |name| locate(raw.attr(name)?.exprloc_value()?, unit.encoding(), sections);
        let constant = raw.attr_value(gimli::DW_AT_const_value);
        let label = |name| match raw.attr_value(name)? {
            AttributeValue::Addr(address) => Some(sections.symbol(address)?.0),
            _ => None,
        };
        let small = |name| number(name).map(|number| number as u32);
        Self {
            file: small(gimli::DW_AT_decl_file),
            registers: registers(raw.attr_value(gimli::DW_AT_location), unit.encoding(), sections),
            constant: constant.and_then(|it| it.udata_value().or_else(|| Some(it.sdata_value()? as u64))),
            labels: label(gimli::DW_AT_low_pc).zip(label(gimli::DW_AT_high_pc)),
            call: small(gimli::DW_AT_call_file).zip(small(gimli::DW_AT_call_line)),
            tag: raw.tag(),
            offset: unit.offset().0 + raw.offset().0,
            name: text(gimli::DW_AT_name),
            linkage_name: text(gimli::DW_AT_MIPS_linkage_name).or_else(|| text(gimli::DW_AT_linkage_name)),
            line: number(gimli::DW_AT_decl_line).unwrap_or(0),
            location: expression(gimli::DW_AT_location)
                .or_else(|| expression(gimli::DW_AT_data_member_location))
                .or_else(|| number(gimli::DW_AT_data_member_location).map(Location::Member)),
            size: number(gimli::DW_AT_byte_size),
            count: number(gimli::DW_AT_count).or_else(|| number(gimli::DW_AT_upper_bound)?.checked_add(1)),
            encoding: number(gimli::DW_AT_encoding).map(|code| DwAte(code as u8)),
            has_code: raw.has_attr(gimli::DW_AT_low_pc),
            is_inlined: raw.has_attr(gimli::DW_AT_inline),
            is_bit_field: raw.has_attr(gimli::DW_AT_bit_size),
            is_negative: matches!(constant, Some(AttributeValue::Sdata(..0))),
            data_type: reference(gimli::DW_AT_type),
            origin: reference(gimli::DW_AT_abstract_origin).or_else(|| reference(gimli::DW_AT_specification)),
            children: Vec::new(),
        }
    }
}

/// The compiler packs a register's name, in ASCII, into the number of a `DW_OP_regx`.
fn register_name(gimli::Expression(mut bytes): gimli::Expression<Bytes<'_>>) -> Option<String> {
    let is_register = bytes.read_u8().ok()? == gimli::DW_OP_regx.0;
    let letters = bytes.read_uleb128().ok().filter(|_| is_register && bytes.is_empty())?.to_be_bytes();
    Some(letters.into_iter().skip_while(|&letter| letter == 0).map(char::from).collect())
}

fn registers(
    location: Option<AttributeValue<Bytes<'_>>>,
    encoding: gimli::Encoding,
    sections: &Sections<'_>,
) -> Vec<String> {
    let Some(AttributeValue::LocationListsRef(offset)) = location else {
        return location.and_then(|it| register_name(it.exprloc_value()?)).into_iter().collect();
    };
    let lists = gimli::LocationLists::new(
        gimli::DebugLoc::new(&sections.locations, LittleEndian),
        gimli::DebugLocLists::new(&[], LittleEndian),
    );
    let (mut names, mut list) = (Vec::new(), lists.raw_locations(offset, encoding).ok());
    while let Some(entry) = list.as_mut().and_then(|list| list.next().ok()?) {
        if let gimli::RawLocListEntry::AddressOrOffsetPair { data, .. } = entry {
            names.extend(register_name(data));
        }
    }
    names.sort_unstable();
    names.dedup();
    names
}

/// Understands an address, an offset, or their sum.
fn locate<'a>(
    expression: gimli::Expression<Bytes<'a>>,
    encoding: gimli::Encoding,
    sections: &Sections<'a>,
) -> Option<Location<'a>> {
    let (mut symbol, mut offset) = (None, 0u64);
    let mut operations = expression.operations(encoding);
    while let Some(operation) = operations.next().ok()? {
        match operation {
            Operation::Address { address } => {
                let (name, start) = sections.symbol(address)?;
                (symbol, offset) = (Some(name), start);
            }
            Operation::PlusConstant { value } => offset = offset.checked_add(value)?,
            _ => return None,
        }
    }
    Some(match symbol {
        Some(name) if name.starts_with("__local_depot") => Location::Depot(offset),
        Some(name) => Location::Symbol(name),
        None => Location::Member(offset),
    })
}
