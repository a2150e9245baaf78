// A pointer walks through a global from one call to the next, and can step off its end.
// The function that stores through it knows neither the object nor an index.
#include <stdio.h>

enum { STEPS = 12 };
static int totals[STEPS];

__attribute__((noinline)) static volatile int *record(volatile int *total, unsigned event) {
  total += (event % 64 - 1) >> 31;
  *total = event;
  return total;
}

int main(int argc, char **argv) {
  unsigned char bytes[STEPS] = {0};
  fread(bytes, 1, sizeof bytes, fopen(argv[1], "r"));
  volatile int *total = totals;
  for (unsigned i = 0; i < STEPS; i++)
    total = record(total, bytes[i] * 37u + i * 11u + 2u);
  return 0;
}
