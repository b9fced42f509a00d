#pragma once

#include <culprit/isolate/detail/temporary_folder.hpp>
#include <culprit/isolate/framework.hpp>
#include <culprit/tensor/detail/file.hpp>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace culprit {

/// What a compiler gave, behind one type.
template <class T>
struct compiled {
  std::function<std::vector<T>(arguments<T>)> run{};
  /// `gradients(inputs, weights)`, if the compiler's result has such a member: the gradients of the
  /// sum of the outputs, each element times its weight.
  std::function<std::vector<T>(arguments<T>, arguments<const T>)> gradients{};
};

/// The optional third argument of a guarded compile function.
template <class T>
struct compile_context {
  struct condition {
    std::string text;
    std::function<bool(arguments<const T>)> holds;
  };

  std::vector<std::string> restarts;  ///< the reasons of the attempts before this one
  std::vector<condition> conditions;

  /// The result is reused only while `holds(inputs)`. It is called on every call, from any thread.
  void require(std::string text, std::function<bool(arguments<const T>)> holds) {
    conditions.push_back({std::move(text), std::move(holds)});
  }
};

namespace detail {

/// Calls `f` with the values as `arguments`, or else as a vector.
template <class T, class Call>
decltype(auto) with_list(arguments<T> values, const Call& f) {
  if constexpr (std::invocable<const Call&, arguments<T>&>) {
    return f(values);
  } else {
    std::vector<std::remove_const_t<T>> list(values.begin(), values.end());
    return f(list);
  }
}

template <class F, class T, class... Before>
concept takes_values = std::invocable<F&, Before..., arguments<T>&> || std::invocable<F&, Before..., std::vector<T>&>;

template <class F, class T, class Source>
concept takes_context = std::invocable<F&, const Source&, arguments<T>&, compile_context<T>&> ||
                        std::invocable<F&, const Source&, std::vector<T>&, compile_context<T>&>;

template <class F, class T, class Source>
concept compiles_from = takes_values<F, T, const Source&> || takes_context<F, T, Source>;

template <class F, class G, class T>
concept compiler_for = compiles_from<F, T, G> || backend<F, G, T> || compiles_from<F, T, region<G>>;

/// `source` stays alive for as long as the result does.
template <class T, class Executable>
compiled<T> erase_executable(Executable made, std::shared_ptr<const void> source) {
  static_assert(takes_values<Executable, T>,
                "culprit: a compile function must give a callable that takes arguments<T> or a std::vector<T>");
  const auto held =
      std::make_shared<std::pair<std::shared_ptr<const void>, Executable>>(std::move(source), std::move(made));
  compiled<T> out{[held](arguments<T> inputs) -> std::vector<T> {
    return with_list(inputs, [&](auto& list) -> decltype(held->second(list)) { return held->second(list); });
  }};
  if constexpr (requires(arguments<T> inputs, arguments<const T> weights) { held->second.gradients(inputs, weights); })
    out.gradients = [held](arguments<T> inputs, arguments<const T> weights) -> std::vector<T> {
      return held->second.gradients(inputs, weights);
    };
  return out;
}

template <class T, class F, class Source>
auto call_compiler(F& f, const Source& source, arguments<T> examples, [[maybe_unused]] compile_context<T>& context) {
  if constexpr (takes_context<F, T, Source>) {
    return with_list(examples,
                     [&](auto& list) -> decltype(f(source, list, context)) { return f(source, list, context); });
  } else {
    return with_list(examples, [&](auto& list) -> decltype(f(source, list)) { return f(source, list); });
  }
}

/// A compile function in any of its forms, or a backend, as something that compiles regions.
template <graph G, class T>
class compiler {
 public:
  template <compiler_for<G, T> F>
  compiler(F f, const framework<G, T>& kit) : can_cut(!compiles_from<F, T, G> || (kit.save && kit.load)) {
    const auto held = std::make_shared<F>(std::move(f));
    if constexpr (compiles_from<F, T, G>) {
      compile = [held, kit](const region<G>& r, arguments<T> examples, compile_context<T>& context) {
        const std::shared_ptr<const G> g = as_graph(r, examples, kit);
        return erase_executable<T>(call_compiler(*held, *g, examples, context), g);
      };
    } else {
      compile = [held](const region<G>& r, [[maybe_unused]] arguments<T> examples,
                       [[maybe_unused]] compile_context<T>& context) {
        const auto kept = std::make_shared<const std::pair<std::shared_ptr<F>, region<G>>>(held, r);
        if constexpr (has_compile<F, G, T>) {
          return erase_executable<T>(held->compile(kept->second), kept);
        } else if constexpr (runs_regions<F, G, T>) {
          return compiled<T>{
              [kept](arguments<T> inputs) -> std::vector<T> { return (*kept->first)(kept->second, inputs); }};
        } else if constexpr (compiles_when_called<F, G, T>) {
          return erase_executable<T>((*held)(kept->second), kept);
        } else {
          return erase_executable<T>(call_compiler(*held, kept->second, examples, context), kept);
        }
      };
    }
  }

  bool can_cut;  // whether it can be given less than the whole graph
  std::function<compiled<T>(const region<G>&, arguments<T>, compile_context<T>&)> compile;

 private:
  /// Saving and loading a region makes a graph of it.
  static std::shared_ptr<const G> as_graph(const region<G>& r, arguments<const T> inputs, const framework<G, T>& kit) {
    const graph_index& index = r.whole().index();
    if (r.ops().size() == index.ops().size() && std::ranges::equal(r.ids().inputs, index.inputs()) &&
        std::ranges::equal(r.ids().outputs, index.outputs()))
      return {std::shared_ptr<void>(), &r.graph()};
    struct piece {
      temporary_folder folder;  // a graph may read its weights late
      std::optional<loaded<G>> part;
    };
    const auto out = std::make_shared<piece>();
    kit.save(r, inputs, out->folder.path());
    out->part = load_region(kit, out->folder.path(), inputs.size(), r.outputs().size());
    return {out, &out->part->body().graph()};
  }
};

}  // namespace detail
}  // namespace culprit
