//! The fuzzer.

fn main() -> std::process::ExitCode {
    memrezz_triage::use_llvm(env!("MEMREZZ_LLVM_PROGRAMS").as_ref());
    memrezz_fuzzer::main(include_bytes!(concat!(env!("OUT_DIR"), "/companion-server.so")))
}
