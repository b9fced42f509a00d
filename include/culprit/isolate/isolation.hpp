#pragma once

#include <culprit/isolate/detail/job.hpp>
#include <culprit/isolate/framework.hpp>
#include <filesystem>
#include <string>
#include <vector>

namespace culprit {

namespace detail {

/// Returns unless this process was started as a worker of that framework.
CULPRIT_LINKAGE void serve_if_worker(int argc, const char* const* argv, const std::string& framework,
                                     const worker_service& service);

/// Shows that `serve_workers` was called. A friend would do, but clang 16 cannot match a constrained one.
struct served {};

class worker_pool;
CULPRIT_LINKAGE std::shared_ptr<worker_pool> make_pool(std::string program, std::string framework, isolation limits);
CULPRIT_LINKAGE std::vector<packed> run_in_worker(worker_pool& pool, const worker_job& job,
                                                  const std::function<void(const std::filesystem::path&)>& save);
CULPRIT_LINKAGE void end_idle_workers(worker_pool& pool);
CULPRIT_LINKAGE std::shared_ptr<const std::filesystem::path> make_scratch(const std::filesystem::path& parent);
CULPRIT_LINKAGE std::vector<std::string> passes_in_worker(worker_pool& pool, const std::string& backend);

/// A backend that runs in workers. Copies share them, and they end with the last copy.
template <graph G, class T>
struct isolated_backend {
  static constexpr bool preserves_inputs = true;

  std::shared_ptr<const framework<G, T>> kit;
  std::shared_ptr<worker_pool> pool;
  worker_tag worker;
  std::vector<std::string> passes_off{};

  std::vector<T> operator()(const region<G>& r, arguments<T> inputs) const {
    const worker_job job{worker.name, passes_off, kit->settings ? kit->settings() : text_map(), r.outputs().size(),
                         pack_each(inputs)};
    return unpack_each<T>(
        run_in_worker(*pool, job, [&](const std::filesystem::path& folder) { kit->save(r, inputs, folder); }));
  }

  [[nodiscard]] std::vector<std::string> passes() const { return passes_in_worker(*pool, worker.name); }

  [[nodiscard]] isolated_backend without(const std::vector<std::string>& names) const {
    isolated_backend out = *this;
    append(out.passes_off, names);
    return out;
  }
};

template <graph G, class T>
worker_service service_for(const framework<G, T>& kit) {
  const auto made = std::make_shared<std::map<std::string, any_backend<G, T>>>();
  const auto backend_named = [&kit, made](const std::string& name) -> const any_backend<G, T>& {
    if (!made->contains(name)) made->emplace(name, kit.backend(name));
    return made->at(name);
  };
  const auto prepare = [&kit, backend_named](worker_job job, const std::filesystem::path& folder) {
    if (kit.configure) kit.configure(job.settings);
    const any_backend<G, T>& plain = backend_named(job.backend);
    const auto inputs = std::make_shared<const std::vector<T>>(unpack_each<T>(job.inputs));
    return [part = load_region(kit, folder, inputs->size(), job.outputs), inputs,
            b = job.passes_off.empty() ? plain : plain.without(job.passes_off)] {
      std::vector<packed> out;
      for (auto&& result : b.run(part.body(), lend(*inputs))) {
        const auto held = std::make_shared<T>(std::move(result));
        packed& sent = out.emplace_back(detail::pack(*held));
        sent.owner = std::make_shared<std::pair<std::shared_ptr<void>, std::shared_ptr<void>>>(held, sent.owner);
      }
      return out;
    };
  };
  return {[backend_named](const std::string& name) { return backend_named(name).passes(); }, prepare};
}

}  // namespace detail

/// Starts this program again to run a framework's backends. Only `serve_workers` makes one.
template <graph G, class T>
class workers {
 public:
  workers(detail::served, std::string program, culprit::framework<G, T> kit)
      : program_(std::move(program)), kit_(std::make_shared<const culprit::framework<G, T>>(std::move(kit))) {}

  /// The framework's backend of that name, in a process of its own. A signal, an exit or too much
  /// memory is a crash. It is safe to call from several threads, each of which gets a worker.
  [[nodiscard]] any_backend<G, T> backend(const std::string& name, const isolation& limits = {}) const {
    const auto pool = detail::make_pool(program_, kit_->name, limits);
    worker_tag tag{name};
    if (limits.proves_afresh) tag.restart = [pool] { detail::end_idle_workers(*pool); };
    return detail::isolated_backend<G, T>{kit_, pool, std::move(tag)};
  }

  /// A folder for files that the workers share, in `parent` or among the temporary files. It goes with the last copy of
  /// the pointer or, if this process is killed, with the next search.
  [[nodiscard]] static std::shared_ptr<const std::filesystem::path> scratch(const std::filesystem::path& parent = {}) {
    return detail::make_scratch(parent);
  }

  [[nodiscard]] const culprit::framework<G, T>& framework() const { return *kit_; }

 private:
  std::string program_;
  std::shared_ptr<const culprit::framework<G, T>> kit_;
};

/// Call this first in `main`. In a worker it serves requests, and never returns.
template <graph G, class T>
workers<G, T> serve_workers(int argc, const char* const* argv, framework<G, T> kit) {
  if (!kit.save || !kit.load || !kit.backend)
    throw bad_input("workers need the framework's save, load and backend functions");
  detail::serve_if_worker(argc, argv, kit.name, detail::service_for(kit));
  return {detail::served{}, argc > 0 ? argv[0] : "worker", std::move(kit)};
}

}  // namespace culprit

#ifndef CULPRIT_COMPILED
#include <culprit/isolate/detail/isolation.ipp>
#endif
