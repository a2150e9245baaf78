// Each password opens a branch that no fuzzer can find, so it shows whose input a host has run.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile uint64_t multiplier = 1099511628211;

static uint64_t hash(const char *text) {
  uint64_t sum = 1;
  for (; *text; text++)
    sum = (sum ^ (uint8_t)*text) * multiplier;
  return sum;
}

// Spelled backwards and then turned, so that the dictionary does not give them away.
static int is_password(const char *input, const char *backwards) {
  char word[32] = {0};
  size_t length = strlen(backwards);
  for (size_t i = 0; i < length; i++)
    word[i] = backwards[length - 1 - i];
  return hash(input) == hash(word);
}

int main(void) {
  char input[32] = {0};
  if (read(0, input, sizeof input - 1) <= 0)
    return 0;
  // The test mostly waits, and should not keep the cores busy meanwhile.
  usleep(2000);
  if (is_password(input, "drowssap tsrif"))
    puts("first");
  if (is_password(input, "drowssap dnoces"))
    perror("second");
  if (is_password(input, "drowssap driht"))
    putchar('3');
  if (is_password(input, "drowssap htruof"))
    fflush(stdout);
  if (is_password(input, "drowssap lataf"))
    abort();
  return 0;
}
