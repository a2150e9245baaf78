// Prints the parameters of the URL in a file: query FILE
//
// It has one bug. An escape that lacks its second digit, as in `?a=%4`, is measured as one byte but
// copied as two. The extra byte lands in the padding of its block, so an ordinary build runs on.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_URL = 256 };

static int hex_digit(char digit) {
  if (digit >= '0' && digit <= '9')
    return digit - '0';
  if (digit >= 'a' && digit <= 'f')
    return digit - 'a' + 10;
  if (digit >= 'A' && digit <= 'F')
    return digit - 'A' + 10;
  return -1;
}

// Returns -1 if the text has a malformed escape.
static long decoded_length(const char *text) {
  long length = 0;
  for (; *text; length++) {
    if (*text++ != '%')
      continue;
    if (hex_digit(*text++) < 0)
      return -1;
    if (!*text)
      continue;
    if (hex_digit(*text++) < 0)
      return -1;
  }
  return length;
}

static char *decode(const char *text) {
  long length = decoded_length(text);
  char *decoded = length < 0 ? NULL : malloc(length + 1);
  if (!decoded)
    return NULL;
  char *out = decoded;
  for (; *text; text++) {
    if (text[0] == '%' && text[1] && text[2]) {
      *out++ = (char)(hex_digit(text[1]) * 16 + hex_digit(text[2]));
      text += 2;
    } else {
      *out++ = (char)(*text == '+' ? ' ' : *text);
    }
  }
  *out = '\0';
  return decoded;
}

static void print_parameter(char *parameter) {
  char *equals = strchr(parameter, '=');
  if (!equals)
    return;
  *equals = '\0';
  char *value = decode(equals + 1);
  printf("%s: %s\n", parameter, value ? value : "(malformed)");
  free(value);
}

static int print_query(char *url) {
  if (strncmp(url, "https://", strlen("https://")) != 0)
    return 1;
  url[strcspn(url, "#\n")] = '\0';
  char *query = strchr(url, '?');
  if (!query)
    return 0;
  for (char *parameter = strtok(query + 1, "&"); parameter; parameter = strtok(NULL, "&"))
    print_parameter(parameter);
  return 0;
}

int main(int argc, char **argv) {
  FILE *file = argc == 2 ? fopen(argv[1], "r") : NULL;
  if (!file) {
    fputs("usage: query FILE\n", stderr);
    return 2;
  }
  char url[LONGEST_URL + 1] = {0};
  size_t length = fread(url, 1, LONGEST_URL, file);
  fclose(file);
  return length > 0 ? print_query(url) : 1;
}
