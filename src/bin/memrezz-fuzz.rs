//! The fuzzer.

fn main() -> std::process::ExitCode {
    memrezz_fuzzer::main()
}
