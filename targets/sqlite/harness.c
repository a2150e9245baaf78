// Runs the input as SQL on a new database in memory.
#include <sqlite3.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// Limits are counted, not timed, so that an input does the same work in every build.
enum { MAX_INSTRUCTIONS = 20000, MAX_VALUE_BYTES = 50000, MAX_PATTERN_BYTES = 250 };

static int interrupt(void *context) { return 1; }

// ATTACH reaches the file system, and some pragmas change the process for later inputs.
static int authorize(void *context, int action, const char *first, const char *second,
                     const char *database, const char *trigger) {
  return action == SQLITE_ATTACH || action == SQLITE_PRAGMA ? SQLITE_DENY : SQLITE_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  char *sql = malloc(size + 1);
  if (!sql)
    return 0;
  memcpy(sql, data, size);
  sql[size] = '\0';

  sqlite3 *database;
  if (sqlite3_open(":memory:", &database) == SQLITE_OK) {
    sqlite3_limit(database, SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES);
    sqlite3_limit(database, SQLITE_LIMIT_LIKE_PATTERN_LENGTH, MAX_PATTERN_BYTES);
    sqlite3_progress_handler(database, MAX_INSTRUCTIONS, interrupt, NULL);
    sqlite3_set_authorizer(database, authorize, NULL);
    sqlite3_exec(database, sql, NULL, NULL, NULL);
  }
  sqlite3_close(database);
  free(sql);
  return 0;
}
