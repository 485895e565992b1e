// The operations that stand-ins are built from.

#include <format>

#include "core/trace/record/models/models.h"

namespace vkc {
namespace {

// The first frame, going outwards, that is not a stand-in's.
Origin caller_origin(Recorder& r) {
  const std::vector<Frame>& frames = r.stack().frames;
  for (size_t i = frames.size(); i-- > 0;) {
    if (frames[i].code->origin != Origin::Engine) return frames[i].code->origin;
  }
  return Origin::User;
}

// The top frame is about to return a new iterator. See whether its caller starts a loop over it.
Value* fresh_iterator(Recorder& r, Args args) {
  const std::vector<Frame>& frames = r.stack().frames;
  if (frames.size() >= 2 && !args[0]->is_real()) {
    args[0]->anonymous = (&frames.end()[-2].instruction())[1].operand == known<"iter">();
  }
  return args[0];
}

// untraced(kind, function, *args)
Value* untraced(Recorder& r, Args args) {
  // The torch.compile view judges a break by the function that was replaced.
  if (args[1]->is_real() && PyFunction_Check(args[1]->ptr())) {
    r.torch_compile.note_call(r, args[1], args.rest().rest());
  }
  const std::string name = args[1]->is_real() ? callable_name(args[1]->ptr()) : r.describe(args[1]);
  throw Break{static_cast<BreakKind>(r.pin_index(args[0])), std::format("call to {}()", name)};
}

// guarded(function, *args): the function only reads, and only what no segment changes.
Value* guarded(Recorder& r, Args args) {
  if (args.size() == 1) return r.observe(r.pin(args[0]));
  if (!std::ranges::all_of(args.all, &Value::is_real)) {
    throw Break{BreakKind::OpaqueCall, std::format("call to {}()", callable_name(args[0]->ptr()))};
  }
  if (Value* result = r.try_compute(r.pin(args[0]), args.rest(), true)) return result;
  PyErr_Clear();
  leave_error_to_cpython(std::format("{}() raises", callable_name(args[0]->ptr())));
}

Value* parts_of(Recorder& r, Args args) {
  if (!args[0]->is_real()) return r.tuple(args[0]->parts);
  return r.compute(known<"intrinsics.parts_of">(), {args[0]});
}

// The mapping behind a mappingproxy, which may be a class's own dict.
Value* proxied(Recorder& r, Args args) {
  const auto assigns_in_type = [](const Effect& effect) {
    return effect.callee->ptr() == find_in_type(&PyType_Type, interned<"__setattr__">());
  };
  if (args[0]->is_real() && std::ranges::any_of(r.effects(), assigns_in_type)) throw Cut{};
  return r.item(parts_of(r, args), 0);
}

// A new dict can take a token in place of an address, which a new object does not have yet and a
// real one would have to keep. It becomes the address if the dict is ever built.
Value* identity_in(Recorder& r, Args args) {
  if (args[0]->is_real() && args[1]->is_real()) return r.compute(known<"id">(), {args[1]});
  r.type_of(args[1]);
  r.identity_key(args[1]);
  Value* object = r.canonical(args[1]);
  PyObject* name = interned<"<identity>">();
  const auto found = std::ranges::find(object->fields, name, &Field::name);
  if (found != object->fields.end()) return found->value;
  Value* token = r.make(&PyBaseObject_Type, r.constant(known<"id">()), {object});
  object->fields.push_back({name, token});
  return token;
}

}  // namespace

Value* error_on_break(Recorder& r) {
  return r.error_on_break != nullptr ? r.error_on_break
                                     : r.observe(known<"intrinsics.error_on_break">());
}

void add_intrinsic_models(ModelTable& table) {
  table.add("intrinsics.untraced", untraced);
  table.add("intrinsics.hand_off",
            [](Recorder& /*r*/, Args /*args*/) -> Value* { throw Handoff{}; });
  table.add("intrinsics.later", [](Recorder& r, Args args) {
    r.add_effect(args[0], {args.all.begin() + 1, args.all.end()});
    return r.none();
  });
  table.add("intrinsics.guarded", guarded);
  table.add("intrinsics.settle", [](Recorder& r, Args args) {
    if (r.canonical(args[0])->mutated) throw Cut{};
    return r.none();
  });
  table.add("intrinsics.is_plain",
            [](Recorder& r, Args args) { return r.boolean(is_plain(r, args[0])); });
  table.add("intrinsics.exact_type",
            [](Recorder& r, Args args) { return r.constant(r.kind_of(args[0])); });
  table.add("intrinsics.special", [](Recorder& r, Args args) {
    Value* found = r.special(args[0], r.pin(args[1]));
    return found != nullptr ? found : r.constant(known<"intrinsics.ABSENT">());
  });
  table.add("intrinsics.is_empty",
            [](Recorder& r, Args args) { return r.boolean(r.is(args[0], absent())); });
  table.add("intrinsics.derives", [](Recorder& r, Args args) {
    return r.boolean(r.is_subtype(as_type(r.pin(args[0])), as_type(r.pin(args[1]))));
  });
  table.add("intrinsics.bind",
            [](Recorder& r, Args args) { return bind(r, args[0], args[1], r.kind_of(args[1])); });
  table.add("intrinsics.call_special",
            [](Recorder& r, Args args) { return call_special(r, args[0], args.rest()); });
  table.add("intrinsics.type_name", [](Recorder& r, Args args) {
    PyTypeObject* type = r.kind_of(args[0]);
    r.pin(field(r, r.constant(type), find_in_type(&PyType_Type, interned<"__name__">())));
    return r.constant(nb::str(type->tp_name).ptr());
  });
  table.add("intrinsics.in_try", [](Recorder& r, Args args) {
    return r.compute(known<"intrinsics.in_try">(),
                     {r.constant(r.pin(args[0])), r.constant(r.pin(args[1]))});
  });
  table.add("intrinsics.parts_of", parts_of);
  table.add("intrinsics.proxied", proxied);
  table.add("intrinsics.identity_in", identity_in);
  table.add("intrinsics.read_field", [](Recorder& r, Args args) {
    if (r.pin(args[1]) == known<"training.GRAD">()) r.gradients_read.insert(r.canonical(args[0]));
    return field(r, args[0], args[1]->ptr());
  });
  table.add("intrinsics.write_field", [](Recorder& r, Args args) {
    set_field(r, args[0], r.pin(args[1]), args[2]);
    return r.none();
  });
  table.add("intrinsics.fresh_iterator", fresh_iterator);
  table.add("intrinsics.called_by_user",
            [](Recorder& r, Args /*args*/) { return r.boolean(caller_origin(r) == Origin::User); });
  table.add("intrinsics.error_on_break",
            [](Recorder& r, Args /*args*/) { return error_on_break(r); });
  table.add("intrinsics.set_error_on_break", [](Recorder& r, Args args) {
    r.add_effect(r.constant(known<"intrinsics.set_error_on_break">()), {args[0]});
    r.error_on_break = args[0];
    return r.none();
  });
}

}  // namespace vkc
