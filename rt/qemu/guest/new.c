// C++'s `operator new` and `operator delete`, under their mangled names.
#include "heap.h"

IMPORT _Noreturn void abort(void);

// A program may replace some forms and rely on the others to call them. Then all are left to the
// C++ library, whose objects are `malloc`'s.
static bool is_replaced;

typedef word form(word, word, word);

#define ORIGINAL(name)                                                                             \
  ({                                                                                               \
    static form *original;                                                                         \
    original ?: (original = next_definition(#name));                                               \
  })

// The C++ library's form also deals with a failure, by its handler or an exception.
#define NEW(name, family, alignment, may_fail)                                                     \
  EXPORT word name(word size, word second, word third) {                                           \
    word object = is_replaced && ORIGINAL(name)                                                    \
                      ? 0                                                                          \
                      : (word)request(HYPERCALL_ALLOCATE, size, alignment, family);                \
    if (object)                                                                                    \
      return object;                                                                               \
    form *original = ORIGINAL(name);                                                               \
    if (!original && !(may_fail))                                                                  \
      abort();                                                                                     \
    return original ? original(size, second, third) : 0;                                           \
  }

#define DELETE(name, family, size)                                                                 \
  EXPORT word name(word object, word second, word third) {                                         \
    form *original = is_replaced ? ORIGINAL(name) : NULL;                                          \
    if (original)                                                                                  \
      return original(object, second, third);                                                      \
    return object ? hypercall(HYPERCALL_FREE, object, family, size) : 0;                           \
  }

// `n` and `d` are what the mangled names of a family's forms start with.
#define FORMS(n, d, family)                                                                        \
  NEW(n##m, family, MIN_ALIGNMENT, false)                                                          \
  NEW(n##mRKSt9nothrow_t, family, MIN_ALIGNMENT, true)                                             \
  NEW(n##mSt11align_val_t, family, second, false)                                                  \
  NEW(n##mSt11align_val_tRKSt9nothrow_t, family, second, true)                                     \
  DELETE(d##Pv, family, ANY_SIZE)                                                                  \
  DELETE(d##Pvm, family, second)                                                                   \
  DELETE(d##PvRKSt9nothrow_t, family, ANY_SIZE)                                                    \
  DELETE(d##PvSt11align_val_t, family, ANY_SIZE)                                                   \
  DELETE(d##PvmSt11align_val_t, family, second)                                                    \
  DELETE(d##PvSt11align_val_tRKSt9nothrow_t, family, ANY_SIZE)

FORMS(_Znw, _Zdl, FAMILY_NEW)
FORMS(_Zna, _Zda, FAMILY_NEW_ARRAY)

#define IS_FOREIGN(name) (dlsym && dlsym(NULL, #name) != (name))

void notice_replaced_operators(void) {
  is_replaced = IS_FOREIGN(_Znwm) || IS_FOREIGN(_Znam) || IS_FOREIGN(_ZnwmSt11align_val_t) ||
                IS_FOREIGN(_ZdlPv) || IS_FOREIGN(_ZdaPv) || IS_FOREIGN(_ZdlPvSt11align_val_t);
}
