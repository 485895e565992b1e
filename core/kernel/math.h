#pragma once

#include "core/kernel/builder.h"

// C's math functions on f32 and f64, within a few units in the last place on every input.
//
// Drivers' own versions are exact only on small ranges, and may ignore NaN and infinity. These need
// only correctly rounded sums and products, and have no branches or loops.
namespace vkc::ir::math {

Value is_nan(Value x);
// In forms that drivers cannot fold as if x * 0, 0 / x and x - x were always 0, or x / 0 undefined.
Value multiply(Value a, Value b);
Value divide(Value a, Value b);
Value subtract(Value a, Value b);
Value exp(Value x);
Value expm1(Value x);
Value log(Value x);
Value log1p(Value x);
Value tanh(Value x);
Value atan2(Value y, Value x);
Value fmod(Value a, Value b);
Value sin(Value x);
Value cos(Value x);
Value erf(Value x);
Value pow(Value base, Value exponent);

}  // namespace vkc::ir::math
