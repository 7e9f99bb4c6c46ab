//! The attributes of streams and of kernel nodes. They change only a GPU's speed, so they are checked and kept.

use super::Runtime;
use super::graphs::Work;
use super::streams::identity;
use crate::host::{Call, Result, Stop};
use std::collections::BTreeMap;
use warpbook_model::Failure;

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

fn known(attribute: u64, among: &[u32]) -> Result<u32> {
    match attribute as u32 {
        attribute if among.contains(&attribute) => Ok(attribute),
        CLUSTER if among == OF_NODES => {
            Err(Stop::Unsupported("a thread block cluster is not supported on the simulator".into()))
        }
        other => {
            Err(Failure::invalid_value(format!("{other} is not an attribute that this can have")).into())
        }
    }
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
    /// Returns whether the call is one of this file's.
    pub(super) fn hint_call(&mut self, call: &Call) -> Result<bool> {
        let [first, second, third, ..] = call.words;
        match call.name.as_str() {
            "cudaStreamSetAttribute" => {
                let attribute = known(second, &OF_STREAMS)?;
                let value = self.take_hint(attribute, third)?;
                self.stream_hints(call, first)?.0.insert(attribute, value);
                if attribute == PRIORITY {
                    self.streams.set_priority(first, value[0] as i32);
                }
            }
            "cudaStreamGetAttribute" => {
                let value = match known(second, &OF_STREAMS)? {
                    PRIORITY => number(self.streams.priority(first)? as u32),
                    attribute => self.stream_hints(call, first)?.get(attribute),
                };
                self.give_bytes(third, value.map(u32::to_ne_bytes).as_flattened())?;
            }
            "cudaStreamCopyAttributes" => {
                *self.stream_hints(call, first)? = self.stream_hints(call, second)?.clone();
            }
            "cudaGraphKernelNodeSetAttribute" => {
                let attribute = known(second, &OF_NODES)?;
                let (value, (hints, is_cooperative)) =
                    (self.take_hint(attribute, third)?, self.node_hints(first)?);
                match attribute {
                    COOPERATIVE => *is_cooperative = value[0] != 0,
                    _ => drop(hints.0.insert(attribute, value)),
                }
            }
            "cudaGraphKernelNodeGetAttribute" => {
                let value = match (known(second, &OF_NODES)?, self.node_hints(first)?) {
                    (COOPERATIVE, (_, is_cooperative)) => number((*is_cooperative).into()),
                    (attribute, (hints, _)) => hints.get(attribute),
                };
                self.give_bytes(third, value.map(u32::to_ne_bytes).as_flattened())?;
            }
            "cudaGraphKernelNodeCopyAttributes" => {
                let from = self
                    .node_hints(second)
                    .map(|(hints, is_cooperative)| (hints.clone(), *is_cooperative))?;
                let to = self.node_hints(first)?;
                (*to.0, *to.1) = from;
            }
            // No line ever persists, as there is no cache.
            "cudaCtxResetPersistingL2Cache" => {}
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn take_hint(&self, attribute: u32, from: u64) -> Result<Value> {
        let mut value = number(self.take_int(from)?);
        if attribute == WINDOW {
            let bytes = self.host.peek(from, size_of::<Value>() as u64)?;
            value = std::array::from_fn(|index| u32::from_ne_bytes(bytes.as_chunks().0[index]));
        }
        problem(attribute, value).map_or(Ok(value), |message| Err(Failure::invalid_value(message).into()))
    }

    fn stream_hints(&mut self, call: &Call, stream: u64) -> Result<&mut Hints> {
        self.streams.check(stream)?;
        Ok(self.streams.hints.entry(identity(call, stream)).or_default())
    }

    /// With whether the node's launch is cooperative.
    fn node_hints(&mut self, node: u64) -> Result<(&mut Hints, &mut bool)> {
        let node = self.graphs.node_mut(node)?;
        match &mut node.work {
            Work::Kernel(kernel) => Ok((&mut node.hints, &mut kernel.is_cooperative)),
            other => {
                Err(Failure::invalid_value(format!("the node's type is {}, not kernel", other.name())).into())
            }
        }
    }
}
