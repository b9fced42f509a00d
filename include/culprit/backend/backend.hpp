#pragma once

#include <atomic>
#include <concepts>
#include <culprit/backend/arguments.hpp>
#include <culprit/backend/detail/overwrites.hpp>
#include <culprit/error.hpp>
#include <culprit/graph/region.hpp>
#include <culprit/tensor/detail/structure.hpp>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace culprit {
namespace detail {

/// What a backend that compiles apart is doing, for the last words of a process that dies of it.
inline std::atomic<const char*> backend_stage = nullptr;

template <class E, class T>
concept executable_for = requires(E& run, arguments<T> inputs) {
  { run(inputs) } -> std::convertible_to<std::vector<T>>;
};

template <class B, class G, class T>
concept has_compile = requires(B& b, const region<G>& r) {
  { b.compile(r) } -> executable_for<T>;
};

template <class B, class G, class T>
concept runs_regions = requires(B& b, const region<G>& r, arguments<T> inputs) {
  { b(r, inputs) } -> std::convertible_to<std::vector<T>>;
};

template <class B, class G, class T>
concept compiles_when_called = requires(B& b, const region<G>& r) {
  { b(r) } -> executable_for<T>;
};

}  // namespace detail

/// The process that a backend runs in.
struct worker_tag {
  std::string name;                 ///< a journal tells candidates apart by it
  std::function<void()> restart{};  ///< if set, a proof needs a failure after it
};

/// Runs regions of G on values of T, in one of three forms:
///
///   b.compile(region)(arguments)    b(region)(arguments)    b(region, arguments)
///
/// Each gives a std::vector<T> with one value for each of the region's outputs. Optional members:
///
///   preserves_inputs   true if it never writes to its arguments, which then are not cloned
///   supports(g, node)  false for an op that it hands to a fallback; a region of only those is invalid
///   passes()             the names of the optimizations that can be turned off
///   without(names)     a backend with those turned off
///   worker             the `worker_tag` of a backend that it wraps
template <class B, class G, class T>
concept backend =
    detail::has_compile<B, G, T> || detail::runs_regions<B, G, T> || detail::compiles_when_called<B, G, T>;

/// Any backend, behind one type. It refers to an lvalue, and owns an rvalue.
template <graph G, class T>
class any_backend {
 public:
  using executable = std::function<std::vector<T>(arguments<T>)>;

  template <class B>
    requires(!std::same_as<std::remove_cvref_t<B>, any_backend> && backend<std::remove_reference_t<B>, G, T>)
  any_backend(B&& b) {  // NOLINT(bugprone-forwarding-reference-overload): the constraint rules it out
    if constexpr (std::is_function_v<std::remove_reference_t<B>>) {
      adopt(std::make_shared<std::decay_t<B>>(b));
    } else if constexpr (std::is_lvalue_reference_v<B>) {
      adopt(std::shared_ptr<std::remove_reference_t<B>>(std::shared_ptr<void>(), std::addressof(b)));
    } else {
      adopt(std::make_shared<B>(std::forward<B>(b)));
    }
  }

  /// The region must outlive the executable.
  [[nodiscard]] executable compile(const region<G>& r) const { return compile_(r); }
  [[nodiscard]] bool supports(const G& g, const node_of<G>& n) const { return !supports_ || supports_(g, n); }
  [[nodiscard]] std::vector<std::string> passes() const { return passes_ ? passes_() : std::vector<std::string>(); }
  [[nodiscard]] any_backend without(const std::vector<std::string>& names) const {
    return without_ ? without_(names) : *this;
  }

  /// Compiles and runs, and leaves `inputs` as they were whatever the backend does.
  [[nodiscard]] std::vector<T> run(const region<G>& r, arguments<const T> inputs) const {
    std::deque<T> clones;
    std::vector<T*> lent;
    for (const T& input : inputs) {
      lent.push_back(preserves_inputs ? const_cast<T*>(std::addressof(input))
                                      : std::addressof(clones.emplace_back(detail::clone(input))));
    }
    const detail::input_watch<G, T> watch(r, lent, preserves_inputs);
    std::vector<T> results = compile(r)(arguments<T>(lent));
    watch.check();
    if (results.size() != r.outputs().size()) {
      throw error("the backend returned " + detail::counted(results.size(), "value") + "; expected " +
                  std::to_string(r.outputs().size()));
    }
    return results;
  }

  bool preserves_inputs = false;
  worker_tag worker;

 private:
  template <class B>
  void adopt(const std::shared_ptr<B>& b) {
    compile_ = [b](const region<G>& r) -> executable {
      detail::backend_stage = detail::runs_regions<B, G, T> && !detail::has_compile<B, G, T> ? nullptr : "compiling";
      if constexpr (detail::has_compile<B, G, T>) {
        return copyable(b->compile(r));
      } else if constexpr (detail::runs_regions<B, G, T>) {
        return [b, &r](arguments<T> inputs) -> std::vector<T> { return (*b)(r, inputs); };
      } else {
        return copyable((*b)(r));
      }
    };
    if constexpr (requires { bool(b->preserves_inputs); }) preserves_inputs = b->preserves_inputs;
    if constexpr (requires {
                    { b->worker } -> std::convertible_to<worker_tag>;
                  })
      worker = b->worker;
    if constexpr (requires(const G& g, const node_of<G>& n) { bool(b->supports(g, n)); })
      supports_ = [b](const G& g, const node_of<G>& n) -> bool { return b->supports(g, n); };
    if constexpr (requires(const std::vector<std::string>& names) { b->passes(), b->without(names); }) {
      passes_ = [b] {
        const auto names = b->passes();
        return std::vector<std::string>(names.begin(), names.end());
      };
      without_ = [b](const std::vector<std::string>& names) { return any_backend(b->without(names)); };
    }
  }

  template <class E>
  static executable copyable(E run) {
    return [shared = std::make_shared<E>(std::move(run))](arguments<T> inputs) -> std::vector<T> {
      detail::backend_stage = "running";
      return (*shared)(inputs);
    };
  }

  std::function<executable(const region<G>&)> compile_;
  std::function<bool(const G&, const node_of<G>&)> supports_;
  std::function<std::vector<std::string>()> passes_;
  std::function<any_backend(const std::vector<std::string>&)> without_;
};

namespace detail {

/// A range whose values stay where they are while they are borrowed.
template <class R>
concept value_list =
    std::ranges::forward_range<const R> && std::is_lvalue_reference_v<std::ranges::range_reference_t<const R>>;

template <value_list R>
auto addresses(const R& values) {
  std::vector<const std::ranges::range_value_t<R>*> out;
  for (const auto& value : values) out.push_back(std::addressof(value));
  return out;
}

template <class T>
struct lent {
  std::vector<const T*> items;
  operator arguments<const T>() const { return arguments<const T>(items); }
};

/// Clones of some values, to lend to a call that may change them.
template <class T>
class cloned {
 public:
  template <class R>
  explicit cloned(const R& values) {
    for (const T& value : values) lent_.push_back(std::addressof(clones_.emplace_back(detail::clone(value))));
  }
  cloned(const cloned&) = delete;
  cloned& operator=(const cloned&) = delete;

  [[nodiscard]] arguments<T> lend() const { return arguments<T>(lent_); }

 private:
  std::deque<T> clones_;
  std::vector<T*> lent_;
};

inline void check_input_count(const graph_index& graph, std::size_t given) {
  const auto wanted = graph.inputs();
  if (given == wanted.size()) return;
  throw bad_input((given < wanted.size() ? "input " + quote(graph.name(wanted[given])) + " is missing: got " : "got ") +
                  counted(given, "input") + ", expected " + std::to_string(wanted.size()));
}

}  // namespace detail

/// Makes `arguments<const T>` of a list, for the length of a call.
template <detail::value_list R>
detail::lent<std::ranges::range_value_t<R>> lend(const R& values) {
  return {detail::addresses(values)};
}

}  // namespace culprit
