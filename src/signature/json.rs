//! Signatures as `--emit json` writes them.

use super::Signature;

impl Signature {
    /// Indented JSON, with each formula and each list of words or numbers on one line.
    pub fn to_json(&self) -> String {
        join_short_lists(&serde_json::to_string_pretty(self).expect("every key is a string"))
    }
}

/// Puts each list that starts with a string or a number on one line.
fn join_short_lists(indented: &str) -> String {
    let indentation = |line: &str| line.len() - line.trim_start().len();
    let mut lines = indented.lines().peekable();
    let mut json = String::new();
    while let Some(line) = lines.next() {
        json += line;
        let is_plain = |first: &&str| !first.trim_start().starts_with(['[', '{']);
        if line.ends_with('[') && lines.peek().is_some_and(is_plain) {
            for inner in lines.by_ref() {
                json += if json.ends_with(',') { " " } else { "" };
                json += inner.trim_start();
                if indentation(inner) == indentation(line) {
                    break;
                }
            }
        }
        json.push('\n');
    }
    json
}

#[cfg(test)]
mod tests {
    use super::*;
    use pretty_assertions::assert_eq;

    #[test]
    fn a_formula_takes_one_line() {
        let value = serde_json::json!([["eq", {"of": "[", "stride": 0}, ["add", "N", 1]], []]);
        let joined =
            "[\n  [\"eq\", {\"of\": \"[\", \"stride\": 0}, [\"add\", \"N\", 1]],\n  []\n]\n";
        assert_eq!(join_short_lists(&format!("{value:#}")), joined);
    }
}
