// Overwrites the entries of the C library's functions with jumps to this library's.
#pragma once

#include "guest.h"

struct jump {
  uint8_t *code;
  word target;
};

// Only glibc has this. Another C library's functions are left as they are.
INLINE void *glibc_landmark(void) { return next_definition("__libc_ifunc_impl_list"); }

// Or null: a library that comes before glibc may have a function of the same name.
INLINE uint8_t *glibc_definition(const char *name, const void *landmark) {
  uint8_t *code = next_definition(name);
  return code && hypercall(HYPERCALL_SAME_MODULE, (word)code, (word)landmark, 0) ? code : NULL;
}

// Of two jumps at one place, the later stays.
INLINE void write_jumps(const struct jump *jumps, const struct jump *end) {
  enum { LONGEST_JUMP = 16 };
  word first = UINTPTR_MAX, last = 0;
  for (const struct jump *jump = jumps; jump < end; jump++) {
    first = (word)jump->code < first ? (word)jump->code : first;
    last = (word)jump->code > last ? (word)jump->code : last;
  }
  word start = first & -(word)PAGE, size = last + LONGEST_JUMP - start;
  if (jumps == end || system_call(SYS_MPROTECT, start, size, PROT_READ | PROT_WRITE | PROT_EXEC, 0))
    return;
  for (const struct jump *jump = jumps; jump < end; jump++)
    write_jump(jump->code, jump->target);
  system_call(SYS_MPROTECT, start, size, PROT_READ | PROT_EXEC, 0);
}
