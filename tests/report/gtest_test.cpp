#include <gtest/gtest-spi.h>
#include <gtest/gtest.h>

#include "support/toy.hpp"

namespace {

TEST(assertions, tensors_print_their_worst_element) {
  const std::vector<float> expected{1, 2}, actual{1, 3};
  EXPECT_TRUE(culprit::compare(expected, expected));
  EXPECT_FALSE(culprit::compare(expected, actual));
  EXPECT_NONFATAL_FAILURE(EXPECT_TRUE(culprit::compare(expected, actual)), "worst at [1]: expected 2, got 3");
}

TEST(assertions, backends_print_their_culprits) {
  const toy::graph g = toy::chain(4);
  ASSERT_TRUE(culprit::find(g, g.inputs(), toy::backend{}, toy::backend{}));
  EXPECT_NONFATAL_FAILURE(EXPECT_TRUE(culprit::find(g, g.inputs(), toy::backend{}, toy::backend{{{{2}}}})),
                          "culprit 1: n2");
}

}  // namespace
