#include <array>

#include <stile/matmul.hpp>

int main() {
  std::array<float, 4> a{1, 2, 3, 4}, out{};
  const auto matrix = [](auto& values) {
    return stile::TensorView::of_host(values.data(), stile::DType::float32, {2, 2});
  };
  stile::matmul(matrix(a), matrix(a), matrix(out));
  return out == std::array<float, 4>{7, 10, 15, 22} ? 0 : 1;
}
