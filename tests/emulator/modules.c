/* modules.c: loads images: the stand-in compiler's shared objects, or in a dry run real cubins. */
#include "driver.h"

#include <dlfcn.h>
#include <elf.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_SHARED_BYTES = 48 * 1024 };

typedef struct loaded_module {
    void *library; /* NULL for a cubin */
    char *cubin;
    size_t bytes;
    loaded_kernel *kernels;
} loaded_module;

/* The driver is not told the size. Both kinds of image end with one of their two tables. */
static size_t image_bytes(const Elf64_Ehdr *header)
{
    size_t sections = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    size_t segments = header->e_phoff + (size_t)header->e_phnum * header->e_phentsize;
    return sections > segments ? sections : segments;
}

static void *open_library(const void *image, size_t bytes)
{
    static unsigned serial; /* dlopen takes a name that it has seen for the same library */
    const char *kept = getenv("EMULATOR_KEEP");
    const char *folder = kept ? kept : getenv("TMPDIR");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/module-%u-XXXXXX", folder ? folder : P_tmpdir, serial++);
    int file = mkstemp(path);
    REQUIRE(file >= 0 && write(file, image, bytes) == (ssize_t)bytes, "can't write %s", path);
    close(file);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!kept)
        unlink(path);
    REQUIRE(library, "an image does not load: %s", dlerror());
    return library;
}

static int connect_library(void *library)
{
    kernel_services *its_services = dlsym(library, "emulator");
    const int *built_for = dlsym(library, "emulated_architecture");
    if (!its_services || !built_for)
        return INVALID_IMAGE;
    *its_services = services;
    bool runs = *built_for / 10 == architecture() / 10 && *built_for <= architecture();
    return runs ? 0 : NO_BINARY_FOR_GPU;
}

int cuModuleLoadData(cuda_handle *module, const void *image)
{
    IN_CONTEXT();
    if (memcmp(image, ELFMAG, SELFMAG) != 0)
        return INVALID_IMAGE;
    Elf64_Ehdr header;
    memcpy(&header, image, sizeof header);
    loaded_module loaded = {.bytes = image_bytes(&header)};
    if (header.e_machine == EM_CUDA) {
        REQUIRE(emulator_setting("EMULATOR_DRY", 0),
                "this image is from the real NVRTC: put the stand-in first, or set EMULATOR_DRY=1");
        loaded.cubin = memcpy(emulator_allocate(loaded.bytes), image, loaded.bytes);
    } else {
        loaded.library = open_library(image, loaded.bytes);
        int result = connect_library(loaded.library);
        if (result) {
            dlclose(loaded.library);
            return result;
        }
    }
    *module = memcpy(emulator_allocate(sizeof loaded), &loaded, sizeof loaded);
    emulator_count()->live_objects++;
    return 0;
}

int cuModuleUnload(cuda_handle module)
{
    IN_CONTEXT();
    loaded_module *old = module;
    REQUIRE(old, "a null module was unloaded");
    finish_all_streams();
    while (old->kernels) {
        loaded_kernel *first = old->kernels;
        old->kernels = first->next;
        free(first);
    }
    if (old->library)
        dlclose(old->library);
    free(old->cubin);
    free(old);
    emulator_count()->live_objects--;
    return 0;
}

static loaded_kernel *find_kernel(loaded_module *in, const char *name)
{
    for (loaded_kernel *each = in->kernels; each; each = each->next) {
        if (strcmp(each->name, name) == 0)
            return each;
    }
    loaded_kernel found = {.shared_bytes = DEFAULT_SHARED_BYTES, .next = in->kernels};
    snprintf(found.name, sizeof found.name, "%s", name);
    char symbol[sizeof found.name + 8];
    snprintf(symbol, sizeof symbol, in->library ? "kernel_%s" : ".text.%s", found.name);
    if (in->library)
        found.entry = dlsym(in->library, symbol);
    if (in->library ? !found.entry : !memmem(in->cubin, in->bytes, symbol, strlen(symbol) + 1))
        return NULL;
    in->kernels = memcpy(emulator_allocate(sizeof found), &found, sizeof found);
    return in->kernels;
}

int cuModuleGetFunction(cuda_handle *kernel, cuda_handle module, const char *name)
{
    IN_CONTEXT();
    REQUIRE(module, "%s was sought in a null module", name);
    *kernel = find_kernel(module, name);
    return *kernel ? 0 : NOT_FOUND;
}

int cuFuncSetAttribute(cuda_handle kernel, int attribute, int value)
{
    IN_CONTEXT();
    loaded_kernel *of = kernel;
    if (attribute == CUDA_KERNEL_SHARED_BYTES) {
        REQUIRE(value >= 0 && value <= most_shared_bytes(),
                "%s asks for %d bytes of shared memory, and the device has %d", of->name, value,
                most_shared_bytes());
        of->shared_bytes = value;
        return 0;
    }
    REQUIRE(attribute == CUDA_KERNEL_LARGE_CLUSTERS, "kernel attribute %d is not emulated",
            attribute);
    REQUIRE(largest_cluster() > 0, "%s asks for large clusters, and the device has none", of->name);
    of->large_clusters = value != 0;
    return 0;
}
