//! Whether a cell's code names a function, a type or a header.

use super::lexer::tokens;

/// Comments and strings do not count. `name` may have several parts, as `cub::BlockScan` and `thrust/scan.h` do,
/// and a `*` at its end stands for any ending.
pub fn mentions(cell: &str, name: &str) -> bool {
    let (name, is_prefix) = name.strip_suffix('*').map_or((name, false), |start| (start, true));
    let unquoted = |line: &str| {
        if line.trim_start().starts_with("#include") { line.replace('"', " ") } else { line.into() }
    };
    let code = cell.lines().map(unquoted).collect::<Vec<_>>().join("\n");
    let words = |text| tokens(text).iter().map(|token| token.text(text)).collect::<Vec<&str>>();
    let (code, wanted) = (words(&code), words(name));
    let Some((last, leading)) = wanted.split_last() else { return false };
    code.windows(wanted.len()).any(|found| {
        let ending = found[leading.len()];
        found.starts_with(leading) && (ending == *last || is_prefix && ending.starts_with(last))
    })
}

#[cfg(test)]
mod tests {
    use super::mentions;

    #[test]
    fn only_code_mentions_a_name() {
        let cell = "#include \"thrust/scan.h\"\n// cudaMalloc\nputs(\"cudaFree\"); cub :: BlockScan<int> s; cublasSgemm(h);";
        assert!(
            ["thrust/scan.h", "thrust", "cub::BlockScan", "cublas*"].iter().all(|name| mentions(cell, name))
        );
        assert!(
            !["cudaMalloc", "cudaFree", "cublas", "cub::Block", "cuda*", ""]
                .iter()
                .any(|name| mentions(cell, name))
        );
    }
}
