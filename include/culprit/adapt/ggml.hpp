#pragma once

#include <ggml-backend.h>

#include <culprit/adapt/ggml/detail/execution.hpp>
#include <culprit/culprit.hpp>

namespace culprit::ggml {

/// Runs copies of a graph's tensors on a ggml backend.
struct backend {
  static constexpr bool preserves_inputs = true;

  ggml_backend_t handle = nullptr;
  ggml_backend_t fallback = nullptr;  ///< takes the ops that `handle` does not support, as ggml's scheduler would
  /// May change the copy of each op before it runs, such as its precision.
  std::function<void(ggml_tensor&)> adjust{};
  /// Runs each op by itself between guard bytes, and throws if it writes to memory that is not its own.
  bool checks_memory = false;
  /// Lets the CPU read the leaves where they lie. That is quicker, and safe only if it writes to nothing but its
  /// results.
  bool is_trusted = false;
  /// Keeps some ops from `handle`, though it supports them.
  std::function<bool(const ggml_tensor*)> is_elsewhere{};
  /// A special buffer type for an op's first operand, such as one that repacks weights; or null.
  std::function<ggml_backend_buffer_type_t(const ggml_tensor*)> weights_in{};

  /// A view computes nothing, so it does not count.
  [[nodiscard]] bool supports(const ggml_cgraph&, const ggml_tensor* op) const {
    return !ggml::is_view(op) && !(is_elsewhere && is_elsewhere(op)) && ggml_backend_supports_op(handle, op);
  }

  std::vector<value> operator()(const region<ggml_cgraph>& r, arguments<value> inputs) const {
    return detail::ggml_execution(r, inputs, adjust, weights_in, checks_memory, is_trusted)
        .run(handle, [&](const ggml_tensor* op) {
          if (supports(r.graph(), op)) return handle;
          if (fallback != nullptr && ggml_backend_supports_op(fallback, op)) return fallback;
          throw unsupported(std::string(ggml_backend_name(handle)) + " does not support " + ggml_op_desc(op) + " in " +
                            detail::quote(op->name));
        });
  }
};

/// Names the nodes on which two backends differ. The graph's leaves must hold their data; nothing of it is changed.
template <search_policy Policy = search::adaptive>
report find(const ggml_cgraph* graph, ggml_backend_t reference, ggml_backend_t candidate, const Policy& policy = {},
            const options<ggml_cgraph, value>& chosen = {}) {
  if (graph == nullptr || reference == nullptr || candidate == nullptr)
    throw bad_input("the graph or a backend is null");
  if (chosen.jobs > 1) throw bad_input("a ggml backend runs one graph at a time; expected 1 job");
  const std::vector<value> none;
  return culprit::find(*graph, none, backend{.handle = reference, .is_trusted = true}, backend{candidate, reference},
                       policy, chosen);
}

}  // namespace culprit::ggml
