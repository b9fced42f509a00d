#pragma once

#include <culprit/compare/detail/nested.hpp>
#include <functional>
#include <utility>

namespace culprit {

/// A rule with a kernel that can read device memory. This header needs no CUDA: make the object in
/// a .cu file with `make_device_comparator`, and pass it to `find` as the comparison.
class device_comparator {
 public:
  using function = std::function<comparison(const tensor_view&, const tensor_view&)>;

  explicit device_comparator(function compare_tensors) : compare_tensors_(std::move(compare_tensors)) {}

  template <class E, class A>
  comparison operator()(const E& expected, const A& actual) const {
    return detail::compare_parts(expected, actual, [&](const tensor_view& e, const tensor_view& a, const std::string&) {
      return compare_tensors_(e, a);
    });
  }

 private:
  function compare_tensors_;
};

}  // namespace culprit
