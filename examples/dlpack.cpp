// Compares tensors that two frameworks hand over through DLPack, whatever their dtypes and layouts.
#include <culprit/adapt/dlpack.hpp>
#include <iostream>

int main() {
  std::array<std::int64_t, 2> shape{2, 3}, by_columns{1, 2};
  std::array<double, 6> rows{1, 2, 3, 4, 5, 6};
  std::array<float, 6> columns{1, 4, 2, 7, 3, 6};
  const DLTensor expected{rows.data(), {kDLCPU, 0}, 2, {kDLFloat, 64, 1}, shape.data(), nullptr, 0};
  const DLTensor actual{columns.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape.data(), by_columns.data(), 0};
  std::cout << culprit::compare(expected, actual) << '\n';

  // For a search, a tensor must own its memory. This takes what a framework's to_dlpack gives.
  DLManagedTensor* managed = culprit::dlpack::tensor(culprit::view_of(expected)).share();
  const culprit::dlpack::tensor owned(managed);
  std::cout << culprit::compare(expected, owned) << '\n';
}
