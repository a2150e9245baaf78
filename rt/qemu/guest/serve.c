// The guest's part of the fork server: what only a guest can ask of QEMU.
#include "guest.h"

enum { SIGNALS = 64, SIG_UNBLOCK = 1, SIG_SETMASK = 2, AT_FDCWD = -100 };

IMPORT int _setjmp(word *buffer) __attribute__((returns_twice));
IMPORT _Noreturn void siglongjmp(word *buffer, int value);
IMPORT int on_exit(void (*function)(int status, void *), void *argument);
IMPORT int fcloseall(void);

static word suspended[64];
static struct action actions[SIGNALS];
static word blocked;
static struct float_state float_state;

static void on_translated(int signal, void *information, void *context) {
  (void)signal, (void)information, (void)context;
  siglongjmp(suspended, 1);
}

// The plugin sends the signal while QEMU translates the block, so none of the block runs.
INLINE void translate(word address) {
  word mask = (word)1 << (TRANSLATED_SIGNAL - 1);
  handle(TRANSLATED_SIGNAL, on_translated, 0);
  system_call(SYS_RT_SIGPROCMASK, SIG_UNBLOCK, (word)&mask, 0, sizeof mask);
  jump_to(address);
}

static void reset_signals(word changed) {
  for (; changed; changed &= changed - 1) {
    int index = __builtin_ctzl(changed);
    system_call(SYS_RT_SIGACTION, index + 1, (word)&actions[index], 0, sizeof blocked);
  }
  system_call(SYS_RT_SIGPROCMASK, SIG_SETMASK, (word)&blocked, 0, sizeof blocked);
}

// Calls `run` in each run. Without it, returns in each run, which must then be a forked one.
void suspend(void (*run)(void)) {
  for (int index = 0; index < SIGNALS; index++)
    system_call(SYS_RT_SIGACTION, index + 1, 0, (word)&actions[index], sizeof blocked);
  system_call(SYS_RT_SIGPROCMASK, SIG_SETMASK, 0, (word)&blocked, sizeof blocked);
  // QEMU shows the guest only its own mappings.
  word maps = system_call(SYS_OPENAT, AT_FDCWD, (word) "/proc/self/maps", 0, 0);
  hypercall(HYPERCALL_GREET, maps, system_call(SYS_BRK, 0, 0, 0, 0), 0);
  save_float_state(&float_state);
  _setjmp(suspended);
  for (;;) {
    // A snapshot is taken and restored within this one call, so it holds this frame as it must be.
    struct {
      word order, arguments[2];
    } next;
    system_call(SYS_NEXT_ORDER, (word)&next, 0, 0, 0);
    if (next.order == ORDER_RUN)
      break;
    if (next.order == ORDER_TRANSLATE)
      translate(next.arguments[0]);
    else if (next.order == ORDER_UNMAP)
      system_call(SYS_MUNMAP, next.arguments[0], next.arguments[1], 0, 0);
    else if (next.order == ORDER_SET_BREAK)
      system_call(SYS_BRK, next.arguments[0], 0, 0, 0);
    else
      reset_signals(next.arguments[0]);
  }
  restore_float_state(&float_state);
  if (run)
    run();
  // A tail call would give this frame away.
  __asm__ volatile("");
}

static void end_run(int status) {
  if (hypercall(HYPERCALL_END_RUN, status, 0, 0))
    siglongjmp(suspended, 1);
}

// The first exit handler runs last, when only the streams are left to flush.
static void at_exit(int status, void *unused) {
  (void)unused;
  fcloseall();
  end_run(status);
}

void end_runs_at_exit(void) {
  if (on_exit)
    on_exit(at_exit, NULL);
}

EXPORT _Noreturn void _exit(int status) {
  end_run(status);
  for (;;)
    system_call(SYS_EXIT_GROUP, status, 0, 0, 0);
}

EXPORT _Noreturn void _Exit(int status) __attribute__((alias("_exit")));
