//! The C, Python and Rust hosts: the cases that they share with `quern run`, and their examples.

mod c;
mod cases;
mod formats;
mod mocked;
mod python;
mod released;
mod rust;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use pretty_assertions::assert_eq;
use tempfile::TempDir;

use crate::support::{self, Route};

/// What each of the three examples prints.
const EXAMPLE_OUTPUT: &str = "middle row: [2.0, 4.0, 2.0]
kernels.qn:17:16: index 3 is out of range for axis 0 of `x`, whose extent is 3
";

/// A copy of one of the repository's folders, to build in.
struct Project(TempDir);

impl Project {
    fn copy_of(folder: &str) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        copy_sources(&repository().join(folder), project.0.path());
        project
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.path().join(file)).unwrap()
    }

    fn write(&self, file: &str, text: &str) {
        let path = self.0.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// A program and its arguments, which whitespace separates.
    fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Route::Source.command(words.next().unwrap());
        command.args(words).current_dir(&self.0);
        command
    }

    /// As [`Self::command`], for a host that opens a device. `QUERN_TEST_RUNNER` may name a program
    /// to start it through, for a driver that the compilers and linkers must not see.
    fn host(&self, line: &str) -> Command {
        let Ok(runner) = env::var("QUERN_TEST_RUNNER") else { return self.command(line) };
        let mut command = Route::Source.command(&runner);
        command.args(line.split_whitespace()).current_dir(&self.0);
        command
    }

    /// The standard output of a command that must succeed.
    fn run(&self, line: &str) -> String {
        succeed(&mut self.command(line))
    }
}

fn repository() -> PathBuf {
    env!("CARGO_MANIFEST_DIR").into()
}

/// Leaves behind whatever was built there by hand.
fn copy_sources(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_file() {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        } else if entry.file_name() == "src" {
            copy_sources(&entry.path(), &to.join("src"));
        }
    }
}

fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success(), "{command:?}: {}\n{stdout}{stderr}", output.status);
    stdout
}

/// The standard error of a command that must fail.
fn fail(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(!output.status.success(), "{command:?} succeeded");
    String::from_utf8(output.stderr).unwrap()
}

/// Whether a test that needs a device and these programs can run. If not, it says so.
fn can_run(test: &str, programs: &[&str]) -> bool {
    let absent = programs.iter().copied().find(|program| !support::is_installed(program));
    let missing = absent.or_else(|| Route::Source.obstacle());
    missing.inspect(|missing| support::skip(test, missing).unwrap()).is_none()
}

/// As [`can_run`], for a Python that has these modules.
fn has_python(test: &str, modules: &[&str]) -> bool {
    let missing = modules.iter().find(|module| !support::python_has(module));
    missing.inspect(|it| support::skip(test, &format!("Python with {it}")).unwrap()).is_none()
}

#[test]
fn quern_run_on_a_bundle_agrees_with_the_cases() {
    if !can_run("the shared cases of `quern run`", &[]) {
        return;
    }
    let project = Project::copy_of("tests/hosts");
    project.run("quern build kernels.qn --target cpu -o kernels.qnb");
    for case in cases::all(&project) {
        let mut run = project.host(&format!("quern run kernels.qnb --kernel {}", case.entry));
        run.args(
            case.given().map(|(parameter, text)| format!("--input={}={text}", parameter.name)),
        );
        if let Some(message) = case.outcome.strip_prefix("fails ") {
            // The command shows the position apart from the message, above the line of source.
            let located = message.split_once(": ").filter(|_| message.starts_with("kernels.qn:"));
            let (position, message) = located.unwrap_or(("", message));
            let (shown, mut parts) = (fail(&mut run), message.split("; in "));
            let message = parts.next().unwrap();
            assert!(parts.all(|call| shown.contains(call)), "{shown}");
            assert_eq!(shown.lines().next().unwrap(), format!("error: {message}"));
            assert!(shown.contains(position), "{shown}");
        } else {
            assert_eq!(cases::gives(succeed(&mut run).lines()), case.outcome);
        }
    }
}
