// The `_copy` forms of views.

#include "core/ops/families.h"

namespace vkc::ops {

void add_view_copies(OpTable& table) {
  const auto add = [&](const std::string& view, const std::string& parameters) {
    table.add(view + "_copy(Tensor input" + parameters + ")", [=](Builder& b, Args a) {
      const auto copy = [&](const Tensor& x) -> Arg { return b.result(b.read(x), x.dtype); };
      Arg result = call(b, view == "view" ? "reshape" : view, a);
      for (Arg& item : result.items) item = copy(item);
      return result.is_tensor() ? copy(result) : result;
    });
  };
  add("diagonal", ", int offset=0, int dim1=0, int dim2=1");
  add("expand", ", int[] size");
  add("narrow", ", int dim, int start, int length");
  add("permute", ", int[] dims");
  add("select", ", int dim, int index");
  add("split", ", int split_size, int dim=0");
  add("split_with_sizes", ", int[] split_sizes, int dim=0");
  add("squeeze", "");
  add("squeeze", ", int[1] dim");
  add("t", "");
  add("transpose", ", int dim0, int dim1");
  add("unbind", ", int dim=0");
  add("unfold", ", int dimension, int size, int step");
  add("unsqueeze", ", int dim");
  add("view", ", int[] size");
}

}  // namespace vkc::ops
