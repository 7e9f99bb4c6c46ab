//! Writes the C++ that is linked into a program.
//!
//! Most entry points only pass their arguments on, so they are written from the toolkit's own header. That way
//! every function that a program can name exists, and one that the server lacks is refused by name.

use crate::{arena, host, runtime, watcher};
use regex::Regex;
use std::collections::HashSet;
use std::fmt::Write;
use std::path::Path;

/// A built program outlives an upgrade, so the server must go on understanding every stub that says this number.
pub const PROTOCOL: u32 = 1;
/// Names the file that stands for the input box, as a program's standard input.
pub const INPUT_VARIABLE: &str = "WARPBOOK_INPUT";
/// The header that gives a program for the simulator its texture and surface functions.
pub const SAMPLING: &str = include_str!("../stub/sampling.h");

const CHANNEL: &str = include_str!("../stub/channel.cpp");
const SIMULATOR: &str = concat!(
    include_str!("../stub/simulator.cpp"),
    include_str!("../stub/graphs.cpp"),
    include_str!("../stub/textures.cpp")
);
const GPU: &str = include_str!("../stub/gpu.cpp");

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
}

fn functions(header: &str) -> Vec<Function<'_>> {
    let pattern = |text| Regex::new(text).expect("the pattern is valid");
    let declaration = pattern(r"(?m)^ *extern [\w ]*cudaError_t CUDARTAPI (cuda\w+)\(([^;]*)\);");
    let (default, last_word) = (pattern(r"__dv\([^)]*\)|=[^,]*"), pattern(r"(\w+)\W*$"));
    let mut seen = HashSet::new();
    let function = |found: regex::Captures<'_>| (found.get(1).map(|it| it.range()), found[2].to_owned());
    (declaration.captures_iter(header).map(function))
        .filter_map(|(name, parameters)| {
            let name = Some(&header[name?]).filter(|name| seen.insert(*name))?;
            let parameters = default.replace_all(&parameters, "").into_owned();
            let names = parameters.split(',').filter(|parameter| parameter.trim() != "void");
            let arguments: Vec<_> =
                names.filter_map(|parameter| Some(last_word.captures(parameter)?.get(1)?.as_str())).collect();
            Some(Function { name, arguments: arguments.join(", "), parameters })
        })
        .collect()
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

impl Stub {
    /// `server` is the command that calls [`crate::serve`], less its last argument: the program's own path.
    fn begin(server: &Path, arguments: &[String]) -> Self {
        let arguments: Vec<_> = arguments.iter().map(|argument| c_string(argument.as_bytes())).collect();
        let constants = [
            ("SERVER", c_path(server)),
            ("SERVER_ARGUMENTS", arguments.join(", ")),
            ("INPUT_VARIABLE", c_string(INPUT_VARIABLE.as_bytes())),
            ("NAME_BYTES", host::NAME_BYTES.to_string()),
            ("MOST_WORDS", host::MOST_WORDS.to_string()),
            ("MOST_FRAMES", host::MOST_FRAMES.to_string()),
            ("PIECE_BYTES", host::PIECE_BYTES.to_string()),
            ("MOST_ATTRIBUTES", runtime::MOST_ATTRIBUTES.to_string()),
            ("ARENA_START", format!("{}ul", arena::START)),
            ("ARENA_BYTES", format!("{}ul", arena::BYTES)),
        ];
        let source =
            constants.iter().map(|(name, value)| format!("#define {name} {value}\n")).collect::<String>();
        let wrapped = ["read", "freopen", "_ZNSt8ios_base15sync_with_stdioEb"].map(String::from).into();
        Self { source: source + CHANNEL, wrapped }
    }

    /// Takes the place of the runtime. `header` is `cuda_runtime_api.h`, and `real_runtime` is `libcudart.so`.
    pub fn for_simulator(server: &Path, arguments: &[String], header: &str, real_runtime: &Path) -> Self {
        let mut stub = Self::begin(server, arguments);
        let source = &mut stub.source;
        let stream = Regex::new(r"cudaStream_t\s+(\w+)").expect("the pattern is valid");
        let _ = write!(source, "#define REAL_RUNTIME {}\n{SIMULATOR}extern \"C\" {{\n", c_path(real_runtime));
        for Function { name, parameters, arguments } in functions(header) {
            let is_written = |name: &str| SIMULATOR.contains(&format!("\ncudaError_t {name}("));
            if !is_written(name) {
                let _ = writeln!(
                    source,
                    "cudaError_t {name}({parameters}) {{ return FORWARD(\"{name}\", {arguments}); }}"
                );
            }
            // These are the names under `--default-stream per-thread`, where a null stream is the thread's own.
            for own in ["ptds", "ptsz"].map(|suffix| format!("{name}_{suffix}")) {
                let _ = match stream.captures(&parameters).filter(|_| own.ends_with("ptsz")) {
                    _ if is_written(&own) => Ok(()),
                    Some(found) => writeln!(
                        source,
                        "cudaError_t {own}({parameters}) {{ {0} = per_thread({0}); return {name}({arguments}); }}",
                        &found[1]
                    ),
                    None => writeln!(source, "decltype({name}) {own} __attribute__((alias(\"{name}\")));"),
                };
            }
        }
        source.push_str("}\n");
        stub
    }

    /// Goes between the program and the real runtime.
    pub fn for_gpu(server: &Path, arguments: &[String], header: &str) -> Self {
        let mut stub = Self::begin(server, arguments);
        let _ = writeln!(stub.source, "{GPU}extern \"C\" {{");
        for Function { name, parameters, arguments } in functions(header) {
            let first = match name {
                "cudaDeviceReset" => "wait_before_reset();",
                _ if name.starts_with("cudaLaunch") => "note_launch();",
                _ => "",
            };
            let is_of_interest = watcher::OF_INTEREST.contains(&name);
            let _ = writeln!(
                stub.source,
                "cudaError_t __real_{name}({parameters});\n\
                 cudaError_t __wrap_{name}({parameters}) {{ {first} WATCH({name}, {is_of_interest}, {arguments}); }}"
            );
            stub.wrapped.push(name.into());
        }
        stub.source.push_str("}\n");
        stub.wrapped.extend(["__cudaLaunchKernel", "__cudaPushCallConfiguration"].map(String::from));
        stub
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

    #[test]
    fn any_path_makes_a_c_string() {
        assert_eq!(c_path(Path::new("/a \"é\\1\n")), r#""/a \042\303\251\1341\012""#);
    }
}
