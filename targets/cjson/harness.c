// Parses the input as JSON that has no terminating NUL.
#include <cJSON.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  cJSON_Delete(cJSON_ParseWithLength((const char *)data, size));
  return 0;
}
