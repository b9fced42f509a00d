#include <doctest/doctest.h>

#include <culprit/compare/compare.hpp>
#include <culprit/judge/same_results.hpp>
#include <culprit/tensor/convert.hpp>
#include <map>
#include <random>

using culprit::compare;
using culprit::dtype;
using doctest::Contains;
using floats = std::vector<float>;
using doubles = std::vector<double>;
namespace rules = culprit::rules;

TEST_CASE("a comparison says where and by how much") {
  const floats e{1, 2, 3, 4, 5, 6}, a{1, 2.5F, 3, 4, 7, 6};
  const auto result = compare(culprit::view_of(e.data(), {2, 3}), culprit::view_of(a.data(), {2, 3}));
  CHECK(result.mismatches == 2);
  CHECK(result.first.value_or(culprit::element{}).coordinates == culprit::dims{0, 1});
  CHECK(to_string(result) == "2 of 6 elements off, worst at [1, 1]: expected 5, got 7");
  CHECK(to_string(compare(floats(2), floats(3))) == "expected the shape [2], got [3]");
  CHECK(compare(floats(), floats(1)).mismatches > 0);
}

TEST_CASE("allclose scales by the expected value, and its defaults follow the coarser dtype") {
  CHECK(compare(floats{10}, floats{5}, rules::allclose{0.5, 0}));
  CHECK_FALSE(compare(floats{5}, floats{10}, rules::allclose{0.5, 0}));
  CHECK(compare(floats{5}, floats{10}, rules::allclose{.rtol = 0.5, .relative_to_actual = true}));
  const doubles third{1.0 / 3};
  for (const dtype type : {dtype::float32, dtype::float16, dtype::bfloat16, dtype::float8_e4m3, dtype::float8_e5m2}) {
    CHECK(compare(third, culprit::convert(third, type)));
  }
  CHECK_FALSE(compare(third, convert(culprit::convert(third, dtype::float16), dtype::float32)));
  CHECK_THROWS_WITH_AS(compare(third, third, rules::allclose{-1}), Contains("rtol is -1"), culprit::bad_input);
}

TEST_CASE("integers are exact under every rule") {
  const std::vector<std::int64_t> e(40, 1LL << 60), a(40, (1LL << 60) + 1);
  CHECK(compare(e, a, rules::allclose{0.5, 10}).mismatches == 40);
  CHECK(compare(e, a).max_abs_error == 1);
  CHECK_FALSE(compare(e, a, rules::nmse{1}));
  CHECK_FALSE(compare(e, a, rules::cosine{}));
  CHECK_FALSE(compare(e, a, rules::ulp{9}));
  CHECK_FALSE(compare(std::int64_t{-1}, ~std::uint64_t{0}));
  CHECK_FALSE(compare(a, doubles(40, 0x1p60), rules::exact{}));
}

TEST_CASE("ULPs are counted across zero and across powers of two") {
  for (const float start : {0.99999988F, -3e-45F, 3e38F}) {
    float x = start;
    for (int step = 0; step < 5; ++step) x = std::nextafter(x, INFINITY);
    CHECK(compare(start, x, rules::ulp{5}));
    CHECK_FALSE(compare(start, x, rules::ulp{4}));
  }
  CHECK(compare(doubles{1 + 0x1p-10}, culprit::convert(doubles{1}, dtype::float16), rules::ulp{1}));
}

TEST_CASE("NMSE and cosine judge the whole tensor, and never pass a NaN") {
  const floats e{3, 4}, a{3, 4.5F};
  CHECK(compare(e, a, rules::nmse{0.0101}));
  CHECK_FALSE(compare(e, a, rules::nmse{0.0099}));
  CHECK(compare(e, floats{6, 8}, rules::cosine{0.999999}));
  CHECK_FALSE(compare(e, floats{4, -3}, rules::cosine{0.1}));
  CHECK_FALSE(compare(e, floats{3, NAN}, rules::nmse{}));
  CHECK_FALSE(compare(e, floats{3, NAN}, rules::cosine{}));
}

TEST_CASE("the scaled rule follows the size of the tensor, but not of a mask") {
  CHECK(compare(floats{500, 0}, floats{500, 0.1F}, rules::scaled{}));
  CHECK_FALSE(compare(floats{0.005F, 0}, floats{0.005F, 0.0001F}, rules::scaled{}));
  CHECK_FALSE(compare(floats{-1e9F, -1e9F, 1}, floats{-1e9F, -1e9F, 1.1F}, rules::scaled{}));
}

TEST_CASE("the scaled rule finds a wrong value beside masks, however many") {
  for (const float mask : {-9999.0F, -1e9F, -65504.0F}) {
    for (const std::size_t every : {2U, 500U, 20'000U}) {
      floats e(40'000, mask);
      for (std::size_t i = 1; i < e.size(); i += every) e[i] = 1 + std::sin(static_cast<float>(i));
      floats a = e;
      a[1] += 1e-5F;
      CHECK(compare(e, a, rules::scaled{}));
      a[1] += 0.02F;
      CHECK_FALSE(compare(e, a, rules::scaled{}));
    }
  }
}

TEST_CASE("the scaled rule judges scores apart from the boxes beside them") {
  constexpr std::int64_t rows = 500;
  floats e;
  for (std::int64_t i = 0; i < 5 * rows; ++i)
    e.push_back((i % 5 == 4 ? 0.5F : 320) * (1 + std::sin(static_cast<float>(i))));
  floats a = e;
  for (std::size_t i = 0; i < a.size(); ++i) a[i] += i % 5 == 4 ? 1e-5F : 0.01F;
  const auto both_ways = [&] {
    return std::array{
        compare(culprit::view_of(e.data(), {rows, 5}), culprit::view_of(a.data(), {rows, 5}), rules::scaled{}),
        compare(culprit::view_of(e.data(), {5, rows}, {1, 5}), culprit::view_of(a.data(), {5, rows}, {1, 5}),
                rules::scaled{})};
  };
  for (const auto& result : both_ways()) CHECK(result);
  a[5 * 7 + 4] += 0.05F;
  const auto results = both_ways();
  CHECK(to_string(results[0]).starts_with("1 of 2500 elements off, worst at [7, 4]"));
  CHECK(to_string(results[1]).starts_with("1 of 2500 elements off, worst at [4, 7]"));
}

TEST_CASE("at float16's tolerance too, and with class numbers between them") {
  floats e;
  for (int i = 0; i < 600; ++i)
    e.push_back((i % 6 == 4 ? 0.5F : i % 6 == 5 ? 10 : 320) * (1 + std::sin(static_cast<float>(i))));
  floats a = e;
  const auto passes = [&] {
    return compare(culprit::view_of(e.data(), {100, 6}), culprit::view_of(a.data(), {100, 6}), rules::scaled{0.05})
        .passed;
  };
  for (float& x : a) x *= 1.002F;
  CHECK(passes());
  a[4] += 0.25F;
  CHECK_FALSE(passes());
}

TEST_CASE("the scaled rule decides alike at any scale") {
  for (const float scale : {1e-20F, 1e-8F, 1.0F, 1e5F, 1e12F}) {
    std::mt19937 dice(1);
    std::normal_distribution<float> normal(0, scale);
    for (int round = 0; round < 50; ++round) {
      floats e(1000), a;
      for (float& x : e) a.push_back((x = normal(dice)) + 3e-6F * normal(dice));
      CHECK(compare(e, a, rules::scaled{}));
      a[0] += scale / 10;
      CHECK_FALSE(compare(e, a, rules::scaled{}));
    }
  }
}

TEST_CASE("the scaled rule allows for small values that are left over from a subtraction") {
  floats coarse, fine;
  for (int i = 13; i < 20; ++i) {
    coarse.push_back(0.5F + 0.5F * std::tanh(static_cast<float>(-i) / 2));
    fine.push_back(1 / (1 + std::exp(static_cast<float>(i))));
  }
  CHECK(compare(coarse, fine, rules::scaled{}));
  fine[0] *= 2;
  CHECK_FALSE(compare(coarse, fine, rules::scaled{}));
}

TEST_CASE("the three-way rule lets a candidate be about as wrong as the reference") {
  const doubles truth{1, 2, 3};
  const floats reference{1.1F, 2.1F, 3.1F};
  CHECK(compare(reference, floats{0.8F, 1.8F, 2.8F}, truth, rules::three_way{}));
  CHECK_FALSE(compare(reference, floats{0.6F, 1.6F, 2.6F}, truth, rules::three_way{}));
  CHECK_FALSE(compare(reference, floats{1, 2, 3}, rules::three_way{}));
  CHECK_THROWS_AS(compare(reference, floats{1, 2, 3}, rules::three_way{.require_fp64 = true}), culprit::bad_input);
  CHECK(compare(std::tuple(reference, 1, "a"), std::tuple(floats{1, 2, 3}, 2, "b"), std::tuple(truth, 1, "a"),
                rules::three_way{.ignore_non_fp = true}));
  CHECK(compare(floats{INFINITY, 2, 3}, floats{1, 2, 3}, truth, rules::three_way{}));
  CHECK_FALSE(compare(floats{INFINITY, 2, 3}, floats{INFINITY, 2, 30}, truth, rules::three_way{}));
}

TEST_CASE("values are compared part by part") {
  using item = std::variant<floats, std::string>;
  using nested = std::map<std::string, std::vector<item>>;
  const nested e{{"k", {floats{1, 2}, "text"}}};
  CHECK(compare(e, e).elements == 2);
  CHECK(to_string(compare(e, nested{{"k", {floats{1, 3}, "text"}}})) ==
        "at ['k'][0]: 1 of 2 elements off, worst at [1]: expected 2, got 3");
  CHECK(compare(e, nested{{"k", {floats{1, 2}, "other"}}}).problem == "expected 'text', got 'other'");
  CHECK(compare(e, nested{{"k", {floats{1, 2}, floats{}}}}).problem == "the values are of different kinds");
  CHECK(compare(e, nested{{"k", {floats{1, 2}}}}).problem == "expected 2 items, got 1");
  CHECK(compare(e, nested{{"j", {}}}).problem == "the key is missing");
  CHECK(compare(std::vector{true, false, true}, std::vector{true, true, false}).mismatches == 2);
}

TEST_CASE("a view that cannot be read is refused") {
  const float x = 0;
  CHECK_THROWS_WITH_AS(compare(x, culprit::tensor_view{&x, dtype::float32, {}, {}, culprit::device::cuda}),
                       Contains("device_comparator"), culprit::bad_input);
  CHECK_THROWS_WITH_AS(compare(x, culprit::view_of(&x, {1, 1}, {1})), Contains("one for each axis"),
                       culprit::bad_input);
  CHECK_THROWS_WITH_AS(compare(x, culprit::tensor_view{}), Contains("no data"), culprit::bad_input);
}

TEST_CASE("same_results checks two models on their own copies of the inputs") {
  using answer = culprit::agreement::answer;
  const std::vector<floats> inputs{{1, 2}};
  const auto adding = [](float amount) {
    return [amount](culprit::arguments<floats> in) {
      for (float& x : in[0]) x += amount;
      return in[0];
    };
  };
  const auto broken = [](culprit::arguments<floats>) -> floats { throw std::runtime_error("no kernel"); };
  const auto truth = [](culprit::arguments<floats> in) { return doubles{in[0][0] + 1.0, in[0][1] + 1.0}; };
  CHECK(culprit::same_results(adding(1), adding(1), inputs));
  CHECK(culprit::same_results(adding(1.1F), adding(0.9F), inputs).result == answer::different);
  CHECK(culprit::same_results(adding(1.1F), adding(0.9F), inputs, truth));
  CHECK(culprit::same_results(adding(1), broken, inputs).result == answer::inconclusive);
  CHECK(culprit::same_results(adding(1), adding(1), inputs, broken).note == "the float64 run fails: no kernel");
  CHECK_THROWS_AS(culprit::same_results(adding(1), adding(1), inputs, broken, {.require_fp64 = true}),
                  culprit::reference_error);
  CHECK_THROWS_AS(culprit::same_results(broken, adding(1), inputs), culprit::reference_error);
}
