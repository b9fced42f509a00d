#include <doctest/doctest.h>

#include <culprit/adapt/eigen.hpp>
#include <culprit/compare/compare.hpp>
#include <unsupported/Eigen/CXX11/Tensor>

using culprit::compare;

TEST_CASE("Eigen's matrices, arrays, maps and blocks compare by coordinates, whatever their layout") {
  const Eigen::MatrixXf m = Eigen::MatrixXf::Random(70, 50);
  Eigen::Array<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor> by_rows = m;
  CHECK(compare(m, by_rows));
  CHECK(compare(m.transpose(), Eigen::MatrixXf(m.transpose())));
  CHECK(compare(m.block(3, 4, 5, 6), by_rows.block(3, 4, 5, 6)));
  CHECK(compare(m.row(2), Eigen::Map<const Eigen::VectorXf>(&by_rows(2, 0), 50)));
  CHECK(compare(m, m.cast<Eigen::half>().eval()));
  CHECK(compare(m, m.cast<Eigen::bfloat16>().eval()));
  by_rows(60, 7) += 1;
  CHECK(compare(m, by_rows).worst.value_or(culprit::element{}).coordinates == culprit::dims{60, 7});
  CHECK(compare(Eigen::Vector2d(1, 2), std::vector<double>{1, 2}));
  CHECK(compare(Eigen::MatrixXf(), Eigen::MatrixXf()));
}

TEST_CASE("Eigen's tensors compare by coordinates") {
  Eigen::Tensor<int, 3> by_columns(2, 3, 4);
  Eigen::Tensor<int, 3, Eigen::RowMajor> by_rows(2, 3, 4);
  for (int i = 0; i < 24; ++i) by_columns(i / 12, i / 4 % 3, i % 4) = by_rows.data()[i] = i;
  CHECK(compare(by_columns, by_rows));
  by_columns(1, 0, 2) = -1;
  const Eigen::TensorMap<Eigen::Tensor<int, 3>> mapped(by_columns.data(), 2, 3, 4);
  CHECK(compare(by_rows, mapped).first.value_or(culprit::element{}).coordinates == culprit::dims{1, 0, 2});
  Eigen::Tensor<float, 0> scalar;
  scalar() = 3;
  CHECK(compare(scalar, 3.0F));
}
