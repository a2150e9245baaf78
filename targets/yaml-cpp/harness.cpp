// Parses the input as a YAML document and prints it into memory.
#include <cstdint>
#include <string>
#include <yaml-cpp/yaml.h>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  try {
    YAML::Dump(YAML::Load(std::string(data, data + size)));
  } catch (const YAML::Exception &) {
    // Most inputs are not YAML.
  }
  return 0;
}
