// A `main` for harnesses that are built without a fuzzer: runs each file named as an argument.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
__attribute__((weak)) int LLVMFuzzerInitialize(int *argc, char ***argv);

int main(int argc, char **argv) {
  if (LLVMFuzzerInitialize)
    LLVMFuzzerInitialize(&argc, &argv);
  for (int i = 1; i < argc; i++) {
    FILE *file = fopen(argv[i], "rb");
    long size = file && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    // No spare byte, so that reading past the input is an error.
    uint8_t *data = size < 0 ? NULL : malloc(size);
    if (!data || fseek(file, 0, SEEK_SET) != 0 || fread(data, 1, size, file) != (size_t)size) {
      perror(argv[i]);
      return 2;
    }
    fclose(file);
    LLVMFuzzerTestOneInput(data, size);
    free(data);
  }
  return 0;
}
