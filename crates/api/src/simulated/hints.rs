//! The attributes of streams and of kernel nodes. They change only a GPU's speed, so they are checked and kept.

use super::{NodeWork, Runtime};
use crate::calls::{Node, Stream};
use crate::channel::{Result, Stop, invalid};
use std::collections::BTreeMap;

/// An H100's.
pub const MOST_WINDOW_BYTES: u32 = 128 << 20;

/// The values of `cudaLaunchAttributeID`.
const WINDOW: u32 = 1;
const COOPERATIVE: u32 = 2;
const SYNCHRONIZATION: u32 = 3;
const CLUSTER: u32 = 4;
const PRIORITY: u32 = 8;
const DOMAIN_MAP: u32 = 9;
const DOMAIN: u32 = 10;
const CARVEOUT: u32 = 14;
const OF_STREAMS: [u32; 5] = [WINDOW, SYNCHRONIZATION, PRIORITY, DOMAIN_MAP, DOMAIN];
const OF_NODES: [u32; 6] = [WINDOW, COOPERATIVE, PRIORITY, DOMAIN_MAP, DOMAIN, CARVEOUT];

/// The start of a `cudaLaunchAttributeValue`, which holds each of the above.
type Value = [u32; 8];

#[derive(Clone, Default)]
pub struct Hints(BTreeMap<u32, Value>);

fn number(first: u32) -> Value {
    [first, 0, 0, 0, 0, 0, 0, 0]
}

impl Hints {
    fn get(&self, attribute: u32) -> Value {
        self.0.get(&attribute).copied().unwrap_or(number(match attribute {
            SYNCHRONIZATION => 1,
            // The default domain is 0 and the remote one 1, a byte each.
            DOMAIN_MAP => 1 << 8,
            _ => 0,
        }))
    }
}

fn check_known(attribute: u32, among: &[u32]) -> Result<()> {
    match attribute {
        _ if among.contains(&attribute) => Ok(()),
        CLUSTER if among == OF_NODES => Err(Stop::Unsupported("a thread block cluster".into())),
        _ => invalid(format!("{attribute} is not an attribute that this can have")),
    }
}

/// The part of a value that the attribute uses, if it is a valid one.
fn checked(attribute: u32, value: Value, among: &[u32]) -> Result<Value> {
    check_known(attribute, among)?;
    let value = if attribute == WINDOW { value } else { number(value[0]) };
    problem(attribute, value).map_or(Ok(value), invalid)
}

fn problem(attribute: u32, value: Value) -> Option<String> {
    let [first, _, low, high, ratio, hit, miss, _] = value;
    let (bytes, ratio) = (u64::from(high) << 32 | u64::from(low), f32::from_bits(ratio));
    Some(match attribute {
        WINDOW if bytes > MOST_WINDOW_BYTES.into() => {
            format!("the window has {bytes} bytes, and `accessPolicyMaxWindowSize` is {MOST_WINDOW_BYTES}")
        }
        WINDOW if bytes > 0 && !(0.0..=1.0).contains(&ratio) => {
            format!("`hitRatio` is {ratio}, not from 0 to 1")
        }
        WINDOW if bytes > 0 && hit > 2 => "`hitProp` is not a `cudaAccessProperty`".into(),
        WINDOW if bytes > 0 && miss > 1 => "`missProp` must be normal or streaming".into(),
        SYNCHRONIZATION if !(1..=4).contains(&first) => {
            format!("{first} is not a `cudaSynchronizationPolicy`")
        }
        _ => return None,
    })
}

impl Runtime {
    fn stream_hints(&mut self, stream: Stream) -> Result<&mut Hints> {
        let stream = self.stream(stream)?;
        Ok(self.hints.entry(stream).or_default())
    }

    pub fn stream_hint(&mut self, stream: Stream, attribute: u32) -> Result<Value> {
        check_known(attribute, &OF_STREAMS)?;
        Ok(if attribute == PRIORITY {
            number(self.stream_options(stream)?.priority as u32)
        } else {
            self.stream_hints(stream)?.get(attribute)
        })
    }

    pub fn set_stream_hint(&mut self, stream: Stream, attribute: u32, value: Value) -> Result<()> {
        let value = checked(attribute, value, &OF_STREAMS)?;
        self.stream_hints(stream)?.0.insert(attribute, value);
        if attribute == PRIORITY { self.set_priority(stream, value[0] as i32) } else { Ok(()) }
    }

    pub fn copy_stream_hints(&mut self, to: Stream, from: Stream) -> Result<()> {
        *self.stream_hints(to)? = self.stream_hints(from)?.clone();
        Ok(())
    }

    /// With whether the node's launch is cooperative.
    fn node_hints(&mut self, node: Node) -> Result<(&mut Hints, &mut bool)> {
        let node = self.graphs.node_mut(node)?;
        match &mut node.work {
            NodeWork::Kernel(launch) => Ok((&mut node.hints, &mut launch.is_cooperative)),
            other => invalid(format!("the node's type is {}, not kernel", other.kind().name())),
        }
    }

    pub fn node_hint(&mut self, node: Node, attribute: u32) -> Result<Value> {
        check_known(attribute, &OF_NODES)?;
        let (hints, is_cooperative) = self.node_hints(node)?;
        Ok(if attribute == COOPERATIVE { number((*is_cooperative).into()) } else { hints.get(attribute) })
    }

    pub fn set_node_hint(&mut self, node: Node, attribute: u32, value: Value) -> Result<()> {
        let (value, (hints, is_cooperative)) =
            (checked(attribute, value, &OF_NODES)?, self.node_hints(node)?);
        match attribute {
            COOPERATIVE => *is_cooperative = value[0] != 0,
            _ => drop(hints.0.insert(attribute, value)),
        }
        Ok(())
    }

    pub fn copy_node_hints(&mut self, to: Node, from: Node) -> Result<()> {
        let from = self.node_hints(from).map(|(hints, is_cooperative)| (hints.clone(), *is_cooperative))?;
        let to = self.node_hints(to)?;
        (*to.0, *to.1) = from;
        Ok(())
    }
}
