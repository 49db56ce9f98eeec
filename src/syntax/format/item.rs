//! Files, items, types and attributes.

use pretty::DocAllocator;

use super::printer::{Doc, Flow, Part, Printer};
use super::statement::is_short;
use crate::syntax::tree::{
    Attribute, Extent, File, Function, FunctionKind, Item, ItemKind, Parameter, Setting, TypeName,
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
        let Function { kind, name, parameters, result, body } = function;
        let end = result.as_ref().map_or(body.span, |ty| ty.span).start;
        let parameters = (parameters.as_slice(), |it: &Parameter| it.span.start);
        let parameters = self.list(["(", ")"], parameters, (Flow::Together, end), Self::parameter);
        let result = result.as_ref().map(|ty| self.text(" -> ") + self.ty(ty));
        let head = self.text(kind.keyword()) + " " + &name.text + parameters + result;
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

    fn ty(&mut self, ty: &'a TypeName) -> Doc<'a> {
        let name = self.leading(ty.span.start) + &ty.name.text;
        let texel = ty.texel.as_ref().map(|texel| self.text("<") + &texel.text + ">");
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
        name + texel + extents + ty.layout.as_ref().map(|layout| self.text(" @ ") + &layout.text)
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
