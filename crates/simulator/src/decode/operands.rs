//! Reads the operands and modifiers of the instruction that is being lowered.

use super::builder::{Binding, Builder};
use super::{Lowered, Refusal, UNSUPPORTED, malformed};
use crate::code::{Constant, Flow, Op, Special, Symbol};
use crate::float::{Format, Rounding};
use crate::lanes::{Halves, Rule, Value, vector};
use warpbook_ptx::{Class, Operand, Space, Type, Variable};

pub const B32: Type = Type::new(Class::Bits, 32);
pub const B64: Type = Type::new(Class::Bits, 64);
pub const PREDICATE: Type = Type::new(Class::Predicate, 1);

pub fn words(of: Type) -> u32 {
    of.width().div_ceil(32)
}

/// The low `bits` bits set.
pub fn ones(bits: u32) -> u64 {
    u64::MAX.checked_shr(64u32.saturating_sub(bits)).unwrap_or(0)
}

/// The number that the low bits of `raw` are, as an integer of the type.
pub fn number(raw: u64, of: Type) -> i128 {
    let unused = 64 - of.bits.min(64);
    if of.is_signed() { ((raw << unused) as i64 >> unused).into() } else { (raw << unused >> unused).into() }
}

pub fn saturate(value: i128, to: Type) -> i128 {
    let count = 1i128 << to.bits.min(64);
    if to.is_signed() { value.clamp(-count / 2, count / 2 - 1) } else { value.clamp(0, count - 1) }
}

impl<'m> Builder<'_, 'm> {
    pub fn has(&self, modifier: &str) -> bool {
        self.instruction.has(modifier)
    }

    /// Refuses any modifier that is neither a type nor listed, so that none is silently ignored.
    pub fn allow(&self, known: &[&str]) -> Lowered {
        let is_known = |modifier: &str| known.contains(&modifier) || Type::named(modifier).is_some();
        if self.instruction.modifiers().all(is_known) { Ok(()) } else { Err(UNSUPPORTED) }
    }

    /// What the first of the listed modifiers that is present stands for.
    pub fn choice<T: Copy>(&self, options: &[(&str, T)]) -> Option<T> {
        options.iter().find(|(name, _)| self.has(name)).map(|&(_, meaning)| meaning)
    }

    pub fn rounding(&self) -> Rounding {
        use Rounding::{Down, Nearest, NearestAway, Up, Zero};
        let modes = [("rz", Zero), ("rzi", Zero), ("rm", Down), ("rmi", Down), ("rp", Up), ("rpi", Up)];
        self.choice(&modes).unwrap_or(if self.has("rna") { NearestAway } else { Nearest })
    }

    /// The instruction's types, which must be exactly `N`.
    pub fn types<const N: usize>(&self) -> Lowered<[Type; N]> {
        self.instruction.types().collect::<Vec<_>>().try_into().map_err(|_| UNSUPPORTED)
    }

    pub fn operand(&self, index: usize) -> Lowered<&'m Operand> {
        self.instruction.operands.get(index).map_or_else(|| malformed("an operand is missing"), Ok)
    }

    pub fn operand_count(&self) -> usize {
        self.instruction.operands.len()
    }

    pub fn register(&mut self, name: &'m str) -> Lowered<Value> {
        let (base, selector) = name.split_once('.').unwrap_or((name, ""));
        let element =
            ["xr", "yg", "zb", "wa"].iter().position(|names| selector.len() == 1 && names.contains(selector));
        match (self.lookup(base), element) {
            (Some(Binding::Rows(rows)), _) if selector.is_empty() => Ok(rows),
            (Some(Binding::Vector(rows, each)), Some(index)) if (index as u32 + 1) * each <= rows.words => {
                Ok(rows.part(index as u32 * each, each))
            }
            _ => malformed(format!("`{name}` is not a register")),
        }
    }

    /// The whole register that `operand` names, which has at least `words` rows.
    pub fn destination(&mut self, operand: &'m Operand, words: u32) -> Lowered<Value> {
        match operand {
            Operand::Name(name) if name == "_" => Ok(self.fresh(words)),
            Operand::Name(name) => match self.register(name)? {
                rows if rows.words >= words => Ok(rows),
                _ => malformed(format!("`{name}` is too narrow")),
            },
            _ => malformed("the destination must be a register"),
        }
    }

    /// The first operand, as the destination of a result of the type.
    pub fn target(&mut self, of: Type) -> Lowered<Value> {
        Ok(self.destination(self.operand(0)?, words(of))?.part(0, words(of)))
    }

    /// The first operand, as `d` or `d|p`.
    pub fn target_and_predicate(&mut self, of: Type) -> Lowered<(Value, Value)> {
        let Operand::Pair(to, predicate) = self.operand(0)? else {
            return Ok((self.target(of)?, Value::default()));
        };
        Ok((self.destination(to, words(of))?.part(0, words(of)), self.destination(predicate, 1)?.word(0)))
    }

    pub fn source(&mut self, index: usize, of: Type) -> Lowered<Value> {
        self.read(self.operand(index)?, of)
    }

    /// The operands after the first, which must be exactly `count` of one type.
    pub fn sources(&mut self, count: usize, of: Type) -> Lowered<Vec<Value>> {
        if self.operand_count() != count + 1 {
            return malformed(format!("it takes {} operands", count + 1));
        }
        (1..=count).map(|index| self.source(index, of)).collect()
    }

    /// The elements of `{a, b}` or of a vector register, or else the operand alone.
    pub fn elements(&mut self, operand: &'m Operand, of: Type, written: bool) -> Lowered<Vec<Value>> {
        if let Operand::Name(name) = operand
            && let Some(Binding::Vector(rows, each)) = self.lookup(name)
            && each >= words(of)
        {
            return Ok((0..rows.words / each).map(|index| rows.part(index * each, each)).collect());
        }
        let parts = if let Operand::Vector(parts) = operand { parts } else { std::slice::from_ref(operand) };
        parts
            .iter()
            .map(|part| if written { self.destination(part, words(of)) } else { self.read(part, of) })
            .collect()
    }

    pub fn read(&mut self, operand: &'m Operand, of: Type) -> Lowered<Value> {
        let float = |value: f64| Format::of(of).narrow(value, Rounding::Nearest);
        let bits = match *operand {
            Operand::Name(ref name) => return self.named(name, 0, words(of)),
            Operand::Offset(ref name, offset) => return self.named(name, offset, words(of)),
            Operand::Not(ref name) => {
                let (from, to) = (self.register(name)?, self.fresh(1));
                return self.vector(vector!(|a: u32| -> u32 { !a }), Flow::Bitwise, to, &[from]).map(|()| to);
            }
            _ if words(of) > 2 => return Err(UNSUPPORTED),
            Operand::Integer(value) if of == PREDICATE => u64::from(value != 0).wrapping_neg(),
            Operand::Integer(value) if of.is_float() && of.bits >= 32 => float(value as f64),
            Operand::Integer(value) => value as u64,
            Operand::Single(bits) if of.width() == 32 => bits.into(),
            Operand::Single(bits) => float(f32::from_bits(bits).into()),
            Operand::Double(bits) => float(f64::from_bits(bits)),
            _ => return malformed("an operand has the wrong form"),
        };
        Ok(self.bits(bits, words(of)))
    }

    /// The value of a register, or the address of a symbol.
    pub fn named(&mut self, name: &'m str, offset: i64, words: u32) -> Lowered<Value> {
        let symbol = match self.lookup(name.split('.').next().unwrap_or_default()) {
            Some(Binding::Rows(_) | Binding::Vector(..)) => match self.register(name)? {
                rows if rows.words < words => return malformed(format!("`{name}` is too narrow")),
                rows if offset == 0 => return Ok(rows.part(0, words)),
                rows => return self.derive(words, &[rows], move |[a, ..]| a.wrapping_add_signed(offset)),
            },
            _ if words > 2 => return malformed(format!("`{name}` is not a register")),
            Some(Binding::Symbol(symbol)) => Constant::Address(symbol, offset),
            Some(Binding::KernelParameter(at)) => {
                Constant::Address(Symbol::Parameters, offset.wrapping_add(at.into()))
            }
            Some(Binding::Local(at)) if words == 2 && (0..1 << 20).contains(&offset) => {
                let to = self.fresh(2);
                self.emit(Op::LocalAddress { to, array: 0, offset: at + offset as u32 });
                return Ok(to);
            }
            Some(Binding::Local(_)) => {
                return Err(Refusal::Unsupported(Some("this form of local address".into())));
            }
            None => return self.special(name, words),
        };
        Ok(self.context.constant(symbol, words))
    }

    pub fn read_special(&mut self, special: Special, words: u32) -> Value {
        let to = self.fresh(words);
        self.emit(Op::Special(to, special));
        to
    }

    fn special(&mut self, name: &str, words: u32) -> Lowered<Value> {
        let (base, axis) = name.split_once('.').unwrap_or((name, ""));
        let axis = ["x", "y", "z"].iter().position(|&known| known == axis).map(|axis| axis as u8);
        let lane_mask = |builder: &mut Self, mask: fn(u64) -> u64| {
            let lane = builder.read_special(Special::Lane, 1);
            builder.derive(words, &[lane], move |[lane, ..]| mask(1 << (lane % 32)) & 0xFFFF_FFFF)
        };
        let special = match (base, axis) {
            ("%tid", Some(axis)) => Special::Thread(axis),
            ("%ntid", Some(axis)) => Special::BlockSize(axis),
            // Each block is a cluster of its own.
            ("%ctaid" | "%clusterid", Some(axis)) => Special::Block(axis),
            ("%nctaid" | "%nclusterid", Some(axis)) => Special::GridSize(axis),
            ("%cluster_ctaid" | "%cluster_ctarank" | "%is_explicit_cluster", _) => {
                return Ok(self.bits(0, words));
            }
            ("%cluster_nctaid" | "%cluster_nctarank" | "%gridid", _) => return Ok(self.bits(1, words)),
            ("%laneid", _) => Special::Lane,
            ("%warpid", _) => Special::Warp,
            ("%nwarpid", _) => return Ok(self.bits(64, words)),
            ("%smid", _) => Special::Multiprocessor,
            ("%nsmid", _) => return Ok(self.bits(crate::hardware::MULTIPROCESSORS.into(), words)),
            ("%clock" | "%clock64" | "%globaltimer" | "%globaltimer_lo", _) => Special::Clock,
            ("%clock_hi" | "%globaltimer_hi", _) if words == 1 => {
                return Ok(self.read_special(Special::Clock, 2).word(1));
            }
            ("%dynamic_smem_size", _) => Special::DynamicSharedBytes,
            ("%total_smem_size" | "%aggr_smem_size", _) => Special::TotalSharedBytes,
            ("%envreg1", _) if words == 1 => return Ok(self.read_special(Special::GridWorkspace, 2).word(1)),
            ("%envreg2", _) => Special::GridWorkspace,
            ("%lanemask_eq", _) => return lane_mask(self, |bit| bit),
            ("%lanemask_lt", _) => return lane_mask(self, |bit| bit - 1),
            ("%lanemask_le", _) => return lane_mask(self, |bit| 2 * bit - 1),
            ("%lanemask_gt", _) => return lane_mask(self, |bit| !(2 * bit - 1)),
            ("%lanemask_ge", _) => return lane_mask(self, |bit| !(bit - 1)),
            ("%reserved_smem_offset_1", _) => return self.reserved_shared_memory(words),
            _ if ["%envreg", "%pm", "%reserved_smem", "%current_graph"]
                .iter()
                .any(|p| name.starts_with(p)) =>
            {
                return Err(Refusal::Unsupported(Some(format!("the register `{name}`"))));
            }
            _ => return malformed(format!("`{name}` is not declared")),
        };
        Ok(self.read_special(special, words))
    }

    /// The shared memory that the driver sets aside for the tiles of cooperative groups that span warps.
    fn reserved_shared_memory(&mut self, words: u32) -> Lowered<Value> {
        const NAME: &str = "%reserved_smem_offset_1";
        let variable = Variable {
            name: super::RESERVED_SHARED.into(),
            space: Space::Shared,
            external: false,
            managed: false,
            element: B64,
            vector: 1,
            align: 16,
            size: 512,
            count: None,
            initial: Vec::new(),
            addresses: Vec::new(),
            span: 0..0,
        };
        let symbol = self.context.declare(&variable)?;
        self.context.decoded.symbols.insert(NAME.into(), symbol);
        self.named(NAME, 0, words)
    }

    /// Writes the low bits of `from`, which are a value of the type, to the whole of `to`.
    pub fn extend(&mut self, to: Value, from: Value, of: Type) -> Lowered {
        let kernel = match (of.width(), of.is_signed(), to.words) {
            _ if to.words == words(of) && of.width() >= 32 => return self.copy(to, from),
            (8, false, 1) => vector!(|a: u32| -> u32 { a & 0xFF }),
            (8, true, 1) => vector!(|a: u32| -> i32 { (a as i8).into() }),
            (16, false, 1) => vector!(|a: u32| -> u32 { a & 0xFFFF }),
            (16, true, 1) => vector!(|a: u32| -> i32 { (a as i16).into() }),
            (32, false, 2) => vector!(|a: u32| -> Halves { Halves { low: a, high: 0 } }),
            (32, true, 2) => vector!(|a: i32| -> Halves { Halves { low: a as u32, high: (a >> 31) as u32 } }),
            _ => return self.lanewise(Flow::Rearrange(1), to, &[from], move |[a, ..]| number(a, of) as u64),
        };
        let rule = if to.words == 2 { Rule::Widen(of.is_signed()) } else { Rule::None };
        self.vector(kernel.following(rule), Flow::Rearrange(1), to, &[from])
    }
}
