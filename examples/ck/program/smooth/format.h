/* How a sample is printed. Only samples.c includes this. */
#define SAMPLE_FORMAT "%.5f\n"
