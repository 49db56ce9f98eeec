//! Prints a tree one node a line, for `--emit ast`. Positions are left out, so two files that
//! differ only in layout print the same.

use std::fmt::Display;

use super::tree::{
    Attribute, Block, Declaration, Digits, Expression, ExpressionKind, File, Function, Item,
    ItemKind, Loop, Name, Range, Setting, Statement, StatementKind, TypeName,
};

pub fn dump(file: &File) -> String {
    let mut dump = Dump::default();
    file.items.iter().for_each(|item| dump.item(item));
    dump.text
}

#[derive(Default)]
struct Dump {
    text: String,
    depth: usize,
}

impl Dump {
    fn node(&mut self, label: impl Display, children: impl FnOnce(&mut Self)) {
        self.text += &format!("{:1$}{label}\n", "", 2 * self.depth);
        self.depth += 1;
        children(self);
        self.depth -= 1;
    }

    fn leaf(&mut self, label: impl Display) {
        self.node(label, |_| {});
    }

    fn over<'a>(&mut self, label: impl Display, all: impl IntoIterator<Item = &'a Expression>) {
        self.node(label, |dump| all.into_iter().for_each(|operand| dump.expression(operand)));
    }

    fn doc(&mut self, doc: &str) {
        if !doc.is_empty() {
            self.leaf(format!("doc {doc:?}"));
        }
    }

    fn item(&mut self, item: &Item) {
        self.doc(&item.doc);
        item.attributes.iter().for_each(|attribute| self.attribute(attribute));
        match &item.kind {
            ItemKind::Import(path) => self.leaf(format!("import {:?}", path.text)),
            ItemKind::Const { name, ty, value } => self.node(format!("const {}", name.text), |d| {
                d.ty(ty);
                d.expression(value);
            }),
            ItemKind::Alias { name, ty } => self.node(format!("alias {}", name.text), |d| d.ty(ty)),
            ItemKind::Function(function) => self.function(function),
            ItemKind::Broken(_) => self.leaf("broken"),
        }
    }

    fn function(&mut self, function: &Function) {
        self.node(format!("{} {}", function.kind.keyword(), function.name.text), |dump| {
            for parameter in &function.parameters {
                dump.doc(&parameter.doc);
                let marker = parameter.marker.map(|marker| format!("{} ", marker.keyword()));
                let label =
                    format!("parameter {}{}", marker.unwrap_or_default(), parameter.name.text);
                dump.node(label, |dump| parameter.ty.iter().for_each(|ty| dump.ty(ty)));
            }
            if let Some(result) = &function.result {
                dump.node("result", |dump| dump.ty(result));
            }
            dump.block(&function.body);
        });
    }

    fn ty(&mut self, ty: &TypeName) {
        let part = |name: &Option<Name>, before: &str, after: &str| {
            name.as_ref().map(|name| format!("{before}{}{after}", name.text)).unwrap_or_default()
        };
        let brackets = if ty.extents.is_some() { "[]" } else { "" };
        let (texel, layout) = (part(&ty.texel, "<", ">"), part(&ty.layout, " @ ", ""));
        self.node(format!("type {}{texel}{brackets}{layout}", ty.name.text), |dump| {
            for extent in ty.extents.iter().flatten() {
                match &extent.name {
                    Some(name) => dump.over(format!("extent {}", name.text), [&extent.value]),
                    None => dump.expression(&extent.value),
                }
            }
        });
    }

    fn attribute(&mut self, attribute: &Attribute) {
        self.node(format!("attribute {}", attribute.name.text), |dump| match &attribute.value {
            Setting::Flag => {}
            Setting::Value(value) => dump.expression(value),
            Setting::List(list) => list.iter().for_each(|entry| dump.attribute(entry)),
        });
    }

    fn block(&mut self, block: &Block) {
        self.node("block", |dump| block.statements.iter().for_each(|each| dump.statement(each)));
    }

    fn statement(&mut self, statement: &Statement) {
        statement.attributes.iter().for_each(|attribute| self.attribute(attribute));
        match &statement.kind {
            StatementKind::Declare(Declaration { storage, name, ty, value }) => {
                self.node(format!("{} {}", storage.keyword(), name.text), |dump| {
                    ty.iter().for_each(|ty| dump.ty(ty));
                    value.iter().for_each(|value| dump.expression(value));
                });
            }
            StatementKind::Require(condition) => self.over("require", [condition]),
            StatementKind::Expression(value) if statement.has_semicolon => {
                self.over("discard", [value]);
            }
            StatementKind::Expression(value) => self.expression(value),
            StatementKind::Assign { target, operator, value } => {
                let sign = operator.map_or("", |operator| operator.spelling().0);
                self.over(format!("assign {sign}="), [target, value]);
            }
            StatementKind::While { condition, body } => self.node("while", |dump| {
                dump.expression(condition);
                dump.block(body);
            }),
            StatementKind::For(repeat) => self.repeat("for", repeat),
            StatementKind::Forall(repeat) => self.repeat("forall", repeat),
            StatementKind::Launch { global, local, body } => self.node("launch", |dump| {
                dump.over("global", global);
                local.iter().for_each(|local| dump.over("local", local));
                dump.block(body);
            }),
            StatementKind::Break => self.leaf("break"),
            StatementKind::Continue => self.leaf("continue"),
            StatementKind::Return(value) => self.over("return", value),
            StatementKind::Broken(_) => self.leaf("broken"),
        }
    }

    fn repeat(&mut self, keyword: &str, repeat: &Loop) {
        self.node(keyword, |dump| {
            dump.ranges(&repeat.ranges);
            dump.block(&repeat.body);
        });
    }

    fn ranges(&mut self, ranges: &[Range]) {
        for Range { variable, start, end, step } in ranges {
            self.over(format!("range {}", variable.text), [start, end].into_iter().chain(step));
        }
    }

    fn expression(&mut self, expression: &Expression) {
        match &expression.kind {
            ExpressionKind::Number(number) => {
                let suffix = number.suffix.map_or("", |scalar| scalar.name());
                match &number.digits {
                    Digits::Integer(value) => self.leaf(format!("integer {value}{suffix}")),
                    Digits::Float(digits) => self.leaf(format!("float {digits}{suffix}")),
                }
            }
            ExpressionKind::Bool(value) => self.leaf(value),
            ExpressionKind::Text(text) => self.leaf(format!("string {text:?}")),
            ExpressionKind::Name(name) => self.leaf(format!("name {}", name.text)),
            ExpressionKind::Group(inner) => self.over("group", [&**inner]),
            ExpressionKind::Table(elements) => self.over("table", elements),
            ExpressionKind::Negate(operand) => self.over("negate", [&**operand]),
            ExpressionKind::Not(operand) => self.over("not", [&**operand]),
            ExpressionKind::Chain(first, links) => {
                let signs =
                    itertools::join(links.iter().map(|link| link.operator.spelling().0), " ");
                let rest = links.iter().map(|link| &link.operand);
                self.over(format!("binary {signs}"), [&**first].into_iter().chain(rest));
            }
            ExpressionKind::Cast(value, to) => self.over(format!("as {}", to.text), [&**value]),
            ExpressionKind::Index(base, indices) => {
                self.over("index", [&**base].into_iter().chain(indices));
            }
            ExpressionKind::Field(base, name) => {
                self.over(format!("field {}", name.text), [&**base])
            }
            ExpressionKind::Method(base, name, arguments) => {
                self.over(format!("method {}", name.text), [&**base].into_iter().chain(arguments));
            }
            ExpressionKind::Call(name, arguments) => {
                self.over(format!("call {}", name.text), arguments)
            }
            ExpressionKind::Reduce(reduction) => {
                self.node(format!("reduce {}", reduction.reducer.text), |dump| {
                    dump.expression(&reduction.element);
                    dump.ranges(&reduction.ranges);
                });
            }
            ExpressionKind::If(branch) => self.node("if", |dump| {
                dump.expression(&branch.condition);
                dump.block(&branch.then);
                branch.otherwise.iter().for_each(|otherwise| dump.expression(otherwise));
            }),
            ExpressionKind::Block(block) => self.block(block),
            ExpressionKind::Broken => self.leaf("broken"),
        }
    }
}
