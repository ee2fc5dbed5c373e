// Takes each plugin through the calls that TensorRT makes, with the kernels on the emulator.
#include <NvInferRuntime.h>
#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <memory>
#include <string>
#include <vector>

using namespace nvinfer1;

extern "C" IPluginCreatorInterface* const* getCreators(int32_t& count);
extern "C" void setLoggerFinder(ILoggerFinder* finder);

#define CHECK(...) \
  ((__VA_ARGS__) ? void() : (std::fprintf(stderr, "line %d: %s\n", __LINE__, #__VA_ARGS__), std::exit(1)))

// Doubles of TensorRT's expressions, which here are always known.
struct Expression final : IDimensionExpr, apiv::VDimensionExpr {
  int64_t value;
  bool is_size;
  Expression(int64_t given, bool size) : value(given), is_size(size) { mImpl = this; }
  bool isConstant() const override { return !is_size; }
  int64_t getConstantValue() const override { return value; }
  bool isSizeTensor() const override { return is_size; }
};

struct Expressions final : apiv::VExprBuilder {
  std::deque<Expression> made;
  int32_t size_output = -1;
  const IDimensionExpr* constant(int64_t value) override { return &made.emplace_back(value, false); }
  const IDimensionExpr* operation(DimensionOperation op, const IDimensionExpr& x, const IDimensionExpr& y) override {
    using Op = DimensionOperation;
    const int64_t a = x.getConstantValue(), b = y.getConstantValue();
    CHECK(op == Op::kSUM || op == Op::kSUB || op == Op::kPROD || op == Op::kFLOOR_DIV);
    return constant(op == Op::kSUM ? a + b : op == Op::kSUB ? a - b : op == Op::kPROD ? a * b : a / b);
  }
  const IDimensionExpr* declareSizeTensor(int32_t output, const IDimensionExpr& usual,
                                          const IDimensionExpr& most) override {
    CHECK(usual.getConstantValue() <= most.getConstantValue());
    size_output = output;
    return &made.emplace_back(most.getConstantValue(), true);
  }
};

struct Builder final : IExprBuilder {
  Expressions expressions;
  Builder() { mImpl = &expressions; }
};

struct Log final : ILogger, ILoggerFinder {
  std::string last;
  void log(Severity, const char* message) noexcept override { last = message; }
  ILogger* findLogger() override { return this; }
} errors;

using Shape = std::vector<int64_t>;

struct Tensor {
  DataType type;
  Shape shape;
  std::vector<char> bytes;

  template <typename T>
  static Tensor of(DataType type, Shape shape, const std::vector<T>& values) {
    const char* start = reinterpret_cast<const char*>(values.data());
    return {type, shape, {start, start + values.size() * sizeof(T)}};
  }
  bool operator==(const Tensor& other) const {
    return type == other.type && shape == other.shape && bytes == other.bytes;
  }
  DynamicPluginTensorDesc described() const {
    Dims dims{int32_t(shape.size()), {}};
    std::copy(shape.begin(), shape.end(), dims.d);
    return {{dims, type, TensorFormat::kLINEAR, 1}, dims, dims, dims};
  }
};

Tensor floats(Shape shape, std::vector<float> values) { return Tensor::of(DataType::kFLOAT, shape, values); }
Tensor longs(Shape shape, std::vector<int64_t> values) { return Tensor::of(DataType::kINT64, shape, values); }
Tensor scalar(int32_t value) { return Tensor::of<int32_t>(DataType::kINT32, {}, {value}); }

IPluginCreatorV3One& creator(const std::string& name) {
  int32_t count = 0;
  IPluginCreatorInterface* const* all = getCreators(count);
  for (int i = 0;; ++i) {
    CHECK(i < count);
    if (auto* each = static_cast<IPluginCreatorV3One*>(all[i]); name == each->getPluginName()) return *each;
  }
}

using Plugin = std::unique_ptr<IPluginV3>;

Plugin create(const char* name, std::vector<std::pair<const char*, int32_t>> attributes) {
  std::vector<PluginField> fields{{"plugin_version", "1", PluginFieldType::kCHAR, 1}};
  for (auto& [key, value] : attributes) fields.emplace_back(key, &value, PluginFieldType::kINT32, 1);
  const PluginFieldCollection given{int32_t(fields.size()), fields.data()};
  return Plugin(creator(name).createPlugin("node", &given, TensorRTPhase::kBUILD));
}

template <typename Capability>
Capability& as(const Plugin& plugin, PluginCapabilityType type) {
  return *static_cast<Capability*>(plugin->getCapabilityInterface(type));
}

// As a plan holds it: only the fields' bytes outlive the plugin.
Plugin through_a_plan(const char* name, Plugin plugin) {
  const auto* saved = as<IPluginV3OneRuntime>(plugin, PluginCapabilityType::kRUNTIME).getFieldsToSerialize();
  std::vector<PluginField> fields(saved->fields, saved->fields + saved->nbFields);
  std::deque<std::string> bytes;
  for (PluginField& field : fields) {
    CHECK(field.type == PluginFieldType::kINT64 && field.length == 1);
    field.data = bytes.emplace_back("?" + std::string(static_cast<const char*>(field.data), 8)).data() + 1;
  }
  plugin.reset();
  const PluginFieldCollection loaded{int32_t(fields.size()), fields.data()};
  const Plugin fresh(creator(name).createPlugin("node", &loaded, TensorRTPhase::kRUNTIME));
  return Plugin(as<IPluginV3OneRuntime>(fresh, PluginCapabilityType::kRUNTIME).attachToContext(nullptr));
}

// Empty if the plugin refuses.
std::vector<Tensor> run(const char* name, std::vector<std::pair<const char*, int32_t>> attributes,
                        std::vector<Tensor> inputs) {
  Plugin plugin(create(name, attributes)->clone());
  CHECK(std::string(as<IPluginV3OneCore>(plugin, PluginCapabilityType::kCORE).getPluginNamespace()) == "sparsify");
  auto& build = as<IPluginV3OneBuild>(plugin, PluginCapabilityType::kBUILD);
  const int ins = inputs.size(), outs = build.getNbOutputs();
  Builder builder;
  std::vector<DataType> types(ins + outs);
  std::vector<DimsExprs> shapes(ins + outs);
  for (int i = 0; i < ins; ++i) {
    types[i] = inputs[i].type;
    for (int64_t size : inputs[i].shape) shapes[i].d[shapes[i].nbDims++] = builder.constant(size);
  }
  if (build.getOutputDataTypes(&types[ins], outs, &types[0], ins)) return {};
  if (build.getOutputShapes(&shapes[0], ins, nullptr, 0, &shapes[ins], outs, builder)) return {};

  std::vector<Tensor> all = inputs;
  for (int i = ins; i < ins + outs; ++i) {
    Tensor& output = all.emplace_back(Tensor{types[i], {}, {}});
    int64_t bytes = types[i] == DataType::kINT64                                   ? 8
                    : types[i] == DataType::kFLOAT || types[i] == DataType::kINT32 ? 4
                                                                                   : 2;
    for (int axis = 0; axis < shapes[i].nbDims; ++axis)
      bytes *= output.shape.emplace_back(shapes[i].d[axis]->getConstantValue());
    output.bytes.assign(bytes, 0x7B);
  }
  std::vector<DynamicPluginTensorDesc> described;
  std::vector<PluginTensorDesc> now;
  std::vector<void*> pointers;
  for (Tensor& each : all) {
    now.push_back(described.emplace_back(each.described()).desc);
    pointers.push_back(each.bytes.data());
  }
  for (int i = 0; i < ins + outs; ++i) {
    if (!build.supportsFormatCombination(i, described.data(), ins, outs)) return {};
    auto tiled = described, bytewise = described;
    tiled[i].desc.format = TensorFormat::kCHW4, bytewise[i].desc.type = DataType::kINT8;
    CHECK(!build.supportsFormatCombination(i, tiled.data(), ins, outs));
    CHECK(!build.supportsFormatCombination(i, bytewise.data(), ins, outs));
  }
  described[0].desc.dims.d[0] = -1;  // dynamic while it builds
  CHECK(build.configurePlugin(&described[0], ins, &described[ins], outs) == 0);
  std::vector<char> workspace(build.getWorkspaceSize(&described[0], ins, &described[ins], outs), 0x7B);

  plugin = through_a_plan(name, std::move(plugin));
  auto& runtime = as<IPluginV3OneRuntime>(plugin, PluginCapabilityType::kRUNTIME);
  CHECK(runtime.onShapeChange(&now[0], ins, &now[ins], outs) == 0);
  if (runtime.enqueue(&now[0], &now[ins], &pointers[0], &pointers[ins], workspace.data(), emulator::kStream)) return {};
  for (int i = ins; i < ins + outs; ++i) {
    if (!shapes[i].nbDims || !shapes[i].d[0]->isSizeTensor()) continue;
    const int32_t size = *static_cast<int32_t*>(pointers[ins + builder.expressions.size_output]);
    all[i].bytes.resize(all[i].bytes.size() / all[i].shape[0] * size);
    all[i].shape[0] = size;
  }
  return {all.begin() + ins, all.end()};
}

using Tensors = std::vector<Tensor>;

void argmax() {
  const Tensor x = floats({2, 3}, {1, 5, 5, -2, 7, -2});
  CHECK(run("SparsifyArgMax", {}, {x}) == Tensors{longs({1, 3}, {0, 1, 0})});
  CHECK(run("SparsifyArgMax", {{"axis", -1}, {"keepdims", 0}}, {x}) == Tensors{longs({2}, {1, 1})});
  CHECK(run("SparsifyArgMin", {{"axis", 1}, {"select_last_index", 1}}, {x}) == Tensors{longs({2, 1}, {0, 2})});
  // 0x7E00 is NaN in fp16, and an ordinary number in bf16.
  const std::vector<uint16_t> words{0x3C00, 0x7E00, 0x7F00};
  CHECK(run("SparsifyArgMax", {{"keepdims", 0}}, {Tensor::of(DataType::kHALF, {3}, words)}) == Tensors{longs({}, {1})});
  CHECK(run("SparsifyArgMax", {{"keepdims", 0}}, {Tensor::of(DataType::kBF16, {3}, words)}) == Tensors{longs({}, {2})});
  CHECK(run("SparsifyArgMax", {}, {longs({1}, {0})}).empty());
  CHECK(run("SparsifyArgMax", {{"axis", 2}}, {x}).empty() && errors.last == "SparsifyArgMax: the axis is out of range");
  CHECK(run("SparsifyArgMax", {}, {floats({0, 2}, {})}).empty() && errors.last == "SparsifyArgMax: the axis is empty");
  CHECK(run("SparsifyArgMax", {}, {x, x}).empty());
}

void sparse_relu_then_spmm() {
  const Tensor x = floats({1, 3, 2}, {1, -1, 0, -3, 2, 4}), dense = floats({2, 2}, {1, 10, 100, 1000});
  const Tensors sized = run("SparsifySparseRelu", {}, {x});
  CHECK(sized ==
        Tensors{longs({4}, {0, 1, 1, 3}), longs({3}, {0, 0, 1}), floats({3}, {1, 2, 4}), scalar(3), scalar(0)});
  const Tensors roomy = run("SparsifySparseRelu", {{"capacity", 4}}, {x});
  CHECK(roomy == Tensors{sized[0], longs({4}, {0, 0, 1, 0}), floats({4}, {1, 2, 4, 0}), scalar(3), scalar(0)});
  const Tensors tight = run("SparsifySparseRelu", {{"capacity", 2}}, {x});
  CHECK(tight == Tensors{longs({4}, {0, 1, 1, 2}), longs({2}, {0, 0}), floats({2}, {1, 2}), scalar(3), scalar(1)});
  CHECK(!create("SparsifySparseRelu", {{"capacity", -1}}) && errors.last.find("capacity") != std::string::npos);

  for (const Tensors& a : {sized, roomy}) {
    CHECK(run("SparsifySpMM", {}, {a[0], a[1], a[2], dense}) == Tensors{floats({3, 2}, {1, 10, 0, 0, 402, 4020})});
    CHECK(run("SparsifySpMM", {}, {a[0], a[1], a[2], floats({2}, {1, 10})}) == Tensors{floats({3}, {1, 0, 42})});
  }
  CHECK(run("SparsifySpMM", {}, {sized[0], sized[1], sized[2], Tensor::of<uint16_t>(DataType::kHALF, {2}, {0, 0})})
            .empty());
  CHECK(run("SparsifySpMM", {}, {sized[0], tight[1], sized[2], dense}).empty());
}

int main() {
  setLoggerFinder(&errors);
  argmax();
  sparse_relu_then_spmm();
  std::printf("passed on TensorRT %d\n", NV_TENSORRT_MAJOR);
}
