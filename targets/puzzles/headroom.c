// The input sets the buffer's size, so new addresses are cheap and mean nothing.
// Only the distance from the store to the end of its object shows progress.
#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 12 };

int main(int argc, char **argv) {
  unsigned char bytes[2 + STEPS] = {0};
  fread(bytes, 1, sizeof bytes, fopen(argv[1], "r"));
  size_t size = 64 + bytes[0] + 256 * bytes[1], slack = STEPS;
  volatile char *out = malloc(size);
  for (unsigned i = 0; i < STEPS; i++)
    slack -= ((bytes[2 + i] * 101u + i * 23u + 7u) % 64 - 1) >> 31;
  out[size - slack] = 1;
  free((void *)out);
  return 0;
}
