// Overloads of `cudaMemcpy` and `cudaMemset` that see their arguments' types, and tell them to the server where
// they may be a mistake. Each then makes the ordinary call. A source that they do not suit is compiled without them.
#if __cplusplus >= 201103L && defined(CUDART_VERSION)
#pragma GCC system_header

// An object for a GPU may be linked by g++, with no stub.
extern "C" __attribute__((weak)) void __warpbook_mixed_types(const char* function, const char* to, const char* from);
extern "C" __attribute__((weak)) void __warpbook_fill_value(const char* function, double value, const char* element,
                                                            int is_floating);
extern "C" __attribute__((weak)) void __warpbook_past_array(const char* function, int is_destination, size_t bytes,
                                                            size_t size);

struct __half;
struct __nv_bfloat16;

namespace __warpbook {

// Types of one byte are left out, as they stand for plain bytes.
template <class T> struct Element {
    enum { bytes = 0, is_floating = false };
    static const char* name() { return ""; }
};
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

// A side of a copy, by the type of its argument. `size` is that of an array.
template <class T> struct Side {};
template <class T> struct Side<T*> : Element<T> {
    static const size_t size = 0;
};
template <class T> struct Side<T*&> : Side<T*> {};
template <class T> struct Side<T* const&> : Side<T*> {};
template <class T, size_t N> struct Side<T (&)[N]> : Element<T> {
    static const size_t size = N * sizeof(T);
};

template <class To, class From> struct Copy {
    enum { floating = To::is_floating + From::is_floating, differ_in_size = int(To::bytes) != int(From::bytes) };
    // Halves are often kept as 16-bit integers on the host.
    enum { is_mixed = To::bytes && From::bytes && (differ_in_size || (floating == 1 && To::bytes > 2)) };

    static void check(const char* function, size_t bytes, cudaMemcpyKind direction) {
        if (!__warpbook_mixed_types) return;
        // One value is often moved for its bits, as after an atomic on a `float`.
        if (is_mixed && (bytes > 8 || (floating && differ_in_size))) __warpbook_mixed_types(function, To::name(), From::name());
        if (To::size && bytes > To::size && direction != cudaMemcpyHostToDevice)
            __warpbook_past_array(function, true, bytes, To::size);
        if (From::size && bytes > From::size && direction != cudaMemcpyDeviceToHost)
            __warpbook_past_array(function, false, bytes, From::size);
    }
};

template <class T, class U, size_t sizes = Side<T>::size + Side<U>::size>
using IfWorthChecking = typename If<sizes != 0 || Copy<Side<T>, Side<U>>::is_mixed>::Call;

template <class T> void judge(const char* function, double value) {
    if (__warpbook_fill_value && value != 0)
        __warpbook_fill_value(function, value, Element<T>::name(), Element<T>::is_floating);
}

} // namespace __warpbook

#define WARPBOOK_OVERLOAD static inline __attribute__((always_inline))

template <class T, class U>
WARPBOOK_OVERLOAD __warpbook::IfWorthChecking<T, U>
cudaMemcpy(T&& to, U&& from, size_t bytes, cudaMemcpyKind direction) {
    __warpbook::Copy<__warpbook::Side<T>, __warpbook::Side<U>>::check("cudaMemcpy", bytes, direction);
    return cudaMemcpy(static_cast<void*>(to), (const void*)from, bytes, direction);
}

template <class T, class U>
WARPBOOK_OVERLOAD __warpbook::IfWorthChecking<T, U>
cudaMemcpyAsync(T&& to, U&& from, size_t bytes, cudaMemcpyKind direction, cudaStream_t stream = 0) {
    __warpbook::Copy<__warpbook::Side<T>, __warpbook::Side<U>>::check("cudaMemcpyAsync", bytes, direction);
    return cudaMemcpyAsync(static_cast<void*>(to), (const void*)from, bytes, direction, stream);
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
