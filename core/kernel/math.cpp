#include "core/kernel/math.h"

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "core/kernel/builder_state.h"

namespace vkc::ir::math {
namespace {

using std::numbers::pi;
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A float type's layout, and the constants that suit its precision.
struct Format {
  Type real, integer;
  int fraction_bits, bias;
  // ln 2 in two parts; the first is short enough that its product with any exponent is exact.
  double ln2_high, ln2_low;
  // Beyond these, exp is 0 or infinite.
  double exp_lowest, exp_highest;
  // Beyond this, the 1 in e^x - 1 or e^x + 1 is lost to rounding.
  double exp_saturates;
  // Lengths of the series.
  int exp_terms, log_terms, atan_terms, sine_terms;

  int64_t fraction_mask() const { return (int64_t{1} << fraction_bits) - 1; }
  int64_t sign_mask() const { return real == Type::F32 ? INT32_MIN : INT64_MIN; }
};

// clang-format off
constexpr Format kSingle{Type::F32, Type::I32, 23, 127, 0x1.62e4p-1, 1.4286068203094172e-6,
                         -104, 89, 20, 6, 4, 8, 4};
constexpr Format kDouble{Type::F64, Type::I64, 52, 1023, 0x1.62e42feep-1, 1.9082149292705877e-10,
                         -746, 710, 40, 12, 10, 20, 8};
// clang-format on

const Format& format_of(Value x) {
  require(is_float(x.type()), "this op takes only floats");
  return x.type() == Type::F32 ? kSingle : kDouble;
}

bool is_single(Value x) { return format_of(x).real == Type::F32; }
Value bits_of(Value x) { return bitcast(x, format_of(x).integer); }
Value abs(Value x) { return emit_like(Op::Abs, x); }
Value is_negative(Value x) { return bits_of(x) < 0; }  // true of -0 too

Value is_finite(Value x) {
  return (bits_of(x) & ~format_of(x).sign_mask()) <
         bits_of(x.builder()->constant(x.type(), kInfinity));
}

bool is_constant_zero(Value x) { return (bits_of(x) << 1).known() == 0; }

// `size` is not negative.
Value with_sign_of(Value size, Value x) {
  return bitcast(bits_of(size) | (bits_of(x) & format_of(x).sign_mask()), x.type());
}

// Keeps NaN, which Min and Max need not.
Value clamp(Value x, double lowest, double highest) {
  return select(x < lowest, lowest, select(x > highest, highest, x));
}

// Coefficients come lowest first.
Value polynomial(Value x, const std::vector<double>& coefficients) {
  Value sum = coefficients.back();
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = fma(sum, x, coefficients[i]);
  return sum;
}

template <class Coefficient>
Value series(Value x, int terms, Coefficient coefficient) {
  std::vector<double> coefficients(terms);
  for (int k = 0; k < terms; ++k) coefficients[k] = coefficient(k);
  return polynomial(x, coefficients);
}

double inverse_factorial(int n) { return n <= 1 ? 1 : inverse_factorial(n - 1) / n; }
double alternating(int k) { return k % 2 == 0 ? 1 : -1; }

Value power_of_two(Value exponent, const Format& format) {
  return bitcast((exponent + format.bias) << format.fraction_bits, format.real);
}

// e^x as 2^exponent * (1 + excess).
struct Exponential {
  Value exponent, excess;
};

// `x_low`, if it exists, is a small addend that `x` has no room for.
Exponential split_exp(Value x, Value x_low = {}) {
  const Format& format = format_of(x);
  const Value n = emit_like(Op::RoundEven, (x_low.exists() ? x + x_low : x) * std::numbers::log2e);
  // Not an fma: a driver that has none may merge the two products with n.
  const Value rough = x - n * format.ln2_high;
  const Value r =
      x_low.exists() ? rough + fma(n, -format.ln2_low, x_low) : fma(n, -format.ln2_low, rough);
  const Value tail = series(r, format.exp_terms, [](int k) { return inverse_factorial(k + 2); });
  // This sum has n in its low bits. Unlike a conversion, it is defined for NaN.
  const Value anchor = x.builder()->constant(format.real, std::ldexp(1.5, format.fraction_bits));
  return {bits_of(n + anchor) - bits_of(anchor), fma(r * r, tail, r)};
}

// In two steps, since 2^exponent itself may be out of range.
Value join(const Exponential& e) {
  const Format& format = format_of(e.excess);
  const Value half = e.exponent >> 1;
  return (e.excess + 1) * power_of_two(half, format) * power_of_two(e.exponent - half, format);
}

// For an exponent well within range.
Value join_less_one(const Exponential& e) {
  const Value scale = power_of_two(e.exponent, format_of(e.excess));
  return fma(scale, e.excess, scale - 1);
}

// A positive x as 2^exponent * mantissa, with the mantissa within a factor of sqrt(2) of 1.
struct Factored {
  Value exponent, mantissa;
};

Factored factor(Value x) {
  const Format& format = format_of(x);
  // A subnormal's bits are its value in the smallest units. A device may flush it in arithmetic.
  const int boost = format.bias + format.fraction_bits - 1;
  const Value subnormal = bits_of(x) <= format.fraction_mask();
  const Value start = bits_of(x.builder()->constant(format.real, std::numbers::sqrt2 / 2));
  const Value moved = bits_of(select(subnormal, convert(bits_of(x), format.real), x)) - start;
  const Value exponent = convert(moved >> format.fraction_bits, Type::I32);
  return {convert(select(subnormal, exponent - boost, exponent), format.real),
          bitcast((moved & format.fraction_mask()) + start, format.real)};
}

// With s = (m - 1) / (m + 1), log m is 2s + s * log_tail(s).
Value log_tail(Value s, int terms) {
  const Value square = s * s;
  return square * series(square, terms, [](int k) { return 2.0 / (2 * k + 3); });
}

// `value` where log x is finite, and log x elsewhere.
Value with_log_limits(Value x, Value value) {
  const Value bits = bits_of(x), infinite = bits_of(x.builder()->constant(x.type(), kInfinity));
  const Value limit = select((bits << 1) == 0, -kInfinity, select(bits < 0, kNan, x));
  return select(bits > 0 && bits < infinite, value, limit);
}

// `x` cut to its first `count` bits, so that products of such numbers can be exact.
Value leading_bits(Value x, int count) {
  return bitcast(bits_of(x) & -(int64_t{1} << (format_of(x).fraction_bits + 1 - count)), x.type());
}
Value upper_half(Value x) { return leading_bits(x, (format_of(x).fraction_bits + 1) / 2); }

// An angle as quadrant * pi/2 + rest, with the rest within pi/4 of 0.
struct Angle {
  Value quadrant, rest;
};

// `count` words of 2/pi from bit `first`, which is in one of the first `reach` words. The bits
// start `lead` words before the point.
std::vector<Value> two_over_pi(Value first, size_t count, size_t reach, size_t lead) {
  constexpr uint32_t kWords[] = {
      0xA2F9836E, 0x4E441529, 0xFC2757D1, 0xF534DDC0, 0xDB629599, 0x3C439041, 0xFE5163AB,
      0xDEBBC561, 0xB7246E3A, 0x424DD2E0, 0x06492EEA, 0x09D1921C, 0xFE1DEB1C, 0xB129A73E,
      0xE88235F5, 0x2EBB4484, 0xE99C7026, 0xB45F7E41, 0x3991D639, 0x835339F4, 0x9C845F8B,
      0xBDF9283B, 0x1FF897FF, 0xDE05980F, 0xEF2F118B, 0x5A0A6D1F, 0x6D367ECF, 0x27CB09B7,
      0x4F463F66, 0x9E5FEA2D, 0x7527BAC7, 0xEBE5F17B, 0x3D0739F7, 0x8A5292EA, 0x6BFB5FB1,
      0x1F8D5D08, 0x56033046};
  std::vector<Value> words(lead, 0U);
  words.insert(words.end(), kWords, kWords + reach + count - lead);
  for (size_t step = std::bit_floor(reach - 1); step > 0; step /= 2) {
    const Value skips = (first & (step * 32)) != 0;
    for (size_t i = 0; i + step < words.size(); ++i) {
      words[i] = select(skips, words[i + step], words[i]);
    }
  }
  const Value shift = first & 31;
  for (size_t i = 0; i < count; ++i) {
    words[i] = (words[i] << shift) | (words[i + 1] >> 1 >> (31 - shift));
  }
  words.resize(count);
  return words;
}

// Payne and Hanek's reduction: multiplies the mantissa by the 96 bits of 2/pi that matter at this
// exponent, which gives quarter turns, modulo 4, as a fixed-point number.
Angle reduce_single(Value size) {
  const Value bits = bitcast(size, Type::U32);
  const Value mantissa = (bits & 0x7FFFFF) | 0x800000;
  const std::vector<Value> window = two_over_pi((bits >> 23) - 120, 3, 5, 1);

  const Value middle = mantissa * window[1];
  const Value low = middle + emit_like(Op::MulHigh, mantissa, window[2]);
  // The last term lets `low` be read as signed, so that a small negative rest keeps its digits.
  const Value high = mantissa * window[0] + emit_like(Op::MulHigh, mantissa, window[1]) +
                     cast(low < middle, Type::U32) + (low >> 31);
  const Value quadrant = (high + (1 << 29)) >> 30;
  const auto as_real = [](Value word) { return convert(convert(word, Type::I32), Type::F32); };
  const Value rest = fma(as_real(low), 0x1p-32, as_real(high - (quadrant << 30))) * (pi * 0x1p-31);
  return {quadrant, rest};
}

// The same with 192 bits, multiplied word by word.
Angle reduce_double(Value size) {
  const Value upper = convert(bits_of(size) >> 32, Type::U32);
  const Value mantissa[] = {(upper & 0xFFFFF) | 0x100000, convert(bits_of(size), Type::U32)};
  const std::vector<Value> window = two_over_pi((upper >> 20) - 1013, 6, 33, 2);
  std::array<Value, 6> sums;
  sums.fill(size.builder()->i64(0));
  for (int i = 0; i < 2; ++i) {
    for (int k = 0; k < 6; ++k) {
      const int at = i + k - 1;
      const Value high = emit_like(Op::MulHigh, mantissa[i], window[k]);
      if (at >= 0) sums[at] = sums[at] + convert(mantissa[i] * window[k], Type::I64);
      if (at >= 1) sums[at - 1] = sums[at - 1] + convert(high, Type::I64);
    }
  }
  for (int at = 5; at > 0; --at) sums[at - 1] = sums[at - 1] + (sums[at] >> 32);
  const auto pair = [&](int at) { return (sums[at] << 32) | (sums[at + 1] & 0xFFFFFFFF); };
  const Value low = pair(2), high = pair(0) - (low >> 63);
  const Value quadrant = (high + (int64_t{1} << 61)) >> 62;
  const Value turns =
      fma(convert(low, Type::F64), 0x1p-64, convert(high - (quadrant << 62), Type::F64));
  return {convert(quadrant, Type::U32), turns * (pi * 0x1p-63)};
}

// sin(|x| + quarter_turns * pi/2).
Value sine_of_size(Value x, Value quarter_turns) {
  const Angle far = is_single(x) ? reduce_single(abs(x)) : reduce_double(abs(x));
  const Value is_near = abs(x) < pi / 4;
  const Angle angle{select(is_near, 0, far.quadrant), select(is_near, abs(x), far.rest)};
  const Value quadrant = angle.quadrant + quarter_turns, r = angle.rest, square = r * r;
  const auto taylor = [&](int first, int terms) {
    return series(square, terms,
                  [=](int k) { return -alternating(k) * inverse_factorial(2 * k + first); });
  };
  const int terms = format_of(x).sine_terms;
  const Value value = select((quadrant & 1) == 0, fma(r * square, taylor(3, terms), r),
                             fma(square, taylor(2, terms + 1), 1));
  return select(abs(x) < kInfinity, select((quadrant & 2) == 0, value, -value), kNan);
}

Value erf_of_single(Value size) {
  // Minimax fits: of erf(x) / x - 1 in x^2 on [0, 1], and of log erfc(x) in x - 1 on [1, 4].
  const Value gain = polynomial(size * size, {0.128379166, -0.37612626, 0.112835854, -0.026853811,
                                              0.00518832542, -0.000801017333, 7.85378797e-05});
  const Value log_rest = polynomial(size - 1, {-1.84960556, -2.6389668, -0.84311831, -0.0415006988,
                                               0.00989090838, -0.00182617386, 0.000185576529});
  const Value far = abs(join_less_one(split_exp(log_rest)));
  return select(size < 1, fma(size, gain, size), select(size > 4, 1, far));
}

Value erf_of_double(Value size) {
  const Value gain = series(size * size, 19, [](int k) {
    if (k == 0) return 0.1283791670955125739;  // 2 / sqrt(pi) - 1
    return 2 * std::numbers::inv_sqrtpi * alternating(k) * inverse_factorial(k) / (2 * k + 1);
  });
  // A Chebyshev fit of erfc(x) * e^(x^2), for x in [1, 6].
  const Value scaled_rest = polynomial(
      (size - 2) / (size + 2),
      {0.25539567631050575, -0.4271858474139585, 0.24165819424246585, -0.07897858101570611,
       0.0037328924043978336, 0.006997461736971578, -0.00084714325299195, -0.0009819769411038642,
       4.355558686575482e-05, 0.00017435947400205157, 2.7527175557227246e-05,
       -2.7562209161129353e-05, -1.3998283772784976e-05, 1.3058577122278017e-06,
       4.011749647325067e-06, 1.272567661840228e-06, -1.1352571477273627e-06});
  const Value far = abs(1 - join(split_exp(-(size * size))) * scaled_rest);
  return select(size < 1, fma(size, gain, size), select(size > 6, 1, far));
}

// s * log_tail(s), for s = s_high + s_low, as an exact part and a small one. An f64 exponent can be
// so large that the rounding of the first term, 2/3 s^3, would show.
std::pair<Value, Value> split_log_tail(Value s, Value s_high, Value s_low) {
  if (is_single(s)) return {s.builder()->f32(0), s * log_tail(s, 5)};
  constexpr double two_thirds_high = 0x1.5555p-1, two_thirds_low = 0x1p-17 / 3;
  const Value t = leading_bits(s, 12), d = s_high - t + s_low, cube = t * t * t, square = s * s;
  const Value rest = series(square, 11, [](int k) { return 2.0 / (2 * k + 5); });
  const Value moved = d * fma(d, d * (2.0 / 3), t * s * 2);
  return {cube * two_thirds_high, fma(square * square * s, rest, fma(cube, two_thirds_low, moved))};
}

// Arithmetic modulo an integer no longer than a mantissa. A float estimate of the quotient is close
// enough that what remains fits the integer type, even where the product itself wraps.
struct Modulus {
  Value value, inverse;

  Value reduce(Value wrapped, Value estimate) const {
    const auto less_multiples = [&](Value x, Value real) {
      return x - convert(emit_like(Op::Floor, real * inverse), value.type()) * value;
    };
    const Value near = less_multiples(wrapped, estimate);
    const Value rest = less_multiples(near, real(near));
    return select(rest < 0, rest + value, select(rest >= value, rest - value, rest));
  }
  Value multiply(Value a, Value b) const { return reduce(a * b, real(a) * real(b)); }
  Value real(Value x) const { return convert(x, inverse.type()); }
};

}  // namespace

Value is_nan(Value x) {
  Builder& builder = *x.builder();
  if (builder.features().float_controls) return builder.emit(Op::IsNan, Type::Bool, {&x, 1});
  // The driver may assume that no float is NaN.
  return (bits_of(x) & ~format_of(x).sign_mask()) > bits_of(builder.constant(x.type(), kInfinity));
}

Value multiply(Value a, Value b) {
  if (!is_constant_zero(a) && !is_constant_zero(b)) return a * b;
  const Value zero = bitcast((bits_of(a) ^ bits_of(b)) & format_of(a).sign_mask(), a.type());
  return select(is_finite(a) && is_finite(b), zero, kNan);
}

// Any divisor is tested, since a driver may prove one zero that the builder cannot.
Value divide(Value a, Value b) {
  const Value sign = (bits_of(a) ^ bits_of(b)) & format_of(a).sign_mask();
  const auto limit = [&](double size, Value other) {
    const Value bits = sign | bits_of(a.builder()->constant(a.type(), size));
    return select(is_nan(other) || (bits_of(other) << 1) == 0, kNan, bitcast(bits, a.type()));
  };
  return is_constant_zero(a) ? limit(0, b) : select(b == 0, limit(kInfinity, a), a / b);
}

Value subtract(Value a, Value b) {
  if (a.id() == b.id()) return select(is_finite(a), a.builder()->constant(a.type(), 0), kNan);
  return bits_of(a).known() == 0 ? select((bits_of(b) << 1) == 0, a, -b) : a - b;
}

Value exp(Value x) {
  const Format& format = format_of(x);
  return join(split_exp(clamp(x, format.exp_lowest, format.exp_highest)));
}

Value expm1(Value x) {
  const Format& format = format_of(x);
  const Exponential e = split_exp(clamp(x, -format.exp_saturates, format.exp_highest));
  return select(x == 0, x, select(x > format.exp_saturates, join(e), join_less_one(e)));
}

Value tanh(Value x) {
  const Value doubled = abs(x) * 2;
  const Value e = join_less_one(split_exp(doubled));
  return with_sign_of(select(doubled > format_of(x).exp_saturates, 1, abs(e / (e + 2))), x);
}

Value log(Value x) {
  const Format& format = format_of(x);
  const auto [exponent, mantissa] = factor(x);
  const Value f = mantissa - 1;
  const Value s = f / (f + 2);
  // 2s is f - s * f, so the rounding of s reaches only the smaller term.
  const Value small = fma(s, log_tail(s, format.log_terms) - f, exponent * format.ln2_low);
  return with_log_limits(x, fma(exponent, format.ln2_high, f + small));
}

Value log1p(Value x) {
  const Value sum = x + 1;
  const Value lost = x - (sum - 1);
  const Value rough = log(sum);
  return select(sum == 1, x, select(abs(rough) < kInfinity, rough + lost / sum, rough));
}

Value sin(Value x) { return sine_of_size(x, select(is_negative(x), 2, 0)); }
Value cos(Value x) { return sine_of_size(x, 1); }

Value erf(Value x) {
  return with_sign_of(is_single(x) ? erf_of_single(abs(x)) : erf_of_double(abs(x)), x);
}

Value pow(Value base, Value exponent) {
  const Format& format = format_of(base);
  const Value size = abs(base);

  // The exponent multiplies any error in the logarithm, so that is kept in two parts.
  const auto [twos, mantissa] = factor(size);
  const Value f = mantissa - 1, divisor = mantissa + 1;
  const Value divisor_high = upper_half(divisor), divisor_low = mantissa - (divisor_high - 1);
  const Value s = f / divisor, s_high = upper_half(s);
  const Value s_low = (f - s_high * divisor_high - s_high * divisor_low) / divisor;
  const Value whole = twos * format.ln2_high;
  const auto [cubic, tail] = split_log_tail(s, s_high, s_low);
  const Value small = tail + fma(twos, format.ln2_low, s_low * 2);
  const Value logarithm = whole + s_high * 2 + cubic + small;
  const Value log_high = upper_half(logarithm);
  const Value log_low = whole - log_high + s_high * 2 + cubic + small;

  const Value exponent_high = upper_half(exponent);
  const Value in_range = join(split_exp(
      exponent_high * log_high, fma(exponent - exponent_high, log_high, exponent * log_low)));
  const Value rough = exponent * with_log_limits(size, logarithm);
  const Value limit = select(rough < 0, 0, rough + kInfinity);
  const Value power =
      select(rough > format.exp_lowest && rough < format.exp_highest, in_range, limit);

  const auto is_whole = [](Value x) { return emit_like(Op::Trunc, x) == x; };
  const Value unit_safe = select(size == 1 && !is_nan(exponent), 1, power);
  const Value odd = is_whole(exponent) && !is_whole(exponent * 0.5);
  const Value result = select(odd && is_negative(base), -unit_safe, unit_safe);
  const Value complex = base < 0 && base > -kInfinity && !is_whole(exponent);
  return select(exponent == 0 || base == 1, 1, select(complex, kNan, result));
}

Value atan2(Value y, Value x) {
  const Format& format = format_of(x);
  const Value steep = abs(y) > abs(x);
  const Value larger = select(steep, abs(y), abs(x)), smaller = select(steep, abs(x), abs(y));
  // A GPU divides by way of the reciprocal, which must stay a normal number.
  const Value scale = select(larger > 0x1p100, 0.25, x.builder()->constant(x.type(), 1));
  const Value ratio = smaller * scale / (larger * scale);
  const Value slope = select(larger == 0, 0, select(smaller == larger, 1, ratio));
  const Value past_eighth = slope > std::numbers::sqrt2 - 1;
  const Value t = select(past_eighth, (slope - 1) / (slope + 1), slope);
  const Value tail =
      series(t * t, format.atan_terms, [](int k) { return -alternating(k) / (2 * k + 3); });
  Value angle = fma(t * t * t, tail, t);
  angle = select(past_eighth, angle + pi / 4, angle);
  angle = select(steep, pi / 2 - angle, angle);
  angle = select(is_negative(x), pi - angle, angle);
  return select(is_nan(x) || is_nan(y), kNan, with_sign_of(angle, y));
}

// Exact: the mantissa of a, times 2 to the gap between the exponents, modulo the mantissa of b.
Value fmod(Value a, Value b) {
  const Format& format = format_of(a);
  const auto exponent = [&](Value x) { return max(bits_of(abs(x)) >> format.fraction_bits, 1); };
  const auto mantissa = [&](Value x) {
    return bits_of(abs(x)) - ((exponent(x) - 1) << format.fraction_bits);
  };
  const Value divisor = max(mantissa(b), 1);
  const Modulus modulus{divisor, 1 / convert(divisor, format.real)};
  const Value gap = max(exponent(a) - exponent(b), 0);

  const int squarings = format.real == Type::F32 ? 4 : 6;
  const Value start = a.builder()->constant(format.integer, 1) << (gap >> squarings);
  Value power = modulus.reduce(start, modulus.real(start));
  for (int bit = squarings; bit-- > 0;)
    power = modulus.multiply(power, power << ((gap >> bit) & 1));
  const Value rest = modulus.real(modulus.multiply(mantissa(a), power)) *
                     std::ldexp(1, -format.fraction_bits) *
                     bitcast(exponent(b) << format.fraction_bits, format.real);
  return select(abs(a) < kInfinity && abs(b) > 0, select(abs(a) < abs(b), a, with_sign_of(rest, a)),
                kNan);
}

}  // namespace vkc::ir::math
