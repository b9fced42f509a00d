#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <cstdlib>

int main(int argc, char** argv) {
#ifndef _WIN32
  // Property tests are seeded; set RC_PARAMS to try other seeds, or more cases.
  setenv("RC_PARAMS", "seed=1 max_success=300", 0);
#endif
  return doctest::Context(argc, argv).run();
}
