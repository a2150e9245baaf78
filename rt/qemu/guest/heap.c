// The C library's allocation functions. The heap itself is the plugin's.
#include "heap.h"
#include "redirect.h"

enum { ENOMEM = 12, EINVAL = 22 };

IMPORT int *__errno_location(void);

static void *fail(int error) {
  *__errno_location() = error;
  return NULL;
}

INLINE void *allocate(size_t size, size_t alignment) {
  return request(HYPERCALL_ALLOCATE, size, alignment, FAMILY_MALLOC) ?: fail(ENOMEM);
}

INLINE void *reallocate(void *object, size_t size) {
  if (!object)
    return allocate(size, MIN_ALIGNMENT);
  if (size)
    return request(HYPERCALL_REALLOCATE, (word)object, size, 0) ?: fail(ENOMEM);
  hypercall(HYPERCALL_FREE, (word)object, FAMILY_MALLOC, ANY_SIZE);
  return NULL;
}

static size_t product(size_t count, size_t size) {
  return __builtin_mul_overflow(count, size, &size) ? SIZE_MAX : size;
}

static bool is_power_of_two(size_t number) { return number && !(number & (number - 1)); }

EXPORT void *malloc(size_t size) { return allocate(size, MIN_ALIGNMENT); }

EXPORT void *calloc(size_t count, size_t size) {
  size = product(count, size);
  return request(HYPERCALL_ALLOCATE_ZEROED, size, MIN_ALIGNMENT, FAMILY_MALLOC) ?: fail(ENOMEM);
}

EXPORT void *realloc(void *object, size_t size) { return reallocate(object, size); }

EXPORT void *reallocarray(void *object, size_t count, size_t size) {
  return reallocate(object, product(count, size));
}

EXPORT void free(void *object) {
  if (object)
    hypercall(HYPERCALL_FREE, (word)object, FAMILY_MALLOC, ANY_SIZE);
}

EXPORT void *memalign(size_t alignment, size_t size) { return allocate(size, alignment); }

EXPORT void *aligned_alloc(size_t alignment, size_t size) {
  return is_power_of_two(alignment) ? allocate(size, alignment) : fail(EINVAL);
}

EXPORT int posix_memalign(void **result, size_t alignment, size_t size) {
  if (!is_power_of_two(alignment) || alignment < sizeof(void *))
    return EINVAL;
  void *object = request(HYPERCALL_ALLOCATE, size, alignment, FAMILY_MALLOC);
  if (object)
    *result = object;
  return object ? 0 : ENOMEM;
}

EXPORT void *valloc(size_t size) { return allocate(size, PAGE); }

EXPORT void *pvalloc(size_t size) {
  return allocate(product(size ? (size - 1) / PAGE + 1 : 1, PAGE), PAGE);
}

EXPORT size_t malloc_usable_size(void *object) {
  return hypercall(HYPERCALL_USABLE_SIZE, (word)object, 0, 0);
}

// Locks nothing. The kernel would refuse the heap's reservation, or fill memory with it.
EXPORT int mlockall(int flags) {
  enum { CURRENT_AND_FUTURE = 3, ON_FAULT = 4 };
  bool is_valid = flags & CURRENT_AND_FUTURE && !(flags & ~(CURRENT_AND_FUTURE | ON_FAULT));
  return is_valid ? 0 : (fail(EINVAL), -1);
}

// Some libraries call glibc's allocator by its other names.
#define ALSO(name) EXPORT typeof(name) __libc_##name __attribute__((alias(#name)))
ALSO(malloc);
ALSO(calloc);
ALSO(realloc);
ALSO(free);
ALSO(memalign);

// A library that is opened with `RTLD_DEEPBIND`, and `dlsym` on glibc's handle, get past the
// definitions above. glibc's own `free` would then be given the plugin's objects.
void replace_allocator(void) {
#define ROW(name) {#name, (void (*)(void))(name)}
  // In some versions, `aligned_alloc` is the code of `memalign`.
  static const struct {
    const char *name;
    void (*own)(void);
  } replacements[] = {
      ROW(malloc),   ROW(calloc),         ROW(realloc), ROW(free),    ROW(aligned_alloc),
      ROW(memalign), ROW(posix_memalign), ROW(valloc),  ROW(pvalloc), ROW(malloc_usable_size)};
  struct jump jumps[COUNT(replacements)], *end = jumps;
  const void *landmark = glibc_landmark();
  for (size_t index = 0; landmark && index < COUNT(replacements); index++) {
    uint8_t *code = glibc_definition(replacements[index].name, landmark);
    if (code)
      *end++ = (struct jump){code, (word)replacements[index].own};
  }
  write_jumps(jumps, end);
}
