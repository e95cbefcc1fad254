// CuPy links to roctracer and rocFFT, and the toolkit uses neither. This file stands in for both.
void roctracer_start(void) {}
void roctracer_stop(void) {}
