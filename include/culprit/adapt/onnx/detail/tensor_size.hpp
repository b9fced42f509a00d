#pragma once

#include <onnx/onnx_pb.h>

#include <array>
#include <culprit/tensor/buffer.hpp>
#include <optional>

// How many bytes a tensor's type and shape call for.
namespace culprit::detail {

/// 0 for strings, and for a type that is newer than these. By number, because Debian's ONNX predates many.
inline unsigned bits_of_onnx_type(int code) {
  constexpr std::array<unsigned, 27> bits{0,  32,  8,  8, 16, 16, 32, 64, 0, 8, 16, 64, 32, 64,
                                          64, 128, 16, 8, 8,  8,  8,  4,  4, 4, 8,  2,  2};
  return code > 0 && code < static_cast<int>(bits.size()) ? bits[static_cast<std::size_t>(code)] : 0;
}

/// Of a type that has no dtype.
inline std::string name_of_onnx_type(int code) {
  constexpr std::array<std::string_view, 9> from_18{"float8e4m3fnuz", "",           "float8e5m2fnuz", "uint4", "int4",
                                                    "float4e2m1",     "float8e8m0", "uint2",          "int2"};
  if (code == ::onnx::TensorProto::STRING) return "string";
  return code >= 18 && code < 27 ? std::string(from_18[static_cast<std::size_t>(code - 18)])
                                 : "type " + std::to_string(code);
}

inline std::optional<std::uint64_t> bytes_claimed(const ::onnx::TensorProto& t) {
  const unsigned bits = bits_of_onnx_type(t.data_type());
  if (bits == 0) return std::nullopt;
  const dims shape(t.dims().begin(), t.dims().end());
  const std::uint64_t count = checked_bytes(dtype::complex128, shape) / 16;
  return bits < 8 ? (count * bits + 7) / 8 : count * (bits / 8);
}

/// Throws bad_input if the tensor holds less than its shape says. A runtime would try to allocate the claim.
inline void check_claim(const ::onnx::TensorProto& t, std::uint64_t external_bytes = 0) {
  const auto words = [](int count, std::uint64_t size) { return static_cast<std::uint64_t>(count) * size; };
  const std::uint64_t held = external_bytes + t.raw_data().size() + words(t.float_data_size(), 4) +
                             words(t.int32_data_size(), 4) + words(t.int64_data_size(), 8) +
                             words(t.double_data_size(), 8) + words(t.uint64_data_size(), 8);
  const std::uint64_t claimed = bytes_claimed(t).value_or(0);
  if (claimed > held) {
    throw bad_input("tensor " + quote(t.name()) + " holds " + counted(held, "byte") + "; expected " +
                    std::to_string(claimed) + " for its shape");
  }
}

/// The bits after the last element of a packed tensor mean nothing, and runtimes leave any there.
inline void clear_padding(std::string& bytes, int code, const dims& shape) {
  const std::uint64_t used = static_cast<std::uint64_t>(element_count(shape)) * bits_of_onnx_type(code) % 8;
  if (used != 0 && !bytes.empty())
    bytes.back() = static_cast<char>(static_cast<unsigned char>(bytes.back()) & ((1U << used) - 1));
}

}  // namespace culprit::detail
