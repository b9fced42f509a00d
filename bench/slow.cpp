// bench-slow: how often a planted slow op is found exactly, and an innocent one named, while another core is kept busy.
#include <cstdio>
#include <culprit/find_slow.hpp>
#include <thread>

#include "support/dice.hpp"
#include "support/toy.hpp"
#include "timing.hpp"

namespace {

using floats = std::vector<float>;

/// Ops differ in their work. The op `slow` does its own five times over.
auto backend_with(int slow) {
  return culprit::per_node([slow](int n, culprit::arguments<floats> in) {
    floats out = in[0];
    for (int round = 0; round < (1 + n % 7) * (n == slow ? 5 : 1); ++round) {
      for (std::size_t i = 0; i < out.size(); ++i) out[i] = std::sin(in[0][i] + static_cast<float>(n));
      bench::keep(out);
    }
    return out;
  });
}

}  // namespace

int main() try {
  const std::jthread busy([](const std::stop_token& stop) {
    for (floats memory(1 << 24); !stop.stop_requested(); bench::keep(memory)) std::ranges::reverse(memory);
  });
  const toy::graph g = toy::chain(24);
  const std::vector<floats> inputs{floats(2000, 1)};
  test::dice random(1);
  constexpr int hunts = 50;
  int exact = 0, clean = 0, innocents = 0;
  for (int i = 0; i < hunts; ++i) {
    const int slow = random.between(1, 24);
    const auto hunt = [&](int planted) {
      return culprit::find(g, inputs, backend_with(0), backend_with(planted), culprit::search::slow{3});
    };
    exact += hunt(slow).names() == std::vector<std::vector<std::string>>{{g[slow].name}} ? 1 : 0;
    const culprit::report sound = hunt(0);
    clean += sound ? 1 : 0;
    innocents += static_cast<int>(sound.culprits.size());
  }
  std::printf("planted: %d of %d exact\nnone planted: %d of %d clean, %d named\n", exact, hunts, clean, hunts,
              innocents);
  return exact == hunts && innocents == 0 ? 0 : 1;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "bench-slow: %s\n", failure.what());
  return 2;
}
