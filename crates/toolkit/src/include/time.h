// The multiprocessor's clock.
#ifndef WARPBOOK_TIME_H
#define WARPBOOK_TIME_H
namespace std {
using ::clock; using ::clock_t;
}
#endif
