// Three locks in a row. Each build shows the fuzzer the word for one of them, and knows the others
// only by sums that no search undoes.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef OWN_LOCK
#define OWN_LOCK 0
#endif

enum { WORD_BYTES = 8 };
static volatile uint64_t multiplier = 1099511628211;

// The compiler must not see the word, or it would put it in the dictionary.
static void spell(int lock, uint8_t *word) {
  uint64_t bits = (lock + 12345) * multiplier * multiplier;
  memcpy(word, &bits, WORD_BYTES);
}

static uint64_t sum(const uint8_t *word) {
  uint64_t sum = 1;
  for (int i = 0; i < WORD_BYTES; i++) {
    sum = (sum ^ word[i]) * multiplier;
    sum ^= sum >> 29;
  }
  return sum;
}

static int opens(int lock, const uint8_t *data, size_t size) {
  uint8_t word[WORD_BYTES];
  spell(lock, word);
  if (size < (lock + 1) * sizeof word)
    return 0;
  data += lock * sizeof word;
  return lock == OWN_LOCK ? memcmp(data, word, sizeof word) == 0 : sum(data) == sum(word);
}

static volatile int progress;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  // The test mostly waits, and should not keep the cores busy meanwhile.
  usleep(500);
  if (!opens(0, data, size))
    return 0;
  progress++;
  if (!opens(1, data, size))
    return 0;
  progress++;
  if (opens(2, data, size))
    abort();
  return 0;
}
