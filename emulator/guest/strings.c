// Hands the C library's string and memory functions to the plugin.
//
// Their own code reads whole vectors, past the ends of strings. Exporting functions of the same
// names would miss the library's calls to itself, so each entry is overwritten with a jump.
#include "guest.h"

#define NUMBER(name) FUNCTION_##name,
enum { FUNCTIONS(NUMBER) };

// glibc's `locale_t`.
struct locale {
  void *categories[13];
  const void *classes, *lower_case;
};

IMPORT const void **__ctype_tolower_loc(void);

// The functions that ignore case get the locale's table as their fourth argument.
INLINE word perform(int function, word a, word b, word c, word d) {
  struct call call;
  call.arguments[0] = a;
  call.arguments[1] = b;
  call.arguments[2] = c;
  if (function == FUNCTION_strcasecmp || function == FUNCTION_strncasecmp)
    call.arguments[3] = (word)*__ctype_tolower_loc();
  else if (function == FUNCTION_strcasecmp_l)
    call.arguments[3] = (word)((struct locale *)c)->lower_case;
  else if (function == FUNCTION_strncasecmp_l || function == FUNCTION_memmem)
    call.arguments[3] = function == FUNCTION_memmem ? d : (word)((struct locale *)d)->lower_case;
  return send(&call, HYPERCALL_FUNCTION + function);
}

#define DEFINE(name)                                                                               \
  static word own_##name(word a, word b, word c, word d) {                                         \
    return perform(FUNCTION_##name, a, b, c, d);                                                   \
  }
FUNCTIONS(DEFINE)

#if defined(__x86_64__)
// Here glibc's is the code of `memmove`, and so could not be told that it must not overlap.
EXPORT word memcpy(word, word, word, word) __attribute__((alias("own_memcpy")));
#endif

#define ROW(name) {#name, own_##name},
static const struct {
  const char *name;
  word (*own)(word, word, word, word);
} replacements[] = {FUNCTIONS(ROW)};

// glibc has a variant of a function for each kind of processor, and calls some of them directly.
struct variant {
  const char *name;
  uint8_t *code;
  bool is_usable;
};

typedef size_t variant_lister(const char *function, struct variant *variants, size_t room);

static bool is_in_same_module(const void *left, const void *right) {
  return hypercall(HYPERCALL_SAME_MODULE, (word)left, (word)right, 0);
}

void replace_string_functions(void) {
  enum { MOST_VARIANTS = 32, LONGEST_JUMP = 16 };
  struct {
    uint8_t *code;
    word own;
  } jumps[COUNT(replacements) * (MOST_VARIANTS + 1)], *end = jumps;
  // Another C library's functions are left as they are.
  variant_lister *list_variants = next_definition("__libc_ifunc_impl_list");
  if (!list_variants)
    return;
  for (size_t index = 0; index < COUNT(replacements); index++) {
    struct variant variants[MOST_VARIANTS];
    word own = (word)replacements[index].own;
    size_t count = list_variants(replacements[index].name, variants, MOST_VARIANTS);
    for (size_t each = 0; each < count && each < MOST_VARIANTS; each++)
      if (variants[each].is_usable)
        *end++ = (typeof(*end)){variants[each].code, own};
    uint8_t *only = count ? NULL : next_definition(replacements[index].name);
    // A library that comes before glibc may have a function of the same name.
    if (only && is_in_same_module(only, list_variants))
      *end++ = (typeof(*end)){only, own};
  }
  word first = UINTPTR_MAX, last = 0;
  for (typeof(end) jump = jumps; jump < end; jump++) {
    first = (word)jump->code < first ? (word)jump->code : first;
    last = (word)jump->code > last ? (word)jump->code : last;
  }
  word start = first & -(word)PAGE, size = last + LONGEST_JUMP - start;
  if (system_call(SYS_MPROTECT, start, size, PROT_READ | PROT_WRITE | PROT_EXEC, 0))
    return;
  for (typeof(end) jump = jumps; jump < end; jump++)
    write_jump(jump->code, jump->own);
  system_call(SYS_MPROTECT, start, size, PROT_READ | PROT_EXEC, 0);
}
