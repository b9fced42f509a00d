#pragma once

#include <ggml-cpp.h>

#include <culprit/adapt/ggml/detail/guarded_memory.hpp>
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

  ggml_execution(const region<ggml_cgraph>& r, arguments<const ggml::value> inputs,
                 const std::function<void(ggml_tensor&)>& adjust, bool checks_memory)
      : region_(r), adjust_(adjust), checks_memory_(checks_memory) {
    for (const node t : r.constants()) place_[t] = {t, 0};
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      place_[r.inputs()[i]] = {r.inputs()[i], 0};
      memory_[r.inputs()[i]] = inputs[i].bytes();
    }
    for (std::size_t i = 0; i < r.ops().size(); ++i) {
      const node t = r.ops()[i], source = ggml_memory_source(t);
      place_[t] = source == nullptr
                      ? place{t, 0}
                      : place{place_.at(source).storage, place_.at(source).offset + t->view_offs - source->view_offs};
      if (t->view_offs < (source == nullptr ? 0 : source->view_offs) ||
          place_[t].offset + ggml_nbytes(t) > ggml_nbytes(place_[t].storage))
        throw unsupported("the view " + quote(t->name) + " reaches beyond the tensor that it is cut from");
      for (const node operand : traits::inputs(r.graph(), t)) last_use_[place_.at(operand).storage] = i;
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
      if (!is_ggml_view(ops[i])) {
        ggml_backend_t next = backend_for(ops[i]);
        if ((current != nullptr && (next != current || checks_memory_)) ||
            (ops[i]->view_src != nullptr && !waiting.empty()))
          end_stretch(i);
        current = next;
      }
      if (wanted_as_made.contains(ops[i])) waiting.insert(ops[i]);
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

  ggml::value read(node t) {
    const auto first = bytes_of(place_.at(t).storage).begin() + static_cast<std::ptrdiff_t>(place_.at(t).offset);
    return {t->type,
            std::to_array(t->ne),
            std::to_array(t->nb),
            {first, first + static_cast<std::ptrdiff_t>(ggml_nbytes(t))}};
  }

  /// A constant's are fetched from the user's buffer.
  const std::vector<std::uint8_t>& bytes_of(node storage) {
    if (memory_.contains(storage)) return memory_[storage];
    std::vector<std::uint8_t>& bytes = memory_[storage];
    bytes.resize(ggml_nbytes(storage));
    if (storage->data == nullptr && !bytes.empty()) {
      if (is_written_[storage]) return bytes;
      throw bad_input("the tensor " + quote(storage->name) +
                      " has no data; expected every leaf to be allocated and set");
    }
    if (storage->buffer == nullptr) {
      std::copy_n(static_cast<const std::uint8_t*>(storage->data), bytes.size(), bytes.begin());
    } else if (const std::string_view kind = ggml_backend_buffer_name(storage->buffer);
               kind == "CPU_REPACK" || kind == "AMX") {
      throw bad_input("the tensor " + quote(storage->name) +
                      " is repacked, and cannot be read; expected a plain buffer");
    } else {
      ggml_backend_tensor_get(storage, bytes.data(), 0, bytes.size());
    }
    return bytes;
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

  /// Of `ops`, one at most is no view.
  void check_memory(std::span<const node> ops, const std::vector<node>& entering, const std::string& breach) {
    const auto op = std::ranges::find_if_not(ops, is_ggml_view);
    if (op == ops.end()) return;
    const std::string writer = quote((*op)->name) + " (" + ggml_op_desc(*op) + ')';
    if (!breach.empty()) throw error(writer + " writes " + breach);
    const std::vector<node> own = traits::overwrites(region_.graph(), *op);
    for (const node storage : entering) {
      if (ranges::any_of(own, [&](node target) { return place_.at(target).storage == storage; })) continue;
      std::vector<std::uint8_t> now(ggml_nbytes(storage));
      ggml_backend_tensor_get(copies_.at(storage), now.data(), 0, now.size());
      const bool is_held = memory_.contains(storage);
      if (now != bytes_of(storage))
        throw error(writer + " overwrites " + quote(storage->name) + ", which is not its own");
      if (!is_held) memory_.erase(storage);
    }
  }

  void compute(std::size_t begin, std::size_t end, ggml_backend_t backend) {
    const auto ops = std::span(region_.ops()).subspan(begin, end - begin);
    const std::size_t most_tensors = ops.size() * (2 * GGML_MAX_SRC + 3);
    const ggml_context_ptr leaves = context_for(most_tensors), results = context_for(most_tensors);
    ggml_cgraph* graph = ggml_new_graph_custom(results.get(), most_tensors, false);
    copies_.clear();
    std::vector<node> entering, changed;
    for (const node t : ops) {
      for (const node operand : traits::inputs(region_.graph(), t)) {
        const node storage = place_.at(operand).storage;
        // The allocator has room only for what the graph lists, and a view does not list its source.
        if (!copies_.contains(storage))
          ggml_build_forward_expand(graph, copy_of(entering.emplace_back(storage), leaves.get()));
        if (!copies_.contains(operand)) copy_of(operand, leaves.get());
      }
      ggml_tensor* copy = copy_of(t, results.get());
      copy->op = t->op;
      std::ranges::copy(t->op_params, copy->op_params);
      for (std::size_t i = 0; i < GGML_MAX_SRC; ++i)
        copy->src[i] = t->src[i] == nullptr ? nullptr : copies_.at(t->src[i]);
      if (adjust_) adjust_(*copy);
      // Only this keeps the counts of uses, by which backends fuse.
      ggml_build_forward_expand(graph, copy);
      if (t->view_src == nullptr) changed.push_back(t);
      for (const node target : traits::overwrites(region_.graph(), t))
        is_written_[changed.emplace_back(place_.at(target).storage)] = true;
    }
    std::erase_if(changed, [&](node storage) { return !last_use_.contains(storage) || last_use_[storage] < end; });
    for (const node storage : changed) ggml_set_output(copies_.at(storage));

    std::optional<ggml_guarded_memory> guarded;
    if (checks_memory_) guarded.emplace(backend, std::initializer_list<ggml_context*>{leaves.get(), results.get()});
    const ggml_backend_buffer_ptr buffer(guarded ? nullptr : ggml_backend_alloc_ctx_tensors(leaves.get(), backend));
    const ggml_gallocr_ptr allocator(ggml_gallocr_new(ggml_backend_get_default_buffer_type(backend)));
    const auto is_placed = [&](node t) { return copies_.at(t)->data != nullptr || ggml_nbytes(t) == 0; };
    if (!std::ranges::all_of(entering, is_placed) || (!guarded && !ggml_gallocr_alloc_graph(allocator.get(), graph)))
      throw harness_error(std::string("cannot allocate a graph on ") + ggml_backend_name(backend));
    for (const node storage : entering) {
      const bool is_only_read = !memory_.contains(storage) && !is_written_[storage];
      ggml_backend_tensor_set(copies_.at(storage), bytes_of(storage).data(), 0, ggml_nbytes(storage));
      if (is_only_read) memory_.erase(storage);  // or the host would hold all the weights again
    }
    const ggml_backend_ptr fresh = fresh_if_needed(backend);
    if (const ggml_status status = ggml_backend_graph_compute(fresh ? fresh.get() : backend, graph);
        status != GGML_STATUS_SUCCESS)
      throw error(std::string(ggml_backend_name(backend)) + ": " + ggml_status_to_string(status));
    if (guarded) check_memory(ops, entering, guarded->breach());
    for (const node storage : changed) {
      memory_[storage].resize(ggml_nbytes(storage));
      ggml_backend_tensor_get(copies_.at(storage), memory_[storage].data(), 0, ggml_nbytes(storage));
    }
  }

  const region<ggml_cgraph>& region_;
  const std::function<void(ggml_tensor&)>& adjust_;
  bool checks_memory_;
  std::unordered_map<node, place> place_;
  std::unordered_map<node, std::vector<std::uint8_t>> memory_;  // by storage, as are the next two
  std::unordered_map<node, std::size_t> last_use_;
  std::unordered_map<node, bool> is_written_;
  std::unordered_map<node, ggml_tensor*> copies_;  // of the current stretch
};

}  // namespace culprit::detail
