// A library of custom ops, as a user would pass it to --custom-ops.
#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>
#include <onnxruntime_lite_custom_op.h>

#include <memory>

namespace {

void twice(const Ort::Custom::Tensor<float>& x, Ort::Custom::Tensor<float>& y) {
  float* results = y.Allocate(x.Shape());
  for (std::int64_t i = 0; i < x.NumberOfElement(); ++i) results[i] = 2 * x.Data()[i];
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): ONNX Runtime looks for this name
extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* api) {
  Ort::InitApi(api->GetApi(ORT_API_VERSION));
  static const std::unique_ptr<Ort::Custom::OrtLiteCustomOp> op(
      Ort::Custom::CreateLiteCustomOp("Twice", "CPUExecutionProvider", twice));
  static Ort::CustomOpDomain domain = [] {
    Ort::CustomOpDomain made("mine");
    made.Add(op.get());
    return made;
  }();
  return Ort::GetApi().AddCustomOpDomain(options, domain);
}
