#pragma once

#include <Eigen/Core>
#include <culprit/tensor/traits.hpp>
#include <type_traits>

// Eigen's Matrix, Array, Map, Ref, blocks and transposes, and its Tensor and TensorMap. Include
// <unsupported/Eigen/CXX11/Tensor> yourself for the last two: it is slow to compile.
namespace culprit {

template <>
struct dtype_of<Eigen::half> : detail::dtype_constant<dtype::float16> {};
template <>
struct dtype_of<Eigen::bfloat16> : detail::dtype_constant<dtype::bfloat16> {};

namespace detail {

template <class T>
concept eigen_dense =
    std::is_base_of_v<Eigen::EigenBase<T>, T> && scalar<typename T::Scalar> && (T::Flags & Eigen::DirectAccessBit) != 0;

template <class T>
concept eigen_tensor = scalar<typename T::Scalar> && requires(const T& t) {
  T::NumIndices;
  T::Layout;
  t.dimension(0);
  { t.data() } -> std::convertible_to<const typename T::Scalar*>;
};

}  // namespace detail

/// A type that is a vector at compile time has rank 1, and any other rank 2.
template <detail::eigen_dense T>
struct tensor_traits<T> {
  static tensor_view view(const T& t) {
    if constexpr (T::IsVectorAtCompileTime) {
      return view_of(t.data(), {t.size()}, {t.innerStride()});
    } else {
      return view_of(t.data(), {t.rows(), t.cols()}, {t.rowStride(), t.colStride()});
    }
  }

  static constexpr bool borrows = !std::is_base_of_v<Eigen::PlainObjectBase<T>, T>;
};

template <detail::eigen_tensor T>
struct tensor_traits<T> {
  static tensor_view view(const T& t) {
    dims shape;
    if constexpr (T::NumIndices > 0) {
      for (std::size_t axis = 0; axis < std::size_t{T::NumIndices}; ++axis) shape.push_back(t.dimensions()[axis]);
    }
    const bool row_major = int{T::Layout} == int{Eigen::RowMajor};
    return view_of(t.data(), shape, row_major ? dims{} : column_major_strides(shape));
  }

  static constexpr bool borrows = requires { typename T::StoragePointerType; };
};

}  // namespace culprit
