// Reads calls from stdin, makes them on buffers of exactly the right size, and writes the results to stdout.
#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <initializer_list>

#include "common/bits.h"

namespace {

int64_t number() {
  int64_t value = -1;
  return std::fread(&value, sizeof value, 1, stdin) == 1 ? value : -1;
}

// It ends where its allocation does, so that AddressSanitizer sees a read of one byte more. It starts full of junk.
struct Buffer {
  char *memory, *data;
  int64_t bytes;

  explicit Buffer(int64_t size, int64_t shift = 0) : memory(new char[size + shift]), data(memory + shift), bytes(size) {
    std::memset(memory, 0x7B, size + shift);
  }
  ~Buffer() { delete[] memory; }
  int64_t* indices() const { return reinterpret_cast<int64_t*>(data); }
  void read() const {
    if (int64_t(std::fread(data, 1, bytes, stdin)) != bytes) std::abort();
  }
  void write() const {
    std::fwrite(&bytes, sizeof bytes, 1, stdout);
    std::fwrite(data, 1, bytes, stdout);
  }
};

void require_success(const char* error) {
  if (error) std::fprintf(stderr, "%s\n", error), std::exit(1);
}

const SparsifyQueue kQueue{emulator::kStream, 2};

void argmax(SparsifyType type, int size, int64_t shift) {
  const int64_t outer = number(), length = number(), inner = number(), minimum = number(), last = number();
  const Buffer x(outer * length * inner * size, shift), out(outer * inner * 8);
  x.read();
  require_success(sparsify_argmax(x.data, type, outer, length, inner, minimum, last, out.indices(), kQueue));
  out.write();
}

void sparse_relu(SparsifyType type, int size, int64_t shift) {
  const int64_t rows = number(), width = number(), limit = number();
  const Buffer x(rows * width * size, shift), workspace(sparsify_sparse_relu_workspace_bytes(type, rows * width));
  x.read();
  require_success(sparsify_sparse_relu_count(x.data, type, rows * width, workspace.data, kQueue));
  const int64_t capacity = sparsify::lesser(limit, workspace.indices()[0]);
  const Buffer starts(8 * rows + 8), entry_rows(8 * capacity), columns(8 * capacity), values(size * capacity),
      status(8);
  int32_t* count = reinterpret_cast<int32_t*>(status.data);
  const SparsifyEntries out{starts.indices(), entry_rows.indices(), columns.indices(), values.data, capacity, count,
                            count + 1};
  require_success(sparsify_sparse_relu_fill(x.data, type, rows, width, workspace.data, out, kQueue));
  for (const Buffer* each : {&starts, &entry_rows, &columns, &values, &status}) each->write();
}

void spmm(SparsifyType type, int size, int64_t shift) {
  const int64_t rows = number(), width = number(), outputs = number(), entries = number();
  const Buffer starts(8 * rows + 8), columns(8 * entries), values(size * entries), dense(width * outputs * size, shift);
  const Buffer out(rows * outputs * size);
  for (const Buffer* each : {&starts, &columns, &values, &dense}) each->read();
  const SparsifyCsr a{starts.indices(), columns.indices(), values.data, rows, width, entries};
  require_success(sparsify_spmm(a, dense.data, type, outputs, out.data, kQueue));
  out.write();
}

}  // namespace

int main() {
  void (*const calls[])(SparsifyType, int, int64_t) = {argmax, sparse_relu, spmm};
  for (int64_t call = number(); call >= 0; call = number()) {
    const SparsifyType type = SparsifyType(number());
    const int size = sparsify::element_bytes(type);
    calls[call](type, size, number() * size);
  }
}
