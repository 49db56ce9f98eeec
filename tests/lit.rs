//! Runs each file under `tests/lit` that has `RUN:` lines, in the manner of LLVM's lit.
//!
//! The lines make one bash script, which stops at the first failure, even within a pipeline. It
//! runs in an empty folder, with `quern`, `FileCheck` and LLVM's other tools on its `PATH`. A line
//! that ends in `\` goes on in the next `RUN:` line.
//!
//! | Write | For |
//! | --- | --- |
//! | `%s`, `%S`, `%root` | The file, its folder, and the repository |
//! | `%t` | A path that does not exist yet, in the test's own folder |
//! | `%run` | `quern run` on a route. The file becomes three tests, one for each |
//! | `%opencl` | The same, but the line is left out on the `reference` route |
//! | `%once` | At the start of a line that no route affects: it runs only on `source` |
//! | `%route` | `REFERENCE`, `SOURCE` or `SPIRV`, to use as a check prefix |
//! | `%%` | `%` |
//! | `not COMMAND` | Wants exit status 1, so a panic does not satisfy it |
//! | `exits N COMMAND` | Wants exit status `N` |
//! | `REQUIRES: llvm, spirv-val` | Needs the `llvm` feature, or these programs |

#[expect(dead_code, reason = "the integration tests use the rest")]
mod support;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use libtest_mimic::{Arguments, Completion, Failed, Trial};

use support::Route;

/// Unlike LLVM's own `not`, this one is not satisfied by a panic.
const PRELUDE: &str = r#"
set -euo pipefail
exits() {
    local wanted=$1 status=0
    "${@:2}" || status=$?
    [ "$status" = "$wanted" ] || { echo "exit status $status, wanted $wanted" >&3; exit 1; }
}
not() { exits 1 "$@"; }
exec 3>&2
"#;

/// Ends a script that hangs.
const TIME_LIMIT: &str = "300s";

fn main() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/lit");
    let trials = files(&root).into_iter().flat_map(|path| trials(&root, path)).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

/// Every file at any depth, in order, except in the folders called `inputs`.
fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).expect("the folder can be read");
    let mut paths: Vec<_> = entries.map(|entry| entry.expect("it can be listed").path()).collect();
    paths.sort();
    let within = |path: PathBuf| if path.is_dir() { files(&path) } else { vec![path] };
    paths.into_iter().filter(|path| !path.ends_with("inputs")).flat_map(within).collect()
}

/// One trial for each route that the file's script asks for, or a single one if it names none.
fn trials(root: &Path, path: PathBuf) -> Vec<Trial> {
    let name = path.strip_prefix(root).expect("it is under the root").display().to_string();
    let test = Test::read(path);
    let mentions = |word| test.commands.iter().any(|command| command.contains(word));
    let routes = match (mentions("%run"), mentions("%opencl")) {
        (true, _) => &Route::ALL[..],
        (false, true) => &Route::ALL[1..],
        (false, false) => &[],
    };
    let trial = |name: String, route| {
        let test = test.clone();
        Trial::ignorable_test(name.clone(), move || test.run(&name, route))
    };
    if routes.is_empty() {
        return vec![trial(name, None)];
    }
    routes.iter().map(|&route| trial(format!("{name}:{}", route.name()), Some(route))).collect()
}

#[derive(Clone)]
struct Test {
    path: PathBuf,
    commands: Vec<String>,
    /// `llvm` for the Cargo feature, or the name of a program.
    requirements: Vec<String>,
}

impl Test {
    fn read(path: PathBuf) -> Self {
        let bytes = fs::read(&path).expect("the file can be read");
        let text = String::from_utf8_lossy(&bytes);
        let directives =
            |keyword| text.lines().filter_map(move |line| Some(line.split_once(keyword)?.1.trim()));
        let script = directives("RUN:").collect::<Vec<_>>().join("\n").replace("\\\n", " ");
        let requirements = directives("REQUIRES:").flat_map(|list| list.split(','));
        let requirements = requirements.map(|word| word.trim().to_owned()).collect();
        Self { path, commands: script.lines().map(str::to_owned).collect(), requirements }
    }

    fn run(&self, name: &str, route: Option<Route>) -> Result<Completion, Failed> {
        if self.commands.is_empty() {
            return Err(
                "it has no RUN: line. A file that tests only read belongs in `inputs`".into()
            );
        }
        if let Some(missing) = self.missing(route) {
            support::skip(name, &missing)?;
            return Ok(Completion::ignored());
        }
        let folder = tempfile::tempdir()?;
        let route = route.unwrap_or(Route::Source);
        let output = route
            .command("timeout")
            .args([TIME_LIMIT, "bash", "-c", &self.script(route, folder.path())])
            .current_dir(&folder)
            .stdin(Stdio::null())
            .output()?;
        if output.status.success() {
            return Ok(Completion::Completed);
        }
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
        Err(format!("{stderr}{stdout}{}", output.status).into())
    }

    fn missing(&self, route: Option<Route>) -> Option<String> {
        let is_met = |requirement: &&str| match *requirement {
            "llvm" => cfg!(feature = "llvm"),
            program => support::is_installed(program),
        };
        let mut requirements = self.requirements.iter().map(String::as_str).chain(["FileCheck"]);
        let unmet = requirements.find(|it| !is_met(it)).map(|it| format!("`{it}`"));
        unmet.or_else(|| Some(route?.obstacle()?.to_owned()))
    }

    fn script(&self, route: Route, scratch: &Path) -> String {
        let path = |path: &Path| quote(&path.display().to_string());
        let run = format!("quern run {}", route.flag());
        let substitutions = [
            ("%%", "%".to_owned()),
            ("%run", run.clone()),
            ("%opencl", run),
            ("%once ", String::new()),
            ("%route", route.name().to_uppercase()),
            ("%root", path(Path::new(env!("CARGO_MANIFEST_DIR")))),
            ("%s", path(&self.path)),
            ("%S", path(self.path.parent().expect("a file is in a folder"))),
            ("%t", path(&scratch.join("t"))),
        ];
        let applies = |command: &&String| {
            (route != Route::Reference || !command.contains("%opencl"))
                && (route == Route::Source || !command.starts_with("%once "))
        };
        let lines = self.commands.iter().filter(applies).map(|command| {
            let command = substitute(command, &substitutions);
            // `set -e` alone would overlook a failure on the left of `&&`.
            let report = format!("{{ echo failed: {} >&2; exit 1; }}", quote(&command));
            format!("trap {} ERR\n{command}\n[ $? = 0 ] || {report}\n", quote(&report))
        });
        PRELUDE.to_owned() + &lines.collect::<String>()
    }
}

fn substitute(mut rest: &str, substitutions: &[(&str, String)]) -> String {
    let mut done = String::new();
    while let Some(at) = rest.find('%') {
        let found = substitutions.iter().find(|(word, _)| rest[at..].starts_with(word));
        let (word, meaning) = found.map_or(("%", "%"), |(word, meaning)| (word, meaning));
        done.extend([&rest[..at], meaning]);
        rest = &rest[at + word.len()..];
    }
    done + rest
}

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
