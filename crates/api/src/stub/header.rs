//! Reads the declarations of functions from NVIDIA's headers.

use regex::Regex;
use std::collections::{HashMap, HashSet};

pub struct Function<'a> {
    /// The type that it returns.
    pub status: &'a str,
    pub name: &'a str,
    pub parameters: String,
    pub arguments: String,
    /// The name that the header turns it into, as `cudaGetDeviceProperties_v2` in CUDA 12.
    pub symbol: &'a str,
    /// Its name under `--default-stream per-thread`, if that is another.
    pub per_thread_name: Option<String>,
}

pub fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Those that return a status, each once.
pub fn functions(header: &str) -> Vec<Function<'_>> {
    let declaration = pattern(
        r"(?mx)^\x20*(?:extern\x20[\w\x20]*)?(?:CUBLASAPI\s+)?(cudaError_t|cublasStatus_t|cufftResult|curandStatus_t|nvrtcResult)
          \s+(?:CU[A-Z]+API\s+)?((?:cu|nvrtc)\w+)\s*\(([^;{]*)\);",
    );
    let (ignored, last_word) =
        (pattern(r"(?s)/\*.*?\*/|//[^\n]*|__dv\([^)]*\)|=[^,]*"), pattern(r"(\w+)\W*$"));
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
    (declaration.captures_iter(header).map(|found| found.extract().1))
        .filter(|[_, name, _]| !name.ends_with("_ptsz") && seen.insert(*name))
        .map(|[status, name, parameters]| {
            let parameters = ignored.replace_all(parameters, "").into_owned();
            let names = parameters.split(',').filter(|parameter| parameter.trim() != "void");
            let arguments: Vec<_> =
                names.filter_map(|parameter| Some(last_word.captures(parameter)?.get(1)?.as_str())).collect();
            let symbol = symbols.get(name).copied().unwrap_or(name);
            let per_thread_name = suffixes.get(name).map(|suffix| format!("{symbol}_{suffix}"));
            Function { status, name, symbol, arguments: arguments.join(", "), parameters, per_thread_name }
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declarations_are_read_once_and_without_their_defaults() {
        let header = " * extern cudaError_t CUDARTAPI cudaInComment(void);\n\
            extern __host__ cudaError_t CUDARTAPI cudaA(void);\n\
            extern __host__ cudaError_t CUDARTAPI cudaB(const void *p,\n size_t n __dv(0));\n\
            extern __host__ cudaError_t CUDARTAPI cudaA(void);\n\
            cublasStatus_t CUBLASWINAPI\ncublasC(float* const x[] /* one, or more */);";
        let found: Vec<_> =
            functions(header).into_iter().map(|it| (it.name, it.parameters, it.arguments)).collect();
        assert_eq!(
            found,
            [
                ("cudaA", "void".into(), "".into()),
                ("cudaB", "const void *p,\n size_t n ".into(), "p, n".into()),
                ("cublasC", "float* const x[] ".into(), "x".into())
            ]
        );
    }
}
