/* files.h: opening a file to read it, and writing one so that it is either the old one or the new
 * one, whatever happens. */
#ifndef AR_FILES_H
#define AR_FILES_H

#include "base/error.h"

#include <stdio.h>

/* Refuses what is not a regular file, whose size would be unknown. */
anyrnn_status ar_open_to_read(const char *path, FILE **file, int64_t *bytes, anyrnn_error *error);

/* Need not check its writes: the stream remembers a failure. */
typedef void file_writer(FILE *file, const void *context);

/* Follows links and keeps the old file's permissions. A device or a pipe is simply written to. */
anyrnn_status ar_replace_file(const char *path, file_writer *writer, const void *context,
                              anyrnn_error *error);

/* Up to and including its last separator. */
int ar_folder_length(const char *path);

#endif
