//! Text whose structure shows in its indentation: signatures, and generated host code.

use std::fmt::Display;

use itertools::Itertools;

/// Lines of text, none with trailing whitespace.
pub struct Outline {
    text: String,
    indent: &'static str,
    depth: usize,
}

impl Outline {
    /// `indent` is what each level adds to the start of a line.
    pub fn new(indent: &'static str) -> Self {
        Self { text: String::new(), indent, depth: 0 }
    }

    pub fn line(&mut self, line: impl AsRef<str>) {
        let line = self.indent.repeat(self.depth) + line.as_ref();
        self.text += line.trim_end();
        self.text.push('\n');
    }

    /// Each line of `text`, after `prefix`.
    pub fn lines(&mut self, prefix: &str, text: &str) {
        text.lines().for_each(|line| self.line(format!("{prefix}{line}")));
    }

    /// `title: a, b, c`, or nothing if there are no items.
    pub fn list(&mut self, title: &str, items: impl IntoIterator<Item: Display>) {
        let items = items.into_iter().join(", ");
        if !items.is_empty() {
            self.line(format!("{title}: {items}"));
        }
    }

    /// A line, and then what `body` writes, one level deeper.
    pub fn under(&mut self, line: impl AsRef<str>, body: impl FnOnce(&mut Self)) {
        self.line(line);
        self.depth += 1;
        body(self);
        self.depth -= 1;
    }

    /// As [`Self::under`], between braces.
    pub fn block(&mut self, line: impl AsRef<str>, body: impl FnOnce(&mut Self)) {
        self.under(format!("{} {{", line.as_ref()), body);
        self.line("}");
    }

    pub fn finish(self) -> String {
        self.text
    }
}
