#pragma once

#include <ggml.h>

#include <cstring>
#include <culprit/error.hpp>
#include <string>

// A search hands the reference what the candidate computed. ggml would abort on an index that is out of range, or read
// past a tensor.
namespace culprit::detail {

struct ggml_lookup {
  const ggml_tensor* indices = nullptr;  // null for an op that looks nothing up
  std::int64_t count = 0;                // of what they choose from
};

inline ggml_lookup ggml_lookup_of(const ggml_tensor* op) {
  switch (op->op) {
    case GGML_OP_GET_ROWS: return {op->src[1], op->src[0]->ne[1]};
    case GGML_OP_GET_ROWS_BACK:
    case GGML_OP_SET_ROWS: return {op->src[1], op->ne[1]};
    case GGML_OP_MUL_MAT_ID: return {op->src[2], op->src[0]->ne[2]};
    case GGML_OP_ADD_ID: return {op->src[2], op->src[1]->ne[1]};
    default: return {};
  }
}

/// `data` is that of the op's indices.
inline void check_ggml_indices(const ggml_tensor* op, const std::uint8_t* data) {
  const auto [indices, count] = ggml_lookup_of(op);
  for (std::int64_t i = 0; i < ggml_nelements(indices); ++i) {
    const std::uint8_t* at = data;
    for (std::int64_t rest = i, axis = 0; axis < GGML_MAX_DIMS; rest /= indices->ne[axis++])
      at += static_cast<std::size_t>(rest % indices->ne[axis]) * indices->nb[axis];
    const auto read = [&](auto number) -> std::int64_t { return std::memcpy(&number, at, sizeof number), number; };
    const std::int64_t index = indices->type == GGML_TYPE_I64 ? read(std::int64_t{}) : read(std::int32_t{});
    if (index < 0 || index >= count)
      throw error(quote(op->name) + " is given the index " + std::to_string(index) + "; expected one below " +
                  std::to_string(count));
  }
}

}  // namespace culprit::detail
