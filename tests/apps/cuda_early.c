/* A library that starts CUDA before any preloaded library has been initialised. */
int cuInit(unsigned flags);

__attribute__((constructor)) static void start(void) { cuInit(0); }
