// A card whose memory is the host's: the driver, cuBLASLt and cuDNN, as far as the vendor backend uses them. It is
// compiled against NVIDIA's headers, so Stile's own declarations meet the real types and numbers. It computes in plain
// loops, checks what the real libraries document that they check, and runs no kernel but the backend's copy.
#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>
#include <stdlib.h>
#include <string.h>

#undef NDEBUG
#include <assert.h>

#include "stile/stile.h"

// A caller of cuBLAS may pass its constants to stile.h.
#define SAME(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), #ours)
SAME(STILE_FLOAT16, CUDA_R_16F);
SAME(STILE_BFLOAT16, CUDA_R_16BF);
SAME(STILE_FLOAT32, CUDA_R_32F);
SAME(STILE_FLOAT64, CUDA_R_64F);
SAME(STILE_INT8, CUDA_R_8I);
SAME(STILE_INT32, CUDA_R_32I);
SAME(STILE_INT64, CUDA_R_64I);
SAME(STILE_FLOAT8_E4M3FN, CUDA_R_8F_E4M3);
SAME(STILE_FLOAT8_E5M2, CUDA_R_8F_E5M2);
SAME(STILE_OP_N, CUBLAS_OP_N);
SAME(STILE_OP_T, CUBLAS_OP_T);
SAME(STILE_OP_C, CUBLAS_OP_C);
SAME(STILE_COMPUTE_16F, CUBLAS_COMPUTE_16F);
SAME(STILE_COMPUTE_32F, CUBLAS_COMPUTE_32F);
SAME(STILE_COMPUTE_64F, CUBLAS_COMPUTE_64F);
SAME(STILE_COMPUTE_32I, CUBLAS_COMPUTE_32I);
SAME(STILE_COMPUTE_32F_FAST_TF32, CUBLAS_COMPUTE_32F_FAST_TF32);

// What the tests read.
void* mock_last_stream;
int mock_context_id, mock_synchronizations, mock_last_compute, mock_next_status;

// ---- The driver

static _Thread_local int contexts;

CUresult cuInit(unsigned flags) { return 0; }
CUresult cuDriverGetVersion(int* version) { return *version = 13000, 0; }
CUresult cuGetErrorName(CUresult error, const char** name) { return *name = "MOCK", 0; }
CUresult cuGetErrorString(CUresult error, const char** text) { return *text = "the mock lacks this", 0; }
CUresult cuDeviceGetCount(int* count) { return *count = 1, 0; }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return *device = ordinal, 0; }
CUresult cuDeviceGetName(char* name, int length, CUdevice device) { return strcpy(name, "mock"), 0; }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
  *value = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR   ? 8
           : which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? 0
                                                                   : 65536;
  return 0;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) { return *context = (CUcontext)1, 0; }
CUresult cuCtxGetCurrent(CUcontext* context) { return *context = (CUcontext)(size_t)(contexts > 0), 0; }
CUresult cuCtxGetId(CUcontext context, unsigned long long* id) { return *id = mock_context_id, contexts == 0; }
CUresult cuCtxGetDevice(CUdevice* device) { return *device = 0, 0; }
CUresult cuCtxPushCurrent(CUcontext context) { return ++contexts, 0; }
CUresult cuCtxPopCurrent(CUcontext* context) { return --contexts, 0; }
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) { return 0; }
CUresult cuStreamCreate(CUstream* stream, unsigned flags) { return *stream = malloc(1), 0; }
CUresult cuStreamDestroy(CUstream stream) { return free(stream), 0; }
CUresult cuStreamSynchronize(CUstream stream) { return ++mock_synchronizations, 0; }
CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) { return posix_memalign((void**)address, 256, bytes); }
CUresult cuMemFree(CUdeviceptr address) { return free((void*)address), 0; }
CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) { return *pool = (CUmemoryPool)1, 0; }
CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute which, void* value) { return 0; }
CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool pool, CUstream stream) {
  cuMemAlloc(address, bytes);
  return memset((void*)*address, 0xFF, bytes < 65536 ? bytes : 65536), 0;
}
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) { return cuMemFree(address); }
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) { return memcpy((void*)to, from, bytes), 0; }
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) { return memcpy(to, (void*)from, bytes), 0; }
CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t bytes) { return memset((void*)to, value, bytes), 0; }

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  return cuMemsetD8(to, value, bytes);
}

struct Copy {
  const char* from;
  char* to;
  long long elements, shape[4], from_strides[4], to_strides[4];
};

CUresult cuLibraryLoadData(CUlibrary* library, const void* code, CUjit_option* options, void** values, unsigned count,
                           CUlibraryOption* library_options, void** library_values, unsigned library_count) {
  return *library = (CUlibrary)1, 0;
}
CUresult cuLibraryUnload(CUlibrary library) { return 0; }
// A kernel's handle is the size of the elements that it copies.
CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  if (strncmp(name, "stile_copy_", 11) != 0) return CUDA_ERROR_NOT_SUPPORTED;
  return *kernel = (CUkernel)strtol(name + 11, NULL, 10), 0;
}
CUresult cuKernelGetAttribute(int* value, CUfunction_attribute which, CUkernel kernel, CUdevice device) {
  return *value = which == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK ? 1024 : 0, 0;
}
CUresult cuKernelSetAttribute(CUfunction_attribute which, int value, CUkernel kernel, CUdevice device) { return 0; }
CUresult cuKernelGetParamInfo(CUkernel kernel, size_t index, size_t* offset, size_t* bytes) {
  return *bytes = sizeof(struct Copy), 0;
}
CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction kernel, void** parameters, void** extra) {
  const struct Copy* copy = parameters[0];
  const long long size = (long long)kernel, zero = 0;
  for (long long i = 0; i < copy->elements; ++i) {
    long long rest = i, from = 0, to = 0;
    for (int axis = 3; axis >= 0; rest /= copy->shape[axis--]) {
      from += rest % copy->shape[axis] * copy->from_strides[axis];
      to += rest % copy->shape[axis] * copy->to_strides[axis];
    }
    memcpy(copy->to + to * size, copy->from ? copy->from + from * size : (const char*)&zero, size);
  }
  return 0;
}

// ---- Numbers

static double get(const void* data, cudaDataType type, long long index) {
  if (type == CUDA_R_64F) return ((const double*)data)[index];
  if (type == CUDA_R_32F) return ((const float*)data)[index];
  if (type == CUDA_R_16F) return ((const _Float16*)data)[index];
  assert(type == CUDA_R_16BF);
  const union {
    uint32_t bits;
    float value;
  } wide = {(uint32_t)((const uint16_t*)data)[index] << 16};
  return wide.value;
}

static void put(void* data, cudaDataType type, long long index, double value) {
  const union {
    float value;
    uint32_t bits;
  } wide = {(float)value};
  if (type == CUDA_R_64F) ((double*)data)[index] = value;
  if (type == CUDA_R_32F) ((float*)data)[index] = wide.value;
  if (type == CUDA_R_16F) ((_Float16*)data)[index] = (_Float16)value;
  if (type == CUDA_R_16BF) ((uint16_t*)data)[index] = (wide.bits + 0x7FFF + (wide.bits >> 16 & 1)) >> 16;
}

#define NEW(place, type, ...) (*(type**)(place) = memcpy(malloc(sizeof(type)), &(type){__VA_ARGS__}, sizeof(type)), 0)
#define SET(field) (assert(bytes == sizeof(field)), memcpy(&(field), value, bytes), 0)

// ---- cuBLASLt

typedef struct {
  cudaDataType type;
  int64_t rows, columns, pitch;
  int32_t batches;
  int64_t step;
} Layout;

typedef struct {
  cublasComputeType_t compute;
  cudaDataType scale;
  int32_t transposed[2];
  uint32_t epilogue;
  const void* bias;
} Product;

typedef struct {
  uint32_t alignments[4], reductions;
  uint64_t workspace;
} Preference;

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return *handle = (cublasLtHandle_t)(mock_context_id + 1L), contexts == 0;
}
const char* cublasLtGetStatusString(cublasStatus_t status) { return "the mock was told to fail"; }
cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t pitch) {
  assert(rows > 0 && columns > 0 && pitch >= (int64_t)rows);
  return NEW(layout, Layout, type, rows, columns, pitch, 1);
}
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t which,
                                                const void* value, size_t bytes) {
  if (which == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return SET(((Layout*)layout)->batches);
  if (which == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET) return SET(((Layout*)layout)->step);
  return CUBLAS_STATUS_INVALID_VALUE;
}
cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* product, cublasComputeType_t compute,
                                        cudaDataType scale) {
  assert(scale == (compute == CUBLAS_COMPUTE_64F ? CUDA_R_64F : CUDA_R_32F));
  return NEW(product, Product, compute, scale);
}
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t given, cublasLtMatmulDescAttributes_t which,
                                              const void* value, size_t bytes) {
  Product* product = (Product*)given;
  if (which == CUBLASLT_MATMUL_DESC_TRANSA) return SET(product->transposed[0]);
  if (which == CUBLASLT_MATMUL_DESC_TRANSB) return SET(product->transposed[1]);
  if (which == CUBLASLT_MATMUL_DESC_EPILOGUE) return SET(product->epilogue);
  if (which == CUBLASLT_MATMUL_DESC_BIAS_POINTER) return SET(product->bias);
  return CUBLAS_STATUS_INVALID_VALUE;
}
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return NEW(preference, Preference, {256, 256, 256, 256}, CUBLASLT_REDUCTION_SCHEME_MASK);
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t given,
                                                    cublasLtMatmulPreferenceAttributes_t which, const void* value,
                                                    size_t bytes) {
  Preference* preference = (Preference*)given;
  if (which == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) return SET(preference->workspace);
  if (which == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK) return SET(preference->reductions);
  assert(which >= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES && which <= CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES);
  return SET(preference->alignments[which - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES]);
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return free(layout), 0; }
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t product) { return free(product), 0; }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) { return free(preference), 0; }

// The algorithm relies on all that the preference promised.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t product,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int* found) {
  memset(results, 0, sizeof *results);
  memcpy(&results->algo, preference, sizeof(Preference));
  return *found = 1, 0;
}

static double element(const void* data, const Layout* layout, int transposed, int batch, int64_t row, int64_t column) {
  assert((transposed ? column : row) < layout->rows && (transposed ? row : column) < layout->columns);
  return get(data, layout->type,
             batch * layout->step + (transposed ? column + row * layout->pitch : row + column * layout->pitch));
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t given, const void* alpha, const void* a,
                              cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout,
                              const void* beta, const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  if (mock_next_status != 0) return mock_next_status;
  const Product* product = (Product*)given;
  const Layout* layouts[] = {(Layout*)a_layout, (Layout*)b_layout, (Layout*)c_layout, (Layout*)d_layout};
  const Layout* out = layouts[3];
  const void* addresses[] = {a, b, c, d};
  const Preference* promised = (const Preference*)algorithm;
  assert(contexts > 0 && workspace && workspace_bytes >= promised->workspace && layouts[2]->type == out->type);
  assert((long)handle == mock_context_id + 1L && (c != d || c_layout == d_layout));
  assert(promised->reductions == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  for (int i = 0; i < 4; ++i) {
    assert((size_t)addresses[i] % promised->alignments[i] == 0 && layouts[i]->batches == out->batches &&
           layouts[i]->step >= 0);
  }
  mock_last_stream = stream, mock_last_compute = product->compute;
  const int64_t depth = product->transposed[0] == CUBLAS_OP_T ? layouts[0]->rows : layouts[0]->columns;
  for (int64_t i = 0; i < out->batches * out->rows * out->columns; ++i) {
    const int64_t row = i % out->rows, column = i / out->rows % out->columns, batch = i / out->rows / out->columns;
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k) {
      sum += element(a, layouts[0], product->transposed[0], batch, row, k) *
             element(b, layouts[1], product->transposed[1], batch, k, column);
    }
    sum *= get(alpha, product->scale, 0);
    if (get(beta, product->scale, 0) != 0)
      sum += get(beta, product->scale, 0) * element(c, layouts[2], 0, batch, row, column);
    if (product->epilogue == CUBLASLT_EPILOGUE_BIAS) sum += get(product->bias, out->type, row);
    put(d, out->type, batch * out->step + row + column * out->pitch, sum);
  }
  return 0;
}

// ---- cuDNN

typedef struct {
  cudaDataType type;
  int last, n, c, h, w;
} Tensor;

typedef struct {
  int pad_h, pad_w, step_h, step_w, dilation_h, dilation_w, groups;
} Convolution;

static int describe(void* tensor, cudnnTensorFormat_t format, cudnnDataType_t type, int n, int c, int h, int w) {
  const cudaDataType types[] = {[CUDNN_DATA_FLOAT] = CUDA_R_32F,
                                [CUDNN_DATA_DOUBLE] = CUDA_R_64F,
                                [CUDNN_DATA_HALF] = CUDA_R_16F,
                                [CUDNN_DATA_BFLOAT16] = CUDA_R_16BF};
  return *(Tensor*)tensor = (Tensor){types[type], format == CUDNN_TENSOR_NHWC, n, c, h, w}, 0;
}

static int place(const Tensor* t, int n, int c, int h, int w) {
  return t->last ? ((n * t->h + h) * t->w + w) * t->c + c : ((n * t->c + c) * t->h + h) * t->w + w;
}

static double factor(const void* address, const Tensor* tensor) {
  return get(address, tensor->type == CUDA_R_64F ? CUDA_R_64F : CUDA_R_32F, 0);
}

#define FOR_EACH(t)                    \
  for (int n = 0; n < (t)->n; ++n)     \
    for (int c = 0; c < (t)->c; ++c)   \
      for (int h = 0; h < (t)->h; ++h) \
        for (int w = 0; w < (t)->w; ++w)

// out = alpha * value + beta * out, where a beta of 0 does not read.
static void blend(const void* alpha, double value, const void* beta, const Tensor* tensor, void* out, int index) {
  const double kept = factor(beta, tensor) == 0 ? 0 : factor(beta, tensor) * get(out, tensor->type, index);
  put(out, tensor->type, index, factor(alpha, tensor) * value + kept);
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) { return *handle = (cudnnHandle_t)1, contexts == 0; }
const char* cudnnGetErrorString(cudnnStatus_t status) { return "the mock was told to fail"; }
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) { return mock_last_stream = stream, 0; }
cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* tensor) { return NEW(tensor, Tensor, 0); }
cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* filter) { return NEW(filter, Tensor, 0); }
cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* made) { return NEW(made, Convolution, 0); }
cudnnStatus_t cudnnCreateActivationDescriptor(cudnnActivationDescriptor_t* made) { return NEW(made, int, 0); }
cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensor) { return free(tensor), 0; }
cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filter) { return free(filter), 0; }
cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t made) { return free(made), 0; }
cudnnStatus_t cudnnDestroyActivationDescriptor(cudnnActivationDescriptor_t made) { return free(made), 0; }
cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
  return describe(tensor, format, type, n, c, h, w);
}
cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
  return describe(filter, format, type, k, c, h, w);
}
cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t made, int pad_h, int pad_w, int u, int v,
                                              int dilation_h, int dilation_w, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t sums) {
  assert(mode == CUDNN_CROSS_CORRELATION && (sums == CUDNN_DATA_FLOAT || sums == CUDNN_DATA_DOUBLE));
  return *(Convolution*)made = (Convolution){pad_h, pad_w, u, v, dilation_h, dilation_w, 1}, 0;
}
cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t made, int groups) {
  return ((Convolution*)made)->groups = groups, 0;
}
cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t made, cudnnMathType_t math) {
  return assert(math == CUDNN_FMA_MATH || math == CUDNN_TENSOR_OP_MATH), 0;
}
cudnnStatus_t cudnnSetActivationDescriptor(cudnnActivationDescriptor_t made, cudnnActivationMode_t mode,
                                           cudnnNanPropagation_t nan, double limit) {
  return assert(mode == CUDNN_ACTIVATION_RELU && nan == CUDNN_PROPAGATE_NAN), 0;
}

// Like the real one, the algorithm with indices takes no dilation of some tensors.
static int supports(cudnnConvolutionDescriptor_t convolution, cudnnConvolutionFwdAlgo_t algorithm) {
  return algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM ||
         (algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM &&
          ((Convolution*)convolution)->dilation_h == 1);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t handle, cudnnTensorDescriptor_t x,
                                                      cudnnFilterDescriptor_t filter,
                                                      cudnnConvolutionDescriptor_t convolution,
                                                      cudnnTensorDescriptor_t out, cudnnConvolutionFwdAlgo_t algorithm,
                                                      size_t* bytes) {
  return *bytes = 4096, supports(convolution, algorithm) ? 0 : CUDNN_STATUS_NOT_SUPPORTED;
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t x_tensor,
                                      const void* x, cudnnFilterDescriptor_t filter, const void* weights,
                                      cudnnConvolutionDescriptor_t convolution, cudnnConvolutionFwdAlgo_t algorithm,
                                      void* workspace, size_t workspace_bytes, const void* beta,
                                      cudnnTensorDescriptor_t out_tensor, void* out) {
  const Tensor *in = (Tensor*)x_tensor, *taps = (Tensor*)filter, *to = (Tensor*)out_tensor;
  const Convolution* by = (Convolution*)convolution;
  assert(contexts > 0 && workspace && supports(convolution, algorithm) && in->c == taps->c * by->groups);
  FOR_EACH(to) {
    double sum = 0;
    for (int i = 0; i < taps->c * taps->h * taps->w; ++i) {
      const int s = i % taps->w, r = i / taps->w % taps->h, channel = i / taps->w / taps->h;
      const int row = h * by->step_h - by->pad_h + r * by->dilation_h,
                column = w * by->step_w - by->pad_w + s * by->dilation_w;
      if (row < 0 || row >= in->h || column < 0 || column >= in->w) continue;
      sum += get(x, in->type, place(in, n, c / (to->c / by->groups) * taps->c + channel, row, column)) *
             get(weights, in->type, place(taps, c, channel, r, s));
    }
    blend(alpha, sum, beta, to, out, place(to, n, c, h, w));
  }
  return 0;
}

cudnnStatus_t cudnnAddTensor(cudnnHandle_t handle, const void* alpha, cudnnTensorDescriptor_t bias_tensor,
                             const void* bias, const void* beta, cudnnTensorDescriptor_t out_tensor, void* out) {
  const Tensor *from = (Tensor*)bias_tensor, *to = (Tensor*)out_tensor;
  assert(from->c == to->c && from->n * from->h * from->w == 1);
  FOR_EACH(to) blend(alpha, get(bias, from->type, c), beta, to, out, place(to, n, c, h, w));
  return 0;
}

cudnnStatus_t cudnnActivationForward(cudnnHandle_t handle, cudnnActivationDescriptor_t activation, const void* alpha,
                                     cudnnTensorDescriptor_t x_tensor, const void* x, const void* beta,
                                     cudnnTensorDescriptor_t out_tensor, void* out) {
  const Tensor *from = (Tensor*)x_tensor, *to = (Tensor*)out_tensor;
  FOR_EACH(to) {
    const double value = get(x, from->type, place(from, n, c, h, w));
    blend(alpha, value < 0 ? 0 : value, beta, to, out, place(to, n, c, h, w));
  }
  return 0;
}
