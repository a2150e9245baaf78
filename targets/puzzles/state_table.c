// A table-driven matcher whose last state has no row. Only loads show progress.
#include <stdio.h>

enum { STATES = 10 };
static unsigned char next[STATES][16] = {
    {[7] = 1},  {[2] = 2}, {[12] = 3}, {[5] = 4}, {[9] = 5},
    {[14] = 6}, {[3] = 7}, {[11] = 8}, {[6] = 9}, {[13] = 10},
};

int main(int argc, char **argv) {
  unsigned char bytes[STATES + 1] = {0};
  fread(bytes, 1, sizeof bytes, fopen(argv[1], "r"));
  volatile unsigned char state = 0;
  for (int i = 0; i <= STATES; i++)
    state = ((unsigned char *)next)[state * 16 + bytes[i] % 16];
  return 0;
}
