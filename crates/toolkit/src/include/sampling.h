// Texture and surface functions for the simulator, which has no instructions for them.
//
// They are ordinary device code, so each texel is checked as any other load is. An object is the address of a
// `Sampler`, which `Texture::sampler` writes. A function that is not renamed here stays the toolkit's, and the
// simulator refuses its instruction by name.
#if __cplusplus >= 201103L
#ifndef __CUDACC_RTC__
#pragma GCC system_header
#endif

namespace __warpbook {

struct Sampler {
    char* start;
    // The third side is the depth or the count of layers.
    long long pitch, sides[3], channels, bits, kind, address[3], is_linear, reads_normalized, is_normalized;
    unsigned border[4];
};

// Four channels, each a float's bits or an integer.
struct Texel {
    unsigned channel[4];
};

#define WARPBOOK_DEVICE static __device__ inline

WARPBOOK_DEVICE char* place(const Sampler& s, long long byte, int y, int z) {
    return s.start + (z * s.sides[1] + y) * s.pitch + byte;
}

WARPBOOK_DEVICE unsigned widen(const Sampler& s, const char* at) {
    if (s.bits == 32) return *(const unsigned*)at;
    if (s.kind == cudaChannelFormatKindFloat) {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(*(const unsigned short*)at));
        return __float_as_uint(value);
    }
    bool is_signed = s.kind == cudaChannelFormatKindSigned;
    int value = s.bits == 8 ? (is_signed ? *(const signed char*)at : *(const unsigned char*)at)
                            : (is_signed ? *(const short*)at : *(const unsigned short*)at);
    if (!s.reads_normalized) return value;
    return __float_as_uint(fmaxf(value / float((1 << (s.bits - is_signed)) - 1), -1.0f));
}

// A negative index is in the border.
WARPBOOK_DEVICE Texel texel(const Sampler& s, int x, int y, int z) {
    Texel found = {};
    for (int index = 0; index < s.channels; index++)
        found.channel[index] =
            (x | y | z) < 0 ? s.border[index] : widen(s, place(s, (x * s.channels + index) * (s.bits / 8), y, z));
    return found;
}

WARPBOOK_DEVICE int clamped(long long index, long long side) { return index < 0 ? 0 : index < side ? index : side - 1; }

WARPBOOK_DEVICE int addressed(long long index, long long side, long long mode) {
    if (index >= 0 && index < side) return index;
    if (mode == cudaAddressModeBorder) return -1;
    if (mode == cudaAddressModeClamp) return clamped(index, side);
    index = (index % (2 * side) + 2 * side) % (2 * side);
    return index < side ? index : mode == cudaAddressModeWrap ? index - side : 2 * side - 1 - index;
}

// `layer` is the third index where there are fewer than three `axes`. A cube's face is always normalized and clamped.
WARPBOOK_DEVICE Texel sample(cudaTextureObject_t object, int axes, float x, float y, float z, int layer,
                             bool is_face = false) {
    const Sampler& s = *(const Sampler*)object;
    float at[3] = {x, y, z}, weights[3] = {};
    int ends[3][2] = {{}, {}, {clamped(layer, s.sides[2])}};
    for (int axis = 0; axis < axes; axis++) {
        float position = (s.is_normalized || is_face ? at[axis] * s.sides[axis] : at[axis]) - (s.is_linear ? 0.5f : 0);
        int below = __float2int_rd(position);
        // A GPU keeps eight bits of a weight.
        weights[axis] = rintf((position - floorf(position)) * 256) / 256;
        for (int end = 0; end <= s.is_linear; end++)
            ends[axis][end] =
                addressed((long long)below + end, s.sides[axis], is_face ? cudaAddressModeClamp : s.address[axis]);
    }
    if (!s.is_linear) return texel(s, ends[0][0], ends[1][0], ends[2][0]);
    float sums[4] = {};
    for (int corner = 0; corner < 1 << axes; corner++) {
        float weight = 1;
        for (int axis = 0; axis < axes; axis++) weight *= corner >> axis & 1 ? weights[axis] : 1 - weights[axis];
        if (weight == 0) continue;
        Texel near = texel(s, ends[0][corner & 1], ends[1][corner >> 1 & 1], ends[2][corner >> 2]);
        for (int index = 0; index < 4; index++) sums[index] += weight * __uint_as_float(near.channel[index]);
    }
    return {{__float_as_uint(sums[0]), __float_as_uint(sums[1]), __float_as_uint(sums[2]), __float_as_uint(sums[3])}};
}

WARPBOOK_DEVICE Texel fetch(cudaTextureObject_t object, int x) {
    const Sampler& s = *(const Sampler*)object;
    return x >= 0 && x < s.sides[0] ? texel(s, x, 0, 0) : Texel{};
}

WARPBOOK_DEVICE Texel of_cube(cudaTextureObject_t object, float x, float y, float z, int layer) {
    int axis = fabsf(x) > fabsf(y) && fabsf(x) > fabsf(z) ? 0 : fabsf(y) > fabsf(z) ? 1 : 2;
    float major = axis == 0 ? x : axis == 1 ? y : z, sign = major < 0 ? -1 : 1;
    float across = axis == 0 ? -sign * z : axis == 1 ? x : sign * x, down = axis == 1 ? sign * z : -y;
    int face = 6 * clamped(layer, ((const Sampler*)object)->sides[2] / 6) + 2 * axis + (major < 0);
    return sample(object, 2, (across / fabsf(major) + 1) / 2, (down / fabsf(major) + 1) / 2, 0, face, true);
}

WARPBOOK_DEVICE void narrow(float* to, unsigned bits) { *to = __uint_as_float(bits); }
template <class T> WARPBOOK_DEVICE void narrow(T* to, unsigned bits) { *to = T(bits); }

template <class T> __device__ auto first(T* vector, int) -> decltype(&vector->x) { return &vector->x; }
template <class T> __device__ T* first(T* scalar, long) { return scalar; }

template <class T> WARPBOOK_DEVICE T as(Texel found) {
    T value;
    auto* channels = first(&value, 0);
    for (unsigned index = 0; index < sizeof(T) / sizeof(*channels); index++) narrow(channels + index, found.channel[index]);
    return value;
}

// Null where there is nothing to access. A trap is an access just past the array, so that it is a finding.
template <class T> WARPBOOK_DEVICE T* cell(cudaSurfaceObject_t object, int byte, int y, int z, cudaSurfaceBoundaryMode mode) {
    const Sampler& s = *(const Sampler*)object;
    long long count = s.pitch / sizeof(T), size = sizeof(T);
    if (byte >= 0 && byte / size < count && y >= 0 && y < s.sides[1] && z >= 0 && z < s.sides[2])
        return (T*)place(s, byte, y, z);
    if (mode == cudaBoundaryModeClamp)
        return (T*)place(s, clamped(byte / size, count) * size, clamped(y, s.sides[1]), clamped(z, s.sides[2]));
    return mode == cudaBoundaryModeZero ? nullptr : (T*)place(s, 0, 0, s.sides[2]);
}

} // namespace __warpbook

#define WARPBOOK_TEXTURE(name, texel, ...)                                                                     \
    template <class T> WARPBOOK_DEVICE T __warpbook_##name(cudaTextureObject_t t, __VA_ARGS__) {                \
        return __warpbook::as<T>(__warpbook::texel);                                                            \
    }                                                                                                           \
    template <class T> WARPBOOK_DEVICE void __warpbook_##name(T* to, cudaTextureObject_t t, __VA_ARGS__) {      \
        *to = __warpbook::as<T>(__warpbook::texel);                                                             \
    }

WARPBOOK_TEXTURE(tex1Dfetch, fetch(t, x), int x)
WARPBOOK_TEXTURE(tex1D, sample(t, 1, x, 0, 0, 0), float x)
WARPBOOK_TEXTURE(tex2D, sample(t, 2, x, y, 0, 0), float x, float y)
WARPBOOK_TEXTURE(tex3D, sample(t, 3, x, y, z, 0), float x, float y, float z)
WARPBOOK_TEXTURE(tex1DLayered, sample(t, 1, x, 0, 0, layer), float x, int layer)
WARPBOOK_TEXTURE(tex2DLayered, sample(t, 2, x, y, 0, layer), float x, float y, int layer)
WARPBOOK_TEXTURE(texCubemap, of_cube(t, x, y, z, 0), float x, float y, float z)
WARPBOOK_TEXTURE(texCubemapLayered, of_cube(t, x, y, z, layer), float x, float y, float z, int layer)

#define WARPBOOK_MODE cudaSurfaceBoundaryMode mode = cudaBoundaryModeTrap
#define WARPBOOK_SURFACE(name, y, z, ...)                                                                                \
    template <class T> WARPBOOK_DEVICE T __warpbook_##name##read(cudaSurfaceObject_t s, __VA_ARGS__, WARPBOOK_MODE) {     \
        T* at = __warpbook::cell<T>(s, x, y, z, mode);                                                                    \
        return at ? *at : T();                                                                                            \
    }                                                                                                                     \
    template <class T>                                                                                                    \
    WARPBOOK_DEVICE void __warpbook_##name##read(T* to, cudaSurfaceObject_t s, __VA_ARGS__, WARPBOOK_MODE) {              \
        T* at = __warpbook::cell<T>(s, x, y, z, mode);                                                                    \
        *to = at ? *at : T();                                                                                             \
    }                                                                                                                     \
    template <class T>                                                                                                    \
    WARPBOOK_DEVICE void __warpbook_##name##write(T value, cudaSurfaceObject_t s, __VA_ARGS__, WARPBOOK_MODE) {           \
        if (T* at = __warpbook::cell<T>(s, x, y, z, mode)) *at = value;                                                   \
    }

WARPBOOK_SURFACE(surf1D, 0, 0, int x)
WARPBOOK_SURFACE(surf2D, y, 0, int x, int y)
WARPBOOK_SURFACE(surf3D, y, z, int x, int y, int z)
WARPBOOK_SURFACE(surf1DLayered, 0, layer, int x, int layer)
WARPBOOK_SURFACE(surf2DLayered, y, layer, int x, int y, int layer)

#undef WARPBOOK_DEVICE
#undef WARPBOOK_TEXTURE
#undef WARPBOOK_MODE
#undef WARPBOOK_SURFACE

#define tex1Dfetch __warpbook_tex1Dfetch
#define tex1D __warpbook_tex1D
#define tex2D __warpbook_tex2D
#define tex3D __warpbook_tex3D
#define tex1DLayered __warpbook_tex1DLayered
#define tex2DLayered __warpbook_tex2DLayered
#define texCubemap __warpbook_texCubemap
#define texCubemapLayered __warpbook_texCubemapLayered
#define surf1Dread __warpbook_surf1Dread
#define surf1Dwrite __warpbook_surf1Dwrite
#define surf2Dread __warpbook_surf2Dread
#define surf2Dwrite __warpbook_surf2Dwrite
#define surf3Dread __warpbook_surf3Dread
#define surf3Dwrite __warpbook_surf3Dwrite
#define surf1DLayeredread __warpbook_surf1DLayeredread
#define surf1DLayeredwrite __warpbook_surf1DLayeredwrite
#define surf2DLayeredread __warpbook_surf2DLayeredread
#define surf2DLayeredwrite __warpbook_surf2DLayeredwrite
#endif
