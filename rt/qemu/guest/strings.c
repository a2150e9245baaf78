// Hands the C library's string and memory functions to the plugin.
//
// Their own code reads whole vectors, past the ends of strings. Exporting functions of the same
// names would miss the library's calls to itself, so each entry is overwritten with a jump.
#include "redirect.h"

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

void replace_string_functions(void) {
  enum { MOST_VARIANTS = 32 };
  struct jump jumps[COUNT(replacements) * MOST_VARIANTS], *end = jumps;
  variant_lister *list_variants = glibc_landmark();
  if (!list_variants)
    return;
  for (size_t index = 0; index < COUNT(replacements); index++) {
    struct variant variants[MOST_VARIANTS];
    word own = (word)replacements[index].own;
    size_t count = list_variants(replacements[index].name, variants, MOST_VARIANTS);
    for (size_t each = 0; each < count && each < MOST_VARIANTS; each++)
      if (variants[each].is_usable)
        *end++ = (struct jump){variants[each].code, own};
    uint8_t *only = count ? NULL : glibc_definition(replacements[index].name, list_variants);
    if (only)
      *end++ = (struct jump){only, own};
  }
  write_jumps(jumps, end);
}
