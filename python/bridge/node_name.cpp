#include "python/bridge/node_name.h"

#include <map>

#include "python/bridge/ports.h"

namespace vkc::bridge {
namespace {

struct Specimen {
  Port layout;
  bool requires_grad;
};

Shape as_traced(Shape shape) {
  for (Sym& size : shape) size = size.hint();
  return shape;
}

void fix_number(Operand& leaf) {
  if (const auto* integer = std::get_if<Sym>(&leaf)) {
    leaf = Sym(integer->hint());
  } else if (const auto* real = std::get_if<Real>(&leaf)) {
    leaf = Real{real->hint};
  } else if (std::holds_alternative<LateNumber>(leaf)) {
    leaf = Sym(2);
  }
}

}  // namespace

nb::object name_finder(const Tracked& tensor, const ops::Builder& builder) {
  if (tensor.port < 0) return nb::none();
  Call call = *tensor.call;
  for (Operand& argument : call.arguments) for_each_leaf(argument, fix_number);
  std::map<int, Specimen> specimens;
  for (const int slot : call.reads) {
    const ops::Tensor& x = builder.tensor(slot);
    specimens[slot] = {densely({x.dtype, as_traced(x.sizes), as_traced(x.strides)}),
                       builder.grad(x) != ops::Grad::No};
  }
  const nb::object make_call =
      nb::cpp_function([=, slot = tensor.slot, count = builder.tensor_count()] {
        const Symbols none;
        Bindings bindings(none);
        Slots slots(count);
        for (const auto& [read, specimen] : specimens) {
          const nb::object zeros = allocate(specimen.layout, bindings, nullptr).attr("zero_")();
          slots[read] = zeros.attr("requires_grad_")(specimen.requires_grad).attr("clone")();
        }
        call.run(slots, bindings);
        return slots[slot].is_valid() ? slots[slot] : nb::none();
      });
  return nb::make_tuple(call.autocast ? to_object(*call.autocast) : nb::none(), make_call);
}

}  // namespace vkc::bridge
