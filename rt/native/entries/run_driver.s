# The member of an archive, so that only a program which calls it is a harness, and gets the engine.
    .section memrezz_text, "ax", @progbits
    .globl LLVMFuzzerRunDriver, __memrezz_uses_run_driver
    .type LLVMFuzzerRunDriver, @function
LLVMFuzzerRunDriver:
__memrezz_uses_run_driver:
    # Only for the reference.
    leaq __memrezz_engine(%rip), %rax
    jmp __memrezz_run_driver@PLT
    .size LLVMFuzzerRunDriver, . - LLVMFuzzerRunDriver

    .section .note.GNU-stack, "", @progbits
