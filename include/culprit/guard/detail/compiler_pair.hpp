#pragma once

#include <atomic>
#include <culprit/guard/compiler.hpp>
#include <culprit/guard/errors.hpp>
#include <culprit/guard/options.hpp>
#include <culprit/judge/trial.hpp>
#include <culprit/store/detail/made_up.hpp>

namespace culprit::detail {

/// Seeded weights for the loss. A plain sum would hide the gradient of a softmax or a norm.
template <class T>
std::vector<T> loss_weights(const std::vector<T>& outputs) {
  std::vector<T> weights;
  std::uint64_t seed = 0;
  for (const T& output : outputs) {
    for_each_view(weights.emplace_back(detail::clone(output)), [&](const tensor_view& view) {
      if (view.location != device::cpu || !is_floating(view.type)) return;
      const std::span<const std::byte> bytes = byte_range(view);
      fill_made_up({const_cast<std::byte*>(bytes.data()), bytes.size()}, view.type, ++seed);
    });
  }
  return weights;
}

/// The compiler and the reference, with the guard's rules for calling them.
template <graph G, class T>
class compiler_pair : public std::enable_shared_from_this<compiler_pair<G, T>> {
 public:
  template <class Compile, class Reference>
  compiler_pair(Compile candidate, Reference reference, guard_options<G, T> chosen)
      : options(with_environment(std::move(chosen))),
        candidate_(std::move(candidate), options.framework),
        reference_(std::move(reference), options.framework) {}

  [[nodiscard]] bool can_cut() const { return candidate_.can_cut && reference_.can_cut; }

  /// With restarts. Each attempt gets its own copies of the examples, and leaves the state as it was.
  compiled<T> compile(side backend, const region<G>& r, arguments<const T> examples,
                      compile_context<T>& context) const {
    while (true) {
      try {
        return preserving(options.state, [&] {
          const saved_state before(options.state);
          context.conditions.clear();
          compiled<T> out =
              (backend == side::candidate ? candidate_ : reference_).compile(r, cloned<T>(examples).lend(), context);
          before.check_forbidden_changes();
          return out;
        });
      } catch (const restart_compile& request) {
        if (context.restarts.size() == options.restart_limit)
          throw unsupported("the compiler asked for more than " + counted(options.restart_limit, "restart") +
                            ", lastly: " + request.what());
        context.restarts.emplace_back(request.what());
      }
    }
  }

  compiled<T> compile(side backend, const region<G>& r, arguments<const T> examples) const {
    compile_context<T> context;
    return compile(backend, r, examples, context);
  }

  /// Leaves the inputs and the state as they were.
  std::vector<T> run_aside(const compiled<T>& code, arguments<const T> inputs) const {
    return preserving(options.state, [&] { return code.run(cloned<T>(inputs).lend()); });
  }

  /// Says what is wrong with the gradients; nothing if they agree, or are not checked.
  std::optional<std::string> wrong_gradient(const compiled<T>& code, const compiled<T>& trusted,
                                            arguments<const T> inputs, const std::vector<T>& outputs) const {
    if (!checks_gradients(code) || !trusted.gradients) return std::nullopt;
    const std::vector<T> weights = loss_weights(outputs);
    const auto gradients_of = [&](const compiled<T>& either) {
      return preserving(options.state, [&] { return either.gradients(cloned<T>(inputs).lend(), lend(weights)); });
    };
    std::vector<T> expected;
    try {
      expected = gradients_of(trusted);
    } catch (...) {
      if (!has_warned_.exchange(true))
        options.warn("cannot check gradients, because the reference fails: " + printable(current_message()));
      return std::nullopt;
    }
    return first_difference(expected, gradients_of(code), "gradient");
  }

  std::optional<std::string> first_difference(const std::vector<T>& expected, const std::vector<T>& actual,
                                              const std::string& noun) const {
    if (actual.size() != expected.size())
      return "got " + counted(actual.size(), noun) + ", expected " + std::to_string(expected.size());
    for (std::size_t i = 0; i < expected.size(); ++i) {
      comparison figures;
      const std::string name = noun + ' ' + std::to_string(i);
      if (!options.framework.compare(expected[i], actual[i], name, figures).passed)
        return figures.passed ? name : name + ": " + to_string(figures);
    }
    return std::nullopt;
  }

  /// For searches and reproducers. To them, a wrong gradient is an error of the candidate.
  [[nodiscard]] any_backend<G, T> backend(side which) const {
    return [which, self = this->shared_from_this()](const region<G>& r, arguments<T> inputs) {
      return self->probe(which, r, inputs);
    };
  }

  [[nodiscard]] culprit::framework<G, T> framework() const {
    culprit::framework<G, T> kit = options.framework;
    kit.backend = [self = this->shared_from_this()](const std::string& name) {
      if (name == "reference" || name == "candidate")
        return self->backend(name == "reference" ? side::reference : side::candidate);
      if (self->options.framework.backend) return self->options.framework.backend(name);
      throw bad_input("there is no backend " + quote(name) + "; expected reference or candidate");
    };
    return kit;
  }

  const guard_options<G, T> options;

 private:
  [[nodiscard]] bool checks_gradients(const compiled<T>& code) const { return !options.only_forward && code.gradients; }

  std::vector<T> probe(side which, const region<G>& r, arguments<T> inputs) const try {
    const compiled<T> code = compile(which, r, inputs);
    if (which == side::reference || !checks_gradients(code))
      return preserving(options.state, [&] { return code.run(inputs); });
    std::vector<T> actual = run_aside(code, inputs);
    const compiled<T> trusted = compile(side::reference, r, inputs);
    const std::vector<T> expected = run_aside(trusted, inputs);
    // A wrong result spoils the gradients after it, and is the fault to report.
    if (first_difference(expected, actual, "output")) return actual;
    if (const auto wrong = wrong_gradient(code, trusted, inputs, expected))
      throw backend_error(std::string(wrong_gradient_message), *wrong);
    return actual;
  } catch (const skip_graph& request) {
    throw unsupported(request.what());
  }

  compiler<G, T> candidate_, reference_;
  mutable std::atomic<bool> has_warned_ = false;
};

}  // namespace culprit::detail
