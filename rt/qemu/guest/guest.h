// The library that is preloaded into an emulated program. It is C because it must be built for
// every guest, and it is thin: the plugin does the work, at native speed.
//
// It includes no header of a C library, so that building it needs no cross toolchain.
#pragma once

#include "hypercalls.h"
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
#define IMPORT __attribute__((visibility("default"), weak)) extern
#define INLINE __attribute__((always_inline)) static inline
#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef uintptr_t word;

#if defined(__x86_64__)
#include "x86_64.h"
#else
#include "aarch64.h"
#endif

// The plugin reads this from the guest's stack, and writes its answer there.
struct call {
  word operation_then_result;
  word caller;
  word arguments[4];
};

// A system call would leave QEMU's translated code, which costs as much as a hundred instructions.
// So a hypercall is a store, by an instruction that the plugin watches.
INLINE word send(struct call *call, word operation) {
  call->caller = (word)__builtin_return_address(0);
  ring_doorbell(call, (word)CALL_MARK << 32 | operation);
  __asm__ volatile("" : "=m"(*call));
  return call->operation_then_result;
}

INLINE word hypercall(word operation, word a, word b, word c) {
  struct call call;
  call.arguments[0] = a;
  call.arguments[1] = b;
  call.arguments[2] = c;
  return send(&call, operation);
}

enum { PAGE = 4096, PROT_READ = 1, PROT_WRITE = 2, PROT_EXEC = 4 };

IMPORT void *dlsym(void *handle, const char *name);

// The definition that follows this library's, or null.
INLINE void *next_definition(const char *name) { return dlsym ? dlsym((void *)-1, name) : NULL; }

typedef void handler(int signal, void *information, void *context);

// The kernel's `struct sigaction`.
struct action {
  handler *function;
  word flags;
  handler *restorer;
  word mask;
};

enum { SA_SIGINFO = 4, SA_RESTORER = 0x4000000, SA_ONSTACK = 0x8000000, SA_NODEFER = 0x40000000 };

// `function` must not return.
INLINE void handle(int signal, handler *function, word flags) {
  struct action action = {function, flags | SA_SIGINFO | SA_RESTORER | SA_NODEFER, function, 0};
  system_call(SYS_RT_SIGACTION, signal, (word)&action, 0, sizeof action.mask);
}

// serve.c
void end_runs_at_exit(void);
void suspend(void (*run)(void));

// These are missing from the library that has no checks.
#define OPTIONAL __attribute__((weak, visibility("hidden")))
OPTIONAL void replace_string_functions(void);
OPTIONAL void replace_allocator(void);
OPTIONAL void watch_jumps(void);
OPTIONAL void notice_replaced_operators(void);
