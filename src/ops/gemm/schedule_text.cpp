#include <algorithm>
#include <array>
#include <charconv>
#include <span>
#include <sstream>
#include <variant>

#include "stile/error.hpp"
#include "stile/gemm_schedule.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

struct Field {
  std::string_view name;
  std::variant<int GemmSchedule::*, bool GemmSchedule::*> member;

  int in(const GemmSchedule& schedule) const {
    return std::visit([&](auto pointer) -> int { return schedule.*pointer; }, member);
  }
};

constexpr std::array<Field, 13> fields{{
    {"tile_m", &GemmSchedule::tile_m},
    {"tile_n", &GemmSchedule::tile_n},
    {"tile_k", &GemmSchedule::tile_k},
    {"consumers", &GemmSchedule::consumers},
    {"stages", &GemmSchedule::stages},
    {"cluster_m", &GemmSchedule::cluster_m},
    {"cluster_n", &GemmSchedule::cluster_n},
    {"ping_pong", &GemmSchedule::ping_pong},
    {"swap", &GemmSchedule::swap},
    {"splits", &GemmSchedule::splits},
    {"band", &GemmSchedule::band},
    {"blocks", &GemmSchedule::blocks},
    {"placed", &GemmSchedule::placed},
}};

constexpr int largest_value = 65536;

}  // namespace

GemmSchedule GemmSchedule::parse(std::string_view source) {
  std::string spaced(source);
  std::ranges::replace(spaced, ',', ' ');
  std::istringstream words(spaced);
  GemmSchedule schedule;
  for (std::string word; words >> word;) {
    const std::size_t equals = std::min(word.find('='), word.size());
    const auto* field = std::ranges::find(fields, std::string_view(word).substr(0, equals), &Field::name);
    if (field == fields.end()) {
      std::string names;
      for (const Field& known : fields) names += text(" {}", known.name);
      fail<InvalidArgument>("gemm schedule: '{}' names no field; the fields are{}", word, names);
    }
    int value = -1;
    const char* end = word.data() + word.size();
    if (equals == word.size() || std::from_chars(word.data() + equals + 1, end, value).ptr != end || value < 0 ||
        value > largest_value) {
      fail<InvalidArgument>("gemm schedule: '{}' must be {}=N, with N from 0 to {}", word, field->name, largest_value);
    }
    std::visit([&](auto pointer) { schedule.*pointer = value; }, field->member);
  }
  return schedule;
}

std::string GemmSchedule::to_string() const {
  std::string result = text("tile_m={} tile_n={}", tile_m, tile_n);
  for (const Field& field : std::span(fields).subspan(2)) {
    if (field.in(*this) != field.in(GemmSchedule{})) result += text(" {}={}", field.name, field.in(*this));
  }
  return result;
}

}  // namespace stile
