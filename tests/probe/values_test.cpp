// Graphs with several results a node, move-only tensors, and values that are not tensors.
#include <doctest/doctest.h>

#include <culprit/culprit.hpp>
#include <set>

#include "support/random_graph.hpp"

namespace {

struct unique_tensor {
  std::unique_ptr<std::int64_t> item;
};

using port = std::string;
using pair_value = std::pair<std::int64_t, std::string>;
using flowing = std::variant<unique_tensor, pair_value>;

struct instruction {
  std::string name;
  std::vector<port> reads, writes;
  bool gives_pairs = false;
};

struct program {
  std::vector<instruction> code;
};

}  // namespace

template <>
struct culprit::tensor_traits<unique_tensor> {
  static tensor_view view(const unique_tensor& t) { return view_of(t.item.get(), {}); }
  static unique_tensor clone(const unique_tensor& t) { return {std::make_unique<std::int64_t>(*t.item)}; }
};

template <>
struct culprit::graph_traits<program> {
  static std::vector<const instruction*> nodes(const program& g) {
    std::vector<const instruction*> backwards;
    for (const instruction& i : g.code) backwards.insert(backwards.begin(), &i);
    return backwards;
  }
  static const auto& inputs(const program&, const instruction* i) { return i->reads; }
  static const auto& outputs(const program&, const instruction* i) { return i->writes; }
  static const auto& name(const program&, const instruction* i) { return i->name; }
  static bool is_tensor(const program&, const instruction* i) { return !i->gives_pairs; }
};

namespace {

flowing tensor_of(std::int64_t x) { return unique_tensor{std::make_unique<std::int64_t>(x)}; }

std::vector<flowing> one_input() {
  std::vector<flowing> out;
  out.push_back(tensor_of(5));
  return out;
}

/// Sums its arguments, and then destroys them. The ports in `wrong` come out 1 too large.
auto destructive(std::set<port> wrong) {
  return culprit::per_node([wrong = std::move(wrong)](const instruction* i, culprit::arguments<flowing> in) {
    std::int64_t sum = 1;
    for (flowing& argument : in) {
      sum += argument.index() == 0 ? *std::get<0>(argument).item : std::get<1>(argument).first;
      argument = tensor_of(-1);
    }
    std::vector<flowing> out;
    for (const port& written : i->writes) {
      const std::int64_t x = (sum++ + (wrong.contains(written) ? 1 : 0)) % 1'000'003;
      out.push_back(i->gives_pairs ? flowing(pair_value{x, "text"}) : tensor_of(x));
    }
    return out;
  });
}

program random_program(test::dice& random) {
  program p{{{"x", {}, {"x"}}}};
  std::vector<port> ports{"x"};
  for (int n = random.between(3, 60); n > 0; --n) {
    instruction added{'n' + std::to_string(n), {}, {}, random.one_in(8)};
    for (int count = random.between(1, 3); count > 0; --count)
      added.reads.push_back(ports.end()[-1 - random.below(std::min(6, static_cast<int>(ports.size())))]);
    for (int count = random.between(1, 3); count > 0; --count)
      added.writes.push_back(ports.emplace_back(added.name + ':' + std::to_string(count)));
    p.code.push_back(added);
  }
  return p;
}

}  // namespace

TEST_CASE("wrong results of nodes with several are named exactly, inside fusion groups too") {
  CHECK(test::holds([](test::dice& random) {
    const program p = random_program(random);
    std::set<port> wrong;
    std::set<std::vector<std::string>> guilty;
    for (int count = random.between(1, 3); count > 0; --count) {
      const instruction& i = p.code[static_cast<std::size_t>(random.between(1, static_cast<int>(p.code.size()) - 1))];
      wrong.insert(i.writes[random.bits() % i.writes.size()]);
      guilty.insert({i.name});
    }
    const auto evaluate = destructive(wrong);
    const auto candidate = [&](const culprit::region<program>& r, culprit::arguments<flowing> in) {
      for (const flowing& entering : in) RC_ASSERT(entering.index() == 0U);
      return evaluate(r, in);
    };
    const auto report = culprit::find(p, one_input(), destructive({}), candidate);
    const auto named = report.names();
    RC_ASSERT(report.verdict == culprit::verdict::found);
    RC_ASSERT(std::set(named.begin(), named.end()) == guilty);
  }));
}

TEST_CASE("a backend that overwrites its inputs corrupts nothing") {
  const program p{{{"x", {}, {"x"}}, {"a", {"x", "x"}, {"a"}}, {"b", {"a", "x"}, {"b"}}, {"c", {"a", "b"}, {"c"}}}};
  const auto vandal = [](const auto& backend) {
    return [backend](const culprit::region<program>& r, culprit::arguments<flowing> in) {
      auto results = backend(r, in);
      for (flowing& argument : in) *std::get<0>(argument).item = -99;
      return results;
    };
  };
  const auto inputs = one_input();
  const auto report = culprit::find(p, inputs, vandal(destructive({})), vandal(destructive({"b"})),
                                    culprit::search::sequential{}, {.find_all = true});
  CHECK(report.names() == test::name_lists{{"b"}});
  CHECK(report.verdict == culprit::verdict::found);
  CHECK(*std::get<0>(inputs[0]).item == 5);
}

TEST_CASE("a backend may compile to a move-only executable, and may decline clones") {
  struct compiler {
    bool preserves_inputs = true;
    const flowing* lent = nullptr;

    auto compile(const culprit::region<program>& r) {
      return [this, &r, state = std::make_unique<int>()](culprit::arguments<flowing> in) {
        lent = &in[0];
        return destructive({})(r, in);
      };
    }
  } candidate;
  const program p{{{"x", {}, {"x"}}, {"a", {"x"}, {"a"}}}};
  const auto inputs = one_input();
  CHECK(culprit::find(p, inputs, destructive({}), candidate).verdict == culprit::verdict::clean);
  CHECK(candidate.lent == inputs.data());
}
