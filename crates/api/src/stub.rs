//! Writes the C++ that is linked into a program.
//!
//! Most entry points only pass their arguments on, so they are written from the toolkit's own header. That way
//! every function that a program can name exists, and one that is not in the table of calls is refused by name.

use crate::calls::{self, CType, Flag, Handler, Signature};
use crate::{channel, simulated};
use regex::Regex;
use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::path::Path;

/// A built program outlives an upgrade, so the server must go on understanding every stub that says this number.
pub const PROTOCOL: u32 = 3;
/// Names the file that stands for the input box, as a program's standard input.
pub const INPUT_VARIABLE: &str = "WARPBOOK_INPUT";
/// Set if any launch may be traced or stopped. On a GPU the stub then asks even about those that are being timed.
pub const DEBUGGED_VARIABLE: &str = "WARPBOOK_DEBUGGED";
/// Set if the program is to be profiled.
pub const PROFILED_VARIABLE: &str = "WARPBOOK_PROFILED";
/// The header that gives a program for the simulator its texture and surface functions.
pub const SAMPLING: &str = include_str!("../stub/sampling.h");
/// The header that tells the types of the elements of a copy or a fill.
pub const ELEMENT_TYPES: &str = include_str!("../stub/element_types.h");

const CHANNEL: &str = include_str!("../stub/channel.cpp");
/// What both kinds of stub have after their requests.
const PROGRAM: &str = concat!(
    include_str!("../stub/guards.cpp"),
    include_str!("../stub/heap.cpp"),
    include_str!("../stub/clocks.cpp"),
    include_str!("../stub/program.cpp")
);
const CUDA_12: &str = include_str!("../stub/cuda12.cpp");
const SIMULATOR: &str = include_str!("../stub/simulator.cpp");
const GPU: &str = include_str!("../stub/gpu.cpp");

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

struct Function<'a> {
    name: &'a str,
    parameters: String,
    arguments: String,
    /// The name that the header turns it into, as `cudaGetDeviceProperties_v2` in CUDA 12.
    symbol: &'a str,
    /// Its name under `--default-stream per-thread`, if that is another.
    per_thread_name: Option<String>,
}

fn functions(header: &str) -> Vec<Function<'_>> {
    let pattern = |text| Regex::new(text).expect("the pattern is valid");
    let declaration = pattern(r"(?m)^ *extern [\w ]*cudaError_t CUDARTAPI (cuda\w+)\(([^;]*)\);");
    let (default, last_word) = (pattern(r"__dv\([^)]*\)|=[^,]*"), pattern(r"(\w+)\W*$"));
    let renaming = pattern(r"#define (cuda\w+)\s+(?:__CUDART_API_(PTDS|PTSZ)\()?(cuda\w+)");
    let (mut symbols, mut suffixes, mut seen) = (HashMap::new(), HashMap::new(), HashSet::new());
    for found in renaming.captures_iter(header) {
        let [name, suffix, symbol] = [1, 2, 3].map(|group| found.get(group).map_or("", |it| it.as_str()));
        suffixes.extend((!suffix.is_empty()).then(|| (name, suffix.to_lowercase())));
        if symbol != name {
            symbols.entry(name).or_insert(symbol);
            seen.insert(symbol);
        }
    }
    let function = |found: regex::Captures<'_>| (found.get(1).map(|it| it.range()), found[2].to_owned());
    (declaration.captures_iter(header).map(function))
        .filter_map(|(name, parameters)| {
            let name = Some(&header[name?]).filter(|name| !name.ends_with("_ptsz") && seen.insert(*name))?;
            let parameters = default.replace_all(&parameters, "").into_owned();
            let names = parameters.split(',').filter(|parameter| parameter.trim() != "void");
            let arguments: Vec<_> =
                names.filter_map(|parameter| Some(last_word.captures(parameter)?.get(1)?.as_str())).collect();
            let symbol = symbols.get(name).copied().unwrap_or(name);
            let per_thread_name = suffixes.get(name).map(|suffix| format!("{symbol}_{suffix}"));
            Some(Function { name, symbol, arguments: arguments.join(", "), parameters, per_thread_name })
        })
        .collect()
}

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
    let unfitting = if name.starts_with("cuda") && !parameters.is_empty() {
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
    /// `server` is the command that calls [`crate::serve`], less its last argument: the program's own path.
    fn begin(server: &Path, arguments: &[String]) -> Self {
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
            ("UNFITTING(name)", UNFITTING.into()),
        ];
        let constants: String =
            constants.iter().map(|(name, value)| format!("#define {name} {value}\n")).collect();
        let requests: String = calls::all().map(request_function).collect();
        let wrapper =
            Regex::new(r"(?m)(?:^[A-Z_]+\((?:[\w*]+, )?| __wrap_)(\w+)(?:, )?\(").expect("it is valid");
        let wrapped = wrapper.captures_iter(PROGRAM).map(|found| found[1].to_owned()).collect();
        Self {
            source: format!(
                "{constants}{CHANNEL}namespace {{ namespace server {{\n{requests}}} }}\n{CUDA_12}{PROGRAM}"
            ),
            wrapped,
        }
    }

    /// Takes the place of the runtime. `header` is `cuda_runtime_api.h`, and `real_runtime` is `libcudart.so`.
    pub fn for_simulator(server: &Path, arguments: &[String], header: &str, real_runtime: &Path) -> Self {
        let mut stub = Self::begin(server, arguments);
        let source = &mut stub.source;
        let _ = write!(
            source,
            "#define REAL_RUNTIME {}\n{SIMULATOR}{UNOPTIMISED}extern \"C\" {{\n",
            c_path(real_runtime)
        );
        for Function { name, parameters, arguments, per_thread_name, .. } in functions(header) {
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
        stub
    }

    /// Goes between the program and the real runtime.
    pub fn for_gpu(server: &Path, arguments: &[String], header: &str) -> Self {
        let mut stub = Self::begin(server, arguments);
        let _ = writeln!(stub.source, "{GPU}{UNOPTIMISED}extern \"C\" {{");
        for Function { name, symbol, parameters, arguments, per_thread_name } in functions(header) {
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
                let span = host_check(name, &arguments) + &span(name, &arguments);
                let per_thread = if called == symbol { "" } else { "PerThread own;" };
                let _ = writeln!(
                    stub.source,
                    "cudaError_t __real_{called}({parameters});\n\
                     cudaError_t __wrap_{called}({parameters}) {{ \
                     {per_thread} {span} call_site = __builtin_return_address(0); return {watched}; }}"
                );
                stub.wrapped.push(called);
            }
        }
        stub.source.push_str("}\n");
        let launching =
            ["RegisterFunction", "GetKernel", "PushCallConfiguration", "LaunchKernel", "LaunchKernel_ptsz"];
        stub.wrapped.extend(launching.map(|name| format!("__cuda{name}")));
        stub
    }
}

/// What checks a copy against the program's own allocations.
fn host_check(name: &str, arguments: &str) -> String {
    let is_plain_copy = matches!(name, "cudaMemcpy" | "cudaMemcpyAsync");
    if is_plain_copy { format!("check_host_sides(\"{name}\", {arguments});") } else { String::new() }
}

/// What times a copy or a fill of a profiled program on a GPU.
fn span(name: &str, arguments: &str) -> String {
    let is_followed = calls::find(name).is_some_and(|it| matches!(it.handler, Handler::Operation(_)));
    let stream = arguments.rsplit(", ").next().filter(|_| name.ends_with("Async")).unwrap_or("nullptr");
    let is_transfer = is_followed && (name.starts_with("cudaMemcpy") || name.starts_with("cudaMemset"));
    if is_transfer { format!("Span span({stream});") } else { String::new() }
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

    #[test]
    fn declarations_are_read_once_and_without_their_defaults() {
        let header = " * extern cudaError_t CUDARTAPI cudaInComment(void);\n\
            extern __host__ cudaError_t CUDARTAPI cudaA(void);\n\
            extern __host__ cudaError_t CUDARTAPI cudaB(const void *p,\n size_t n __dv(0));\n\
            extern __host__ cudaError_t CUDARTAPI cudaA(void);";
        let found: Vec<_> =
            functions(header).into_iter().map(|it| (it.name, it.parameters, it.arguments)).collect();
        assert_eq!(
            found,
            [
                ("cudaA", "void".into(), "".into()),
                ("cudaB", "const void *p,\n size_t n ".into(), "p, n".into())
            ]
        );
    }

    /// Without the fallback for arguments that do not fit, a row that disagrees with the header does not compile.
    #[test]
    fn every_row_of_the_table_has_the_parameters_of_the_toolkits_header() {
        let folders = warpbook_toolkit::Toolkit::find(None).unwrap().include_folders();
        let read =
            |folder: &std::path::PathBuf| std::fs::read_to_string(folder.join("cuda_runtime_api.h")).ok();
        let header = folders.iter().find_map(read).unwrap();
        let declared: Vec<_> = functions(&header).iter().map(|function| function.name).collect();
        let rows = calls::all().map(|row| row.name).filter(|name| name.starts_with("cuda"));
        assert_eq!(rows.filter(|name| !declared.contains(name)).collect::<Vec<_>>(), [""; 0]);

        let (server, arguments) = (Path::new("server"), ["serve".to_owned()]);
        let stubs = [
            Stub::for_simulator(server, &arguments, &header, server),
            Stub::for_gpu(server, &arguments, &header),
        ];
        for stub in stubs {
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
