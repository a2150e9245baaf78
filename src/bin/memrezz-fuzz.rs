//! The fuzzer.

fn main() -> std::process::ExitCode {
    memrezz_target::verdict::use_llvm(env!("MEMREZZ_LLVM_PROGRAMS").as_ref());
    memrezz_engine::main(include_bytes!(concat!(env!("OUT_DIR"), "/companion-server.so")))
}
