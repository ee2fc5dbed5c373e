// What the plugins share: TensorRT's four interfaces, integer attributes, and errors that stop at the ABI.
#pragma once

#include <NvInferRuntime.h>

#include <array>
#include <cstring>
#include <stdexcept>
#include <string>

#include "../common/sparsify.h"

namespace sparsify {

namespace nv = nvinfer1;

constexpr const char* kNamespace = "sparsify";
constexpr const char* kVersion = "1";

void log_error(const char* plugin, const char* message) noexcept;

inline void require(bool condition, const char* problem) {
  if (!condition) throw std::invalid_argument(problem);
}

inline void require_success(const char* error) { require(error == nullptr, error); }

inline bool is_float(nv::DataType type) {
  return type == nv::DataType::kFLOAT || type == nv::DataType::kHALF || type == nv::DataType::kBF16;
}

inline SparsifyType element_type(nv::DataType type) {
  require(is_float(type), "the input must be fp32, fp16 or bf16");
  return type == nv::DataType::kFLOAT ? kSparsifyFp32 : type == nv::DataType::kHALF ? kSparsifyFp16 : kSparsifyBf16;
}

inline int64_t product(const nv::Dims& dims, int begin, int end) {
  int64_t total = 1;
  for (int axis = begin; axis < end; ++axis) total *= dims.d[axis];
  return total;
}

struct Attribute {
  const char* name;
  int64_t value;
};

// An Operator has kName, kInputs, kOutputs and an array of `attributes` with their defaults. It may throw from:
//   types(inputs, outputs), shapes(inputs, outputs, builder), workspace(largest first input), and run(...).
// `accepts(position, types)` says whether an input's type fits the earlier ones.
template <typename Operator>
class Plugin final : public nv::IPluginV3,
                     public nv::IPluginV3OneCore,
                     public nv::IPluginV3OneBuild,
                     public nv::IPluginV3OneRuntime {
 public:
  explicit Plugin(const Operator& op) : op_(op) {
    for (size_t i = 0; i < fields_.size(); ++i) {
      fields_[i] = {op_.attributes[i].name, &op_.attributes[i].value, nv::PluginFieldType::kINT64, 1};
    }
    collection_ = {int32_t(fields_.size()), fields_.data()};
  }

  nv::IPluginCapability* getCapabilityInterface(nv::PluginCapabilityType type) noexcept override {
    if (type == nv::PluginCapabilityType::kBUILD) return static_cast<nv::IPluginV3OneBuild*>(this);
    if (type == nv::PluginCapabilityType::kRUNTIME) return static_cast<nv::IPluginV3OneRuntime*>(this);
    return static_cast<nv::IPluginV3OneCore*>(this);
  }
  nv::IPluginV3* clone() noexcept override { return new (std::nothrow) Plugin(op_); }
  nv::IPluginV3* attachToContext(nv::IPluginResourceContext*) noexcept override { return clone(); }
  const nv::PluginFieldCollection* getFieldsToSerialize() noexcept override { return &collection_; }

  const char* getPluginName() const noexcept override { return Operator::kName; }
  const char* getPluginVersion() const noexcept override { return kVersion; }
  const char* getPluginNamespace() const noexcept override { return kNamespace; }
  int32_t getNbOutputs() const noexcept override { return Operator::kOutputs; }

  int32_t configurePlugin(const nv::DynamicPluginTensorDesc*, int32_t inputs, const nv::DynamicPluginTensorDesc*,
                          int32_t outputs) noexcept override {
    return guarded(inputs, outputs, [] {});
  }
  int32_t onShapeChange(const nv::PluginTensorDesc*, int32_t inputs, const nv::PluginTensorDesc*,
                        int32_t outputs) noexcept override {
    return guarded(inputs, outputs, [] {});
  }
  int32_t getOutputDataTypes(nv::DataType* out, int32_t outputs, const nv::DataType* in,
                             int32_t inputs) const noexcept override {
    return guarded(inputs, outputs, [&] { op_.types(in, out); });
  }
  int32_t getOutputShapes(const nv::DimsExprs* in, int32_t inputs, const nv::DimsExprs*, int32_t, nv::DimsExprs* out,
                          int32_t outputs, nv::IExprBuilder& builder) noexcept override {
    return guarded(inputs, outputs, [&] { op_.shapes(in, out, builder); });
  }

  // TensorRT has filled in the descriptions only up to `position`.
  bool supportsFormatCombination(int32_t position, const nv::DynamicPluginTensorDesc* tensors, int32_t inputs,
                                 int32_t outputs) noexcept override {
    if (inputs != Operator::kInputs || outputs != Operator::kOutputs || position < 0 || position >= inputs + outputs)
      return false;
    if (tensors[position].desc.format != nv::TensorFormat::kLINEAR) return false;
    nv::DataType in[Operator::kInputs]{}, out[Operator::kOutputs]{};
    for (int i = 0; i < inputs && i <= position; ++i) in[i] = tensors[i].desc.type;
    if (position < inputs) return op_.accepts(position, in);
    op_.types(in, out);
    return tensors[position].desc.type == out[position - inputs];
  }

  size_t getWorkspaceSize(const nv::DynamicPluginTensorDesc* in, int32_t inputs, const nv::DynamicPluginTensorDesc*,
                          int32_t outputs) const noexcept override {
    size_t bytes = 0;
    guarded(inputs, outputs, [&] { bytes = op_.workspace(in[0]); });
    return bytes;
  }

  int32_t enqueue(const nv::PluginTensorDesc* described, const nv::PluginTensorDesc*, const void* const* in,
                  void* const* out, void* workspace, cudaStream_t stream) noexcept override {
    return guarded(Operator::kInputs, Operator::kOutputs,
                   [&] { op_.run(described, in, out, workspace, SparsifyQueue{stream, 0}); });
  }

 private:
  template <typename Work>
  int32_t guarded(int32_t inputs, int32_t outputs, const Work& work) const noexcept {
    try {
      require(inputs == Operator::kInputs && outputs == Operator::kOutputs, "wrong number of inputs or outputs");
      work();
      return 0;
    } catch (const std::exception& error) {
      log_error(Operator::kName, error.what());
      return -1;
    }
  }

  Operator op_;
  std::array<nv::PluginField, std::tuple_size_v<decltype(Operator::attributes)>> fields_;
  nv::PluginFieldCollection collection_;
};

template <typename Operator>
class Creator final : public nv::IPluginCreatorV3One {
 public:
  const char* getPluginName() const noexcept override { return Operator::kName; }
  const char* getPluginVersion() const noexcept override { return kVersion; }
  const char* getPluginNamespace() const noexcept override { return kNamespace; }
  const nv::PluginFieldCollection* getFieldNames() noexcept override { return defaults_.getFieldsToSerialize(); }

  nv::IPluginV3* createPlugin(const char*, const nv::PluginFieldCollection* given,
                              nv::TensorRTPhase) noexcept override {
    try {
      Operator op;
      for (int i = 0; given && i < given->nbFields; ++i) {
        const nv::PluginField& field = given->fields[i];
        for (Attribute& attribute : op.attributes) {
          if (field.name && field.data && !std::strcmp(field.name, attribute.name)) attribute.value = integer(field);
        }
      }
      op.validate();
      return new Plugin<Operator>(op);
    } catch (const std::exception& error) {
      log_error(Operator::kName, error.what());
      return nullptr;
    }
  }

 private:
  // The ONNX parser gives 32 or 64 bits, by its version. A plan's bytes need not be aligned.
  static int64_t integer(const nv::PluginField& field) {
    const bool is_narrow = field.type == nv::PluginFieldType::kINT32;
    if (field.length != 1 || !(is_narrow || field.type == nv::PluginFieldType::kINT64)) {
      throw std::invalid_argument(std::string(field.name) + " must be one integer");
    }
    int32_t narrow = 0;
    int64_t wide = 0;
    is_narrow ? std::memcpy(&narrow, field.data, sizeof narrow) : std::memcpy(&wide, field.data, sizeof wide);
    return is_narrow ? narrow : wide;
  }

  Plugin<Operator> defaults_{Operator{}};
};

}  // namespace sparsify
