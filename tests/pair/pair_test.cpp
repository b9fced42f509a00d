// Two graphs, of which the second is a random rewrite of the first.
#include <doctest/doctest.h>

#include <culprit/backend/per_node.hpp>
#include <culprit/pair/find_between.hpp>
#include <culprit/report/html.hpp>
#include <culprit/report/json.hpp>
#include <set>

#include "support/dice.hpp"

namespace pair_test {

using floats = std::vector<float>;

/// `scale * wave(sum of the sources) + shift`, for each stage in turn.
struct stage {
  bool waves = true;
  float scale = 1, shift = 0;
};
struct layer {
  std::string name;
  std::vector<std::size_t> sources{};
  std::vector<stage> stages{};
  bool throws = false;
};
struct network {
  std::vector<layer> layers;
};
/// Another type, with the same contents.
struct converted : network {};

struct network_traits {
  static auto nodes(const network& g) { return std::views::iota(0U, static_cast<unsigned>(g.layers.size())); }
  static std::vector<unsigned> inputs(const network& g, std::size_t n) {
    return {g.layers[n].sources.begin(), g.layers[n].sources.end()};
  }
  static const auto& name(const network& g, std::size_t n) { return g.layers[n].name; }
  static std::string op(const network& g, std::size_t n) {
    std::string out;
    for (const stage& s : g.layers[n].stages) out += s.waves ? 'w' : 'a';
    return out;
  }
};

}  // namespace pair_test

template <>
struct culprit::graph_traits<pair_test::network> : pair_test::network_traits {};
template <>
struct culprit::graph_traits<pair_test::converted> : pair_test::network_traits {};

namespace pair_test {

floats evaluate(const network& g, std::size_t n, culprit::arguments<floats> in) {
  if (g.layers[n].throws) throw std::runtime_error("no such kernel");
  floats out(in[0].size());
  for (std::size_t i = 0; i < out.size(); ++i) {
    for (const floats& source : in) out[i] += source[i];
    for (const stage& s : g.layers[n].stages)
      out[i] = s.scale * (s.waves ? out[i] + std::sin(out[i]) / 2 : out[i]) + s.shift;
  }
  return out;
}

const auto interpreter = culprit::per_node(evaluate);

std::size_t below(test::dice& random, std::size_t bound) { return random.bits() % bound; }

network random_network(test::dice& random, std::size_t size) {
  network g{{{"x"}}};
  for (std::size_t n = 1; n <= size; ++n) {
    layer added{"n" + std::to_string(n), {n - 1}};
    if (n > 2 && below(random, 4) == 0) added.sources.push_back(n - 2 - below(random, 2));
    const auto scale =
        static_cast<float>((0.85 + random.signed_unit() / 10) / static_cast<double>(added.sources.size()));
    added.stages = {{true, scale, static_cast<float>(random.signed_unit())}};
    g.layers.push_back(added);
  }
  return g;
}

/// Fuses and splits layers, and moves a scale from a layer to its reader. `origins` has the layers behind each new one.
struct rewrite {
  converted graph;
  std::vector<std::set<std::string>> origins{{"x"}};
};

rewrite random_rewrite(const network& g, test::dice& random) {
  rewrite out;
  std::vector<layer>& layers = out.graph.layers = {g.layers.front()};
  std::vector<std::size_t> now(g.layers.size()), readers(g.layers.size());
  for (const layer& l : g.layers) {
    for (const std::size_t source : l.sources) ++readers[source];
  }
  for (std::size_t n = 1; n < g.layers.size(); ++n) {
    layer next = g.layers[n];
    const bool may_join = n > 1 && next.sources.size() == 1 && readers[n - 1] == 1;
    for (std::size_t& source : next.sources) source = now[source];
    std::set<std::string> origin{next.name};
    const std::size_t choice = below(random, 6);
    if (choice < 2 && may_join) {
      origin.merge(std::set(out.origins.back()));
      if (choice == 0) {
        next.stages.insert(next.stages.begin(), layers.back().stages.begin(), layers.back().stages.end());
        next.sources = layers.back().sources;
        layers.pop_back();
        out.origins.pop_back();
      } else {
        layers.back().stages.push_back({false, 2, 0});
        next.stages.insert(next.stages.begin(), {false, 0.5F, 0});
      }
      for (auto& earlier : out.origins) {
        if (earlier.contains(g.layers[n - 1].name)) earlier = origin;
      }
    } else if (choice == 2) {
      layers.push_back({next.name + "/first half", next.sources, {{true, 3, 0}}});
      out.origins.push_back(origin);
      next.sources = {layers.size() - 1};
      next.stages = {{false, next.stages[0].scale / 3, next.stages[0].shift}};
    }
    now[n] = layers.size();
    layers.push_back(next);
    out.origins.push_back(origin);
  }
  return out;
}

std::vector<floats> random_inputs(test::dice& random) {
  floats x(64);
  for (float& item : x) item = static_cast<float>(3 * random.signed_unit());
  return {x};
}

TEST_CASE("a fault in a random rewrite is blamed on the layers that it came from, whatever the names say") {
  test::dice random(1);
  for (int round = 0; round < 150; ++round) {
    CAPTURE(round);
    const network g = random_network(random, 8 + below(random, 24));
    rewrite made = random_rewrite(g, random);
    std::vector<layer>& layers = made.graph.layers;
    for (std::size_t n = 1; n + 1 < layers.size(); ++n) {
      if (round % 3 == 1) layers[n].name = "v" + std::to_string(n);
      if (round % 3 == 2) std::swap(layers[n].name, layers[1 + below(random, n)].name);
    }
    const std::vector<floats> inputs = random_inputs(random);
    REQUIRE(culprit::find_between(g, made.graph, inputs, interpreter, interpreter));

    const std::size_t spoilt = 1 + below(random, layers.size() - 1);
    layers[spoilt].throws = round % 4 == 0;
    layers[spoilt].stages.back().scale *= -1.5F;
    const auto report = culprit::find_between(g, made.graph, inputs, interpreter, interpreter,
                                              {.compare = culprit::rules::scaled{1e-4}});
    if (report && !layers[spoilt].throws) continue;  // the fault has faded on its way to the output
    REQUIRE(report.verdict == culprit::verdict::found);
    REQUIRE(report.culprits.size() == 1);
    const std::vector<std::string> names = report.names().front();
    CHECK(std::set(names.begin(), names.end()) == made.origins[spoilt]);
    CHECK(std::ranges::count(report.culprits[0].counterpart, static_cast<culprit::node_id>(spoilt)) == 1);
  }
}

TEST_CASE("reports show both pieces") {
  test::dice random(2);
  const network g = random_network(random, 5);
  converted other{g};
  other.layers[3].name = "<three>";
  other.layers[3].stages[0].shift += 1;
  const auto report = culprit::find_between(g, other, random_inputs(random), interpreter, interpreter);
  const auto json = nlohmann::json::parse(culprit::to_json(report));
  CHECK(json["culprits"][0]["nodes"][0]["name"] == "n3");
  CHECK(json["culprits"][0]["counterpart"][0]["name"] == "<three>");
  CHECK(json["matching"]["pieces"] == 5);
  CHECK(culprit::to_html(report).find("&lt;three&gt;") != std::string::npos);
}

TEST_CASE("graphs that have nothing to do with each other are refused") {
  test::dice random(3);
  const network g = random_network(random, 12);
  converted other{random_network(random, 9)};
  for (layer& l : other.layers) l.name += '\'';
  other.layers.back().stages[0].scale *= -1;
  CHECK_THROWS_WITH_AS(culprit::find_between(g, other, random_inputs(random), interpreter, interpreter),
                       doctest::Contains("nothing to do"), culprit::bad_input);
}

TEST_CASE("a fault that shows on one sample is found, and a region is compiled once for all") {
  test::dice random(4);
  const network g = random_network(random, 6);
  std::size_t compiles = 0;
  const auto candidate = [&](const culprit::region<network>& r) {
    ++compiles;
    return [&r](culprit::arguments<floats> in) {
      return culprit::per_node([](const network& graph, std::size_t n, culprit::arguments<floats> given) {
        return n == 4 && given[0].size() == 3 ? floats(3) : evaluate(graph, n, given);
      })(r, in);
    };
  };
  const std::vector<culprit::samples<floats>> inputs{{{{1, 2}, {1, 2, 3}, {4}}}};
  const auto report = culprit::find(g, inputs, culprit::on_samples<network, floats>(interpreter, 3),
                                    culprit::on_samples<network, floats>(candidate, 3));
  CHECK(report.names() == std::vector<std::vector<std::string>>{{"n4"}});
  CHECK(report.culprits[0].evidence.difference->path == "[1]");
  CHECK(compiles == report.probes);
}

}  // namespace pair_test
