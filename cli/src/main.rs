//! The `cubelens` command.

fn main() -> std::process::ExitCode {
    cubelens_cli::main(std::env::args_os().collect()).into()
}
