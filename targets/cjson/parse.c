// Says whether a file is JSON. The buffer has the file's exact size, as the API allows.
#include <cJSON.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s FILE\n", argv[0]);
    return 2;
  }
  FILE *file = fopen(argv[1], "rb");
  long size = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
  char *text = size < 0 ? NULL : malloc(size);
  if (!text || fseek(file, 0, SEEK_SET) != 0 || fread(text, 1, size, file) != (size_t)size) {
    perror(argv[1]);
    return 2;
  }
  fclose(file);

  cJSON *json = cJSON_ParseWithLength(text, size);
  puts(json ? "valid" : "invalid");
  cJSON_Delete(json);
  free(text);
  return 0;
}
