// Tells the shadow stack about `longjmp`, which leaves frames without returning from them.
#include "guest.h"

enum { AT_RANDOM = 25 };

IMPORT word getauxval(word type);

static void (*original)(word *buffer, int value);

void watch_jumps(void) { original = next_definition("siglongjmp"); }

// In glibc, these are all one function.
EXPORT void siglongjmp(word *buffer, int value) {
  // Its secret is the second half of the kernel's random bytes.
  word secret;
  __builtin_memcpy_inline(&secret, (const word *)getauxval(AT_RANDOM) + 1, sizeof secret);
  hypercall(HYPERCALL_UNWIND, mixed_stack_pointer(buffer) ^ secret, 0, 0);
  original(buffer, value);
}

EXPORT typeof(siglongjmp) longjmp __attribute__((alias("siglongjmp")));
EXPORT typeof(siglongjmp) _longjmp __attribute__((alias("siglongjmp")));
EXPORT typeof(siglongjmp) __longjmp_chk __attribute__((alias("siglongjmp")));
