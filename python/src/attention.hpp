// What the bindings of attention's forward and backward passes share.
#pragma once

#include <optional>

#include "arrays.hpp"
#include "stile/attention.hpp"

namespace stile::python {

// `window` is None or a pair, and `score_change` None or a stile.ScoreChange.
// The options that every attention op takes, as the stubs declare them.
inline constexpr const char* options_signature =
    "causal: bool = False, mask: typing.Any = None, scale: float | None = None, "
    "window: tuple[int | None, int | None] | None = None, softcap: float | None = None, "
    "score_change: stile.ScoreChange | None = None";

AttentionOptions attention_options(ArrayCall& call, bool causal, nb::handle mask, std::optional<float> scale,
                                   nb::handle window, std::optional<float> softcap, nb::handle score_change);

}  // namespace stile::python
