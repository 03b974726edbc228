// A C99 program written against version 0.1. Run it in this folder, with "ops WORKLOAD" or "production BUNDLE".
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <stile/stile.h>

#define REQUIRE(condition) ((condition) ? (void)0 : stop(__LINE__, #condition))
#define OK(call) REQUIRE((call) == STILE_OK)
#define STRUCT(type, ...) (&(stile_##type){.size = sizeof(stile_##type), __VA_ARGS__})
#define TENSOR(values, type, ...)                                                                       \
  STRUCT(tensor, .data = (values), .dtype = STILE_##type, .rank = sizeof((int64_t[]){__VA_ARGS__}) / 8, \
         .shape = (int64_t[]){__VA_ARGS__})
#define FLOATS(values, ...) TENSOR(values, FLOAT32, __VA_ARGS__)
#define HALVES(...) TENSOR(NULL, FLOAT16, __VA_ARGS__)
#define INTS(...) TENSOR(NULL, INT32, __VA_ARGS__)

static const stile_context sim = {.size = sizeof(stile_context), .device = STILE_SIMULATOR};

static void stop(int line, const char* condition) {
  printf("line %d: %s\n%s\n", line, condition, stile_last_error());
  exit(1);
}

// Production refuses it, since the bundle lacks its kernel.
static stile_status multiply_two_numbers(void) {
  float x = 0;
  return stile_matmul(&sim, FLOATS(&x, 1, 1), FLOATS(&x, 1, 1), FLOATS(&(float){0}, 1, 1), NULL);
}

static void ops_give_their_results(void) {
  float x[] = {1, 2, 3, 4}, w[] = {1, 1, -1, -1}, bias[] = {10, 5}, out[4];
  const stile_tensor *in = FLOATS(x, 2, 2), *to = FLOATS(out, 2, 2);
  const float one = 1, zero = 0;
  OK(stile_gemm_ex(&sim, STILE_OP_N, STILE_OP_N, 2, 2, 2, &one, x, STILE_FLOAT32, 2, x, STILE_FLOAT32, 2, &zero, out,
                   STILE_FLOAT32, 2, STILE_COMPUTE_32F, 0));
  REQUIRE(out[0] == 7 && out[1] == 10 && out[3] == 22);

  const stile_operand* operands[] = {STRUCT(operand, .number = 2), STRUCT(operand, .tensor = FLOATS(bias, 2))};
  const stile_function* epilogue =
      STRUCT(function, .source = "__device__ float epilogue(float x, float a, float b) { return a * x + b; }",
             .operand_count = 2, .operands = operands);
  OK(stile_linear(
      &sim, in, FLOATS(w, 2, 2), to,
      STRUCT(linear_options, .bias = FLOATS(bias, 2), .activation = "relu", .residual = in, .epilogue = epilogue)));
  REQUIRE(out[0] == 38 && out[1] == 13 && out[2] == 50 && out[3] == 13);

  // Only key 1 is seen.
  uint16_t q[16] = {0}, v[16], attended[16];
  for (int i = 0; i < 16; ++i) v[i] = (uint16_t)(0x3C00 + i);
  const stile_tensor* zeros = TENSOR(q, FLOAT16, 1, 1, 2, 8);
  const stile_function* second = STRUCT(
      function,
      .source = "__device__ float score(float x, stile::ScorePlace at) { return at.key == 1 ? x : stile::hidden; }");
  OK(stile_attention(&sim, zeros, zeros, TENSOR(v, FLOAT16, 1, 1, 2, 8), TENSOR(attended, FLOAT16, 1, 1, 2, 8),
                     STRUCT(attention_options, .score_change = second)));
  REQUIRE(memcmp(attended, v + 8, 16) == 0);

  OK(stile_softmax(&sim, in, to, STRUCT(softmax_options, .axis = &(int64_t){0})));
  REQUIRE(fabs(out[0] - 1 / (1 + exp(2))) < 1e-6);
  uint8_t table[] = {1, 2, 3, 4}, row[2];
  OK(stile_embedding(&sim, TENSOR(table, UINT8, 2, 2), TENSOR(&(int32_t){1}, INT32, 1), TENSOR(row, UINT8, 1, 2),
                     NULL));
  REQUIRE(row[0] == 3 && row[1] == 4);
  REQUIRE(stile_matmul(&sim, in, FLOATS(x, 1, 4), to, NULL) == STILE_INVALID_ARGUMENT && stile_last_error()[0] != 0);
}

static void plan_products(const stile_context* dry) {
  const stile_tensor *a = TENSOR(NULL, FLOAT8_E4M3FN, 32, 32), *x = HALVES(32, 32), *w = HALVES(32);
  const stile_tensor *rows = FLOATS(NULL, 32, 1), *columns = FLOATS(NULL, 1, 32);
  const float one = 1;
  OK(stile_matmul(dry, x, x, x, STRUCT(matmul_options, .c = x, .alpha = &(double){2}, .beta = 1, .tf32 = 0)));
  OK(stile_gemm_strided_batched_ex(dry, STILE_OP_T, STILE_OP_N, 8, 8, 8, &one, NULL, STILE_FLOAT16, 8, 64, NULL,
                                   STILE_FLOAT16, 8, 64, &one, NULL, STILE_FLOAT16, 8, 64, 3, STILE_COMPUTE_32F, 0));
  OK(stile_quantize(dry, x, a, FLOATS(NULL, 1, 1), STRUCT(quantize_options, .per = "tensor")));
  OK(stile_scaled_matmul(dry, a, a, rows, columns, x,
                         STRUCT(scaled_matmul_options, .bias = w, .fast_accumulation = 1)));
  OK(stile_grouped_matmul(dry, a, TENSOR(NULL, FLOAT8_E4M3FN, 2, 32, 32), INTS(2), x,
                          STRUCT(grouped_matmul_options, .scale_a = FLOATS(NULL, 32), .scale_b = FLOATS(NULL, 2, 32))));
}

static void plan_attention(const stile_context* dry) {
  const stile_tensor *q = HALVES(1, 2, 5, 64), *tokens = HALVES(5, 2, 64), *pages = HALVES(9, 16, 2, 64);
  const stile_attention_options* options =
      STRUCT(attention_options, .causal = 1, .mask = HALVES(5, 5), .scale = &(double){0.1},
             .window = (int64_t[]){2, -1}, .softcap = 30, .lse = FLOATS(NULL, 1, 2, 5));
  OK(stile_attention_backward(dry, q, q, q, q, STRUCT(attention_gradients, .out = q, .q = q, .k = q, .v = q), options));
  options = STRUCT(attention_options, .lse = FLOATS(NULL, 5, 2));
  OK(stile_varlen_attention(dry, tokens, tokens, tokens, INTS(3), INTS(3), tokens, options));
  OK(stile_varlen_attention_backward(
      dry, tokens, tokens, tokens, INTS(3), INTS(3), tokens,
      STRUCT(attention_gradients, .out = tokens, .lse = options->lse, .q = tokens, .k = tokens, .v = tokens), options));
  const stile_paged_cache* cache = STRUCT(paged_cache, .k_pages = pages, .v_pages = pages, .page_table = INTS(2, 4),
                                          .lengths = INTS(2), .k_scale = FLOATS(NULL, 2), .v_scale = FLOATS(NULL, 2));
  OK(stile_append_to_pages(dry, tokens, tokens, cache, INTS(3)));
  OK(stile_paged_attention(dry, tokens, cache, INTS(3), tokens, NULL));
  OK(stile_validate_pages(dry, tokens, cache, INTS(3)));
  OK(stile_scrub_pages(dry, pages, pages, INTS(2)));
}

static void plan_rows_and_images(const stile_context* dry) {
  const stile_tensor *x = HALVES(8, 8), *w = HALVES(8), *image = HALVES(1, 8, 4, 4), *half = HALVES(1, 8, 2, 2);
  const double eps = 1e-3;
  OK(stile_rms_norm(dry, x, w, x, STRUCT(rms_norm_options, .eps = &eps, .residual = x, .sum = x)));
  OK(stile_rms_norm_backward(dry, x, w, STRUCT(rms_norm_gradients, .out = x, .sum = x, .x = x, .w = w), NULL));
  OK(stile_layer_norm(dry, x, w, x, STRUCT(layer_norm_options, .eps = &eps, .bias = w)));
  OK(stile_layer_norm_backward(dry, x, w, STRUCT(layer_norm_gradients, .out = x, .x = x, .w = w, .bias = w), NULL));
  OK(stile_softmax_backward(dry, x, x, x, NULL));
  OK(stile_gated_activation(dry, x, x, x, STRUCT(gated_activation_options, .activation = "gelu")));
  OK(stile_gated_activation_backward(dry, x, x, STRUCT(gated_activation_gradients, .out = x, .gate = x, .up = x),
                                     NULL));
  OK(stile_rotary(dry, x, HALVES(9, 4), HALVES(9, 4), x,
                  STRUCT(rotary_options, .positions = INTS(8), .interleaved = 1, .inverse = 1)));
  OK(stile_embedding(dry, x, INTS(8), x, STRUCT(embedding_options, .oblivious = 1)));
  OK(stile_embedding_backward(dry, INTS(8), x, x, STRUCT(embedding_backward_options, .padding_id = &(int64_t){0})));
  OK(stile_route_to_experts(dry, x, INTS(8, 2), HALVES(4, 4, 8), INTS(8, 2)));
  OK(stile_combine_from_experts(dry, HALVES(4, 4, 8), INTS(8, 2), FLOATS(NULL, 8, 2), x));

  OK(stile_conv2d(dry, image, HALVES(8, 4, 3, 3), half,
                  STRUCT(conv2d_options, .bias = w, .stride = {2, 2}, .padding = {1, 1}, .dilation = {1, 1},
                         .groups = 2, .activation = "relu", .residual = half, .residual_first = 1)));
  OK(stile_batch_norm(dry, image, w, w, image,
                      STRUCT(batch_norm_options, .w = w, .bias = w, .eps = &eps, .activation = "relu",
                             .residual = image, .residual_first = 1)));
  OK(stile_max_pool2d(dry, image, half, STRUCT(pool2d_options, .kernel_size = {2, 2}, .ceil_mode = 1)));
  OK(stile_avg_pool2d(dry, image, half,
                      STRUCT(pool2d_options, .kernel_size = {3, 3}, .stride = {2, 2}, .padding = {1, 1},
                             .count_include_pad = &(int64_t){0})));
  OK(stile_adaptive_avg_pool2d(dry, image, half));
}

static void the_other_ops_are_planned(void) {
  stile_plan* plan;
  OK(stile_plan_create("h100", &plan));
  const stile_context* dry = STRUCT(context, .device = STILE_SIMULATOR, .backends = "hopper,portable,tile",
                                    .deterministic = 1, .tenant = "acme", .dry_run = plan);
  plan_products(dry), plan_attention(dry), plan_rows_and_images(dry);
  size_t bytes = SIZE_MAX;
  const char* json;
  OK(stile_plan_workspace_bytes(plan, &bytes));
  OK(stile_explain(plan, &json));
  REQUIRE(bytes < SIZE_MAX && strstr(json, "\"scaled_matmul\"") && strstr(json, "\"adaptive_avg_pool2d\""));
  stile_plan_destroy(plan);
}

static void a_workload_is_recorded_and_warmed(const char* path) {
  stile_recording* recording;
  stile_plan* plan;
  OK(stile_recording_create(&recording));
  OK(stile_plan_create(NULL, &plan));
  OK(stile_softmax(STRUCT(context, .device = STILE_SIMULATOR, .dry_run = plan), HALVES(4, 8), HALVES(4, 8), NULL));
  OK(stile_recording_save(recording, path));
  OK(stile_warmup(plan, 1));
  stile_plan_destroy(plan);
  stile_recording_destroy(recording);
}

int main(int argc, char** argv) {
  REQUIRE(argc == 3);
  if (strcmp(argv[1], "production") == 0) {
    OK(stile_use_policy("policy.json"));
    OK(stile_load_bundle(argv[2]));
    REQUIRE(multiply_two_numbers() == STILE_INVALID_ARGUMENT);
    return 0;
  }
  REQUIRE(stile_version() >= 100 && stile_version() >= STILE_VERSION_NUMBER);
  OK(multiply_two_numbers());
  ops_give_their_results();
  the_other_ops_are_planned();
  a_workload_is_recorded_and_warmed(argv[2]);
  return 0;
}
