/* embedded.h: text files that the build puts into the library. See device/embed.cmake. */
#ifndef AR_EMBEDDED_H
#define AR_EMBEDDED_H

typedef struct embedded_files {
    int count;
    const char *const *names, *const *texts;
} embedded_files;

#endif
