#pragma once

#include <dlpack/dlpack.h>

#include <culprit/compare/compare.hpp>
#include <culprit/tensor/buffer.hpp>
#include <memory>
#include <vector>

namespace culprit {

namespace detail {

/// By dtype. The codes are numbers, because older headers lack the names of the last few.
inline constexpr std::array<std::uint8_t, dtype_table.size()> dlpack_codes{6,  0,  0, 0, 0, 1, 1, 1, 1,
                                                                           10, 12, 2, 4, 2, 2, 5, 5};

inline dtype dtype_from_dlpack(DLDataType type) {
  for (std::size_t i = 0; i < dlpack_codes.size(); ++i) {
    if (dlpack_codes[i] == type.code && 8 * dtype_table[i].size == type.bits) return static_cast<dtype>(i);
  }
  throw bad_input("a DLPack tensor has the type code " + std::to_string(type.code) + " with " +
                  counted(type.bits, "bit") + "; expected a float, integer, complex or bool of whole bytes");
}

inline device device_from_dlpack(int kind) {
  constexpr int cpu = 1, cuda = 2, cuda_host = 3, rocm_host = 11, cuda_managed = 13;
  if (kind == cpu || kind == cuda_host || kind == rocm_host) return device::cpu;
  if (kind == cuda || kind == cuda_managed) return device::cuda;
  throw bad_input("a DLPack tensor is on a device of type " + std::to_string(kind) + "; expected host or CUDA memory");
}

template <class T>
concept dlpack_managed = std::same_as<decltype(T::dl_tensor), DLTensor> && requires(T* t) { t->deleter(t); };

/// Another major version may lay out everything after the deleter differently.
template <dlpack_managed T>
const DLTensor& described_by(const T& managed) {
  if constexpr (requires { managed.version.major; }) {
    if (managed.version.major != 1) {
      throw bad_input("a DLPack tensor has the version " + std::to_string(managed.version.major) + "." +
                      std::to_string(managed.version.minor) + "; expected the major version 1");
    }
  }
  return managed.dl_tensor;
}

}  // namespace detail

/// The lanes of a vector type become a last axis.
template <>
struct tensor_traits<DLTensor> {
  static constexpr bool borrows = true;

  static tensor_view view(const DLTensor& t) {
    if (t.ndim < 0 || (t.ndim > 0 && t.shape == nullptr) || t.dtype.lanes == 0)
      throw bad_input("a DLPack tensor has no valid shape");
    tensor_view out{t.data == nullptr ? nullptr : static_cast<const std::byte*>(t.data) + t.byte_offset,
                    detail::dtype_from_dlpack(t.dtype),
                    {t.shape, t.shape + t.ndim},
                    {},
                    detail::device_from_dlpack(static_cast<int>(t.device.device_type))};
    // DLPack gives managed memory the id 0, wherever it lies.
    if (static_cast<int>(t.device.device_type) == 2) out.ordinal = t.device.device_id;
    for (int axis = 0; t.strides != nullptr && axis < t.ndim; ++axis)
      out.strides.push_back(t.strides[axis] * t.dtype.lanes);
    if (t.dtype.lanes > 1) out.shape.push_back(t.dtype.lanes);
    if (t.dtype.lanes > 1 && t.strides != nullptr) out.strides.push_back(1);
    return out;
  }
};

/// DLManagedTensor and DLManagedTensorVersioned.
template <detail::dlpack_managed T>
struct tensor_traits<T> {
  static constexpr bool borrows = true;
  static tensor_view view(const T& t) { return view_of(detail::described_by(t)); }
};

namespace dlpack {

/// A DLPack tensor that owns its memory, and so can be the value of a search. Copies share the memory.
class tensor {
 public:
  /// Takes over a managed tensor, and calls its deleter after the last copy, or at once if it refuses the version.
  template <detail::dlpack_managed Managed>
  explicit tensor(Managed* managed) {
    if (managed == nullptr) throw bad_input("a DLPack tensor is null");
    const std::shared_ptr<Managed> owner(managed, [](Managed* t) {
      if (t->deleter != nullptr) t->deleter(t);
    });
    held_ = {owner, &detail::described_by(*managed)};
    if constexpr (requires { managed->flags; }) is_read_only_ = (managed->flags & read_only_flag) != 0;
  }

  /// A row-major copy in host memory.
  explicit tensor(const tensor_view& source) {
    struct parts {
      buffer memory;
      std::vector<std::int64_t> shape, strides;
      DLTensor described{};  // NOLINT(bugprone-invalid-enum-default-initialization): it is set below
    };
    const dims strides = row_major_strides(source.shape);
    const auto made = std::make_shared<parts>(
        parts{buffer(source), {source.shape.begin(), source.shape.end()}, {strides.begin(), strides.end()}});
    const DLDataType type{detail::dlpack_codes[static_cast<std::size_t>(source.type)],
                          static_cast<std::uint8_t>(8 * size_of(source.type)), 1};
    made->described = {made->memory.data(),
                       {kDLCPU, 0},
                       static_cast<int>(source.shape.size()),
                       type,
                       made->shape.data(),
                       made->strides.data(),
                       0};
    held_ = {made, &made->described};
  }

  const DLTensor& operator*() const { return *held_; }
  const DLTensor* operator->() const { return held_.get(); }

  /// For a framework's from_dlpack, which then must call the deleter. It shares the memory. DLManagedTensor cannot say
  /// that memory is read-only, so of such a tensor it gets a copy.
  template <detail::dlpack_managed Managed = DLManagedTensor>
  [[nodiscard]] Managed* share() const {
    constexpr bool has_flags = requires(Managed m) { m.flags; };
    auto kept = std::make_unique<tensor>(is_read_only_ && !has_flags ? tensor(view_of(*held_)) : *this);
    auto* out = new Managed{};  // NOLINT(bugprone-invalid-enum-default-initialization): it is set below
    out->dl_tensor = **kept;
    out->manager_ctx = kept.release();
    out->deleter = [](Managed* self) {
      delete static_cast<tensor*>(self->manager_ctx);
      delete self;
    };
    if constexpr (has_flags) {
      out->version = {1, 0};
      out->flags = is_read_only_ ? read_only_flag : 0;
    }
    return out;
  }

 private:
  static constexpr std::uint64_t read_only_flag = 1;

  std::shared_ptr<const DLTensor> held_;
  bool is_read_only_ = false;
};

}  // namespace dlpack

template <>
struct tensor_traits<dlpack::tensor> {
  static tensor_view view(const dlpack::tensor& t) { return view_of(*t); }
  static dlpack::tensor clone(const dlpack::tensor& t) { return dlpack::tensor(view(t)); }
  static dlpack::tensor make(const tensor_view& v, const std::shared_ptr<void>&) { return dlpack::tensor(v); }
};

}  // namespace culprit
