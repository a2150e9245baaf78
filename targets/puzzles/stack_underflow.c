// A stack machine pops without a branch and can end below the start of its heap buffer.
// Progress is towards the start of the object, not its end.
#include <stdio.h>
#include <stdlib.h>

enum { STEPS = 12 };

int main(int argc, char **argv) {
  unsigned char bytes[STEPS] = {0};
  fread(bytes, 1, sizeof bytes, fopen(argv[1], "r"));
  volatile long *stack = calloc(STEPS, sizeof *stack);
  int top = STEPS - 1;
  for (unsigned i = 0; i < STEPS; i++)
    top -= ((bytes[i] * 83u + i * 19u + 3u) % 64 - 1) >> 31;
  long result = stack[top];
  free((void *)stack);
  return result;
}
