// Compiled into the small ELF files that readelf starts from.
extern int imported(const char *text);
int counter = 1;

int exported(void) { return imported("seed") + counter; }
