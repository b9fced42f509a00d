// A hit in the guard's cache, against a look-up of the same key in a std::unordered_map.
#include <culprit/guard/guard.hpp>
#include <iostream>
#include <unordered_map>

#include "support/allocations.inc"
#include "support/calc.hpp"
#include "timing.hpp"

namespace {

/// What a framework's own cache would hold of one tensor.
struct form {
  culprit::dtype type;
  culprit::device location;
  std::vector<std::int64_t> shape, strides;
  bool operator==(const form&) const = default;
};

struct sample {
  form facts;
};

using key = std::array<form, 4>;

struct key_hash {
  std::size_t operator()(const key& forms) const {
    std::size_t hash = 0;
    const auto mix = [&](auto word) {
      hash ^= static_cast<std::size_t>(word) + 0x9e3779b9 + (hash << 6U) + (hash >> 2U);
    };
    for (const form& f : forms) {
      mix(f.type);
      mix(f.location);
      for (const std::int64_t extent : f.shape) mix(extent);
      for (const std::int64_t stride : f.strides) mix(stride);
    }
    return hash;
  }
};

key key_for(std::int64_t batch) {
  const auto dense = [](std::vector<std::int64_t> shape) {
    const culprit::dims strides = culprit::row_major_strides({shape.begin(), shape.end()});
    return form{culprit::dtype::float32, culprit::device::cpu, std::move(shape), {strides.begin(), strides.end()}};
  };
  return {dense({batch, 128, 768}), dense({batch, 128}), dense({768, 768}), dense({768})};
}

}  // namespace

template <>
struct culprit::tensor_traits<sample> {
  static tensor_view view(const sample& t) {
    const form& f = t.facts;
    return {&t, f.type, {f.shape.begin(), f.shape.end()}, {f.strides.begin(), f.strides.end()}, f.location};
  }
};

int main() {
  const calc::graph g{{{"a", "input", {}}, {"b", "input", {}}, {"c", "input", {}}, {"d", "input", {}}}, {}};
  const auto compile = [](const calc::graph&, culprit::arguments<sample>) {
    return [](culprit::arguments<sample>) { return std::vector<sample>(); };
  };
  const culprit::guard<calc::graph, sample> guard(compile, compile,
                                                  {.framework = {.save = calc::save}, .preserves_inputs = true});

  std::size_t on_hits = 0;
  for (const std::int64_t entries : {1, 8}) {
    const auto function = guard(g);
    std::unordered_map<key, int, key_hash> map;
    std::vector<sample> inputs;
    for (std::int64_t batch = 1; batch <= entries; ++batch) {
      inputs.clear();
      for (const form& f : key_for(batch)) inputs.push_back({f});
      function(inputs);
      map[key_for(batch)] = 1;
    }
    const key wanted = key_for(entries);
    constexpr int calls = 200'000;
    const auto look_up = [&] { bench::keep(map.find(wanted)->second); };
    const auto call = [&] {
      const std::size_t before = allocations;
      bench::keep(function(inputs));
      on_hits += allocations - before;
    };
    std::cout << "a whole call that hits the last of " << entries << " entries: " << std::setprecision(3)
              << bench::seconds(call, calls) * 1e9 << " ns, or " << 1 / bench::speed_against(look_up, call, 15, calls)
              << " look-ups\n";
  }
  std::cout << "allocations on hits: " << on_hits << '\n';
  return on_hits == 0 ? 0 : 1;
}
