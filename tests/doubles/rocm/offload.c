// Stands in for an OpenMP offload runtime, of which the probe sees only that it is loaded.
void __tgt_rtl_init(void) {}
