//! The architecture and the entries of a cubin, which is an ELF file.
//!
//! The driver is given no length, and believes the offsets in the file, so all of them are checked here.

use super::{Signature, invalid};
use object::LittleEndian as Le;
use object::elf::{ET_EXEC, FileHeader64, SHT_SYMTAB, STT_FUNC};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use warpbook_model::image::Slot;
use warpbook_model::{ErrorCode, Failure};

const MACHINE_CUDA: u16 = 190;
/// In a symbol's `st_other`.
const IS_ENTRY: u8 = 0x10;
/// From this version of the ABI on, the architecture is in the second byte of the flags.
const SECOND_BYTE_ABI: u8 = 8;
/// The format of an attribute that has a length, and that many bytes after it.
const SIZED: u8 = 4;
const PARAMETER: u8 = 0x17;
/// Takes the place of `PARAMETER` where a kernel's parameters exceed 4 KiB.
const LARGE_PARAMETER: u8 = 0x45;

pub(super) fn signatures(bytes: &[u8], capability: (u32, u32)) -> Result<Vec<Signature>, Failure> {
    let damaged = || invalid("the cubin is damaged, or cut short");
    let header = FileHeader64::<Le>::parse(bytes).map_err(|_| damaged())?;
    if header.e_machine(Le) != MACHINE_CUDA {
        return Err(invalid("it is code for a CPU. Build with `nvcc -cubin`"));
    }
    let signatures = entries(header, bytes).ok_or_else(damaged)?;
    if header.e_type(Le) != ET_EXEC {
        return Err(invalid("it is relocatable code, which must be linked first"));
    }
    let flags = header.e_flags(Le).to_le_bytes();
    let built_for = u32::from(flags[usize::from(header.e_ident.abi_version >= SECOND_BYTE_ABI)]);
    let (major, minor) = capability;
    if built_for / 10 != major || built_for % 10 > minor {
        let message = format!(
            "no kernel image is available for execution on the device: the cubin is for sm_{built_for}, and the \
             device is sm_{major}{minor}."
        );
        return Err(Failure::new(ErrorCode::NO_KERNEL_IMAGE_FOR_DEVICE, message));
    }
    Ok(signatures)
}

fn entries(header: &FileHeader64<Le>, bytes: &[u8]) -> Option<Vec<Signature>> {
    let sections = header.sections(Le, bytes).ok()?;
    for segment in header.program_headers(Le, bytes).ok()? {
        segment.data(Le, bytes).ok()?;
    }
    for section in sections.iter() {
        section.data(Le, bytes).ok()?;
    }
    let symbols = sections.symbols(Le, bytes, SHT_SYMTAB).ok()?;
    let entries =
        symbols.iter().filter(|symbol| symbol.st_type() == STT_FUNC && symbol.st_other() & IS_ENTRY != 0);
    entries
        .map(|entry| {
            let name = std::str::from_utf8(symbols.symbol_name(Le, entry).ok()?).ok()?;
            let (_, attributes) = sections.section_by_name(Le, format!(".nv.info.{name}").as_bytes())?;
            Some((name.into(), parameters(attributes.data(Le, bytes).ok()?)?))
        })
        .collect()
}

fn parameters(mut attributes: &[u8]) -> Option<Vec<Slot>> {
    let mut found = Vec::new();
    while let Some((&[format, kind, low, high], rest)) = attributes.split_first_chunk() {
        let length = if format == SIZED { u16::from_le_bytes([low, high]).into() } else { 0 };
        let value;
        (value, attributes) = rest.split_at_checked(length)?;
        if let (PARAMETER | LARGE_PARAMETER, &[_, _, _, _, p0, p1, _, _, s0, s1, s2, s3]) = (kind, value) {
            let word = u32::from_le_bytes([s0, s1, s2, s3]);
            let size = if kind == PARAMETER { word >> 18 } else { word & 0xFFFF };
            found.push((u16::from_le_bytes([p0, p1]), size));
        }
    }
    found.sort_unstable();
    Some(found.into_iter().map(|(_, size)| Slot::Bytes(size.into())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assemble(parameters: &str) -> Vec<u8> {
        let toolkit = warpbook_toolkit::Toolkit::find(None).unwrap();
        let ptx = format!(
            ".version 8.1\n.target sm_80\n.address_size 64\n.visible .entry k({parameters}) {{ ret; }}"
        );
        toolkit.assemble(&ptx, "sm_86", &[], &Default::default()).unwrap().bytes
    }

    #[test]
    fn parameters_have_their_sizes_in_order() {
        for size in [12, 20_000] {
            let cubin = assemble(&format!(".param .u16 a, .param .align 4 .b8 b[{size}], .param .u64 c"));
            let slots = [2, size, 8].map(Slot::Bytes).to_vec();
            assert_eq!(signatures(&cubin, (8, 6)), Ok(vec![("k".into(), slots)]));
        }
    }

    #[test]
    fn a_cubin_fits_only_later_devices_of_its_family() {
        let cubin = assemble("");
        let fits = [(8, 0), (8, 6), (8, 9), (9, 0)].map(|device| signatures(&cubin, device).is_ok());
        assert_eq!(fits, [false, true, true, false]);
    }

    #[test]
    fn a_cubin_cut_anywhere_is_invalid() {
        let cubin = assemble(".param .u32 a");
        for length in 0..cubin.len() {
            assert_eq!(
                signatures(&cubin[..length], (8, 6)).unwrap_err().code,
                ErrorCode::INVALID_KERNEL_IMAGE
            );
        }
    }
}
