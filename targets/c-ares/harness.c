// Builds, and does not send, a DNS query for the name in the input.
#include <ares.h>
#include <arpa/nameser.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *name = malloc(size + 1);
  if (!name)
    return 0;
  memcpy(name, data, size);
  name[size] = '\0';

  unsigned char *query = NULL;
  int length;
  ares_create_query(name, ns_c_in, ns_t_a, /*id=*/1, /*rd=*/0, &query, &length, /*max_udp_size=*/0);
  ares_free_string(query);
  free(name);
  return 0;
}
