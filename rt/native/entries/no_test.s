# The last resort of a link that names libFuzzer's archive. A program with its own `main`, such as
# a build system's probe for that archive, needs no harness.
    .section memrezz_text, "ax", @progbits
    .globl LLVMFuzzerTestOneInput
    .type LLVMFuzzerTestOneInput, @function
LLVMFuzzerTestOneInput:
    ud2
    .size LLVMFuzzerTestOneInput, . - LLVMFuzzerTestOneInput

    .section .note.GNU-stack, "", @progbits
