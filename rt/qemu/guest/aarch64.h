// What is particular to aarch64.
#pragma once

enum {
  SYS_OPENAT = 56,
  SYS_CLOSE = 57,
  SYS_EXIT_GROUP = 94,
  SYS_SIGALTSTACK = 132,
  SYS_RT_SIGACTION = 134,
  SYS_RT_SIGPROCMASK = 135,
  SYS_BRK = 214,
  SYS_MUNMAP = 215,
  SYS_MPROTECT = 226,
};

INLINE word system_call(word number, word a, word b, word c, word d) {
  register word x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
  register word x2 __asm__("x2") = c, x3 __asm__("x3") = d;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
  return x0;
}

INLINE void ring_doorbell(void *call, word operation) {
  __asm__ volatile("sttr %1, [%0]" : : "r"(call), "r"(operation) : "memory");
}

// QEMU translates a block anew for each kind of branch. `ret` is the kind that direct ones are.
__attribute__((noreturn)) INLINE void jump_to(word address) {
  __asm__ volatile("ret %0" : : "r"(address) : "memory");
  __builtin_unreachable();
}

INLINE void write_jump(uint8_t *code, word target) {
  enum { REACH = 1 << 27 };
  uint32_t *instructions = (uint32_t *)code;
  word distance = target - (word)code;
  if (distance + REACH < (word)2 * REACH) {
    instructions[0] = 0x14000000 | (distance >> 2 & 0x3FFFFFF);
  } else {
    instructions[0] = 0x58000050; // ldr x16, .+8
    instructions[1] = 0xD61F0200; // br x16
    __builtin_memcpy_inline(instructions + 2, &target, 8);
  }
}

// The rounding mode and the exceptions, which `longjmp` leaves alone.
struct float_state {
  word control, status;
};

INLINE void save_float_state(struct float_state *state) {
  __asm__ volatile("mrs %0, fpcr; mrs %1, fpsr" : "=r"(state->control), "=r"(state->status));
}

INLINE void restore_float_state(const struct float_state *state) {
  __asm__ volatile("msr fpcr, %0; msr fpsr, %1" : : "r"(state->control), "r"(state->status));
}

// glibc's `jmp_buf` holds it mixed with a secret.
INLINE word mixed_stack_pointer(const word *buffer) { return buffer[13]; }
