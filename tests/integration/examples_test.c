#include "tests/integration/program.h"
#include "tests/support/folder.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zlib.h>

#define TRAIN(...) COMMAND("docs/examples/mnist/train", "--data", folder, __VA_ARGS__)
#define WATCH(...) COMMAND("docs/examples/mnist/watch", "--data", folder, __VA_ARGS__)
#define DEMO(...) COMMAND(DEMO_SCRIPT, getenv("TENSORD_BUILD"), __VA_ARGS__)

#define IMAGES "train-images-idx3-ubyte"
#define LABELS "train-labels-idx1-ubyte"

/* A data set that is learnt in a step or two: the label says which row of the image is lit. */
enum { COUNT = 60, CLASSES = 3, WIDTH = 40, UNSIGNED_BYTES = 0x0800 };

static char folder[] = "/tmp/tensord-data-XXXXXX";
static uint8_t pixels[COUNT][CLASSES][WIDTH], labels[COUNT];

/* The result lasts until the next call. */
static const char *path_of(const char *name) {
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return path;
}

/* The header's first word gives its rank. A name that ends with .gz is compressed. */
static void write_idx(const char *name, const uint32_t *header, const void *data, size_t size) {
    gzFile file = gzopen(path_of(name), strstr(name, ".gz") ? "wb" : "wbT");
    ck_assert(file);
    for (uint32_t i = 0; i <= (header[0] & 0xff); i++) {
        uint32_t word = htonl(header[i]);
        ck_assert_int_eq(gzwrite(file, &word, sizeof word), sizeof word);
    }
    ck_assert_int_eq(gzwrite(file, data, size), size);
    ck_assert_int_eq(gzclose(file), Z_OK);
}

#define HEADER(...) ((const uint32_t[]){__VA_ARGS__})

static void write_images(const char *name) {
    write_idx(name, HEADER(UNSIGNED_BYTES | 3, COUNT, CLASSES, WIDTH), pixels, sizeof pixels);
}

static void write_labels(const char *name) {
    write_idx(name, HEADER(UNSIGNED_BYTES | 1, COUNT), labels, sizeof labels);
}

static void setup(void) {
    daemon_setup();
    ck_assert(mkdtemp(folder));
    for (int i = 0; i < COUNT; i++) {
        labels[i] = i * CLASSES / COUNT; /* sorted, as some data sets are */
        memset(pixels[i][labels[i]], 255 - i, WIDTH);
    }
    write_images(IMAGES);
    write_labels(LABELS);
    write_images("t10k-images.idx3-ubyte.gz");
    write_labels("t10k-labels.idx1-ubyte.gz");
}

static void teardown(void) {
    ck_assert(folder_remove(folder));
    daemon_teardown();
}

static void assert_training_refused(const char *file, const char *reason) {
    const program *run = program_run(1, TRAIN("--steps", "1"));
    assert_contains(run->err, file);
    assert_contains(run->err, reason);
}

static void read_published_biases(float *out_biases) {
    td_tensor *biases;
    assert_ok(td_get_session_tensor(session, "model/b3", &biases));
    assert_ok(td_tensor_read(biases, TD_FLOAT32, CLASSES, out_biases));
    td_tensor_release(biases);
}

START_TEST(the_handles_example_leaves_only_its_named_result) {
    const program *run = program_run(0, COMMAND("docs/examples/handles"));
    assert_contains(run->out, " holds 5120\n");
    await_stat("sessions", 1);
    await_stat("handles", 1);
    run = program_run(0, COMMAND("client/cli/tensorctl", "show", "result"));
    assert_contains(run->out, "\n5120\n");
}

/* The demo itself fails if the accuracy is under 78%. */
START_TEST(the_demo_trains_scores_and_leaves_only_the_model) {
#ifdef __SANITIZE_ADDRESS__
    const program *run = program_run(0, DEMO("--data", folder, "--steps=2"));
    assert_contains(run->out, "step 2: ");
#else
    const program *run = program_run(0, DEMO(NULL));
    assert_contains(run->out, "784-1200-1200-10 network, on 60000 images");
    assert_contains(run->out, "step 700: ");
    assert_contains(run->out, " of 10000 test images");
#endif
    const char *after = strstr(run->out, "both have exited");
    ck_assert(after);
    assert_contains(after, " model\n");
    assert_lacks(after, "variable");
    assert_lacks(after, "\ntensor");
    assert_lacks(after, "MAPPED BY");
}

START_TEST(the_demo_fails_at_once_on_bad_data) {
    ck_assert_int_eq(unlink(path_of(LABELS)), 0);
    const program *run = program_run(1, DEMO("--data", folder));
    assert_contains(run->err, "no file like " LABELS);
}

START_TEST(a_second_training_starts_afresh_and_is_watched_afresh) {
    static program watcher;
    float first[CLASSES], second[CLASSES];
    program_run(0, TRAIN("--steps", "4"));
    read_published_biases(first);

    program_start(&watcher, WATCH("--expect", "100"));
    program_await_output(&watcher, "waiting");
    program_run(0, TRAIN("--steps", "4"));
    program_finish(&watcher);
    assert_contains(watcher.out, "version 2, step 4: 100.00% of 60 ");
    assert_lacks(watcher.out, "version 1");
    ck_assert_int_eq(watcher.code, 0);

    read_published_biases(second);
    for (int i = 0; i < CLASSES; i++) {
        ck_assert_float_ne(first[i], 0);
        ck_assert_float_eq_tol(first[i], second[i], 1e-6);
    }
    await_stat("variables", 0);
    await_stat("handles", 8);
    await_stat("pins", 0);
}

START_TEST(the_watcher_fails_on_a_poor_model_or_the_wrong_images) {
    program_run(0, TRAIN("--steps", "4"));
    memset(labels, 0, sizeof labels);
    write_labels("t10k-labels.idx1-ubyte.gz");
    const program *run = program_run(1, WATCH("--after", "0", "--expect", "78"));
    assert_contains(run->out, "33.33%");
    assert_contains(run->err, "under the expected 78%");

    write_idx("t10k-images.idx3-ubyte.gz", HEADER(UNSIGNED_BYTES | 3, COUNT, 2, 2), pixels,
              COUNT * 4);
    run = program_run(1, WATCH("--after", "0"));
    assert_contains(run->err, "takes 120 inputs, but the test images give it 4");
}

START_TEST(the_watcher_gives_up_when_no_trainer_publishes) {
    const program *run = program_run(1, WATCH("--patience", "0.05"));
    assert_contains(run->err, "is the trainer running?");
}

START_TEST(a_killed_trainer_leaves_no_variable) {
    static program trainer;
    program_start(&trainer, TRAIN("--steps", "1e9"));
    await_stat("variables", 18);
    ck_assert_int_eq(kill(trainer.pid, SIGKILL), 0);
    ck_assert_int_eq(waitpid(trainer.pid, NULL, 0), trainer.pid);
    await_stat("variables", 0);
}

START_TEST(files_are_found_under_their_usual_names) {
    ck_assert_int_eq(unlink(path_of(IMAGES)), 0);
    ck_assert_int_eq(mkdir(path_of(IMAGES), 0700), 0);
    write_images("emnist-digits-train-images-idx3-ubyte");
    write_images("emnist-digits-train-images-idx3-ubyte.gz");
    write_labels("._train-images-idx3-ubyte");
    const program *run = program_run(0, TRAIN("--steps", "1"));
    assert_contains(run->out, "120-1200-1200-3 network, on 60 images");

    write_images("emnist-letters-train-images-idx3-ubyte.gz");
    assert_training_refused("emnist-letters", "has both");
}

START_TEST(a_header_that_lies_is_refused) {
    static const struct {
        uint32_t header[4];
        const char *reason;
    } lies[] = {
        {{UNSIGNED_BYTES | 3, COUNT + 1, CLASSES, WIDTH}, "truncated"},
        {{UNSIGNED_BYTES | 3, 30000000, CLASSES, WIDTH}, "truncated"},
        {{UNSIGNED_BYTES | 3, COUNT - 1, CLASSES, WIDTH}, "more than its header"},
        {{UNSIGNED_BYTES | 3, UINT32_MAX, CLASSES, WIDTH}, "limit of 4 GiB"},
        {{UNSIGNED_BYTES | 3, COUNT, UINT32_MAX, UINT32_MAX}, "more than 65536 pixels"},
        {{UNSIGNED_BYTES | 3, 0, CLASSES, WIDTH}, "empty"},
        {{UNSIGNED_BYTES | 3, COUNT, 0, WIDTH}, "empty"},
        {{UNSIGNED_BYTES | 3, COUNT / 2, 2 * CLASSES, WIDTH}, "has 30 images, but"},
        {{UNSIGNED_BYTES | 1, sizeof pixels}, "labels, not images"},
        {{0x0d03, COUNT, CLASSES, WIDTH}, "not unsigned bytes"},
        {{0x3c680803, COUNT, CLASSES, WIDTH}, "not an IDX file"},
    };
    for (size_t i = 0; i < sizeof lies / sizeof *lies; i++) {
        write_idx(IMAGES, lies[i].header, pixels, sizeof pixels);
        assert_training_refused(IMAGES, lies[i].reason);
    }
    write_images(IMAGES);
    write_images(LABELS);
    assert_training_refused(LABELS, "not one label");
}

START_TEST(a_cut_or_damaged_file_is_refused) {
    enum { CHECKSUM_FROM_END = 8 };
    ck_assert_int_eq(truncate(path_of(IMAGES), 6), 0);
    assert_training_refused(IMAGES, "ends within its header");
    ck_assert_int_eq(unlink(path_of(IMAGES)), 0);

    write_images(IMAGES ".gz");
    int file = open(path_of(IMAGES ".gz"), O_WRONLY);
    off_t size = lseek(file, 0, SEEK_END);
    ck_assert_int_eq(pwrite(file, "junk", 4, size - CHECKSUM_FROM_END), 4);
    assert_training_refused(IMAGES ".gz", "damaged");
    ck_assert_int_eq(ftruncate(file, size - CHECKSUM_FROM_END), 0);
    assert_training_refused(IMAGES ".gz", "truncated");
    ck_assert_int_eq(ftruncate(file, size / 2), 0);
    assert_training_refused(IMAGES ".gz", "truncated");
    close(file);
}

START_TEST(a_bad_option_is_named) {
    const program *run = program_run(2, TRAIN("--steps", "many"));
    assert_contains(run->err, "--steps takes a number");
    run = program_run(1, TRAIN("--data", path_of("absent")));
    assert_contains(run->err, "absent: No such file");
}

Suite *test_suite(void) {
    return SUITE_OF(
        "examples", setup, teardown, the_handles_example_leaves_only_its_named_result,
        the_demo_trains_scores_and_leaves_only_the_model, the_demo_fails_at_once_on_bad_data,
        a_second_training_starts_afresh_and_is_watched_afresh,
        the_watcher_fails_on_a_poor_model_or_the_wrong_images,
        the_watcher_gives_up_when_no_trainer_publishes, a_killed_trainer_leaves_no_variable,
        files_are_found_under_their_usual_names, a_header_that_lies_is_refused,
        a_cut_or_damaged_file_is_refused, a_bad_option_is_named);
}
