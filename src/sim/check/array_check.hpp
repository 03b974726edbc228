// An access through the address of a static shared array must stay inside that array.
#pragma once

#include "sim/check/context.hpp"

namespace stile::sim::check {

void check_array(const ClusterContext& context, const event::Access& access, const InstructionFacts& facts);
void check_array(const ClusterContext& context, const event::Copy& copy, const InstructionFacts& facts);
void check_array(const ClusterContext& context, const event::Mbarrier& operation, const InstructionFacts& facts);

}  // namespace stile::sim::check
