//! The command's code is a library, because Cargo can start on one while its dependencies are
//! still being optimised.

fn main() -> std::process::ExitCode {
    graphrun::run()
}
