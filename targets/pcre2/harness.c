// The input's first line is a pattern, and the rest is the text to match it against.
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdint.h>
#include <string.h>

// Keeps patterns that backtrack without end from taking the whole campaign.
enum { MATCH_LIMIT = 1000 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const uint8_t *newline = memchr(data, '\n', size);
  size_t pattern_size = newline ? (size_t)(newline - data) : size;
  size_t text_start = newline ? pattern_size + 1 : size;

  int error;
  PCRE2_SIZE error_offset;
  // \C can split a UTF-8 character, which PCRE2 documents as undefined.
  pcre2_code *code =
      pcre2_compile(data, pattern_size, PCRE2_NEVER_BACKSLASH_C, &error, &error_offset, NULL);
  if (!code)
    return 0;

  pcre2_match_data *match = pcre2_match_data_create_from_pattern(code, NULL);
  pcre2_match_context *context = pcre2_match_context_create(NULL);
  if (match && context) {
    pcre2_set_match_limit(context, MATCH_LIMIT);
    pcre2_match(code, data + text_start, size - text_start, 0, 0, match, context);
  }
  pcre2_match_context_free(context);
  pcre2_match_data_free(match);
  pcre2_code_free(code);
  return 0;
}
