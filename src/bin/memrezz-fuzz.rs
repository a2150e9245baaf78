//! The fuzzer.

fn main() -> std::process::ExitCode {
    memrezz_fuzzer::main(include_bytes!(concat!(env!("OUT_DIR"), "/companion-server.so")))
}
