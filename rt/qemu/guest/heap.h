// Asking the plugin for objects.
#pragma once

#include "guest.h"

enum { MIN_ALIGNMENT = 16 };
// For a `free` that is not told the size.
#define ANY_SIZE SIZE_MAX

// QEMU lets system calls use only the memory that the guest has mapped or protected.
__attribute__((noinline)) static void expose(word start, word size) {
  system_call(SYS_MPROTECT, start, size, PROT_READ | PROT_WRITE, 0);
  hypercall(HYPERCALL_EXPOSED, start, size, 0);
}

INLINE void *request(word operation, word a, word b, word c) {
  struct call call;
  call.arguments[0] = a;
  call.arguments[1] = b;
  call.arguments[2] = c;
  word object = send(&call, operation);
  if (call.arguments[1])
    expose(call.arguments[0], call.arguments[1]);
  return (void *)object;
}
