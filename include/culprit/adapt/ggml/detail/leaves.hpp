#pragma once

#include <ggml-backend.h>

#include <culprit/error.hpp>
#include <span>
#include <string_view>
#include <vector>

// The data of the user's own tensors.
namespace culprit::detail {

inline bool is_ggml_weight(const ggml_tensor* t) {
  return t->buffer != nullptr && ggml_backend_buffer_get_usage(t->buffer) == GGML_BACKEND_BUFFER_USAGE_WEIGHTS;
}

inline bool is_on_ggml_host(const ggml_tensor* t) {
  return t->data != nullptr && (t->buffer == nullptr || ggml_backend_buffer_is_host(t->buffer));
}

/// A leaf's bytes where they are, or else in `fetched`.
inline std::span<const std::uint8_t> ggml_leaf_bytes(const ggml_tensor* t, std::vector<std::uint8_t>& fetched) {
  if (ggml_nbytes(t) == 0) return {};
  if (t->data == nullptr)
    throw bad_input("the tensor " + quote(t->name) + " has no data; expected every leaf to be allocated and set");
  const std::string_view kind = t->buffer == nullptr ? "" : ggml_backend_buffer_name(t->buffer);
  if (kind == "CPU_REPACK" || kind == "CPU_KLEIDIAI" || kind == "AMX")
    throw bad_input("the tensor " + quote(t->name) + " is repacked, and cannot be read; expected a plain buffer");
  if (is_on_ggml_host(t)) return {static_cast<const std::uint8_t*>(t->data), ggml_nbytes(t)};
  fetched.resize(ggml_nbytes(t));
  ggml_backend_tensor_get(t, fetched.data(), 0, fetched.size());
  return fetched;
}

}  // namespace culprit::detail
