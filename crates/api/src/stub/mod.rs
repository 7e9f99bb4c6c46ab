//! Writes the C++ that is linked into a program.
//!
//! Most entry points only pass their arguments on, so they are written from the toolkit's own header. That way
//! every function that a program can name exists, and one that is not in the table of calls is refused by name.

mod header;
mod libraries;

use crate::calls::{self, CType, Flag, Handler, Signature};
use crate::{channel, simulated};
use header::{Function, functions, pattern};
use std::fmt::Write;
use std::path::{Path, PathBuf};

/// A built program outlives an upgrade, so the server must go on understanding every stub that says this number.
pub const PROTOCOL: u32 = 3;
/// Names the file that stands for the input box, as a program's standard input.
pub const INPUT_VARIABLE: &str = "WARPBOOK_INPUT";
/// Set if any launch may be traced or stopped. On a GPU the stub then asks even about those that are being timed.
pub const DEBUGGED_VARIABLE: &str = "WARPBOOK_DEBUGGED";
/// Set if the program is to be profiled.
pub const PROFILED_VARIABLE: &str = "WARPBOOK_PROFILED";
/// The symbol to define when linking a program for a GPU that never calls `cudaEventElapsedTime`.
pub const READS_NO_TIME: &str = "__warpbook_reads_no_time";
/// The header that tells the types of the elements of a copy or a fill.
pub const ELEMENT_TYPES: &str = include_str!("../../stub/element_types.h");

const CHANNEL: &str = include_str!("../../stub/channel.cpp");
/// What both kinds of stub have after their requests.
const PROGRAM: &str = concat!(
    include_str!("../../stub/guards.cpp"),
    include_str!("../../stub/heap.cpp"),
    include_str!("../../stub/clocks.cpp"),
    include_str!("../../stub/nvtx.cpp"),
    include_str!("../../stub/program.cpp")
);
const CUDA_12: &str = include_str!("../../stub/cuda12.cpp");
const SIMULATOR: &str = include_str!("../../stub/simulator.cpp");
const GPU: &str = concat!(
    include_str!("../../stub/gpu/calls.cpp"),
    include_str!("../../stub/gpu/guards.cpp"),
    include_str!("../../stub/gpu/launches.cpp"),
    include_str!("../../stub/gpu/graphs.cpp")
);

/// Goes before the hundreds of generated functions. Optimising those would double the time to compile a stub.
const UNOPTIMISED: &str = "#pragma GCC optimize(\"O0\")\n";
/// The request of a call whose arguments do not fit its row.
const UNFITTING: &str = "inline Request name(...) { return Request(#name); }";

/// What every companion starts with. An object for a GPU may be linked by g++, with no stub to describe it to.
const COMPANION: &str = "
typedef void (*Callback)(void**);
void** __cudaRegisterFatBinary(void*);
void** __warpbook_register_unit(const char*, const char*, int);
__attribute__((weak)) void __warpbook_describe_unit(void**, const char*, const char*, int);
static inline void** describe(void** unit, int is_relocatable) {
    if (__warpbook_describe_unit) __warpbook_describe_unit(unit, ptx, debug_ptx, is_relocatable);
    return unit;
}
";

pub struct Stub {
    pub source: String,
    /// The functions that the linker must `--wrap`.
    pub wrapped: Vec<String>,
}

/// What a stub is made from.
pub struct Installed<'a> {
    /// The command that calls [`crate::serve`], less its last argument: the program's own path.
    pub server: &'a Path,
    pub arguments: &'a [String],
    /// The text of a header of the toolkit's.
    pub header: &'a dyn Fn(&str) -> Option<String>,
    /// The path of one of its shared libraries, such as `cudart`.
    pub library: &'a dyn Fn(&str) -> Option<PathBuf>,
}

/// What a stub has besides the runtime. That takes seconds to compile, so only a program that needs it gets it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extras {
    None,
    /// On the simulator, the driver API, NVRTC and the libraries. On a GPU, what watches cuBLAS.
    Libraries,
    /// The same, in a shared library that any program can load.
    Shared,
}

const RUNTIME_HEADER: &str = "cuda_runtime_api.h";

/// A function's row in the table of calls. CUDA 12 adds `_v2` or `_v3` to the forms that CUDA 13 has.
fn row(name: &str) -> Option<&'static Signature> {
    calls::find(name).or_else(|| calls::find(name.strip_suffix("_v2").or(name.strip_suffix("_v3"))?))
}

fn c_string(bytes: &[u8]) -> String {
    let escape = |&byte: &u8| match byte {
        b'"' | b'\\' | b'?' | ..b' ' | 0x7f.. => format!("\\{byte:03o}"),
        plain => char::from(plain).into(),
    };
    format!("\"{}\"", bytes.iter().map(escape).collect::<String>())
}

fn c_path(path: &Path) -> String {
    c_string(path.as_os_str().as_encoded_bytes())
}

/// The C++ function that makes a call's request. With arguments that do not fit, as another toolkit's header may
/// give, the request has none, and the server refuses it by name.
fn request_function(&Signature { name, parameters, .. }: &Signature) -> String {
    let (mut declared, mut added) = (Vec::new(), String::new());
    for (index, parameter) in parameters.iter().enumerate() {
        let (c_type, size) = match parameter {
            CType::Value(bytes) => (format!("Value<{bytes}>"), Some(*bytes)),
            CType::Pointer(bytes) => (format!("Pointer<{bytes}>"), Some(8)),
            CType::Bytes => ("Bytes".into(), None),
        };
        declared.push(format!("{c_type} a{index}"));
        added += &size.map_or(format!(".add(a{index})"), |size| format!(".add(&a{index}, {size})"));
    }
    let unfitting = if name.starts_with("cu") && !parameters.is_empty() {
        format!("UNFITTING({name})")
    } else {
        String::new()
    };
    format!(
        "inline Request {name}({}) {{ return Request(\"{name}\"){added}; }} {unfitting}\n",
        declared.join(", ")
    )
}

impl Stub {
    fn begin(&Installed { server, arguments, .. }: &Installed, extras: Extras) -> Self {
        let arguments: Vec<_> = arguments.iter().map(|argument| c_string(argument.as_bytes())).collect();
        let constants = [
            ("SERVER", c_path(server)),
            ("SERVER_ARGUMENTS", arguments.join(", ")),
            ("DEBUGGED_VARIABLE", c_string(DEBUGGED_VARIABLE.as_bytes())),
            ("PROFILED_VARIABLE", c_string(PROFILED_VARIABLE.as_bytes())),
            ("INPUT_VARIABLE", c_string(INPUT_VARIABLE.as_bytes())),
            ("CHEVRONS", c_string(warpbook_explain::LAUNCH.as_bytes())),
            (
                "MOST_ARGUMENT_BYTES",
                calls::all().map(Signature::argument_bytes).max().unwrap_or(0).to_string(),
            ),
            ("MOST_FRAMES", channel::MOST_FRAMES.to_string()),
            ("PIECE_BYTES", channel::PIECE_BYTES.to_string()),
            ("MOST_ATTRIBUTES", simulated::MOST_ATTRIBUTES.to_string()),
            ("ARENA_START", format!("{}ul", simulated::ARENA_START)),
            ("ARENA_BYTES", format!("{}ul", simulated::ARENA_BYTES)),
            ("READS_NO_TIME", READS_NO_TIME.into()),
            ("UNFITTING(name)", UNFITTING.into()),
        ];
        let shared = (extras == Extras::Shared).then(|| ("IS_SHARED", String::new()));
        let constants: String = constants
            .into_iter()
            .chain(shared)
            .map(|(name, value)| format!("#define {name} {value}\n"))
            .collect();
        let left_out = if extras == Extras::None { calls::of_libraries().count() } else { 0 };
        let requests: String =
            calls::all().take(calls::all().count() - left_out).map(request_function).collect();
        let wrapper = pattern(r"(?m)(?:^[A-Z_]+\((?:[\w*]+, )?| __wrap_)(\w+)(?:, )?\(");
        let wrapped = wrapper.captures_iter(PROGRAM).map(|found| found[1].to_owned()).collect();
        Self {
            source: format!(
                "{constants}{CHANNEL}namespace {{ namespace server {{\n{requests}}} }}\n{CUDA_12}{PROGRAM}"
            ),
            wrapped,
        }
    }

    /// Takes the place of the runtime. The error names the file that the toolkit lacks.
    pub fn for_simulator(installed: &Installed, extras: Extras) -> Result<Self, &'static str> {
        let header = (installed.header)(RUNTIME_HEADER).ok_or(RUNTIME_HEADER)?;
        let real_runtime = c_path(&(installed.library)("cudart").ok_or("libcudart.so")?);
        let mut stub = Self::begin(installed, extras);
        let source = &mut stub.source;
        let _ =
            write!(source, "#define REAL_RUNTIME {real_runtime}\n{SIMULATOR}{UNOPTIMISED}extern \"C\" {{\n");
        for Function { name, parameters, arguments, per_thread_name, .. } in functions(&header) {
            if !SIMULATOR.contains(&format!("\ncudaError_t {name}(")) {
                let request = row(name).map_or(format!("Request(\"{name}\")"), |row| {
                    format!("server::{}({arguments})", row.name)
                });
                let before = host_check(name, &arguments);
                let _ = writeln!(
                    source,
                    "cudaError_t {name}({parameters}) {{ {before} return forward({request}); }}"
                );
            }
            if let Some(own) = per_thread_name {
                let _ = writeln!(
                    source,
                    "cudaError_t {own}({parameters}) {{ return PerThread(), {name}({arguments}); }}"
                );
            }
        }
        source.push_str("}\n");
        if extras != Extras::None {
            stub.add_simulated_libraries(installed);
        }
        Ok(stub)
    }

    /// Goes between the program and the real runtime.
    pub fn for_gpu(installed: &Installed, extras: Extras) -> Result<Self, &'static str> {
        let header = (installed.header)(RUNTIME_HEADER).ok_or(RUNTIME_HEADER)?;
        let mut stub = Self::begin(installed, extras);
        let _ = writeln!(stub.source, "{GPU}{UNOPTIMISED}extern \"C\" {{");
        for Function { name, symbol, parameters, arguments, per_thread_name, .. } in functions(&header) {
            for called in [symbol.to_owned()].into_iter().chain(per_thread_name) {
                let real = format!("(Deadline(), __real_{called}({arguments}))");
                let watched = if GPU.contains(&format!(" watch_{name}(Real real")) {
                    format!(
                        "watch_{name}([&] {{ return {real}; }}{}{arguments})",
                        if arguments.is_empty() { "" } else { ", " }
                    )
                } else {
                    format!("WATCH({}, {real})", hearing(name, &arguments))
                };
                let before =
                    [host_check, open_pages, span, follow_graph].map(|it| it(name, &arguments)).concat();
                let per_thread = if called == symbol { "" } else { "PerThread own;" };
                let _ = writeln!(
                    stub.source,
                    "cudaError_t __real_{called}({parameters});\n\
                     cudaError_t __wrap_{called}({parameters}) {{ \
                     {per_thread} {before} call_site = __builtin_return_address(0); return {watched}; }}"
                );
                stub.wrapped.push(called);
            }
        }
        stub.source.push_str("}\n");
        let launching =
            ["RegisterFunction", "GetKernel", "PushCallConfiguration", "LaunchKernel", "LaunchKernel_ptsz"];
        stub.wrapped.extend(launching.map(|name| format!("__cuda{name}")));
        if extras != Extras::None {
            stub.watch_blas(installed);
        }
        Ok(stub)
    }
}

/// What checks a copy against the program's own allocations.
fn host_check(name: &str, arguments: &str) -> String {
    let is_plain_copy = matches!(name, "cudaMemcpy" | "cudaMemcpyAsync");
    if is_plain_copy { format!("check_host_sides(\"{name}\", {arguments});") } else { String::new() }
}

/// What opens the pages of pinned and managed memory during a call on a GPU.
fn open_pages(_name: &str, arguments: &str) -> String {
    format!("OpenPages open_pages{{{arguments}}};")
}

/// What tells `gpu/graphs.cpp` of a new node, or of a change to an executable graph.
fn follow_graph(name: &str, arguments: &str) -> String {
    let first = arguments.split(", ").next().unwrap_or_default();
    if name.starts_with("cudaGraphAdd") && name.contains("Node") {
        format!("AddedNode added{{{first}}};")
    } else if name.starts_with("cudaGraphExec") || name == "cudaGraphNodeSetEnabled" {
        format!("forget_steps({first});")
    } else {
        String::new()
    }
}

/// What times a copy or a fill on a GPU, or notes its node in a capture.
fn span(name: &str, arguments: &str) -> String {
    let is_followed = calls::find(name).is_some_and(|it| matches!(it.handler, Handler::Operation(_)));
    let stream = arguments.rsplit(", ").next().filter(|_| name.ends_with("Async")).unwrap_or("nullptr");
    let is_transfer = is_followed && (name.starts_with("cudaMemcpy") || name.starts_with("cudaMemset"));
    if is_transfer { format!("Span span({stream}, call_site);") } else { String::new() }
}

/// When the server hears of a call on a GPU, and the request that tells it.
fn hearing(name: &str, arguments: &str) -> String {
    match row(name) {
        Some(Signature { name, handler: Handler::Operation(_), parameters, flags, .. }) => {
            let when = match parameters.iter().any(|parameter| matches!(parameter, CType::Pointer(_))) {
                true => "QUESTION_AFTER",
                false if flags.contains(&Flag::Frees) => "NOTE_BEFORE",
                false if flags.contains(&Flag::ReadsError) => "NEVER",
                false => "NOTE_AFTER",
            };
            format!("{when}, server::{name}({arguments})")
        }
        Some(Signature { handler: Handler::Query(_), .. }) => format!("NEVER, Request(\"{name}\")"),
        _ => format!("NOTE_AFTER, Request(\"{name}\")"),
    }
}

/// The C that is joined to an object, and that gives the server both builds of its PTX.
///
/// The object must be compiled with `__cudaRegisterFatBinary` defined as `register`. A relocatable one calls
/// `__cudaRegisterLinkedBinary<module_id>` instead, which nvcc's device link defines. For the simulator that
/// function is defined here. For a GPU, the two must be joined with the linker's `--wrap` of that name.
pub fn companion(
    register: &str,
    module_id: Option<&str>,
    ptx: &Path,
    debug_ptx: &Path,
    is_simulator: bool,
) -> String {
    let embed = |label: &str, path: &Path| {
        let assembly =
            format!(".pushsection .rodata\n{label}: .incbin {}\n.byte 0\n.popsection", c_path(path));
        format!(
            "extern const char {label}[] __attribute__((visibility(\"hidden\")));\n__asm__({});\n",
            c_string(assembly.as_bytes())
        )
    };
    let functions = match (module_id.map(|id| format!("__cudaRegisterLinkedBinary{id}")), is_simulator) {
        (None, true) => {
            format!(
                "void** {register}(void* binary) {{ return __warpbook_register_unit(ptx, debug_ptx, 0); }}"
            )
        }
        (Some(name), true) => {
            format!("void {name}(Callback add) {{ add(__warpbook_register_unit(ptx, debug_ptx, 1)); }}")
        }
        (None, false) => format!(
            "void** {register}(void* binary) {{ return describe(__cudaRegisterFatBinary(binary), 0); }}"
        ),
        (Some(name), false) => format!(
            "static Callback original;
            static void add(void** unit) {{ original(describe(unit, 1)); }}
            void __real_{name}(Callback, void*, void*, void (*)(void*));
            void __wrap_{name}(Callback callback, void* binary, void* id, void (*keep)(void*)) {{
                original = callback;
                __real_{name}(add, binary, id, keep);
            }}"
        ),
    };
    format!("{}{}{COMPANION}{functions}\n", embed("ptx", ptx), embed("debug_ptx", debug_ptx))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Without the fallback for arguments that do not fit, a row that disagrees with the header does not compile.
    #[test]
    fn every_row_of_the_table_has_the_parameters_of_the_toolkits_header() {
        let toolkit = warpbook_toolkit::Toolkit::find(None).unwrap();
        let headers = [RUNTIME_HEADER, "cublas_api.h", "cufft.h", "cufftXt.h", "curand.h"]
            .map(|name| toolkit.header(name).unwrap())
            .concat();
        let declared: Vec<_> = functions(&headers).iter().map(|function| function.name).collect();
        let rows = calls::all().map(|row| row.name).filter(|name| name.starts_with("cu"));
        assert_eq!(rows.filter(|name| !declared.contains(name)).collect::<Vec<_>>(), [""; 0]);

        let installed = Installed {
            server: Path::new("server"),
            arguments: &["serve".to_owned()],
            header: &|name| toolkit.header(name),
            library: &|name| toolkit.shared_library(name),
        };
        let folders = toolkit.include_folders();
        for stub in
            [Stub::for_simulator, Stub::for_gpu].map(|make| make(&installed, Extras::Libraries).unwrap())
        {
            let file = tempfile::Builder::new().suffix(".cpp").tempfile().unwrap();
            std::fs::write(&file, stub.source.replace(UNFITTING, "")).unwrap();
            let mut compiler = std::process::Command::new("g++");
            compiler.args(["-std=c++17", "-fsyntax-only", "-w"]).arg(file.path());
            let output =
                compiler.args(folders.iter().map(|it| format!("-I{}", it.display()))).output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        }
    }

    #[test]
    fn any_path_makes_a_c_string() {
        assert_eq!(c_path(Path::new("/a \"é\\1\n")), r#""/a \042\303\251\1341\012""#);
    }
}
