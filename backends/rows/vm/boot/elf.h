/* What a 64-bit ELF file says of itself. The file is read, never run. */
#pragma once

#include <stddef.h>

#include "base/strv.h"

/* Adds its interpreter and libraries to `needs`, and its own library directories to `paths`. */
void elf_needs(const void *bytes, size_t size, struct strv *needs, struct strv *paths);

/* Whether it is a kernel that QEMU can enter directly. */
bool elf_has_pvh(const void *bytes, size_t size);
