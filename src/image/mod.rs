//! Reads an image that the learner loads by hand: which kind it is, whether it fits the device, and its kernels.

mod cubin;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use warpbook_model::image::{Entry, Image, Slot};
use warpbook_model::{
    CompiledKernel, CompiledModule, DataType, ErrorCode, Failure, KernelId, ModuleId, Parameter,
};

const FATBIN_MAGIC: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();
/// How the names start of the compiler's own strings and tables, which no kernel changes.
const COMPILERS_SYMBOLS: [&str; 3] = ["$str", "__cudart_", "__unnamed_"];

/// The name of an entry, and its parameters.
type Signature = (String, Vec<Slot>);

pub enum Kind<'a> {
    Ptx(&'a str),
    Cubin,
}

fn invalid(why: &str) -> Failure {
    Failure::new(ErrorCode::INVALID_KERNEL_IMAGE, format!("the device kernel image is invalid: {why}."))
}

pub fn kind_of(bytes: &[u8]) -> Result<Kind<'_>, Failure> {
    if bytes.starts_with(&object::elf::ELFMAG) {
        return Ok(Kind::Cubin);
    }
    if bytes.starts_with(&FATBIN_MAGIC) {
        let message = "a fatbin cannot be loaded by hand. Build with `-ptx` or `-cubin`.";
        return Err(Failure::new(ErrorCode::NOT_SUPPORTED, message));
    }
    // NVRTC's PTX ends in a NUL.
    let text = std::str::from_utf8(bytes).unwrap_or_default().trim_end_matches('\0');
    if warpbook_ptx::is_ptx(text) {
        Ok(Kind::Ptx(text))
    } else if text.contains("__global__") {
        Err(invalid("this is CUDA C, and not PTX or a cubin. `compile(source)?` takes source code"))
    } else if text.ends_with(".ptx") || text.ends_with(".cubin") {
        Err(invalid("this is the name of a file. Load its contents, from `std::fs::read(name)?`"))
    } else {
        Err(invalid("it is neither PTX, which starts with `.version`, nor a cubin"))
    }
}

pub fn from_ptx(text: &str, is_simulator: bool) -> Result<(Image, Vec<Entry>), Failure> {
    if is_simulator && let Err(error) = warpbook_ptx::parse(text) {
        return Err(Failure::new(ErrorCode::NOT_SUPPORTED, format!("warpbook cannot read {error}")));
    }
    let outline = warpbook_ptx::Outline::of(text);
    // A rehearsal would see the first values of the module's variables, and not their present ones.
    let is_compilers = |symbol: &str| COMPILERS_SYMBOLS.iter().any(|start| symbol.starts_with(start));
    let has_state =
        outline.variables.iter().any(|variable| !variable.constant && !is_compilers(&variable.symbol));
    let signatures = outline.kernels.into_iter().map(|kernel| (kernel.entry, kernel.parameters)).collect();
    Ok(describe(text, (!has_state).then_some(text), None, signatures))
}

pub fn from_cubin(bytes: &[u8], capability: (u32, u32)) -> Result<(Image, Vec<Entry>), Failure> {
    Ok(describe("", None, Some(bytes), cubin::signatures(bytes, capability)?))
}

fn id(of: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    ("loaded by hand", of).hash(&mut hasher);
    hasher.finish()
}

fn describe(
    ptx: &str,
    rehearsed: Option<&str>,
    cubin: Option<&[u8]>,
    signatures: Vec<Signature>,
) -> (Image, Vec<Entry>) {
    let module = Arc::new(CompiledModule {
        id: ModuleId(id((ptx, cubin))),
        ptx: ptx.into(),
        debug_ptx: rehearsed.map(Into::into),
        variables: Vec::new(),
        relocatable: false,
        max_registers: None,
    });
    let parameter = |slot: &Slot| Parameter {
        name: String::new(),
        data_type: DataType::Opaque { name: slot.to_string(), size: slot.size() },
    };
    let entry = |(entry, slots): Signature| {
        let kernel = CompiledKernel {
            id: KernelId(id((module.id, &entry))),
            name: warpbook_ptx::debug::kernel_name(&entry),
            debug_entry: entry.clone(),
            entry,
            parameters: slots.iter().map(parameter).collect(),
            module: module.clone(),
        };
        Entry { kernel, slots }
    };
    let entries = signatures.into_iter().map(entry).collect();
    (Image { module, cubin: cubin.map(|bytes| bytes.to_vec().into()) }, entries)
}
