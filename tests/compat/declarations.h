// What stile.h declared in version 0.1, and so what programs that are not compiled again rely on.
#include <stddef.h>
#include <stdint.h>

typedef enum stile_status {
  STILE_OK = 0,
  STILE_INVALID_ARGUMENT = 1,
  STILE_COMPILE_ERROR = 2,
  STILE_UNAVAILABLE = 3,
  STILE_DEVICE_ERROR = 4,
  STILE_NO_VERDICT = 5,
  STILE_OUT_OF_HOST_MEMORY = 6,
  STILE_OTHER_ERROR = 7
} stile_status;
int stile_version(void);
const char* stile_last_error(void);
enum stile_dtype {
  STILE_FLOAT32 = 0,
  STILE_FLOAT64 = 1,
  STILE_FLOAT16 = 2,
  STILE_INT8 = 3,
  STILE_UINT8 = 8,
  STILE_INT32 = 10,
  STILE_UINT32 = 12,
  STILE_BFLOAT16 = 14,
  STILE_INT16 = 20,
  STILE_UINT16 = 22,
  STILE_INT64 = 24,
  STILE_UINT64 = 26,
  STILE_FLOAT8_E4M3FN = 28,
  STILE_FLOAT8_E5M2 = 29,
  STILE_BOOL = 256
};
#define STILE_SIMULATOR (-1)
typedef struct stile_plan stile_plan;
typedef struct stile_context {
  size_t size;
  int32_t device;
  int32_t batch_invariant, deterministic, tune;
  void* stream;
  const char* backends;
  void* workspace;
  size_t workspace_bytes;
  stile_plan* dry_run;
  const char* tenant;
  int64_t private_mode;
} stile_context;
typedef struct stile_tensor {
  size_t size;
  void* data;
  int32_t dtype, rank;
  const int64_t* shape;
  const int64_t* strides;
} stile_tensor;
typedef struct stile_operand {
  size_t size;
  const stile_tensor* tensor;
  double number;
} stile_operand;
typedef struct stile_function {
  size_t size;
  const char* source;
  size_t operand_count;
  const stile_operand* const* operands;
} stile_function;
stile_status stile_plan_create(const char* card, stile_plan** plan);
void stile_plan_destroy(stile_plan* plan);
stile_status stile_plan_workspace_bytes(const stile_plan* plan, size_t* bytes);
stile_status stile_explain(stile_plan* plan, const char** json);
stile_status stile_warmup(const stile_plan* plan, int threads);
stile_status stile_use_policy(const char* path);
stile_status stile_load_bundle(const char* folder);
typedef struct stile_recording stile_recording;
stile_status stile_recording_create(stile_recording** recording);
void stile_recording_destroy(stile_recording* recording);
stile_status stile_recording_save(const stile_recording* recording, const char* path);
enum stile_operation { STILE_OP_N = 0, STILE_OP_T = 1, STILE_OP_C = 2 };
enum stile_compute {
  STILE_COMPUTE_16F = 64,
  STILE_COMPUTE_32F = 68,
  STILE_COMPUTE_64F = 70,
  STILE_COMPUTE_32I = 72,
  STILE_COMPUTE_32F_FAST_TF32 = 77
};
stile_status stile_gemm_ex(const stile_context* context, int transa, int transb, int m, int n, int k, const void* alpha,
                           const void* a, int a_type, int lda, const void* b, int b_type, int ldb, const void* beta,
                           void* c, int c_type, int ldc, int compute_type, int algo);
stile_status stile_gemm_strided_batched_ex(const stile_context* context, int transa, int transb, int m, int n, int k,
                                           const void* alpha, const void* a, int a_type, int lda, long long stride_a,
                                           const void* b, int b_type, int ldb, long long stride_b, const void* beta,
                                           void* c, int c_type, int ldc, long long stride_c, int batch_count,
                                           int compute_type, int algo);
typedef struct stile_matmul_options {
  size_t size;
  const stile_tensor* c;
  const double* alpha;
  double beta;
  int64_t tf32;
  const stile_function* epilogue;
} stile_matmul_options;
stile_status stile_matmul(const stile_context* context, const stile_tensor* a, const stile_tensor* b,
                          const stile_tensor* out, const stile_matmul_options* options);
typedef struct stile_linear_options {
  size_t size;
  const stile_tensor* bias;
  const char* activation;
  const stile_tensor* residual;
  int64_t tf32;
  const stile_function* epilogue;
} stile_linear_options;
stile_status stile_linear(const stile_context* context, const stile_tensor* x, const stile_tensor* w,
                          const stile_tensor* out, const stile_linear_options* options);
typedef struct stile_scaled_matmul_options {
  size_t size;
  const stile_tensor* bias;
  int64_t fast_accumulation;
  const stile_function* epilogue;
} stile_scaled_matmul_options;
stile_status stile_scaled_matmul(const stile_context* context, const stile_tensor* a, const stile_tensor* b,
                                 const stile_tensor* scale_a, const stile_tensor* scale_b, const stile_tensor* out,
                                 const stile_scaled_matmul_options* options);
typedef struct stile_grouped_matmul_options {
  size_t size;
  const stile_tensor *scale_a, *scale_b;
} stile_grouped_matmul_options;
stile_status stile_grouped_matmul(const stile_context* context, const stile_tensor* a, const stile_tensor* b,
                                  const stile_tensor* ends, const stile_tensor* out,
                                  const stile_grouped_matmul_options* options);
typedef struct stile_quantize_options {
  size_t size;
  const char* per;
} stile_quantize_options;
stile_status stile_quantize(const stile_context* context, const stile_tensor* x, const stile_tensor* out,
                            const stile_tensor* scales, const stile_quantize_options* options);
typedef struct stile_attention_options {
  size_t size;
  int64_t causal;
  const stile_tensor* mask;
  const double* scale;
  const int64_t* window;
  double softcap;
  const stile_tensor* lse;
  const stile_function* score_change;
} stile_attention_options;
stile_status stile_attention(const stile_context* context, const stile_tensor* q, const stile_tensor* k,
                             const stile_tensor* v, const stile_tensor* out, const stile_attention_options* options);
stile_status stile_varlen_attention(const stile_context* context, const stile_tensor* q, const stile_tensor* k,
                                    const stile_tensor* v, const stile_tensor* q_offsets, const stile_tensor* k_offsets,
                                    const stile_tensor* out, const stile_attention_options* options);
typedef struct stile_paged_cache {
  size_t size;
  const stile_tensor *k_pages, *v_pages, *page_table, *lengths;
  const stile_tensor *k_scale, *v_scale;
} stile_paged_cache;
stile_status stile_paged_attention(const stile_context* context, const stile_tensor* q, const stile_paged_cache* cache,
                                   const stile_tensor* q_offsets, const stile_tensor* out,
                                   const stile_attention_options* options);
stile_status stile_append_to_pages(const stile_context* context, const stile_tensor* k, const stile_tensor* v,
                                   const stile_paged_cache* cache, const stile_tensor* q_offsets);
stile_status stile_validate_pages(const stile_context* context, const stile_tensor* q, const stile_paged_cache* cache,
                                  const stile_tensor* q_offsets);
typedef struct stile_attention_gradients {
  size_t size;
  const stile_tensor *out, *lse;
  const stile_tensor *q, *k, *v;
} stile_attention_gradients;
stile_status stile_attention_backward(const stile_context* context, const stile_tensor* q, const stile_tensor* k,
                                      const stile_tensor* v, const stile_tensor* out,
                                      const stile_attention_gradients* gradients,
                                      const stile_attention_options* options);
stile_status stile_varlen_attention_backward(const stile_context* context, const stile_tensor* q, const stile_tensor* k,
                                             const stile_tensor* v, const stile_tensor* q_offsets,
                                             const stile_tensor* k_offsets, const stile_tensor* out,
                                             const stile_attention_gradients* gradients,
                                             const stile_attention_options* options);
typedef struct stile_rms_norm_options {
  size_t size;
  const double* eps;
  const stile_tensor *residual, *sum;
} stile_rms_norm_options;
stile_status stile_rms_norm(const stile_context* context, const stile_tensor* x, const stile_tensor* w,
                            const stile_tensor* out, const stile_rms_norm_options* options);
typedef struct stile_layer_norm_options {
  size_t size;
  const double* eps;
  const stile_tensor* bias;
} stile_layer_norm_options;
stile_status stile_layer_norm(const stile_context* context, const stile_tensor* x, const stile_tensor* w,
                              const stile_tensor* out, const stile_layer_norm_options* options);
typedef struct stile_rms_norm_gradients {
  size_t size;
  const stile_tensor *out, *sum;
  const stile_tensor *x, *w;
} stile_rms_norm_gradients;
stile_status stile_rms_norm_backward(const stile_context* context, const stile_tensor* x, const stile_tensor* w,
                                     const stile_rms_norm_gradients* gradients, const stile_rms_norm_options* options);
typedef struct stile_layer_norm_gradients {
  size_t size;
  const stile_tensor* out;
  const stile_tensor *x, *w, *bias;
} stile_layer_norm_gradients;
stile_status stile_layer_norm_backward(const stile_context* context, const stile_tensor* x, const stile_tensor* w,
                                       const stile_layer_norm_gradients* gradients,
                                       const stile_layer_norm_options* options);
typedef struct stile_softmax_options {
  size_t size;
  const int64_t* axis;
} stile_softmax_options;
stile_status stile_softmax(const stile_context* context, const stile_tensor* x, const stile_tensor* out,
                           const stile_softmax_options* options);
stile_status stile_softmax_backward(const stile_context* context, const stile_tensor* out, const stile_tensor* grad_out,
                                    const stile_tensor* grad_x, const stile_softmax_options* options);
typedef struct stile_conv2d_options {
  size_t size;
  const stile_tensor* bias;
  int64_t stride[2], padding[2], dilation[2];
  int64_t groups;
  const char* activation;
  const stile_tensor* residual;
  int64_t residual_first;
} stile_conv2d_options;
stile_status stile_conv2d(const stile_context* context, const stile_tensor* x, const stile_tensor* w,
                          const stile_tensor* out, const stile_conv2d_options* options);
typedef struct stile_pool2d_options {
  size_t size;
  int64_t kernel_size[2], stride[2];
  int64_t padding[2], dilation[2];
  int64_t ceil_mode;
  const int64_t* count_include_pad;
} stile_pool2d_options;
stile_status stile_max_pool2d(const stile_context* context, const stile_tensor* x, const stile_tensor* out,
                              const stile_pool2d_options* options);
stile_status stile_avg_pool2d(const stile_context* context, const stile_tensor* x, const stile_tensor* out,
                              const stile_pool2d_options* options);
stile_status stile_adaptive_avg_pool2d(const stile_context* context, const stile_tensor* x, const stile_tensor* out);
typedef struct stile_batch_norm_options {
  size_t size;
  const stile_tensor *w, *bias;
  const double* eps;
  const char* activation;
  const stile_tensor* residual;
  int64_t residual_first;
} stile_batch_norm_options;
stile_status stile_batch_norm(const stile_context* context, const stile_tensor* x, const stile_tensor* mean,
                              const stile_tensor* var, const stile_tensor* out,
                              const stile_batch_norm_options* options);
typedef struct stile_gated_activation_options {
  size_t size;
  const char* activation;
} stile_gated_activation_options;
stile_status stile_gated_activation(const stile_context* context, const stile_tensor* gate, const stile_tensor* up,
                                    const stile_tensor* out, const stile_gated_activation_options* options);
typedef struct stile_gated_activation_gradients {
  size_t size;
  const stile_tensor* out;
  const stile_tensor *gate, *up;
} stile_gated_activation_gradients;
stile_status stile_gated_activation_backward(const stile_context* context, const stile_tensor* gate,
                                             const stile_tensor* up, const stile_gated_activation_gradients* gradients,
                                             const stile_gated_activation_options* options);
typedef struct stile_rotary_options {
  size_t size;
  const stile_tensor* positions;
  int64_t interleaved, inverse;
} stile_rotary_options;
stile_status stile_rotary(const stile_context* context, const stile_tensor* x, const stile_tensor* cos,
                          const stile_tensor* sin, const stile_tensor* out, const stile_rotary_options* options);
typedef struct stile_embedding_options {
  size_t size;
  int64_t oblivious;
} stile_embedding_options;
stile_status stile_embedding(const stile_context* context, const stile_tensor* table, const stile_tensor* ids,
                             const stile_tensor* out, const stile_embedding_options* options);
typedef struct stile_embedding_backward_options {
  size_t size;
  const int64_t* padding_id;
} stile_embedding_backward_options;
stile_status stile_embedding_backward(const stile_context* context, const stile_tensor* ids,
                                      const stile_tensor* grad_out, const stile_tensor* grad_table,
                                      const stile_embedding_backward_options* options);
stile_status stile_route_to_experts(const stile_context* context, const stile_tensor* x, const stile_tensor* choices,
                                    const stile_tensor* batch, const stile_tensor* slots);
stile_status stile_combine_from_experts(const stile_context* context, const stile_tensor* batch,
                                        const stile_tensor* slots, const stile_tensor* weights,
                                        const stile_tensor* out);
stile_status stile_scrub_pages(const stile_context* context, const stile_tensor* k_pages, const stile_tensor* v_pages,
                               const stile_tensor* page_ids);
