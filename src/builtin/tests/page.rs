//! Writes the tables of `docs/builtins.md`, and holds that page to them.

use std::fmt::Write;
use std::{env, fs};

use itertools::Itertools;
use pretty_assertions::assert_eq;

use crate::builtin::{Builtin, Kind};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/builtins.md");
const MARKER: &str =
    "<!-- The rest comes from src/builtin/table. QUERN_BLESS=1 cargo test rewrites it. -->\n";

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
        text += "| Function | Overloads | Meaning | Error |\n| --- | --- | --- | --- |\n";
        let rows = builtins.map(|builtin| (cells(builtin), name(builtin))).collect_vec();
        for (cells, rows) in &rows.iter().chunk_by(|(cells, _)| cells) {
            let names = rows.map(|(_, name)| format!("`{name}`")).dedup().join(" ");
            writeln!(text, "| {names} | {cells} |").unwrap();
        }
    }
    text
}

fn name(builtin: Builtin) -> &'static str {
    match builtin.kind() {
        _ if builtin.is_bitcast() => "as_TYPE",
        Kind::Conversion => "convert_TYPE[_sat][_rte]",
        _ => builtin.name(),
    }
}

fn cells(builtin: Builtin) -> String {
    let overloads = match builtin.kind() {
        _ if builtin.is_bitcast() => "from a number or vector of that size".to_owned(),
        Kind::Conversion => "from a number or vector with as many lanes".to_owned(),
        _ => {
            let forms = builtin.synopsis();
            forms.iter().map(|form| format!("`{}`", &form[builtin.name().len()..])).join("<br>")
        }
    };
    let needs = builtin.extension().map(|it| format!(" Needs `{it}`.")).unwrap_or_default();
    format!("{overloads} | {}{needs} | {}", builtin.summary(), builtin.accuracy())
}
