#pragma once

#include <Eigen/Core>
#include <culprit/tensor/buffer.hpp>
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

template <class Scalar>
void copy_to_eigen(tensor_view source, Scalar* target, bool row_major) {
  if (!row_major) {
    const dims shape = source.shape, strides = strides_of(source);
    source.shape = {std::reverse_iterator(shape.end()), std::reverse_iterator(shape.begin())};
    source.strides = {std::reverse_iterator(strides.end()), std::reverse_iterator(strides.begin())};
  }
  std::ranges::copy(buffer(source).as<Scalar>(), target);
}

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

  static T make(const tensor_view& v, const std::shared_ptr<void>&)
    requires(!borrows)
  {
    const auto fits = [](std::int64_t extent, int fixed) { return fixed == Eigen::Dynamic || extent == fixed; };
    const bool is_vector = T::IsVectorAtCompileTime;
    if (v.shape.size() != (is_vector ? 1 : 2) ||
        !(is_vector ? fits(v.shape[0], T::SizeAtCompileTime)
                    : fits(v.shape[0], T::RowsAtCompileTime) && fits(v.shape[1], T::ColsAtCompileTime)))
      throw bad_input("a stored " + to_string(v) + " does not fit this Eigen type");
    T out;
    if constexpr (T::IsVectorAtCompileTime) {
      out.resize(v.shape[0]);
    } else {
      out.resize(v.shape[0], v.shape[1]);
    }
    detail::copy_to_eigen(v, out.data(), T::IsRowMajor);
    return out;
  }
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

  static T make(const tensor_view& v, const std::shared_ptr<void>&)
    requires(!borrows)
  {
    typename T::Dimensions extents;
    if (v.shape.size() != std::size_t{T::NumIndices})
      throw bad_input("a stored " + to_string(v) + " does not fit this Eigen type");
    if constexpr (T::NumIndices > 0) std::copy(v.shape.begin(), v.shape.end(), extents.begin());
    T out(extents);
    detail::copy_to_eigen(v, out.data(), int{T::Layout} == int{Eigen::RowMajor});
    return out;
  }
};

}  // namespace culprit
