#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/ops/builder.h"
#include "core/ops/signature.h"

namespace vkc::ops {

enum Trait : uint16_t {
  Plain = 0,
  // `name_` exists too, and writes the result to the first argument.
  InPlace = 1 << 0,
  // The function takes `out=`.
  Out = 1 << 1,
  // Under autocast, floating arguments are first cast to the lower precision, or to float32.
  AutocastLower = 1 << 2,
  AutocastFloat = 1 << 3,

  NoGrad = 1 << 4,
  // Other tensor arguments only lend their shape or dtype.
  GradFromFirst = 1 << 5,
  // The lowering does not have eager's derivative, so a call that needs one is a host op.
  HostGradient = 1 << 6,

  // What eager's backward keeps, and so refuses to see changed in place.
  KeepsFirst = 1 << 7,
  KeepsSecond = 1 << 8,
  KeepsThird = 1 << 9,
  // Each of the first two arguments, or of the next two, if the other one needs a gradient.
  KeepsFactors = 1 << 10,
  KeepsLaterFactors = 1 << 11,
  // The floating results.
  KeepsResult = 1 << 12,
  KeepsResultInPlace = 1 << 13,
  // The integer and bool tensors among the arguments and results.
  KeepsIndices = 1 << 14,
};

// Checks the arguments, and gives the result with eager's dtype and strides.
using Lowering = std::function<Arg(Builder&, Args)>;

struct Overload {
  Signature signature;
  Lowering lower;
  unsigned traits = Plain;
  bool writes_result = false;
};

using Op = std::vector<Overload>;

class OpTable {
 public:
  // `declaration` is "name|other_name(parameters)". Adding a name again adds an overload. A name
  // that starts with "Tensor." is for the method or attribute alone.
  void add(std::string_view declaration, unsigned traits, const Lowering& lower);
  void add(std::string_view declaration, const Lowering& lower) { add(declaration, Plain, lower); }
  // For an in-place op with rules of its own. What `lower` gives is written to the first argument.
  void add_in_place(std::string_view declaration, unsigned traits, const Lowering& lower);

  // Null if there is no such op. Knows the operators' names, such as `__iadd__`.
  const Op* find(std::string_view name, bool is_method) const;

  // The names in each family. In-place forms that derive from an entry are left out.
  using Listing = std::map<std::string, std::set<std::string>>;
  const Listing& listing() const { return listing_; }
  void begin_family(std::string name) { family_ = std::move(name); }

 private:
  std::map<std::string, Op, std::less<>> ops_;
  Listing listing_;
  std::string family_;
};

const OpTable& op_table();

// The op behind a binary operator, as "add_" is behind "__iadd__". Empty for any other name.
std::string operator_target(std::string_view name);

// Records one call. May throw Refusal, Uncovered or NeedsResults.
Arg apply(const Op& op, Builder& builder, const CallArgs& call);

// For a lowering that is made of other ops, as eager's is. It inherits their checks, layouts,
// autocast rules and saved tensors.
using Keywords = std::vector<std::pair<std::string, Arg>>;
Arg call(Builder& builder, std::string_view name, std::vector<Arg> positional,
         Keywords keywords = {});

// Whether autograd would record an op on these.
bool needs_gradient(Builder& builder, Args args);
// For what the traits cannot say: eager's backward keeps `kept` if `needer` needs a gradient.
void keep_for(Builder& builder, const Arg& needer, Args kept);
// The same for a kernel that works on contiguous tensors, and so keeps only a copy of any other.
void keep_contiguous_for(Builder& builder, const Arg& needer, Args kept);

}  // namespace vkc::ops
