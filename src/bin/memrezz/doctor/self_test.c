// Overflows by one byte when its input starts with "bug".
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIZE = 3 };

int main(void) {
  char word[SIZE] = {0};
  const size_t length = fread(word, 1, SIZE, stdin);
  volatile char *buffer = (volatile char *)malloc(SIZE);
  if (buffer != NULL && memcmp(word, "bug", SIZE) == 0)
    buffer[length] = 0;
  free((void *)buffer);
  return 0;
}
