#pragma once

#include <culprit/adapt/onnx/value.hpp>
#include <culprit/tensor/npy.hpp>
#include <filesystem>
#include <string>

// .npy files as ONNX values, which may be strings.
namespace culprit::detail {

/// NumPy pads each string with zeros, and keeps text as UTF-32.
inline std::string npy_string(const buffer& characters, std::size_t item, std::size_t width) {
  if (characters.type() == dtype::uint8) {
    const auto bytes = characters.as<std::uint8_t>().subspan(item * width, width);
    const std::string text(bytes.begin(), bytes.end());
    return text.substr(0, text.find_last_not_of('\0') + 1);
  }
  const auto points = characters.as<std::uint32_t>().subspan(item * width, width);
  const std::u32string text(points.begin(), points.end());
  try {
    return std::filesystem::path(text.substr(0, text.find_last_not_of(U'\0') + 1)).string();
  } catch (const std::filesystem::filesystem_error&) {
    throw bad_input("its string " + std::to_string(item) + " is not valid Unicode");
  }
}

inline onnx::value parse_npy_value(std::string_view bytes) {
  const npy_layout layout = read_npy_layout(bytes);
  if (!layout.is_text) return parse_npy(bytes);
  const buffer characters = npy_elements(layout, bytes);
  const dims shape(layout.stored.shape.begin(), layout.stored.shape.end() - 1);
  const auto width = static_cast<std::size_t>(layout.stored.shape[shape.size()]);
  onnx::raw_tensor out{::onnx::TensorProto::STRING, shape, {}};
  for (std::size_t i = 0; i < characters.size() / width; ++i) out.items.push_back(npy_string(characters, i, width));
  return out;
}

}  // namespace culprit::detail
