#pragma once

#include <chrono>
#include <culprit/backend/backend.hpp>

namespace culprit {

/// A region that is compiled once, and then timed on its inputs as often as wanted. Copies share the executable.
template <graph G, class T>
class timed_region {
 public:
  /// It runs once, so that what a backend does only on a first call is not timed.
  template <class B>
    requires backend<std::remove_reference_t<B>, G, T>
  timed_region(region<G> body, std::vector<T> inputs, B&& b)
      : state_(std::make_shared<state>(std::move(body), std::move(inputs), std::forward<B>(b))) {
    static_cast<void>(seconds());
  }

  /// Of one run. Copying the inputs, for a backend that may overwrite them, and freeing the results are not counted.
  [[nodiscard]] double seconds() const {
    std::deque<T> clones;
    std::vector<T*> lent;
    for (T& input : state_->inputs)
      lent.push_back(std::addressof(state_->runs.preserves_inputs ? input : clones.emplace_back(detail::clone(input))));
    const auto start = std::chrono::steady_clock::now();
    const std::vector<T> results = state_->compiled(arguments<T>(lent));
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  struct state {
    state(region<G> r, std::vector<T> given, any_backend<G, T> b)
        : body(std::move(r)), inputs(std::move(given)), runs(std::move(b)), compiled(runs.compile(body)) {}

    region<G> body;
    std::vector<T> inputs;
    any_backend<G, T> runs;
    typename any_backend<G, T>::executable compiled;
  };

  std::shared_ptr<state> state_;
};

}  // namespace culprit
