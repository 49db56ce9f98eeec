//! The `quern` command.

fn main() -> std::process::ExitCode {
    quern::cli::main()
}
