//! What each header costs, and which names call for it.

use crate::syntax::entities::BUILT_IN_TYPES;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::LazyLock;
use warpbook_toolkit::stand_ins;

/// A library that is too slow to include for a kernel that does not use it.
pub(crate) struct Library {
    /// How its headers' names start.
    headers: &'static [&'static str],
    /// Its namespaces.
    names: &'static [&'static str],
    /// Parts of its other names.
    fragments: &'static [&'static str],
}

const LIBRARIES: [Library; 9] = [
    Library { headers: &["cub/"], names: &["cub"], fragments: &["CUB_"] },
    Library { headers: &["thrust/"], names: &["thrust"], fragments: &["THRUST_"] },
    Library { headers: &["cooperative_groups"], names: &["cooperative_groups"], fragments: &[] },
    Library { headers: &["cuda/"], names: &["cuda"], fragments: &["CCCL_", "LIBCUDACXX_"] },
    Library { headers: &["mma.h"], names: &["nvcuda", "wmma"], fragments: &[] },
    Library { headers: &["curand"], names: &[], fragments: &["curand", "CURAND", "skipahead"] },
    Library { headers: &["cuda_fp16"], names: &[], fragments: &["half", "FP16"] },
    Library { headers: &["cuda_bf16"], names: &[], fragments: &["bfloat16", "BF16"] },
    Library {
        headers: &["cuda_fp8", "cuda_fp6", "cuda_fp4"],
        names: &[],
        fragments: &["_fp8", "_fp6", "_fp4"],
    },
];

/// Headers of the toolkit that hold host code, which NVRTC refuses.
const FOR_NVCC: [&str; 3] = ["cub/cub.cuh", "cub/device/", "thrust/"];

const HOST_STANDARD: &str = "algorithm array atomic bit bitset cctype chrono complex concepts deque exception fstream \
    functional initializer_list iomanip iostream iterator limits list map memory mutex new numbers numeric optional \
    ostream queue random set span sstream stack stdexcept string string_view thread tuple type_traits typeinfo \
    unordered_map unordered_set utility variant vector";

pub(crate) enum Cost {
    Light,
    Heavy(&'static Library),
    /// Of the C++ standard library, which only nvcc has.
    HostStandard,
    /// Neither the toolkit's nor the learner's: the host's, or a mistake.
    Unknown,
}

impl Library {
    pub fn is_named_by(&self, word: &str) -> bool {
        self.names.contains(&word) || self.fragments.iter().any(|fragment| word.contains(fragment))
    }
}

pub(crate) fn cost(header: &str, folders: &[PathBuf]) -> Cost {
    let is_from = |library: &&Library| library.headers.iter().any(|start| header.starts_with(start));
    if let Some(library) = LIBRARIES.iter().find(is_from) {
        Cost::Heavy(library)
    } else if stand_ins::headers().iter().any(|(name, _)| *name == header) {
        Cost::Light
    } else if HOST_STANDARD.split_whitespace().any(|name| name == header) {
        Cost::HostStandard
    } else if folders.iter().any(|folder| folder.join(header).is_file()) {
        Cost::Light
    } else {
        Cost::Unknown
    }
}

/// Whether the word is the namespace of a library, whose templates may call the learner's functions.
pub(crate) fn is_library(word: &str) -> bool {
    word == "std" || LIBRARIES.iter().any(|library| library.names.contains(&word))
}

pub(crate) fn needs_nvcc(header: &str) -> bool {
    FOR_NVCC.iter().any(|start| header.starts_with(start))
}

/// The header that a name is taken from with no `#include`. nvcc includes most of these in every file.
pub(crate) fn implied_by(word: &str) -> Option<&'static str> {
    if word.starts_with("__") && word.contains("bfloat16") {
        Some("cuda_bf16.h")
    } else if word.starts_with("__") && word.contains("half") {
        Some("cuda_fp16.h")
    } else {
        stand_in_declaring(word)
    }
}

/// The stand-in that defines this macro or type. `std` is taken to mean the mathematical functions.
fn stand_in_declaring(name: &str) -> Option<&'static str> {
    static NAMES: LazyLock<HashMap<&str, &str>> = LazyLock::new(|| {
        let mut names = HashMap::from([("std", "cmath")]);
        for (header, text) in stand_ins::headers().into_iter().filter(|(header, _)| header.ends_with(".h")) {
            for line in text.lines() {
                let mut words = line.split([' ', ',', ';', '(']).filter(|word| !word.is_empty());
                let declared: Vec<_> = match words.next() {
                    Some("#define") => words.take(1).collect(),
                    Some("typedef") => words.filter(|word| !BUILT_IN_TYPES.contains(word)).collect(),
                    _ => Vec::new(),
                };
                names.extend(declared.into_iter().map(|name| (name, header)));
            }
        }
        names
    });
    NAMES.get(name).copied()
}
