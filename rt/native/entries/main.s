# The `main` of a harness. A program's own wins over it.
    .section memrezz_text, "ax", @progbits
    .weak main
    .type main, @function
main:
    jmp __memrezz_harness_main@PLT
    .size main, . - main

    .section .note.GNU-stack, "", @progbits
