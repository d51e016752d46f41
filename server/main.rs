//! The `convene` executable.

fn main() -> std::process::ExitCode {
    convene::main()
}
