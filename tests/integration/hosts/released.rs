//! Programs that were written against the first release, and must never be edited.

#[path = "../../hosts/released/library.rs"]
mod library;

use super::{Project, c, can_run, has_python, succeed};

fn project(output: &str) -> Project {
    let project = Project::copy_of("tests/hosts/released");
    project.write("cases.inc", "");
    project.run(&format!("quern build kernels.qn -O0 --target cpu -o {output}"));
    project
}

#[test]
fn the_c_program_runs() {
    if can_run("the released C program", &["gcc"]) {
        let project = project("kernels.h");
        let warnings = format!("{} -Wno-unused-function", c::WARNINGS);
        project.run(&format!("gcc -std=c99 {warnings} driver.c -o driver -lOpenCL"));
        succeed(&mut project.host("./driver"));
    }
}

#[test]
fn the_python_program_runs() {
    let test = "the released Python program";
    if can_run(test, &[]) && has_python(test, &["pyopencl"]) {
        succeed(&mut project("kernels.py").host("python3 driver.py"));
    }
}

#[test]
fn the_rust_program_runs() -> Result<(), Box<dyn std::error::Error>> {
    if can_run("the released Rust program", &[]) { library::main() } else { Ok(()) }
}
