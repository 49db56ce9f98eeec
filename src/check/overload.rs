//! Chooses among the overloads of a built-in, and checks its arguments against the one chosen.

use itertools::Itertools;

use super::body::Body;
use super::call::wrong_count;
use super::literal::{Hint, Looseness};
use super::place::Place;
use super::term::Term;
use super::vector_data::Run;
use super::{Checked, Reported, all};
use crate::builtin::{Builtin, Effect, Kind, Overload, Parameter};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::{Access, Block, ObjectKind, Operand};
use crate::syntax::tree::Expression;
use crate::types::{Scalar, Type};

/// What a literal becomes when several types would do, from the first choice.
const PREFERRED: [Scalar; 3] = [Scalar::I32, Scalar::F32, Scalar::U32];

pub struct Chosen {
    /// Broadcast as the overload needs.
    pub operands: Vec<Operand>,
    pub result: Option<Type>,
    /// What a `vload` or a `vstore` moves. Its operand gives only the type.
    pub run: Option<Run>,
}

impl<'t> Body<'_, 't> {
    pub fn overload(
        &mut self,
        builtin: Builtin,
        arguments: &'t [Expression],
        hint: Hint,
        span: Span,
    ) -> Checked<Chosen> {
        let possible = with_arity(builtin, arguments.len()).collect_vec();
        let Some(&example) = possible.first() else {
            return Err(self.wrong_arity(builtin, arguments, span));
        };

        // Each argument narrows the choice for those after it, so literals go last.
        let looseness = arguments.iter().map(|argument| self.looseness(argument)).collect_vec();
        let order =
            (0..arguments.len()).sorted_by_key(|&position| std::cmp::Reverse(looseness[position]));
        let (mut fitting, mut run) = (possible, None);
        let mut checked: Vec<(Block, Checked<Operand>)> =
            vec![(Block::default(), Err(Reported)); arguments.len()];
        for position in order {
            let hint = literal_hint(&fitting, position, looseness[position], hint);
            let argument = &arguments[position];
            checked[position] = self.nested(|body| match example.parameters[position] {
                Parameter::Element(_) if builtin.kind() == Kind::VectorData => {
                    run = body.run_from(argument, example.result.is_none())?;
                    let object = run.as_ref().map(|run| run.view.objects[0]);
                    let object = object.ok_or_else(|| body.not_an_element(builtin, argument))?;
                    Ok(Operand::Element(Access::variable(object)))
                }
                Parameter::Element(_) => body.atomic_target(builtin, argument),
                _ => match body.term(argument, hint.map(Into::into).as_ref())? {
                    Term::Handle(object) => Ok(Operand::Object(object)),
                    Term::Tensor(view) if argument.as_name().is_some() => {
                        Ok(Operand::Object(view.objects[0]))
                    }
                    term => body.as_value(term, argument).map(Operand::Value),
                },
            });
            if let Ok(operand) = &checked[position].1 {
                let found = self.describe_operand(operand);
                fitting.retain(|overload| {
                    found.is_some_and(|found| fits(found, overload.parameters[position]))
                });
            }
        }
        let mut operands = all(checked.into_iter().map(|(block, operand)| {
            self.ir.append(block);
            operand
        }))?;

        let Some(chosen) = fitting.into_iter().min_by_key(|overload| lanes(overload)) else {
            return Err(self.no_overload(builtin, arguments, &operands, span));
        };
        for ((operand, parameter), argument) in
            operands.iter_mut().zip(&chosen.parameters).zip(arguments)
        {
            match (operand, parameter) {
                (Operand::Value(value), Parameter::Value(ty)) => {
                    *value = self.coerce(*value, *ty, argument.span)?
                }
                (Operand::Object(image), _) if builtin.effect() == Effect::ImageWrite => {
                    self.check_writable(&Place::Term(Term::Handle(*image)), argument)?;
                }
                _ => {}
            }
        }
        Ok(Chosen { operands, result: chosen.result, run })
    }

    /// A call is as loose as the arguments whose type its result always has.
    pub fn builtin_looseness(&self, builtin: Builtin, arguments: &[Expression]) -> Looseness {
        // Literals alone are never the bytes that `dot` also takes.
        let is_of_bytes = |it: &&Overload| builtin.name() == "dot" && it.result == Some(Type::I32);
        let overloads = || with_arity(builtin, arguments.len()).filter(|it| !is_of_bytes(it));
        let result = |overload: &Overload| overload.result.map(|ty| ty.scalar);
        if overloads().map(result).all_equal() {
            return Looseness::Fixed;
        }
        let decides =
            |position: &usize| overloads().all(|it| scalar(it.parameters[*position]) == result(it));
        let deciding =
            (0..arguments.len()).filter(decides).map(|position| &arguments[position]).collect_vec();
        let only_floats =
            overloads().all(|overload| result(overload).is_some_and(Scalar::is_float));
        match (deciding.is_empty(), only_floats) {
            (true, _) => Looseness::Fixed,
            (false, true) => self.joint_looseness(deciding).max(Looseness::Float),
            (false, false) => self.joint_looseness(deciding),
        }
    }

    fn atomic_target(&mut self, builtin: Builtin, argument: &'t Expression) -> Checked<Operand> {
        match self.writable_place(argument)? {
            Place::Element(view) if view.element.as_value().is_some() => {
                if self.ir[view.objects[0]].kind != ObjectKind::Private {
                    return Ok(Operand::Element(view.access()));
                }
                let error = element_error(builtin)
                    .label(argument.span, "this is in one work-item's private memory");
                Err(self.report(self.or_call_among_stages(error)))
            }
            _ => Err(self.not_an_element(builtin, argument)),
        }
    }

    fn not_an_element(&mut self, builtin: Builtin, argument: &Expression) -> Reported {
        self.report(element_error(builtin).label(argument.span, "expected something like `x[i]`"))
    }

    /// The parameter that an argument would fit exactly. None fits a whole tensor.
    fn describe_operand(&self, operand: &Operand) -> Option<Parameter> {
        match operand {
            Operand::Value(value) => Some(Parameter::Value(self.ir.ty(*value))),
            Operand::Element(access) => Some(Parameter::Element(self.ir[access.object].element)),
            Operand::Text(_) => Some(Parameter::Format),
            Operand::Object(object) => match self.ir[*object].kind {
                ObjectKind::Sampler(_) => Some(Parameter::Sampler),
                ObjectKind::Image(kind, direction) => {
                    let texel = self.ir[*object].element.scalar;
                    Some(Parameter::Image { kind, texel, written: direction.is_written() })
                }
                _ => None,
            },
        }
    }

    fn wrong_arity(&mut self, builtin: Builtin, arguments: &[Expression], span: Span) -> Reported {
        let counts = builtin.overloads().iter().map(|overload| overload.parameters.len());
        let nearest =
            counts.min_by_key(|count| count.abs_diff(arguments.len())).unwrap_or_default();
        let error = wrong_count(builtin.name(), nearest, arguments.len(), span);
        self.report(match builtin.name() {
            "barrier" => {
                error.hint("`barrier()` needs no flags: it fences local and global memory")
            }
            _ => error.note(listing("its overloads are", builtin.synopsis())),
        })
    }

    fn no_overload(
        &mut self,
        builtin: Builtin,
        arguments: &[Expression],
        operands: &[Operand],
        span: Span,
    ) -> Reported {
        let found = operands.iter().map(|operand| self.describe_operand(operand)).collect_vec();
        match (builtin.effect(), found.first(), arguments.first().and_then(Expression::as_name)) {
            (
                Effect::ImageWrite,
                Some(Some(Parameter::Image { written: false, .. })),
                Some(name),
            ) => {
                return self.read_only(name, name.span);
            }
            (Effect::ImageRead, Some(Some(Parameter::Image { written: true, .. })), Some(name))
                if builtin.name().starts_with("read") =>
            {
                let message = format!("the image `{}` is write-only", name.text);
                return self.fail(Code::Arguments, message, name.span, "it is declared `out`");
            }
            _ => {}
        }
        let misfits = |overload: &&Overload| {
            let each = found.iter().zip(&overload.parameters);
            each.filter(|(found, wanted)| !found.is_some_and(|found| fits(found, **wanted))).count()
        };
        let nearest =
            with_arity(builtin, arguments.len()).min_set_by_key(|it| (misfits(it), lanes(it)));
        let nearest =
            nearest.iter().take(4).map(|overload| format!("{}{overload}", builtin.name()));
        let found =
            found.iter().map(|found| found.map_or("tensor".into(), |found| found.to_string()));
        let message =
            format!("no overload of `{}` takes `({})`", builtin.name(), found.format(", "));
        let error = Diagnostic::new(Code::Arguments, message)
            .label(span, "nothing converts implicitly; `as` does")
            .note(listing("the nearest are", nearest))
            .note(listing("in general", builtin.synopsis()));
        self.report(match builtin.name() {
            "log2" => error.hint("`ceil_log2` takes an integer, and can give a size"),
            _ => error,
        })
    }
}

fn with_arity(builtin: Builtin, count: usize) -> impl Iterator<Item = &'static Overload> {
    builtin.overloads().iter().filter(move |overload| overload.parameters.len() == count)
}

fn scalar(parameter: Parameter) -> Option<Scalar> {
    if let Parameter::Value(ty) = parameter { Some(ty.scalar) } else { None }
}

fn fits(found: Parameter, wanted: Parameter) -> bool {
    found == wanted
        || matches!(wanted, Parameter::Value(ty) if found == Parameter::Value(ty.lane()))
}

/// Fewer lanes mean less broadcasting.
fn lanes(overload: &Overload) -> u32 {
    let lanes =
        |parameter: &Parameter| if let Parameter::Value(ty) = parameter { ty.lanes } else { 0 };
    overload.parameters.iter().map(lanes).map(u32::from).sum()
}

/// The type for a literal argument: one that gives the result that the context wants, if any does.
fn literal_hint(
    overloads: &[&Overload],
    position: usize,
    looseness: Looseness,
    hint: Hint,
) -> Hint {
    if looseness == Looseness::Fixed {
        return None;
    }
    let choices = overloads.iter().filter_map(|overload| {
        let scalar =
            scalar(overload.parameters[position]).filter(|&it| looseness.settle(Some(it)) == it)?;
        let misses_hint = hint.is_some() && overload.result.map(|ty| ty.scalar) != hint;
        let preference = PREFERRED.iter().position(|&it| it == scalar).unwrap_or(PREFERRED.len());
        Some((misses_hint, preference, scalar))
    });
    choices.min().map(|(.., scalar)| scalar)
}

pub fn listing(heading: &str, lines: impl IntoIterator<Item = String>) -> String {
    format!("{heading}:\n    {}", lines.into_iter().format("\n    "))
}

fn element_error(builtin: Builtin) -> Diagnostic {
    let of = if builtin.kind() == Kind::Atomic { "of `local` memory" } else { "an array" };
    let message = format!("`{}` takes an element of a tensor or {of}", builtin.name());
    Diagnostic::new(Code::Arguments, message)
}
