#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "core/graph/graph.h"
#include "shaders/index.h"

// What one kernel computes, apart from how: a scalar expression over loop variables, and writes.
namespace vkc {

using ExprId = int;
// Positions in `FusedKernel::extents`, the outermost first.
using Variables = std::vector<int>;

namespace expr {
struct Read {
  int buffer;
  Index offset;
};
struct Position {
  Index index;
};  // as an int64
struct Within {
  Index index;
  Sym extent;
};  // 0 <= index < extent
struct Reduce {
  ReduceOp op;
  Variables over;
};
struct Dot {};  // the sum, over a contraction's depth, of the product of two inputs
}  // namespace expr

struct Expr {
  std::variant<prim::Constant, expr::Read, expr::Position, expr::Within, prim::Unary, prim::Binary,
               prim::Where, prim::Cast, expr::Reduce, expr::Dot>
      operation;
  DType dtype;
  std::vector<ExprId> inputs;

  // The index of a Read, Position or Within; null for the others.
  Index* index();
  const Index* index() const;
};

struct Write {
  int buffer = 0;
  DType dtype = DType::F32;
  Index offset;
  ExprId value = 0;
  std::optional<ExprId> condition;
  // Of the int32 values written to one place, and the one already there, the largest stays.
  bool keep_largest = false;
  // The value is combined with the one already there, which no other invocation may touch.
  std::optional<ReduceOp> combine;
};

// The op that combines two partial results.
BinaryOp binary_form(ReduceOp op);

// Each form writes once for every value of its variables, those of sums and reductions aside.
namespace loops {
struct Elementwise {
  Variables all;
};
// Reductions depend on `rows` alone, and each only on those listed before it.
struct Rows {
  Variables rows, columns;
  std::vector<ExprId> reductions;
};
// The first input of `dot` does not depend on `columns`, nor the second on `rows`. Each value
// of `parts`, on which neither depends, sums its own share of the depth.
struct Contraction {
  Variables parts, batch, rows, columns, depth;
  ExprId dot;
};
// What is written is the value combined with all before it along `columns`.
struct Scan {
  Variables rows, columns;
  ReduceOp op;
};
// The writes for one value of `owners` happen in order, for up to `kMaxRowLength` of the `steps`.
struct InOrder {
  Variables owners, steps;
  int64_t first_step = 0;
};
// Along `column`, runs of `sorted` elements are in the order of `key`. Values are written at their
// places in runs twice as long or, from runs of 1, in runs of `kSortedByFirstPass`.
struct Sort {
  Variables all;
  int column;
  ExprId key;
  bool descending;
  int64_t sorted;
};
}  // namespace loops

using Loops = std::variant<loops::Elementwise, loops::Rows, loops::Contraction, loops::Scan,
                           loops::InOrder, loops::Sort>;

// Every extent is at least 1.
struct FusedKernel {
  struct Buffer {
    DType dtype;
    int windows;  // the bindings that it takes
  };

  Shape extents;
  std::vector<Buffer> buffers;
  std::vector<Expr> exprs;
  // All reads for one element come before its writes. The first write guides the schedule.
  std::vector<Write> writes;
  Loops loops;

  Shape shape(const Variables& variables) const;
  Sym count(const Variables& variables) const { return element_count(shape(variables)); }
  // The expressions that `id` uses: its inputs, and the data in its index.
  std::vector<ExprId> operands(ExprId id) const;
  // `id` and all that it uses, directly or not.
  std::vector<ExprId> reachable(ExprId id) const;
  // The offset of the largest read under `id`, whose layout should guide a schedule.
  Index main_read(ExprId id) const;
};

// Equal for kernels that compute the same from their buffers.
std::string content_key(const FusedKernel& kernel);

// How far `offset` moves as `variable` goes from 0 to 1, in the run being traced.
int64_t stride_along(const Index& offset, int variable);
// `variables` with the one that moves `offset` least at the end.
Variables in_memory_order(Variables variables, const Index& offset);

}  // namespace vkc
