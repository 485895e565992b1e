#include "core/trace/record/finalizers.h"

namespace vkc {
namespace {

// Watching costs a search for each object, so only the newest are watched. The others are still
// finalised when the segment ends.
constexpr size_t kMaxWatched = 16;

class Search {
 public:
  explicit Search(Value* target) : target_(target) {}

  bool from(Value* root) {
    visit(root);
    while (!found_ && !pending_.empty()) {
      Value* value = pending_.back();
      pending_.pop_back();
      visit_children(*value);
    }
    return found_;
  }

 private:
  void visit(Value* value) {
    if (value == nullptr || value->frozen) return;
    found_ |= value == target_ || (value->is_real() && value->ptr() == target_->ptr());
    if (!value->is_real() && seen_.insert(value).second) pending_.push_back(value);
  }

  void visit_children(const Value& value) {
    for (Value* part : value.parts) visit(part);
    for (const Field& field : value.fields) visit(field.value);
    visit(value.attributes);
    if (!value.shadow.is_valid()) return;
    for (nb::handle element : value.shadow) {
      visit(Heap::boxed(element.ptr()));
      if (PyDict_Check(value.shadow.ptr())) {
        visit(Heap::boxed(PyDict_GetItem(value.shadow.ptr(), element.ptr())));
      }
    }
  }

  Value* target_;
  bool found_ = false;
  std::vector<Value*> pending_;
  std::unordered_set<Value*> seen_;
};

using Anchor = FinalizerWatch::Anchor;

// What the segment has stored in a real object and has not overwritten since.
std::vector<Anchor> contents_of(Recorder& r, Value* holder) {
  std::vector<Anchor> contents;
  const auto add = [&](Value* stored, PyObject* key) {
    if (stored != nullptr) contents.push_back({0, holder, stored, key, r.effects().size()});
  };
  for (const Field& field : holder->fields) add(field.value, field.setter);
  const bool is_dict = PyDict_Check(holder->ptr());
  if (PyObject* shadow = holder->shadow.ptr()) {
    for (nb::handle element : holder->shadow) {
      add(Heap::boxed(element.ptr()), nullptr);
      if (!is_dict) continue;
      add(Heap::boxed(PyDict_GetItem(shadow, element.ptr())), element.ptr());
    }
    return contents;
  }
  std::unordered_set<const void*> overwritten;
  for (size_t i = holder->writes.size(); i-- > 0;) {
    const std::vector<Value*>& write = holder->writes[i].arguments;
    const void* key = write[1]->is_real() ? static_cast<void*>(write[1]->ptr()) : write[1];
    if (is_dict && !overwritten.insert(key).second) continue;
    for (Value* stored : Values(write).subspan(1)) add(stored, is_dict ? write[1]->ptr() : nullptr);
  }
  return contents;
}

std::optional<Anchor> find_anchor(Recorder& r, Value* target) {
  Search search(target);
  for (size_t i = 0; i < r.stack().slots.size(); ++i) {
    if (search.from(r.stack().slots[i])) return Anchor{.slot = i};
  }
  std::unordered_set<Value*> holders;
  for (size_t i = r.effects().size(); i-- > 0;) {
    const std::vector<Value*>& arguments = r.effects()[i].arguments;
    if (!arguments[0]->mutated) {  // a class
      if (search.from(arguments.back()))
        return Anchor{0, arguments[0], arguments.back(), {}, i + 1};
    } else if (holders.insert(arguments[0]).second) {
      for (const Anchor& anchor : contents_of(r, arguments[0])) {
        if (search.from(anchor.stored)) return anchor;
      }
    }
  }
  return std::nullopt;
}

bool may_displace(const Effect& effect, const Anchor& anchor) {
  if (effect.arguments[0] != anchor.holder || effect.callee->ptr() == known<"list.append">()) {
    return false;
  }
  PyObject* key = effect.arguments.size() == 3 ? effect.arguments[1]->ptr() : nullptr;
  if (key == nullptr || anchor.key == nullptr || key == anchor.key) return true;
  const auto compares_natively = [](PyObject* object) {
    return PyUnicode_CheckExact(object) || PyLong_CheckExact(object) ||
           Py_IS_TYPE(object, &PyMemberDescr_Type);
  };
  return !compares_natively(key) || !compares_natively(anchor.key) ||
         strictly_equal(key, anchor.key);
}

// Looks at each effect once, so that a loop of stores does not cost a search for each.
bool still_leads_to(Recorder& r, Anchor& anchor, Value* target) {
  const std::vector<Value*>& slots = r.stack().slots;
  if (anchor.holder == nullptr) {
    return anchor.slot < slots.size() && Search(target).from(slots[anchor.slot]);
  }
  for (; anchor.effects_seen < r.effects().size(); ++anchor.effects_seen) {
    if (may_displace(r.effects()[anchor.effects_seen], anchor)) return false;
  }
  return Search(target).from(anchor.stored);
}

// Finds the objects with finalizers that releasing an object would release.
class ReleaseScan {
 public:
  ReleaseScan(const TensorLibrary& library, PyObject* object) : library_(library) { scan(object); }

  std::vector<PyObject*> found;
  // The objects that lead to all of those, innermost first.
  std::vector<PyObject*> holders;

 private:
  void scan(PyObject* object) {
    PyTypeObject* type = Py_TYPE(object);
    if (library_.is_tensor_type(type) || PyType_Check(object) || --budget_ < 0) return;
    const bool none_before = found.empty();
    if (type->tp_finalize != nullptr) {
      found.push_back(object);
      holders.clear();
    } else if (PyObject_IS_GC(object) != 0) {
      type->tp_traverse(object, visit, this);
    }
    if (none_before && !found.empty()) holders.push_back(object);
  }

  static int visit(PyObject* child, void* self) {
    auto& scan = *static_cast<ReleaseScan*>(self);
    if (Py_REFCNT(child) == 1) scan.scan(child);
    return --scan.budget_ < 0 ? 1 : 0;
  }

  const TensorLibrary& library_;
  int budget_ = 64;
};

void watch_if_it_releases_any(Recorder& r, Value* object) {
  ReleaseScan scan(r.library(), object->ptr());
  if (scan.found.empty()) return;
  object = r.canonical(object);
  object->releases = std::move(scan.found);
  object->holders = std::move(scan.holders);
  r.finalizable.push_back(object);
}

// A dropped object may have handed what it held to a frame, as a bound method does with `self`.
Value* heir_of(Recorder& r, const Value* dropped) {
  for (Value* slot : r.stack().slots) {
    if (std::ranges::find(dropped->holders, slot->ptr()) == dropped->holders.end()) continue;
    Value* heir = r.canonical(slot);
    heir->releases = dropped->releases;
    heir->holders = dropped->holders;
    return heir;
  }
  return nullptr;
}

// The generators that it holds may have run to their end since, as a context manager's does.
bool holds_only_finished(Recorder& r, const Value* holder) {
  return !holder->releases.empty() && std::ranges::all_of(holder->releases, [&](PyObject* part) {
    Value* value = r.find_canonical(part);
    return value != nullptr && !needs_finalizing(value);
  });
}

}  // namespace

bool is_reachable(Recorder& r, Value* target) {
  Search search(target);
  const auto finds = [&](Value* root) { return search.from(root); };
  return std::ranges::any_of(r.stack().slots, finds) ||
         std::ranges::any_of(r.effects(), [&](const Effect& effect) {
           return std::ranges::any_of(Values(effect.arguments).subspan(1), finds);
         });
}

bool needs_finalizing(Value* object) {
  PyTypeObject* type = object->is_real() ? Py_TYPE(object->ptr()) : object->type;
  if (as_object(type) != known<"generators.generator">()) return true;
  PyObject* name = interned<"_in_try">();
  const auto assigned = std::ranges::find(object->fields, name, &Field::name);
  if (assigned != object->fields.end()) return assigned->value->ptr() == Py_True;
  return object->is_real();  // nothing guards where it is suspended, or what its frame holds
}

void note_displaced(Recorder& r, Value* object) {
  if (!object->is_real()) return;
  const bool finalizes = r.is(r.read(Step::Finalizes, object), Py_True);
  if (finalizes && r.library().is_tensor_type(r.type_of(object))) return;
  // With only its owner and its Value to hold it, it takes its parts with it.
  if (finalizes || Py_REFCNT(object->ptr()) <= 2) watch_if_it_releases_any(r, object);
}

FinalizerWatch::FinalizerWatch(Recorder& r) : r_(r) {
  for (Value* value : r.stack().slots) {
    // A slot and its Value hold two references. An object with many more will outlive the segment.
    const bool may_die =
        Py_REFCNT(value->ptr()) <= 2 || Py_TYPE(value->ptr())->tp_finalize != nullptr;
    if (may_die && !value->frozen) watch_if_it_releases_any(r, value);
  }
}

bool FinalizerWatch::any_dropped() {
  std::vector<Value*>& watched = r_.finalizable;
  for (Value*& object : std::span(watched).last(std::min(watched.size(), kMaxWatched))) {
    if (!needs_finalizing(object) || holds_only_finished(r_, object)) continue;
    Anchor& anchor = anchors_[object];
    if (still_leads_to(r_, anchor, object)) continue;
    const std::optional<Anchor> found = find_anchor(r_, object);
    if (found) {
      anchor = *found;
    } else if (Value* heir = heir_of(r_, object)) {
      object = heir;
    } else {
      return true;
    }
  }
  return false;
}

}  // namespace vkc
