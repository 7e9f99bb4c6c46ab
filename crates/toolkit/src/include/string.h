// Device code can copy and fill memory, and has no string functions.
#ifndef WARPBOOK_STRING_H
#define WARPBOOK_STRING_H
#include <stddef.h>
namespace std {
using ::memcpy; using ::memset;
}
#endif
