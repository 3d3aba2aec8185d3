/* Speed yardstick for the EVB_C agent on the 9x6 maze, at the defaults of the replay model.
 *
 *   cc -O3 -march=native -o replay replay.c -lm && ./replay incremental 20000
 *
 * `full` rescores every (s,a) before each decision, as the paper words it.
 * `incremental` rescores only the pairs that a backup can change. Both make the same choices.
 * Prints one JSON line: CPU time per run, and the means that show it did the work. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { WIDTH = 9, HEIGHT = 6, S = 48, A = 4, EPISODES = 20 };
static const double ALPHA = 0.9, BETA = 5, GAMMA = 0.9, TAU = 0.04, SR_RATE = 0.9, TOL = 1e-12;
static const char *MAZE[HEIGHT] = {".......#G", "..#....#.", "S.#....#.",
                                   "..#......", ".....#...", "........."};
static int next[S][A], sources[S][2 * A], n_sources[S], start, goal;

typedef struct {
    _Alignas(64) double sr[S][S], best_gain[S];
    double q[S][A], weight[S][A], policy[S][A], lift[S][A], backed_up[S][A], gain[S][A];
    double q_max[S], value[S];
    char seen[S][A];
    uint64_t rng;
} Agent;

static void build_maze(void) {
    static const int dx[A] = {0, 0, 1, -1}, dy[A] = {-1, 1, 0, 0};
    int id[HEIGHT][WIDTH], n = 0;
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++) id[y][x] = MAZE[y][x] == '#' ? -1 : n++;
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++) {
            int s = id[y][x];
            if (s < 0) continue;
            if (MAZE[y][x] == 'S') start = s;
            if (MAZE[y][x] == 'G') { goal = s; continue; }
            for (int a = 0; a < A; a++) {
                int u = x + dx[a], v = y + dy[a];
                int open = u >= 0 && u < WIDTH && v >= 0 && v < HEIGHT && id[v][u] >= 0;
                int to = next[s][a] = open ? id[v][u] : s;
                sources[to][n_sources[to]++] = s * A + a;
            }
        }
}

static inline double larger(double a, double b) { return a > b ? a : b; }

static inline double uniform(Agent *g) {
    uint64_t z = g->rng += 0x9e3779b97f4a7c15u;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
    z = (z ^ z >> 27) * 0x94d049bb133111ebu;
    return (double)((z ^ z >> 31) >> 11) * 0x1p-53;
}

static inline void refresh_policy(Agent *g, int s) {
    double total = 0, value = 0, top = g->q[s][0];
    for (int a = 0; a < A; a++) total += g->weight[s][a];
    for (int a = 0; a < A; a++) g->policy[s][a] = g->weight[s][a] / total;
    for (int a = 0; a < A; a++) value += g->policy[s][a] * g->q[s][a], top = larger(top, g->q[s][a]);
    g->value[s] = value, g->q_max[s] = top;
}

static inline void refresh_target(Agent *g, int s, int a) {
    int to = next[s][a];
    double change = g->seen[s][a] ? ALPHA * ((to == goal) + GAMMA * g->q_max[to] - g->q[s][a]) : 0;
    g->backed_up[s][a] = g->q[s][a] + change;
    g->lift[s][a] = expm1(BETA * change);
}

/* Eq. 6 for a change to one action, in a form that does not subtract two policies. */
static inline void refresh_gain(Agent *g, int s) {
    for (int a = 0; a < A; a++) {
        double p = g->policy[s][a], shift = p * g->lift[s][a];
        g->gain[s][a] = shift / (1 + shift) * ((1 - p) * g->backed_up[s][a] + p * g->q[s][a] - g->value[s]);
    }
    g->best_gain[s] = larger(larger(g->gain[s][0], g->gain[s][1]), larger(g->gain[s][2], g->gain[s][3]));
}

static void rescore_all(Agent *g) {
    for (int s = 0; s < S; s++) {
        for (int a = 0; a < A; a++) g->weight[s][a] = exp(BETA * g->q[s][a]);
        refresh_policy(g, s);
        for (int a = 0; a < A; a++) refresh_target(g, s, a);
        refresh_gain(g, s);
    }
}

static inline void back_up(Agent *g, int s, int a) {
    double old = g->q[s][a], old_max = g->q_max[s];
    int to = next[s][a];
    g->q[s][a] += ALPHA * ((to == goal) + GAMMA * g->q_max[to] - old);
    if (g->q[s][a] == old) return;
    g->weight[s][a] = exp(BETA * g->q[s][a]);
    refresh_policy(g, s), refresh_target(g, s, a), refresh_gain(g, s);
    if (g->q_max[s] == old_max) return;
    for (int i = 0; i < n_sources[s]; i++) {
        int from = sources[s][i] / A;
        refresh_target(g, from, sources[s][i] % A), refresh_gain(g, from);
    }
}

/* The pair with the highest EVB_C (Eq. 8), or -1 where acting is worth more. */
static inline int best_replay(const Agent *g, int s, double delay) {
    const double *need = g->sr[s];
    double bar = (TOL + (1 - delay) * g->value[s]) / delay;
    int worthwhile = 0;
    for (int k = 0; k < S; k++) worthwhile |= need[k] * g->best_gain[k] > bar;
    if (!worthwhile) return -1;
    int state = 0, action = 0;
    for (int k = 0; k < S; k++)
        if (need[k] * g->best_gain[k] > bar) bar = need[k] * g->best_gain[k], state = k;
    while (g->gain[state][action] != g->best_gain[state]) action++;
    return state * A + action;
}

static void run(Agent *g, uint64_t seed, int full, long *steps, long *replays) {
    const double delay = pow(GAMMA, TAU);
    memset(g, 0, sizeof *g);
    g->rng = seed * 0xd1342543de82ef95u;
    for (int s = 0; s < S; s++) {
        g->sr[s][s] = 1;
        for (int a = 0; a < A; a++) g->weight[s][a] = 1, g->policy[s][a] = 1.0 / A;
    }
    for (int episode = 0; episode < EPISODES; episode++)
        for (int s = start; s != goal;) {
            if (full) rescore_all(g);
            int pair = best_replay(g, s, delay);
            if (pair >= 0) { back_up(g, pair / A, pair % A), ++*replays; continue; }
            const double u = uniform(g), *p = g->policy[s];
            int a = (u > p[0]) + (u > p[0] + p[1]) + (u > p[0] + p[1] + p[2]), to = next[s][a];
            g->seen[s][a] = 1;
            back_up(g, s, a);
            double *row = g->sr[s];
            const double *ahead = g->sr[to];
#pragma GCC ivdep
            for (int k = 0; k < S; k++) row[k] += SR_RATE * ((k == s) + GAMMA * ahead[k] - row[k]);
            s = to, ++*steps;
        }
}

int main(int argc, char **argv) {
    if (argc != 3) return fprintf(stderr, "usage: replay full|incremental RUNS\n"), 2;
    static Agent agent;
    long runs = atol(argv[2]), steps = 0, replays = 0;
    build_maze();
    clock_t began = clock();
    for (long seed = 1; seed <= runs; seed++) run(&agent, seed, !strcmp(argv[1], "full"), &steps, &replays);
    printf("{\"us_per_run\": %.1f, \"steps\": %.1f, \"replays\": %.1f}\n",
           1e6 * (clock() - began) / CLOCKS_PER_SEC / runs, (double)steps / runs, (double)replays / runs);
}
