//! What `--trace` asks of a program's server, by way of the program's environment.

use warpbook_model::Dim3;

const KERNEL: &str = "WARPBOOK_TRACE";
const BLOCK: &str = "WARPBOOK_TRACE_BLOCK";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TraceRequest {
    pub kernel: String,
    pub block: Option<Dim3>,
}

impl TraceRequest {
    /// Reads `3`, `3,1` or `3,1,2`.
    pub fn parse_block(text: &str) -> Result<Dim3, String> {
        let numbers = text.trim_matches(['(', ')']).split(',').map(|number| number.trim().parse().ok());
        match numbers.collect::<Option<Vec<u32>>>().as_deref() {
            Some(&[x]) => Ok(Dim3::new(x, 0, 0)),
            Some(&[x, y]) => Ok(Dim3::new(x, y, 0)),
            Some(&[x, y, z]) => Ok(Dim3::new(x, y, z)),
            _ => Err(format!("`{text}` is not the index of a block, such as `3` or `3,1`")),
        }
    }

    pub fn to_environment(&self) -> [(&'static str, String); 2] {
        [(KERNEL, self.kernel.clone()), (BLOCK, self.block.map(|it| it.to_string()).unwrap_or_default())]
    }

    pub fn from_environment() -> Option<Self> {
        let kernel = std::env::var(KERNEL).ok()?;
        Some(Self { kernel, block: std::env::var(BLOCK).ok().and_then(|text| Self::parse_block(&text).ok()) })
    }

    /// A name with no template arguments stands for every instance.
    pub fn matches(&self, kernel: &str) -> bool {
        let plain = kernel.split('<').next().unwrap_or_default();
        kernel.replace(' ', "") == self.kernel.replace(' ', "")
            || plain == self.kernel
            || plain.rsplit("::").next() == Some(&self.kernel)
    }
}
