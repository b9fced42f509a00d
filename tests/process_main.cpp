#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <culprit/repro/main.hpp>

#include "support/workers.hpp"

int main(int argc, char** argv) {
  test::workers = culprit::serve_workers(argc, argv, calc::framework());
  // What a generated reproducer does, without building one. Only stderr is kept of a child.
  if (argc > 1 && std::string_view(argv[1]) == "reproducer") {
    dup2(STDERR_FILENO, STDOUT_FILENO);
    return culprit::reproducer_main(argc - 1, argv + 1, calc::framework());
  }
  setenv("RC_PARAMS", "seed=1 max_success=100", 0);
  return doctest::Context(argc, argv).run();
}
