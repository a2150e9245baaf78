// What is particular to x86-64.
#pragma once

enum {
  SYS_CLOSE = 3,
  SYS_MPROTECT = 10,
  SYS_MUNMAP = 11,
  SYS_BRK = 12,
  SYS_RT_SIGACTION = 13,
  SYS_RT_SIGPROCMASK = 14,
  SYS_SIGALTSTACK = 131,
  SYS_EXIT_GROUP = 231,
  SYS_OPENAT = 257,
};

INLINE word system_call(word number, word a, word b, word c, word d) {
  register word fourth __asm__("r10") = d;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(a), "S"(b), "d"(c), "r"(fourth)
                   : "rcx", "r11", "memory");
  return number;
}

INLINE void ring_doorbell(void *call, word operation) {
  __asm__ volatile("movnti %1, (%0)" : : "r"(call), "r"(operation) : "memory");
}

__attribute__((noreturn)) INLINE void jump_to(word address) {
  __asm__ volatile("jmp *%0" : : "r"(address) : "memory");
  __builtin_unreachable();
}

INLINE void write_jump(uint8_t *code, word target) {
  enum { NEAR_SIZE = 5 };
  word distance = target - (word)code - NEAR_SIZE;
  if ((word)(int32_t)distance == distance) {
    code[0] = 0xE9;
    __builtin_memcpy_inline(code + 1, &distance, 4);
  } else {
    // movabs $target, %rax; jmp *%rax
    __builtin_memcpy_inline(code, "\x48\xB8", 2);
    __builtin_memcpy_inline(code + 2, &target, 8);
    __builtin_memcpy_inline(code + 10, "\xFF\xE0", 2);
  }
}

// The rounding modes and the exceptions, which `longjmp` leaves alone.
struct float_state {
  uint8_t x87[28];
  uint32_t sse;
};

INLINE void save_float_state(struct float_state *state) {
  __asm__ volatile("fnstenv %0; fldenv %0; stmxcsr %1" : "=m"(state->x87), "=m"(state->sse));
}

INLINE void restore_float_state(const struct float_state *state) {
  __asm__ volatile("fldenv %0; ldmxcsr %1" : : "m"(state->x87), "m"(state->sse));
}

// glibc's `jmp_buf` holds it mixed with a secret.
INLINE word mixed_stack_pointer(const word *buffer) {
  return __builtin_rotateright64(buffer[6], 17);
}
