// The functions of cuBLAS, cuFFT and cuRAND that need no device. The others are written from the table of calls.

#define REAL_CURAND_FUNCTION(name, parameters, arguments) \
    curandStatus_t name parameters { return ((decltype(&name))real_function(REAL_CURAND, #name))arguments; }

extern "C" {

#ifdef CUBLAS_VERSION
cublasStatus_t cublasGetVersion(cublasHandle_t, int* version) { return *version = CUBLAS_VERSION, CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasGetProperty(libraryPropertyType part, int* value) {
    *value = part == MAJOR_VERSION ? CUBLAS_VER_MAJOR : part == MINOR_VERSION ? CUBLAS_VER_MINOR : CUBLAS_VER_PATCH;
    return CUBLAS_STATUS_SUCCESS;
}

#define EACH_STATUS(entry)                                                                                   \
    entry(SUCCESS, "success") entry(NOT_INITIALIZED, "the library was not initialized")                      \
    entry(ALLOC_FAILED, "an allocation failed") entry(INVALID_VALUE, "an argument has an invalid value")     \
    entry(ARCH_MISMATCH, "the device lacks a feature") entry(MAPPING_ERROR, "a copy failed")                 \
    entry(EXECUTION_FAILED, "the work failed on the device") entry(INTERNAL_ERROR, "an internal error")      \
    entry(NOT_SUPPORTED, "that is not supported") entry(LICENSE_ERROR, "a licence is needed")

const char* cublasGetStatusName(cublasStatus_t status) {
#define STATUS_NAME(name, text) if (status == CUBLAS_STATUS_##name) return "CUBLAS_STATUS_" #name;
    EACH_STATUS(STATUS_NAME) return "<unknown>";
}

const char* cublasGetStatusString(cublasStatus_t status) {
#define STATUS_TEXT(name, text) if (status == CUBLAS_STATUS_##name) return text;
    EACH_STATUS(STATUS_TEXT) return "<unknown>";
}
#endif

#ifdef CUFFT_VERSION
cufftResult cufftGetVersion(int* version) { return *version = CUFFT_VERSION, CUFFT_SUCCESS; }
#endif

#ifdef CURAND_VERSION
REAL_CURAND_FUNCTION(curandGetVersion, (int* version), (version))
REAL_CURAND_FUNCTION(curandGetDirectionVectors32, (curandDirectionVectors32_t** vectors, curandDirectionVectorSet_t set),
                     (vectors, set))
REAL_CURAND_FUNCTION(curandGetDirectionVectors64, (curandDirectionVectors64_t** vectors, curandDirectionVectorSet_t set),
                     (vectors, set))
REAL_CURAND_FUNCTION(curandGetScrambleConstants32, (unsigned** constants), (constants))
REAL_CURAND_FUNCTION(curandGetScrambleConstants64, (unsigned long long** constants), (constants))
#endif
}
