//! Which helper a name means, among those that share it, and with which generics.

use std::cmp::Reverse;
use std::rc::Rc;

use itertools::Itertools;

use super::body::Body;
use super::call::wrong_count;
use super::instance::{self, Generic, Instance};
use super::literal::Looseness;
use super::overload::listing;
use super::place::Place;
use super::program::Namespace;
use super::reduction::reduction_named;
use super::report::{Context, Voice};
use super::term::{Callee, Term};
use super::ty::Ty;
use super::{Checked, Reported, all, counted};
use crate::builtin::{Builtin, Effect, Parameter};
use crate::diagnostic::{Code, Diagnostic, Span};
use crate::ir::Block;
use crate::syntax::tree::{self, Argument, Call, Expression, FunctionKind, Head, Name, TypeName};
use crate::types::{Constant, Direction, Type};

/// An argument that has been checked, with the instructions that are still to be appended.
pub struct Given {
    pub block: Block,
    pub place: Checked<Place>,
}

/// A function that a call may mean.
#[derive(Clone)]
struct Candidate<'t> {
    item: usize,
    source: &'t tree::Function,
    /// It has one unless it is a generic.
    instance: Option<Rc<Instance<'t>>>,
    /// Those that are known so far.
    generics: Vec<Option<Generic>>,
}

impl<'t> Body<'_, 't> {
    pub fn choose_helper(
        &mut self,
        Call { callee, generics, arguments }: &'t Call,
        wanted: Option<&Ty>,
        span: Span,
    ) -> Checked<(Rc<Instance<'t>>, Vec<Given>)> {
        let mut candidates = self.candidates(callee, generics, Some(arguments.len()), span)?;
        // Each argument narrows the choice for those after it, so those that need it most go last.
        let freedom = |argument: &Expression| match argument.as_name() {
            Some(name) if !self.is_defined(name) && self.predeclared(name).is_none() => self
                .program
                .namesakes(Namespace::Function, name)
                .into_iter()
                .exactly_one()
                .ok()
                .filter(|&item| !self.program.is_generic(item))
                .map(|_| Looseness::Fixed),
            _ => Some(self.looseness(argument)),
        };
        let order =
            (0..arguments.len()).sorted_by_cached_key(|&at| Reverse(freedom(&arguments[at])));
        let (all_candidates, mut given) = (candidates.clone(), Vec::new());
        for position in order {
            let argument = &arguments[position];
            let (block, place) =
                self.nested(|body| body.given(argument, position, &candidates, wanted));
            if let Ok(place) = &place {
                let (ty, extents) = (self.type_at(place), self.known_extents(place));
                self.narrow_down(
                    &mut candidates,
                    position,
                    &ty,
                    &extents,
                    all_candidates.len() > 1,
                );
            }
            given.push((position, Given { block, place }));
        }
        let given =
            given.into_iter().sorted_by_key(|(position, _)| *position).map(|it| it.1).collect_vec();
        if let [Candidate { instance: Some(only), .. }] = all_candidates.as_slice() {
            return Ok((only.clone(), given));
        }
        let found = all(given
            .iter()
            .map(|it| it.place.as_ref().map(|it| self.type_at(it)).map_err(|e| *e)))?;
        Ok((self.select_among(callee, candidates, &found, wanted, span)?, given))
    }

    /// The functions of a name that take these generics, and so many arguments if that is known.
    fn candidates(
        &mut self,
        name: &Name,
        generics: &'t [Argument],
        arity: Option<usize>,
        span: Span,
    ) -> Checked<Vec<Candidate<'t>>> {
        let items = self.program.namesakes(Namespace::Function, name);
        if let [only] = items[..] {
            self.program.mention(name.span, only);
        }
        let mut candidates = all(items.into_iter().map(|item| {
            let instance = self.program.definite_instance(item, name.span).transpose()?;
            let source =
                instance.as_ref().map_or_else(|| self.program.source(item), |it| it.source);
            let open = if instance.is_some() { 0 } else { source.generics.len() };
            Ok(Candidate { item, source, instance, generics: vec![None; open] })
        }))?;
        let first = candidates[0].clone();
        candidates.retain(|it| arity.is_none_or(|arity| it.source.parameters.len() == arity));
        if let Some(arity) = arity.filter(|_| candidates.is_empty()) {
            let error = wrong_count(&name.text, first.source.parameters.len(), arity, span);
            return Err(self.report(error.label(first.source.name.span, "defined here")));
        }
        candidates.retain(|it| it.generics.len() >= generics.len());
        let Some(example) = candidates.first().map(|it| it.source) else {
            let count = counted(first.generics.len(), "generic argument");
            let message = format!("`{}` takes {count}, not {}", name.text, generics.len());
            let error = Diagnostic::new(Code::Arguments, message).label(generics[0].span(), "");
            return Err(self.report(error.label(first.source.name.span, "defined here")));
        };
        for (position, (parameter, given)) in example.generics.iter().zip(generics).enumerate() {
            let generic = self.generic_argument(parameter, given)?;
            candidates
                .retain(|it| it.source.generics[position].ty.is_some() == parameter.ty.is_some());
            candidates.iter_mut().for_each(|it| it.generics[position] = Some(generic.clone()));
        }
        Ok(candidates)
    }

    pub fn generic_argument(
        &mut self,
        parameter: &tree::Generic,
        given: &'t Argument,
    ) -> Checked<Generic> {
        let what = format!("the generic `{}`", parameter.name.text);
        let ty = parameter.ty.as_ref().map(|ty| self.program.constant_type(ty)).transpose()?;
        let (wanted, span) = match (ty, given) {
            (None, Argument::Type(ty)) => return self.program.storable_type(ty).map(Generic::Type),
            (Some(ty), Argument::Value(value)) => {
                return self.known(value, ty, &what).map(Generic::Constant);
            }
            (Some(ty), Argument::Type(written @ TypeName { extents: None, .. }))
                if let Some(name) = written.name() =>
            {
                if let Place::Term(Term::Value(value)) = self.resolve(name)?
                    && let value = self.coerce(value, ty, name.span)?
                    && let Some(constant) = self.ir.as_constant(value)
                {
                    return Ok(Generic::Constant(*constant));
                }
                ("a constant", name.span)
            }
            (Some(_), _) => ("a constant", given.span()),
            (None, _) => ("a type", given.span()),
        };
        let error = Diagnostic::new(Code::Arguments, format!("{what} takes {wanted}"));
        Err(self.report(
            error.label(span, "this is not one").label(parameter.name.span, "declared here"),
        ))
    }

    /// Checks one argument, with the type that the candidates suggest for it.
    fn given(
        &mut self,
        argument: &'t Expression,
        position: usize,
        candidates: &[Candidate<'t>],
        wanted: Option<&Ty>,
    ) -> Checked<Place> {
        let written = |it: &Candidate<'t>| it.source.parameters[position].ty.as_ref();
        let function = candidates.iter().find_map(|candidate| match &written(candidate)?.head {
            Head::Function { parameters, .. } => Some((candidate, parameters)),
            _ => None,
        });
        let is_value = argument.as_name().is_none_or(|name| self.is_defined(name));
        if let Some((candidate, parameters)) = function.filter(|_| !is_value) {
            let types: Option<Vec<_>> =
                parameters.iter().map(|ty| self.type_for(candidate, ty)).collect();
            return self.function_argument(argument, types.as_deref()).map(Place::Term);
        }
        let types = candidates.iter().map(|candidate| {
            // A literal for a generic takes the type that the result is wanted to have.
            let mut guess = candidate.clone();
            guess.infer_result(wanted);
            self.type_for(&guess, written(candidate)?)
        });
        let types = types.unique().collect_vec();
        let looseness = self.looseness(argument);
        let takes = |ty: &Option<Ty>, hint: bool| {
            let scalar = ty.as_ref().and_then(Ty::scalar);
            scalar.is_none_or(|it| looseness.settle(hint.then_some(it)) == it)
        };
        let hint = match types.as_slice() {
            [only] => only.clone(),
            _ if types.iter().any(|ty| takes(ty, false)) => None,
            _ => types.iter().filter(|ty| takes(ty, true)).exactly_one().ok().cloned().flatten(),
        };
        self.place(argument, hint.as_ref())
    }

    fn known_extents(&self, place: &Place) -> Vec<Option<i128>> {
        let Place::Term(term) = place else { return Vec::new() };
        self.extents_of(term).into_iter().map(|extent| self.ir.as_integer(extent)).collect()
    }

    /// Learns generics from one argument, and if there is a choice drops those that cannot take it.
    fn narrow_down(
        &mut self,
        candidates: &mut Vec<Candidate<'t>>,
        position: usize,
        found: &Ty,
        extents: &[Option<i128>],
        is_choice: bool,
    ) {
        candidates.retain_mut(|candidate| {
            let Some(written) = &candidate.source.parameters[position].ty else { return true };
            candidate.infer(written, found, extents);
            !is_choice || self.type_for(candidate, written).is_some_and(|ty| ty.accepts(found))
        });
    }

    /// What a type in a candidate's parameters is, if the generics so far decide that.
    fn type_for(&mut self, candidate: &Candidate<'t>, written: &'t TypeName) -> Option<Ty> {
        let generics = match &candidate.instance {
            Some(instance) => instance.named_generics(),
            None => instance::named(
                candidate.source,
                candidate.generics.iter().map(|it| it.clone().ok_or(Reported)),
            ),
        };
        let context =
            Context { generics, is_repeat: true, voice: Voice::None, ..Context::default() };
        self.program.tentatively(context, |program| program.ty(written).ok())
    }

    /// The candidate that takes the arguments most exactly, and is then the least general.
    fn select_among(
        &mut self,
        name: &Name,
        candidates: Vec<Candidate<'t>>,
        found: &[Ty],
        wanted: Option<&Ty>,
        span: Span,
    ) -> Checked<Rc<Instance<'t>>> {
        let ranked = candidates.into_iter().map(|candidate| {
            let written = candidate.source.parameters.iter().filter_map(|it| it.ty.as_ref());
            let broadcasts = written
                .clone()
                .zip(found)
                .filter(|(ty, found)| self.type_for(&candidate, ty).as_ref() != Some(found));
            let broadcasts = broadcasts.count();
            let bare = written
                .filter(|ty| ty.name().is_some_and(|name| candidate.position(name).is_some()));
            ((broadcasts, bare.count(), candidate.generics.len()), candidate)
        });
        let best =
            ranked.min_set_by_key(|(rank, _)| *rank).into_iter().map(|it| it.1).collect_vec();
        let Ok([mut chosen]) = <[_; 1]>::try_from(best.clone()) else {
            return Err(self.no_single_helper(name, &best, found, span));
        };
        if self.program.namesakes(Namespace::Function, name).len() > 1 {
            self.program.mention(name.span, chosen.item);
        }
        if let Some(instance) = chosen.instance {
            return Ok(instance);
        }
        chosen.infer_result(wanted);
        let Some(unknown) = chosen.generics.iter().position(Option::is_none) else {
            return self.program.instance(
                chosen.item,
                chosen.generics.into_iter().flatten().collect(),
                span,
            );
        };
        let (generic, found) = (&chosen.source.generics[unknown].name, found.iter().format(", "));
        Err(self.report(
            Diagnostic::new(
                Code::Arguments,
                format!("cannot infer `{}` for `{}`", generic.text, name.text),
            )
            .label(span, format!("the arguments, `({found})`, do not decide it"))
            .label(generic.span, "declared here")
            .hint(format!("check their types, or give it: `{}::<…>(…)`", name.text)),
        ))
    }

    fn no_single_helper(
        &mut self,
        name: &Name,
        best: &[Candidate],
        found: &[Ty],
        span: Span,
    ) -> Reported {
        let (items, problem) = match best {
            [] => (self.program.namesakes(Namespace::Function, name), "no"),
            _ => (best.iter().map(|it| it.item).collect(), "more than one"),
        };
        let declarations = items
            .iter()
            .take(8)
            .map(|&id| self.program.symbols.definitions[id].declaration.clone());
        let message = format!("{problem} `{}` takes `({})`", name.text, found.iter().format(", "));
        let error = Diagnostic::new(Code::Arguments, message).label(span, "");
        self.report(error.note(listing("there are", declarations.collect_vec())))
    }

    /// The function that an argument names, which is to take these types if they are known.
    pub fn function_argument(
        &mut self,
        argument: &'t Expression,
        types: Option<&[Ty]>,
    ) -> Checked<Term> {
        let names_function = |name: &&Name| {
            !self.is_local_function(name)
                && (!self.is_defined(name)
                    || self.program.peek(Namespace::Function, name).is_some())
        };
        let Some(name) = argument.as_name().filter(names_function) else {
            return self.term(argument, None);
        };
        if self.program.peek(Namespace::Function, name).is_none() {
            return self.builtin_argument(name, types);
        }
        let mut candidates = self.candidates(name, &[], types.map(<[Ty]>::len), name.span)?;
        let instance = match (candidates.as_slice(), types) {
            ([Candidate { instance: Some(only), .. }], _) => only.clone(),
            (several, Some(types)) => {
                let is_choice = several.len() > 1;
                types
                    .iter()
                    .enumerate()
                    .for_each(|(at, ty)| self.narrow_down(&mut candidates, at, ty, &[], is_choice));
                self.select_among(name, candidates, types, None, name.span)?
            }
            (_, None) => return Err(self.undecided(name)),
        };
        self.program.draft(&instance, name.span)?;
        let roles = instance.header.parameters.iter().flatten();
        if instance.source.kind != FunctionKind::Helper
            || roles.clone().any(|it| it.direction() != Direction::In)
        {
            let message = format!("`{}` cannot be passed", name.text);
            return Err(self.fail(
                Code::Mismatch,
                message,
                name.span,
                "expected a helper that writes no parameter",
            ));
        }
        let parameters = instance.parameter_types().ok_or_else(|| self.program.spoilt())?.into();
        let result = instance.header.result.clone().transpose()?.map(Rc::new);
        Ok(Term::Function(Ty::Function { parameters, result }, Callee::Helper(instance.id)))
    }

    fn builtin_argument(&mut self, name: &Name, types: Option<&[Ty]>) -> Checked<Term> {
        let Some(builtin) = Builtin::named(&name.text) else {
            if reduction_named(&name.text).is_none() {
                return Err(self.unknown_function(name));
            }
            let message = format!("`{}` is a reduction, and not a function of values", name.text);
            let error = Diagnostic::new(Code::Mismatch, message)
                .label(name.span, "expected a helper or a built-in")
                .hint("write a helper, such as `fn add(a: f32, b: f32) -> f32 { a + b }`");
            return Err(self.report(error));
        };
        let types = types.ok_or_else(|| self.undecided(name))?;
        let takes = |parameters: &[Parameter]| {
            parameters
                .iter()
                .map(|&it| Some(it))
                .eq(types.iter().map(|ty| ty.as_value().map(Parameter::Value)))
        };
        let overload = builtin.overloads().iter().find(|overload| takes(&overload.parameters));
        let Some(result) =
            overload.and_then(|it| it.result).filter(|_| builtin.effect() == Effect::Pure)
        else {
            let message = format!(
                "no pure overload of `{}` takes `({})`",
                name.text,
                types.iter().format(", ")
            );
            return Err(self.fail(Code::Arguments, message, name.span, "passed here"));
        };
        let ty =
            Ty::Function { parameters: types.into(), result: Some(Rc::new(Ty::Value(result))) };
        Ok(Term::Function(ty, Callee::Builtin(builtin)))
    }

    fn undecided(&mut self, name: &Name) -> Reported {
        let message = format!("cannot tell which `{}` is meant", name.text);
        self.fail(
            Code::Arguments,
            message,
            name.span,
            "no other argument decides its parameters' types",
        )
    }

    /// The type of the first parameter of the function that an argument names, if it has just one.
    pub fn only_parameter_type(&mut self, argument: &Expression) -> Option<Ty> {
        let name = argument.as_name()?;
        if let Some(Ok(Place::Term(Term::Function(Ty::Function { parameters, .. }, _)))) =
            self.local(name).map(|binding| &binding.place)
        {
            return parameters.first().cloned();
        }
        let item =
            self.program.namesakes(Namespace::Function, name).into_iter().exactly_one().ok()?;
        self.program.definite_instance(item, name.span)?.ok()?.parameter_types()?.into_iter().next()
    }
}

impl Candidate<'_> {
    fn position(&self, name: &Name) -> Option<usize> {
        self.source.generics[..self.generics.len()].iter().position(|it| it.name.text == name.text)
    }

    fn learn(&mut self, name: &Name, generic: Generic) {
        let Some(at) = self.position(name) else { return };
        let fits = match (&self.source.generics[at].ty, &generic) {
            (None, Generic::Type(ty)) => ty.is_storable(),
            (Some(ty), Generic::Constant(_)) => ty.text == "i32",
            _ => false,
        };
        if fits {
            self.generics[at].get_or_insert(generic);
        }
    }

    /// Learns the generics that are still unknown from what stands where a type is written.
    fn infer(&mut self, written: &TypeName, found: &Ty, extents: &[Option<i128>]) {
        for (extent, value) in written.extents.iter().flatten().zip(extents) {
            if let Some((name, value)) = extent.value.as_name().zip(*value) {
                self.learn(name, Generic::Constant(Constant::integer(Type::I32, value)));
            }
        }
        let found = if written.extents.is_some() { found.element() } else { found };
        match (&written.head, found) {
            (Head::Named { texel: Some(name), .. }, Ty::Image(_, scalar)) => {
                self.learn(name, Generic::Type((*scalar).into()));
            }
            (Head::Named { name, .. }, _) => self.learn(name, Generic::Type(found.clone())),
            (Head::Tuple(parts), _) => {
                let fields = found.as_tuple().unwrap_or_default();
                parts
                    .iter()
                    .zip(fields)
                    .for_each(|(part, field)| self.infer(part, &field.element, &[]));
            }
            (
                Head::Function { parameters, result },
                Ty::Function { parameters: types, result: given },
            ) => {
                let pairs = parameters
                    .iter()
                    .zip(types.iter())
                    .chain(result.as_deref().zip(given.as_deref()));
                pairs.for_each(|(written, found)| self.infer(written, found, &[]));
            }
            (Head::Function { .. }, _) => {}
        }
    }

    fn infer_result(&mut self, wanted: Option<&Ty>) {
        if let Some((written, wanted)) = self.source.result.as_ref().zip(wanted) {
            self.infer(written, wanted.element(), &[]);
        }
    }
}
