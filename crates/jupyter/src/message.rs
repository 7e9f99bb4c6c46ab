//! Messages as signed frames.

use crate::content::{Broadcast, Error, Reply, Request, State};
use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};
use zeromq::ZmqMessage;

pub const PROTOCOL_VERSION: &str = "5.4";
const DELIMITER: &[u8] = b"<IDS|MSG>";

/// How much later than an interrupt a request may arrive that was sent before it, on another socket.
const OVERTAKEN_BY: Duration = Duration::from_millis(250);

static SESSION: LazyLock<String> = LazyLock::new(|| uuid::Uuid::new_v4().to_string());

#[derive(Clone, Debug)]
pub struct Message {
    /// Who it is from or for; on the broadcast socket, its topic.
    identities: Vec<Bytes>,
    header: Value,
    parent: Value,
    content: Value,
    /// When it arrived, or was made.
    time: SystemTime,
}

/// An empty key turns signing off, as the protocol says.
#[derive(Clone)]
pub struct Key(Option<Hmac<Sha256>>);

impl Key {
    pub fn new(key: &str) -> Self {
        Self(Hmac::new_from_slice(key.as_bytes()).ok().filter(|_| !key.is_empty()))
    }

    fn over(&self, parts: &[Bytes]) -> Option<Hmac<Sha256>> {
        Some(parts.iter().fold(self.0.clone()?, |mac, part| mac.chain_update(part)))
    }
}

impl Message {
    fn new(kind: &str, identities: Vec<Bytes>, parent: Value, content: Value) -> Self {
        let now = SystemTime::now();
        let header = json!({
            "msg_id": uuid::Uuid::new_v4().to_string(),
            "session": *SESSION,
            "username": "kernel",
            "date": humantime::format_rfc3339_micros(now).to_string(),
            "msg_type": kind,
            "version": PROTOCOL_VERSION,
        });
        Self { identities, header, parent, content, time: now }
    }

    fn kind(&self) -> &str {
        self.header["msg_type"].as_str().unwrap_or_default()
    }

    /// The sender's clock may be wrong, so it is believed only for a message that arrived just after `moment`.
    pub fn was_sent_before(&self, moment: SystemTime) -> bool {
        let sent = self.header["date"].as_str().and_then(|date| humantime::parse_rfc3339(date).ok());
        self.time < moment || self.time < moment + OVERTAKEN_BY && sent.is_some_and(|sent| sent < moment)
    }

    pub fn request(&self) -> Result<Request, Error> {
        Request::parse(self.kind(), &self.content).map_err(|error| {
            let evalue = format!("this {} is malformed: {error}", self.kind());
            Error { ename: "ProtocolError".into(), traceback: vec![evalue.clone()], evalue }
        })
    }

    /// A message to the sender of this one.
    fn answer(&self, kind: &str, content: Value) -> Self {
        Self::new(kind, self.identities.clone(), self.header.clone(), content)
    }

    pub fn reply(&self, reply: Reply) -> Self {
        self.answer(&self.kind().replace("_request", "_reply"), json!(reply))
    }

    pub fn input_request(&self) -> Self {
        self.answer("input_request", json!({"prompt": "", "password": false}))
    }

    /// A message to everyone that no request has caused.
    pub fn unprompted(topics: Vec<Bytes>, broadcast: Broadcast) -> Self {
        let mut tagged = json!(broadcast);
        let content = tagged["content"].take();
        Self::new(tagged["msg_type"].as_str().unwrap_or_default(), topics, json!({}), content)
    }

    /// A message to everyone, caused by this one.
    pub fn broadcast(&self, broadcast: Broadcast) -> Self {
        let message = Self::unprompted(Vec::new(), broadcast);
        Self { identities: vec![message.kind().to_owned().into()], parent: self.header.clone(), ..message }
    }

    pub fn status(&self, execution_state: State) -> Self {
        self.broadcast(Broadcast::Status { execution_state })
    }

    /// `None` for what is malformed or wrongly signed.
    pub fn decode(frames: ZmqMessage, key: &Key) -> Option<Self> {
        let mut identities = frames.into_vec();
        let rest = identities.split_off(identities.iter().position(|frame| frame == DELIMITER)?);
        let (signature, parts) = (rest.get(1)?, rest.get(2..6)?);
        if let Some(mac) = key.over(parts) {
            mac.verify_slice(&hex::decode(signature).ok()?).ok()?;
        }
        let json = |part: &Bytes| serde_json::from_str(&String::from_utf8_lossy(part)).ok();
        Some(Self {
            identities,
            header: json(&parts[0])?,
            parent: json(&parts[1])?,
            content: json(&parts[3])?,
            time: SystemTime::now(),
        })
    }

    pub fn encode(self, key: &Key) -> ZmqMessage {
        let parts =
            [self.header, self.parent, json!({}), self.content].map(|part| Bytes::from(part.to_string()));
        let signature =
            key.over(&parts).map(|mac| hex::encode(mac.finalize().into_bytes())).unwrap_or_default();
        let mut frames = ZmqMessage::from(Bytes::from_static(DELIMITER));
        self.identities.into_iter().rev().for_each(|identity| frames.push_front(identity));
        frames.push_back(signature.into());
        parts.into_iter().for_each(|part| frames.push_back(part));
        frames
    }
}
