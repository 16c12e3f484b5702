/* The stand-in for NVRTC. The real one compiles each program, so that its errors are real. Then the
 * host's compiler does, and the driver is told to run that in place of the cubin. */
#include "tests/cuda/standin/exports.h"

#include <dlfcn.h>
#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#pragma GCC visibility push(default)
#include <nvrtc.h>
#pragma GCC visibility pop

#define SOURCE_NAME "standin-program.cu"

struct _nvrtcProgram {
    nvrtcProgram real;
    char folder[PATH_MAX / 2]; /* its source and headers, as files */
};

static void *find_real(const char *name) {
    /* NVRTC asks for this by name alone, which finds it if it is loaded or on the system's path. */
    dlopen(STANDIN_REAL_BUILTINS, RTLD_NOW | RTLD_LOCAL);
    void *library = dlopen(STANDIN_REAL_NVRTC, RTLD_NOW | RTLD_LOCAL);
    void *function = library ? dlsym(library, name) : NULL;
    if (!function) {
        standin_abort("cannot use the real NVRTC: %s", dlerror());
    }
    return function;
}

#define REAL(name) ((__typeof__(&(name)))find_real(#name))

/* ---- The host's compiler ---- */

static void write_file(const char *folder, const char *name, const char *text) {
    char path[PATH_MAX];
    if (strstr(name, "..") || snprintf(path, sizeof path, "%s/%s", folder, name) >= PATH_MAX) {
        standin_abort("a header named \"%s\" is not modelled", name);
    }
    for (char *slash = path + strlen(folder); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "we");
    if (!file || fputs(text, file) < 0 || fclose(file) != 0) {
        standin_abort("cannot write %s: %m", path);
    }
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static void compile_for_host(const char *folder, int option_count, const char *const *options,
                             const char *output) {
    static const char *const command[] = {STANDIN_COMPILE_COMMAND};
    const char *source = "-DSTANDIN_SOURCE=\"" SOURCE_NAME "\"";
    const char *own[] = {source, "-iquote", folder, "-o", output};
    const char **words =
        standin_allocate(sizeof command + sizeof own + (option_count + 1) * sizeof *words);
    const char **end = mempcpy(mempcpy(words, command, sizeof command), own, sizeof own);
    for (int i = 0; i < option_count; i++) {
        if (strncmp(options[i], "-D", 2) == 0) {
            *end++ = options[i];
        }
    }
    pid_t compiler;
    int status;
    if (posix_spawnp(&compiler, words[0], NULL, NULL, (char **)words, environ) != 0 ||
        TEMP_FAILURE_RETRY(waitpid(compiler, &status, 0)) < 0 || status != 0) {
        standin_abort("%s cannot compile %s/" SOURCE_NAME ", which NVRTC can", words[0], folder);
    }
    free(words);
}

/* ---- Programs ---- */

nvrtcResult nvrtcCreateProgram(nvrtcProgram *out_program, const char *source, const char *name,
                               int header_count, const char *const *headers,
                               const char *const *header_names) {
    nvrtcProgram real;
    nvrtcResult result =
        REAL(nvrtcCreateProgram)(&real, source, name, header_count, headers, header_names);
    if (result != NVRTC_SUCCESS) {
        return result;
    }
    nvrtcProgram program = *out_program = standin_allocate(sizeof *program);
    program->real = real;
    snprintf(program->folder, sizeof program->folder, STANDIN_FOLDER "/program-XXXXXX");
    if (!mkdtemp(program->folder)) {
        standin_abort("cannot make %s: %m", program->folder);
    }
    write_file(program->folder, SOURCE_NAME, source);
    for (int i = 0; i < header_count; i++) {
        write_file(program->folder, header_names[i], headers[i]);
    }
    return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) {
    if (!program || !*program) {
        return NVRTC_ERROR_INVALID_PROGRAM;
    }
    nvrtcResult result = REAL(nvrtcDestroyProgram)(&(*program)->real);
    nftw((*program)->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(*program);
    *program = NULL;
    return result;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int option_count,
                                const char *const *options) {
    nvrtcResult result = REAL(nvrtcCompileProgram)(program->real, option_count, options);
    if (result != NVRTC_SUCCESS) {
        return result;
    }
    size_t size;
    if (nvrtcGetCUBINSize(program, &size) != NVRTC_SUCCESS || size == 0) {
        standin_abort("only compiling to a cubin, with -arch=sm_NN, is modelled");
    }
    char *cubin = standin_allocate(size), output[PATH_MAX];
    snprintf(output, sizeof output, "%s/module.so", program->folder);
    compile_for_host(program->folder, option_count, options, output);
    result = nvrtcGetCUBIN(program, cubin);
    standin_register_image(cubin, size, output);
    free(cubin);
    return result;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *out_size) {
    return REAL(nvrtcGetCUBINSize)(program->real, out_size);
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *out_cubin) {
    return REAL(nvrtcGetCUBIN)(program->real, out_cubin);
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *out_size) {
    return REAL(nvrtcGetProgramLogSize)(program->real, out_size);
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *out_log) {
    return REAL(nvrtcGetProgramLog)(program->real, out_log);
}

const char *nvrtcGetErrorString(nvrtcResult result) {
    return REAL(nvrtcGetErrorString)(result);
}

nvrtcResult nvrtcVersion(int *out_major, int *out_minor) {
    return REAL(nvrtcVersion)(out_major, out_minor);
}

nvrtcResult nvrtcGetNumSupportedArchs(int *out_count) {
    return REAL(nvrtcGetNumSupportedArchs)(out_count);
}

nvrtcResult nvrtcGetSupportedArchs(int *out_architectures) {
    return REAL(nvrtcGetSupportedArchs)(out_architectures);
}
