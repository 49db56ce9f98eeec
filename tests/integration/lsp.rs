//! `quern lsp`, driven as an editor drives it.

use std::fs;
use std::io::BufReader;
use std::process::{Child, ChildStdout, Command, Stdio};

use lsp_server::{Message, Notification, Request};
use pretty_assertions::assert_eq;
use serde_json::{Value, json};
use tempfile::TempDir;

const PROGRAM: &str = "\
/// Doubles.
fn twice(a: f32) -> f32 { 2.0 * a }

kernel scale(x: f32[N], out y: f32[N]) {
    forall i in 0..N {
        /* é😀 */ let root = sqrt(x.clamp[i]);
        y[i] = twice(root);
    }
}
";

struct Editor {
    server: Child,
    replies: BufReader<ChildStdout>,
    folder: TempDir,
    /// The latest diagnostics for each URI.
    marks: serde_json::Map<String, Value>,
}

impl Editor {
    fn start() -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_quern"));
        let mut server =
            command.arg("lsp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(server.stdout.take().unwrap());
        let folder = TempDir::with_prefix("a b").unwrap();
        let mut editor = Self { server, replies, folder, marks: serde_json::Map::new() };
        editor.request("initialize", json!({ "capabilities": {} })).unwrap();
        editor.notify("initialized", json!({}));
        editor
    }

    fn uri(&self, name: &str) -> String {
        let path = self.folder.path().canonicalize().unwrap().join(name);
        format!("file://{}", path.display()).replace(' ', "%20")
    }

    fn notify(&mut self, method: &str, params: Value) {
        let message = Message::from(Notification::new(method.into(), params));
        message.write(self.server.stdin.as_mut().unwrap()).unwrap();
    }

    /// Gives the result, or the error's code.
    fn request(&mut self, method: &str, params: Value) -> Result<Value, i32> {
        let message = Message::from(Request::new(1.into(), method.into(), params));
        message.write(self.server.stdin.as_mut().unwrap()).unwrap();
        loop {
            match Message::read(&mut self.replies).unwrap().expect("the server is alive") {
                Message::Response(response) => {
                    return response.response_result.map_err(|error| error.code);
                }
                Message::Notification(Notification { params, .. }) => {
                    self.marks.insert(
                        params["uri"].as_str().unwrap().into(),
                        params["diagnostics"].clone(),
                    );
                }
                Message::Request(request) => panic!("unexpected {request:?}"),
            }
        }
    }

    fn open(&mut self, name: &str, text: &str) {
        let document =
            json!({ "uri": self.uri(name), "languageId": "quern", "version": 1, "text": text });
        self.notify("textDocument/didOpen", json!({ "textDocument": document }));
    }

    fn change(&mut self, name: &str, text: &str) {
        let document = json!({ "uri": self.uri(name), "version": 2 });
        let params = json!({ "textDocument": document, "contentChanges": [{ "text": text }] });
        self.notify("textDocument/didChange", params);
    }

    fn ask(&mut self, what: &str, name: &str, line: usize, character: usize) -> Value {
        let params = json!({
            "textDocument": { "uri": self.uri(name) },
            "position": { "line": line, "character": character },
            "context": { "includeDeclaration": true, "triggerKind": 1 },
            "options": { "tabSize": 4, "insertSpaces": true },
        });
        self.request(&format!("textDocument/{what}"), params).unwrap()
    }

    /// Each diagnostic's code and place. Those for an edit come before any later reply.
    fn diagnostics(&mut self, name: &str) -> Vec<String> {
        self.ask("hover", name, 0, 0);
        let marks = self.marks[&self.uri(name)].as_array().unwrap();
        marks.iter().map(|it| format!("{} {}", it["code"].as_str().unwrap(), start(it))).collect()
    }

    fn hover(&mut self, line: usize, character: usize) -> String {
        self.ask("hover", "a.qn", line, character)["contents"]["value"].as_str().unwrap().into()
    }

    fn completions(&mut self, line: usize, character: usize) -> Vec<String> {
        each(&self.ask("completion", "a.qn", line, character), |it| {
            it["label"].as_str().unwrap().into()
        })
    }
}

impl Drop for Editor {
    /// Every session ends as the protocol says, so the server has lived through it.
    fn drop(&mut self) {
        if std::thread::panicking() {
            let _ = self.server.kill();
            return;
        }
        self.request("shutdown", Value::Null).unwrap();
        self.notify("exit", Value::Null);
        assert!(self.server.wait().unwrap().success());
    }
}

fn start(located: &Value) -> String {
    format!("{}:{}", located["range"]["start"]["line"], located["range"]["start"]["character"])
}

fn each(list: &Value, describe: impl Fn(&Value) -> String) -> Vec<String> {
    list.as_array().unwrap().iter().map(describe).collect()
}

fn editing(text: &str) -> Editor {
    let mut editor = Editor::start();
    editor.open("a.qn", text);
    editor
}

#[test]
fn diagnostics_follow_edits_and_count_utf16() {
    let mut editor = editing(&PROGRAM.replace("sqrt", "sqr"));
    assert_eq!(editor.diagnostics("a.qn"), ["E0101 5:29"]);
    editor.change("a.qn", &PROGRAM.replace("y[i]", "y[0]"));
    assert_eq!(editor.diagnostics("a.qn"), ["E0401 6:8"]);
    editor.change("a.qn", PROGRAM);
    assert_eq!(editor.diagnostics("a.qn"), [""; 0]);
}

#[test]
fn an_unsaved_import_wins_over_the_file() {
    let mut editor = Editor::start();
    fs::write(editor.folder.path().join("b.qn"), "\nconst K: f32 = true;").unwrap();
    editor.open("a.qn", "import \"b.qn\";\nmap f(a: f32) -> f32 { K * a }");
    assert_eq!(editor.diagnostics("a.qn"), ["E0201 0:7"]);
    assert_eq!(editor.diagnostics("b.qn"), ["E0201 1:15"]);

    editor.open("b.qn", "const K: f32 = 2;");
    assert_eq!([editor.diagnostics("a.qn"), editor.diagnostics("b.qn")].concat(), [""; 0]);
    assert_eq!(editor.hover(1, 23), "```quern\nconst K: f32 = 2.0\n```");
    let definition = editor.ask("definition", "a.qn", 1, 23);
    assert_eq!(
        (&definition["uri"], start(&definition)),
        (&json!(editor.uri("b.qn")), "0:6".into())
    );

    editor
        .notify("textDocument/didClose", json!({ "textDocument": { "uri": editor.uri("b.qn") } }));
    assert_eq!(editor.diagnostics("a.qn"), ["E0201 0:7"]);
}

#[test]
fn hover_shows_types_extents_docs_and_overloads() {
    let mut editor = editing(PROGRAM);
    assert_eq!(editor.hover(6, 16), "```quern\nfn twice(a: f32) -> f32\n```\n\nDoubles.");
    assert_eq!(editor.hover(6, 22), "```quern\nlet root: f32\n```");
    assert_eq!(editor.hover(6, 8), "```quern\nout y: f32[N]\n```");
    assert!(editor.hover(5, 30).contains("sqrt(TxN) -> TxN where T: f16 f32 f64 bf16"));
    assert!(editor.hover(5, 38).contains("a a a b c c c"));
}

#[test]
fn names_lead_to_their_definitions_and_uses() {
    let mut editor = editing(PROGRAM);
    assert_eq!(start(&editor.ask("definition", "a.qn", 6, 22)), "5:22");
    assert_eq!(each(&editor.ask("references", "a.qn", 4, 19), start), ["3:20", "3:35", "4:19"]);
    let outline = editor.ask("documentSymbol", "a.qn", 0, 0);
    assert_eq!(
        each(&outline, |it| format!("{} {}", it["name"], start(it))),
        ["\"twice\" 1:0", "\"scale\" 3:0"]
    );
}

#[test]
fn completion_knows_the_scope_even_in_unfinished_code() {
    let mut editor = editing(&PROGRAM[..PROGRAM.find("twice(root)").unwrap()]);
    let offered = editor.completions(6, 15);
    let has = |name: &str| offered.iter().any(|label| label == name);
    assert_eq!(["root", "i", "N", "twice", "sqrt", "f32x4", "forall"].map(has), [true; 7]);
    assert_eq!(["a", "scale"].map(has), [false; 2]);
    let methods = ["zero", "clamp", "wrap", "mirror", "reflect", "fill", "split"];
    assert_eq!(editor.completions(5, 36), methods);
    assert_eq!(editor.completions(0, 8), [""; 0]);
}

#[test]
fn formatting_replaces_the_text_unless_it_is_broken() {
    let mut editor = editing("type  A=f32;");
    assert_eq!(editor.ask("formatting", "a.qn", 0, 0)[0]["newText"], "type A = f32;\n");
    editor.change("a.qn", "type A=");
    assert_eq!(editor.ask("formatting", "a.qn", 0, 0), Value::Null);
}

#[test]
fn every_stage_of_typing_gets_an_answer() {
    let mut editor = editing("");
    for (end, _) in PROGRAM.char_indices() {
        let typed = &PROGRAM[..end];
        editor.change("a.qn", typed);
        for what in ["hover", "definition", "documentSymbol", "formatting"] {
            editor.ask(what, "a.qn", typed.matches('\n').count(), 999);
        }
    }
    assert_eq!(editor.diagnostics("a.qn"), [""; 0]);
}

#[test]
fn bad_requests_get_errors() {
    let mut editor = Editor::start();
    assert_eq!(editor.request("textDocument/hover", json!({})), Err(-32602));
    assert_eq!(editor.request("textDocument/unheardOf", json!({})), Err(-32601));
    assert_eq!(editor.ask("hover", "unopened.qn", 0, 0), Value::Null);
}

const PARTS: &str = "\
struct Ray {
    /// Where it starts.
    origin: f32,
    reach: f32,
}

fn root<T>(x: T) -> T { sqrt(x) }

map trace(ray: Ray) -> f32 { root(ray.origin) + f32::MAX }
";

#[test]
fn fields_and_generics_are_symbols() {
    let mut editor = editing(PARTS);
    assert_eq!(editor.hover(8, 40), "```quern\norigin: f32\n```\n\nWhere it starts.");
    assert_eq!(start(&editor.ask("definition", "a.qn", 8, 40)), "2:4");
    assert_eq!(each(&editor.ask("references", "a.qn", 6, 8), start), ["6:8", "6:14", "6:20"]);
    assert_eq!(editor.completions(8, 38), ["origin", "reach"]);
    assert!(editor.completions(8, 53).contains(&"EPSILON".to_owned()));
}

#[test]
fn a_mistake_in_an_imported_generic_marks_the_call() {
    let mut editor = Editor::start();
    editor.open("lib.qn", "fn root<T>(x: T) -> T { sqrt(x) }\n");
    editor.open("a.qn", "import \"lib.qn\";\nmap m(a: i32) -> i32 { root(a) }\n");
    assert_eq!(editor.diagnostics("a.qn"), ["E0205 1:23"]);
}
