#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/ops/builder.h"
#include "core/ops/signature.h"

namespace vkc::ops {

enum Trait : uint8_t {
  Plain = 0,
  // `name_` exists too, and writes the result to the first argument.
  InPlace = 1 << 0,
  NoGrad = 1 << 1,
  // Other tensor arguments only lend their shape or dtype.
  GradFromFirst = 1 << 2,
  // Under autocast, floating arguments are first cast to the lower precision, or to float32.
  AutocastLower = 1 << 3,
  AutocastFloat = 1 << 4,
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

  // Null if there is no such op. Knows the operators' names, such as `__iadd__`.
  const Op* find(std::string_view name, bool is_method) const;

 private:
  std::map<std::string, Op, std::less<>> ops_;
};

const OpTable& op_table();

// The op behind a binary operator, as "add_" is behind "__iadd__". Empty for any other name.
std::string operator_target(std::string_view name);

// Records one call. May throw Refusal, Uncovered or NeedsResults.
Arg apply(const Op& op, Builder& builder, const CallArgs& call);

}  // namespace vkc::ops
