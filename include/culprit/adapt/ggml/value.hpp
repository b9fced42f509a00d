#pragma once

#include <ggml.h>

#include <array>
#include <culprit/compare/nmse_rule.hpp>
#include <culprit/tensor/traits.hpp>
#include <memory>
#include <span>
#include <tuple>
#include <vector>

namespace culprit::ggml {

/// The contents of a ggml tensor in host memory, in its own type and layout. Nothing changes it once it is made.
class value {
 public:
  using extents = std::array<std::int64_t, GGML_MAX_DIMS>;
  using steps = std::array<std::size_t, GGML_MAX_DIMS>;

  /// `bytes` run from the first element to the last, as ggml_nbytes counts them.
  value(ggml_type type, const extents& ne, const steps& nb, std::vector<std::uint8_t> bytes) {
    parts made{type, ne, nb, std::move(bytes), {}};
    if (ggml_is_quantized(type)) dequantize(made);
    parts_ = std::make_shared<const parts>(std::move(made));
  }

  /// The contents of `t`, which `bytes` starts with.
  value(const ggml_tensor* t, std::span<const std::uint8_t> bytes)
      : value(t->type, std::to_array(t->ne), std::to_array(t->nb), {bytes.data(), bytes.data() + ggml_nbytes(t)}) {
    origin_ = t;
  }

  [[nodiscard]] const std::vector<std::uint8_t>& bytes() const { return parts_->bytes; }
  /// Tells a comparison which tensor it judges, since names repeat. Null if the value came from another process.
  [[nodiscard]] const ggml_tensor* origin() const { return origin_; }

 private:
  friend struct culprit::tensor_traits<value>;

  struct parts {
    ggml_type type;
    extents ne;
    steps nb;
    std::vector<std::uint8_t> bytes;
    std::vector<float> dequantized;  // row-major
  };

  static void dequantize(parts& p) {
    const ggml_type_traits& traits = *ggml_get_type_traits(p.type);
    // A view that moves the axis of the blocks has no rows to decode.
    if (traits.to_float == nullptr || p.nb[0] != traits.type_size || p.ne[0] % traits.blck_size != 0 || p.bytes.empty())
      return;
    const auto extent = [&](std::size_t axis) { return static_cast<std::size_t>(p.ne[axis]); };
    const std::size_t rows = extent(1) * extent(2) * extent(3);
    p.dequantized.resize(rows * extent(0));
    for (std::size_t row = 0; row < rows; ++row) {
      const std::size_t offset =
          row % extent(1) * p.nb[1] + row / extent(1) % extent(2) * p.nb[2] + row / extent(1) / extent(2) * p.nb[3];
      traits.to_float(p.bytes.data() + offset, p.dequantized.data() + row * extent(0), p.ne[0]);
    }
  }

  std::shared_ptr<const parts> parts_;
  const ggml_tensor* origin_ = nullptr;
};

}  // namespace culprit::ggml

/// The axes are in NumPy's order, which is the reverse of `ne`.
template <>
struct culprit::tensor_traits<culprit::ggml::value> {
  using value = culprit::ggml::value;
  using parts = std::tuple<ggml_type, value::extents, value::steps, std::vector<std::uint8_t>>;

  /// What ggml's own tests allow a matrix product.
  static constexpr rules::nmse default_rule{5e-4, true};

  static tensor_view view(const value& t) {
    const value::parts& p = *t.parts_;
    const std::optional<dtype> type = p.dequantized.empty() ? dtype_of(p.type) : dtype::float32;
    if (!type) return view_of(p.bytes);
    tensor_view out{p.dequantized.empty() ? static_cast<const void*>(p.bytes.data()) : p.dequantized.data(), *type};
    for (std::size_t axis = GGML_MAX_DIMS; axis-- > 0;) {
      if (out.shape.empty() && axis > 0 && p.ne[axis] == 1) continue;
      out.shape.push_back(p.ne[axis]);
      if (p.dequantized.empty()) out.strides.push_back(static_cast<std::int64_t>(p.nb[axis] / size_of(*type)));
    }
    return out;
  }

  static parts unpack(const value& t) { return {t.parts_->type, t.parts_->ne, t.parts_->nb, t.parts_->bytes}; }
  static value pack(parts stored) { return std::make_from_tuple<value>(std::move(stored)); }

 private:
  static std::optional<dtype> dtype_of(ggml_type type) {
    switch (type) {
      case GGML_TYPE_F64: return dtype::float64;
      case GGML_TYPE_F32: return dtype::float32;
      case GGML_TYPE_F16: return dtype::float16;
      case GGML_TYPE_BF16: return dtype::bfloat16;
      case GGML_TYPE_I8: return dtype::int8;
      case GGML_TYPE_I16: return dtype::int16;
      case GGML_TYPE_I32: return dtype::int32;
      case GGML_TYPE_I64: return dtype::int64;
      default: return std::nullopt;
    }
  }
};
