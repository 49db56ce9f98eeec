//! Entry points: their parameters, and the interface that a host sees.

use std::mem;
use std::sync::Arc;

use super::body::Body;
use super::instance::Instance;
use super::jump::Exit;
use super::parameter::{Header, Role};
use super::place::Place;
use super::program::Program;
use super::region::Region;
use super::term::Term;
use super::ty::{Leaf, Ty};
use super::view::{Rights, View};
use super::{Checked, Reported};
use crate::diagnostic::Span;
use crate::ir::{
    Entry, Field, Function, ObjectData, ObjectKind, Op, Operand, Origin, Value, ValueData,
};
use crate::signature::{EntryKind, Interface, Parameter, ParameterKind, SamplerLimits};
use crate::syntax::tree::{self, FunctionKind, Item, Name};
use crate::types::{Direction, Formula, Scalar, Type};

impl<'t> Program<'t> {
    /// `item` is the function itself, or what gives a generic one a name.
    pub fn entry(&mut self, instance: &Instance<'t>, item: &'t Item) -> Option<Entry> {
        let (Instance { source, header, .. }, Name { text: name, span }) = (instance, item.name()?);
        let doc =
            if item.doc.is_empty() { &self.items[instance.item].doc } else { &item.doc }.clone();
        let (mut function, context) =
            (Function::new(name), self.context_for(instance, *span, true));
        let (kind, parameters, requirements, block) = self.in_context(context, |program| {
            let mut body = Body::new(program, &mut function, Region::Stages, *span);
            let (places, mut parameters) = body.entry_parameters(source, header);
            let kind = if source.kind == FunctionKind::Map {
                parameters.extend(body.map(source, header, &places));
                let is_coordinate = |role: &&Checked<Role>| matches!(role, Ok(Role::Coordinate(_)));
                EntryKind::Map {
                    coordinates: header.parameters.iter().filter(is_coordinate).count(),
                }
            } else {
                body.kernel(&source.body);
                EntryKind::Kernel
            };
            (kind, parameters, mem::take(&mut body.requirements), body.finish(source.body.span))
        });
        function.body = block;
        let interface = Interface { name: name.clone(), doc, kind, parameters, requirements };
        (self.errors == 0).then_some(Entry { interface, function, span: *span })
    }
}

impl<'t> Body<'_, 't> {
    fn kernel(&mut self, source: &'t tree::Block) {
        self.exit = Exit::function(None, None);
        let (block, _) = self.nested(|body| body.run_block(source));
        match self.exit.first_return() {
            Some(_) => self.at(source.span).run(Op::Inlined(block)),
            None => _ = self.ir.append(block),
        }
    }

    /// Binds the parameters. Gives where each is, or for a map's its tensor, and what a host sees.
    fn entry_parameters(
        &mut self,
        source: &'t tree::Function,
        header: &Header,
    ) -> (Vec<Checked<Place>>, Vec<Parameter>) {
        let mut places = Vec::new();
        for (parameter, role) in source.parameters.iter().zip(&header.parameters) {
            let name = &parameter.name;
            self.host_names.insert(name.text.clone());
            let place =
                role.as_ref().map(|role| self.entry_place(name, role)).map_err(|_| Reported);
            let meaning = match role {
                // It has a value only within the map's loops.
                Ok(Role::Element(ty)) => {
                    Ok(Place::Term(self.opaque(ty, &name.text, Direction::In, name.span)))
                }
                _ => place.clone(),
            };
            self.bind_parameter(parameter, meaning);
            places.push(place);
        }
        self.bind_extents(source, None);
        let each = source.parameters.iter().zip(&header.parameters).zip(&places);
        let parameters = each.filter_map(|((source, role), place)| {
            let layout =
                source.ty.as_ref()?.layout.as_ref().and_then(|name| name.text.parse().ok());
            let mut parameter =
                self.publish(&source.name.text, role.as_ref().ok()?, place.as_ref().ok()?)?;
            if let ParameterKind::Tensor { layout: declared, .. } = &mut parameter.kind {
                *declared = layout;
            }
            Some(Parameter { doc: source.doc.clone(), ..parameter })
        });
        let parameters = parameters.collect();
        (places, parameters)
    }

    /// A parameter's own values or objects, whose extents are yet to be known.
    fn entry_place(&mut self, name: &'t Name, role: &Role) -> Place {
        let Name { text, span } = name;
        let place = match role {
            Role::Coordinate(_) => self.ir.computed(Type::I32, Some(text.clone())).into(),
            Role::Element(element) => {
                Place::Term(Term::Tensor(self.map_tensor(text, element, Direction::In, *span)))
            }
            Role::Whole(Ty::Value(Type::I32), _) => {
                self.ir.launch(Type::I32, Formula::name(text)).into()
            }
            &Role::Whole(Ty::Value(ty), _) => self
                .ir
                .add_value(ValueData { ty, origin: Origin::Parameter, name: Some(text.clone()) })
                .into(),
            Role::Whole(ty @ Ty::Record(_), _) => {
                Place::Element(self.tensor(text, ty, &[], Direction::In, *span))
            }
            Role::Whole(Ty::Tensor { element, rank }, direction) => {
                let extents = vec![self.ir.computed(Type::I32, None); *rank];
                Place::Term(Term::Tensor(self.tensor(text, element, &extents, *direction, *span)))
            }
            Role::Whole(ty, direction) => Place::Term(self.opaque(ty, text, *direction, *span)),
        };
        self.note_output(name, &place, role.direction());
        place
    }

    /// A tensor that the host supplies.
    pub fn tensor(
        &mut self,
        name: &str,
        element: &Ty,
        extents: &[Value],
        direction: Direction,
        span: Span,
    ) -> View {
        let kind = |Leaf { offset, axes, .. }: &Leaf| match element {
            Ty::Record(record) => {
                let (strides, record_size) =
                    (axes.iter().map(|axis| axis.1).collect(), record.size as u32);
                ObjectKind::Field(Arc::new(Field {
                    direction,
                    offset: *offset,
                    strides,
                    record_size,
                }))
            }
            _ => ObjectKind::Tensor(direction),
        };
        self.memory(name, element, extents, span, kind).with_rights(Rights::of(direction))
    }

    /// Adds a parameter to the function, and describes it for a host.
    pub fn publish(&mut self, name: &str, role: &Role, place: &Place) -> Option<Parameter> {
        let (direction, mut record) = (role.direction(), None);
        let (operand, kind) = match place {
            &Place::Term(Term::Value(value)) => {
                (value.into(), ParameterKind::Value { element: self.ir.ty(value) })
            }
            &Place::Term(Term::Handle(object)) => {
                let ObjectData { kind, element, extents, .. } = &self.ir[object];
                let kind = match *kind {
                    ObjectKind::Image(image, _) => ParameterKind::Image {
                        image,
                        element: element.scalar,
                        extents: self.formulas(extents),
                    },
                    _ => ParameterKind::Sampler { limits: SamplerLimits::default() },
                };
                (Operand::Object(object), kind)
            }
            Place::Element(view) | Place::Term(Term::Tensor(view)) => {
                let mut object = view.objects[0];
                let ObjectData { extents, span, .. } = &self.ir[object];
                let (mut extents, span) = (extents[..view.axes.len()].to_vec(), *span);
                let formulas = self.formulas(&extents);
                if let Ty::Record(of) = &view.element {
                    record = of.declaration();
                    extents.push(self.ir.integer(Type::I32, of.size));
                    let bytes = Field {
                        direction,
                        offset: 0,
                        strides: vec![1],
                        record_size: of.size as u32,
                    };
                    let (name, kind) = (name.to_owned(), ObjectKind::Field(Arc::new(bytes)));
                    object = self.ir.add_object(ObjectData {
                        name,
                        kind,
                        element: Scalar::U8.into(),
                        extents,
                        span,
                    });
                }
                let element = self.ir[object].element;
                (
                    Operand::Object(object),
                    ParameterKind::Tensor { element, extents: formulas, layout: None },
                )
            }
            _ => return None,
        };
        self.ir.parameters.push(operand);
        let kind = match (role, kind) {
            (Role::Element(_), ParameterKind::Tensor { element, .. }) => {
                ParameterKind::Element { element }
            }
            (_, kind) => kind,
        };
        Some(Parameter { name: name.to_owned(), doc: String::new(), direction, kind, record })
    }

    fn formulas(&self, extents: &[Value]) -> Vec<Formula> {
        extents.iter().filter_map(|&extent| self.ir.as_formula(extent)).collect()
    }
}
