//! The modules that a program loads through the driver API.

use super::Runtime;
use crate::calls::Address;
use crate::channel::{Result, Stop, fail};
use warpbook_model::{DeviceError, ErrorCode};

const FATBIN_MAGIC: u32 = 0xBA55_ED50;
/// The kind of a fatbin's entry that is PTX.
const PTX_ENTRY: u64 = 1;

fn number(bytes: &[u8], at: usize, size: usize) -> Option<u64> {
    Some(bytes.get(at..at + size)?.iter().rev().fold(0, |all, &byte| all << 8 | u64::from(byte)))
}

/// The first PTX in a fatbin, unless that is compressed. Each entry starts with its kind and its two sizes.
fn ptx_in(fatbin: &[u8]) -> Option<&[u8]> {
    let mut rest = fatbin.get(number(fatbin, 6, 2)? as usize..)?;
    loop {
        let (head, size) =
            (number(rest, 4, 4).filter(|&head| head > 0)? as usize, number(rest, 8, 8)? as usize);
        let (payload, next) = rest.get(head..)?.split_at_checked(size)?;
        if number(rest, 0, 2)? == PTX_ENTRY && warpbook_ptx::is_ptx(&String::from_utf8_lossy(payload)) {
            return Some(payload);
        }
        rest = next;
    }
}

impl Runtime {
    /// `debug_ptx` is empty unless the image came from NVRTC, in this program.
    pub fn load_module(&mut self, image: &[u8], debug_ptx: String) -> Result<u64> {
        let text = match image {
            _ if image.starts_with(&object::elf::ELFMAG) => return Err(DeviceError::Cubin.into()),
            _ if image.starts_with(&FATBIN_MAGIC.to_le_bytes()) => ptx_in(image).ok_or_else(|| {
                Stop::Unsupported(
                    "a fatbin that warpbook's `nvcc` did not build, and so has no plain PTX,".into(),
                )
            })?,
            _ => image,
        };
        let ptx = String::from_utf8_lossy(text).trim_end_matches('\0').to_owned();
        if !warpbook_ptx::is_ptx(&ptx) {
            return fail(
                ErrorCode::INVALID_KERNEL_IMAGE,
                "the image is not PTX, which starts with `.version`",
            );
        }
        if let Err(error) = warpbook_ptx::parse(&ptx) {
            return fail(ErrorCode::INVALID_PTX, format!("warpbook cannot read {error}"));
        }
        let (module, debug_ptx) =
            (self.graphs.new_handle(), if debug_ptx.is_empty() { ptx.clone() } else { debug_ptx });
        self.program.code.add_unit(module, ptx, debug_ptx, false);
        Ok(module)
    }

    /// The address that stands for a kernel or a variable of the module.
    fn find(&mut self, module: u64, name: &str, is_kernel: bool) -> Result<Address> {
        let Some(outline) = self.program.code.outline(module) else {
            return fail(ErrorCode::INVALID_RESOURCE_HANDLE, "the module was never loaded");
        };
        let (what, names): (_, Vec<_>) = match is_kernel {
            true => ("kernel", outline.kernels.iter().map(|it| it.entry.as_str()).collect()),
            false => ("variable", outline.variables.iter().map(|it| it.symbol.as_str()).collect()),
        };
        if !names.contains(&name) {
            let mangled = names.iter().find(|known| warpbook_ptx::debug::kernel_name(known) == name);
            let advice = mangled
                .map(|it| format!(". C++ has named it `{it}`: declare it `extern \"C\"` to keep its name"));
            return fail(
                ErrorCode::SYMBOL_NOT_FOUND,
                format!("the module has no {what} `{name}`{}", advice.unwrap_or_default()),
            );
        }
        let fresh = self.graphs.new_handle();
        Ok(self.program.code.address_of(module, name, fresh))
    }

    pub fn find_function(&mut self, module: u64, name: &str) -> Result<Address> {
        self.find(module, name, true)
    }

    /// Its address on the device, and its size.
    pub fn find_variable(&mut self, module: u64, name: &str) -> Result<(Address, u64)> {
        self.find(module, name, false).and_then(|symbol| self.symbol(symbol))
    }
}
