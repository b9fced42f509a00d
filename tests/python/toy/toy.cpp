// The least that PyTorch needs of a device: memory, copies and views. The CPU does all else.
#include <ATen/EmptyTensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/view_native.h>
#include <c10/util/strides.h>
#include <torch/library.h>

namespace {

constexpr c10::DeviceType toy = c10::DeviceType::PrivateUse1;
template <class T>
using maybe = std::optional<T>;

struct heap final : c10::Allocator {
  c10::DataPtr allocate(std::size_t size) override {
    void* block = std::calloc(size + 1, 1);
    return {block, block, &std::free, {toy, 0}};
  }
  void copy_data(void* to, const void* from, std::size_t size) const override { std::memcpy(to, from, size); }
};

struct hooks final : at::PrivateUse1HooksInterface {
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
};

struct one_device final : c10::impl::NoOpDeviceGuardImpl<toy> {
  c10::Device getDevice() const override { return {toy, 0}; }
  c10::Device exchangeDevice(c10::Device) const override { return getDevice(); }
  c10::Stream getStream(c10::Device) const noexcept override { return c10::Stream(c10::Stream::DEFAULT, {toy, 0}); }
  c10::Stream exchangeStream(c10::Stream same) const noexcept override { return same; }
};

at::Tensor& point_at(at::Tensor& t, at::Storage memory, std::int64_t offset, at::IntArrayRef shape,
                     at::IntArrayRef strides) {
  t.unsafeGetTensorImpl()->set_storage_keep_dtype(std::move(memory));
  t.unsafeGetTensorImpl()->set_sizes_and_strides(shape, strides, offset);
  return t;
}

at::Tensor strided(at::IntArrayRef shape, at::IntArrayRef strides, maybe<at::ScalarType> type, maybe<at::Layout> = {},
                   maybe<at::Device> = {}, maybe<bool> = {}) {
  return at::detail::empty_strided_generic(shape, strides, c10::GetAllocator(toy),
                                           c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
                                           type.value_or(at::kFloat));
}

at::Tensor dense(at::IntArrayRef shape, maybe<at::ScalarType> type, maybe<at::Layout> = {}, maybe<at::Device> = {},
                 maybe<bool> = {}, maybe<at::MemoryFormat> = {}) {
  return strided(shape, c10::contiguous_strides(shape), type);
}

const at::Tensor& resize(const at::Tensor& t, at::IntArrayRef shape, maybe<at::MemoryFormat> = {}) {
  at::Tensor same = t;
  if (t.sizes() != shape)
    point_at(same, dense(shape, t.scalar_type()).storage(), 0, shape, c10::contiguous_strides(shape));
  return t;  // NOLINT(bugprone-return-const-ref-from-parameter): PyTorch's own signature
}

at::Tensor transfer(const at::Tensor& from, const at::Tensor& to, bool = false) {
  const auto seen = [](const at::Tensor& t) { return at::from_blob(t.data_ptr(), t.sizes(), t.strides(), t.dtype()); };
  seen(to).copy_(seen(from));
  return to;
}

at::Tensor transfer_resized(const at::Tensor& from, const at::Tensor& to) {
  return transfer(from, resize(to, from.sizes()));
}

void on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) { at::native::cpu_fallback(op, stack); }

}  // namespace

C10_REGISTER_GUARD_IMPL(PrivateUse1, one_device);

TORCH_LIBRARY_IMPL(aten, PrivateUse1, kernels) {
  c10::SetAllocator(toy, new heap);
  at::RegisterPrivateUse1HooksInterface(new hooks);
  kernels.impl("empty.memory_format", dense);
  kernels.impl("empty_strided", strided);
  kernels.impl("resize_", resize);
  kernels.impl("set_.source_Storage_storage_offset", point_at);
  kernels.impl("_copy_from", transfer);
  kernels.impl("_copy_from_and_resize", transfer_resized);
  kernels.impl("as_strided", at::native::as_strided_tensorimpl);
  kernels.impl("view", at::native::view);
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, kernels) { kernels.fallback(torch::CppFunction::makeFromBoxedFunction<&on_cpu>()); }
