// The input's first line is a pattern, and the rest is the text to search.
#include <oniguruma.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerInitialize(int *argc, char ***argv) {
  OnigEncoding encodings[] = {ONIG_ENCODING_ASCII};
  return onig_initialize(encodings, 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const uint8_t *newline = memchr(data, '\n', size);
  if (!newline)
    return 0;

  regex_t *regex;
  OnigErrorInfo error;
  if (onig_new(&regex, data, newline, ONIG_OPTION_DEFAULT, ONIG_ENCODING_ASCII, ONIG_SYNTAX_DEFAULT,
               &error) != ONIG_NORMAL)
    return 0;

  const uint8_t *text = newline + 1, *end = data + size;
  onig_search(regex, text, end, text, end, NULL, ONIG_OPTION_NONE);
  onig_free(regex);
  return 0;
}
