//! Writes the index in `docs/builtins.md`, and holds that page to it.

use std::fmt::Write;
use std::{env, fs};

use itertools::Itertools;
use pretty_assertions::assert_eq;

use crate::builtin::{Accuracy, Builtin, Kind};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/builtins.md");
const MARKER: &str =
    "<!-- The rest comes from src/builtin/table. QUERN_BLESS=1 cargo test rewrites it. -->\n";

/// The names that the page gives to common sets of types, the widest first.
const SETS: [(&str, &str); 3] = [
    ("i8 i16 i32 i64 u8 u16 u32 u64 f16 f32 f64 bf16", "number"),
    ("i8 i16 i32 i64 u8 u16 u32 u64", "integer"),
    ("f16 f32 f64 bf16", "float"),
];

#[test]
fn the_reference_page_is_current() {
    let page = fs::read_to_string(PAGE).unwrap();
    let (introduction, _) = page.split_once(MARKER).expect("the page has its marker");
    let current = [introduction, MARKER, &tables()].concat();
    if env::var_os("QUERN_BLESS").is_some() {
        fs::write(PAGE, current).unwrap();
    } else {
        assert_eq!(page, current);
    }
}

fn tables() -> String {
    let mut text = String::new();
    for (kind, builtins) in &Builtin::all().sorted_by_key(|it| it.kind()).chunk_by(|it| it.kind()) {
        let title = kind.name().replace("vector-data", "vector data");
        writeln!(text, "\n## {}{}\n", title[..1].to_uppercase(), &title[1..]).unwrap();
        text += "| Functions | Overloads |\n| --- | --- |\n";
        for (overloads, builtins) in grouped(builtins, overloads) {
            writeln!(text, "| {} | {overloads} |", names_by_error(builtins)).unwrap();
        }
    }
    text
}

/// The built-ins that have each key, in the order in which the keys first appear.
fn grouped<Key: PartialEq>(
    builtins: impl IntoIterator<Item = Builtin>,
    key: fn(Builtin) -> Key,
) -> Vec<(Key, Vec<Builtin>)> {
    let mut groups = Vec::<(Key, Vec<Builtin>)>::new();
    for builtin in builtins {
        let key = key(builtin);
        match groups.iter_mut().find(|(other, _)| *other == key) {
            Some((_, group)) => group.push(builtin),
            None => groups.push((key, vec![builtin])),
        }
    }
    groups
}

fn names_by_error(builtins: Vec<Builtin>) -> String {
    let order = |builtin: &Builtin| match builtin.accuracy() {
        Accuracy::Exact => (0, 0),
        Accuracy::Ulps(count) => (1, count),
        Accuracy::Formula => (2, 0),
        Accuracy::Unspecified => (3, 0),
    };
    let groups = grouped(builtins.into_iter().sorted_by_key(order), Builtin::accuracy);
    let mut lines = groups.into_iter().map(|(accuracy, group)| {
        let names = group.into_iter().map(|it| format!("`{}`", name(it))).dedup().join(" ");
        if accuracy == Accuracy::Exact { names } else { format!("{names} ({accuracy})") }
    });
    lines.join("<br>")
}

fn name(builtin: Builtin) -> &'static str {
    match builtin.kind() {
        _ if builtin.is_bitcast() => "as_TYPE",
        Kind::Conversion => "convert_TYPE[_sat][_rte]",
        _ => builtin.name(),
    }
}

fn overloads(builtin: Builtin) -> String {
    let overloads = match builtin.kind() {
        _ if builtin.is_bitcast() => "From a number or vector of that size".to_owned(),
        Kind::Conversion => "From a number or vector with as many lanes".to_owned(),
        _ => forms(builtin).iter().map(|form| format!("`{form}`")).join("<br>"),
    };
    let needs = builtin.extension().map(|it| format!(", with `{it}`")).unwrap_or_default();
    overloads + &needs
}

/// Its overloads without its name. Those of an image function are for one kind of image.
fn forms(builtin: Builtin) -> Vec<String> {
    let shorten = |form: &String| {
        let form = form[builtin.name().len()..].to_owned();
        SETS.iter().fold(form, |form, (types, set)| form.replace(types, set))
    };
    let mut forms = builtin.synopsis().iter().map(shorten).collect_vec();
    if builtin.kind() == Kind::Image {
        let image = |form: &str| form.split('<').next().map(str::to_owned);
        let shown = image(forms.iter().find(|it| it.contains("image2d<")).unwrap_or(&forms[0]));
        forms.retain(|form| image(form) == shown);
    }
    forms
}
