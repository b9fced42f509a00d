#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include <culprit/compare/thrust.hpp>

#include "compare/oracle.hpp"

namespace {

struct uploaded {
  explicit uploaded(const test::laid_out& source)
      : memory(reinterpret_cast<const char*>(source.memory.data()),
               reinterpret_cast<const char*>(source.memory.data()) + source.memory.size()),
        view(source.view) {
    view.data = thrust::raw_pointer_cast(memory.data()) + source.origin;
    view.location = culprit::device::cuda;
  }

  thrust::device_vector<char> memory;
  culprit::tensor_view view;
};

}  // namespace

TEST_CASE("the Thrust kernel agrees with the oracle, also with one side on the host") {
  for (std::uint64_t seed = 0; seed < 600; ++seed) {
    test::dice random(seed);
    const test::sample s = test::random_sample(random);
    const uploaded expected(s.expected), actual(s.actual);
    INFO("seed ", seed);
    REQUIRE(test::disagreement(s, culprit::thrust_kernel{}(seed % 4 == 0 ? s.expected.view : expected.view, actual.view,
                                                           s.test)) == "");
  }
}

TEST_CASE("device vectors and raw pointers are tensors, under every rule") {
  namespace rules = culprit::rules;
  const thrust::device_vector<float> expected(1'500'000, 2);
  thrust::device_vector<float> actual = expected;
  actual[1'400'000] = 2.5F;
  const culprit::thrust_kernel gpu;
  CHECK(to_string(culprit::compare(expected, actual, rules::allclose{}, gpu)) ==
        "1 of 1500000 elements off, worst at [1400000]: expected 2, got 2.5");
  CHECK(culprit::compare(expected, culprit::device_view(thrust::raw_pointer_cast(expected.data()), {1'500'000}),
                         rules::exact{}, gpu));
  CHECK(culprit::compare(expected, actual, rules::ulp{1U << 21U}, gpu));
  CHECK_FALSE(culprit::compare(expected, actual, rules::ulp{(1U << 21U) - 1}, gpu));
  CHECK(culprit::compare(expected, actual, rules::nmse{1e-7}, gpu));
  CHECK(culprit::compare(expected, actual, rules::cosine{}, gpu));
  CHECK(culprit::compare(expected, actual, actual, rules::three_way{}, gpu));

  const culprit::device_comparator comparator = culprit::make_device_comparator();
  CHECK(comparator(expected, actual).mismatches == 1);
  CHECK(comparator(std::vector<float>{1}, std::vector<float>{1}));
}

#if THRUST_DEVICE_SYSTEM == THRUST_DEVICE_SYSTEM_CUDA
TEST_CASE("the comparison waits for the work on the caller's stream") {
  cudaStream_t stream = nullptr;
  REQUIRE(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess);
  const thrust::device_vector<int> expected(1 << 26, 0);
  thrust::device_vector<int> actual(1 << 26, 1);
  REQUIRE(cudaMemsetAsync(thrust::raw_pointer_cast(actual.data()), 0, actual.size() * sizeof(int), stream) ==
          cudaSuccess);
  CHECK(culprit::compare(expected, actual, culprit::rules::exact{}, culprit::thrust_kernel{stream}));
  cudaStreamDestroy(stream);
}

// Last, because the device cannot be used again after it.
TEST_CASE("a CUDA error becomes an exception") {
  const auto nowhere = culprit::device_view(reinterpret_cast<const float*>(std::uintptr_t{256}), {1000});
  CHECK_THROWS_AS(culprit::compare(nowhere, nowhere, culprit::rules::exact{}, culprit::thrust_kernel{}),
                  culprit::device_error);
}
#endif
