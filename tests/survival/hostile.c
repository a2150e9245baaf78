// One input in eight does what the variable MISCHIEF names. The bug takes several steps to reach,
// so finding it shows that the campaign went on. With -DHARNESS it is a harness.
#define _GNU_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *volatile kept;
static const char *mischief;

static int is(const char *name) { return strcmp(mischief, name) == 0; }

static void stall(void) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, NULL);
  for (;;)
    pause();
}

static void scribble(unsigned seed) {
  FILE *maps = fopen("/proc/self/maps", "r");
  char line[512], access[8];
  unsigned long start, end;
  while (fgets(line, sizeof line, maps)) {
    if (sscanf(line, "%lx-%lx %7s", &start, &end, access) != 3 || strcmp(access, "rw-s") != 0 ||
        !strstr(line, "memfd:memrezz "))
      continue;
    // All but the long arrays at both ends, which would only take time.
    if (end - start > 16 << 20)
      start += 8 << 20, end = start + (2 << 20);
    for (uint32_t *word = (uint32_t *)start; word < (uint32_t *)end; word++)
      *word = seed = seed * 1664525 + 1013904223;
  }
  fclose(maps);
}

// A replay's parent, or whoever has adopted this process, must be left alone.
static void kill_server(void) {
  pid_t parent = getppid();
  char link[32], theirs[PATH_MAX] = "", ours[PATH_MAX] = "";
  snprintf(link, sizeof link, "/proc/%d/exe", parent);
  if (readlink(link, theirs, sizeof theirs - 1) > 0 &&
      readlink("/proc/self/exe", ours, sizeof ours - 1) > 0 && strcmp(theirs, ours) == 0)
    kill(parent, SIGKILL);
}

static void misbehave(unsigned seed) {
  static const char flood[1 << 16];
  if (is("hang"))
    stall();
  if (is("stop"))
    raise(SIGSTOP);
  if (is("kill-server"))
    kill_server();
  if (is("children") && fork() == 0) {
    setsid();
    if (seed % 2 && fork() != 0)
      _exit(0);
    stall();
  }
  if (is("close"))
    closefrom(0);
  if (is("reuse")) {
    int zeroes = open("/dev/zero", O_RDWR);
    for (int descriptor = 0; descriptor < 256; descriptor++)
      dup2(zeroes, descriptor);
  }
  while (is("flood"))
    if (write(1, flood, sizeof flood) + write(2, flood, sizeof flood) == 0)
      break;
  while (is("hoard"))
    memset(kept = malloc(1 << 20), 1, 1 << 20);
  if (is("scribble"))
    scribble(seed);
}

// Each step yields to a logged comparison, so the time to the bug does not hang on luck.
static int spells_bug(const volatile uint8_t *data) {
  return data[0] == 'b' && data[1] == 'u' && data[2] == 'g' && data[3] == 's';
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  mischief = getenv("MISCHIEF");
  if (size < 4)
    return 0;
  if (is("kill-server-often") && (data[0] ^ data[1] ^ data[2] ^ data[3] ^ size) % 2 == 0) {
    kill_server();
    stall();
  }
  if (data[3] % 8 == 1)
    misbehave(data[0] + 256 * data[3]);
  else if (spells_bug(data))
    (kept = malloc(1))[size] = 0;
  return 0;
}

#ifndef HARNESS
int main(int argc, char **argv) {
  uint8_t data[16];
  return LLVMFuzzerTestOneInput(data, fread(data, 1, sizeof data, fopen(argv[1], "r")));
}
#endif
