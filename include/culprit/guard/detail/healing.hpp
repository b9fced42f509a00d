#pragma once

#include <culprit/backend/run.hpp>
#include <culprit/graph/plan.hpp>
#include <culprit/guard/detail/cache.hpp>
#include <culprit/guard/detail/compiler_pair.hpp>
#include <mutex>

namespace culprit::detail {

/// One part of a healed graph. It is compiled by its first call, with the values that really enter it.
template <graph G, class T>
struct healed_part {
  std::shared_ptr<const compiler_pair<G, T>> compilers;
  side backend;
  std::recursive_mutex* compiling;  // the guard's
  bool preserves_inputs = backend == side::candidate && compilers->options.preserves_inputs;
  std::shared_ptr<guarded_cache<T>> cache = std::make_shared<guarded_cache<T>>();
  std::shared_ptr<recent_compiles<T>> references = std::make_shared<recent_compiles<T>>();

  std::vector<T> operator()(const region<G>& r, arguments<T> inputs) const {
    const auto compile_reference = [&](compile_context<T>& context) {
      return compilers->compile(side::reference, r, inputs, context);
    };
    if (r.ops().empty()) {
      const std::lock_guard lock(*compiling);
      return compilers->compile(side::reference, r, inputs).run(cloned<T>(inputs).lend());
    }
    if (backend == side::reference) return references->get(inputs, *compiling, compile_reference)->run(inputs);
    const input_key key(arguments<const T>(inputs), !compilers->options.dynamic_shapes);
    if (cache->entries().empty()) {
      compile_context<T> context;
      compiled<T> code = compilers->compile(backend, r, inputs, context);
      cache->add(key, nullptr, std::move(context), std::move(code), false);
    }
    // The shapes within a graph can depend on its data.
    if (const cache_entry<T>* entry = cache->find(key, inputs, nullptr)) return entry->current().code.run(inputs);
    return references->get(inputs, *compiling, compile_reference)->run(cloned<T>(inputs).lend());
  }
};

/// The graph split by a plan, and run once so that every part is compiled.
template <graph G, class T>
compiled<T> compile_healed(const std::shared_ptr<const compiler_pair<G, T>>& compilers, const G& g,
                           const fallback_plan& plan, arguments<const T> examples, std::recursive_mutex& compiling) {
  std::map<std::string, any_backend<G, T>> backends;
  for (const auto& part : plan.parts)
    backends.emplace(part.tag, healed_part<G, T>{compilers, part.backend, &compiling});
  compiled<T> out{[parts = split_by_tags(g, plan), backends](arguments<T> inputs) {
    return culprit::run(parts, inputs, backends);
  }};
  compilers->run_aside(out, examples);
  return out;
}

}  // namespace culprit::detail
