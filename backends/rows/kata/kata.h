/* What the files of the row kata share. */
#pragma once

#include "backends/rows/vm/engine_jail.h"

/* In the jail, whose /run is its own. */
#define KATA_DIR "/run/bellglass-kata"
#define KATA_CONFIG KATA_DIR "/configuration.toml"
#define KATA_FILTERED KATA_DIR "/virtiofsd"

struct kata_config {
	char *path;
	char *hypervisor; /* As its table is named: qemu, clh, dragonball... */
	char *program;    /* The hypervisor's; empty if it is part of the shim. */
	char *virtiofsd;
};

/* Finds and reads the configuration, with its drop-in files. plan may be NULL. */
int kata_config_read(const struct launch *plan, struct kata_config *out, struct err *e);
void kata_config_free(struct kata_config *config);

/* Copies it to KATA_CONFIG, with one more drop-in for what the session decides. */
int kata_config_write(const struct kata_config *config, const struct launch *plan, struct err *e);

struct kata {
	struct sandbox *box;
	struct kata_config config;
	char *containerd, *ctr, *shim, *init;
	char *id; /* The container's. */
	struct identity who;
	struct engine_jail engine_jail;
	pid_t sweeper;
	int syslog;   /* Bound in the jail. */
	int lifeline; /* Its end sets the sweeper to work. */
	pid_t server; /* virtiofsd. */
	char *served; /* The container's root, in its namespace. */
};

/* For the engine jail: all that containerd and Kata need, and that ends with the jail. */
int kata_set_up(void *kata, struct err *e);

/* Mounts the plan's tree on the running container's root. Sets `server` and `served`. */
int kata_show_files(struct kata *k, struct err *e);
