//! The parts of a stub that stand for the driver API, NVRTC and the libraries, or that watch cuBLAS on a GPU.

use super::header::{Function, functions, pattern};
use super::{Installed, Stub, c_path};
use crate::calls::{self, Handler};
use std::collections::BTreeSet;
use std::fmt::Write;

const LIBRARIES: &str = include_str!("../../stub/libraries.cpp");
const NVRTC: &str = include_str!("../../stub/nvrtc.cpp");
const DRIVER: &str = include_str!("../../stub/driver.cpp");

/// The header that a program includes, and the one that declares the functions.
const HEADERS: [(&str, &str); 4] = [
    ("cublas_v2.h", "cublas_api.h"),
    ("cufft.h", "cufft.h"),
    ("cufftXt.h", "cufftXt.h"),
    ("curand.h", "curand.h"),
];

impl Stub {
    /// A library whose header is not installed is left out.
    pub(super) fn add_simulated_libraries(&mut self, installed: &Installed) {
        let source = &mut self.source;
        for (name, library) in
            [("CURAND", "curand"), ("NVRTC", "nvrtc"), ("NVRTC_BUILTINS", "nvrtc-builtins")]
        {
            let path = (installed.library)(library).unwrap_or_else(|| format!("lib{library}.so").into());
            let _ = writeln!(source, "#define REAL_{name} {}", c_path(&path));
        }
        for (included, header) in
            HEADERS.iter().filter_map(|(included, it)| Some((included, (installed.header)(it)?)))
        {
            let _ = writeln!(source, "#include <{included}>\nextern \"C\" {{");
            for Function { status, name, parameters, arguments, .. } in functions(&header) {
                if calls::find(name).is_some() {
                    let _ = writeln!(
                        source,
                        "{status} {name}({parameters}) {{ return ({status})forward(server::{name}({arguments})); }}"
                    );
                }
            }
            source.push_str("}\n");
        }
        let [nvrtc, driver] = ["nvrtc.h", "cuda.h"].map(|name| (installed.header)(name).unwrap_or_default());
        let errors = pattern(r"(?m)^\s*(CUDA_SUCCESS|CUDA_ERROR_\w+)\s*=\s*\d");
        let case = |name: &str| format!("case {name}: return *name = \"{name}\", 0; ");
        let cases: String = errors.captures_iter(&driver).map(|found| case(&found[1])).collect();
        let _ =
            writeln!(source, "#define EACH_DRIVER_ERROR {cases}\n{LIBRARIES}{NVRTC}{DRIVER}extern \"C\" {{");
        for Function { name, parameters, arguments, .. } in functions(&nvrtc) {
            // One takes a pointer to a function, which `functions` cannot read.
            if !NVRTC.contains(&format!("\nnvrtcResult {name}(")) && !parameters.contains('(') {
                let _ = writeln!(
                    source,
                    "nvrtcResult {name}({parameters}) {{ return REAL({name})({arguments}); }}"
                );
            }
        }
        source.push_str("int __warpbook_refuse(const char* name) { return forward(Request(name)); }\n}\n");
    }

    /// C that gives a shared library every other function of the driver and the libraries, as one that is refused by
    /// name. Bindings may look all of them up when they load it.
    pub fn refusals(installed: &Installed) -> String {
        let name = pattern(r"\b(cu(?:blas|fft|rand)?[A-Z]\w*)(?:\(|(_v\d)\b)");
        let headers = HEADERS
            .iter()
            .map(|(_, it)| *it)
            .chain(["cuda.h"])
            .filter_map(installed.header)
            .collect::<String>();
        let names: BTreeSet<_> =
            name.captures_iter(&headers).map(|found| found[0].trim_end_matches('(').to_owned()).collect();
        let refusal = |name| {
            format!("__attribute__((weak)) int {name}(void) {{ return __warpbook_refuse(\"{name}\"); }}\n")
        };
        names
            .into_iter()
            .map(refusal)
            .fold("int __warpbook_refuse(const char*);\n".into(), |all, it| all + &it)
    }

    /// The server hears of the first routine, and of each that cuBLAS has refused.
    pub(super) fn watch_blas(&mut self, installed: &Installed) {
        let Some(header) = (installed.header)("cublas_api.h") else { return };
        self.source.push_str("#include <cublas_v2.h>\nstatic bool has_called_blas;\nextern \"C\" {\n");
        for Function { status, name, parameters, arguments, .. } in functions(&header) {
            if calls::find(name).is_some_and(|row| matches!(row.handler, Handler::Blas(_))) {
                let _ = writeln!(
                    self.source,
                    "{status} __real_{name}({parameters});\n\
                     {status} __wrap_{name}({parameters}) {{ {status} status = __real_{name}({arguments}); \
                     if (status || !__atomic_test_and_set(&has_called_blas, __ATOMIC_RELAXED)) server::{name}({arguments}).with_result((cudaError_t)status).trace().ask(); return status; }}"
                );
                self.wrapped.push(name.into());
            }
        }
        self.source.push_str("}\n");
    }
}
