#pragma once

#include <array>
#include <culprit/guard/ahead_of_time.hpp>
#include <culprit/guard/detail/dispatcher.hpp>
#include <memory>

namespace culprit {

/// A graph with its cache of compiled forms. Copies share the cache, and any thread may call them.
template <graph G, class T>
class guarded_function {
 public:
  /// Runs the graph, and compiles it first if no entry's guards hold. Each `object`, such as the
  /// module that calls, has entries of its own.
  template <class Inputs>
    requires detail::value_list<std::remove_cvref_t<Inputs>>
  std::vector<T> operator()(Inputs&& inputs, const void* object = nullptr) const {
    if constexpr (std::is_const_v<std::remove_reference_t<std::ranges::range_reference_t<Inputs>>>) {
      if (!dispatcher_->options().preserves_inputs) return dispatcher_->call(detail::cloned<T>(inputs).lend(), object);
    }
    return lending(inputs, [&](arguments<T> lent) { return dispatcher_->call(lent, object); });
  }

  /// What such a call would run, with no checks around it. It lives as long as this function does.
  template <detail::value_list Inputs>
  compiled<T> compile(const Inputs& inputs, const void* object = nullptr) const {
    return lending(inputs, [&](arguments<T> lent) {
      const auto* entry = dispatcher_->entry_for(lent, object);
      const bool is_reference = entry == nullptr || entry->current().is_reference;
      return is_reference ? *dispatcher_->reference_for(lent) : entry->current().code;
    });
  }

  [[nodiscard]] std::size_t cache_size() const { return dispatcher_->cache_size(); }

 private:
  template <graph H, class U>
  friend class guard;

  explicit guarded_function(std::shared_ptr<detail::dispatcher<G, T>> made) : dispatcher_(std::move(made)) {}

  static auto lending(const auto& inputs, const auto& use) {
    std::array<T*, 64> local;
    std::vector<T*> many;
    const auto count = static_cast<std::size_t>(std::ranges::distance(inputs));
    if (count > local.size()) many.resize(count);
    T** const first = many.empty() ? local.data() : many.data();
    T** next = first;
    for (const T& input : inputs) *next++ = const_cast<T*>(std::addressof(input));
    return use(arguments<T>({first, count}));
  }

  std::shared_ptr<detail::dispatcher<G, T>> dispatcher_;
};

/// Wraps a framework's compile function, so that its failures explain themselves. Copies are the same guard.
template <graph G, class T>
class guard {
 public:
  /// `compile(graph, inputs)` or `compile(graph, inputs, context)` gives a callable from inputs to
  /// outputs. It may take a `region` in place of the graph. The reference is such a function too, or a backend.
  template <detail::compiler_for<G, T> Compile, detail::compiler_for<G, T> Reference>
  guard(Compile compile, Reference reference, guard_options<G, T> chosen = {})
      : shared_(std::make_shared<detail::supervisor<G, T>>(std::make_shared<const detail::compiler_pair<G, T>>(
            std::move(compile), std::move(reference), std::move(chosen)))) {}

  /// A function that compiles when it is called. It refers to a graph that is an lvalue.
  [[nodiscard]] guarded_function<G, T> operator()(const G& g) const {
    return (*this)(std::shared_ptr<const G>(std::shared_ptr<void>(), &g));
  }
  [[nodiscard]] guarded_function<G, T> operator()(G&& g) const {
    return (*this)(std::make_shared<const G>(std::move(g)));
  }
  [[nodiscard]] guarded_function<G, T> operator()(std::shared_ptr<const G> g) const {
    return guarded_function<G, T>(std::make_shared<detail::dispatcher<G, T>>(shared_, std::move(g)));
  }

  /// The same, already compiled for these inputs: it stands in for the compile function.
  template <class Graph, detail::value_list Inputs>
  guarded_function<G, T> operator()(Graph&& g, const Inputs& examples) const {
    guarded_function<G, T> out = (*this)(std::forward<Graph>(g));
    out.compile(examples);
    return out;
  }

  /// May look at each compiled result, or replace it.
  hook_handle on_compiled(std::function<void(const G&, compiled<T>&)> hook) const {
    return shared_->on_compiled.add(std::move(hook));
  }
  /// Hears, on a miss, why each entry does not serve.
  hook_handle on_guard_failure(std::function<void(const G&, const std::string&)> hook) const {
    return shared_->on_guard_failure.add(std::move(hook));
  }
  hook_handle on_new_guards(std::function<void(const G&, const std::vector<std::string>&)> hook) const {
    return shared_->on_new_guards.add(std::move(hook));
  }
  hook_handle on_metrics(std::function<void(const compile_metrics&)> hook) const {
    return shared_->on_metrics.add(std::move(hook));
  }

  [[nodiscard]] std::vector<compile_metrics> metrics() const {
    const std::lock_guard lock(shared_->mutex);
    return shared_->metrics;
  }

  /// For a generated reproducer and for workers. Its backends are "candidate" and "reference".
  [[nodiscard]] culprit::framework<G, T> framework() const { return shared_->compilers->framework(); }

  /// Compiles and runs a bundle under its settings, with no cache and no recording. It throws what the compiler throws.
  std::vector<T> replay(const std::filesystem::path& folder, side backend = side::candidate) const {
    const culprit::framework<G, T>& kit = shared_->options.framework;
    const bundle<G, T> saved = load_bundle(folder, kit);
    for (const std::string& warning : saved.warnings) shared_->options.warn(warning);
    std::vector<guarded_state> settings;
    if (kit.settings && kit.configure) settings.push_back(preserve(kit.settings, kit.configure));
    const std::lock_guard lock(shared_->mutex);
    return detail::preserving(settings, [&] {
      if (kit.configure) kit.configure(saved.label.settings);
      return shared_->compilers->backend(backend).run(saved.graph.body(), lend(saved.inputs));
    });
  }

 private:
  std::shared_ptr<detail::supervisor<G, T>> shared_;
};

}  // namespace culprit
