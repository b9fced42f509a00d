#pragma once

#include "devices.hpp"

namespace gguf_tool {

/// The tensor whose memory `t` lies in.
inline node owner_of(node t) { return t->view_src == nullptr ? t : t->view_src; }

/// Whether the CPU rounds an operand of this op, as it does the activations of a quantized product.
bool cpu_rounds(node t);

/// Goes through a graph on the CPU op by op, and holds only the values that are still to be read. A copy goes on from
/// the same place.
class walk {
 public:
  /// Some ops, with what enters them now.
  struct cut {
    graph_region part;
    std::vector<value> inputs;
  };

  explicit walk(const saved_graph& saved);

  [[nodiscard]] value read(node t) const;
  /// Whether the memory of `t` is read at that position of the ops or later, or is returned.
  [[nodiscard]] bool is_needed_from(node t, std::size_t position) const;
  [[nodiscard]] cut cut_out(const std::vector<node>& ops, const std::vector<node>& exposed) const;

  /// The result of an op whose operands are there. In float, the CPU gets no operand that would make it round.
  [[nodiscard]] value compute(node t, bool in_float = false) const;
  /// Takes the result of the op at that position.
  void keep(std::size_t position, const value& result);
  /// Both, unless the op is a view.
  void step(std::size_t position, bool in_float = false);

 private:
  struct plan {
    std::unordered_map<node, culprit::node_id> ids;
    std::unordered_map<node, std::size_t> last_use;  // by the tensor that owns the memory
  };

  [[nodiscard]] value compute_in_float(node t) const;

  const saved_graph* saved_;
  std::shared_ptr<const plan> plan_;
  std::unordered_map<node, value> memory_;  // by owner; a leaf is here once it was written to
};

}  // namespace gguf_tool
