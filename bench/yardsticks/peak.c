/* One core's peak rate of double-precision arithmetic: independent chains of multiply-adds.
 *
 *   cc -O3 -march=native -o peak peak.c && ./peak 50000000
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifdef __AVX512F__
enum { LANES = 8 };
#elif defined __AVX__
enum { LANES = 4 };
#else
enum { LANES = 2 };
#endif
enum { CHAINS = 12 };
typedef double vec __attribute__((vector_size(8 * LANES)));

int main(int argc, char **argv) {
    if (argc != 2) return fprintf(stderr, "usage: peak TURNS\n"), 2;
    long turns = atol(argv[1]);
    vec chain[CHAINS], shrink = (vec){0} + (1 - 1.0 / turns), add = (vec){0} + 1.0 / turns;
    for (int i = 0; i < CHAINS; i++)
        for (int lane = 0; lane < LANES; lane++) chain[i][lane] = drand48();
    clock_t began = clock();
    for (long turn = 0; turn < turns; turn++)
#pragma GCC unroll 12
        for (int i = 0; i < CHAINS; i++) chain[i] = chain[i] * shrink + add;
    double seconds = (double)(clock() - began) / CLOCKS_PER_SEC, sum = 0;
    for (int i = 0; i < CHAINS; i++)
        for (int lane = 0; lane < LANES; lane++) sum += chain[i][lane];
    printf("{\"flops\": %.4g, \"sum\": %g}\n", 2.0 * LANES * CHAINS * turns / seconds, sum);
}
