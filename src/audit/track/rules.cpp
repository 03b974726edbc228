#include "audit/track/rules.hpp"

#include <algorithm>
#include <unordered_map>

#include "sim/check/report_parts.hpp"
#include "sim/warp.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile::audit {
namespace {

using sim::OperandValue;
using Values = std::span<const OperandValue>;

// Names are listed one by one, so that an instruction that the simulator gains gives no verdict until it is here.
constexpr std::pair<Family, std::string_view> families[] = {
    {Family::compute,
     "abs add addc and bfe bfi bfind bmsk brev clz cnot copysign cos createpolicy cvt cvta div dp2a dp4a ex2 fma fns "
     "getctarank isspacep lg2 lop3 mad mad24 madc mapa max mbarrier.pending_count min mov mul mul24 neg not or popc "
     "prmt rcp rem rsqrt sad set setp shf shl shr sin slct sqrt sub subc szext tanh testp vabsdiff vabsdiff2 "
     "vabsdiff4 vadd vadd2 vadd4 vavrg2 vavrg4 vmad vmax vmax2 vmax4 vmin vmin2 vmin4 vset vset2 vset4 vshl vshr vsub "
     "vsub2 vsub4 xor"},
    {Family::select, "selp"},
    {Family::shuffle, "shfl"},
    {Family::collective, "bar.warp elect match redux vote"},
    {Family::warp_wide, "mma movmatrix wmma.mma"},
    {Family::barrier, "bar barrier"},
    {Family::wgmma, "wgmma.mma_async"},
    {Family::load, "ld ldu"},
    {Family::store, "st tensormap.replace"},
    {Family::atomic, "atom red"},
    {Family::matrix_load, "ldmatrix"},
    {Family::matrix_store, "stmatrix"},
    {Family::fragment_load, "wmma.load"},
    {Family::fragment_store, "wmma.store"},
    {Family::copy, "cp.async cp.reduce.async.bulk"},
    {Family::tensor_copy, "cp.async.bulk.prefetch.tensor cp.async.bulk.tensor cp.reduce.async.bulk.tensor"},
    {Family::async_store, "red.async st.async"},
    {Family::publish_map, "tensormap.cp_fenceproxy"},
    {Family::mbarrier, "cp.async.mbarrier.arrive mbarrier"},
    {Family::call, "call"},
    {Family::control,
     "activemask alloca applypriority barrier.cluster bra brkpt brx discard exit fence griddepcontrol membar nanosleep "
     "pmevent prefetch prefetchu ret setmaxnreg stackrestore stacksave trap wgmma.commit_group wgmma.fence "
     "wgmma.wait_group"},
};

class RuleMaker {
 public:
  RuleMaker(const sim::Instruction& instruction, Rule& rule)
      : instruction_(instruction), sources_(instruction.operands->sources), rule_(rule) {}

  void make() {
    if (rule_.is_lanewise()) return refine_lanewise();
    const auto addresses = instruction_.operands->addresses;
    for (std::size_t index = 0; index < addresses.size(); ++index) {
      for (const sim::Row row : {addresses[index].base.low, addresses[index].base.high}) {
        if (row != sim::zero_row) rule_.steering.push_back({row, FindingKind::secret_address, index});
      }
    }
    rule_.transposes = has("trans");
    rule_.exchanges = has("exch");
    rule_.initializes = has("init");
    rule_.shuffle = sim::shuffle_of(*instruction_.source);
    rule_.data_operands = count_data_operands();
    if (rule_.family == Family::matrix_load || rule_.family == Family::matrix_store) {
      rule_.steering_lanes = has("x4") ? sim::all_lanes : has("x2") ? 0xffff : 0xff;
    }
    if (rule_.family == Family::copy && !has("bulk") && !sources_.empty() && sources_[0].type != ptx::Type::b64) {
      rule_.source_size = sources_.data();
    }
    // Only a load, which ends on an mbarrier, names its tile before its map.
    if (rule_.family == Family::tensor_copy) rule_.tensor_map = has("mbarrier::complete_tx::bytes") ? 1 : 0;
    steer_by_sources();
  }

 private:
  bool has(std::string_view modifier) const { return instruction_.source->has(modifier); }

  void refine_lanewise() {
    if (instruction_.source->declassifies && instruction_.source->opcode.starts_with("mov.")) {
      rule_.family = Family::declassify;
      return;
    }
    rule_.wiring = Wiring::of(instruction_);
    if (!rule_.wiring) return;
    rule_.family = Family::wired;
    rule_.is_plain = rule_.wiring->controls().empty() && instruction_.writes.size() == 1 && !instruction_.guarded;
  }

  std::size_t count_data_operands() const {
    const std::size_t elements = has("v8") ? 8 : has("v4") ? 4 : has("v2") ? 2 : 1;
    switch (rule_.family) {
      case Family::store:
      case Family::async_store: return elements;
      case Family::atomic: return has("cas") ? 2 * elements : elements;
      case Family::matrix_store: return sources_.size();
      // A stride follows the fragment.
      case Family::fragment_store: return sources_.size() - (instruction_.source->operands.size() - 2);
      default: return 0;
    }
  }

  void steer(const OperandValue& value, FindingKind kind) {
    for (unsigned word = 0; word < value.rows; ++word) rule_.steering.push_back({value.reg.low + word, kind});
  }

  void steer_by_sources() {
    constexpr FindingKind address = FindingKind::secret_address, branch = FindingKind::secret_branch;
    const auto steer_all = [&](auto kind_of) {
      for (const OperandValue& value : sources_.subspan(rule_.data_operands)) {
        if (const std::optional<FindingKind> kind = kind_of(value.type)) steer(value, *kind);
      }
    };
    const auto only = [](ptx::Type wanted, FindingKind kind) {
      return [=](ptx::Type type) { return type == wanted ? std::optional(kind) : std::nullopt; };
    };
    switch (rule_.family) {
      case Family::warp_wide: return;
      case Family::shuffle:
      case Family::collective: return steer(sources_.back(), branch);        // the member mask
      case Family::barrier: return steer_all(only(ptx::Type::u32, branch));  // its number and count
      case Family::wgmma:
        return steer_all(only(ptx::Type::b64, address));  // descriptors
      // Counts and phases; and for a call, the pointer to the function.
      case Family::mbarrier:
      case Family::call: return steer_all([](ptx::Type) { return branch; });
      case Family::control: {
        const std::string& opcode = instruction_.source->opcode;
        const bool moves_stack = opcode.starts_with("alloca") || opcode.starts_with("stackrestore");
        return steer_all([=](ptx::Type) { return moves_stack ? address : branch; });
      }
      // A size or a predicate says whether bytes move. Coordinates, strides, masks and cache policies say where.
      default:
        return steer_all(
            [](ptx::Type type) { return type == ptx::Type::u32 || type == ptx::Type::pred ? branch : address; });
    }
  }

  const sim::Instruction& instruction_;
  Values sources_;
  Rule& rule_;
};

}  // namespace

std::optional<Family> family_of(std::string_view opcode) {
  static const auto table = [] {
    std::unordered_map<std::string_view, Family> by_name;
    for (auto [family, names] : families) {
      while (!names.empty()) {
        const std::size_t length = std::min(names.find(' '), names.size());
        by_name[names.substr(0, length)] = family;
        names.remove_prefix(std::min(length + 1, names.size()));
      }
    }
    return by_name;
  }();
  // The longest name that the opcode starts with.
  for (;; opcode = opcode.substr(0, opcode.rfind('.'))) {
    if (const auto found = table.find(opcode); found != table.end()) return found->second;
    if (opcode.find('.') == std::string_view::npos) return std::nullopt;
  }
}

Callers callers_of(const sim::Warp& warp, unsigned lane) {
  Callers callers;
  if (warp.stacks.empty()) return callers;
  for (const sim::ThreadStack::Call& call : warp.stacks[lane].calls) {
    if (std::ranges::count(callers, call.return_pc - 1) == 0) callers.insert(callers.begin(), call.return_pc - 1);
  }
  return callers;
}

KernelRules::KernelRules(const sim::Executable& executable, Paths& paths)
    : module_(executable.module),
      kernel_(executable.kernel->function->name),
      paths_(paths),
      rules_(executable.code.size()) {
  for (std::size_t pc = 0; pc < rules_.size(); ++pc) {
    const ptx::Instruction& source = *executable.code[pc].source;
    const std::optional<Family> family = family_of(source.opcode);
    if (!family) {
      fail<NoVerdict>("{}:{}: the audit cannot follow secrets through `{}`", module_->program.name, source.line,
                      source.opcode);
    }
    rules_[pc].family = *family;
    rules_[pc].source = &source;
    RuleMaker(executable.code[pc], rules_[pc]).make();
  }
}

const Site& KernelRules::site_of(const Rule& rule, const Callers& callers) const {
  InliningChain chain = sim::check::chain_of(module_->program, *rule.source);
  for (const std::uint32_t pc : callers) {
    const InliningChain call = sim::check::chain_of(module_->program, *rules_[pc].source);
    chain.insert(chain.end(), call.begin(), call.end());
  }
  return paths_.site_of(kernel_, {rule.source->opcode, std::move(chain)});
}

const Stop& KernelRules::stop_of(const Rule& rule, Callers callers) const {
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = in_functions_.try_emplace({&rule, std::move(callers)});
  if (is_new) entry->second.site = &site_of(rule, entry->first.second);
  return entry->second;
}

}  // namespace stile::audit
