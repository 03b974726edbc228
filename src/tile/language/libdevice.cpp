// The math functions by name. Each is composed in reals.hpp, or is one instruction.
#include <map>
#include <numbers>
#include <numeric>

#include "tile/language/reals.hpp"

namespace stile::tile::language {
namespace {

using enum DType;
using namespace std::numbers;
using reals::native;

struct Entry {
  std::size_t arity;
  std::function<Tile(const Tiles&)> compute;
};

using Table = std::map<std::string, Entry, std::less<>>;
using Unary = Tile (*)(const Tile&);
using Binary = Tile (*)(const Tile&, const Tile&);

// Gives `compute` operands of float32 or float64. Narrower reals are widened, and the result narrowed again.
Entry of_reals(std::size_t arity, const std::function<Tile(const Tiles&)>& compute) {
  return {arity, [arity, compute](Tiles operands) {
            Tile common = 0;
            for (const Tile& operand : operands) {
              if (operand.type().kind != Type::Kind::number) refuse("math takes numbers, not {}", describe(operand));
              if (operand.type().is_real() && (!operand.is_weak() || arity == 1)) {
                common = promote("math", common, cast(0, operand.dtype())).first;
              }
            }
            const DType given = common.type().is_real() ? common.dtype() : float32;
            for (Tile& operand : operands) operand = cast(operand, given == float64 ? float64 : float32);
            const Tile result = compute(operands);
            return result.dtype() == operands[0].dtype() ? cast(result, given) : result;
          }};
}

Entry unary_entry(Unary function) {
  return of_reals(1, [function](const Tiles& x) { return function(x[0]); });
}

Entry binary_entry(Binary function) {
  return of_reals(2, [function](const Tiles& x) { return function(x[0], x[1]); });
}

// The card's approximation, which exists only for float32.
Tile fast(std::string_view function, const Tile& x, Unary precise) {
  return reals::is_double(x) ? precise(x) : native(function, x);
}

Tile fast_log2(const Tile& x) { return fast("fast_log2", x, reals::log2); }
Tile fast_sin(const Tile& x) { return fast("fast_sin", x, reals::sin); }
Tile fast_cos(const Tile& x) { return fast("fast_cos", x, reals::cos); }
Tile is_nan(const Tile& x) { return x != x; }  // NOLINT(misc-redundant-expression)
Tile reciprocal(const Tile& x) { return divide(1, x, true); }
Tile other_leg(const Tile& x) { return reals::sqrt((1 - x) * (1 + x)); }
Tile length(const Tiles& x) { return std::accumulate(x.begin() + 1, x.end(), x[0], reals::hypot); }

void add_composed(Table& table) {
  using namespace reals;
  using X = const Tile&;
  const std::pair<const char*, Unary> unaries[] = {
      {"acos", [](X x) { return atan2(other_leg(x), x); }},
      {"acosh", acosh},
      {"asin", [](X x) { return atan2(x, other_leg(x)); }},
      {"asinh", asinh},
      {"atan", [](X x) { return atan2(x, like(x, 1)); }},
      {"atanh", atanh},
      {"cbrt", cbrt},
      {"cos", cos},
      {"cosh", cosh},
      {"cospi", cospi},
      {"erf", erf},
      {"erfc", erfc},
      {"erfcinv", erfcinv},
      {"erfcx", erfcx},
      {"erfinv", erfinv},
      {"exp", exp},
      {"exp10", exp10},
      {"exp2", exp2},
      {"expm1", expm1},
      {"fast_cosf", fast_cos},
      {"fast_exp10f", [](X x) { return exp2(x * (ln10 * log2e)); }},
      {"fast_expf", fast_exp},
      {"fast_log10f", [](X x) { return fast_log2(x) * (ln2 * log10e); }},
      {"fast_log2f", fast_log2},
      {"fast_logf", [](X x) { return fast_log2(x) * ln2; }},
      {"fast_sinf", fast_sin},
      {"fast_sqrtf", [](X x) { return native("sqrt", x); }},
      {"fast_tanf", [](X x) { return fast_sin(x) / fast_cos(x); }},
      {"fast_tanhf", [](X x) { return fast("fast_tanh", x, tanh); }},
      {"finitef", [](X x) { return abs(x) < infinity; }},
      {"ilogb", [](X x) { return cast(where(is_nan(x), -infinity, logb(x)), int32); }},
      {"isfinited", [](X x) { return abs(x) < infinity; }},
      {"isinf", [](X x) { return abs(x) == infinity; }},
      {"isnan", is_nan},
      {"lgamma", lgamma},
      {"llrint", [](X x) { return cast(native("rint", x), int64); }},
      {"llround", [](X x) { return cast(round(x), int64); }},
      {"log", log},
      {"log10", [](X x) { return log(x) * log10e; }},
      {"log1p", log1p},
      {"log2", log2},
      {"logb", logb},
      {"nearbyint", [](X x) { return native("rint", x); }},
      {"normcdf", [](X x) { return erfc(x * (-sqrt2 / 2)) * 0.5; }},
      {"normcdfinv", [](X x) { return erfcinv(x * 2) * -sqrt2; }},
      {"rcbrt", [](X x) { return reciprocal(cbrt(x)); }},
      {"round", round},
      {"rsqrt_rn", [](X x) { return cast(reciprocal(sqrt(cast(x, float64))), x.dtype()); }},
      {"saturatef", [](X x) { return minimum(maximum(x, 0), 1); }},
      {"signbit", [](X x) { return cast(is_negative(x), int32); }},
      {"sin", sin},
      {"sinh", sinh},
      {"sinpi", sinpi},
      {"sqrt", sqrt},
      {"tan", tan},
      {"tanh", tanh},
      {"tgamma", tgamma},
  };
  const std::pair<const char*, Binary> binaries[] = {
      {"atan2", atan2},
      {"copysign", copysign},
      {"fast_dividef", [](X x, X y) { return x / y; }},
      {"fast_powf", [](X x, X y) { return exp2(y * fast_log2(x)); }},
      {"fdim", [](X x, X y) { return where(x <= y, 0, x - y); }},
      {"fmod", [](X x, X y) { return x % y; }},
      {"hypot", hypot},
      {"ldexp", ldexp},
      {"nextafter", nextafter},
      {"pow", pow},
      {"remainder", remainder},
      {"rhypot", [](X x, X y) { return reciprocal(hypot(x, y)); }},
      {"scalbn", ldexp},
  };
  for (const auto& [name, function] : unaries) table[name] = unary_entry(function);
  for (const auto& [name, function] : binaries) table[name] = binary_entry(function);
  for (const char* name : {"ceil", "floor", "rint", "rsqrt", "trunc"}) {
    table[name] = of_reals(1, [name](const Tiles& x) { return native(name, x[0]); });
  }
  for (const int order : {0, 1}) {
    table[text("j{}", order)] = of_reals(1, [order](const Tiles& x) { return bessel_j(order, x[0]); });
    table[text("y{}", order)] = of_reals(1, [order](const Tiles& x) { return bessel_y(order, x[0]); });
    table[text("cyl_bessel_i{}", order)] = of_reals(1, [order](const Tiles& x) { return bessel_i(order, x[0]); });
  }
  for (const int rank : {3, 4}) {
    table[text("norm{}d", rank)] = of_reals(rank, length);
    table[text("rnorm{}d", rank)] = of_reals(rank, [](const Tiles& x) { return reciprocal(length(x)); });
  }
}

Tile instruction(std::string code, const Tiles& operands, DType result) {
  const auto letter = [](DType dtype) {
    return Type{dtype}.is_real() ? "fd"[dtype == float64] : "rl"[size_of(dtype) == 8];
  };
  std::string constraints = text("={}", letter(result));
  code += " $0";
  for (std::size_t i = 0; i < operands.size(); ++i) {
    code += text(", ${}", i + 1);
    constraints += text(",{}", letter(operands[i].dtype()));
  }
  return assembly(code + ";", constraints, operands, {result})[0];
}

std::string ptx_name(DType dtype) {
  return text("{}{}", Type{dtype}.is_real() ? 'f' : Type{dtype}.is_signed() ? 's' : 'u', 8 * size_of(dtype));
}

// As add_rz and float2int_rn, for one rounding mode.
void add_rounded(Table& table, std::string_view suffix, std::string_view mode) {
  const std::pair<const char*, int> operations[] = {{"add", 2}, {"sub", 2}, {"mul", 2}, {"div", 2},
                                                    {"fma", 3}, {"rcp", 1}, {"sqrt", 1}};
  for (const auto& [name, arity] : operations) {
    table[text("{}_{}", name, suffix)] = of_reals(arity, [code = text("{}.{}.", name, mode)](const Tiles& x) {
      return instruction(code + ptx_name(x[0].dtype()), x, x[0].dtype());
    });
  }
  using Named = std::pair<const char*, DType>;
  const auto add_conversion = [&](Named from, Named to) {
    const std::string code =
        text("cvt.{}{}.{}.{}", mode, Type{to.second}.is_real() ? "" : "i", ptx_name(to.second), ptx_name(from.second));
    table[text("{}2{}_{}", from.first, to.first, suffix)] = {
        1, [=](const Tiles& x) { return instruction(code, {cast(x[0], from.second)}, to.second); }};
  };
  for (const Named& real : {Named{"float", float32}, Named{"double", float64}}) {
    for (const Named& whole : {Named{"int", int32}, Named{"uint", uint32}, Named{"ll", int64}, Named{"ull", uint64}}) {
      add_conversion(real, whole);
      add_conversion(whole, real);
    }
  }
  add_conversion({"double", float64}, {"float", float32});
}

Tile word(const Tile& x) {
  if (!is_whole(x.type())) refuse("this function takes integers, not {}", describe(x));
  return cast(x, x.type().bits() == 64 ? int64 : int32);
}

Tile of_bits(std::string_view name, const Tile& x, std::optional<DType> result = {}) {
  const Tile operand = word(x);
  return instruction(text("{}.b{}", name, operand.type().bits()), {operand}, result.value_or(operand.dtype()));
}

// An instruction on 32-bit integers, which is signed if the first two operands are.
Tile of_words(std::string_view name, Tiles operands) {
  const bool is_signed = promote(name, strong(operands[0]), strong(operands[1])).first.type().is_signed();
  const DType dtype = integer_of(32, is_signed);
  for (Tile& operand : operands) operand = cast(word(operand), dtype);
  return instruction(text("{}.{}", name, ptx_name(dtype)), operands, dtype);
}

Tile bits_of_double(const Tile& x) { return bitcast(cast(x, float64), int64); }

void add_bitwise(Table& table) {
  using X = const Tiles&;
  table["clz"] = {1, [](X x) { return of_bits("clz", x[0], int32); }};
  table["popc"] = {1, [](X x) { return of_bits("popc", x[0], int32); }};
  table["brev"] = {1, [](X x) { return of_bits("brev", x[0]); }};
  table["ffs"] = {1, [](X x) { return where(x[0] == 0, 0, of_bits("clz", of_bits("brev", x[0]), int32) + 1); }};
  table["byte_perm"] = {3, [](X x) {
                          const Tiles operands{cast(x[0], int32), cast(x[1], int32), cast(x[2], int32) & 0x7777};
                          return instruction("prmt.b32", operands, int32);
                        }};
  table["mulhi"] = {2, [](X x) { return multiply_high(x[0], x[1]); }};
  table["umulhi"] = {2, [](X x) {
                       const auto [a, b] = promote("umulhi", strong(x[0]), strong(x[1]));
                       const DType dtype = integer_of(word(a).type().bits(), false);
                       return cast(multiply_high(bitcast(a, dtype), bitcast(b, dtype)), a.dtype());
                     }};
  table["mul24"] = {2, [](X x) { return of_words("mul24.lo", x); }};
  table["sad"] = {3, [](X x) { return of_words("sad", x); }};
  table["rcp64h"] = {1, [](X x) { return instruction("rcp.approx.ftz.f64", {cast(x[0], float64)}, float64); }};
  table["double2hiint"] = {1, [](X x) { return cast(bits_of_double(x[0]) >> 32, int32); }};
  table["double2loint"] = {1, [](X x) { return cast(bits_of_double(x[0]), int32); }};
  table["hiloint2double"] = {
      2, [](X x) { return bitcast(cast(word(x[0]), uint64) << 32 | cast(cast(word(x[1]), uint32), uint64), float64); }};
  table["hadd"] = {2, [](X x) { return (x[0] & x[1]) + ((x[0] ^ x[1]) >> 1); }};
  table["rhadd"] = {2, [](X x) { return (x[0] | x[1]) - ((x[0] ^ x[1]) >> 1); }};
  const std::pair<const char*, DType> casts[] = {{"int_as_float", float32},       {"uint_as_float", float32},
                                                 {"float_as_int", int32},         {"float_as_uint", uint32},
                                                 {"longlong_as_double", float64}, {"double_as_longlong", int64}};
  for (const auto& [name, dtype] : casts) table[name] = {1, [to = dtype](X x) { return bitcast(x[0], to); }};
}

const Table& functions() {
  static const Table table = [] {
    Table made;
    add_composed(made);
    add_rounded(made, "rn", "rn");
    add_rounded(made, "rz", "rz");
    add_rounded(made, "rd", "rm");
    add_rounded(made, "ru", "rp");
    add_bitwise(made);
    return made;
  }();
  return table;
}

}  // namespace

Tile math(std::string_view function, const Tiles& arguments) {
  const auto found = functions().find(function);
  if (found == functions().end()) refuse("there is no math function '{}'", function);
  if (arguments.size() != found->second.arity) {
    refuse("{} takes {} arguments, not {}", function, found->second.arity, arguments.size());
  }
  return found->second.compute(arguments);
}

std::vector<std::string_view> math_functions() {
  std::vector<std::string_view> names;
  for (const auto& [name, entry] : functions()) names.push_back(name);
  return names;
}

Tile sigmoid(const Tile& x) {
  return unary_entry([](const Tile& wide) { return 1 / (1 + reals::fast_exp(-wide)); }).compute({x});
}

}  // namespace stile::tile::language
