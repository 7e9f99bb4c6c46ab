// The heap, and the short integer names that glibc gives.
#ifndef WARPBOOK_STDLIB_H
#define WARPBOOK_STDLIB_H
#include <stddef.h>
typedef unsigned int uint;
typedef unsigned short ushort;
typedef unsigned long ulong;
#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1
#define RAND_MAX 2147483647
namespace std {
using ::malloc; using ::free; using ::abs; using ::labs; using ::llabs;
}
#endif
