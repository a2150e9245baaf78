//! The fuzzer. A harness carries a copy of it, for when it is given libFuzzer's flags.

fn main() -> std::process::ExitCode {
    memrezz_target::verdict::use_llvm(env!("MEMREZZ_LLVM_PROGRAMS").as_ref());
    if memrezz_libfuzzer::is_started_by_harness() {
        return memrezz_libfuzzer::main();
    }
    memrezz_engine::main(include_bytes!(concat!(env!("OUT_DIR"), "/companion-server.so")))
}
