// Sizes and offsets.
#ifndef WARPBOOK_STDDEF_H
#define WARPBOOK_STDDEF_H
#ifndef offsetof
#define offsetof(type, member) ((size_t)__INTADDR__(&((type*)0)->member))
#endif
namespace std {
using ::size_t; using ::ptrdiff_t;
}
#endif
