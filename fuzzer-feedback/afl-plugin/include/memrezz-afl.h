// Lets a custom mutator for AFL++ ask MemRezz's plugin what was new in the last run.
// There is nothing to link with. List both libraries in AFL_CUSTOM_MUTATOR_LIBRARY.
#ifndef MEMREZZ_AFL_H
#define MEMREZZ_AFL_H

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

enum { MEMREZZ_NEW_EDGE = 1, MEMREZZ_NEW_STORE = 2, MEMREZZ_NEW_LOAD = 4 };

// What a feature's value is: a raw address, a class of offsets within the object, or how close
// the site has come to an end of its object, where greater is closer; or an element of a table.
enum { MEMREZZ_ADDRESS, MEMREZZ_OFFSET, MEMREZZ_NEAR_END, MEMREZZ_NEAR_START, MEMREZZ_ELEMENT };

struct memrezz_feature {
  uint64_t value;
  uint32_t site;
  uint16_t kind;
  uint16_t is_store;
};

struct memrezz_news {
  // MEMREZZ_NEW_ bits.
  uint32_t signals;
  // If 0, the run's loads and stores were not looked at, apart from those of tables.
  uint32_t was_logged;
  // The new ones. They are valid until your hook returns.
  const struct memrezz_feature *features;
  size_t feature_count;
};

// Tells of the last input that ran to its end, as it was on its first run: calibration changes
// nothing. Call it from any hook. Without the plugin, nothing is ever new.
static inline struct memrezz_news memrezz_last_run(void) {
  typedef void (*asker)(struct memrezz_news *);
  static asker ask;
  struct memrezz_news news = {0, 0, NULL, 0};
  if (!ask)
    ask = (asker)dlsym(RTLD_DEFAULT, "memrezz_afl_last_run_v1");
  if (ask)
    ask(&news);
  return news;
}

#endif
