// The manifests define REAL as one of these names.
typedef float f32;
#ifdef cl_khr_fp64
typedef double f64;
#endif
