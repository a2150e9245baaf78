// A matcher that starts in the last row of its table, and falls to the first on a mismatch.
// Each further state is a new offset but no closer to either end, so no record shows progress.
#include <stdio.h>

enum { STATES = 12, START = STATES - 1, MISSING = STATES };
static unsigned char next[STATES][32] = {
    [START] = {[7] = 1}, [1] = {[20] = 10}, [10] = {[3] = 4},       [4] = {[29] = 8},
    [8] = {[12] = 2},    [2] = {[17] = 9},  [9] = {[5] = 6},        [6] = {[26] = 3},
    [3] = {[9] = 7},     [7] = {[14] = 5},  [5] = {[22] = MISSING},
};

int main(int argc, char **argv) {
  unsigned char bytes[STATES] = {0};
  fread(bytes, 1, sizeof bytes, fopen(argv[1], "r"));
  volatile unsigned char state = START;
  for (int i = 0; i < STATES; i++)
    state = ((unsigned char *)next)[state * 32 + bytes[i] % 32];
  return 0;
}
