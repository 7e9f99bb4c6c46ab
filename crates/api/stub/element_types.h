// Overloads of `cudaMemcpy` and `cudaMemset` that see the types of their arguments, and tell them to the server where
// they may be a mistake. Each then makes the ordinary call. A source that they do not suit is compiled without them.
#if __cplusplus >= 201103L && defined(CUDART_VERSION)
#pragma GCC system_header

// An object for a GPU may be linked by g++, with no stub.
extern "C" __attribute__((weak)) void __warpbook_mixed_types(const char* function, const char* to, const char* from);
extern "C" __attribute__((weak)) void __warpbook_fill_value(const char* function, double value, const char* element,
                                                            int is_floating);

struct __half;
struct __nv_bfloat16;

namespace __warpbook {

// Types of one byte are left out, as they stand for plain bytes.
template <class T> struct Element {};
template <class T> struct Element<const T> : Element<T> {};

#define WARPBOOK_ELEMENT(type, size, floating)                \
    template <> struct Element<type> {                        \
        enum { bytes = size, is_floating = floating };        \
        static const char* name() { return #type; }           \
    };
WARPBOOK_ELEMENT(short, 2, false)
WARPBOOK_ELEMENT(unsigned short, 2, false)
WARPBOOK_ELEMENT(int, 4, false)
WARPBOOK_ELEMENT(unsigned, 4, false)
WARPBOOK_ELEMENT(long, 8, false)
WARPBOOK_ELEMENT(unsigned long, 8, false)
WARPBOOK_ELEMENT(long long, 8, false)
WARPBOOK_ELEMENT(unsigned long long, 8, false)
WARPBOOK_ELEMENT(__half, 2, true)
WARPBOOK_ELEMENT(__nv_bfloat16, 2, true)
WARPBOOK_ELEMENT(float, 4, true)
WARPBOOK_ELEMENT(double, 8, true)
#undef WARPBOOK_ELEMENT

template <bool> struct If {};
template <> struct If<true> {
    typedef cudaError_t Call;
};

// Halves are often kept as 16-bit integers on the host.
template <class T, class U, int to = Element<T>::bytes, int from = Element<U>::bytes,
          int floating = Element<T>::is_floating + Element<U>::is_floating>
using IfMixed = typename If<to != from || (floating == 1 && to > 2)>::Call;

// One value is often moved for its bits, as after an atomic on a `float`. Narrow integers are packed into wide ones.
template <class T, class U> void compare(const char* function, size_t bytes) {
    int to = Element<T>::bytes, from = Element<U>::bytes;
    bool are_floating = Element<T>::is_floating && Element<U>::is_floating;
    if (__warpbook_mixed_types && (are_floating || bytes > 8 || (to != from && (Element<T>::is_floating || Element<U>::is_floating))))
        __warpbook_mixed_types(function, Element<T>::name(), Element<U>::name());
}

template <class T> void judge(const char* function, double value) {
    if (__warpbook_fill_value && value != 0)
        __warpbook_fill_value(function, value, Element<T>::name(), Element<T>::is_floating);
}

} // namespace __warpbook

#define WARPBOOK_OVERLOAD static inline __attribute__((always_inline))

template <class T, class U>
WARPBOOK_OVERLOAD __warpbook::IfMixed<T, U> cudaMemcpy(T* to, U* from, size_t bytes, cudaMemcpyKind direction) {
    __warpbook::compare<T, U>("cudaMemcpy", bytes);
    return cudaMemcpy((void*)to, (const void*)from, bytes, direction);
}

template <class T, class U>
WARPBOOK_OVERLOAD __warpbook::IfMixed<T, U> cudaMemcpyAsync(T* to, U* from, size_t bytes, cudaMemcpyKind direction,
                                                            cudaStream_t stream = 0) {
    __warpbook::compare<T, U>("cudaMemcpyAsync", bytes);
    return cudaMemcpyAsync((void*)to, (const void*)from, bytes, direction, stream);
}

// `Value` is a number of one of the types above.
template <class T, class Value>
WARPBOOK_OVERLOAD typename __warpbook::If<__warpbook::Element<T>::bytes && __warpbook::Element<Value>::bytes>::Call
cudaMemset(T* to, Value value, size_t bytes) {
    __warpbook::judge<T>("cudaMemset", (double)value);
    return cudaMemset((void*)to, (int)value, bytes);
}

template <class T, class Value>
WARPBOOK_OVERLOAD typename __warpbook::If<__warpbook::Element<T>::bytes && __warpbook::Element<Value>::bytes>::Call
cudaMemsetAsync(T* to, Value value, size_t bytes, cudaStream_t stream = 0) {
    __warpbook::judge<T>("cudaMemsetAsync", (double)value);
    return cudaMemsetAsync((void*)to, (int)value, bytes, stream);
}

#undef WARPBOOK_OVERLOAD
#endif
