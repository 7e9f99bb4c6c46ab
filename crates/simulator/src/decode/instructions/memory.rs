//! Loads, stores, atomics and fences.

use crate::code::{Access, Atomic, Constant, CopyGroup, Flow, Op, Order, Scope, Update};
use crate::decode::builder::{Binding, Builder};
use crate::decode::operands::{B32, B64, PREDICATE, ones, words};
use crate::decode::{Lowered, UNSUPPORTED, malformed};
use crate::lanes::{Reg, Value};
use warpbook_ptx::{Class, Operand, Type};

const ORDERS: [(&str, Order); 5] = [
    ("volatile", Order::Volatile),
    ("relaxed", Order::Relaxed),
    ("acquire", Order::Acquire),
    ("release", Order::Release),
    ("acq_rel", Order::Release),
];

impl<'m> Builder<'_, 'm> {
    pub fn plain_access(
        &mut self,
        address: Value,
        offset: i64,
        bytes: u32,
        data: &[Value],
        is_shared: bool,
    ) -> Access {
        let id = self.context.decoded.accesses;
        self.context.decoded.accesses += 1;
        let data = std::array::from_fn(|word| data.get(word).map_or(Reg::default(), |value| value.reg));
        let (order, scope) = (Order::Weak, Scope::Device);
        Access {
            address,
            offset,
            is_shared,
            is_constant: false,
            is_asynchronous: false,
            bytes,
            data,
            order,
            scope,
            id,
            roots: 0,
            memo: Default::default(),
        }
    }

    pub fn names_shared_space(&self) -> bool {
        self.instruction.modifiers().any(|modifier| modifier.starts_with("shared"))
    }

    fn address_operand(&self, index: usize) -> Lowered<(&'m Operand, i64)> {
        match self.operand(index)? {
            Operand::Address(parts) => match &parts[..] {
                [base @ Operand::Offset(_, offset)] => Ok((base, *offset)),
                [base @ (Operand::Name(_) | Operand::Integer(_))] => Ok((base, 0)),
                _ => malformed("this is not an address"),
            },
            _ => malformed("an address must be in brackets"),
        }
    }

    /// The base and offset of the address that is operand `index`, and whether it is in the shared space.
    pub fn address(&mut self, index: usize, in_shared: bool) -> Lowered<(Value, i64, bool)> {
        let (base, offset) = self.address_operand(index)?;
        let (Operand::Name(name) | Operand::Offset(name, _)) = base else {
            return Ok((self.read(base, if in_shared { B32 } else { B64 })?, 0, in_shared));
        };
        let is_shared =
            in_shared || matches!(self.lookup(name), Some(Binding::Symbol(crate::code::Symbol::Shared(_))));
        Ok((self.named(name, 0, if is_shared { 1 } else { 2 })?, offset, is_shared))
    }

    fn access(&mut self, index: usize, bytes: u32, data: &[Value]) -> Lowered<Access> {
        let (address, offset, is_shared) = self.address(index, self.names_shared_space())?;
        let mut access = self.plain_access(address, offset, bytes, data, is_shared);
        access.order = self.choice(&ORDERS).unwrap_or(Order::Weak);
        access.scope = if self.has("cta") || self.has("cluster") { Scope::Block } else { Scope::Device };
        access.is_constant = self.has("const");
        Ok(access)
    }

    /// What the address names if it is a parameter, and the offset into that.
    fn parameter(&mut self, index: usize) -> Lowered<Option<(Binding, u32)>> {
        let (Operand::Name(name) | Operand::Offset(name, _), offset) = self.address_operand(index)? else {
            return Ok(None);
        };
        let in_space = self.instruction.modifiers().any(|modifier| modifier.starts_with("param"));
        // The compiler's registers start with `%`, and its parameters do not.
        Ok(match self.lookup(name) {
            Some(binding @ (Binding::Rows(_) | Binding::KernelParameter(_)))
                if in_space && !name.starts_with('%') =>
            {
                let offset =
                    u16::try_from(offset).or_else(|_| malformed("the offset is outside the parameter"))?;
                Some((binding, offset.into()))
            }
            _ => None,
        })
    }

    /// The type, the elements of operand `index`, and their size in all.
    fn transferred(&mut self, index: usize, written: bool) -> Lowered<(Type, Vec<Value>, u32)> {
        let is_hint = |modifier: &str| modifier.starts_with("L1::") || modifier.starts_with("L2::");
        let hints: Vec<_> = self.instruction.modifiers().filter(|modifier| is_hint(modifier)).collect();
        let known = [
            "global",
            "shared",
            "shared::cta",
            "shared::cluster",
            "cluster",
            "local",
            "const",
            "param",
            "param::entry",
            "param::func",
            "weak",
            "volatile",
            "relaxed",
            "acquire",
            "release",
            "mmio",
            "cta",
            "gpu",
            "sys",
            "ca",
            "cg",
            "cs",
            "lu",
            "cv",
            "wb",
            "wt",
            "nc",
            "v2",
            "v4",
            "v8",
        ];
        self.allow(&[&known[..], &hints].concat())?;
        let [of] = self.types()?;
        let elements = self.elements(self.operand(index)?, of, written)?;
        let count = self.choice(&[("v2", 2), ("v4", 4), ("v8", 8)]).unwrap_or(1);
        if elements.len() != count || of.bytes() * count as u32 > 32 || of == PREDICATE {
            return malformed("the elements do not fit");
        }
        Ok((of, elements, of.bytes() * count as u32))
    }
}

pub fn load(b: &mut Builder) -> Lowered {
    let (of, parts, bytes) = b.transferred(0, true)?;
    match b.parameter(1)? {
        Some((Binding::Rows(rows), offset)) => return b.unpack(&parts, of, rows, 8 * offset),
        Some((Binding::KernelParameter(start), offset)) if of.bits <= 64 => {
            return parts.into_iter().zip(0..).try_for_each(|(part, index)| {
                let (offset, bytes) = (start + offset + index * of.bytes(), of.bytes());
                let value =
                    b.context.constant(Constant::Parameter { offset, bytes, signed: of.is_signed() }, 2);
                b.copy(part, value)
            });
        }
        _ => {}
    }
    // A load fills the rest of a row with zeros, so these need no further step.
    let is_direct = parts.iter().all(|part| part.words == words(of))
        && (of.width() >= 32 || parts.len() == 1 && !of.is_signed());
    let packed = b.fresh(bytes.div_ceil(4));
    let data = if is_direct { b.pack(&parts, of.width())? } else { b.pack(&[packed], 32 * packed.words)? };
    let access = b.access(1, bytes, &data)?;
    b.emit(Op::Load(access));
    if is_direct { Ok(()) } else { b.unpack(&parts, of, packed, 0) }
}

pub fn store(b: &mut Builder) -> Lowered {
    let (of, parts, bytes) = b.transferred(1, false)?;
    let data = b.pack(&parts, of.width())?;
    let Some((binding, offset)) = b.parameter(0)? else {
        let access = b.access(0, bytes, &data)?;
        b.emit(Op::Store(access));
        return Ok(());
    };
    let rows = match binding {
        Binding::Rows(rows) if offset + bytes <= 4 * rows.words && offset.is_multiple_of(bytes.min(4)) => {
            rows
        }
        _ => return malformed("this part of the parameter cannot be written"),
    };
    // A pointer is passed whole, so that its root can be followed.
    if let [part @ Value { words: 2, .. }] = parts[..]
        && bytes == 8
    {
        return b.copy(rows.part(offset / 4, 2), part);
    }
    if bytes >= 4 {
        return data
            .into_iter()
            .zip(offset / 4..)
            .try_for_each(|(word, index)| b.copy(rows.word(index), word));
    }
    let (word, shift) = (rows.word(offset / 4), 8 * (offset % 4));
    let mask = ones(8 * bytes) << shift;
    b.lanewise(Flow::Rearrange(2), word, &[word, data[0]], move |[old, new, ..]| {
        old & !mask | new << shift & mask
    })
}

pub fn atomic(b: &mut Builder) -> Lowered {
    const UPDATES: [(&str, Update); 10] = [
        ("add", Update::Add),
        ("and", Update::And),
        ("or", Update::Or),
        ("xor", Update::Xor),
        ("min", Update::Min),
        ("max", Update::Max),
        ("inc", Update::Increment),
        ("dec", Update::Decrement),
        ("exch", Update::Exchange),
        ("cas", Update::CompareAndSwap),
    ];
    let others = [
        "global",
        "shared",
        "shared::cta",
        "shared::cluster",
        "cluster",
        "cta",
        "gpu",
        "sys",
        "noftz",
        "L2::cache_hint",
        "v2",
        "v4",
        "v8",
    ];
    b.allow(&[&UPDATES.map(|(name, _)| name)[..], &ORDERS.map(|(name, _)| name), &others].concat())?;
    let (update, [element]) = (b.choice(&UPDATES).ok_or(UNSUPPORTED)?, b.types()?);
    if !(16..=64).contains(&element.width()) {
        return Err(UNSUPPORTED);
    }
    let address = usize::from(b.instruction.opcode() == "atom");
    let operands = b.elements(b.operand(address + 1)?, element, false)?;
    let results = if address == 1 { b.elements(b.operand(0)?, element, true)? } else { Vec::new() };
    let replacement =
        if update == Update::CompareAndSwap { b.source(address + 2, element)? } else { Value::default() };
    // Each element of a vector is atomic on its own.
    for (index, operand) in operands.into_iter().enumerate() {
        let data = b.pack(&[operand], element.width())?;
        let mut access = b.access(address, element.bytes(), &data)?;
        access.offset = access.offset.wrapping_add(index as i64 * i64::from(element.bytes()));
        if access.order == Order::Weak {
            access.order = Order::Relaxed;
        }
        let to = results.get(index).map_or(Value::default(), |to| to.part(0, words(element)));
        b.emit(Op::Atomic(Box::new(Atomic { access, update, element, replacement, to })));
    }
    Ok(())
}

pub fn fence(b: &mut Builder) -> Lowered {
    if !b.has("proxy") && !b.has("mbarrier_init") {
        b.emit(Op::Fence(if b.has("cta") || b.has("cluster") { Scope::Block } else { Scope::Device }));
    }
    Ok(())
}

/// An asynchronous copy is done at once. Its waits matter only to the checks.
pub fn copy_async(b: &mut Builder) -> Lowered {
    if b.has("bulk") || b.has("reduce") {
        return super::feature("bulk asynchronous copies (`cp.async.bulk`)");
    }
    let step = match b.instruction.operands[..] {
        _ if b.has("commit_group") => Some(CopyGroup::Commit),
        [Operand::Integer(groups)] if b.has("wait_group") => Some(CopyGroup::Wait { leaving: groups as u32 }),
        // An arrival at an `mbarrier` is made at once too, so it counts as the wait.
        _ => {
            ["wait_group", "wait_all", "mbarrier"].iter().any(|it| b.has(it)).then_some(CopyGroup::WaitForAll)
        }
    };
    if let Some(step) = step {
        b.emit(Op::CopyGroup(step));
        if !b.has("noinc") {
            return Ok(());
        }
    }
    if b.has("mbarrier") {
        let one = b.bits(1, 2);
        return arrive(b, 0, one, Update::Arrive, Value::default());
    }
    let &Operand::Integer(bytes @ (4 | 8 | 16)) = b.operand(2)? else {
        return malformed("the size must be 4, 8 or 16");
    };
    let (bytes, (to, to_offset, _), (from, from_offset, _)) =
        (bytes as u32, b.address(0, true)?, b.address(1, false)?);
    let buffer = b.fresh(bytes / 4);
    let data = b.pack(&[buffer], 8 * bytes)?;
    let whole = b.plain_access(from, from_offset, bytes, &data, false);
    if b.operand_count() == 3 + usize::from(b.has("L2::cache_hint")) {
        b.emit(Op::Load(whole));
    } else {
        // Only the first bytes are read, and the rest are zeros. A predicate in place of their count skips all.
        let (count, zero) = (b.source(3, B32)?, b.bits(0, 1));
        data.iter().try_for_each(|&word| b.copy(word, zero))?;
        if b.predicates.contains(&count.reg) {
            b.guarded(count, false, |b| {
                b.emit(Op::Load(whole));
                Ok(())
            })?;
        } else {
            for at in 0..bytes {
                let is_read =
                    b.derive(1, &[count], move |[count, ..]| u64::from(count > at.into()).wrapping_neg())?;
                b.guarded(is_read, true, |b| {
                    let (byte, word) = (b.fresh(1), data[at as usize / 4]);
                    let access = b.plain_access(from, from_offset.wrapping_add(at.into()), 1, &[byte], false);
                    b.emit(Op::Load(access));
                    b.lanewise(Flow::Rearrange(2), word, &[word, byte], move |[word, byte, ..]| {
                        word | byte << (at % 4 * 8)
                    })
                })?;
            }
        }
    }
    let access = b.plain_access(to, to_offset, bytes, &data, true);
    b.emit(Op::Store(Access { is_asynchronous: true, ..access }));
    Ok(())
}

fn arrive(b: &mut Builder, address: usize, count: Value, update: Update, to: Value) -> Lowered {
    let access = b.access(address, 8, &[count.word(0), count.word(1)])?;
    let access = Access { order: Order::Release, scope: Scope::Block, ..access };
    let element = Type::new(Class::Unsigned, 64);
    b.emit(Op::Atomic(Box::new(Atomic { access, update, element, replacement: Value::default(), to })));
    Ok(())
}

/// An `mbarrier` holds the arrivals still to come in its low word, and above that those expected in each phase.
/// Its top bit is the parity of the phase.
pub fn mbarrier(b: &mut Builder) -> Lowered {
    b.allow(&[
        "init",
        "inval",
        "arrive",
        "arrive_drop",
        "test_wait",
        "try_wait",
        "parity",
        "pending_count",
        "noComplete",
        "shared",
        "shared::cta",
        "shared::cluster",
        "cluster",
        "release",
        "acquire",
        "relaxed",
        "cta",
    ])?;
    match b.instruction.modifiers().next().unwrap_or_default() {
        "inval" => Ok(()),
        "init" => {
            let count = b.source(1, B32)?;
            let access = b.access(0, 8, &[count, count])?;
            b.emit(Op::Store(access));
            Ok(())
        }
        "pending_count" => {
            let (to, state) = (b.target(B32)?, b.source(1, B64)?);
            b.copy(to, state)
        }
        "test_wait" | "try_wait" => {
            let (to, now, by_parity) = (b.target(PREDICATE)?, b.fresh(2), b.has("parity"));
            let then = b.source(2, if by_parity { B32 } else { B64 })?;
            let access = b.access(1, 8, &[now.word(0), now.word(1)])?;
            b.emit(Op::Load(Access { order: Order::Acquire, scope: Scope::Block, ..access }));
            b.lanewise(Flow::Arithmetic, to, &[now, then], move |[now, then, ..]| {
                (now >> 63 ^ if by_parity { then & 1 } else { then >> 63 }).wrapping_neg()
            })
        }
        kind => {
            let count = if b.operand_count() > 2 { b.source(2, B32)? } else { b.bits(1, 1) };
            let (count, to) = (b.derive(2, &[count], |[count, ..]| count)?, b.target(B64)?);
            arrive(b, 1, count, if kind == "arrive" { Update::Arrive } else { Update::ArriveAndDrop }, to)
        }
    }
}
