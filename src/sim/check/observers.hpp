// The observer of one checked launch.
#pragma once

#include <functional>
#include <memory>

#include "sim/observer.hpp"
#include "stile/check.hpp"

namespace stile::sim::check {

// `deliver` gets the report on the launch when it ends.
std::unique_ptr<LaunchObserver> check_launch(const LaunchView& launch, std::function<void(CheckReport)> deliver);

}  // namespace stile::sim::check
