#pragma once

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <climits>
#include <culprit/adapt/onnx/model.hpp>
#include <culprit/tensor/detail/mapped_file.hpp>
#include <optional>
#include <string_view>

namespace culprit::detail {

/// Merges a message into `out`, but for one field, each of whose payloads goes to `take` unread.
bool merge_except(google::protobuf::MessageLite& out, std::string_view bytes, int field, const auto& take) {
  using wire = google::protobuf::internal::WireFormatLite;
  google::protobuf::io::CodedInputStream in(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                                            static_cast<int>(bytes.size()));
  const auto position = [&] { return static_cast<std::size_t>(in.CurrentPosition()); };
  std::string rest;
  for (std::size_t start = 0; start < bytes.size(); start = position()) {
    const std::uint32_t tag = in.ReadTag();
    if (tag != wire::MakeTag(field, wire::WIRETYPE_LENGTH_DELIMITED)) {
      if (!wire::SkipField(&in, tag)) return false;
      rest += bytes.substr(start, position() - start);
      continue;
    }
    int length = 0;
    if (!in.ReadVarintSizeAsInt(&length) || !in.Skip(length)) return false;
    const auto size = static_cast<std::size_t>(length);
    if (!take(bytes.substr(position() - size, size))) return false;
  }
  return out.MergeFromString(rest);
}

/// Shape inference reads small tensors and lists of integers, and cannot read external ones.
inline bool may_stay_in_file(const ::onnx::TensorProto& t, std::size_t bytes) {
  return bytes >= 1024 && t.data_type() != ::onnx::TensorProto::INT64 && t.data_type() != ::onnx::TensorProto::INT32 &&
         !is_external(t) && bytes_claimed(t) == bytes;
}

/// `weights` gets the initializers whose bytes were left out, with those bytes.
inline bool parse_without_weights(::onnx::ModelProto& proto, std::string_view bytes,
                                  std::vector<std::pair<::onnx::TensorProto*, std::string_view>>& weights) {
  const auto read_initializer = [&](std::string_view stored) {
    ::onnx::TensorProto& t = *proto.mutable_graph()->add_initializer();
    std::optional<std::string_view> raw;
    const auto note_raw = [&](std::string_view data) { return raw = data, true; };
    if (!merge_except(t, stored, ::onnx::TensorProto::kRawDataFieldNumber, note_raw)) return false;
    if (raw && may_stay_in_file(t, raw->size())) {
      weights.emplace_back(&t, *raw);
    } else if (raw) {
      t.set_raw_data(raw->data(), raw->size());
    }
    return true;
  };
  return merge_except(proto, bytes, ::onnx::ModelProto::kGraphFieldNumber, [&](std::string_view graph) {
    return merge_except(*proto.mutable_graph(), graph, ::onnx::GraphProto::kInitializerFieldNumber, read_initializer);
  });
}

}  // namespace culprit::detail

namespace culprit::onnx {

/// As `model::load`, but large initializers are not read: they become external tensors that lie in the model's
/// own file, which must then stay as it is.
inline model map_model(const std::filesystem::path& file) {
  namespace fs = std::filesystem;
  std::error_code unreadable;
  const std::uintmax_t size = fs::file_size(file, unreadable);
  const auto bytes = unreadable || size > INT_MAX ? nullptr : detail::map_file(file, size);
  ::onnx::ModelProto proto;
  std::vector<std::pair<::onnx::TensorProto*, std::string_view>> weights;
  // That says what is wrong with the file.
  if (!bytes || !detail::parse_without_weights(proto, {bytes.get(), size}, weights) || !detail::is_whole_model(proto))
    return model::load(file);

  const fs::path own = fs::canonical(file);
  const fs::path folder = detail::check_external(proto, file).value_or(own.parent_path());
  for (const auto& [t, raw] : weights) {
    const detail::external_span span{own.lexically_relative(folder).string(),
                                     static_cast<std::uint64_t>(raw.data() - bytes.get()), raw.size()};
    detail::is_within(own, folder) ? span.write_to(*t) : t->set_raw_data(raw.data(), raw.size());
  }
  detail::check_internal(proto);
  return {std::move(proto), folder, file};
}

}  // namespace culprit::onnx
