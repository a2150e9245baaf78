// Parses the input as an XML document and prints the tree into memory.
#include <libxml/parser.h>
#include <libxml/tree.h>
#include <stdint.h>

static void ignore_error(void *context, const char *format, ...) {}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
  xmlInitParser();
  xmlSetGenericErrorFunc(NULL, ignore_error);
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  xmlDocPtr document = xmlReadMemory((const char *)data, size, "input.xml", NULL, XML_PARSE_NONET);
  if (document) {
    xmlChar *text;
    int length;
    xmlDocDumpMemory(document, &text, &length);
    xmlFree(text);
    xmlFreeDoc(document);
  }
  xmlResetLastError();
  return 0;
}
