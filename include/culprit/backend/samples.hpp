#pragma once

#include <culprit/backend/backend.hpp>
#include <map>
#include <vector>

namespace culprit {

/// One value in each of several runs of a graph. A search on these holds for all the runs.
template <class T>
struct samples {
  std::vector<T> each;
};

/// One run's values, from a list of `samples`.
auto sample_of(const auto& values, std::size_t number) {
  std::remove_cvref_t<decltype((*values.begin()).each)> out;
  for (const auto& all : values) out.push_back(all.each.at(number));
  return out;
}

template <class T>
struct tensor_traits<samples<T>> {
  static const std::vector<T>& unpack(const samples<T>& all) { return all.each; }
  static samples<T> pack(std::vector<T> each) { return {std::move(each)}; }
  static samples<T> clone(const samples<T>& all) {
    samples<T> out;
    for (const T& one : all.each) out.each.push_back(detail::clone(one));
    return out;
  }
};

/// Makes a backend for `samples<T>` of one for T. It compiles a region once, and runs that on each sample.
template <graph G, class T>
class on_samples {
 public:
  /// A region without inputs does not show how many samples there are.
  on_samples(any_backend<G, T> one, std::size_t count)
      : preserves_inputs(one.preserves_inputs), one_(std::move(one)), count_(count) {}

  std::vector<samples<T>> operator()(const region<G>& r, arguments<samples<T>> inputs) const {
    const auto run = one_.compile(r);
    std::vector<std::vector<T>> results(count_);
    for (const auto& [shapes, number] : by_shapes(inputs)) {
      std::vector<T*> lent;
      for (samples<T>& input : inputs) lent.push_back(std::addressof(input.each[number]));
      results[number] = run(arguments<T>(lent));
    }
    std::vector<samples<T>> out(results.empty() ? 0 : results.front().size());
    for (std::vector<T>& of_sample : results) {
      for (std::size_t i = 0; i < out.size(); ++i) out[i].each.push_back(std::move(of_sample.at(i)));
    }
    return out;
  }

  [[nodiscard]] bool supports(const G& g, const node_of<G>& n) const { return one_.supports(g, n); }
  [[nodiscard]] std::vector<std::string> passes() const { return one_.passes(); }
  [[nodiscard]] on_samples without(const std::vector<std::string>& names) const {
    return {one_.without(names), count_};
  }

  bool preserves_inputs;

 private:
  /// Samples of one shape come together, for a backend that specializes.
  [[nodiscard]] std::multimap<std::vector<std::int64_t>, std::size_t> by_shapes(arguments<samples<T>> inputs) const {
    std::multimap<std::vector<std::int64_t>, std::size_t> out;
    for (std::size_t number = 0; number < count_; ++number) {
      std::vector<std::int64_t> shapes;
      for (const samples<T>& input : inputs) {
        if (input.each.size() != count_)
          throw harness_error("a value has " + detail::counted(input.each.size(), "sample") + "; expected " +
                              std::to_string(count_));
        detail::for_each_view(input.each[number], [&](const tensor_view& view) { detail::append(shapes, view.shape); });
      }
      out.emplace(std::move(shapes), number);
    }
    return out;
  }

  any_backend<G, T> one_;
  std::size_t count_;
};

}  // namespace culprit
