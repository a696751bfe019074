#include <stdio.h>

extern char** environ;

int main(void) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  for (char** entry = environ; *entry; ++entry) puts(*entry);
}
