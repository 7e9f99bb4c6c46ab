// `assert` is built in, from before any `#define NDEBUG` in the source.
#ifdef NDEBUG
#undef assert
  #define assert(condition) ((void)0)
#endif
