// What happens before `main`.
#include "guest.h"

typedef int main_function(int count, char **arguments, char **environment);

IMPORT _Noreturn void exit(int status);
IMPORT void *malloc(size_t size);
IMPORT void free(void *object);

static bool is_fuzzed;
static struct {
  main_function *main;
  int count;
  char **arguments, **environment;
} program;

static char *after(char *text, const char *prefix) {
  for (; *prefix; text++, prefix++)
    if (*text != *prefix)
      return NULL;
  return text;
}

// A program that this one starts is not emulated, and must not load this library.
static void leave_environment(char **entry) {
  char *own = NULL;
  while (*entry && !(own = after(*entry, "LD_PRELOAD=")))
    entry++;
  char *others = own ? after(own, GUEST_PATH) : NULL;
  if (others && *others)
    while ((*own++ = *++others))
      ;
  else if (others)
    for (; *entry; entry++)
      entry[0] = entry[1];
}

static void on_signal(int signal, void *information, void *context) {
  hypercall(HYPERCALL_FAULT, signal, (word)information, (word)context);
}

static void report_signals(word mask) {
  static char spare[64 << 10];
  word stack[] = {(word)spare, 0, sizeof spare};
  system_call(SYS_SIGALTSTACK, (word)stack, 0, 0, 0);
  for (int signal = 1; signal < 32; signal++)
    if (mask >> (signal - 1) & 1)
      handle(signal, on_signal, SA_ONSTACK);
}

// The link puts this before the constructors of every other module.
__attribute__((constructor)) static void start(int count, char **arguments, char **environment) {
  (void)count, (void)arguments;
  system_call(SYS_CLOSE, GUEST_FD, 0, 0, 0);
  leave_environment(environment);
  struct call hello;
  is_fuzzed = send(&hello, HYPERCALL_HELLO);
  report_signals(hello.arguments[0]);
  if (replace_string_functions) {
    replace_string_functions();
    replace_allocator();
    notice_replaced_operators();
    watch_jumps();
  }
  if (hypercall(HYPERCALL_SUSPENDS, false, 0, 0))
    suspend(NULL);
  else if (is_fuzzed)
    end_runs_at_exit();
}

static void run_main(void) {
  exit(program.main(program.count, program.arguments, program.environment));
}

static int enter_main(int count, char **arguments, char **environment) {
  program.count = count;
  program.arguments = arguments;
  program.environment = environment;
  if (hypercall(HYPERCALL_SUSPENDS, true, 0, 0)) {
    // Otherwise every run would set the heap up for itself.
    free(malloc(1));
    suspend(run_main);
  }
  return program.main(count, arguments, environment);
}

// The one hook between the last constructor and `main`.
EXPORT int __libc_start_main(main_function *main, word a, word b, word c, word d, word e, word f) {
  typeof(__libc_start_main) *original = next_definition("__libc_start_main");
  program.main = main;
  return original(is_fuzzed ? enter_main : main, a, b, c, d, e, f);
}
