#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include <culprit/compare/thrust.hpp>
#include <map>
#include <thread>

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

/// What must not depend on the kernel.
std::string decision(const culprit::comparison& c) {
  return std::string(c.passed ? "passes, " : "fails, ") + std::to_string(c.mismatches) + " off, first " +
         std::to_string(c.first ? c.first->index : -1) + ", worst " + std::to_string(c.worst ? c.worst->index : -1) +
         ": " + (c.passed ? "" : to_string(c));
}

}  // namespace

TEST_CASE("the Thrust kernel agrees with the oracle, also with one side on the host") {
  for (std::uint64_t seed = 0; seed < 600; ++seed) {
    test::dice random(seed);
    const test::sample s =
        test::random_sample(random, seed % 16 == 1 ? std::optional(test::large_shape(random)) : std::nullopt);
    const uploaded expected(s.expected), actual(s.actual);
    INFO("seed ", seed, ", ", to_string(s.expected.view), ", ", to_string(s.actual.view));
    REQUIRE(test::disagreement(s, culprit::thrust_kernel{}(seed % 4 == 0 ? s.expected.view : expected.view, actual.view,
                                                           s.test)) == "");
  }
}

TEST_CASE("every rule decides alike on the host and on the device, for tensors that pass and that fail") {
  namespace rules = culprit::rules;
  std::map<std::string, std::array<int, 2>> verdicts;
  for (std::uint64_t seed = 1000; seed < 1400; ++seed) {
    test::dice random(seed);
    const test::sample s = test::random_sample(random);
    const uploaded expected(s.expected), actual(s.actual);
    const auto check = [&](const std::string& name, const auto& rule) {
      INFO("seed ", seed, ", ", name, ", ", to_string(s.expected.view), ", ", to_string(s.actual.view));
      const culprit::comparison on_host = compare(s.expected.view, s.actual.view, rule);
      REQUIRE(decision(compare(expected.view, actual.view, rule, culprit::thrust_kernel{})) == decision(on_host));
      ++verdicts[name][on_host.passed ? 1 : 0];
    };
    check("exact", rules::exact{s.test.equal_nan});
    check("allclose", rules::allclose{s.test.rtol, s.test.atol, s.test.equal_nan, s.test.relative_to_actual});
    check("scaled", rules::scaled{});
    check("ulp", rules::ulp{random.pick({1U, 4U, 20'000U}), s.test.equal_nan});
    check("nmse", rules::nmse{1.234e-6, s.test.equal_nan});
    check("cosine", rules::cosine{0.9876, s.test.equal_nan});
    check("three-way", rules::three_way{.equal_nan = s.test.equal_nan, .exact_dtype = false, .cosine = seed % 3 == 0});
  }
  for (const auto& entry : verdicts) {
    INFO(entry.first);
    CHECK(std::min(entry.second[0], entry.second[1]) >= 40);
  }
}

TEST_CASE("a thread that takes many units finds the same elements as the host") {
  for (const test::dtype type : {test::dtype::float32, test::dtype::bfloat16, test::dtype::int8, test::dtype::int64}) {
    test::dice random(3);
    constexpr std::int64_t rows = 1500, columns = 2004;
    std::vector<float> e(rows * columns), a(e.size());
    for (std::size_t i = 0; i < e.size(); ++i) {
      e[i] = static_cast<float>(20 * random.signed_unit());
      a[i] = i > 70'000 && random.one_in(1000) ? e[i] + 50 : e[i];
    }
    const auto on_device = [&](const std::vector<float>& values, bool plain) {
      test::laid_out host(random, culprit::convert(culprit::view_of(values.data(), {rows, columns}), type), plain);
      uploaded device(host);
      return std::pair(std::move(host), std::move(device));
    };
    const auto expected = on_device(e, true);
    for (const bool plain : {true, false, false, false}) {
      const auto actual = on_device(a, plain);
      const auto on_host = compare(expected.first.view, actual.first.view);
      const auto got =
          compare(expected.second.view, actual.second.view, culprit::rules::allclose{}, culprit::thrust_kernel{});
      CHECK(decision(got) == decision(on_host));
      CHECK(got.rmse == doctest::Approx(on_host.rmse).epsilon(1e-5));
    }
  }
}

TEST_CASE("a mask does not widen the scaled rule on the device, under a kernel of the user's either") {
  std::vector<float> e(4000, -1e9F);
  for (std::size_t i = 0; i < e.size(); i += 4) e[i] = 1;
  const thrust::device_vector<float> expected(e.begin(), e.end());
  thrust::device_vector<float> actual = expected;
  actual[8] = 1.5F;
  const auto own = [](const culprit::tensor_view& x, const culprit::tensor_view& y, const culprit::element_test& test) {
    return culprit::thrust_kernel{}(x, y, test);
  };
  CHECK(culprit::make_device_comparator()(expected, actual).mismatches == 1);
  CHECK(culprit::compare(expected, actual, culprit::rules::scaled{}, own).mismatches == 1);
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

TEST_CASE("threads compare at the same time") {
  const thrust::device_vector<float> zeros(100'000, 0);
  std::vector<thrust::device_vector<float>> others;
  for (int i = 0; i < 4; ++i) others.emplace_back(zeros.size(), static_cast<float>(i));
  std::array<bool, 4> right{true, true, true, true};
  std::vector<std::thread> threads;
  for (std::size_t i = 0; i < 4; ++i) {
    threads.emplace_back([&, i] {
      for (int round = 0; round < 50; ++round) {
        const auto c = culprit::compare(zeros, others[i], culprit::rules::exact{}, culprit::thrust_kernel{});
        right[i] = right[i] && c.max_abs_error == static_cast<double>(i);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(right == std::array{true, true, true, true});
}

TEST_CASE("a tensor is compared on its own device, and the caller's stays current") {
  int devices = 0, current = -1;
  REQUIRE(cudaGetDeviceCount(&devices) == cudaSuccess);
  REQUIRE(cudaSetDevice(devices - 1) == cudaSuccess);
  const thrust::device_vector<float> on_last(100, 1);
  REQUIRE(cudaSetDevice(0) == cudaSuccess);
  const thrust::device_vector<float> on_first(100, 2);
  CHECK(culprit::compare(on_first, on_last, culprit::rules::exact{}, culprit::thrust_kernel{}).mismatches == 100);
  CHECK((cudaGetDevice(&current) == cudaSuccess && current == 0));
}

// These provoke errors, so leave them out under compute-sanitizer: --test-suite-exclude=errors.
TEST_SUITE("errors") {
  TEST_CASE("a device that does not exist is an exception, and leaves no error behind") {
    const thrust::device_vector<float> ones(100, 1);
    culprit::tensor_view elsewhere = culprit::view_of(ones);
    elsewhere.ordinal = 999;
    CHECK_THROWS_WITH_AS(compare(elsewhere, elsewhere, culprit::rules::exact{}, culprit::thrust_kernel{}),
                         doctest::Contains("cudaErrorInvalidDevice"), culprit::device_error);
    CHECK(cudaGetLastError() == cudaSuccess);
  }

  // Last, because the device cannot be used again after it.
  TEST_CASE("a fault on the device is an exception, also while an upload is to be freed") {
    const auto nowhere = culprit::device_view(reinterpret_cast<const float*>(std::uintptr_t{256}), {1000});
    CHECK_THROWS_AS(
        culprit::compare(std::vector<float>(1000), nowhere, culprit::rules::exact{}, culprit::thrust_kernel{}),
        culprit::device_error);
    CHECK_THROWS_AS(culprit::compare(nowhere, nowhere, culprit::rules::scaled{}, culprit::thrust_kernel{}),
                    culprit::device_error);
  }
}
#endif
