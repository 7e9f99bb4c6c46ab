//! Walks one function's statements: its scopes, labels and declarations.

use super::{Context, Lowered, Refusal, allocate, instructions, layout, malformed, provenance};
use crate::code::{Compute, Constant, Flow, Function, LineId, Op, Role, Source, Symbol};
use crate::lanes::{Halves, LaneLoop, Reg, Rule, Value, lanewise_loop, vector};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use warpbook_ptx::debug::{self, source_name};
use warpbook_ptx::{Instruction, Operand, Position, Space, Statement, Variable};

/// The most parameter bytes that a kernel can take.
const MAX_PARAMETERS: u64 = 32764;

/// What a name stands for.
#[derive(Clone, Copy)]
pub enum Binding {
    /// A register, or a parameter of a call, which is kept in registers.
    Rows(Value),
    /// A `.v2` or `.v4` register, and the rows of one element.
    Vector(Value, u32),
    Symbol(Symbol),
    /// An offset in the kernel's parameters.
    KernelParameter(u32),
    /// An offset in the function's local memory.
    Local(u32),
}

#[derive(Default)]
struct Scope<'a> {
    names: FxHashMap<&'a str, Binding>,
    /// Declarations such as `%r<9>`, whose registers are given rows when they are first used.
    families: Vec<&'a Variable>,
    labels: FxHashMap<&'a str, u32>,
    tables: FxHashMap<&'a str, &'a [String]>,
}

pub struct Builder<'a, 'm> {
    pub(super) context: &'a mut Context<'m>,
    pub instruction: &'m Instruction,
    pub function: Function,
    pub references: Vec<Symbol>,
    scopes: Vec<Scope<'m>>,
    /// The op that each label stands before.
    labels: Vec<u32>,
    /// For each virtual row, the whole register that it is a part of.
    registers: Vec<Value>,
    pub(super) source: Source,
    carry: Option<Value>,
    /// Registers that are known to hold a product, with its factors, which a sum may be fused with.
    pub products: Vec<[Value; 3]>,
    /// See [`super::nans::skip_unseen`].
    pub quicker_loops: Vec<(usize, LaneLoop)>,
    /// The registers that were declared `.pred`.
    pub predicates: Vec<Reg>,
    /// Where the depot starts in local memory, if its arrays are known.
    pub depot: Option<u32>,
}

static NO_INSTRUCTION: Instruction =
    Instruction { guard: None, name: String::new(), operands: Vec::new(), line: 0 };

/// The labels of each scope, in the order in which the scopes open. A label can be used before it is defined.
fn scopes_of(body: &[Statement]) -> (Vec<Scope<'_>>, usize) {
    let (mut scopes, mut open, mut labels) = (vec![Scope::default()], vec![0], 0);
    for statement in body {
        let current = open.last().copied().unwrap_or(0);
        match statement {
            Statement::Open => {
                open.push(scopes.len());
                scopes.push(Scope::default());
            }
            Statement::Close => drop(open.pop()),
            Statement::Label(name) => {
                scopes[current].labels.insert(name, labels as u32);
                labels += 1;
            }
            Statement::BranchTargets(name, targets) => drop(scopes[current].tables.insert(name, targets)),
            _ => {}
        }
    }
    (scopes, labels)
}

pub(super) fn build<'m>(
    context: &mut Context<'m>,
    syntax: &'m warpbook_ptx::Function,
) -> Lowered<(Function, Vec<Symbol>)> {
    let known = context.names.and_then(|names| names.functions.get(&syntax.name));
    let function = Function {
        symbol: syntax.name.clone(),
        name: source_name(&syntax.name)
            .split('(')
            .next()
            .unwrap_or_default()
            .trim_start_matches("void ")
            .into(),
        is_kernel: syntax.is_kernel,
        signature: known.map(|known| known.parameters.clone()).unwrap_or_default(),
        ..Function::default()
    };
    let body = syntax.body.as_deref().unwrap_or_default();
    let (scopes, labels) = scopes_of(body);
    let mut scopes = scopes.into_iter();
    let mut builder = Builder {
        context,
        instruction: &NO_INSTRUCTION,
        function,
        references: Vec::new(),
        scopes: scopes.next().into_iter().collect(),
        labels: vec![0; labels],
        registers: Vec::new(),
        source: Source::default(),
        carry: None,
        products: Vec::new(),
        quicker_loops: Vec::new(),
        predicates: Vec::new(),
        depot: None,
    };
    let mut annotator = builder.begin_annotating(body);
    let mut prober = builder.begin_probing();
    builder.declare_signature(syntax, body)?;
    if syntax.body.is_none() {
        builder.emit(Op::Unsupported(format!("the function `{}`", builder.function.name).into()));
    }
    for (index, statement) in body.iter().enumerate() {
        annotator.iter_mut().for_each(|annotator| builder.annotate(annotator, index));
        match statement {
            Statement::Open => builder.scopes.extend(scopes.next()),
            Statement::Close => drop(builder.scopes.pop()),
            Statement::Declare(variable) => builder.declare(variable)?,
            Statement::Label(name) => {
                builder.place(builder.label(name)?);
                known.inspect(|known| builder.enter_inlined_call(known, name));
                prober.iter_mut().for_each(|prober| prober.pass_label(name));
            }
            Statement::BranchTargets(..) | Statement::NoUnroll => {}
            Statement::Source(position, inlined_at) => {
                let source = builder.context.decoded.lines.enter(*position, *inlined_at, builder.source);
                builder.source = Source { inlined_call: builder.source.inlined_call, ..source };
            }
            Statement::Instruction(instruction) => {
                prober.iter_mut().for_each(|prober| builder.probe_before(prober, instruction));
                builder.lower(instruction)?;
                prober.iter_mut().for_each(|prober| builder.probe_after(prober, instruction));
            }
        }
    }
    builder.emit(Op::Return);
    annotator.into_iter().for_each(|annotator| builder.finish_annotating(annotator));
    builder.finish()
}

impl<'m> Builder<'_, 'm> {
    /// Notes the learner's call, if one that is inlined begins at this label.
    fn enter_inlined_call(&mut self, known: &debug::Function, label: &str) {
        let begun = known.scopes.iter().filter(|scope| scope.labels.as_ref().is_some_and(|it| it.0 == label));
        for call in begun.filter_map(|scope| scope.inlined.as_ref()) {
            let line =
                self.context.decoded.lines.id(Position { file: call.file, line: call.line, column: 0 });
            self.source.inlined_call = line.unwrap_or(self.source.inlined_call);
        }
    }

    fn bind(&mut self, name: &'m str, binding: Binding) {
        if let Some(scope) = self.scopes.last_mut() {
            scope.names.insert(name, binding);
        }
    }

    fn rows_for(&mut self, variable: &Variable) -> Lowered<Binding> {
        let element = variable.element.width().div_ceil(32);
        if variable.element == super::operands::PREDICATE {
            self.predicates.push(Reg::frame(self.registers.len() as u32));
        }
        Ok(match variable.space {
            _ if variable.size > MAX_PARAMETERS => {
                return malformed(format!("`{}` is too large", variable.name));
            }
            Space::Register if variable.vector > 1 => {
                Binding::Vector(self.fresh(element * variable.vector), element)
            }
            _ => Binding::Rows(self.fresh(variable.size.div_ceil(4).max(1) as u32)),
        })
    }

    fn declare_signature(&mut self, syntax: &'m warpbook_ptx::Function, body: &[Statement]) -> Lowered {
        let mut end = 0u64;
        for (index, variable) in syntax.parameters.iter().chain(&syntax.results).enumerate() {
            if syntax.is_kernel {
                let offset = end.next_multiple_of(variable.align.into());
                end = offset + variable.size;
                if end > MAX_PARAMETERS {
                    return malformed(format!("the parameters of `{}` are too large", self.function.name));
                }
                self.function.layout.push((offset as u32, variable.size as u32));
                self.bind(&variable.name, Binding::KernelParameter(offset as u32));
                continue;
            }
            let binding @ (Binding::Rows(rows) | Binding::Vector(rows, _)) = self.rows_for(variable)? else {
                continue;
            };
            self.bind(&variable.name, binding);
            if index >= syntax.parameters.len() {
                self.function.results.push(rows);
                continue;
            }
            self.function.parameters.push(rows);
            if let Some(offset) = self.spill_if_addressed(variable, rows, body)? {
                self.bind(&variable.name, Binding::Local(offset));
            }
        }
        Ok(())
    }

    fn declare(&mut self, variable: &'m Variable) -> Lowered {
        let binding = match variable.space {
            Space::Register if variable.count.is_some() => {
                self.scopes.last_mut().into_iter().for_each(|scope| scope.families.push(variable));
                return Ok(());
            }
            Space::Register | Space::Parameter => self.rows_for(variable)?,
            Space::Local => Binding::Local(self.declare_local(variable)?),
            _ => Binding::Symbol(self.context.declare(variable)?),
        };
        self.bind(&variable.name, binding);
        Ok(())
    }

    pub fn lookup(&mut self, name: &'m str) -> Option<Binding> {
        let binding = self.lookup_in_scopes(name);
        let binding =
            binding.or_else(|| self.context.decoded.symbols.get(name).copied().map(Binding::Symbol));
        if let Some(Binding::Symbol(symbol)) = binding {
            self.references.push(symbol);
        }
        binding
    }

    fn lookup_in_scopes(&mut self, name: &'m str) -> Option<Binding> {
        for depth in (0..self.scopes.len()).rev() {
            if let Some(&binding) = self.scopes[depth].names.get(name) {
                return Some(binding);
            }
            let family = self.scopes[depth].families.iter().find(|family| {
                let number = name.strip_prefix(&family.name).and_then(|digits| digits.parse::<u32>().ok());
                number.is_some() && number < family.count
            });
            if let Some(&family) = family {
                let binding = self.rows_for(family).ok()?;
                self.scopes[depth].names.insert(name, binding);
                return Some(binding);
            }
        }
        None
    }

    pub fn label(&self, name: &str) -> Lowered<u32> {
        match self.scopes.iter().rev().find_map(|scope| scope.labels.get(name)) {
            Some(&label) => Ok(label),
            None => malformed(format!("there is no label `{name}`")),
        }
    }

    pub fn label_table(&self, name: &str) -> Lowered<Box<[u32]>> {
        match self.scopes.iter().rev().find_map(|scope| scope.tables.get(name)) {
            Some(names) => names.iter().map(|name| self.label(name)).collect(),
            None => malformed(format!("there is no list of labels `{name}`")),
        }
    }

    fn place(&mut self, label: u32) {
        self.products.clear();
        self.labels[label as usize] = self.function.ops.len() as u32;
    }

    /// Emits what `inner` does for just the lanes in which `predicate` is `when`.
    pub fn guarded(
        &mut self,
        predicate: Value,
        when: bool,
        inner: impl FnOnce(&mut Self) -> Lowered,
    ) -> Lowered {
        let target = self.labels.len() as u32;
        self.labels.push(0);
        self.emit(Op::Branch { predicate, when: !when, target, is_guard: true });
        let lowered = inner(self);
        self.place(target);
        lowered
    }

    /// The register of `@p` or `@!p`, and the value that lets a lane through.
    pub fn guard(&mut self) -> Lowered<Option<(Value, bool)>> {
        let Some(guard @ (Operand::Name(name) | Operand::Not(name))) = &self.instruction.guard else {
            return Ok(None);
        };
        Ok(Some((self.register(name)?.word(0), matches!(guard, Operand::Name(_)))))
    }

    fn lower(&mut self, instruction: &'m Instruction) -> Lowered {
        self.instruction = instruction;
        self.context.decoded.instructions.push(self.source.line);
        let first = self.function.ops.len();
        let unguarded = |builder: &mut Self| match instructions::lower(builder) {
            Err(Refusal::Unsupported(feature)) => {
                let feature = feature.unwrap_or_else(|| format!("the instruction `{}`", instruction.name));
                builder.emit(Op::Unsupported(feature.into()));
                Ok(())
            }
            lowered => lowered,
        };
        let lowered = self.guard().and_then(|guard| match guard {
            Some((predicate, when)) if instruction.opcode() != "bra" => {
                self.guarded(predicate, when, unguarded)
            }
            _ => unguarded(self),
        });
        if let Err(Refusal::Malformed(message)) = lowered {
            return malformed(format!(
                "line {} of the PTX, `{}`: {message}",
                instruction.line, instruction.name
            ));
        }
        if self.registers.len() >= Reg::LIMIT as usize {
            return malformed(format!("`{}` has too many registers", self.function.name));
        }
        if self.function.ops.len() == first {
            self.emit(Op::Nothing);
        }
        self.function.sources[first].weight = 1;
        lowered
    }

    pub fn emit(&mut self, mut op: Op) {
        if !self.products.is_empty() {
            op.operands(|written, role| {
                let overlaps = |value: &Value| role == Role::Write && value.overlaps(*written);
                self.products.retain(|product| !product.iter().any(overlaps));
            });
            if let Op::Compute(Compute { flow: Flow::Copy, to, from, .. }) = &op
                && let Some(&[_, a, b]) = self.products.iter().find(|product| product[0] == from[0])
            {
                self.products.push([*to, a, b]);
            }
            self.products.drain(..self.products.len().saturating_sub(32));
        }
        // Without line information, each op is a position of its own.
        let position =
            if self.source.position == 0 { self.function.ops.len() as u32 } else { self.source.position };
        self.function.ops.push(op);
        let instruction = (self.context.decoded.instructions.len() as u32).saturating_sub(1);
        self.function.sources.push(Source { position, instruction, ..self.source });
    }

    /// Emits an op that belongs to another line than the present one.
    pub fn emit_on_line(&mut self, op: Op, line: LineId) {
        self.emit(op);
        self.function.sources.last_mut().into_iter().for_each(|source| source.line = line);
    }

    pub fn fresh(&mut self, words: u32) -> Value {
        let value = Value { reg: Reg::frame(self.registers.len() as u32), words };
        self.registers.extend(std::iter::repeat_n(value, words as usize));
        value
    }

    /// The carry flag, which instructions such as `add.cc` set.
    pub fn carry(&mut self) -> Value {
        let carry = self.carry.unwrap_or_else(|| self.fresh(1));
        *self.carry.insert(carry)
    }

    pub fn bits(&mut self, bits: u64, words: u32) -> Value {
        self.context.constant(Constant::Bits(bits), words)
    }

    pub fn is_debug_build(&self) -> bool {
        self.context.module.debug
    }

    pub fn known_bits(&self, value: Value) -> Option<u64> {
        match self.context.constant_at(value.reg)? {
            Constant::Bits(bits) => Some(if value.words == 1 { bits & 0xFFFF_FFFF } else { bits }),
            _ => None,
        }
    }

    /// Emits a vectorised computation. Operands may be wider than the loop reads or writes, never narrower.
    pub fn vector(&mut self, lane_loop: LaneLoop, flow: Flow, to: Value, from: &[Value]) -> Lowered {
        let mut values = [Value::default(); 5];
        for (index, words) in lane_loop.words.into_iter().enumerate().filter(|(_, words)| *words > 0) {
            match [&[to], from].concat().get(index) {
                Some(given) if given.words >= words.into() => values[index] = given.part(0, words.into()),
                _ => return malformed("an operand is missing or too narrow"),
            }
        }
        let [to, from @ ..] = values;
        self.emit(Op::Compute(Compute { lane_loop, to, from, lane: None, flow }));
        Ok(())
    }

    /// Emits a computation that is done one lane at a time, on up to four operands of up to 64 bits.
    pub fn lanewise(
        &mut self,
        flow: Flow,
        to: Value,
        from: &[Value],
        lane: impl Fn([u64; 4]) -> u64 + Send + Sync + 'static,
    ) -> Lowered {
        if from.len() > 4 || from.iter().chain([&to]).any(|value| value.words > 2) {
            return malformed("an operand is too wide");
        }
        let from = std::array::from_fn(|index| from.get(index).copied().unwrap_or_default());
        self.emit(Op::Compute(Compute {
            lane_loop: lanewise_loop(),
            to,
            from,
            lane: Some(Arc::new(lane)),
            flow,
        }));
        Ok(())
    }

    /// As [`Self::lanewise`], into a new temporary.
    pub fn derive(
        &mut self,
        words: u32,
        from: &[Value],
        lane: impl Fn([u64; 4]) -> u64 + Send + Sync + 'static,
    ) -> Lowered<Value> {
        let to = self.fresh(words);
        self.lanewise(Flow::Arithmetic, to, from, lane).map(|()| to)
    }

    pub fn copy(&mut self, to: Value, from: Value) -> Lowered {
        if from.words < to.words {
            return malformed("an operand is too narrow");
        }
        for word in (0..to.words).step_by(2) {
            let words = (to.words - word).min(2);
            let lane_loop = match words {
                1 => vector!(|a: u32| -> u32 { a }),
                _ => vector!(|a: Halves| -> Halves { a }),
            };
            self.vector(
                lane_loop.following(Rule::Copy),
                Flow::Copy,
                to.part(word, words),
                &[from.part(word, words)],
            )?;
        }
        Ok(())
    }

    fn finish(mut self) -> Lowered<(Function, Vec<Symbol>)> {
        for target in self.function.ops.iter_mut().flat_map(Op::targets) {
            *target = self.labels[*target as usize];
        }
        let Self { context, mut function, mut references, registers, quicker_loops, .. } = self;
        function.keeps_its_shape = context.module.debug && function.is_kernel;
        if function.keeps_its_shape {
            super::tails::separate_returns(&mut function);
        }
        if context.module.debug {
            super::unset::mark(&mut function, &registers);
        } else {
            super::nans::skip_unseen(&mut function, &registers, &quicker_loops);
        }
        provenance::trace(&mut function, &registers, context);
        allocate::fold_constants(&mut function, &registers, context);
        layout::arrange(&mut function);
        if function.is_kernel && !function.keeps_its_shape {
            super::slots::assign(&mut function, &registers);
        }
        allocate::pack(&mut function, &registers, context)?;
        super::slots::locate(&mut function);
        super::repeats::find(&mut function);
        function.uses_shared = references.iter().any(|symbol| matches!(symbol, Symbol::Shared(_)));
        references.dedup();
        Ok((function, references))
    }
}
