//! Files, items, types and attributes.

use pretty::DocAllocator;

use super::printer::{Doc, Flow, Part, Printer};
use super::statement::is_short;
use crate::syntax::tree::{
    Argument, Attribute, Extent, Field, File, Function, FunctionKind, Generic, Head, Instance,
    Item, ItemKind, Parameter, Setting, TypeName,
};

impl<'a> Printer<'a> {
    pub fn file(&mut self, file: &'a File) -> Doc<'a> {
        let items = file.items.iter().map(|item| (start(&item.attributes, item.span.start), item));
        self.sequence(items, (Flow::Lines, self.arena.nil()), u32::MAX, Self::item).0
    }

    fn item(&mut self, item: &'a Item) -> Part<'a> {
        let attributes = self.attributes(&item.attributes, item.span.start);
        let mut stands_apart = false;
        let doc = match &item.kind {
            ItemKind::Import(path) => self.text("import ") + self.verbatim(path.span) + ";",
            ItemKind::Const { name, ty, value } => {
                self.text("const ")
                    + &name.text
                    + ": "
                    + self.ty(ty)
                    + " = "
                    + self.expression(value)
                    + ";"
            }
            ItemKind::Alias { name, ty } => {
                self.text("type ") + &name.text + " = " + self.ty(ty) + ";"
            }
            ItemKind::Struct { name, fields } => {
                let fields = (fields.as_slice(), |it: &Field| it.name.span.start);
                let layout = (Flow::Together, item.span.end);
                let fields = self.list(["{", "}"], fields, layout, |printer, field| {
                    printer.text(&field.name.text) + printer.annotation(Some(&field.ty))
                });
                self.text("struct ") + &name.text + " " + fields
            }
            ItemKind::Instance(Instance { kind, name, generic, arguments }) => {
                let head = self.text(kind.keyword()) + " " + &name.text + " = " + &generic.text;
                head + self.generic_arguments(arguments) + ";"
            }
            ItemKind::Function(function) => {
                let body = &function.body;
                stands_apart = function.kind == FunctionKind::Kernel
                    || body.tail().is_none()
                    || !is_short(body, 1);
                self.function(function, !stands_apart)
            }
            ItemKind::Broken(_) => self.verbatim(item.span),
        };
        Part { doc: attributes + doc, stands_apart }
    }

    fn function(&mut self, function: &'a Function, may_join: bool) -> Doc<'a> {
        let Function { kind, name, generics, parameters, result, body } = function;
        let generics = (!generics.is_empty()).then(|| {
            let generics = (generics.as_slice(), |it: &Generic| it.name.span.start);
            self.list(["<", ">"], generics, (Flow::Together, 0), |printer, it| match &it.ty {
                Some(ty) => printer.text("const ") + &it.name.text + ": " + &ty.text,
                None => printer.text(&it.name.text),
            })
        });
        let end = result.as_ref().map_or(body.span, |ty| ty.span).start;
        let parameters = (parameters.as_slice(), |it: &Parameter| it.span.start);
        let parameters = self.list(["(", ")"], parameters, (Flow::Together, end), Self::parameter);
        let result = result.as_ref().map(|ty| self.text(" -> ") + self.ty(ty));
        let head = self.text(kind.keyword()) + " " + &name.text + generics + parameters + result;
        (head + " " + self.block(body, may_join)).group()
    }

    fn parameter(&mut self, parameter: &'a Parameter) -> Doc<'a> {
        let marker = parameter.marker.map(|marker| self.text(marker.keyword()) + " ");
        self.arena.nil() + marker + &parameter.name.text + self.annotation(parameter.ty.as_ref())
    }

    /// `: type`, if there is one.
    pub fn annotation(&mut self, ty: Option<&'a TypeName>) -> Option<Doc<'a>> {
        ty.map(|ty| self.text(": ") + self.ty(ty))
    }

    pub fn generic_arguments(&mut self, arguments: &'a [Argument]) -> Doc<'a> {
        let arguments = (arguments, |it: &Argument| it.span().start);
        self.list(["<", ">"], arguments, (Flow::Together, 0), |printer, argument| match argument {
            Argument::Type(ty) => printer.ty(ty),
            Argument::Value(value) => printer.expression(value),
        })
    }

    fn types(&mut self, types: &'a [TypeName]) -> Doc<'a> {
        self.list(["(", ")"], (types, |it: &TypeName| it.span.start), (Flow::Together, 0), Self::ty)
    }

    fn ty(&mut self, ty: &'a TypeName) -> Doc<'a> {
        let comments = self.leading(ty.span.start);
        let head = match &ty.head {
            Head::Named { name, texel } => {
                self.text(&name.text) + texel.as_ref().map(|it| self.text("<") + &it.text + ">")
            }
            Head::Tuple(parts) => self.types(parts),
            Head::Function { parameters, result } => {
                let head = self.text("fn") + self.types(parameters);
                head + result.as_ref().map(|result| self.text(" -> ") + self.ty(result))
            }
        };
        let start = |it: &Extent| it.name.as_ref().map_or(it.value.span, |name| name.span).start;
        let extents = ty.extents.as_deref().map(|extents| {
            self.list(
                ["[", "]"],
                (extents, start),
                (Flow::Together, ty.span.end),
                |printer, extent| {
                    let name = extent.name.as_ref().map(|name| printer.text(&name.text) + " = ");
                    printer.arena.nil() + name + printer.expression(&extent.value)
                },
            )
        });
        comments + head + extents + ty.layout.as_ref().map(|layout| self.text(" @ ") + &layout.text)
    }

    /// Each on a line of its own, above what starts at `subject`.
    pub fn attributes(&mut self, attributes: &'a [Attribute], subject: u32) -> Doc<'a> {
        let mut doc = self.arena.nil();
        for (position, attribute) in attributes.iter().enumerate() {
            let next = start(&attributes[position + 1..], subject);
            doc += self.text("#[") + self.setting(attribute) + "]";
            doc += self.gap(next, self.arena.hardline()) + self.leading(next);
        }
        doc
    }

    fn setting(&mut self, setting: &'a Attribute) -> Doc<'a> {
        let name = self.text(&setting.name.text);
        match &setting.value {
            Setting::Flag => name,
            Setting::Value(value) => name + " = " + self.expression(value),
            Setting::List(list) => {
                let list = (list.as_slice(), |it: &Attribute| it.span.start);
                name + self.list(
                    ["(", ")"],
                    list,
                    (Flow::Together, setting.span.end),
                    Self::setting,
                )
            }
        }
    }
}

/// Where something starts, counting its attributes.
pub fn start(attributes: &[Attribute], itself: u32) -> u32 {
    attributes.first().map_or(itself, |first| first.span.start)
}
