#pragma once

#include <ggml-cpp.h>

#include <culprit/adapt/ggml/detail/guarded_memory.hpp>
#include <culprit/adapt/ggml/detail/indices.hpp>
#include <culprit/adapt/ggml/detail/leaves.hpp>
#include <culprit/adapt/ggml/detail/planned_graph.hpp>
#include <culprit/adapt/ggml/detail/top_k.hpp>
#include <culprit/adapt/ggml/graph.hpp>
#include <culprit/adapt/ggml/value.hpp>
#include <culprit/backend/backend.hpp>
#include <unordered_map>

namespace culprit::detail {

/// One run of a region, on copies of the user's tensors. It goes in stretches, each a graph of its own on one
/// backend, and between them the memory is on the host.
class ggml_execution {
 public:
  using node = const ggml_tensor*;
  using traits = graph_traits<ggml_cgraph>;
  using buffer_choice = std::function<ggml_backend_buffer_type_t(node)>;

  ggml_execution(const region<ggml_cgraph>& r, arguments<const ggml::value> inputs,
                 const std::function<void(ggml_tensor&)>& adjust, const buffer_choice& weights_in, bool checks_memory,
                 bool borrows_leaves)
      : region_(r),
        adjust_(adjust),
        weights_in_(weights_in),
        checks_memory_(checks_memory),
        borrows_leaves_(borrows_leaves && !checks_memory) {
    for (const node t : r.constants()) place_[t] = {t, 0};
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      place_[r.inputs()[i]] = {r.inputs()[i], 0};
      memory_[r.inputs()[i]] = inputs[i].bytes();
    }
    for (std::size_t i = 0; i < r.ops().size(); ++i) {
      const node t = r.ops()[i], source = ggml::memory_source(t);
      place_[t] = source == nullptr
                      ? place{t, 0}
                      : place{place_.at(source).storage, place_.at(source).offset + t->view_offs - source->view_offs};
      if (t->view_offs < (source == nullptr ? 0 : source->view_offs) ||
          place_[t].offset + ggml_nbytes(t) > ggml_nbytes(place_[t].storage))
        throw unsupported("the view " + quote(t->name) + " reaches beyond the tensor that it is cut from");
      for (const node operand : traits::inputs(r.graph(), t)) last_use_[place_.at(operand).storage] = i;
      // Its ties are settled after it has run.
      if (t->op == GGML_OP_TOP_K) ++last_use_[place_.at(t->src[0]).storage];
    }
    for (const node t : r.outputs()) last_use_[place_.at(t).storage] = SIZE_MAX;
  }

  /// `backend_for(op)` is asked only of ops that compute.
  std::vector<ggml::value> run(ggml_backend_t usual, const std::function<ggml_backend_t(node)>& backend_for) && {
    const std::vector<node>& ops = region_.ops();
    const std::vector<bool> is_overwritten = region_.overwritten_outputs();
    std::unordered_set<node> wanted_as_made, waiting;
    for (std::size_t i = 0; i < is_overwritten.size(); ++i) {
      if (is_overwritten[i]) wanted_as_made.insert(region_.outputs()[i]);
    }
    std::unordered_map<node, ggml::value> as_made;
    std::size_t begin = 0;
    ggml_backend_t current = nullptr;
    const auto end_stretch = [&](std::size_t end) {
      if (end > begin) compute(std::exchange(begin, end), end, current == nullptr ? usual : current);
      for (const node t : std::exchange(waiting, {})) as_made.emplace(t, read(t));
    };
    for (std::size_t i = 0; i < ops.size(); ++i) {
      if (!ggml::is_view(ops[i])) {
        ggml_backend_t next = backend_for(ops[i]);
        if ((current != nullptr && (next != current || checks_memory_)) ||
            (ops[i]->view_src != nullptr && !waiting.empty()))
          end_stretch(i);
        current = next;
      }
      if (wanted_as_made.contains(ops[i])) waiting.insert(ops[i]);
      if (ops[i]->op == GGML_OP_TOP_K) end_stretch(i + 1);
    }
    end_stretch(ops.size());
    std::vector<ggml::value> out;
    for (const node t : region_.outputs()) out.push_back(as_made.contains(t) ? as_made.at(t) : read(t));
    return out;
  }

 private:
  struct place {
    node storage;  // a constant, a value that enters, or an op with memory of its own
    std::size_t offset;
  };

  ggml::value read(node t) { return {t, bytes_of(place_.at(t).storage).subspan(place_.at(t).offset)}; }

  /// They last until the next call. A leaf without data that is only a target of writes starts as zeros.
  std::span<const std::uint8_t> bytes_of(node storage) {
    if (storage->data == nullptr && is_written_[storage]) memory_[storage].resize(ggml_nbytes(storage));
    return memory_.contains(storage) ? std::span<const std::uint8_t>(memory_[storage])
                                     : ggml_leaf_bytes(storage, fetched_);
  }

  /// Whether the CPU can read a constant where it lies.
  bool can_borrow(node storage, ggml_backend_t backend) {
    constexpr std::uintptr_t alignment = 32;
    return borrows_leaves_ && !memory_.contains(storage) && !is_written_[storage] && is_on_ggml_host(storage) &&
           reinterpret_cast<std::uintptr_t>(storage->data) % alignment == 0 &&
           ggml_backend_get_default_buffer_type(backend) == ggml_backend_cpu_buffer_type();
  }

  /// On Mesa's software driver, a Vulkan backend corrupts the heap if it runs again after buffers of an
  /// earlier graph were freed. One that has run nothing yet does not.
  static ggml_backend_ptr fresh_if_needed(ggml_backend_t backend) {
    ggml_backend_dev_t device = ggml_backend_get_device(backend);
    const bool is_needed =
        device != nullptr && std::string_view(ggml_backend_dev_description(device)).starts_with("llvmpipe");
    return ggml_backend_ptr(is_needed ? ggml_backend_dev_init(device, nullptr) : nullptr);
  }

  static ggml_context_ptr context_for(std::size_t tensors) {
    return ggml_context_ptr(
        ggml_init({tensors * ggml_tensor_overhead() + ggml_graph_overhead_custom(tensors, false), nullptr, true}));
  }

  ggml_tensor* copy_of(node t, ggml_context* context) {
    ggml_tensor* copy = copies_[t] = ggml_new_tensor(context, t->type, GGML_MAX_DIMS, t->ne);
    std::ranges::copy(t->nb, copy->nb);
    ggml_set_name(copy, t->name);
    if (const place at = place_.at(t); at.storage != t)
      std::tie(copy->view_src, copy->view_offs) = std::pair(copies_.at(at.storage), at.offset);
    return copy;
  }

  /// Only those that enter the stretch, and that it does not change first.
  void check_indices(std::span<const node> ops) {
    std::unordered_set<node> written;
    for (const node t : ops) {
      if (const node indices = ggml_lookup_of(t).indices) {
        const place at = place_.at(indices);
        if (memory_.contains(at.storage) && !written.contains(at.storage))
          check_ggml_indices(t, memory_[at.storage].data() + at.offset);
      }
      for (const node target : traits::overwrites(region_.graph(), t)) written.insert(place_.at(target).storage);
    }
  }

  /// Of `ops`, one at most is no view.
  void check_memory(std::span<const node> ops, const std::vector<node>& entering, const std::string& breach) {
    const auto op = std::ranges::find_if_not(ops, ggml::is_view);
    if (op == ops.end()) return;
    const std::string writer = quote((*op)->name) + " (" + ggml_op_desc(*op) + ')';
    if (!breach.empty()) throw error(writer + " writes " + breach);
    const std::vector<node> own = traits::overwrites(region_.graph(), *op);
    for (const node storage : entering) {
      if (ranges::any_of(own, [&](node target) { return place_.at(target).storage == storage; })) continue;
      if (!holds_bytes(copies_.at(storage), bytes_of(storage)))
        throw error(writer + " overwrites " + quote(storage->name) + ", which is not its own");
    }
  }

  /// The copies of one stretch. Backends choose kernels by the usage of a buffer, so weights have their own.
  struct stretch {
    explicit stretch(std::size_t room)
        : weights(context_for(room)),
          leaves(context_for(room)),
          results(context_for(room)),
          graph(ggml_new_graph_custom(results.get(), room, false)) {}

    ggml_context_ptr weights, leaves, results;
    ggml_cgraph* graph;
    std::vector<node> entering{}, changed{};  // storages
    std::vector<std::pair<ggml_context_ptr, ggml_backend_buffer_ptr>> repacked{};
  };

  /// Such a copy serves one op, since others cannot read it.
  ggml_tensor* repack(node weight, ggml_backend_buffer_type_t kind, stretch& made) {
    auto& [context, buffer] = made.repacked.emplace_back(context_for(1), nullptr);
    ggml_tensor* copy = ggml_set_name(ggml_dup_tensor(context.get(), weight), weight->name);
    buffer.reset(ggml_backend_alloc_ctx_tensors_from_buft(context.get(), kind));
    if (!buffer) throw harness_error("cannot allocate " + quote(weight->name) + " in " + ggml_backend_buft_name(kind));
    ggml_backend_buffer_set_usage(buffer.get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    ggml_backend_tensor_set(copy, read(weight).bytes().data(), 0, ggml_nbytes(weight));
    return copy;
  }

  void add_op(node t, stretch& made) {
    ggml_backend_buffer_type_t special = weights_in_ ? weights_in_(t) : nullptr;
    for (const node operand : traits::inputs(region_.graph(), t)) {
      if (special != nullptr && operand == t->src[0]) continue;
      const node storage = place_.at(operand).storage;
      if (!copies_.contains(storage)) {
        const bool is_weight = storage->op == GGML_OP_NONE && is_ggml_weight(storage);
        // The allocator has room only for what the graph lists, and a view does not list its source.
        ggml_build_forward_expand(
            made.graph, copy_of(made.entering.emplace_back(storage), (is_weight ? made.weights : made.leaves).get()));
      }
      if (!copies_.contains(operand)) copy_of(operand, made.results.get());
    }
    ggml_tensor* copy = copy_of(t, made.results.get());
    copy->op = t->op;
    std::ranges::copy(t->op_params, copy->op_params);
    for (std::size_t i = 0; i < GGML_MAX_SRC; ++i)
      copy->src[i] = t->src[i] == nullptr           ? nullptr
                     : i == 0 && special != nullptr ? repack(t->src[0], special, made)
                                                    : copies_.at(t->src[i]);
    if (adjust_) adjust_(*copy);
    // Only this keeps the counts of uses, by which backends fuse.
    ggml_build_forward_expand(made.graph, copy);
    if (t->view_src == nullptr) made.changed.push_back(t);
    for (const node target : traits::overwrites(region_.graph(), t))
      is_written_[made.changed.emplace_back(place_.at(target).storage)] = true;
  }

  std::vector<ggml_backend_buffer_ptr> place_leaves(stretch& made, ggml_backend_t backend) {
    std::vector<ggml_backend_buffer_ptr> buffers;
    std::erase_if(made.entering, [&](node storage) {
      if (!can_borrow(storage, backend)) return false;
      buffers.emplace_back(ggml_backend_cpu_buffer_from_ptr(storage->data, ggml_nbytes(storage)));
      ggml_backend_tensor_alloc(buffers.back().get(), copies_.at(storage), storage->data);
      if (is_ggml_weight(storage))
        ggml_backend_buffer_set_usage(buffers.back().get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
      return true;
    });
    // Alone, empty tensors would get a buffer and no address, which ggml's allocator cannot bear.
    if (ranges::any_of(made.entering, ggml_is_empty)) ggml_new_tensor_1d(made.leaves.get(), GGML_TYPE_I8, 1);
    buffers.emplace_back(ggml_backend_alloc_ctx_tensors(made.leaves.get(), backend));
    if (buffers.emplace_back(ggml_backend_alloc_ctx_tensors(made.weights.get(), backend)))
      ggml_backend_buffer_set_usage(buffers.back().get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    const auto is_placed = [&](node t) { return copies_.at(t)->data != nullptr || ggml_nbytes(t) == 0; };
    if (!std::ranges::all_of(made.entering, is_placed)) throw ggml_out_of_memory(backend);
    return buffers;
  }

  void compute(std::size_t begin, std::size_t end, ggml_backend_t usual) {
    const auto ops = std::span(region_.ops()).subspan(begin, end - begin);
    const ggml_backend_ptr fresh = fresh_if_needed(usual);
    ggml_backend_t backend = fresh ? fresh.get() : usual;
    check_indices(ops);
    stretch made(ops.size() * (2 * GGML_MAX_SRC + 3));
    copies_.clear();
    for (const node t : ops) add_op(t, made);
    std::erase_if(made.changed, [&](node storage) { return !last_use_.contains(storage) || last_use_[storage] < end; });
    for (const node storage : made.changed) ggml_set_output(copies_.at(storage));

    std::optional<ggml_guarded_memory> guarded;
    std::vector<ggml_backend_buffer_ptr> buffers;
    std::optional<ggml_planned_graph> planned;
    if (checks_memory_) {
      guarded.emplace(backend, made.weights.get(),
                      std::initializer_list<ggml_context*>{made.leaves.get(), made.results.get()});
    } else {
      buffers = place_leaves(made, backend);
      planned.emplace(backend, made.graph, copies_.size() + made.repacked.size());
    }
    for (const node storage : made.entering)
      ggml_backend_tensor_set(copies_.at(storage), bytes_of(storage).data(), 0, ggml_nbytes(storage));
    if (const ggml_status status = planned ? planned->compute() : ggml_backend_graph_compute(backend, made.graph);
        status != GGML_STATUS_SUCCESS)
      throw error(std::string(ggml_backend_name(backend)) + ": " + ggml_status_to_string(status));
    if (guarded) check_memory(ops, made.entering, guarded->breach());
    for (const node storage : made.changed) {
      memory_[storage].resize(ggml_nbytes(storage));
      ggml_backend_tensor_get(copies_.at(storage), memory_[storage].data(), 0, ggml_nbytes(storage));
    }
    if (const node last = ops.back(); last->op == GGML_OP_TOP_K && memory_.contains(last)) {
      const place operand = place_.at(last->src[0]);
      settle_ggml_top_k(last, bytes_of(operand.storage).data() + operand.offset, memory_[last]);
    }
    std::erase_if(memory_, [&](const auto& held) { return last_use_[held.first] < end; });
  }

  const region<ggml_cgraph>& region_;
  const std::function<void(ggml_tensor&)>& adjust_;
  const buffer_choice& weights_in_;
  bool checks_memory_, borrows_leaves_;
  std::vector<std::uint8_t> fetched_;
  std::unordered_map<node, place> place_;
  std::unordered_map<node, std::vector<std::uint8_t>> memory_;  // by storage, as are the next two
  std::unordered_map<node, std::size_t> last_use_;
  std::unordered_map<node, bool> is_written_;
  std::unordered_map<node, ggml_tensor*> copies_;  // of the current stretch
};

}  // namespace culprit::detail
