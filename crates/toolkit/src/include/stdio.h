// Of all input and output, device code has only printf.
#ifndef WARPBOOK_STDIO_H
#define WARPBOOK_STDIO_H
#include <stddef.h>
namespace std {
using ::printf;
}
#endif
