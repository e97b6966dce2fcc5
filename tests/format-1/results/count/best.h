/* Tuned by graphrun for count on pthread-skylake-avx512-AMD EPYC. */
#define PER_ITEM 2
