// Stile for C99, and for any language that can call it. See docs/c-api.md; the ops are those of the C++ headers.
//
// Each struct starts with its own `size`, which the caller sets to its sizeof. In every other field zero is the
// default. Later versions add fields only at the end, so a program need not be compiled again. A context or options may
// be NULL, for all defaults. Every function may be called from several threads at once, and keeps no pointer. A plan or
// a recording is for one thread at a time.
#ifndef STILE_STILE_H
#define STILE_STILE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-use-using)

typedef enum stile_status {
  STILE_OK = 0,
  STILE_INVALID_ARGUMENT = 1,  // or no backend serves the call; nothing was launched or written
  STILE_COMPILE_ERROR = 2,
  STILE_UNAVAILABLE = 3,   // a driver, library or card is missing
  STILE_DEVICE_ERROR = 4,  // the driver failed a call, or a kernel faulted
  STILE_NO_VERDICT = 5,    // the simulator lacks an instruction, or reached a limit
  STILE_OUT_OF_HOST_MEMORY = 6,
  STILE_OTHER_ERROR = 7
} stile_status;

// 10000 * major + 100 * minor + patch: of this header, and of the library that is loaded.
#define STILE_VERSION_NUMBER 100
int stile_version(void);

// Why this thread's last call failed, or "" if it did not. The text lasts until the thread's next call.
const char* stile_last_error(void);

// The numbers are cudaDataType's, which may be passed in their place.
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

// As a device: tensors are in host memory, and the simulator runs the call before it returns.
#define STILE_SIMULATOR (-1)

typedef struct stile_plan stile_plan;

typedef struct stile_context {
  size_t size;
  int32_t device;                                // a CUDA ordinal, or STILE_SIMULATOR
  int32_t batch_invariant, deterministic, tune;  // as in stile::Context
  void* stream;                                  // a cudaStream_t
  const char* backends;                          // those to ask, in order: "hopper,portable"
  void* workspace;                               // on the card, aligned to 256 bytes, in place of Stile's own
  size_t workspace_bytes;
  stile_plan* dry_run;  // if set, a call only checks its arguments and adds to this plan
  const char* tenant;
  int64_t private_mode;
} stile_context;

typedef struct stile_tensor {
  size_t size;
  void* data;
  int32_t dtype, rank;
  const int64_t* shape;
  const int64_t* strides;  // in elements; NULL for row-major
} stile_tensor;

// An operand of a function of the caller's own: the tensor, or if that is NULL, the number.
typedef struct stile_operand {
  size_t size;
  const stile_tensor* tensor;
  double number;
} stile_operand;

// CUDA C++ that is fused into an op, as stile::Epilogue and stile::ScoreChange describe.
typedef struct stile_function {
  size_t size;
  const char* source;
  size_t operand_count;
  const stile_operand* const* operands;
} stile_function;

// ---- Dry runs: see explain.hpp and warmup.hpp

// With NULL, calls are planned for their own device. With a card, such as "a100" or "" for this machine's, they are
// planned for that one and every backend is asked, as stile_explain needs.
stile_status stile_plan_create(const char* card, stile_plan** plan);
void stile_plan_destroy(stile_plan* plan);
// The most that any one of its calls needs.
stile_status stile_plan_workspace_bytes(const stile_plan* plan, size_t* bytes);
// As `stile explain --json` prints it. The text lasts until the plan is explained again or destroyed.
stile_status stile_explain(stile_plan* plan, const char** json);
// Compiles and loads the plan's kernels; for a plan with a card, only compiles them. With 0 threads, one for each core.
stile_status stile_warmup(const stile_plan* plan, int threads);

// ---- Policies and bundles: see policy.hpp and bundle.hpp

stile_status stile_use_policy(const char* path);
stile_status stile_load_bundle(const char* folder);

// Until it is destroyed, it notes the kernels that any thread needs.
typedef struct stile_recording stile_recording;

stile_status stile_recording_create(stile_recording** recording);
void stile_recording_destroy(stile_recording* recording);
// Writes a workload file, for `stile bundle`.
stile_status stile_recording_save(const stile_recording* recording, const char* path);

// ---- A product with the arguments of cublasGemmEx

// The numbers are cublasOperation_t's and cublasComputeType_t's, which may be passed in their place.
enum stile_operation { STILE_OP_N = 0, STILE_OP_T = 1, STILE_OP_C = 2 };
enum stile_compute {
  STILE_COMPUTE_16F = 64,  // alpha and beta are float16; sums are float32 all the same
  STILE_COMPUTE_32F = 68,
  STILE_COMPUTE_64F = 70,
  STILE_COMPUTE_32I = 72,
  STILE_COMPUTE_32F_FAST_TF32 = 77
};

// C = alpha * op(A) * op(B) + beta * C, for column-major matrices. alpha and beta are in host memory, and have the
// compute type. `algo` is ignored.
stile_status stile_gemm_ex(const stile_context* context, int transa, int transb, int m, int n, int k, const void* alpha,
                           const void* a, int a_type, int lda, const void* b, int b_type, int ldb, const void* beta,
                           void* c, int c_type, int ldc, int compute_type, int algo);

stile_status stile_gemm_strided_batched_ex(const stile_context* context, int transa, int transb, int m, int n, int k,
                                           const void* alpha, const void* a, int a_type, int lda, long long stride_a,
                                           const void* b, int b_type, int ldb, long long stride_b, const void* beta,
                                           void* c, int c_type, int ldc, long long stride_c, int batch_count,
                                           int compute_type, int algo);

// ---- Products: see matmul.hpp and quantize.hpp

typedef struct stile_matmul_options {
  size_t size;
  const stile_tensor* c;
  const double* alpha;  // NULL for 1
  double beta;
  int64_t tf32;
  const stile_function* epilogue;
} stile_matmul_options;

stile_status stile_matmul(const stile_context* context, const stile_tensor* a, const stile_tensor* b,
                          const stile_tensor* out, const stile_matmul_options* options);

typedef struct stile_linear_options {
  size_t size;
  const stile_tensor* bias;
  const char* activation;  // "relu", "gelu", "gelu_tanh", "silu" or "swiglu"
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
  const char* per;  // "tensor", "row", "1x128" or "128x128"; NULL for "row"
} stile_quantize_options;

stile_status stile_quantize(const stile_context* context, const stile_tensor* x, const stile_tensor* out,
                            const stile_tensor* scales, const stile_quantize_options* options);

// ---- Attention: see attention.hpp and attention_backward.hpp

typedef struct stile_attention_options {
  size_t size;
  int64_t causal;
  const stile_tensor* mask;
  const double* scale;    // NULL for 1 / sqrt(D)
  const int64_t* window;  // the keys seen to the left and to the right; -1 for no limit
  double softcap;         // 0 for none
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
  const stile_tensor *k_scale, *v_scale;  // NULL for 1
} stile_paged_cache;

// q_offsets may be NULL, for one token a request.
stile_status stile_paged_attention(const stile_context* context, const stile_tensor* q, const stile_paged_cache* cache,
                                   const stile_tensor* q_offsets, const stile_tensor* out,
                                   const stile_attention_options* options);

stile_status stile_append_to_pages(const stile_context* context, const stile_tensor* k, const stile_tensor* v,
                                   const stile_paged_cache* cache, const stile_tensor* q_offsets);

stile_status stile_validate_pages(const stile_context* context, const stile_tensor* q, const stile_paged_cache* cache,
                                  const stile_tensor* q_offsets);

typedef struct stile_attention_gradients {
  size_t size;
  const stile_tensor *out, *lse;  // read; lse may be NULL
  const stile_tensor *q, *k, *v;  // written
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

// ---- Norms and softmax: see rowwise.hpp. Each w may be NULL.

typedef struct stile_rms_norm_options {
  size_t size;
  const double* eps;  // NULL for 1e-6
  const stile_tensor *residual, *sum;
} stile_rms_norm_options;

stile_status stile_rms_norm(const stile_context* context, const stile_tensor* x, const stile_tensor* w,
                            const stile_tensor* out, const stile_rms_norm_options* options);

typedef struct stile_layer_norm_options {
  size_t size;
  const double* eps;  // NULL for 1e-5
  const stile_tensor* bias;
} stile_layer_norm_options;

stile_status stile_layer_norm(const stile_context* context, const stile_tensor* x, const stile_tensor* w,
                              const stile_tensor* out, const stile_layer_norm_options* options);

typedef struct stile_rms_norm_gradients {
  size_t size;
  const stile_tensor *out, *sum;  // read; sum may be NULL
  const stile_tensor *x, *w;      // written
} stile_rms_norm_gradients;

stile_status stile_rms_norm_backward(const stile_context* context, const stile_tensor* x, const stile_tensor* w,
                                     const stile_rms_norm_gradients* gradients, const stile_rms_norm_options* options);

typedef struct stile_layer_norm_gradients {
  size_t size;
  const stile_tensor* out;           // read
  const stile_tensor *x, *w, *bias;  // written; bias may be NULL
} stile_layer_norm_gradients;

stile_status stile_layer_norm_backward(const stile_context* context, const stile_tensor* x, const stile_tensor* w,
                                       const stile_layer_norm_gradients* gradients,
                                       const stile_layer_norm_options* options);

typedef struct stile_softmax_options {
  size_t size;
  const int64_t* axis;  // NULL for the last
} stile_softmax_options;

stile_status stile_softmax(const stile_context* context, const stile_tensor* x, const stile_tensor* out,
                           const stile_softmax_options* options);

stile_status stile_softmax_backward(const stile_context* context, const stile_tensor* out, const stile_tensor* grad_out,
                                    const stile_tensor* grad_x, const stile_softmax_options* options);

// ---- Convolution: see conv.hpp

typedef struct stile_conv2d_options {
  size_t size;
  const stile_tensor* bias;
  int64_t stride[2], padding[2], dilation[2];  // along H and W; a stride or dilation of 0 counts as 1
  int64_t groups;                              // likewise
  const char* activation;
  const stile_tensor* residual;
  int64_t residual_first;
} stile_conv2d_options;

stile_status stile_conv2d(const stile_context* context, const stile_tensor* x, const stile_tensor* w,
                          const stile_tensor* out, const stile_conv2d_options* options);

// ---- Pooling: see pooling.hpp

typedef struct stile_pool2d_options {
  size_t size;
  int64_t kernel_size[2], stride[2];  // along H and W; a stride of 0 counts as the kernel's size
  int64_t padding[2], dilation[2];    // a dilation of 0 counts as 1
  int64_t ceil_mode;
  const int64_t* count_include_pad;  // NULL for true
} stile_pool2d_options;

stile_status stile_max_pool2d(const stile_context* context, const stile_tensor* x, const stile_tensor* out,
                              const stile_pool2d_options* options);

stile_status stile_avg_pool2d(const stile_context* context, const stile_tensor* x, const stile_tensor* out,
                              const stile_pool2d_options* options);

stile_status stile_adaptive_avg_pool2d(const stile_context* context, const stile_tensor* x, const stile_tensor* out);

// ---- Batch norm, gated activations and rotary embedding: see pointwise.hpp

typedef struct stile_batch_norm_options {
  size_t size;
  const stile_tensor *w, *bias;
  const double* eps;  // NULL for 1e-5
  const char* activation;
  const stile_tensor* residual;
  int64_t residual_first;
} stile_batch_norm_options;

stile_status stile_batch_norm(const stile_context* context, const stile_tensor* x, const stile_tensor* mean,
                              const stile_tensor* var, const stile_tensor* out,
                              const stile_batch_norm_options* options);

typedef struct stile_gated_activation_options {
  size_t size;
  const char* activation;  // NULL for "silu"
} stile_gated_activation_options;

stile_status stile_gated_activation(const stile_context* context, const stile_tensor* gate, const stile_tensor* up,
                                    const stile_tensor* out, const stile_gated_activation_options* options);

typedef struct stile_gated_activation_gradients {
  size_t size;
  const stile_tensor* out;        // read
  const stile_tensor *gate, *up;  // written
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

// ---- Embedding, expert routing and the scrubbing of pages: see lookup.hpp

typedef struct stile_embedding_options {
  size_t size;
  int64_t oblivious;
} stile_embedding_options;

stile_status stile_embedding(const stile_context* context, const stile_tensor* table, const stile_tensor* ids,
                             const stile_tensor* out, const stile_embedding_options* options);

typedef struct stile_embedding_backward_options {
  size_t size;
  const int64_t* padding_id;  // NULL for none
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

// NOLINTEND(modernize-use-using)

#ifdef __cplusplus
}
#endif

#endif
