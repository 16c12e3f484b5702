/* The product of square.py, by OpenBLAS on its own threads. */
#include "proto/base/clock.h"
#include "tests/bench/contender.h"

#include <cblas.h>
#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

typedef struct square {
    int side;
    size_t count;
    float *a, *b, *c;
} square;

static td_status multiply(void *context, attempt *out_attempt) {
    const square *work = context;
    int side = work->side;
    int64_t start = td_now();
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, side, side, side, 1, work->a, side,
                work->b, side, 0, work->c, side);
    int64_t nanoseconds = td_now() - start;
    double squares = 0;
    for (size_t i = 0; i < work->count; i++) {
        squares += work->c[i] * work->c[i];
    }
    *out_attempt = (attempt){nanoseconds, sqrt(squares)};
    return TD_OK;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        errx(EXIT_FAILURE, "give the file of the operands, and their side");
    }
    square work = {.side = (int)strtol(argv[2], NULL, 10)};
    work.count = (size_t)work.side * work.side;
    size_t size = 3 * work.count * sizeof(float);
    work.a = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (work.a == MAP_FAILED) {
        err(EXIT_FAILURE, "no room for the matrices");
    }
    madvise(work.a, size, MADV_HUGEPAGE); /* as NumPy would */
    work.b = work.a + work.count;
    work.c = work.b + work.count;
    FILE *file = fopen(argv[1], "rb");
    if (!file || fread(work.a, sizeof(float), 2 * work.count, file) != 2 * work.count) {
        err(EXIT_FAILURE, "%s", argv[1]);
    }
    fclose(file);
    char version[32] = "";
    sscanf(openblas_get_config(), "OpenBLAS %31s", version);
    return contest_exit_status(contest_serve_as(version, multiply, &work));
}
