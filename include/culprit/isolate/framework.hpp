#pragma once

#include <culprit/backend/backend.hpp>
#include <culprit/judge/comparator.hpp>
#include <filesystem>
#include <functional>
#include <map>
#include <string>

namespace culprit {

using text_map = std::map<std::string, std::string>;

/// What a framework's `load` gives: a graph, of which the whole is meant, or a region of a graph
/// that the framework keeps alive.
template <graph G>
class loaded {
 public:
  loaded(G g) : loaded(std::make_shared<const G>(std::move(g))) {}
  loaded(std::shared_ptr<const G> g) : owner_(std::move(g)), body_(indexed_graph<G>(*owner_)) {}
  loaded(region<G> part) : body_(std::move(part)) {}

  [[nodiscard]] const region<G>& body() const { return body_; }

 private:
  std::shared_ptr<const G> owner_;
  region<G> body_;
};

namespace detail {

/// A `save` function in either of its forms.
template <graph G, class T>
class region_saver {
 public:
  region_saver() = default;

  template <class Save>
    requires std::invocable<Save&, const region<G>&, const std::filesystem::path&> ||
             std::invocable<Save&, const region<G>&, arguments<const T>, const std::filesystem::path&>
  region_saver(Save save)
      : save_([save = std::move(save)](const region<G>& r, [[maybe_unused]] arguments<const T> inputs,
                                       const std::filesystem::path& folder) mutable {
          if constexpr (std::invocable<Save&, const region<G>&, const std::filesystem::path&>) {
            save(r, folder);
          } else {
            save(r, inputs, folder);
          }
        }) {}

  explicit operator bool() const { return bool(save_); }

  void operator()(const region<G>& r, arguments<const T> inputs, const std::filesystem::path& folder) const {
    if (!save_) throw harness_error("the framework has no save function");
    try {
      save_(r, inputs, folder);
    } catch (const unsupported&) {
      throw;
    } catch (const out_of_budget&) {
      throw;
    } catch (...) {
      throw harness_error("cannot save a region: " + printable(current_message()));
    }
  }

 private:
  std::function<void(const region<G>&, arguments<const T>, const std::filesystem::path&)> save_;
};

}  // namespace detail

/// How a generated reproducer gets at a framework.
struct program_recipe {
  std::vector<std::string> headers{};  ///< to include
  std::string framework{};             ///< a C++ expression that gives the `framework`; if empty, no program is written
  std::vector<std::string> include_folders{};
  std::vector<std::string> packages{};   ///< for CMake's find_package and Meson's dependency
  std::vector<std::string> libraries{};  ///< CMake targets, or paths
};

/// What culprit needs to take a region to another process or into a bundle.
template <graph G, class T>
struct framework {
  std::string name = "graph";  ///< tells the frameworks of one program apart

  /// `save(region, folder)` or `save(region, inputs, folder)` writes a graph whose inputs and outputs
  /// are the region's, in their order. The folder is there, and empty.
  detail::region_saver<G, T> save{};
  std::function<loaded<G>(const std::filesystem::path& folder)> load{};
  /// Makes a backend from its name, and throws for a name that it does not know.
  std::function<any_backend<G, T>(const std::string& name)> backend{};

  /// For a bundle whose comparison was no stock rule, and so could not be stored.
  comparator<T> compare{};
  /// Process-wide settings: they are read here, and applied in workers and reproducers.
  std::function<text_map()> settings{};
  std::function<void(const text_map&)> configure{};
  text_map versions{};
  program_recipe program{};
};

namespace detail {

template <graph G, class T>
loaded<G> load_region(const framework<G, T>& kit, const std::filesystem::path& folder, std::size_t inputs,
                      std::size_t outputs) {
  if (!kit.load) throw harness_error("the framework has no load function");
  loaded<G> out = kit.load(folder);
  if (out.body().inputs().size() == inputs && out.body().outputs().size() == outputs) return out;
  throw harness_error("a region with " + counted(inputs, "input") + " and " + counted(outputs, "output") +
                      " was loaded with " + std::to_string(out.body().inputs().size()) + " and " +
                      std::to_string(out.body().outputs().size()) +
                      "; expected save to keep both lists, and graph_traits to have outputs(g)");
}

}  // namespace detail
}  // namespace culprit
