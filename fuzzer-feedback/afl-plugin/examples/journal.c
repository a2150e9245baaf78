// A custom mutator that prints why each input joined the queue.
//
//   cc -shared -fPIC -I"$(memrezz path afl-include)" journal.c -o journal.so
//   AFL_CUSTOM_MUTATOR_LIBRARY="$(memrezz path afl-plugin);./journal.so" afl-fuzz ...
#include <stdio.h>

#include "memrezz-afl.h"

void *afl_custom_init(void *afl, unsigned seed) { return afl; }

uint8_t afl_custom_queue_new_entry(void *data, const char *name, const char *parent) {
  struct memrezz_news news = memrezz_last_run();
  fprintf(stderr, "journal: %s%s%s%zu features in %s\n",
          news.signals & MEMREZZ_NEW_EDGE ? "edge, " : "",
          news.signals & MEMREZZ_NEW_STORE ? "store, " : "",
          news.signals & MEMREZZ_NEW_LOAD ? "load, " : "", news.feature_count, name);
  return 0;
}

void afl_custom_deinit(void *data) {}
