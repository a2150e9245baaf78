// A cursor advances without a branch and can end one byte past a heap buffer.
// Only stores show progress.
#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 11 };

int main(int argc, char **argv) {
  unsigned char bytes[STEPS] = {0};
  fread(bytes, 1, sizeof bytes, fopen(argv[1], "r"));
  volatile char *out = malloc(STEPS);
  unsigned cursor = 0;
  for (unsigned i = 0; i < STEPS; i++)
    cursor += ((bytes[i] * 167u + i * 59u + 13u) % 64 - 1) >> 31;
  out[cursor] = 1;
  free((void *)out);
  return 0;
}
