//! Puts annotations between the ops of the learner's functions, and describes those functions for a follower.

use super::builder::Builder;
use crate::code::{LineId, Op};
use crate::follow::{Annotation, Home, SourceFunction, SourceScope, SourceVariable};
use crate::memory::address;
use std::iter::Peekable;
use std::vec::IntoIter;
use warpbook_ptx::debug::{self, Mark, ScopedVariable, Storage};
use warpbook_ptx::{Position, Statement};

/// What is left to annotate in one function.
pub struct Annotator<'m> {
    known: debug::Function,
    start: LineId,
    marks: Peekable<IntoIter<(usize, Mark<'m>)>>,
    lines: Vec<LineId>,
}

impl<'m> Builder<'_, 'm> {
    /// Gives nothing unless the function is the learner's, in a program that is to be followed.
    pub(super) fn begin_annotating(&mut self, body: &'m [Statement]) -> Option<Annotator<'m>> {
        let names = self.context.names.filter(|_| self.context.is_annotated)?;
        let known = names.functions.get(&self.function.symbol)?.with_bools(body);
        let first =
            |statement: &Statement| if let Statement::Source(at, _) = statement { Some(*at) } else { None };
        let start = self.context.decoded.lines.id(body.iter().find_map(first)?)?;
        self.emit_on_line(Op::Annotation(Annotation::Entered), start);
        let marks = debug::marks(body, &known).into_iter().peekable();
        Some(Annotator { known, start, marks, lines: Vec::new() })
    }

    fn is_learners(&mut self, variable: &ScopedVariable) -> bool {
        let declared = Position { file: variable.file, line: variable.line, column: 0 };
        variable.file == 0 && variable.scope == 0 || self.context.decoded.lines.id(declared).is_some()
    }

    /// Emits the annotations that come before the statement with this index.
    pub(super) fn annotate(&mut self, annotator: &mut Annotator<'m>, index: usize) {
        while let Some((_, mark)) = annotator.marks.next_if(|&(before, _)| before <= index) {
            match mark {
                Mark::Statement { position, scope, begins_loop } => {
                    if let Some(line) = self.context.decoded.lines.id(position) {
                        annotator.lines.push(line);
                        self.emit_on_line(
                            Op::Annotation(Annotation::Statement { scope: scope as u32, begins_loop }),
                            line,
                        );
                    }
                }
                Mark::Assigned { variable, register } => {
                    if self.is_learners(&annotator.known.variables[variable])
                        && let Ok(value) = self.register(register)
                    {
                        self.emit(Op::Annotation(Annotation::Assigned { variable: variable as u32, value }));
                    }
                }
            }
        }
    }

    fn home(&self, variable: &ScopedVariable) -> Home {
        match (&variable.storage, self.depot) {
            (Storage::Registers(_), _) if variable.data_type.size() <= 8 => Home::Registers,
            (&Storage::Depot(offset), Some(depot)) => Home::Local(depot.saturating_add(offset as u32)),
            (&Storage::Parameter(index), _) if let Some(&(offset, _)) = self.function.layout.get(index) => {
                Home::Fixed(address::PARAMETERS + u64::from(offset))
            }
            (&Storage::Constant(bits), _) => Home::Constant(bits),
            _ => Home::Unknown,
        }
    }

    pub(super) fn finish_annotating(&mut self, Annotator { known, start, lines, .. }: Annotator<'m>) {
        let mut variables = Vec::new();
        for variable in &known.variables {
            // A variable of a library's inlined function keeps its index, and is in no scope.
            let scope = if self.is_learners(variable) { variable.scope } else { usize::MAX };
            let ScopedVariable { name, data_type, is_parameter, .. } = variable.clone();
            variables.push(SourceVariable {
                name,
                data_type,
                scope,
                is_parameter,
                home: self.home(variable),
            });
        }
        let table = &mut self.context.decoded.lines;
        let scopes = known.scopes.iter().map(|scope| SourceScope {
            parent: scope.parent,
            inlined: scope.inlined.as_ref().map(|call| {
                let line = table.id(Position { file: call.file, line: call.line, column: 0 });
                (call.callee.clone(), line.and_then(|line| table.get(line)))
            }),
        });
        let scopes = scopes.collect();
        let mut lines: Vec<_> = lines.into_iter().filter_map(|line| table.get(line)).collect();
        lines.sort_unstable();
        let name = known.name.clone();
        self.function.source =
            table.get(start).map(|start| SourceFunction { name, start, lines, scopes, variables }.into());
    }
}
