//! The file in which Jupyter tells a kernel where to listen.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use std::path::Path;

#[derive(Clone, Deserialize)]
pub struct Connection {
    transport: String,
    ip: String,
    pub key: String,
    #[serde(default)]
    signature_scheme: String,
    pub shell_port: u16,
    pub control_port: u16,
    pub stdin_port: u16,
    pub iopub_port: u16,
    pub hb_port: u16,
}

impl Connection {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let connection: Self = serde_json::from_slice(&bytes)
            .with_context(|| format!("{} is not a connection file", path.display()))?;
        let scheme = &connection.signature_scheme;
        ensure!(
            connection.key.is_empty() || scheme == "hmac-sha256",
            "this kernel signs with hmac-sha256, not {scheme:?}"
        );
        Ok(connection)
    }

    pub fn is_ipc(&self) -> bool {
        self.transport == "ipc"
    }

    /// A socket's path, or its host and port.
    pub fn address(&self, port: u16) -> String {
        match self.ip.as_str() {
            path if self.is_ipc() => format!("{path}-{port}"),
            "*" => format!("0.0.0.0:{port}"),
            ip => format!("{ip}:{port}"),
        }
    }

    pub fn endpoint(&self, port: u16) -> String {
        format!("{}://{}", self.transport, self.address(port))
    }
}
