/* Drivers' binaries, kept on disk between processes. An entry is a checksum and then the binary, so
 * one that is damaged is a miss. The cache only saves time: a failure to use it is never an error. */

#ifndef QUERN_CACHE_H
#define QUERN_CACHE_H

#include "tables.h"

static inline quern_status quern_set_cache(quern_host *host, const char *folder) {
    if (!host) return QUERN_BAD_ARGUMENT;
    free(host->cache);
    host->cache = folder ? quern_copy(folder) : NULL;
    return folder ? quern_check_memory(host, host->cache) : QUERN_OK;
}

/* For the caller to free, or null if there is no cache. It is named as `quern cache` expects. */
static inline char *quern_cache_path(const quern_host *host, const quern_function *function,
                                     const char *options) {
    const size_t size = host->cache ? strlen(host->cache) + strlen(function->digest) + 32 : 0;
    char *path = size ? (char *)malloc(size) : NULL;
    const uint64_t how = quern_hash(quern_hash(QUERN_HASH, options, strlen(options) + 1),
                                    host->driver, strlen(host->driver));
    if (path) snprintf(path, size, "%s/%s%016" PRIx64 ".program", host->cache, function->digest, how);
    return path;
}

/* For the caller to free, or null on a miss. */
static inline unsigned char *quern_cache_load(const char *path, size_t *size) {
    FILE *file = path ? fopen(path, "rb") : NULL;
    unsigned char *binary = NULL;
    uint64_t checksum = 0;
    long end;
    if (!file) return NULL;
    end = fseek(file, 0, SEEK_END) == 0 ? ftell(file) : 0;
    rewind(file);
    *size = end > (long)sizeof checksum ? (size_t)end - sizeof checksum : 0;
    if (*size) binary = (unsigned char *)malloc(*size);
    if (binary && !(fread(&checksum, sizeof checksum, 1, file) && fread(binary, *size, 1, file) &&
                    checksum == quern_hash(QUERN_HASH, binary, *size))) {
        free(binary);
        binary = NULL;
    }
    fclose(file);
    return binary;
}

/* Takes over `path`. */
static inline void quern_save_later(quern_host *host, cl_program program, char *path) {
    quern_unsaved *unsaved = path ? (quern_unsaved *)malloc(sizeof *unsaved) : NULL;
    if (!unsaved) {
        free(path);
        return;
    }
    clRetainProgram(program);
    unsaved->program = program;
    unsaved->path = path;
    unsaved->next = host->unsaved;
    host->unsaved = unsaved;
}

/* The one binary of a program that was built for one device, though its context may have more. */
static inline unsigned char *quern_binary_of(cl_program program, size_t *size) {
    cl_uint count = 0, at = 0;
    size_t *sizes;
    unsigned char **places, *binary = NULL;
    clGetProgramInfo(program, CL_PROGRAM_NUM_DEVICES, sizeof count, &count, NULL);
    sizes = (size_t *)calloc(count + 1, sizeof *sizes);
    places = (unsigned char **)calloc(count + 1, sizeof *places);
    if (sizes && places) {
        clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, count * sizeof *sizes, sizes, NULL);
        while (at < count && !sizes[at]) at++;
        *size = sizes[at];
        if (*size) binary = places[at] = (unsigned char *)malloc(*size);
    }
    if (binary && clGetProgramInfo(program, CL_PROGRAM_BINARIES, count * sizeof *places, places,
                                   NULL) != CL_SUCCESS) {
        free(binary);
        binary = NULL;
    }
    free(sizes);
    free(places);
    return binary;
}

/* Writers that race leave at worst a wrong checksum, which the next process mends. */
static inline void quern_save_programs(quern_host *host) {
    while (host->unsaved) {
        quern_unsaved *unsaved = host->unsaved;
        size_t size = 0;
        FILE *file = fopen(unsaved->path, "wb");
        unsigned char *binary = file ? quern_binary_of(unsaved->program, &size) : NULL;
        const uint64_t checksum = binary ? quern_hash(QUERN_HASH, binary, size) : 0;
        const bool is_written =
            binary && fwrite(&checksum, sizeof checksum, 1, file) && fwrite(binary, size, 1, file);
        if (file && (fclose(file) != 0 || !is_written)) remove(unsaved->path);
        host->unsaved = unsaved->next;
        clReleaseProgram(unsaved->program);
        free(binary);
        free(unsaved->path);
        free(unsaved);
    }
}

#endif /* QUERN_CACHE_H */
