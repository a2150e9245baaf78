// Decompresses the start of the LZ4 block in the input.
#include <lz4.h>
#include <stdint.h>
#include <stdlib.h>

enum { OUTPUT_BYTES = 4096 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *output = malloc(OUTPUT_BYTES);
  if (output)
    LZ4_decompress_safe_partial((const char *)data, output, size, OUTPUT_BYTES, OUTPUT_BYTES);
  free(output);
  return 0;
}
