/* replace.h: writing a file so that it is either the old one or the new one, whatever happens. */
#ifndef AR_REPLACE_H
#define AR_REPLACE_H

#include "base/error.h"

#include <stdio.h>

/* Need not check its writes: the stream remembers a failure. */
typedef void file_writer(FILE *file, const void *context);

/* Follows links and keeps the old file's permissions. A device or a pipe is simply written to. */
anyrnn_status ar_replace_file(const char *path, file_writer *writer, const void *context,
                              anyrnn_error *error);

#endif
