//! Puts [probes](Probe) beside the learner's instructions in a `-G` build.
//!
//! Such a build follows its source step by step and gives each result a register of its own. So one pass in the order
//! of the text shows what a register holds, and the debug information gives the types of those that are variables.

mod facts;
mod floats;

use super::builder::{Binding, Builder};
use super::operands::B32;
use crate::code::{LineId, Op, Probe, Symbol};
use crate::lanes::Value;
use facts::Facts;
use warpbook_ptx::debug::{self, Storage};
use warpbook_ptx::{Instruction, Operand, Position};

/// An inlined call of `curand_init`.
struct Seeding<'m> {
    /// The label that it starts at, until that has been passed.
    start: Option<&'m str>,
    line: LineId,
    arguments: [&'m Storage; 3],
}

pub struct Prober<'m> {
    facts: Facts<'m>,
    seedings: Vec<Seeding<'m>>,
    has_several_dynamic_arrays: bool,
}

impl Prober<'_> {
    pub fn pass_label(&mut self, label: &str) {
        self.seedings.iter_mut().for_each(|seeding| _ = seeding.start.take_if(|start| *start == label));
    }
}

impl<'m> Builder<'_, 'm> {
    /// Gives nothing unless this is a `-G` build, and the function is one that its debug information describes.
    pub(super) fn begin_probing(&mut self) -> Option<Prober<'m>> {
        let names = self.context.names.filter(|_| self.is_debug_build())?;
        let known = names.functions.get(&self.function.symbol)?;
        Some(Prober {
            facts: Facts::new(names, known),
            seedings: self.seedings(known),
            has_several_dynamic_arrays: self.context.decoded.shared.iter().filter(|it| it.is_dynamic).count()
                > 1,
        })
    }

    fn seedings(&mut self, known: &'m debug::Function) -> Vec<Seeding<'m>> {
        let calls =
            || known.scopes.iter().enumerate().filter_map(|(index, it)| Some((index, it.inlined.as_ref()?)));
        let lines = &mut self.context.decoded.lines;
        let mut line =
            |call: &debug::InlinedCall| lines.id(Position { file: call.file, line: call.line, column: 0 });
        // Generators that start alike may each skip to a part of their own.
        if calls().any(|(_, call)| call.callee.starts_with("skipahead") && line(call).is_some()) {
            return Vec::new();
        }
        let seeding = |(scope, call): (usize, &debug::InlinedCall)| {
            let argument = |name| known.variables.iter().find(|it| it.scope == scope && it.name == name);
            let [seed, sequence, offset] = ["seed", "subsequence", "offset"].map(argument);
            Some(Seeding {
                start: Some(known.scopes[scope].labels.as_ref()?.0.as_str()),
                line: line(call)?,
                arguments: [seed?, sequence?, offset?].map(|argument| &argument.storage),
            })
        };
        calls().filter(|(_, call)| call.callee == "curand_init").filter_map(seeding).collect()
    }

    fn probe(&mut self, probe: Option<Probe>) {
        probe.into_iter().for_each(|probe| self.emit(Op::Probe(probe.into())));
    }

    fn is_probed(&self, instruction: &Instruction) -> bool {
        self.source.line != LineId::NONE && !self.source.is_in_header && instruction.guard.is_none()
    }

    pub(super) fn probe_before(&mut self, prober: &mut Prober<'m>, instruction: &'m Instruction) {
        prober.seedings.retain(|seeding| {
            seeding.start.is_some() || self.probe_seeding(&prober.facts, seeding).is_none()
        });
        if !self.is_probed(instruction) {
            return;
        }
        self.instruction = instruction;
        let signed = self.signed(&prober.facts);
        self.probe(signed);
        let Some(pointer) = prober.facts.accessed(instruction) else { return };
        let row = pointer
            .row
            .and_then(|(start, bytes)| Some(Probe::Row { start: self.register(start).ok()?, bytes }));
        self.probe(row);
        if prober.has_several_dynamic_arrays
            && let Some(Binding::Symbol(Symbol::Shared(array))) =
                pointer.symbol.and_then(|name| self.lookup(name))
            && self.context.decoded.shared[array as usize].is_dynamic
        {
            self.probe(Some(Probe::DynamicArray(array)));
        }
    }

    pub(super) fn probe_after(&mut self, prober: &mut Prober<'m>, instruction: &'m Instruction) {
        prober.facts.learn(instruction);
        if self.is_probed(instruction) {
            let probes = [self.given_float(), self.computed_float()];
            probes.into_iter().for_each(|probe| self.probe(probe));
        }
    }

    /// Gives nothing if an argument has yet to be computed.
    fn probe_seeding(&mut self, facts: &Facts<'m>, seeding: &Seeding<'m>) -> Option<()> {
        let mut value = |storage: &'m Storage| match storage {
            Storage::Constant(bits) => Some(self.bits(*bits, 2)),
            Storage::Registers(all) => self.register(all.iter().find(|it| facts.is_written(it))?).ok(),
            _ => None,
        };
        let [seed, sequence, offset] = seeding.arguments;
        let arguments: [Value; 3] = [value(seed)?, value(sequence)?, value(offset)?];
        self.emit_on_line(Op::Probe(Probe::Seeding(arguments).into()), seeding.line);
        Some(())
    }

    fn signed(&mut self, facts: &Facts) -> Option<Probe> {
        let operator = facts.int_operator(self.instruction)?;
        // Steps of a counter are the commonest sums by far, and hardly ever overflow.
        let is_step = |operand: &Operand| matches!(operand, Operand::Integer(-1024..=1024));
        if operator != '*' && self.instruction.operands.iter().any(is_step) {
            return None;
        }
        Some(Probe::Signed { operator, operands: [self.source(1, B32).ok()?, self.source(2, B32).ok()?] })
    }
}
