/* Names a program from its files in /proc, the host's or a guest's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct sandbox_program {
	int pid; /* As the sandbox numbers it; 0 if unknown. The rest is hostile text. */
	char name[64];
	char command[512];
};

/* Fills in the name and command of a process. */
void program_describe(pid_t pid, struct sandbox_program *out);

/* Copies what there is at an address of a host process. False if nothing is. */
bool program_peek(pid_t pid, uint64_t address, void *to, size_t size);

/* The rest of the line that starts with key in text like /proc/PID/status, or "". */
struct status_value {
	char text[128];
};
struct status_value program_status(const char *status, const char *key);

/* The start of a process's file in /proc, as a string. Returns its length; 0 if it cannot be read.
 */
size_t program_read(pid_t pid, const char *name, char *text, size_t room);
