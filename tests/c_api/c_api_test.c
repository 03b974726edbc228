// The C API from C99, on the simulator. tests/python/test_c_api.py builds it and runs each case.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "stile/stile.h"

#define REQUIRE(condition) ((condition) ? (void)0 : stop(__LINE__, #condition))
#define SUCCEEDS(call) REQUIRE((call) == STILE_OK && stile_last_error()[0] == 0)
#define REFUSES(call, words) REQUIRE((call) == STILE_INVALID_ARGUMENT && strstr(stile_last_error(), words))
#define TENSOR(data, dtype, ...)                                                                                      \
  (&(stile_tensor){sizeof(stile_tensor), data, dtype, sizeof((int64_t[]){__VA_ARGS__}) / 8, (int64_t[]){__VA_ARGS__}, \
                   NULL})
#define FLOATS(data, ...) TENSOR(data, STILE_FLOAT32, __VA_ARGS__)
#define HALVES(data, ...) TENSOR(data, STILE_BFLOAT16, __VA_ARGS__)

static const stile_context sim = {.size = sizeof(stile_context), .device = STILE_SIMULATOR};

static void stop(int line, const char* condition) {
  printf("line %d: %s\n%s\n", line, condition, stile_last_error());
  exit(1);
}

// Small integers, whose sums are exact in any order.
static void fill(float* values, int count, int seed) {
  for (int i = 0; i < count; ++i) values[i] = (float)((i * 7 + i / 5 + seed) % 9 - 4);
}

static uint16_t to_bfloat16(float value) {
  uint32_t bits;
  memcpy(&bits, &value, 4);
  return (uint16_t)(bits >> 16);
}

static int near(double got, double want) { return fabs(got - want) <= 1e-5 * (1 + fabs(want)); }

enum { M = 5, N = 6, K = 7, LD = 9, SIZE = LD * LD };

static float sum_at(int transa, int transb, const float* a, const float* b, int row, int column) {
  float sum = 0;
  for (int i = 0; i < K; ++i) {
    sum += (transa ? a[i + row * LD] : a[row + i * LD]) * (transb ? b[column + i * LD] : b[i + column * LD]);
  }
  return sum;
}

static void gemm_is_column_major(void) {
  float a[SIZE], b[2 * SIZE], before[2 * SIZE], c[2 * SIZE];
  const float alpha = 2, beta = -1;
  fill(a, SIZE, 1), fill(b, 2 * SIZE, 2), fill(before, 2 * SIZE, 3);
  for (int form = 0; form < 5; ++form) {
    const int transa = form & 1, transb = form >> 1 & 1, batches = form == 4 ? 2 : 1;
    memcpy(c, before, sizeof c);
    if (batches == 1) {
      SUCCEEDS(stile_gemm_ex(&sim, transa, transb, M, N, K, &alpha, a, STILE_FLOAT32, LD, b, STILE_FLOAT32, LD, &beta,
                             c, STILE_FLOAT32, LD, STILE_COMPUTE_32F, -1));
    } else {
      SUCCEEDS(stile_gemm_strided_batched_ex(&sim, transa, transb, M, N, K, &alpha, a, STILE_FLOAT32, LD, 0, b,
                                             STILE_FLOAT32, LD, SIZE, &beta, c, STILE_FLOAT32, LD, SIZE, 2,
                                             STILE_COMPUTE_32F, -1));
    }
    for (int i = 0; i < 2 * SIZE; ++i) {
      const int row = i % LD, column = i / LD % LD, batch = i / SIZE, inside = row < M && column < N && batch < batches;
      REQUIRE(c[i] == (inside ? 2 * sum_at(transa, transb, a, b + batch * SIZE, row, column) - before[i] : before[i]));
    }
  }
}

static void gemm_reads_no_more_than_blas_does(void) {
  float a[SIZE], c[SIZE];
  const float zero = 0, three = 3;
  const uint16_t half_minus_1_5 = 0xBE00, half_zero = 0;
  fill(a, SIZE, 1), memcpy(c, a, sizeof c);
  SUCCEEDS(stile_gemm_ex(&sim, 0, 0, M, N, K, &zero, NULL, 0, LD, NULL, 0, LD, &three, c, 0, LD, STILE_COMPUTE_32F, 0));
  REQUIRE(c[1 + LD] == 3 * a[1 + LD] && a[1 + LD] != 0);
  SUCCEEDS(
      stile_gemm_ex(&sim, 0, 0, 0, N, K, &three, NULL, 0, 1, NULL, 0, LD, &zero, NULL, 0, 1, STILE_COMPUTE_32F, 0));
  c[2] = NAN;
  SUCCEEDS(stile_gemm_ex(&sim, 0, 0, M, N, K, &half_minus_1_5, a, 0, LD, a, 0, LD, &half_zero, c, 0, LD,
                         STILE_COMPUTE_16F, 0));
  REQUIRE(c[2] == -1.5F * sum_at(0, 0, a, a, 2, 0) && c[2] != 0);
}

static void products_take_their_options(void) {
  float x[] = {1, 2, 3, 4}, w[] = {1, 1, -1, -1}, bias[] = {10, 5}, out[4];
  SUCCEEDS(stile_matmul(&sim, FLOATS(x, 2, 2), FLOATS(x, 2, 2), FLOATS(out, 2, 2), NULL));
  REQUIRE(out[0] == 7 && out[1] == 10 && out[2] == 15 && out[3] == 22);
  const stile_tensor transposed = {sizeof transposed, x, STILE_FLOAT32, 2, (int64_t[]){2, 2}, (int64_t[]){1, 2}};
  const stile_matmul_options scaled = {.size = sizeof scaled, .c = FLOATS(bias, 2), .alpha = &(double){2}, .beta = -1};
  SUCCEEDS(stile_matmul(&sim, FLOATS(x, 2, 2), &transposed, FLOATS(out, 2, 2), &scaled));
  REQUIRE(out[0] == 0 && out[1] == 17 && out[2] == 12 && out[3] == 45);
  const stile_linear_options fused = {sizeof fused, FLOATS(bias, 2), "relu", FLOATS(x, 2, 2), 0, NULL};
  SUCCEEDS(stile_linear(&sim, FLOATS(x, 2, 2), FLOATS(w, 2, 2), FLOATS(out, 2, 2), &fused));
  REQUIRE(out[0] == 14 && out[1] == 4 && out[2] == 20 && out[3] == 4);
}

// With equal scores a causal query averages the values up to its own.
static void attention_is_causal(void) {
  uint16_t zeros[16] = {0}, v[16], out[16];
  float lse[2];
  for (int i = 0; i < 16; ++i) v[i] = to_bfloat16((float)i);
  const stile_attention_options options = {.size = sizeof options, .causal = 1, .lse = FLOATS(lse, 1, 1, 2)};
  const stile_tensor* q = HALVES(zeros, 1, 1, 2, 8);
  SUCCEEDS(stile_attention(&sim, q, q, HALVES(v, 1, 1, 2, 8), HALVES(out, 1, 1, 2, 8), &options));
  for (int i = 0; i < 8; ++i) REQUIRE(out[i] == v[i] && out[8 + i] == to_bfloat16((float)i + 4));
  REQUIRE(near(lse[0], 0) && near(lse[1], log(2)));
}

static void rows_are_normalised(void) {
  float x[] = {1, 3, 5, 5}, w[] = {2, 1}, out[4];
  const stile_rms_norm_options options = {.size = sizeof options, .eps = &(double){11}};
  SUCCEEDS(stile_rms_norm(&sim, FLOATS(x, 2, 2), FLOATS(w, 2), FLOATS(out, 2, 2), &options));
  REQUIRE(near(out[0], 0.5) && near(out[1], 0.75) && near(out[3], 5 / 6.0));
  SUCCEEDS(stile_softmax(&sim, FLOATS(x, 2, 2), FLOATS(out, 2, 2), NULL));
  REQUIRE(near(out[0], 1 / (1 + exp(2))) && near(out[2], 0.5));
}

static void an_image_is_convolved(void) {
  float x[] = {1, 2, 3, 4, 5, 6, 7, 8}, w[] = {1, 10}, bias[] = {-15}, out[6];
  const stile_conv2d_options options = {
      .size = sizeof options, .bias = FLOATS(bias, 1), .stride = {0, 2}, .padding = {0, 1}, .activation = "relu"};
  SUCCEEDS(stile_conv2d(&sim, FLOATS(x, 1, 1, 2, 4), FLOATS(w, 1, 1, 1, 2), FLOATS(out, 1, 1, 2, 3), &options));
  for (int i = 0; i < 6; ++i) REQUIRE(out[i] == ((float[]){0, 17, 0, 35, 61, 0})[i]);
}

// Every tensor has a shape of its own where the op allows, so that one in the wrong place is refused.
static void images_are_pooled_and_normalised(void) {
  float x[] = {1, 2, 3, 6}, out[4], mean = 1, var = 4;
  const stile_tensor *image = FLOATS(x, 1, 1, 2, 2), *four = FLOATS(out, 1, 1, 2, 2), *one = FLOATS(out, 1, 1, 1, 1);
  stile_pool2d_options pool = {.size = sizeof pool, .kernel_size = {2, 2}};
  SUCCEEDS(stile_max_pool2d(&sim, image, one, &pool));
  REQUIRE(out[0] == 6);
  SUCCEEDS(stile_adaptive_avg_pool2d(&sim, image, one));
  REQUIRE(near(out[0], 3));
  pool.padding[0] = pool.padding[1] = 1;
  pool.count_include_pad = &(int64_t){0};
  SUCCEEDS(stile_avg_pool2d(&sim, image, four, &pool));
  REQUIRE(near(out[3], 6));
  SUCCEEDS(stile_batch_norm(&sim, image, FLOATS(&mean, 1), FLOATS(&var, 1), four, NULL));
  REQUIRE(near(out[3], 2.5));
}

static void rows_are_gated_turned_and_looked_up(void) {
  float x[] = {1, -2, 3, 4}, out[4], more[4], cosine = 0, sine = 1;
  int32_t ids[] = {1, 1}, slots[2];
  const stile_tensor *in = FLOATS(x, 2, 2), *to = FLOATS(out, 2, 2), *wanted = TENSOR(ids, STILE_INT32, 2);
  const stile_tensor *batch = FLOATS(more, 2, 1, 2), *places = TENSOR(slots, STILE_INT32, 2, 1);
  const stile_embedding_options oblivious = {sizeof oblivious, 1};
  const stile_gated_activation_options relu = {sizeof relu, "relu"};
  const stile_gated_activation_gradients gradients = {sizeof gradients, in, to, FLOATS(more, 2, 2)};
  SUCCEEDS(stile_gated_activation(&sim, in, in, to, &relu));
  REQUIRE(out[1] == 0 && out[2] == 9);
  SUCCEEDS(stile_gated_activation_backward(&sim, in, in, &gradients, &relu));
  REQUIRE(out[3] == 16 && more[1] == 0);
  SUCCEEDS(stile_rotary(&sim, in, FLOATS(&cosine, 1), FLOATS(&sine, 1), to, NULL));
  REQUIRE(out[0] == 2 && out[1] == 1);
  SUCCEEDS(stile_embedding(&sim, in, wanted, to, &oblivious));
  REQUIRE(out[0] == 3 && out[3] == 4);
  SUCCEEDS(stile_embedding_backward(&sim, wanted, in, to, NULL));
  REQUIRE(out[0] == 0 && out[2] == 4);
  SUCCEEDS(stile_route_to_experts(&sim, in, TENSOR(ids, STILE_INT32, 2, 1), batch, places));
  SUCCEEDS(stile_combine_from_experts(&sim, batch, places, FLOATS(x + 2, 2, 1), to));
  REQUIRE(slots[1] == -1 && out[1] == -6 && out[3] == 0);
  SUCCEEDS(stile_scrub_pages(&sim, FLOATS(x, 2, 1, 1, 2), FLOATS(more, 2, 1, 1, 2), wanted));
  REQUIRE(x[1] == -2 && x[2] == 0 && more[3] == 0);
}

static void the_other_ops_are_planned(void) {
  size_t bytes = 1;
  stile_plan* plan;
  SUCCEEDS(stile_plan_create(NULL, &plan));
  const stile_context dry = {.size = sizeof dry, .device = STILE_SIMULATOR, .dry_run = plan};
  const stile_tensor *a = TENSOR(NULL, STILE_FLOAT8_E4M3FN, 8, 32), *x = HALVES(NULL, 8, 32), *w = HALVES(NULL, 32);
  SUCCEEDS(stile_quantize(&dry, x, a, FLOATS(NULL, 8, 1), NULL));
  SUCCEEDS(stile_plan_workspace_bytes(plan, &bytes));
  REQUIRE(bytes == 0);
  SUCCEEDS(stile_scaled_matmul(&dry, a, TENSOR(NULL, STILE_FLOAT8_E4M3FN, 32, 16), FLOATS(NULL, 8, 1),
                               FLOATS(NULL, 1, 16), HALVES(NULL, 8, 16), NULL));
  SUCCEEDS(stile_plan_workspace_bytes(plan, &bytes));
  REQUIRE(bytes >= 32 * 16);  // b must be transposed
  SUCCEEDS(
      stile_grouped_matmul(&dry, x, HALVES(NULL, 3, 32, 16), TENSOR(NULL, STILE_INT32, 3), HALVES(NULL, 8, 16), NULL));
  SUCCEEDS(stile_layer_norm(&dry, x, w, x, &(stile_layer_norm_options){sizeof(stile_layer_norm_options), NULL, w}));
  SUCCEEDS(stile_rms_norm_backward(&dry, x, w,
                                   &(stile_rms_norm_gradients){sizeof(stile_rms_norm_gradients), x, NULL, x, w}, NULL));
  SUCCEEDS(stile_layer_norm_backward(
      &dry, x, w, &(stile_layer_norm_gradients){sizeof(stile_layer_norm_gradients), x, x, w, w}, NULL));
  SUCCEEDS(stile_softmax_backward(&dry, x, x, x, NULL));

  const stile_tensor *q = HALVES(NULL, 5, 4, 64), *k = HALVES(NULL, 5, 2, 64), *offsets = TENSOR(NULL, STILE_INT32, 3);
  const stile_attention_options packed = {.size = sizeof packed, .lse = FLOATS(NULL, 5, 4)};
  SUCCEEDS(stile_varlen_attention(&dry, q, k, k, offsets, offsets, q, &packed));
  SUCCEEDS(stile_varlen_attention_backward(
      &dry, q, k, k, offsets, offsets, q,
      &(stile_attention_gradients){sizeof(stile_attention_gradients), q, NULL, q, k, k}, &packed));
  const stile_tensor* pages = HALVES(NULL, 9, 16, 2, 64);
  const stile_paged_cache cache = {
      sizeof cache, pages, pages, TENSOR(NULL, STILE_INT32, 2, 4), TENSOR(NULL, STILE_INT32, 2), NULL, NULL};
  SUCCEEDS(stile_paged_attention(&dry, q, &cache, offsets, q, NULL));
  SUCCEEDS(stile_append_to_pages(&dry, k, k, &cache, offsets));
  q = HALVES(NULL, 1, 4, 5, 64), k = HALVES(NULL, 1, 2, 7, 64);
  const stile_attention_options fixed = {.size = sizeof fixed, .lse = FLOATS(NULL, 1, 4, 5)};
  SUCCEEDS(stile_attention_backward(
      &dry, q, k, k, q, &(stile_attention_gradients){sizeof(stile_attention_gradients), q, NULL, q, k, k}, &fixed));
  const char* json;
  REFUSES(stile_explain(plan, &json), "the plan has no card");
  stile_plan_destroy(plan);
}

static void structs_of_other_versions_are_read(void) {
  float x[] = {1, 2, 3, 4}, out[4];
  const stile_tensor *in = FLOATS(x, 2, 2), *to = FLOATS(out, 2, 2);
  stile_matmul_options older = {.size = offsetof(stile_matmul_options, beta), .beta = 5};
  SUCCEEDS(stile_matmul(&sim, in, in, to, &older));
  struct {
    stile_matmul_options known;
    int64_t added;
  } newer = {{.size = sizeof newer}, 0};
  SUCCEEDS(stile_matmul(&sim, in, in, to, &newer.known));
  REQUIRE(out[3] == 22);
  newer.added = 1;
  REFUSES(stile_matmul(&sim, in, in, to, &newer.known), "use a newer libstile");
  older.size = 0;
  REFUSES(stile_matmul(&sim, in, in, to, &older), "options->size is 0");
}

static void bad_input_has_a_status_and_a_message(void) {
  float x[SIZE] = {0}, out[SIZE] = {-1};
  const float one = 1;
  const stile_tensor *in = FLOATS(x, 2, 2), *to = FLOATS(out, 2, 2);
  REFUSES(stile_matmul(&sim, in, NULL, to, NULL), "stile_matmul: b is NULL");
  REFUSES(stile_matmul(&sim, in, FLOATS(x, 3, 2), to, NULL), "a's 2 columns must match b's 3 rows");
  REFUSES(stile_matmul(&sim, in, FLOATS(x, 2, -2), to, NULL), "no extent may be negative");
  REFUSES(stile_matmul(&sim, in, FLOATS(x, 1, 1, 1, 1, 1, 1, 1, 2, 2), to, NULL), "b->rank is 9");
  REFUSES(stile_matmul(&sim, in, TENSOR(x, 99, 2, 2), to, NULL), "the type of b is 99");
  REFUSES(stile_matmul(&sim, in, FLOATS(NULL, 2, 2), to, NULL), "null pointer");
  const int64_t vast[] = {INT64_C(1) << 32, INT64_C(1) << 32}, repeating[] = {0, 0}, far[] = {INT64_C(1) << 62, 1};
  const stile_tensor uncountable = {sizeof uncountable, x, STILE_FLOAT32, 2, vast, repeating};
  const stile_tensor unreachable = {sizeof unreachable, x, STILE_FLOAT32, 2, in->shape, far};
  REFUSES(stile_softmax(&sim, &uncountable, &uncountable, NULL), "fewer than 2^63 elements");
  REFUSES(stile_matmul(&sim, in, &unreachable, to, NULL), "b has shape (2, 2) and strides (4611686018427387904, 1)");
  REFUSES(stile_paged_attention(&sim, in, NULL, NULL, to, NULL), "k_pages is NULL");
  const stile_function lacking = {sizeof lacking, "", 1, NULL};
  REFUSES(stile_matmul(&sim, in, in, to,
                       &(stile_matmul_options){.size = sizeof(stile_matmul_options), .epilogue = &lacking}),
          "epilogue->operands[0] is NULL");
  const stile_softmax_options wrapping = {sizeof wrapping, &(int64_t){INT64_C(1) << 32}};
  REFUSES(stile_softmax(&sim, in, to, &wrapping), "axis is 4294967296");
  stile_plan* plan;
  REFUSES(stile_plan_create("h10", &plan), "h100");
  REFUSES(stile_warmup(plan, 0), "plan is NULL");
  REFUSES(stile_use_policy(NULL), "path is NULL");
  REFUSES(stile_load_bundle("kernels"), "no policy says whom to trust");
  stile_context context = sim;
  context.backends = "hoper";
  REFUSES(stile_matmul(&context, in, in, to, NULL), "the backends are hopper, portable, tile and vendor");
  context.backends = "hopper, vendor";
  REFUSES(stile_matmul(&context, in, in, to, NULL), "vendor: runs only on a card");
  context.device = 1000;
  REQUIRE(stile_matmul(&context, in, in, to, NULL) == STILE_UNAVAILABLE && stile_last_error()[0] != 0);
  REFUSES(stile_gemm_ex(&sim, 1, 0, M, N, K, &one, x, 0, M, x, 0, LD, &one, out, 0, LD, 68, 0),
          "lda is 5; it must be at least 7");
  REFUSES(stile_gemm_ex(&sim, 'N', 0, M, N, K, &one, x, 0, LD, x, 0, LD, &one, out, 0, LD, 68, 0), "transa is 78");
  REFUSES(stile_gemm_ex(&sim, 0, 0, M, N, -1, &one, x, 0, LD, x, 0, LD, &one, out, 0, LD, 68, 0),
          "none may be negative");
  REFUSES(stile_gemm_ex(&sim, 0, 0, M, N, K, NULL, x, 0, LD, x, 0, LD, &one, out, 0, LD, 68, 0), "alpha is NULL");
  REFUSES(stile_gemm_ex(&sim, 0, 0, M, N, K, &one, x, 0, LD, x, 0, LD, &one, out, 0, LD, 70, 0),
          "float64 goes with 64F");
  REQUIRE(out[0] == -1);
}

#define CASE(name) \
  if (argc == 2 && strcmp(argv[1], #name) == 0) return name(), 0

int main(int argc, char** argv) {
  CASE(gemm_is_column_major);
  CASE(gemm_reads_no_more_than_blas_does);
  CASE(products_take_their_options);
  CASE(attention_is_causal);
  CASE(rows_are_normalised);
  CASE(an_image_is_convolved);
  CASE(images_are_pooled_and_normalised);
  CASE(rows_are_gated_turned_and_looked_up);
  CASE(the_other_ops_are_planned);
  CASE(structs_of_other_versions_are_read);
  CASE(bad_input_has_a_status_and_a_message);
  return 2;
}
