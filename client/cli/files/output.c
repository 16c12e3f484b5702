#include "client/cli/files/output.h"

#include "client/cli/files/failure.h"
#include "client/cli/text.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct staged_file {
    char *temporary, *path;
} staged_file;

/* They change only while signals are blocked. */
static staged_file *staged;
static size_t staged_count;

static void remove_staged_and_die(int number) {
    for (size_t i = 0; i < staged_count; i++) {
        unlink(staged[i].temporary);
    }
    signal(number, SIG_DFL);
    raise(number);
}

static void catch_signals(void) {
    static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE};
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++) {
        struct sigaction action;
        if (sigaction(fatal[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN) { /* nohup */
            sigaction(fatal[i], &(struct sigaction){.sa_handler = remove_staged_and_die}, NULL);
        }
    }
    signal(SIGXFSZ, SIG_IGN); /* the write fails instead */
}

static sigset_t block_signals(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    return before;
}

bool is_standard_output(const char *path) {
    struct stat named, standard;
    return strcmp(path, "-") == 0 ||
           (stat(path, &named) == 0 && fstat(STDOUT_FILENO, &standard) == 0 &&
            named.st_dev == standard.st_dev && named.st_ino == standard.st_ino);
}

bool is_stream(const char *path) {
    struct stat facts;
    return is_standard_output(path) ||
           (stat(path, &facts) == 0 && !S_ISREG(facts.st_mode) && !S_ISDIR(facts.st_mode));
}

/* That of the file that is replaced, or else of any new one. */
static mode_t mode_for(const char *path) {
    struct stat facts;
    mode_t mask = umask(0);
    umask(mask);
    return stat(path, &facts) == 0 ? facts.st_mode & ACCESSPERMS : DEFFILEMODE & ~mask;
}

/* Returns a descriptor, or -1 with errno set. A link is followed, as a plain write would. */
static int stage(const char *given) {
    struct stat facts;
    if (stat(given, &facts) == 0 && (S_ISDIR(facts.st_mode) || access(given, W_OK) != 0)) {
        errno = S_ISDIR(facts.st_mode) ? EISDIR : errno;
        return -1;
    }
    char *path = realpath(given, NULL);
    path = path ? path : formatted("%s", given);
    char *temporary = formatted("%.*s.tensorctl-XXXXXX", (int)(basename(path) - path), path);
    catch_signals();
    sigset_t before = block_signals();
    staged = allocated(reallocarray(staged, staged_count + 1, sizeof *staged));
    int descriptor = mkostemp(temporary, O_CLOEXEC);
    if (descriptor >= 0) {
        staged[staged_count++] = (staged_file){temporary, path};
        fchmod(descriptor, mode_for(path)); /* some file systems have no modes */
    } else {
        free(temporary);
        free(path);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return descriptor;
}

td_status output_open(const char *path, FILE **out_file) {
    int descriptor = is_standard_output(path) ? dup(STDOUT_FILENO)
                     : is_stream(path)        ? open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC)
                                              : stage(path);
    if (descriptor < 0) {
        return fail_to("create");
    }
    if (isatty(descriptor)) {
        close(descriptor);
        return REFUSE("it is a terminal: redirect the output, or use 'tensorctl show'");
    }
    *out_file = allocated(fdopen(descriptor, "wb"));
    return TD_OK;
}

td_status output_write(FILE *file, const void *bytes, size_t size) {
    return size == 0 || fwrite(bytes, 1, size, file) == size ? TD_OK : fail_to("write");
}

td_status output_close(FILE *file, td_status status) {
    /* EINVAL is a stream's way to say that it has no disk. */
    if (status == TD_OK && (fflush(file) != 0 || (fsync(fileno(file)) != 0 && errno != EINVAL))) {
        status = fail_to("write");
    }
    return fclose(file) != 0 && status == TD_OK ? fail_to("write") : status;
}

td_status outputs_finish(td_status status) {
    sigset_t before = block_signals();
    for (size_t i = 0; i < staged_count; i++) {
        if (status == TD_OK && rename(staged[i].temporary, staged[i].path) != 0) {
            status = fail_to("create");
        }
        if (status != TD_OK) {
            unlink(staged[i].temporary);
        }
        free(staged[i].temporary);
        free(staged[i].path);
    }
    free(staged);
    staged = NULL;
    staged_count = 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}
