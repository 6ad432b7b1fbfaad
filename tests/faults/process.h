/* process.h: a test's own working folder, and its process's memory. */
#ifndef TESTS_PROCESS_H
#define TESTS_PROCESS_H

#include <stddef.h>

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, enter_folder, remove_folder)
int enter_folder(void **unused);
int remove_folder(void **unused);

/* Counts hidden files too, but no folders. */
size_t count_files(const char *pattern);
/* Returns the file's size, which must be under `room`. */
size_t read_file(const char *path, char *bytes, size_t room);

typedef struct memory_use {
    long mapped, resident; /* bytes */
} memory_use;

memory_use process_memory(void);

#endif
