// What abi/src/emulation.rs defines and explains. A test there compares the two.
#pragma once

#define GUEST_FD 191
#define GUEST_PATH "/proc/self/fd/191"
#define TRANSLATED_SIGNAL 30
#define SYS_NEXT_ORDER 20000
#define CALL_MARK 1836217722

enum {
  HYPERCALL_HELLO,
  HYPERCALL_ALLOCATE,
  HYPERCALL_ALLOCATE_ZEROED,
  HYPERCALL_REALLOCATE,
  HYPERCALL_FREE,
  HYPERCALL_USABLE_SIZE,
  HYPERCALL_EXPOSED,
  HYPERCALL_SAME_MODULE,
  HYPERCALL_FAULT,
  HYPERCALL_UNWIND,
  HYPERCALL_SUSPENDS,
  HYPERCALL_GREET,
  HYPERCALL_END_RUN,
  HYPERCALL_FUNCTION,
};

enum {
  ORDER_RUN,
  ORDER_TRANSLATE,
  ORDER_UNMAP,
  ORDER_SET_BREAK,
  ORDER_RESET_SIGNALS,
};

enum {
  FAMILY_MALLOC,
  FAMILY_NEW,
  FAMILY_NEW_ARRAY,
};

// clang-format off
#define FUNCTIONS(X) \
  X(memcpy) X(memmove) X(mempcpy) X(memset) X(wmemset) X(bzero) \
  X(__memcmpeq) X(memcmp) X(wmemcmp) X(memchr) X(memrchr) X(rawmemchr) \
  X(wmemchr) X(memmem) X(strlen) X(strnlen) X(wcslen) X(wcsnlen) \
  X(strchr) X(strchrnul) X(strrchr) X(wcschr) X(wcsrchr) X(strspn) \
  X(strcspn) X(strpbrk) X(strstr) X(strcmp) X(strncmp) X(wcscmp) \
  X(wcsncmp) X(strcasecmp) X(strncasecmp) X(strcasecmp_l) X(strncasecmp_l) X(strcpy) \
  X(stpcpy) X(strncpy) X(stpncpy) X(strcat) X(strncat) X(wcscpy)
// clang-format on
