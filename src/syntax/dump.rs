//! Prints a tree one node a line, for `--emit ast`. Positions are left out, so two files that
//! differ only in layout print the same.

use std::fmt::Display;

use super::tree::{
    Argument, Attribute, Block, Call, Declaration, Digits, Expression, ExpressionKind, File,
    Function, Generator, Head, Instance, Item, ItemKind, Loop, Name, Pattern, Range, Setting,
    Statement, StatementKind, TypeName,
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
            ItemKind::Struct { name, fields } => self.node(format!("struct {}", name.text), |d| {
                for field in fields {
                    d.doc(&field.doc);
                    d.node(format!("field {}", field.name.text), |d| d.ty(&field.ty));
                }
            }),
            ItemKind::Instance(Instance { kind, name, generic, arguments }) => {
                let label = format!("{} {} = {}", kind.keyword(), name.text, generic.text);
                self.node(label, |dump| dump.arguments(arguments));
            }
            ItemKind::Function(function) => self.function(function),
            ItemKind::Broken(_) => self.leaf("broken"),
        }
    }

    fn function(&mut self, function: &Function) {
        self.node(format!("{} {}", function.kind.keyword(), function.name.text), |dump| {
            for generic in &function.generics {
                let ty = generic.ty.as_ref().map(|ty| format!(": {}", ty.text));
                dump.leaf(format!("generic {}{}", generic.name.text, ty.unwrap_or_default()));
            }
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

    fn arguments(&mut self, arguments: &[Argument]) {
        for argument in arguments {
            match argument {
                Argument::Type(ty) => self.ty(ty),
                Argument::Value(value) => self.over("constant", [value]),
            }
        }
    }

    fn ty(&mut self, ty: &TypeName) {
        let part = |name: &Option<Name>, before: &str, after: &str| {
            name.as_ref().map(|name| format!("{before}{}{after}", name.text)).unwrap_or_default()
        };
        let brackets = if ty.extents.is_some() { "[]" } else { "" };
        let (head, parts, result) = match &ty.head {
            Head::Named { name, texel } => {
                (name.text.clone() + &part(texel, "<", ">"), &[][..], None)
            }
            Head::Tuple(parts) => ("tuple".to_owned(), &parts[..], None),
            Head::Function { parameters, result } => {
                ("fn".into(), &parameters[..], result.as_ref())
            }
        };
        self.node(format!("type {head}{brackets}{}", part(&ty.layout, " @ ", "")), |dump| {
            parts.iter().for_each(|part| dump.ty(part));
            result.iter().for_each(|result| dump.node("result", |dump| dump.ty(result)));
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
            StatementKind::Declare(Declaration { storage, pattern, ty, value }) => {
                self.node(format!("{} {}", storage.keyword(), names(pattern)), |dump| {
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
            StatementKind::While { condition: None, body } => self.node("loop", |d| d.block(body)),
            StatementKind::While { condition: Some(condition), body } => {
                self.node("while", |dump| {
                    dump.expression(condition);
                    dump.block(body);
                })
            }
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
        for Range { variable, start, end, step, is_inclusive } in ranges {
            let label = format!("{}range {}", inclusive(*is_inclusive), variable.text);
            self.over(label, [start, end].into_iter().chain(step));
        }
    }

    fn generator(&mut self, Generator { element, ranges, filter }: &Generator) {
        self.expression(element);
        self.ranges(ranges);
        filter.iter().for_each(|filter| self.over("where", [filter]));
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
            ExpressionKind::Limit(ty, name) => self.leaf(format!("{}::{}", ty.text, name.text)),
            ExpressionKind::Tuple(parts) => self.over("tuple", parts),
            ExpressionKind::Struct(name, members) => {
                self.node(format!("make {}", name.text), |d| {
                    members
                        .iter()
                        .for_each(|it| d.over(format!("field {}", it.name.text), [&it.value]));
                })
            }
            ExpressionKind::Comprehension(generator) => {
                self.node("comprehension", |dump| dump.generator(generator));
            }
            ExpressionKind::Interval(it) => {
                self.node(format!("{}range", inclusive(it.is_inclusive)), |dump| {
                    for (label, part) in [("from", &it.start), ("to", &it.end), ("step", &it.step)]
                    {
                        part.iter().for_each(|part| dump.over(label, [part]));
                    }
                });
            }
            ExpressionKind::Match(choice) => self.node("match", |dump| {
                dump.expression(&choice.value);
                for arm in &choice.arms {
                    dump.over("cases", &arm.cases);
                    dump.block(&arm.body);
                }
            }),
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
            ExpressionKind::Call(Call { callee, generics, arguments }) => {
                self.node(format!("call {}", callee.text), |dump| {
                    dump.arguments(generics);
                    arguments.iter().for_each(|argument| dump.expression(argument));
                });
            }
            ExpressionKind::Reduce(reduction) => {
                self.node(format!("reduce {}", reduction.reducer.text), |dump| {
                    reduction.arguments.iter().for_each(|argument| dump.expression(argument));
                    dump.generator(&reduction.generator);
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

fn names(pattern: &Pattern) -> String {
    match pattern {
        Pattern::Name(name) => name.text.clone(),
        Pattern::Tuple(parts, _) => format!("({})", itertools::join(parts.iter().map(names), ", ")),
    }
}

fn inclusive(is_inclusive: bool) -> &'static str {
    if is_inclusive { "inclusive " } else { "" }
}
