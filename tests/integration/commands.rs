//! The commands in the manual print what it shows. `docs/testing.md` has the conventions.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use itertools::Itertools;
use pretty_assertions::StrComparison;

use crate::pages::{ROOT, blocks, file_name, pages};
use crate::support::{Route, python_has, skip};

/// Their output depends on the machine, so they need only succeed.
const MEASURING: [&str; 3] = ["quern bench", "quern tune", "quern devices"];
/// With one of these, `quern run` needs a driver, or has too much data to interpret. All else runs
/// on the reference device.
const FOR_A_DRIVER: [&str; 6] = ["--verify", "--via", "--global", "--device", ".qnb", ".jpg"];
const ANYTHING: &str = "...";

#[test]
fn each_command_prints_what_is_shown() {
    let (mut count, mut failures) = (0, Vec::new());
    for (name, page) in pages() {
        let folder = tempfile::tempdir().unwrap();
        for shared in ["examples", "benches"] {
            symlink(Path::new(ROOT).join(shared), folder.path().join(shared)).unwrap();
        }
        'page: for (language, text) in blocks(&page) {
            if let Some(file) = file_name(text) {
                fs::write(folder.path().join(file), text).unwrap();
            }
            for (command, shown) in session(if language == "console" { text } else { "" }) {
                let lacks_module = command.starts_with("python") && !python_has("pyopencl");
                let missing = lacks_module.then_some("Python with pyopencl");
                if let Some(missing) = missing.or_else(|| route(command).obstacle()) {
                    skip(&format!("the rest of {name}, from `{command}`"), missing).unwrap();
                    break 'page;
                }
                count += 1;
                let failure = check(command, &shown, folder.path()).err();
                failures.extend(failure.map(|why| format!("{name}: $ {command}\n{why}")));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(count > 0);
}

#[test]
fn commands_that_are_not_run_use_only_flags_that_exist() {
    let mut count = 0;
    for (name, page) in pages() {
        for (_, text) in blocks(&page).filter(|(language, _)| *language == "sh") {
            for line in text.replace("\\\n", " ").lines().filter(|it| it.starts_with("quern ")) {
                let command = line.split(['#', '|', '<', '>', ';', '&']).next().unwrap();
                // A tuning file is read as its flag is parsed.
                let script = format!(
                    r#"echo '{{"version":2,"results":[]}}' >tuning.json; {command} --help"#
                );
                let folder = tempfile::tempdir().unwrap();
                let mut bash = Route::Reference.command("bash");
                let output = bash.args(["-c", &script]).current_dir(&folder).output();
                let output = output.unwrap();
                let complaint = String::from_utf8_lossy(&output.stderr);
                assert!(output.status.success(), "{name}: {line}\n{complaint}");
                count += 1;
            }
        }
    }
    assert!(count > 0);
}

#[test]
fn the_manual_names_every_command_and_flag() {
    let manual = pages().map(|(_, page)| page).join("");
    let help = |words: &[&str]| {
        let output = Route::Reference.command("quern").args(words).arg("-h").output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    let overview = help(&[]);
    let listed = overview.lines().skip_while(|line| *line != "Commands:").skip(1);
    let listed = listed.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    let commands = listed.filter_map(|line| line.split_whitespace().next()).collect_vec();
    assert!(commands.contains(&"run"), "{overview}");
    let mut names = Vec::new();
    for command in commands.into_iter().filter(|command| *command != "help") {
        names.push(format!("quern {command}"));
        let text = help(&[command]);
        let words = text.split(|c: char| !c.is_alphanumeric() && c != '-');
        names.extend(words.filter(|word| word.starts_with("--")).map(str::to_owned));
    }
    let missing = names.iter().unique().filter(|name| !manual.contains(*name)).collect_vec();
    assert!(missing.is_empty(), "the manual lacks {missing:?}");
}

#[test]
fn dots_stand_for_part_of_a_line_or_for_whole_lines() {
    assert!(lines_match(&["a...c...", "...", "z"], &["abcd", "x", "y", "z"]));
    assert!(lines_match(&["a", "..."], &["a"]));
    assert!(!lines_match(&["a...c"], &["ab", "c"]));
    assert!(!lines_match(&["a...a"], &["a"]));
    assert!(!lines_match(&["...", "z"], &["z", "y"]));
    assert!(!lines_match(&[], &["a"]));
}

/// Each command of a `console` block, with the lines under it.
fn session(mut block: &str) -> Vec<(&str, Vec<&str>)> {
    let mut commands = Vec::new();
    while !block.is_empty() {
        let rest = block.strip_prefix("$ ").unwrap_or_else(|| panic!("no command in:\n{block}"));
        let (entry, later) = rest.split_at(rest.find("\n$ ").map_or(rest.len(), |at| at + 1));
        let mut ends = entry.match_indices('\n').map(|(at, _)| at);
        let end = ends.find(|&at| !entry[..at].ends_with('\\')).unwrap_or(entry.len());
        commands.push((&entry[..end], entry[end..].lines().skip(1).collect()));
        block = later;
    }
    commands
}

fn is_measuring(command: &str) -> bool {
    MEASURING.iter().any(|it| command.starts_with(it))
}

fn route(command: &str) -> Route {
    let runs_on_a_driver =
        command.starts_with("quern run") && FOR_A_DRIVER.iter().any(|it| command.contains(it));
    if command.contains("spirv") || command.contains(".spv") {
        Route::Spirv
    } else if runs_on_a_driver || is_measuring(command) || command.starts_with("python") {
        Route::Source
    } else {
        Route::Reference
    }
}

fn check(command: &str, shown: &[&str], folder: &Path) -> Result<(), String> {
    let route = route(command);
    let mut bash = route.command("bash");
    bash.args(["-o", "pipefail", "-c", &format!("exec 2>&1\n{command}")]).current_dir(folder);
    if route == Route::Reference {
        bash.env("QUERN_DEVICE", "reference");
    }
    let output = bash.output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    let printed = printed.lines().map(str::trim_end).collect_vec();
    let shown = shown.iter().map(|line| line.trim_end()).collect_vec();
    let should_fail = shown.iter().any(|line| line.starts_with("error"));
    if output.status.success() != should_fail
        && (is_measuring(command) || lines_match(&shown, &printed))
    {
        return Ok(());
    }
    let (shown, printed) = (shown.join("\n"), printed.join("\n"));
    Err(format!("{}\n{}", output.status, StrComparison::new(&shown, &printed)))
}

fn lines_match(shown: &[&str], printed: &[&str]) -> bool {
    match (shown, printed) {
        ([ANYTHING, rest @ ..], _) => (0..=printed.len()).any(|n| lines_match(rest, &printed[n..])),
        ([first, rest @ ..], [line, later @ ..]) => {
            line_matches(first, line) && lines_match(rest, later)
        }
        _ => shown.is_empty() && printed.is_empty(),
    }
}

fn line_matches(shown: &str, printed: &str) -> bool {
    let Some((start, rest)) = shown.split_once(ANYTHING) else { return shown == printed };
    printed.strip_prefix(start).is_some_and(|tail| {
        (0..=tail.len()).filter_map(|at| tail.get(at..)).any(|tail| line_matches(rest, tail))
    })
}
