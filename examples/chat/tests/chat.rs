//! Runs the command on a tiny seeded model, offline. It needs the Python of `scripts/setup --tests`.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use pretty_assertions::assert_eq;
use serde_json::Value;
use tempfile::TempDir;

/// A folder with the model in `tiny`.
struct Workshop(TempDir);

impl Workshop {
    fn new() -> Self {
        let workshop = Self(tempfile::tempdir().unwrap());
        workshop.python("tests/tiny.py", &["tiny"]);
        workshop
    }

    fn run(&self, command: &mut Command) -> Output {
        let command = command.current_dir(&self.0).env("QUERN_FALLBACK", "off");
        command.env("QUERN_CACHE", "off").env("PYTHONDONTWRITEBYTECODE", "1").output().unwrap()
    }

    fn python(&self, script: &str, arguments: &[&str]) {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join(script);
        let output = self.run(Command::new("python3").arg(script).args(arguments));
        assert!(output.status.success(), "{output:?}");
    }

    fn chat(&self, model: &str, prompt: &str, flags: &str) -> Output {
        let mut chat = Command::new(env!("CARGO_BIN_EXE_chat"));
        self.run(chat.args(["--model", model, prompt]).args(flags.split_whitespace()))
    }

    /// The trace of an answer whose logits match NumPy's, and what the command said of it.
    fn checked(&self, model: &str, prompt: &str, flags: &str) -> (Value, String) {
        let output = self.chat(model, prompt, &format!("--endless --trace trace.json {flags}"));
        assert!(output.status.success(), "{output:?}");
        let gguf = Some(model).filter(|it| it.ends_with(".gguf"));
        self.python("numpy_llama.py", &[&["tiny", "trace.json"], gguf.as_slice()].concat());
        let trace = serde_json::from_slice(&self.read("trace.json")).unwrap();
        (trace, String::from_utf8(output.stderr).unwrap())
    }

    fn refuses(&self, model: &str, prompt: &str, flags: &str, cause: &str) {
        let output = self.chat(model, prompt, flags);
        let complaint = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{complaint}");
        assert!(complaint.starts_with("error: ") && complaint.contains(cause), "{complaint}");
    }

    fn read(&self, file: &str) -> Vec<u8> {
        fs::read(self.0.path().join(file)).unwrap()
    }

    fn write(&self, file: &str, bytes: &[u8]) {
        fs::write(self.0.path().join(file), bytes).unwrap();
    }
}

/// How far below the greatest logit that of each token was.
fn shortfalls(trace: &Value) -> Vec<f32> {
    let steps: Vec<(usize, Vec<f32>)> = serde_json::from_value(trace["steps"].clone()).unwrap();
    let greatest = |logits: &[f32]| logits.iter().copied().fold(f32::MIN, f32::max);
    steps.iter().map(|(token, logits)| greatest(logits) - logits[*token]).collect()
}

#[test]
fn safetensors_in_two_shards_answer_a_prompt_of_two_batches_until_the_context_is_full() {
    let workshop = Workshop::new();
    workshop.python("tests/tiny.py", &["shards", "2"]);
    let (trace, said) = workshop.checked("shards", &"a thin é ".repeat(39), "--temperature 0");
    assert_eq!(trace["prompt"].as_array().unwrap().len(), 314);
    assert_eq!(shortfalls(&trace), [0.0; 7]);
    assert!(said.contains("`attn_q` is copied"), "{said}");
}

#[test]
fn blocks_are_bound_where_they_lie_and_tokens_are_drawn_from_above_min_p() {
    let workshop = Workshop::new();
    workshop.python("convert.py", &["tiny", "Q4_0", "q4.gguf"]);
    let flags = "--tokens 40 --temperature 2 --min-p 0.6";
    let (trace, said) = workshop.checked("q4.gguf", " in the rain ", flags);
    assert_eq!(trace["prompt"].to_string(), "[1,262,261,223,84,67,262,0,2]");
    let most = shortfalls(&trace).into_iter().fold(0.0, f32::max);
    assert!(most > 0.5 && most <= -2.0 * 0.6f32.ln(), "{most}");
    assert!(!said.contains("copied") && said.contains("then 39 tokens at"), "{said}");
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let workshop = Workshop::new();
    workshop.refuses(
        "tiny",
        &"x".repeat(318),
        "",
        "has 321 tokens, but the model's context is 320",
    );
    workshop.refuses("tiny", "", "--raw", "the prompt is empty");
    workshop.refuses("tiny", "x", "--min-p 2", "from 0 to 1");
    workshop.refuses("absent", "x", "", "cannot read `absent`");
    workshop.refuses("tiny/0.safetensors", "x", "", "name their folder");

    workshop.python("convert.py", &["tiny", "Q5_0", "q5.gguf"]);
    workshop.refuses("q5.gguf", "x", "", "is Q5_0, but only F32, F16, BF16, Q8_0 and Q4_0");

    workshop.python("convert.py", &["tiny", "F16", "f16.gguf"]);
    for (model, file) in [("f16.gguf", "f16.gguf"), ("tiny", "tiny/0.safetensors")] {
        let whole = workshop.read(file);
        for length in [whole.len() - 40, 2000, 6] {
            workshop.write(file, &whole[..length]);
            workshop.refuses(model, "x", "", "is truncated");
        }
    }
}
