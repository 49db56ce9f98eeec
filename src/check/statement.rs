//! Blocks and statements.

use super::body::Body;
use super::term::Term;
use super::ty::Ty;
use super::{Checked, Reported};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::Op;
use crate::syntax::tree::{Block, Expression, ExpressionKind, Operator, Statement, StatementKind};

/// Whether what follows a statement can be reached from it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    GoesOn,
    Leaves,
}

impl<'t> Body<'_, 't> {
    /// A block whose value, if it has one, is not wanted.
    pub fn run_block(&mut self, block: &'t Block) -> Flow {
        self.scoped(block.span, |body| body.statements(&block.statements))
    }

    /// A block whose value is wanted. It has none if it jumps away.
    pub fn block_value(&mut self, block: &'t Block, wanted: Option<&Ty>) -> Checked<Option<Term>> {
        self.scoped(block.span, |body| {
            let Some(tail) = block.tail() else {
                return match body.statements(&block.statements) {
                    Flow::Leaves => Ok(None),
                    Flow::GoesOn => Err(body.no_value(block)),
                };
            };
            let (last, rest) = block.statements.split_last().expect("the tail is a statement");
            body.program.refuse_attributes(&last.attributes);
            match body.statements(rest) {
                Flow::GoesOn => body.evaluate(tail, wanted),
                // An endless loop makes the value unreachable, but it is fair to write one anyway.
                Flow::Leaves => body.nested(|body| body.evaluate(tail, wanted)).1.map(|_| None),
            }
        })
    }

    /// The value of a function's body.
    pub fn result(&mut self, block: &'t Block, ty: &Checked<Ty>) -> Checked<Option<Term>> {
        let Some(term) = self.block_value(block, ty.as_ref().ok())? else { return Ok(None) };
        let (ty, tail) = (ty.clone()?, block.tail().expect("only a tail gives a value"));
        self.fit_expression(term, &ty, tail).map(Some)
    }

    fn no_value(&mut self, block: &Block) -> Reported {
        let last_byte = |span: Span| Span { start: span.end - 1, ..span };
        let error = Diagnostic::new(Code::NoValue, "expected a value, but this block has none");
        let error = match block.statements.last() {
            Some(Statement {
                kind: StatementKind::Broken(_) | StatementKind::Break | StatementKind::Continue,
                ..
            }) => return Reported,
            // The parser supplies a forgotten `;`, which takes no room.
            Some(Statement { kind: StatementKind::Expression(value), span, .. })
                if value.span.end == span.end =>
            {
                return Reported;
            }
            Some(Statement { kind: StatementKind::Expression(value), span, .. }) => {
                self.program.retract(Code::UnusedValue, value.span);
                error.label(last_byte(*span), "remove this `;` to give the value before it")
            }
            _ => error.label(last_byte(block.span), "expected an expression before this"),
        };
        self.report(error)
    }

    pub fn statements(&mut self, statements: &'t [Statement]) -> Flow {
        let Some(exit) = statements.iter().position(|it| self.statement(it) == Flow::Leaves) else {
            return Flow::GoesOn;
        };
        if let [first, ..] = &statements[exit + 1..] {
            self.program.warn(
                Diagnostic::new(Code::Unreachable, "this statement is never reached")
                    .label(first.span, "unreachable")
                    .label(statements[exit].span, "nothing after this runs"),
            );
            self.nested(|body| statements[exit + 1..].iter().for_each(|it| _ = body.statement(it)));
        }
        Flow::Leaves
    }

    pub fn statement(&mut self, statement: &'t Statement) -> Flow {
        let Statement { attributes, kind, span, .. } = statement;
        if !matches!(kind, StatementKind::Forall(_)) {
            self.program.refuse_attributes(attributes);
        }
        let jumped = |jump: Checked<()>, is_return| {
            if jump.is_ok() || is_return { Flow::Leaves } else { Flow::GoesOn }
        };
        // An error is in the diagnostics already, and the next statement is checked regardless.
        match kind {
            StatementKind::Declare(declaration) => self.declare(declaration, *span),
            StatementKind::Require(condition) => _ = self.require(condition, *span),
            StatementKind::Expression(expression) => return self.run(expression),
            StatementKind::Assign { target, operator, value } => {
                _ = self.assign(target, *operator, value);
            }
            StatementKind::While { condition, body } => {
                return self.while_loop(condition.as_ref(), body, *span);
            }
            StatementKind::For(repeat) => _ = self.for_loop(repeat, *span),
            StatementKind::Forall(repeat) => _ = self.forall(repeat, attributes, *span),
            StatementKind::Launch { global, local, body } => {
                _ = self.launch(global, local.as_deref(), body, *span);
            }
            StatementKind::Break => return jumped(self.break_or_continue(Op::Break, *span), false),
            StatementKind::Continue => {
                return jumped(self.break_or_continue(Op::Continue, *span), false);
            }
            StatementKind::Return(value) => {
                return jumped(self.return_(value.as_ref(), *span), true);
            }
            StatementKind::Broken(names) => {
                self.program.spoilt();
                let is_let =
                    matches!(self.program.text(self.keyword(*span)), "let" | "var" | "local");
                for (position, name) in names.iter().enumerate() {
                    if !self.is_defined(name) || (is_let && position == 0) {
                        self.excuse(name);
                    }
                }
            }
        }
        Flow::GoesOn
    }

    /// An expression whose value, if it has one, is not wanted.
    pub fn run(&mut self, expression: &'t Expression) -> Flow {
        let earlier_calls = self.size;
        let (block, term) = match &expression.ungrouped().kind {
            ExpressionKind::If(branch) => return self.run_if(branch, expression.span),
            ExpressionKind::Match(choice) => return self.run_match(choice, expression.span),
            ExpressionKind::Block(block) => return self.run_block(block),
            kind => self.nested(|body| {
                let term = match kind {
                    ExpressionKind::Call(call) => body.call(call, None, expression.span)?,
                    _ => body.evaluate(expression, None)?,
                };
                term.map(|term| body.settled(term, "unused")).transpose()
            }),
        };
        let has_no_effect = block.walk().all(|it| it.op.is_pure() || matches!(it.op, Op::Load(_)));
        if has_no_effect && self.size == earlier_calls && matches!(term, Ok(Some(_))) {
            let warning = Diagnostic::new(Code::UnusedValue, "this value is never used")
                .label(expression.span, "it is worked out and then dropped");
            self.program.warn(match &expression.kind {
                ExpressionKind::Chain(_, links) if links[0].operator == Operator::Eq => {
                    warning.hint("to assign, write `=`")
                }
                _ => warning,
            });
        }
        self.ir.append(block);
        Flow::GoesOn
    }
}
