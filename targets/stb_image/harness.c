// Decodes the input as an image in any of stb_image's formats.
#include <stddef.h>
#include <stdint.h>

// The crate has the implementation and no header.
int stbi_info_from_memory(const uint8_t *data, int size, int *width, int *height, int *channels);
uint8_t *stbi_load_from_memory(const uint8_t *data, int size, int *width, int *height,
                               int *channels, int wanted_channels);
void stbi_image_free(void *pixels);

// A header of a few bytes can ask for gigabytes of pixels.
enum { MAX_PIXELS = 1 << 20 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  int width, height, channels;
  if (!stbi_info_from_memory(data, size, &width, &height, &channels) || width < 0 || height < 0 ||
      (int64_t)width * height > MAX_PIXELS)
    return 0;
  stbi_image_free(stbi_load_from_memory(data, size, &width, &height, &channels, 0));
  return 0;
}
