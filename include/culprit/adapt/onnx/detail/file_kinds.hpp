#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

namespace culprit::detail {

/// What a file is, if it is something that people mistake for an ONNX model or for its inputs; otherwise nothing.
inline std::string foreign_kind_of(const std::filesystem::path& file) {
  std::string bytes(256, '\0');
  std::ifstream(file, std::ios::binary).read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  const std::string_view start = bytes;
  const auto has = [&](std::string_view mark) { return start.find(mark) != std::string_view::npos; };
  if (start.starts_with("version https://git-lfs")) return "a Git LFS pointer";
  if ((start.starts_with("PK\3\4") && (has("/data.pkl") || has("/data/0"))) || start.starts_with("\x80\2") ||
      start.starts_with("\x80\4"))
    return "a pickle, as torch.save writes";
  if (start.substr(4, 4) == "ORTM") return "a model in ONNX Runtime's own .ort format";
  if (start.substr(4, 4) == "TFL3") return "a LiteRT model";
  if (start.starts_with("GGUF")) return "a GGUF model";
  if (start.substr(6, 4) == std::string_view("\0\0{\"", 4)) return "a safetensors file";
  if (has("ir_version:") || has("\"ir_version\"") || has("\"irVersion\""))
    return "an ONNX model as text, which onnx.load and onnx.save convert";
  return "";
}

}  // namespace culprit::detail
