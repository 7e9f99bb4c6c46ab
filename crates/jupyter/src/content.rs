//! What each kind of message holds.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::BTreeMap;

/// One thing in several forms, by MIME type.
pub type Data = Map<String, Value>;

/// What a client sends.
pub enum Request {
    KernelInfo,
    Execute(Execute),
    IsComplete(Code),
    Complete(Code),
    Inspect(Code),
    History(HistoryQuery),
    CommInfo,
    CommOpen(Comm),
    Interrupt,
    Shutdown(Shutdown),
    InputReply(InputReply),
    Debug(Value),
    /// It gets no reply.
    Unknown,
}

impl Request {
    pub fn parse(kind: &str, content: &Value) -> serde_json::Result<Self> {
        Ok(match kind {
            "kernel_info_request" => Self::KernelInfo,
            "execute_request" => Self::Execute(Execute::deserialize(content)?),
            "is_complete_request" => Self::IsComplete(Code::deserialize(content)?),
            "complete_request" => Self::Complete(Code::deserialize(content)?),
            "inspect_request" => Self::Inspect(Code::deserialize(content)?),
            "history_request" => Self::History(HistoryQuery::deserialize(content)?),
            "comm_info_request" => Self::CommInfo,
            "comm_open" => Self::CommOpen(Comm::deserialize(content)?),
            "interrupt_request" => Self::Interrupt,
            "shutdown_request" => Self::Shutdown(Shutdown::deserialize(content)?),
            "input_reply" => Self::InputReply(InputReply::deserialize(content)?),
            "debug_request" => Self::Debug(content.clone()),
            _ => Self::Unknown,
        })
    }
}

#[derive(Deserialize)]
pub struct Execute {
    pub code: String,
    pub silent: Option<bool>,
    pub store_history: Option<bool>,
    pub allow_stdin: Option<bool>,
    pub stop_on_error: Option<bool>,
    pub user_expressions: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
pub struct Comm {
    pub comm_id: String,
}

#[derive(Deserialize)]
pub struct Code {
    pub code: String,
    /// In characters.
    pub cursor_pos: Option<usize>,
}

#[derive(Deserialize)]
pub struct HistoryQuery {
    pub hist_access_type: Option<String>,
    pub session: Option<i64>,
    pub start: Option<i64>,
    pub stop: Option<i64>,
    pub pattern: Option<String>,
    pub unique: Option<bool>,
    pub output: Option<bool>,
    pub n: Option<usize>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Shutdown {
    #[serde(default)]
    pub restart: bool,
}

#[derive(Deserialize)]
pub struct InputReply {
    pub value: Option<String>,
}

#[derive(Serialize)]
pub struct KernelInfo {
    pub implementation: &'static str,
    pub implementation_version: &'static str,
    pub language_info: Value,
    pub banner: String,
}

#[derive(Clone, Serialize)]
pub struct Error {
    pub ename: String,
    pub evalue: String,
    pub traceback: Vec<String>,
}

#[derive(Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Completeness {
    Complete,
    Incomplete { indent: &'static str },
    Invalid,
}

/// What became of one of the `user_expressions`.
#[derive(Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Evaluated {
    Ok { data: Data, metadata: Data },
    Error(Error),
}

/// The answer to a request. Its kind is named after the request's.
#[derive(Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Reply {
    Ok(Success),
    Error {
        #[serde(flatten)]
        error: Error,
        execution_count: u32,
    },
    Aborted,
    #[serde(untagged)]
    IsComplete(Completeness),
    #[serde(untagged)]
    Debug(Value),
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Success {
    KernelInfo {
        #[serde(flatten)]
        info: KernelInfo,
        protocol_version: &'static str,
        help_links: Vec<Value>,
        debugger: bool,
        supported_features: [&'static str; 1],
    },
    Execute {
        execution_count: u32,
        payload: Vec<Value>,
        user_expressions: BTreeMap<String, Evaluated>,
    },
    Complete {
        matches: Vec<String>,
        cursor_start: usize,
        cursor_end: usize,
        metadata: Data,
    },
    Inspect {
        found: bool,
        data: Data,
        metadata: Data,
    },
    History {
        history: Vec<Value>,
    },
    CommInfo {
        comms: Data,
    },
    Interrupt {},
    Shutdown(Shutdown),
}

/// What every client is told.
#[derive(Serialize)]
#[serde(tag = "msg_type", content = "content", rename_all = "snake_case")]
pub enum Broadcast {
    Status { execution_state: State },
    IopubWelcome { subscription: String },
    ExecuteInput { code: String, execution_count: u32 },
    Stream { name: &'static str, text: String },
    DisplayData { data: Data, metadata: Data, transient: Data },
    UpdateDisplayData { data: Data, metadata: Data, transient: Data },
    ExecuteResult { data: Data, metadata: Data, execution_count: u32 },
    Error(Error),
    CommClose { comm_id: String, data: Data },
    ShutdownReply(Reply),
    DebugEvent(Value),
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Starting,
    Busy,
    Idle,
}
