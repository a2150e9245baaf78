// The length of a copy grows without a branch and can pass the end of a stack buffer.
// Only the range given to memcpy shows progress.
#include <stdio.h>
#include <string.h>

enum { STEPS = 12, STRIDE = 3 };

int main(int argc, char **argv) {
  unsigned char bytes[64] = {0};
  fread(bytes, 1, STEPS, fopen(argv[1], "r"));
  char name[STEPS * STRIDE];
  size_t length = 1;
  for (unsigned i = 0; i < STEPS; i++)
    length += STRIDE * (((bytes[i] * 29u + i * 41u + 5u) % 64 - 1) >> 31);
  memcpy(name, bytes, length);
  return fwrite(name, 1, 1, stdout) != 1;
}
