#pragma once

#include <ggml.h>

#include <bit>
#include <culprit/compare/comparison.hpp>
#include <culprit/graph/ids.hpp>
#include <culprit/graph/traits.hpp>
#include <string>
#include <unordered_set>
#include <vector>

namespace culprit::ggml {

inline bool is_view(const ggml_tensor* t) {
  return t->view_src != nullptr && (t->op == GGML_OP_NONE || t->op == GGML_OP_VIEW || t->op == GGML_OP_RESHAPE ||
                                    t->op == GGML_OP_PERMUTE || t->op == GGML_OP_TRANSPOSE);
}

/// The operand whose memory the result lies in; null if it has its own.
inline const ggml_tensor* memory_source(const ggml_tensor* t) {
  if (t->view_src == nullptr) return nullptr;
  const ggml_tensor* operand = t->src[t->op == GGML_OP_CPY ? 1 : t->op == GGML_OP_SET_ROWS ? 2 : 0];
  return operand != nullptr && operand->view_src == t->view_src ? operand : t->view_src;
}

}  // namespace culprit::ggml

/// Every leaf is a constant, inputs too: their values are in the graph's own buffers.
template <>
struct culprit::graph_traits<ggml_cgraph> {
  using node = const ggml_tensor*;

  /// In the order in which ggml runs them, which is all that orders a write and a later read.
  static std::vector<node> nodes(const ggml_cgraph& g) {
    auto* graph = const_cast<ggml_cgraph*>(&g);
    std::vector<node> out, pending;
    std::unordered_set<node> listed;
    for (int i = 0; i < ggml_graph_n_nodes(graph); ++i) {
      const node last = ggml_graph_node(graph, i);
      // Backends pass over a branch that ggml_build_forward_select did not choose.
      if ((last->flags & GGML_TENSOR_FLAG_COMPUTE) == 0) continue;
      for (pending.push_back(last); !pending.empty();) {
        const node t = pending.back();
        const std::size_t waiting = pending.size();
        for (const node source : inputs(g, t)) {
          if (!listed.contains(source)) pending.push_back(source);
        }
        if (pending.size() > waiting) continue;
        if (listed.insert(t).second) out.push_back(t);
        pending.pop_back();
      }
    }
    return out;
  }

  static std::vector<node> inputs(const ggml_cgraph&, node t) {
    std::vector<node> out;
    // A cast lists itself as its destination.
    for (const node source : t->src) {
      if (source != nullptr && source != t) out.push_back(source);
    }
    const node memory = ggml::memory_source(t);
    if (memory != nullptr && std::find(out.begin(), out.end(), memory) == out.end()) out.push_back(memory);
    return out;
  }

  /// What is flagged as an output, and what nothing reads, such as a write to a cache.
  static std::vector<node> outputs(const ggml_cgraph& g) {
    std::vector<node> all = nodes(g);
    std::unordered_set<node> read;
    for (const node t : all) {
      for (const node source : inputs(g, t)) read.insert(source);
    }
    std::erase_if(all, [&](node t) {
      return kind(g, t) != node_kind::op || (read.contains(t) && (t->flags & GGML_TENSOR_FLAG_OUTPUT) == 0);
    });
    return all;
  }

  static std::vector<node> overwrites(const ggml_cgraph&, node t) {
    if (t->op == GGML_OP_OPT_STEP_ADAMW) return {t->src[0], t->src[2], t->src[3]};
    return t->view_src == nullptr || ggml::is_view(t) ? std::vector<node>() : std::vector{ggml::memory_source(t)};
  }

  static std::vector<node> views(const ggml_cgraph&, node t) {
    return ggml::is_view(t) ? std::vector{ggml::memory_source(t)} : std::vector<node>();
  }

  static std::pair<std::size_t, std::size_t> byte_range(const ggml_cgraph&, node t) {
    return {t->view_offs, t->view_offs + ggml_nbytes(t)};
  }

  static node_kind kind(const ggml_cgraph&, node t) {
    return t->op == GGML_OP_NONE && t->view_src == nullptr ? node_kind::constant : node_kind::op;
  }
  static std::string name(const ggml_cgraph&, node t) { return ggml_get_name(t); }
  static std::string op(const ggml_cgraph&, node t) { return ggml_op_desc(t); }

  static std::string constant_type(const ggml_cgraph&, node t) {
    return ggml_type_name(t->type) +
           to_string(dims(std::reverse_iterator(t->ne + ggml_n_dims(t)), std::reverse_iterator(t->ne + 0)));
  }

  static std::string attributes(const ggml_cgraph&, node t) {
    const auto real = [&](std::size_t i) { return detail::brief(std::bit_cast<float>(t->op_params[i]), 6); };
    switch (t->op) {
      case GGML_OP_NORM:
      case GGML_OP_RMS_NORM:
      case GGML_OP_L2_NORM: return "eps=" + real(0);
      case GGML_OP_SCALE: return "scale=" + real(0) + " bias=" + real(1);
      case GGML_OP_SOFT_MAX:
      case GGML_OP_FLASH_ATTN_EXT: return "scale=" + real(0) + " max_bias=" + real(1);
      case GGML_OP_ROPE:
        return "n_dims=" + std::to_string(t->op_params[1]) + " mode=" + std::to_string(t->op_params[2]) +
               " freq_base=" + real(5);
      default: return "";
    }
  }
};
