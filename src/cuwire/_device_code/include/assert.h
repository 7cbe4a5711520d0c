// NVRTC defines assert before the source has had its say.
#ifdef NDEBUG
#undef assert
#define assert(...) ((void)0)
#endif
