// Runs the SQL on stdin against the database file in argv[1], and prints each row.
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

static int print_row(void *context, int columns, char **values, char **names) {
  for (int i = 0; i < columns; i++)
    printf("%s%c", values[i] ? values[i] : "NULL", i + 1 < columns ? '|' : '\n');
  return 0;
}

int main(int argc, char **argv) {
  char *sql = NULL;
  size_t capacity = 0;
  if (argc != 2 || getdelim(&sql, &capacity, '\0', stdin) < 0) {
    fprintf(stderr, "usage: %s DATABASE < SQL\n", argv[0]);
    return 2;
  }
  sqlite3 *database;
  int failed = sqlite3_open(argv[1], &database) != SQLITE_OK ||
               sqlite3_exec(database, sql, print_row, NULL, NULL) != SQLITE_OK;
  if (failed)
    fprintf(stderr, "%s: %s\n", argv[1], sqlite3_errmsg(database));
  sqlite3_close(database);
  free(sql);
  return failed;
}
