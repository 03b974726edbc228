#include "ptx/program.hpp"

#include <algorithm>

namespace stile::ptx {
namespace {

struct TypeInfo {
  std::string_view name;
  unsigned bits;
};

// In the order of Type.
constexpr TypeInfo types[] = {
    {"pred", 1}, {"b8", 8},     {"b16", 16}, {"b32", 32},    {"b64", 64},  {"b128", 128},  {"u8", 8},
    {"u16", 16}, {"u32", 32},   {"u64", 64}, {"u16x2", 32},  {"s8", 8},    {"s16", 16},    {"s32", 32},
    {"s64", 64}, {"s16x2", 32}, {"f16", 16}, {"f16x2", 32},  {"bf16", 16}, {"bf16x2", 32}, {"tf32", 32},
    {"f32", 32}, {"f64", 64},   {"e4m3", 8}, {"e4m3x2", 16}, {"e5m2", 8},  {"e5m2x2", 16},
};
static_assert(std::size(types) == static_cast<std::size_t>(Type::e5m2x2) + 1);

constexpr std::string_view instruction_names =
    "abs activemask add addc alloca and applypriority atom bar barrier bfe bfi bfind bmsk bra brev brkpt brx call "
    "clmad clusterlaunchcontrol clz cnot copysign cos cp createpolicy cvt cvta discard div dp2a dp4a elect ex2 exit "
    "fabric fence fma fns getctarank griddepcontrol isspacep istypep ld ldmatrix ldu lg2 lop3 mad mad24 madc mapa "
    "match max mbarrier membar min mma mov movmatrix mul mul24 multimem nanosleep neg not or pmevent popc prefetch "
    "prefetchu prmt rcp red redux rem ret rsqrt sad selp set setmaxnreg setp shf shfl shl shr sin slct spcompress "
    "spdecompress sqrt st stackrestore stacksave stmatrix sub subc suld suq sured sust szext tanh tcgen05 tensormap "
    "testp tex tld4 trap txq vabsdiff vabsdiff2 vabsdiff4 vadd vadd2 vadd4 vavrg2 vavrg4 vmad vmax vmax2 vmax4 vmin "
    "vmin2 vmin4 vote vset vset2 vset4 vshl vshr vsub vsub2 vsub4 wgmma wmma xor";

constexpr std::string_view special_register_names =
    "tid ntid laneid warpid nwarpid ctaid nctaid smid nsmid gridid is_explicit_cluster clusterid nclusterid "
    "cluster_ctaid cluster_nctaid cluster_ctarank cluster_nctarank lanemask_eq lanemask_le lanemask_lt lanemask_ge "
    "lanemask_gt clock clock_hi clock64 globaltimer globaltimer_lo globaltimer_hi total_smem_size aggr_smem_size "
    "dynamic_smem_size current_graph_exec";

bool lists(std::string_view words, std::string_view word) {
  while (!words.empty()) {
    const std::size_t length = std::min(words.find(' '), words.size());
    if (words.substr(0, length) == word) return true;
    words.remove_prefix(std::min(length + 1, words.size()));
  }
  return false;
}

}  // namespace

std::string_view name_of(Type type) { return types[static_cast<std::size_t>(type)].name; }

unsigned bits_of(Type type) { return types[static_cast<std::size_t>(type)].bits; }

std::optional<Type> type_named(std::string_view name) {
  for (std::size_t i = 0; i < std::size(types); ++i) {
    if (types[i].name == name) return static_cast<Type>(i);
  }
  return std::nullopt;
}

bool is_instruction_name(std::string_view name) { return lists(instruction_names, name); }

bool is_special_register(std::string_view name) {
  if (!name.starts_with('%')) return false;
  name.remove_prefix(1);
  const bool numbered = name.starts_with("envreg") || name.starts_with("reserved_smem_offset_") ||
                        (name.size() > 2 && name.starts_with("pm") && name[2] >= '0' && name[2] <= '7');
  return numbered || lists(special_register_names, name);
}

bool Instruction::has(std::string_view modifier) const {
  for (std::size_t dot = opcode.find('.'); dot != std::string::npos;) {
    const std::size_t start = dot + 1;
    dot = opcode.find('.', start);
    if (opcode.compare(start, dot - start, modifier) == 0) return true;
  }
  return false;
}

std::vector<SourceLine> Program::source_of(const Instruction& instruction) const {
  if (!instruction.location) return {{name, instruction.line}};
  std::vector<SourceLine> chain;
  for (auto at = instruction.location; at; at = locations[*at].inlined_at) {
    chain.push_back({files[locations[*at].file], locations[*at].line});
  }
  return chain;
}

}  // namespace stile::ptx
