#include "random_ops.hpp"

#include <culprit/probe/detail/binding.hpp>
#include <culprit/probe/detail/pieces.hpp>

#include "value_precision.hpp"

namespace tool {
namespace {

bool is_constant_false(const model& m, const std::string& name) {
  return std::ranges::any_of(m.entries(), [&](const model::entry& e) {
    const ::onnx::TensorProto* held = tensor_of(e);
    return held != nullptr && e.outputs.front() == name && !culprit::detail::is_external(*held) &&
           culprit::compare(culprit::detail::from_proto(*held), value(culprit::buffer(culprit::dtype::boolean, {})))
               .passed;
  });
}

bool draws_numbers(const model& m, const model::entry& e) {
  if (e.node == nullptr || !culprit::detail::holds_random(*e.node, m.header())) return false;
  return !culprit::detail::is_random(*e.node) || e.node->op_type() != "Dropout" ||
         !is_constant_false(m, e.node->input(2));
}

struct sparing_candidate {
  static constexpr bool preserves_inputs = true;

  backend reference, candidate;
  culprit::detail::worker_tag worker = candidate.worker;

  std::vector<value> operator()(const culprit::region<model>& r, culprit::arguments<value> inputs) const {
    namespace detail = culprit::detail;
    const auto is_random = [&](culprit::node_id n) {
      return draws_numbers(r.graph(), r.graph().entries()[r.whole().handle(n)]);
    };
    if (std::ranges::none_of(r.ids().ops, is_random)) return candidate.run(r, inputs);
    std::vector<std::vector<culprit::node_id>> pieces;
    for (const culprit::node_id n : r.ids().ops) {
      if (pieces.empty() || is_random(pieces.back().back()) != is_random(n)) pieces.emplace_back();
      pieces.back().push_back(n);
    }
    std::vector<detail::any_value> lent;
    for (const value& input : inputs) lent.emplace_back(detail::any_value(), &input);
    const auto run_piece = [&](const culprit::region_ids& piece, std::span<const detail::any_value> fed) {
      return std::optional(
          detail::make_runner(r.whole(), is_random(piece.ops.front()) ? reference : candidate)(piece, fed));
    };
    const auto results = detail::run_in_pieces(r.whole().index(), r.ids(), lent, pieces, run_piece);
    std::vector<value> out;
    for (std::size_t i = 0; results && i < results->size(); ++i)
      out.push_back(*static_cast<const value*>((*results)[i].get()));
    return out;
  }

  [[nodiscard]] std::vector<std::string> passes() const { return candidate.passes(); }
  [[nodiscard]] sparing_candidate without(const std::vector<std::string>& names) const {
    return {reference, candidate.without(names)};
  }
};

}  // namespace

std::vector<std::string> random_nodes(const model& m) {
  std::vector<std::string> out;
  for (std::size_t n = 0; n < m.entries().size(); ++n) {
    if (draws_numbers(m, m.entries()[n])) out.push_back(culprit::graph_traits<model>::name(m, n));
  }
  return out;
}

backend with_random_ops_on(const backend& reference, const backend& candidate) {
  return sparing_candidate{reference, candidate};
}

}  // namespace tool
