#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include <culprit/adapt/dlpack.hpp>

#include "support/calc.hpp"

namespace {

using culprit::view_of;
using culprit::dlpack::tensor;

TEST_CASE("offsets, strides, lanes and devices are read") {
  std::array<std::int16_t, 7> memory{9, 1, 2, 3, 4, 5, 6};
  std::array<std::int64_t, 2> shape{2, 3}, strides{1, 2};
  DLTensor t{memory.data(), {kDLCPU, 0}, 2, {kDLInt, 16, 1}, shape.data(), strides.data(), 2};
  const std::array expected{1, 3, 5, 2, 4, 6};
  CHECK(culprit::compare(view_of(expected.data(), {2, 3}), t));
  t.ndim = 1;
  t.dtype.lanes = 3;
  CHECK(culprit::compare(view_of(memory.data() + 1, {2, 3}), DLManagedTensor{t, nullptr, nullptr}));
  t.device = {kDLCUDA, 3};
  CHECK(view_of(t).location == culprit::device::cuda);
  CHECK(view_of(t).ordinal == 3);
  t.device.device_type = kDLMetal;
  CHECK_THROWS_AS(view_of(t), culprit::bad_input);
  t.dtype.bits = 4;
  CHECK_THROWS_AS(view_of(t), culprit::bad_input);
}

#ifdef DLPACK_MAJOR_VERSION
TEST_CASE("a versioned tensor is read if its major version is known, and deleted either way") {
  static int deleted = 0;
  float number = 5;
  DLManagedTensorVersioned managed{{1, 99},
                                   nullptr,
                                   [](DLManagedTensorVersioned*) { ++deleted; },
                                   DLPACK_FLAG_BITMASK_READ_ONLY,
                                   {&number, {kDLCPU, 0}, 0, {kDLFloat, 32, 1}, nullptr, nullptr, 0}};
  CHECK(culprit::compare(5.0F, managed));
  CHECK(culprit::compare(5.0F, tensor(&managed)));
  CHECK(deleted == 1);
  managed.version.major = 2;
  CHECK_THROWS_WITH_AS(view_of(managed), doctest::Contains("version 2.99"), culprit::bad_input);
  CHECK_THROWS_AS(tensor{&managed}, culprit::bad_input);
  CHECK(deleted == 2);
}

TEST_CASE("read-only memory is shared only by a form that can say so") {
  float number = 5;
  DLManagedTensorVersioned managed{{1, 0},
                                   nullptr,
                                   nullptr,
                                   DLPACK_FLAG_BITMASK_READ_ONLY,
                                   {&number, {kDLCPU, 0}, 0, {kDLFloat, 32, 1}, nullptr, nullptr, 0}};
  const tensor held(&managed), copy(held.share());
  CHECK((copy->data != &number && culprit::compare(5.0F, copy)));
  auto* versioned = held.share<DLManagedTensorVersioned>();
  CHECK((versioned->dl_tensor.data == &number && versioned->flags == DLPACK_FLAG_BITMASK_READ_ONLY));
  versioned->deleter(versioned);
}
#elif defined(CULPRIT_NEEDS_DLPACK_1)
#error "this DLPack header has no DLManagedTensorVersioned"
#endif

TEST_CASE("every dtype comes back as it went") {
  for (int i = 0; i <= static_cast<int>(culprit::dtype::complex128); ++i) {
    const culprit::buffer zeros(static_cast<culprit::dtype>(i), {2, 0, 3});
    CHECK(to_string(view_of(tensor(tensor(view_of(zeros)).share()))) == to_string(view_of(zeros)));
  }
  CHECK(tensor(view_of(1.0F))->dtype.code == kDLFloat);
  CHECK(tensor(view_of(culprit::buffer(culprit::dtype::bfloat16, {})))->dtype.code == kDLBfloat);
}

TEST_CASE("owning tensors are the values of a search, and are deleted once") {
  static int deleted = 0;
  float number = 1;
  DLManagedTensor managed{
      {&number, {kDLCPU, 0}, 0, {kDLFloat, 32, 1}, nullptr, nullptr, 0}, nullptr, [](DLManagedTensor*) { ++deleted; }};
  const auto in_place = [](std::size_t sabotaged) {
    return culprit::per_node([=](std::size_t n, culprit::arguments<tensor> in) {
      *static_cast<float*>(in[0]->data) += n == sabotaged ? 2.0F : 1.0F;
      return in[0];
    });
  };
  {
    const std::vector inputs{tensor(&managed)};
    CHECK(culprit::find(calc::chain(4), inputs, in_place(0), in_place(3)).names() ==
          std::vector<std::vector<std::string>>{{"n3"}});
    CHECK((number == 1 && deleted == 0));
  }
  CHECK(deleted == 1);
}

}  // namespace
